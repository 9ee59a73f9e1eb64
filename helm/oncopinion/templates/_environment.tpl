{{/* Each takes the root and a component. */}}

{{/* The site's settings, and those that the chart decides. */}}
{{- define "oncopinion.settings" -}}
{{- $ := first . }}{{ $c := last . }}
{{- $all := include "oncopinion.components" $ | fromYaml }}
{{- $own := dict "home" "/var/lib/oncopinion" "mode" (ternary "local" "production" $.Values.evaluation.enabled) }}
{{- range $peer, $port := $c.calls }}
{{- if eq $port "grpc" }}
{{- $_ := set $own (printf "%s_address" $peer) (printf "%s:%v" (get $all $peer).host (get $all $peer).ports.grpc) }}
{{- end }}
{{- end }}
{{- range $kind, $port := omit ($c.ports | default dict) "web" }}
{{- $_ := set $own (printf "%s_address" (eq $kind "grpc" | ternary $c.name $kind)) (printf "0.0.0.0:%v" $port) }}
{{- end }}
{{- if has "gpu" $c.uses }}
{{- /* Never `auto`: a GPU node that falls back to its CPU would go unnoticed. */}}
{{- $_ := set $own "device" (ternary "cuda" "cpu" $c.gpu) }}
{{- end }}
{{- if has "database" $c.uses }}
{{- $_ := set $own "audit_key_file" "/etc/oncopinion/audit-key/audit.key" }}
{{- end }}
{{- if has "serviceTls" $c.uses }}
{{- $_ := set $own "service_tls" (dict
  "certificate_file" "/etc/oncopinion/service-tls/tls.crt"
  "key_file" "/etc/oncopinion/service-tls/tls.key"
  "ca_file" "/etc/oncopinion/service-tls/ca.crt"
  "identity" $.Values.tls.services.identity) }}
{{- end }}
{{- if eq $c.name "gateway" }}
{{- $_ := set $own "gateway_tls" (dict
  "certificate_file" "/etc/oncopinion/public-tls/tls.crt"
  "key_file" "/etc/oncopinion/public-tls/tls.key") }}
{{- with $c.ports.web }}
{{- $web := dict "address" (printf "0.0.0.0:%v" .) "session_key_file" "/etc/oncopinion/session-key/session.key" }}
{{- if $.Values.secrets.oidcClient }}
{{- $_ = set $web "client_secret_file" "/etc/oncopinion/oidc-client/client-secret" }}
{{- end }}
{{- $_ = set $own "web" $web }}
{{- end }}
{{- end }}
{{- $settings := mergeOverwrite (deepCopy $c.settings) $own }}
{{- /* MLflow's address may hold a password. */}}
{{- if not (has "mlflow" $c.uses) }}{{ $settings = omit $settings "mlflow_uri" }}{{ end }}
{{- if not (has "tracing" $c.uses) }}{{ $settings = omit $settings "tracing" }}{{ end }}
{{- toYaml $settings }}
{{- end }}

{{/* Settings are variables of the pod, so that a change rolls out, and a rollback takes it back. */}}
{{- define "oncopinion.environment" -}}
{{- $ := first . }}{{ $c := last . }}
{{- $variables := deepCopy $c.env }}
{{- range $name, $value := include "oncopinion.settings" . | fromYaml }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $variables (printf "ONCOPINION_%s" (upper $name)) $value }}
{{- end }}
{{- end -}}
env:
{{- range $name, $value := $variables }}
  - name: {{ $name | toJson }}
    {{- /* Kubernetes would expand $(NAME). */}}
    value: {{ kindIs "string" $value | ternary $value (toRawJson $value) | replace "$" "$$" | toRawJson }}
{{- end }}
{{- if has "database" $c.uses }}
  - name: ONCOPINION_DATABASE_URL
    valueFrom:
      secretKeyRef: {name: {{ $.Values.secrets.database | quote }}, key: url}
{{- end }}
{{- $s3 := has "s3" $c.uses | ternary ($c.s3Secret | default $.Values.secrets.s3) "" }}
{{- with compact (list $s3 (has "mlflow" $c.uses | ternary $.Values.secrets.mlflow "")) }}
envFrom:
{{- range . }}
  - secretRef: {name: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Volumes by name, each with its `mount`. Secrets have no subPath, which would freeze them. */}}
{{- define "oncopinion.volumes" -}}
{{- $ := first . }}{{ $c := last . }}
{{- $name := include "oncopinion.name" $ }}
tmp:
  mount: {mountPath: /tmp}
  emptyDir: {sizeLimit: {{ $c.scratchSize }}}
home:
  mount: {mountPath: /var/lib/oncopinion}
{{- if and (eq $c.name "evaluation") $.Values.evaluation.claim }}
  persistentVolumeClaim: {claimName: {{ quote $.Values.evaluation.claim }}}
{{- else if $c.ports }}
  emptyDir: {sizeLimit: {{ $c.scratchSize }}}
{{- else }}
  {{- /* A restore works on a copy of all records. */}}
  emptyDir: {}
{{- end }}
{{- if or (eq $c.name "backup") (and (eq $c.name "migrate") $.Values.backup.restore $.Release.IsInstall) }}
backups:
  mount: {mountPath: /backups}
  persistentVolumeClaim: {claimName: {{ quote $.Values.backup.claim }}}
{{- end }}
{{- if and $.Values.panels (has "panels" $c.uses) }}
panels:
  mount: {mountPath: /var/lib/oncopinion/panels.json, subPath: panels.json, readOnly: true}
  configMap: {name: {{ $name }}-panels}
{{- end }}
{{- with $.Values.trustConfigMap }}
trust:
  mount: {mountPath: /etc/oncopinion/trust, readOnly: true}
  configMap: {name: {{ quote . }}}
{{- end }}
{{- if has "serviceTls" $c.uses }}
{{- $secret := printf "%s-%s-tls" $name ($c.like | default $c.name) }}
service-tls:
  mount: {mountPath: /etc/oncopinion/service-tls, readOnly: true}
  projected:
    defaultMode: 288
    sources:
      - secret:
          name: {{ $secret }}
          items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
      - {{ empty $.Values.tls.services.caConfigMap | ternary "secret" "configMap" }}:
          name: {{ $.Values.tls.services.caConfigMap | default $secret | quote }}
          items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- $secrets := dict }}
{{- if has "database" $c.uses }}{{ $_ := set $secrets "audit-key" $.Values.secrets.auditKey }}{{ end }}
{{- if eq $c.name "gateway" }}
{{- $_ := set $secrets "public-tls" (include "oncopinion.publicSecret" $) }}
{{- if $c.ports.web }}
{{- $_ = set $secrets "session-key" $.Values.secrets.sessionKey }}
{{- with $.Values.secrets.oidcClient }}{{ $_ = set $secrets "oidc-client" . }}{{ end }}
{{- end }}
{{- end }}
{{- if ne $c.name "test" }}
{{- range $c.secretFiles }}{{ $_ := set $secrets (printf "secrets/%s" .) . }}{{ end }}
{{- end }}
{{- range $folder, $secret := $secrets }}
{{ contains "/" $folder | ternary (printf "secret-%s" (sha256sum $secret | trunc 8)) $folder }}:
  mount: {mountPath: /etc/oncopinion/{{ $folder }}, readOnly: true}
  {{- /* 0440: the group is fsGroup. */}}
  secret: {secretName: {{ quote $secret }}, defaultMode: 288}
{{- end }}
{{- end }}
