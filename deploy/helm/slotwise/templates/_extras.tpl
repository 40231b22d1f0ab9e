{{/*
What the values add to a server's pod and Service, in every mode. Each takes the root context unless noted, and may
render as nothing. `helm upgrade --reuse-values` brings no new defaults, so any of these values may be missing.
*/}}

{{/* Text for a variable's value, in which Kubernetes would expand $(NAME). Takes the text. */}}
{{- define "slotwise.literal" -}}
{{- replace "$" "$$" . | toJson -}}
{{- end -}}

{{- define "slotwise.aclFile" -}}
{{- if (.Values.auth.acl).existingSecret }}/etc/slotwise-acl/users.acl{{ end -}}
{{- end -}}

{{- define "slotwise.hasFunctions" -}}
{{- if or (.Values.functions).libraries (.Values.functions).existingConfigMap }}true{{ end -}}
{{- end -}}

{{- define "slotwise.extraConfig" -}}
{{- with include "slotwise.aclFile" . }}
aclfile {{ . }}
{{- end }}
{{- if (.Values.externalPrimary).host }}
{{- with .Values.externalPrimary }}
replicaof {{ .host }} {{ int (.port | default 6379) }}
{{- /* That primary's Sentinels must not promote this server, or send clients to it. */}}
replica-priority 0
replica-announced no
{{- with .username }}
masteruser {{ printf "%q" . }}
{{- end }}
{{- if .tls }}
tls-replication yes
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What restore.sh and restore-cluster.sh read. */}}
{{- define "slotwise.restoreEnv" -}}
{{- if (.Values.restore).path }}
- name: RESTORE_FROM
  value: {{ include "slotwise.literal" (print (ternary "/restore/" "" (not (empty .Values.restore.existingClaim))) .Values.restore.path) }}
- name: SNAPSHOT_NAME
  value: {{ include "slotwise.literal" ((.Values.config).dbfilename | default "dump.rdb" | toString | trimAll "\"'") }}
{{- end }}
{{- end -}}

{{- define "slotwise.restoreMount" -}}
{{- if (.Values.restore).existingClaim }}
- {name: restore, mountPath: /restore, readOnly: true}
{{- end }}
{{- end -}}

{{- define "slotwise.restoreVolume" -}}
{{- with (.Values.restore).existingClaim }}
- name: restore
  persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "slotwise.extraEnv" -}}
{{- /* Only start-server.sh knows whether an empty pod is the first primary, or must copy another. */}}
{{- if eq .Values.mode "replicated" }}
{{- include "slotwise.restoreEnv" . }}
{{- end }}
{{- if and (.Values.externalPrimary).host (.Values.externalPrimary).existingSecret }}
- name: SLOTWISE_MASTERAUTH
  valueFrom:
    secretKeyRef:
      name: {{ quote .Values.externalPrimary.existingSecret }}
      key: {{ .Values.externalPrimary.existingSecretKey | default "password" | quote }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "slotwise.extraEnvFrom" -}}
{{- with .Values.extraEnvFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "slotwise.extraMounts" -}}
{{- if include "slotwise.aclFile" . }}
- {name: acl, mountPath: /etc/slotwise-acl, readOnly: true}
{{- end }}
{{- if include "slotwise.hasFunctions" . }}
- {name: functions, mountPath: /etc/slotwise-functions, readOnly: true}
{{- end }}
{{- if ne .Values.mode "cluster" }}
{{- include "slotwise.restoreMount" . }}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "slotwise.extraVolumes" -}}
{{- if include "slotwise.aclFile" . }}
- name: acl
  secret:
    secretName: {{ quote .Values.auth.acl.existingSecret }}
    items: [{key: {{ .Values.auth.acl.existingSecretKey | default "users.acl" | quote }}, path: users.acl}]
    defaultMode: 0440
{{- end }}
{{- if include "slotwise.hasFunctions" . }}
- name: functions
  configMap:
    name: {{ .Values.functions.existingConfigMap | default (printf "%s-functions" (include "slotwise.name" .)) | quote }}
{{- end }}
{{- if ne .Values.mode "cluster" }}
{{- include "slotwise.restoreVolume" . }}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* A container that runs one of the chart's scripts. Takes a list of the root context, a name, the script and resources. */}}
{{- define "slotwise.scriptContainer" -}}
{{- $root := first . -}}
name: {{ index . 1 }}
image: {{ include "slotwise.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
command: [sh, /etc/slotwise/{{ index . 2 }}]
resources: {{ last . | default dict | toJson }}
securityContext: {{ toJson $root.Values.securityContext }}
{{- end -}}

{{/* The user's come first, so that one of them can fetch the snapshot to restore. */}}
{{- define "slotwise.initContainers" -}}
{{- $restores := and (.Values.restore).path (eq .Values.mode "standalone") }}
{{- $prepares := or $restores (include "slotwise.aclFile" .) (include "slotwise.hasFunctions" .) }}
{{- if or $prepares .Values.extraInitContainers }}
initContainers:
  {{- with .Values.extraInitContainers }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- if $prepares }}
  - {{ include "slotwise.scriptContainer" (list . "prepare" "prepare.sh" .Values.resources) | indent 4 | trim }}
    env:
      - {name: ACL_FILE, value: {{ include "slotwise.aclFile" . | quote }}}
      {{- if $restores }}
      {{- include "slotwise.restoreEnv" . | nindent 6 }}
      {{- end }}
      {{- with .Values.extraEnv }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- include "slotwise.extraEnvFrom" . | nindent 4 }}
    volumeMounts:
      {{- include "slotwise.mounts" . | nindent 6 }}
      - {name: data, mountPath: /data}
      - {name: run, mountPath: /run/slotwise}
      {{- include "slotwise.extraMounts" . | nindent 6 }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "slotwise.sidecars" -}}
{{- if include "slotwise.hasFunctions" . }}
{{- $resources := dict "limits" (dict "cpu" "100m" "memory" "32Mi") }}
- {{ include "slotwise.scriptContainer" (list . "functions" "load-functions.sh" $resources) | indent 2 | trim }}
  env:
    {{- include "slotwise.env" (list . "server") | nindent 4 }}
    - {name: MODE, value: {{ .Values.mode }}}
  readinessProbe:
    exec:
      command: [test, -e, /run/slotwise/functions-loaded]
    periodSeconds: 2
    timeoutSeconds: 5
  volumeMounts:
    {{- include "slotwise.mounts" . | nindent 4 }}
    - {name: functions, mountPath: /etc/slotwise-functions, readOnly: true}
    - {name: run, mountPath: /run/slotwise}
{{- end }}
{{- with .Values.extraContainers }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "slotwise.serviceAnnotations" -}}
{{- with (.Values.service).annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "slotwise.serviceType" -}}
{{- $service := .Values.service | default dict }}
{{- range $name := list "type" "externalTrafficPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
{{- if get $service $name }}
{{ pick $service $name | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The last field of a port. */}}
{{- define "slotwise.nodePort" -}}
{{- with (.Values.service).nodePort }}, nodePort: {{ int . }}{{ end -}}
{{- end -}}

{{/* The whole key. Takes a list of the root context and, as YAML, the selector for constraints that have none. */}}
{{- define "slotwise.topologySpread" -}}
{{- $selector := dict "labelSelector" (dict "matchLabels" (fromYaml (last .))) }}
{{- with (first .).Values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  - {{ hasKey . "labelSelector" | ternary . (merge (deepCopy $selector) .) | toJson }}
  {{- end }}
{{- end }}
{{- end -}}
