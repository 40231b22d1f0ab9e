{{- range $component, $set := include "slotwise.sets" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $set.name }}-headless
  labels:
    {{- include "slotwise.labels" (list $ $component) | nindent 4 }}
spec:
  clusterIP: None
  # Pods must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "slotwise.selector" (list $ $component) | nindent 4 }}
  ports:
    {{- range $name, $port := $set.ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- $isMain := and (eq $component "server") (ne $.Values.mode "replicated") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- /* With replicas this reaches any of the servers, and its name says so. */}}
  name: {{ $set.name }}{{ if and (eq $component "server") (eq $.Values.mode "replicated") }}-read{{ end }}
  labels:
    {{- include "slotwise.labels" (list $ $component) | nindent 4 }}
  {{- if $isMain }}
  {{- include "slotwise.serviceAnnotations" $ | nindent 2 }}
  {{- end }}
spec:
  {{- if $isMain }}
  {{- include "slotwise.serviceType" $ | nindent 2 }}
  {{- end }}
  selector:
    {{- include "slotwise.selector" (list $ $component) | nindent 4 }}
    {{- /* As primary-service.sh would write it, so that a release can go back to standalone. */}}
    {{- if eq $.Values.mode "standalone" }}
    statefulset.kubernetes.io/pod-name: {{ $set.name }}-0
    {{- end }}
  ports:
    - {name: {{ $component }}, port: {{ get $set.ports $component }}, targetPort: {{ $component }}{{ if $isMain }}{{ include "slotwise.nodePort" $ }}{{ end }}}
{{- end }}
