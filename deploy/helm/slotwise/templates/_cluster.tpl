{{/* What `mode: cluster` adds to the shared templates. Each takes the root context unless noted. */}}

{{/* The variables of files/cluster/views.sh. None may depend on the size, or scaling would roll every pod. */}}
{{- define "slotwise.clusterEnv" -}}
- name: NAME
  value: {{ include "slotwise.name" . }}
- name: DOMAIN
  value: {{ include "slotwise.domain" (list . "server") }}
{{- end -}}

{{/* Takes a list of the root context and a shard. */}}
{{- define "slotwise.nodeEnv" -}}
{{- $root := first . -}}
{{- $variables := dict
  "SHARD" (last .)
  "BUS_PORT" $root.Values.ports.bus
  "METRICS_PORT" $root.Values.ports.metrics
  "PRIMARY_WAIT" $root.Values.replication.primaryWaitSeconds
  "HAND_OVER_WAIT" (div (include "slotwise.gracePeriod" $root) 2)
-}}
{{- range $name, $number := $variables }}
- {name: {{ $name }}, value: {{ int $number | quote }}}
{{- end }}
{{- end -}}

{{- define "slotwise.clusterConfig" -}}
cluster-enabled yes
cluster-port {{ int .Values.ports.bus }}
{{- /* A pod stays in its StatefulSet's shard. */}}
cluster-allow-replica-migration no
{{- if .Values.tls.enabled }}
tls-cluster yes
tls-replication yes
{{- /* A certificate cannot name the pods' addresses. */}}
cluster-preferred-endpoint-type hostname
{{- end }}
cluster-node-timeout 5000
{{- end -}}

{{- define "slotwise.clusterSize" -}}
{{ int .Values.cluster.primaries }} {{ int .Values.cluster.replicas }} {{ .Release.Revision }}
{{- end -}}
