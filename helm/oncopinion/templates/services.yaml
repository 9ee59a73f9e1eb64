{{- $all := include "oncopinion.components" . | fromYaml }}
{{- range $c := $all }}
{{- if $c.ports }}
---
# Headless: callers resolve each ready pod, and spread their calls over them.
apiVersion: v1
kind: Service
metadata: {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "oncopinion.selector" (list $ $c.name) | nindent 4 }}
  ports:
    {{- range $name, $port := pick $c.ports "grpc" "probe" }}
    - {name: {{ $name }}, port: {{ $port }}, appProtocol: tcp}
    {{- end }}
{{- end }}
{{- end }}
{{- with $all.gateway }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "oncopinion.metadata" (list $ (dict "name" "gateway" "fullname" (include "oncopinion.name" $))) | nindent 2 }}
  {{- with $.Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $.Values.service.type }}
  {{- if ne $.Values.service.type "ClusterIP" }}
  # Keeps the caller's address, which networkPolicy.clients is matched against.
  externalTrafficPolicy: Local
  {{- end }}
  {{- with $.Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "oncopinion.selector" (list $ "gateway") | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $.Values.service.grpcPort }}, targetPort: grpc, appProtocol: tcp}
    {{- if .ports.web }}
    - {name: web, port: {{ $.Values.service.webPort }}, targetPort: web, appProtocol: tcp}
    {{- end }}
{{- end }}
