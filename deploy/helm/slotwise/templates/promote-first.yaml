{{- /* Only in the upgrade that takes a replicated release back to standalone. */}}
{{- $name := include "slotwise.name" . }}
{{- if and (eq .Values.mode "standalone") (lookup "apps/v1" "StatefulSet" .Release.Namespace (print $name "-sentinel")) }}
{{- $installed := dig "spec" "template" "spec" dict (lookup "apps/v1" "StatefulSet" .Release.Namespace $name) }}
{{- /* After an upgrade that failed halfway, the servers may be standalone already. */}}
{{- if contains "start-server.sh" (toJson $installed) }}
{{- $hook := list $ "promote-first" }}
{{- $server := first $installed.containers }}
{{- $settings := include "slotwise.podSettings" $hook | fromYaml }}
{{- $_ := set $settings "serviceAccountName" ($installed.serviceAccountName | default "default") }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-promote-first
  labels:
    {{- include "slotwise.labels" $hook | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  # A pod that starts only after Helm has given up must not fail over.
  activeDeadlineSeconds: 300
  template:
    metadata:
      labels:
        {{- merge (include "slotwise.labels" $hook | fromYaml) ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      {{- toYaml $settings | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: promote-first
          image: {{ include "slotwise.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [sh, -c, {{ include "slotwise.literal" ($.Files.Get "files/promote-first.sh") }}]
          env:
            {{- range $server.env }}
            {{- if has .name (list "SERVERS" "PORT" "SENTINELS" "SENTINEL_PORT" "PRIMARY_NAME" "TLS_DIR" "REDISCLI_AUTH") }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
            {{- if lookup "v1" "Service" $.Release.Namespace $name }}
            - {name: PRIMARY_SERVICE, value: {{ $name }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}}
            {{- end }}
          resources:
            limits: {cpu: 200m, memory: 64Mi}
          securityContext: {{ toJson $.Values.securityContext }}
          volumeMounts:
            {{- range $server.volumeMounts }}
            {{- if has .name (list "config" "tls") }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
      volumes:
        {{- range $installed.volumes }}
        {{- if has .name (list "config" "tls") }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
