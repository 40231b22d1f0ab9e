{{/* The Service that follows the primary in replicated mode. Each of these takes the root context. */}}

{{/* Not empty if the release has it. */}}
{{- define "slotwise.followsPrimary" -}}
{{- if and (eq .Values.mode "replicated") (dig "primaryService" "enabled" true .Values.replication) }}yes{{ end -}}
{{- end -}}

{{- define "slotwise.primaryServiceContainer" -}}
{{- $server := list . "server" -}}
{{- $selector := set (include "slotwise.selector" $server | fromYaml) "statefulset.kubernetes.io/pod-name" "POD" -}}
- name: primary-service
  image: {{ include "slotwise.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command: [sh, /etc/slotwise/primary-service.sh]
  env:
    {{- include "slotwise.env" $server | nindent 4 }}
    - name: SERVICE_PATH
      value: /api/v1/namespaces/{{ .Release.Namespace }}/services/{{ include "slotwise.name" . }}
    - name: SELECTOR
      value: {{ toJson $selector | quote }}
  resources:
    {{- dig "primaryService" "resources" (dict "limits" (dict "cpu" "200m" "memory" "64Mi")) .Values.replication | toYaml | nindent 4 }}
  securityContext:
    {{- toYaml .Values.securityContext | nindent 4 }}
  volumeMounts:
    {{- include "slotwise.mounts" . | nindent 4 }}
    - {name: run, mountPath: /run/slotwise}
    - {name: account, mountPath: /run/account, readOnly: true}
{{- end -}}

{{/* Only that container gets a token, and not the server, which runs what clients send. */}}
{{- define "slotwise.primaryServiceVolume" -}}
- name: account
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap:
          name: kube-root-ca.crt
{{- end -}}
