{{- /* In the other modes a snapshot is put on a server's volume. A cluster's keys must be dealt out. */}}
{{- if and (.Values.restore).path (eq .Values.mode "cluster") }}
{{- $restore := list . "restore" }}
{{- $server := list . "server" }}
{{- $name := include "slotwise.name" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-restore
  labels:
    {{- include "slotwise.labels" $restore | nindent 4 }}
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-weight: "10"
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  # A second try would find keys, and take half a restore for a cluster in use.
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- merge (include "slotwise.labels" $restore | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "slotwise.podSettings" $restore | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "slotwise.scriptContainer" (list . "restore" "restore-cluster.sh" (.Values.restore.resources | default .Values.resources)) | indent 10 | trim }}
          env:
            {{- include "slotwise.env" $server | nindent 12 }}
            {{- include "slotwise.restoreEnv" . | nindent 12 }}
            - {name: SERVICE, value: {{ $name }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}}
          volumeMounts:
            {{- include "slotwise.mounts" . | nindent 12 }}
            {{- include "slotwise.restoreMount" . | nindent 12 }}
            - {name: run, mountPath: /run/slotwise}
      volumes:
        {{- include "slotwise.volumes" $server | nindent 8 }}
        {{- include "slotwise.restoreVolume" . | nindent 8 }}
        - name: run
          emptyDir: {medium: Memory}
{{- end }}
