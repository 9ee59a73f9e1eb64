{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $all := include "oncopinion.components" . | fromYaml }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "oncopinion.metadata" (list $ (dict "name" "" "fullname" (printf "%s-deny" (include "oncopinion.name" $)))) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "oncopinion.selector" (list $ "") | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- range $c := $all }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
  {{- with include "oncopinion.beforeMigration" $c }}
  annotations: {{- nindent 4 . }}
  {{- end }}
spec:
  podSelector:
    matchLabels: {{- include "oncopinion.selector" (list $ $c.name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would allow every peer, so none is written. */}}
  {{- with $c.ports }}
  ingress:
    {{- range $caller := $all }}
    {{- with get ($caller.calls | default dict) $c.name }}
    - from:
        - podSelector:
            matchLabels: {{- include "oncopinion.selector" (list $ $caller.name) | nindent 14 }}
      ports: [port: {{ get $c.ports . }}]
    {{- end }}
    {{- end }}
    {{- if and (eq $c.name "gateway") $policy.clients }}
    - from: {{ toJson $policy.clients }}
      ports: [port: {{ .grpc }}{{ with .web }}, port: {{ . }}{{ end }}]
    {{- end }}
    {{- if $policy.prometheus }}
    - from: {{ toJson $policy.prometheus }}
      ports: [port: {{ .metrics }}]
    {{- end }}
  {{- end }}
  egress:
    {{- range $peer, $port := $c.calls }}
    - to:
        - podSelector:
            matchLabels: {{- include "oncopinion.selector" (list $ $peer) | nindent 14 }}
      ports: [port: {{ get (get $all $peer).ports $port }}]
    {{- end }}
    {{- range $name, $rule := $policy.egress }}
    {{- if and $rule.to (has $name (append $c.uses "dns")) }}
    - to: {{ toJson $rule.to }}
      {{- with $rule.ports }}
      ports:
        {{- range . }}
        - {protocol: TCP, port: {{ . }}}
        {{- if eq $name "dns" }}
        - {protocol: UDP, port: {{ . }}}
        {{- end }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
