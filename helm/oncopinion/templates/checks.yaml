{{- /* What the schema cannot say. All problems are named at once. */}}
{{- $v := .Values }}
{{- $all := include "oncopinion.components" . | fromYaml }}
{{- $needs := dict "image.repository" $v.image.repository }}
{{- $problems := list }}
{{- if $v.evaluation.enabled }}
{{- range $key, $_ := pick $all.evaluation.settings "blob_url" "mlflow_uri" "oidc" }}
{{- $problems = append $problems (printf "settings.%s is for production, not for evaluation.enabled" $key) }}
{{- end }}
{{- else }}
{{- $_ := set $needs "settings.blob_url" $v.settings.blob_url }}
{{- $_ = set $needs "settings.mlflow_uri" $all.registry.settings.mlflow_uri }}
{{- $_ = set $needs "settings.oidc" $all.gateway.settings.oidc }}
{{- if $all.gateway.settings.web }}{{ $_ = set $needs "settings.web.url" $all.gateway.ports.web }}{{ end }}
{{- if $v.tls.public.issuerRef }}{{ $_ = set $needs "tls.public.dnsNames" $v.tls.public.dnsNames }}{{ end }}
{{- if $v.backup.restore }}{{ $_ = set $needs "backup.claim" $v.backup.claim }}{{ end }}
{{- if $v.networkPolicy.enabled }}{{ $_ = set $needs "networkPolicy.clients" $v.networkPolicy.clients }}{{ end }}
{{- end }}
{{- if and $v.gpu.enabled $v.image.digest }}{{ $_ := set $needs "gpu.digest" $v.gpu.digest }}{{ end }}
{{- if and $v.networkPolicy.enabled $v.monitoring.prometheusOperator }}
{{- $_ := set $needs "networkPolicy.prometheus" $v.networkPolicy.prometheus }}
{{- end }}
{{- range $c := $all }}
{{- $unused := dict "hospital" (not (or $c.settings.fhir $c.settings.dicomweb $c.settings.organizations)) "tracing" (not $c.settings.tracing) }}
{{- range $name, $rule := $v.networkPolicy.egress }}
{{- if and $v.networkPolicy.enabled (has $name (append $c.uses "dns")) (not (get $unused $name)) }}
{{- $_ := set $needs (printf "networkPolicy.egress.%s.to" $name) $rule.to }}
{{- end }}
{{- end }}
{{- if and (hasKey $v.services $c.name) $c.autoscaling.enabled (or (gt $c.replicas $c.autoscaling.maxReplicas) (not $c.replicas)) }}
{{- $problems = append $problems (printf "the replicas of %s must be from 1 to its autoscaling.maxReplicas" $c.name) }}
{{- end }}
{{- end }}
{{- if and $v.panels (not (fromJson $v.panels).panels) }}
{{- $problems = append $problems "panels must be the content of a panels.json; use --set-file" }}
{{- end }}
{{- range $name, $value := $needs }}
{{- if not $value }}{{ $problems = append $problems (printf "%s is missing" $name) }}{{ end }}
{{- end }}
{{- with $problems }}
{{- fail (printf "\n  %s\nStart from values-example.yaml, or from values-evaluation.yaml to try it out." (join "\n  " .)) }}
{{- end }}
