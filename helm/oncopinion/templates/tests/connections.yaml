{{- $all := include "oncopinion.components" . | fromYaml }}
{{- $c := $all.test }}
{{- $_ := set $c "resources" (dict "requests" (dict "cpu" "100m" "memory" "256Mi") "limits" (dict "cpu" "1" "memory" "256Mi")) }}
{{- $command := list "oncopinion-check" }}
{{- range $name, $port := $c.calls }}
{{- $peer := get $all $name }}
{{- $command = append $command (eq $port "grpc" | ternary $name (printf "%s:%v" $peer.host $peer.ports.probe)) }}
{{- end }}
{{- $pod := include "oncopinion.pod" (list $ $command $c) | fromYaml }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $metadata := dict "name" $c.fullname "namespace" .Release.Namespace "annotations" $hook -}}
apiVersion: v1
kind: Pod
{{ merge (dict "metadata" $metadata) $pod | toYaml }}
