# For compose.yaml. The rules and the dashboard need the labels `job` and `component`.
global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: oncopinion
    static_configs:
      - {targets: ["127.0.0.1:9051"], labels: {component: gateway}}
      - {targets: ["127.0.0.1:9052"], labels: {component: intake}}
      - {targets: ["127.0.0.1:9053"], labels: {component: inference}}
      - {targets: ["127.0.0.1:9054"], labels: {component: explanation}}
      - {targets: ["127.0.0.1:9055"], labels: {component: registry}}
