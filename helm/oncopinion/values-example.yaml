# What a site must state for production. Every name and address here is an example.
image:
  repository: registry.example.org/oncopinion

settings:
  blob_url: s3://oncopinion/site
  mlflow_uri: https://mlflow.example.org
  oidc:
    issuer: https://login.example.org/realms/hospital
    audience: oncopinion
  web:  # Leave it out for gRPC alone.
    url: https://oncopinion.example.org
    client_id: oncopinion-pages

secrets:
  s3: oncopinion-s3

tls:
  public:
    issuerRef: {kind: ClusterIssuer, name: hospital}
    dnsNames: [oncopinion.example.org]

networkPolicy:
  clients:
    - ipBlock: {cidr: 198.51.100.0/24}
  egress:
    database: {to: [ipBlock: {cidr: 192.0.2.10/32}], ports: [5432]}
    s3: {to: [ipBlock: {cidr: 192.0.2.20/32}], ports: [443]}
    mlflow: {to: [ipBlock: {cidr: 192.0.2.30/32}], ports: [443]}
    oidc: {to: [ipBlock: {cidr: 192.0.2.40/32}], ports: [443]}
