{{- range $c := include "oncopinion.components" . | fromYaml }}
{{- if $c.ports }}
{{- $alone := eq $c.name "evaluation" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
spec:
  {{- if $alone }}
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  {{- if not $c.autoscaling.enabled }}
  replicas: {{ $c.replicas }}
  {{- end }}
  minReadySeconds: {{ $c.minReadySeconds }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {{ ternary $.Values.gpu.rollingUpdate $c.rollingUpdate $c.gpu | toJson }}
  {{- end }}
  selector:
    matchLabels: {{- include "oncopinion.selector" (list $ $c.name) | nindent 6 }}
  template:
    {{- $command := list "oncopinion" "serve" (ternary "" $c.name $alone) | compact }}
    {{- include "oncopinion.pod" (list $ $command $c) | nindent 4 }}
{{- end }}
{{- end }}
