{{- with .Values.panels }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "oncopinion.metadata" (list $ (dict "name" "" "fullname" (printf "%s-panels" (include "oncopinion.name" $)))) | nindent 2 }}
data:
  panels.json: {{ toRawJson . }}
{{- end }}
