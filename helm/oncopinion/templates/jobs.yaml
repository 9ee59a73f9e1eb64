{{- $all := include "oncopinion.components" . | fromYaml }}
{{- with $all.migrate }}
{{- $command := list "oncopinion" "migrate" }}
{{- if and $.Values.backup.restore $.Release.IsInstall }}
{{- $command = list "oncopinion" "restore" (printf "/backups/%s" $.Values.backup.restore) }}
{{- end }}
---
# It stays for a day, so that its log can be read.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "oncopinion.metadata" (list $ .) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: {{ has "restore" $command | ternary 0 2 }}
  ttlSecondsAfterFinished: 86400
  template: {{- include "oncopinion.pod" (list $ $command .) | nindent 4 }}
{{- end }}
{{- with $all.backup }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "oncopinion.metadata" (list $ .) | nindent 2 }}
spec:
  schedule: {{ quote $.Values.backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A broken log is copied and then reported, so each retry would leave another copy.
      backoffLimit: 0
      template:
        {{- $command := list "sh" "-c" "exec oncopinion backup /backups/$$(date -u +%Y-%m-%dT%H%M%SZ)" }}
        {{- include "oncopinion.pod" (list $ $command .) | nindent 8 }}
{{- end }}
