{{- /* A cluster's bus always has a policy, and that alone would close every other port. */}}
{{- if or .Values.networkPolicy.enabled (eq .Values.mode "cluster") }}
{{- range $component, $set := include "slotwise.sets" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $set.name }}
  labels:
    {{- include "slotwise.labels" (list $ $component) | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slotwise.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ get $set.ports $component }}
      from:
        - podSelector:
            matchLabels:
              {{- omit (include "slotwise.selector" (list $ $component) | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 14 }}
        {{- with $.Values.networkPolicy.clients }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- /* An empty `from` would admit everyone. */}}
    {{- if and $set.ports.metrics $.Values.networkPolicy.scrapers }}
    - ports:
        - port: {{ $set.ports.metrics }}
      from:
        {{- toYaml $.Values.networkPolicy.scrapers | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
