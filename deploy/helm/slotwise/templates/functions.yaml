{{- with (.Values.functions).libraries }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "slotwise.name" $ }}-functions
  labels:
    {{- include "slotwise.labels" (list $ "server") | nindent 4 }}
data: {{ toJson . }}
{{- end }}
