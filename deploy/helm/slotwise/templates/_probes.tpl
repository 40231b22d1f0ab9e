{{/* A server container's probes. Values kept by `helm upgrade --reuse-values` may lack newer ones. */}}
{{- define "slotwise.probes" -}}
{{- $stuck := dig "stuckSeconds" 60 (.Values.probes | default dict) | int -}}
{{- $path := ternary "/livez" "/healthz" (gt $stuck 0) -}}
# Nothing listens while the start-up script waits for its role. An image that is too old for the
# liveness probe's path fails here, which halts a rollout at its first pod.
startupProbe:
  httpGet: {path: {{ $path }}, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ add 300 .Values.replication.primaryWaitSeconds }}
livenessProbe:
  httpGet: {path: {{ $path }}, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div (add ($stuck | default 60) 3) 2 }}
  # The last save would wait for the script.
  terminationGracePeriodSeconds: 5
readinessProbe:
  {{- if eq .Values.mode "cluster" }}
  exec:
    command: [sh, /etc/slotwise/ready.sh]
  {{- else }}
  httpGet: {path: /readyz, port: metrics}
  {{- end }}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end -}}

{{/* For how long a replicated release's pod puts off its stop while another is down. */}}
{{- define "slotwise.stopWait" -}}
{{- ternary (dig "stopWaitSeconds" 120 .Values.replication) 0 (eq .Values.mode "replicated") | int -}}
{{- end -}}
