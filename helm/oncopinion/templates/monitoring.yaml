{{- $name := include "oncopinion.name" . }}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- $metadata := include "oncopinion.metadata" (list $ (dict "name" "" "fullname" $name)) | fromYaml }}
{{- if .Values.monitoring.prometheusOperator }}
{{- $selected := merge (deepCopy $metadata) (dict "labels" .Values.monitoring.labels) }}
---
# Not a ServiceMonitor, whose own label `service` would displace the metrics'.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $selected | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "oncopinion.selector" (list $ "") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - action: replace
          targetLabel: component
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $selected | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"oncopinion\"" (printf "job=%q" $job) | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (printf "%s-dashboard" $name) "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  oncopinion.json: {{ .Files.Get "files/dashboard.json" | toRawJson }}
{{- end }}
