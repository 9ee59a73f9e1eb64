{{- range $c := include "oncopinion.components" . | fromYaml }}
{{- if hasKey $.Values.services $c.name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "oncopinion.selector" (list $ $c.name) | nindent 6 }}
{{- if $c.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $c.fullname }}}
  minReplicas: {{ $c.replicas }}
  maxReplicas: {{ $c.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $c.autoscaling.cpuPercent }}}
    {{- range $c.autoscaling.metrics }}
    - {{ toJson . }}
    {{- end }}
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- end }}
{{- end }}
