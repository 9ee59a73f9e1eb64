# The five services on one Linux host, on its loopback alone, with one home folder in a volume.
#   docker compose -f deploy/compose.yaml up --build --wait
# Add `--profile monitoring` for Prometheus and Grafana, or `-f deploy/compose.cuda.yaml` for a GPU.
name: oncopinion

x-confined: &confined
  # A published port needs a listener beyond loopback, where the gateway demands TLS and OIDC.
  network_mode: host
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: {driver: local}

x-service: &service
  <<: *confined
  image: oncopinion:local
  pull_policy: never
  init: true
  stop_grace_period: 20s
  volumes:
    - home:/var/lib/oncopinion
    - ./settings:/etc/oncopinion:ro
  healthcheck:
    test: [CMD-SHELL, oncopinion-check $$ONCOPINION_PROBE_ADDRESS]
    interval: 15s
    timeout: 15s
    start_period: 2m

x-environment: &environment
  ONCOPINION_CONFIG: /etc/oncopinion/settings.toml

services:
  gateway:
    <<: *service
    command: [serve, gateway]
    depends_on: [intake, inference, explanation, registry]
    environment:
      <<: *environment
      ONCOPINION_PROBE_ADDRESS: 127.0.0.1:8051
      ONCOPINION_METRICS_ADDRESS: 127.0.0.1:9051
  intake:
    <<: *service
    command: [serve, intake]
    environment:
      <<: *environment
      ONCOPINION_PROBE_ADDRESS: 127.0.0.1:8052
      ONCOPINION_METRICS_ADDRESS: 127.0.0.1:9052
  inference:
    <<: *service
    command: [serve, inference]
    environment:
      <<: *environment
      ONCOPINION_PROBE_ADDRESS: 127.0.0.1:8053
      ONCOPINION_METRICS_ADDRESS: 127.0.0.1:9053
  explanation:
    <<: *service
    command: [serve, explanation]
    environment:
      <<: *environment
      ONCOPINION_PROBE_ADDRESS: 127.0.0.1:8054
      ONCOPINION_METRICS_ADDRESS: 127.0.0.1:9054
  registry:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}  # Once, for all five.
    command: [serve, registry]
    environment:
      <<: *environment
      ONCOPINION_PROBE_ADDRESS: 127.0.0.1:8055
      ONCOPINION_METRICS_ADDRESS: 127.0.0.1:9055

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - prometheus:/prometheus
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      # Anyone on this host may look, and there is no administrator with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oncopinion.json
      # Each of these would call Grafana's makers.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/oncopinion.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/oncopinion.json:ro

volumes:
  home:
  prometheus:
  grafana:
