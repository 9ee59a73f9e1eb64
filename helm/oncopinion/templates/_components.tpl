{{/*
A component is one kind of pod. `uses` decides its secrets and its egress, and `calls` the
connections that the network policies allow within the release.
*/}}
{{- define "oncopinion.catalog" -}}
gateway:
  ports: {grpc: 50051, probe: 8051, metrics: 9051}
  uses: [serviceTls, oidc, tracing]
  calls: {intake: grpc, inference: grpc, explanation: grpc, registry: grpc}
intake:
  ports: {grpc: 50052, probe: 8052, metrics: 9052}
  uses: [serviceTls, s3, hospital, panels, tracing]
inference:
  ports: {grpc: 50053, probe: 8053, metrics: 9053}
  uses: [serviceTls, s3, gpu, tracing]
  calls: {registry: grpc}
explanation:
  ports: {grpc: 50054, probe: 8054, metrics: 9054}
  uses: [serviceTls, s3, tracing]
registry:
  ports: {grpc: 50055, probe: 8055, metrics: 9055}
  uses: [serviceTls, s3, database, mlflow, tracing]
evaluation:
  ports: {probe: 8051, metrics: 9051}
  uses: [hospital, panels, gpu, tracing]
migrate:
  like: registry
  uses: [s3, database]
backup:
  like: registry
  uses: [s3, database]
test:
{{- if .Values.evaluation.enabled }}
  like: evaluation
  uses: []
  calls: {evaluation: probe}
{{- else }}
  like: gateway
  uses: [serviceTls]
  calls: {gateway: probe, intake: grpc, inference: grpc, explanation: grpc, registry: grpc}
{{- end }}
{{- end }}

{{/* The components of this release, as YAML by name, each with its merged values. */}}
{{- define "oncopinion.components" -}}
{{- $catalog := include "oncopinion.catalog" . | fromYaml }}
{{- $names := list "evaluation" "test" }}
{{- if not .Values.evaluation.enabled }}
{{- $names = concat (keys .Values.services) (list "migrate" "test") }}
{{- if .Values.backup.claim }}{{ $names = append $names "backup" }}{{ end }}
{{- end }}
{{- $given := merge (dict "evaluation" (pick .Values.evaluation "resources")) .Values.services }}
{{- $components := dict }}
{{- range $name := $names }}
{{- $c := get $catalog $name }}
{{- $c = mergeOverwrite (dict "settings" (deepCopy $.Values.settings)) (deepCopy $.Values.defaults) (deepCopy (get $given ($c.like | default $name))) $c }}
{{- $_ := set $c "name" $name }}
{{- $_ = set $c "fullname" (printf "%s-%s" (include "oncopinion.name" $) $name) }}
{{- $_ = set $c "host" (printf "%s.%s.svc.%s" $c.fullname $.Release.Namespace $.Values.clusterDomain) }}
{{- $_ = set $c "gpu" (and $.Values.gpu.enabled (has "gpu" $c.uses)) }}
{{- if and (eq $name "gateway") ($c.settings.web).url }}
{{- $_ = set $c.ports "web" 8443 }}
{{- end }}
{{- $_ = set $components $name $c }}
{{- end }}
{{- toYaml $components }}
{{- end }}

{{- define "oncopinion.name" -}}
{{- $name := .Release.Name | replace "." "-" }}
{{- if not (regexMatch "^oncopinion|^[a-z].*oncopinion" $name) }}{{ $name = printf "oncopinion-%s" $name }}{{ end }}
{{- if gt (len $name) 40 }}{{ $name = printf "%s-%s" (trunc 33 $name) (sha256sum $name | trunc 6) }}{{ end }}
{{- $name }}
{{- end }}

{{/* These two take the root and a component's name, which may be empty. */}}
{{- define "oncopinion.selector" -}}
app.kubernetes.io/name: oncopinion
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "oncopinion.labels" -}}
{{- $ := first . -}}
{{ include "oncopinion.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "oncopinion.metadata" -}}
name: {{ (last .).fullname }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "oncopinion.labels" (list (first .) (last .).name) | nindent 2 }}
{{- end }}

{{/* The migration runs before the release's other objects exist, so what it needs is a hook too. */}}
{{- define "oncopinion.beforeMigration" -}}
{{- if eq .name "migrate" -}}
helm.sh/hook: pre-install,pre-upgrade
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}

{{- define "oncopinion.publicSecret" -}}
{{ .Values.tls.public.secret | default (printf "%s-public-tls" (include "oncopinion.name" .)) }}
{{- end }}
