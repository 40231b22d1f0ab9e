{{/* A Kubernetes quantity, such as 1500m or 1.5Gi, rounded down to a whole number. */}}
{{- define "slotwise.quantity" -}}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- mulf (trimSuffix $unit (toString .)) (get $units $unit) | floor | int64 -}}
{{- end -}}

{{/* The server's limit for a resource, or else its request, or else nothing. Takes (list $ "cpu"). */}}
{{- define "slotwise.allowance" -}}
{{- $resources := (first .).Values.resources | default dict -}}
{{- with get ($resources.limits | default dict) (last .) | default (get ($resources.requests | default dict) (last .)) -}}
{{- include "slotwise.quantity" . -}}
{{- end -}}
{{- end -}}

{{- define "slotwise.gracePeriod" -}}
{{- $gibibytes := divf (include "slotwise.allowance" (list . "memory") | default 0) 1073741824 | ceil -}}
{{- .Values.terminationGracePeriodSeconds | default (add 60 (mul 30 $gibibytes)) | add (include "slotwise.stopWait" .) -}}
{{- end -}}

{{/* YAML has turned `yes` into a boolean, and Helm would print a large number with an exponent. */}}
{{- define "slotwise.directiveValue" -}}
{{- if kindIs "bool" . }}{{ ternary "yes" "no" . }}
{{- else if kindIs "string" . }}{{ . | default "\"\"" }}
{{- else }}{{ int64 . }}
{{- end -}}
{{- end -}}

{{/* What servers and Sentinels share. Takes a list of the root context and the port. */}}
{{- define "slotwise.listenerConfig" -}}
{{- $values := (first .).Values -}}
dir /data
{{- if $values.tls.enabled }}
port 0
tls-port {{ last . }}
tls-cert-file /etc/slotwise-tls/tls.crt
tls-key-file /etc/slotwise-tls/tls.key
tls-ca-cert-file /etc/slotwise-tls/ca.crt
tls-auth-clients {{ ternary "yes" "no" $values.tls.authClients }}
{{- if eq $values.mode "replicated" }}
tls-replication yes
{{- end }}
{{- else }}
port {{ last . }}
{{- end }}
{{- if not $values.auth.enabled }}
protected-mode no
{{- end }}
{{- end -}}

{{/*
What may wait for replicas: a quarter of the memory that maxmemory leaves, and at least 4% of all memory.
The replicas share one buffer, so their number does not matter. Takes a list of the root context and the memory.
*/}}
{{- define "slotwise.replicaBufferLimit" -}}
{{- $sparePercent := sub 100 (first .).Values.maxmemoryPercent | max 16 -}}
{{- $hard := div (mul (last .) $sparePercent) 400 -}}
client-output-buffer-limit replica {{ $hard }} {{ div $hard 2 }} 60
{{- end -}}

{{/*
Not empty if replicas refuse a promotion that could lose what WAITAOF confirmed: see files/candidacy.sh.
An only replica has every such write, and min-replicas-to-write: 0 asks for availability instead.
*/}}
{{- define "slotwise.vetoesFailovers" -}}
{{- $config := .Values.config | default dict -}}
{{- $logs := has (toString $config.appendonly | lower) (list "true" "yes") -}}
{{- $needsReplica := ne (dig "min-replicas-to-write" 1 $config | toString) "0" -}}
{{- if and (eq .Values.mode "replicated") (ge (int .Values.replication.servers) 3) $logs $needsReplica }}yes{{ end -}}
{{- end -}}

{{- define "slotwise.serverFiles" -}}
{{- $derived := dict -}}
{{- with include "slotwise.allowance" (list . "cpu") }}
{{- $_ := set $derived "shards" (max 1 . | min 128) }}
{{- end }}
{{- $memory := include "slotwise.allowance" (list . "memory") }}
{{- with $memory }}
{{- if lt (int64 .) 1048576 }}
{{- fail "the memory in resources is below 1Mi. To Kubernetes, m means thousandths of a byte: write Mi or Gi" }}
{{- end }}
{{- $_ := set $derived "maxmemory" (div (mul . $.Values.maxmemoryPercent) 100) }}
{{- end }}
{{- /* A primary that is cut off from all its replicas may have been replaced. */}}
{{- if and (eq .Values.mode "replicated") (ge (int .Values.replication.servers) 3) }}
{{- $_ := set $derived "min-replicas-to-write" 1 }}
{{- end }}
{{- /* By these a replica that is cut off from an idle primary sees that another is not. */}}
{{- if include "slotwise.vetoesFailovers" . }}
{{- $_ := set $derived "repl-ping-replica-period" 1 }}
{{- end }}
{{- $streams := .Values.streams | default dict }}
{{- with $streams.maxMemory }}
{{- $_ := set $derived "stream-max-memory" . }}
{{- end }}
{{- with $streams.maxDisk }}
{{- $_ := set $derived "stream-max-disk" . }}
{{- end }}
{{- $rules := list }}
{{- range $streams.deadLetters }}
{{- $rules = append $rules (printf "%q %d %q" .pattern (int64 .maxDeliveries) .suffix) }}
{{- end }}
{{- $_ := set $derived "stream-dead-letter" $rules }}
{{- range $name, $value := .Values.config }}
{{- $_ := set $derived $name $value }}
{{- end -}}
slotwise.conf: |
  {{- include "slotwise.listenerConfig" (list . .Values.ports.server) | nindent 2 }}
  metrics-port {{ .Values.ports.metrics }}
  {{- if eq .Values.mode "cluster" }}
  {{- include "slotwise.clusterConfig" . | nindent 2 }}
  {{- end }}
  {{- with include "slotwise.extraConfig" . | trim }}
  {{- nindent 2 . }}
  {{- end }}
  {{- /* Not among the derived directives, or a limit for another class of clients would replace this one. */}}
  {{- if and $memory (not (hasKey (.Values.config | default dict) "maxmemory")) }}
  {{ include "slotwise.replicaBufferLimit" (list . $memory) }}
  {{- end }}
  {{- range $name, $value := $derived }}
  {{- range ternary $value (list $value) (kindIs "slice" $value) }}
  {{ $name }} {{ include "slotwise.directiveValue" . }}
  {{- end }}
  {{- end }}
{{ (.Files.Glob (ternary "files/{common,check,start-server,candidacy,hand-over,primary-service}.sh" "files/{common,check}.sh" (eq .Values.mode "replicated"))).AsConfig }}
{{ (.Files.Glob "files/data/*.sh").AsConfig }}
{{- if eq .Values.mode "cluster" }}
{{ (.Files.Glob "files/cluster/*.sh").AsConfig }}
{{- end }}
{{- end -}}

{{- define "slotwise.sentinelFiles" -}}
{{- $sentinel := .Values.sentinel -}}
sentinel.conf: |
  {{- include "slotwise.listenerConfig" (list . .Values.ports.sentinel) | nindent 2 }}
  sentinel announce-hostnames yes
  sentinel down-after-milliseconds {{ $sentinel.primaryName }} {{ int $sentinel.downAfterMilliseconds }}
  sentinel failover-timeout {{ $sentinel.primaryName }} {{ int $sentinel.failoverTimeoutMilliseconds }}
{{ (.Files.Glob "files/{common,start-sentinel,stop-sentinel}.sh").AsConfig }}
{{- end -}}
