{{- range $c := include "oncopinion.components" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
  {{- with merge (include "oncopinion.beforeMigration" $c | fromYaml) $c.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
