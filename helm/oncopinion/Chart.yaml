apiVersion: v2
name: oncopinion
description: Explained, audited second opinions for oncology, over gRPC. For research use.
type: application
version: 0.1.0
appVersion: 0.1.0.dev0
# gRPC probes, and disruption budgets that let an unhealthy pod go.
kubeVersion: ">=1.27.0-0"
