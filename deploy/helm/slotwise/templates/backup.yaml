{{- if (.Values.backup).enabled }}
{{- $backup := list . "backup" }}
{{- $server := list . "server" }}
{{- $name := include "slotwise.name" . }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-backup
  labels:
    {{- include "slotwise.labels" $backup | nindent 4 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  {{- with .Values.backup.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        {{- include "slotwise.labels" $backup | nindent 8 }}
    spec:
      backoffLimit: {{ int .Values.backup.backoffLimit }}
      # A run that hangs would keep all later ones from starting.
      activeDeadlineSeconds: {{ int .Values.backup.activeDeadlineSeconds }}
      template:
        metadata:
          labels:
            {{- merge (include "slotwise.labels" $backup | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 12 }}
        spec:
          {{- include "slotwise.podSettings" $backup | nindent 10 }}
          restartPolicy: Never
          containers:
            - {{ include "slotwise.scriptContainer" (list . "backup" "backup.sh" .Values.backup.resources) | indent 14 | trim }}
              env:
                {{- include "slotwise.env" $server | nindent 16 }}
                - {name: SERVICE, value: {{ $name }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}}
                - {name: MODE, value: {{ .Values.mode }}}
                - {name: BACKUP_NAME, value: {{ $name }}}
                - {name: KEEP, value: {{ int .Values.backup.keep | quote }}}
                - {name: VERIFY, value: {{ quote .Values.backup.verify }}}
              volumeMounts:
                {{- include "slotwise.mounts" . | nindent 16 }}
                - {name: backups, mountPath: /backups}
          volumes:
            {{- include "slotwise.volumes" $server | nindent 12 }}
            - name: backups
              persistentVolumeClaim:
                claimName: {{ required "backup.enabled needs backup.existingClaim" .Values.backup.existingClaim | quote }}
{{- end }}
