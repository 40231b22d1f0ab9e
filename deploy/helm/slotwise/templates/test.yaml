{{- $test := list . "test" }}
{{- $server := list . "server" }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "slotwise.name" . }}-test
  labels:
    {{- include "slotwise.labels" $test | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "slotwise.podSettings" $test | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      image: {{ include "slotwise.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [sh, /etc/slotwise/{{ ternary "check-cluster" "check" (eq .Values.mode "cluster") }}.sh]
      env:
        {{- include "slotwise.env" $server | nindent 8 }}
        {{- if include "slotwise.followsPrimary" . }}
        - name: PRIMARY_SERVICE
          value: {{ include "slotwise.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
        {{- end }}
      resources:
        limits: {cpu: 200m, memory: 64Mi}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        {{- include "slotwise.mounts" . | nindent 8 }}
  volumes:
    {{- include "slotwise.volumes" $server | nindent 4 }}
