{{- if include "slotwise.followsPrimary" . }}
{{- $name := include "slotwise.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" (list . "server") | nindent 4 }}
  annotations:
    {{- with (include "slotwise.serviceAnnotations" . | fromYaml).annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    # Tells a pod that is being stopped which of the others it should wait for.
    slotwise/servers: {{ int .Values.replication.servers | quote }}
# The pods set the selector. Leaving it out here keeps an upgrade from setting it back.
spec:
  {{- include "slotwise.serviceType" . | nindent 2 }}
  ports:
    - {name: server, port: {{ .Values.ports.server }}, targetPort: server{{ include "slotwise.nodePort" . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-primary-service
  labels:
    {{- include "slotwise.labels" (list . "server") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-primary-service
  labels:
    {{- include "slotwise.labels" (list . "server") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-primary-service
subjects:
  - kind: ServiceAccount
    name: {{ include "slotwise.serviceAccountName" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
