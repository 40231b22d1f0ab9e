{{/* The parts that pods share. Unless noted, each takes a list of the root context and a component. */}}

{{- define "slotwise.podMetadata" -}}
{{- $root := first . -}}
labels:
  {{- merge (include "slotwise.selector" . | fromYaml) ($root.Values.podLabels | default dict) ($root.Values.commonLabels | default dict) | toYaml | nindent 2 }}
annotations:
  checksum/config: {{ include (printf "slotwise.%sFiles" (last .)) $root | sha256sum | quote }}
  {{- if and (eq (last .) "server") ($root.Values.functions).libraries }}
  checksum/functions: {{ toJson $root.Values.functions.libraries | sha256sum | quote }}
  {{- end }}
  {{- with $root.Values.podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "slotwise.podSettings" -}}
{{- $values := (first .).Values -}}
serviceAccountName: {{ include "slotwise.serviceAccountName" (first .) }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- range $name := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" "affinity" }}
{{- if get $values $name }}
{{ pick $values $name | toYaml }}
{{- end }}
{{- end }}
{{- if has (last .) (list "server" "sentinel") }}
{{- include "slotwise.topologySpread" (list (first .) (include "slotwise.selector" .)) }}
{{- end }}
{{- if not $values.affinity }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "slotwise.selector" . | nindent 14 }}
      {{- if eq (len .) 3 }}
      {{- /* The rule above parts the pods of one shard, and this one the shards. */}}
      - weight: 1
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "slotwise.selector" (list (first .) (last .)) | nindent 14 }}
      {{- end }}
{{- end }}
{{- end -}}

{{/* Takes a list of the root context and the variable's name. */}}
{{- define "slotwise.passwordEnv" -}}
{{- if (first .).Values.auth.enabled -}}
- name: {{ last . }}
  valueFrom:
    secretKeyRef:
      name: {{ include "slotwise.secretName" (first .) | quote }}
      key: {{ include "slotwise.secretKey" (first .) | quote }}
{{- end -}}
{{- end -}}

{{/* What files/common.sh reads. */}}
{{- define "slotwise.env" -}}
{{- $root := first . -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: SELF
  value: $(POD_NAME).{{ include "slotwise.domain" . }}
{{- if eq $root.Values.mode "cluster" }}
{{ include "slotwise.clusterEnv" $root }}
{{- else }}
- name: SERVERS
  value: {{ include "slotwise.hosts" (list $root "server") }}
{{- end }}
- name: PORT
  value: {{ $root.Values.ports.server | quote }}
{{- if eq $root.Values.mode "replicated" }}
- name: SENTINELS
  value: {{ include "slotwise.hosts" (list $root "sentinel") }}
- name: SENTINEL_PORT
  value: {{ $root.Values.ports.sentinel | quote }}
- name: PRIMARY_NAME
  value: {{ $root.Values.sentinel.primaryName | quote }}
{{- end }}
{{- if $root.Values.tls.enabled }}
- name: TLS_DIR
  value: /etc/slotwise-tls
{{- end }}
{{ include "slotwise.passwordEnv" (list $root "REDISCLI_AUTH") }}
{{- end -}}

{{/* Takes the root context. */}}
{{- define "slotwise.mounts" -}}
- {name: config, mountPath: /etc/slotwise, readOnly: true}
{{- if .Values.tls.enabled }}
- {name: tls, mountPath: /etc/slotwise-tls, readOnly: true}
{{- end }}
{{- end -}}

{{- define "slotwise.volumes" -}}
{{- $root := first . -}}
- name: config
  configMap:
    name: {{ (get (include "slotwise.sets" $root | fromYaml) (last .)).name }}
{{- if $root.Values.tls.enabled }}
- name: tls
  secret:
    secretName: {{ required "tls.enabled needs tls.existingSecret" $root.Values.tls.existingSecret | quote }}
    defaultMode: 0440
{{- end }}
{{- end -}}

{{/* Takes a list of the root context and the size. */}}
{{- define "slotwise.claim" -}}
- metadata:
    name: data
  spec:
    accessModes: [ReadWriteOnce]
    {{- with (first .).Values.persistence.storageClass }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests:
        storage: {{ last . }}
{{- end -}}
