{{/* A pod's `metadata` and `spec`. Takes the root, a command, and a component. */}}
{{- define "oncopinion.pod" -}}
{{- $ := first . }}{{ $command := index . 1 }}{{ $c := last . }}
{{- $volumes := include "oncopinion.volumes" (list $ $c) | fromYaml }}
{{- $gpu := ternary $.Values.gpu dict $c.gpu }}
{{- $annotations := deepCopy $c.podAnnotations }}
{{- if $volumes.panels }}{{ $_ := set $annotations "checksum/panels" (sha256sum $.Values.panels) }}{{ end -}}
metadata:
  labels: {{- merge (include "oncopinion.labels" (list $ $c.name) | fromYaml) $c.podLabels | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ $c.fullname }}
  automountServiceAccountToken: false
  # They would be ONCOPINION_* variables.
  enableServiceLinks: false
  {{- with $.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    fsGroupChangePolicy: OnRootMismatch
    {{- range $key, $id := $.Values.user }}
    {{- with $id }}
    {{ $key }}: {{ int64 . }}
    {{- end }}
    {{- end }}
  {{- range $key, $value := dict
    "runtimeClassName" $gpu.runtimeClassName
    "priorityClassName" $c.priorityClassName
    "affinity" $c.affinity
    "nodeSelector" (merge dict ($gpu.nodeSelector | default dict) $c.nodeSelector)
    "tolerations" (concat $c.tolerations ($gpu.tolerations | default list)) }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if $c.ports }}
  terminationGracePeriodSeconds: {{ addf $c.settings.drain_seconds $c.settings.grace_seconds 10 | ceil | int }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "oncopinion.selector" (list $ $c.name) | nindent 10 }}
    {{- end }}
  {{- else }}
  restartPolicy: Never
  {{- end }}
  containers:
    - name: oncopinion
      image: {{ include "oncopinion.image" (list $ $c) | quote }}
      imagePullPolicy: {{ $.Values.image.pullPolicy }}
      command: {{ toRawJson $command }}
      {{- include "oncopinion.environment" (list $ $c) | nindent 6 }}
      {{- $resources := deepCopy $c.resources }}
      {{- if $c.gpu }}{{ $resources = merge $resources (dict "limits" (dict $gpu.resource 1)) }}{{ end }}
      resources: {{ toJson $resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- with $c.ports }}
      ports:
        {{- range $name, $port := . }}
        - {name: {{ $name }}, containerPort: {{ $port }}}
        {{- end }}
      startupProbe:
        grpc: {port: {{ .probe }}}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 300
      readinessProbe:
        grpc: {port: {{ .probe }}}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      # Slow to give up, since a restart under load makes the load worse.
      livenessProbe:
        grpc: {port: {{ .probe }}, service: liveness}
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 6
      {{- end }}
      volumeMounts:
        {{- range $name, $volume := $volumes }}
        - {{ merge (dict "name" $name) $volume.mount | toJson }}
        {{- end }}
  volumes:
    {{- range $name, $volume := $volumes }}
    - {{ set (omit $volume "mount") "name" $name | toJson }}
    {{- end }}
{{- end }}

{{- define "oncopinion.image" -}}
{{- $ := first . }}{{ $image := $.Values.image }}
{{- $tag := $image.tag | default $.Chart.AppVersion }}{{ $digest := $image.digest }}
{{- if (last .).gpu }}
{{- $tag = $.Values.gpu.tag | default (printf "%s-cuda" $tag) }}{{ $digest = $.Values.gpu.digest }}
{{- end }}
{{- $image.repository }}:{{ $tag }}{{ with $digest }}@{{ . }}{{ end }}
{{- end }}
