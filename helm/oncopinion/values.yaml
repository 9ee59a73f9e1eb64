# docs/kubernetes.md explains these, and values-example.yaml has all that a site must add.

image:
  # No image is published: build deploy/Dockerfile, and push it to your own registry.
  repository: ""
  tag: ""  # By default the chart's appVersion.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The product's own settings (docs/operations.md), for every service.
settings:
  log_format: json
  # A stopping pod accepts calls for this long, while the cluster takes it out of its Services.
  drain_seconds: 15
  grace_seconds: 30

# Loaded gene panels: --set-file panels=$HOME/.oncopinion/panels.json
panels: ""

# The names of Secrets that you make. The chart never makes, changes or deletes one.
secrets:
  database: oncopinion-database  # Key `url`.
  auditKey: oncopinion-audit-key  # Key `audit.key`.
  sessionKey: oncopinion-session-key  # Key `session.key`. Only with settings.web.url.
  oidcClient: ""  # Key `client-secret`.
  s3: ""  # AWS_* variables. Leave it empty for a workload identity.
  mlflow: ""  # MLFLOW_TRACKING_* variables.

# A ConfigMap of your own CAs, which every pod finds in /etc/oncopinion/trust.
trustConfigMap: ""

tls:
  services:
    # If false, you supply each service's Secret, with tls.crt, tls.key and ca.crt.
    certManager: true
    issuerRef: {}  # By default the chart makes a CA that signs nothing else.
    duration: 2160h
    identity: spiffe://oncopinion/{service}
    # A ConfigMap whose ca.crt is trusted in place of the Secrets' own, to change the CA.
    caConfigMap: ""
  # What callers of the gateway see.
  public:
    secret: ""  # By default NAME-public-tls. You supply it, unless issuerRef is set.
    issuerRef: {}
    dnsNames: []

# The Service in front of the gateway. Whatever stands before it must pass TLS through.
service:
  type: ClusterIP
  grpcPort: 50051
  webPort: 443
  annotations: {}
  loadBalancerSourceRanges: []

gpu:
  enabled: false
  tag: ""  # By default the CPU image's tag with -cuda.
  digest: ""
  resource: nvidia.com/gpu
  runtimeClassName: ""
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # A surge would wait for a spare GPU.
  rollingUpdate: {maxSurge: 0, maxUnavailable: 1}

# For every service. Each key can be set again under `services`, which wins.
defaults:
  replicas: 2  # With autoscaling, the least.
  autoscaling:
    enabled: true
    maxReplicas: 8
    cpuPercent: 70
    metrics: []  # Further metrics, as in a HorizontalPodAutoscaler.
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  # Callers must find a new replica, through the DNS cache, before the old ones are gone.
  minReadySeconds: 45
  settings: {}
  env: {}
  s3Secret: ""  # In place of secrets.s3, as for keys that can only read.
  secretFiles: []  # Names of Secrets, mounted at /etc/oncopinion/secrets/NAME.
  scratchSize: 2Gi
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}

# Thread counts follow the CPU limit. The jobs take the registry's values.
services:
  gateway:
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {cpu: "2", memory: 4Gi}
  intake:
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {cpu: "2", memory: 6Gi}
  inference:
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {cpu: "2", memory: 6Gi}
  explanation:
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {cpu: "2", memory: 4Gi}
  registry:
    # Replicas write one at a time, so more of them add no speed.
    autoscaling: {enabled: false}
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {cpu: "2", memory: 10Gi}  # The check of a new bundle may take 8.

# OpenShift assigns these: set each to null.
user:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

clusterDomain: cluster.local

# All else is denied. Each list holds peers, as in a NetworkPolicy: ipBlock, or selectors.
networkPolicy:
  enabled: true
  clients: []
  prometheus: []
  # No ports means every port. A port is the pod's own, not its Service's.
  egress:
    dns:
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [53]
    database: {to: [], ports: []}
    s3: {to: [], ports: []}
    mlflow: {to: [], ports: []}
    oidc: {to: [], ports: []}  # Also the key sets of CDS Hooks clients.
    hospital: {to: [], ports: []}  # FHIR and DICOMweb servers, with their token endpoints.
    tracing: {to: [], ports: []}

monitoring:
  prometheusOperator: false  # A PodMonitor, and the alerts as a PrometheusRule.
  labels: {}  # Those by which your Prometheus selects them.
  dashboard: false  # A ConfigMap for Grafana's sidecar.

backup:
  claim: ""  # A PersistentVolumeClaim of yours. With it, a CronJob makes backups there.
  schedule: "17 2 * * *"
  restore: ""  # A folder there, which a new release restores before anything starts.

# One pod with all five services, on its own loopback. See values-evaluation.yaml.
evaluation:
  enabled: false
  claim: ""  # A PersistentVolumeClaim of yours. Without one, the records go with the pod.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: "2", memory: 6Gi}
