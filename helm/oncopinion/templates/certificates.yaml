{{- if not .Values.evaluation.enabled }}
{{- $name := include "oncopinion.name" . }}
{{- $tls := .Values.tls.services }}
{{- if $tls.certManager }}
{{- if not $tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "oncopinion.metadata" (list $ (dict "name" "" "fullname" (printf "%s-self-signed" $name))) | nindent 2 }}
spec:
  selfSigned: {}
{{- $ca := dict "name" "" "fullname" (printf "%s-ca" $name) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "oncopinion.metadata" (list $ $ca) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $ca.fullname }}
  secretName: {{ $ca.fullname }}
  duration: 87600h
  # A renewal keeps the key, so that certificates from before and after it trust each other.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "oncopinion.metadata" (list $ $ca) | nindent 2 }}
spec:
  ca: {secretName: {{ $ca.fullname }}}
{{- end }}
{{- range $c := include "oncopinion.components" . | fromYaml }}
{{- if $c.ports }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "oncopinion.metadata" (list $ $c) | nindent 2 }}
spec:
  commonName: {{ $c.fullname }}
  secretName: {{ $c.fullname }}-tls
  dnsNames: [{{ $c.host }}]
  uris: [{{ $tls.identity | replace "{service}" $c.name | quote }}]
  usages: [digital signature, server auth, client auth]
  duration: {{ $tls.duration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ $tls.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.tls.public.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "oncopinion.metadata" (list $ (dict "name" "gateway" "fullname" (printf "%s-public" $name))) | nindent 2 }}
spec:
  secretName: {{ include "oncopinion.publicSecret" $ | quote }}
  dnsNames: {{ toJson $.Values.tls.public.dnsNames }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson . }}
{{- end }}
{{- end }}
