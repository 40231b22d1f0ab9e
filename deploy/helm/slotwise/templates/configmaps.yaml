{{- range $component, $set := include "slotwise.sets" . | fromYaml }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $set.name }}
  labels:
    {{- include "slotwise.labels" (list $ $component) | nindent 4 }}
data:
  {{- include (printf "slotwise.%sFiles" $component) $ | nindent 2 }}
  {{- /* Not among those files, whose every change rolls the pods. */}}
  {{- if eq $.Values.mode "cluster" }}
  cluster-size: |
    {{ include "slotwise.clusterSize" $ }}
  {{- end }}
{{- end }}
