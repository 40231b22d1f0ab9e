{{/* Short enough for the longest suffix, and for the labels that a StatefulSet derives from it.
A release's name may have dots, and a Service's may not. */}}
{{- define "slotwise.name" -}}
{{- $name := ternary .Release.Name (printf "%s-slotwise" .Release.Name) (contains "slotwise" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 43 | trimAll "-" -}}
{{- end -}}

{{- define "slotwise.secretName" -}}
{{- .Values.auth.existingSecret | default (include "slotwise.name" .) -}}
{{- end -}}

{{- define "slotwise.secretKey" -}}
{{- ternary .Values.auth.existingSecretKey "password" (not (empty .Values.auth.existingSecret)) -}}
{{- end -}}

{{- define "slotwise.image" -}}
{{- $hint := "Set image.repository: no image is published, so build the Dockerfile and push it to your registry" -}}
{{- required $hint .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* The namespace's default account is never assumed, since every other pod would share its rights. */}}
{{- define "slotwise.serviceAccountName" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- if eq (toString $account.create) "false" -}}
{{- required "serviceAccount.create: false needs serviceAccount.name" $account.name | quote -}}
{{- else -}}
{{- $account.name | default (include "slotwise.name" .) | quote -}}
{{- end -}}
{{- end -}}

{{/* The release's StatefulSets, as a YAML map from each component to its name, size and ports. */}}
{{- define "slotwise.sets" -}}
{{- $replicated := eq .Values.mode "replicated" -}}
server:
  name: {{ include "slotwise.name" . }}
{{- if eq .Values.mode "cluster" }}
  {{- /* That of each shard's StatefulSet. */}}
  size: {{ add1 (required "mode: cluster needs cluster.primaries and cluster.replicas" .Values.cluster).replicas }}
  ports: {{ pick .Values.ports "server" "metrics" "bus" | toJson }}
{{- else }}
  size: {{ ternary .Values.replication.servers 1 $replicated }}
  ports: {{ pick .Values.ports "server" "metrics" | toJson }}
{{- end }}
{{- if $replicated }}
sentinel:
  name: {{ include "slotwise.name" . }}-sentinel
  size: {{ .Values.sentinel.count }}
  ports: {{ pick .Values.ports "sentinel" | toJson }}
{{- end }}
{{- end -}}

{{/* The remaining templates take a list of the root context and a component. For one shard of a cluster, its number stands between the two. */}}

{{- define "slotwise.domain" -}}
{{- $root := first . -}}
{{- $set := get (include "slotwise.sets" $root | fromYaml) (last .) -}}
{{ $set.name }}-headless.{{ $root.Release.Namespace }}.svc.{{ $root.Values.clusterDomain }}
{{- end -}}

{{- define "slotwise.hosts" -}}
{{- $set := get (include "slotwise.sets" (first .) | fromYaml) (last .) -}}
{{- range $index := until (int $set.size) -}}
{{ if $index }} {{ end }}{{ $set.name }}-{{ $index }}.{{ include "slotwise.domain" $ }}
{{- end -}}
{{- end -}}

{{- define "slotwise.selector" -}}
app.kubernetes.io/name: slotwise
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- if eq (len .) 3 }}
slotwise/shard: {{ index . 1 | quote }}
{{- end }}
{{- end -}}

{{- define "slotwise.labels" -}}
{{- $root := first . -}}
{{ include "slotwise.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
{{- with $root.Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end -}}
