{{- $name := include "slotwise.name" . }}
{{- $isCluster := eq .Values.mode "cluster" }}
{{- $otherMode := "A release cannot change to or from mode: cluster, since it would start without its data. Install another beside it, as docs/kubernetes-cluster.md says" }}
{{- with (lookup "v1" "ConfigMap" .Release.Namespace $name).data }}
{{- if and (hasKey . "slotwise.conf") (ne (hasKey . "cluster-size") $isCluster) }}
{{- fail $otherMode }}
{{- end }}
{{- end }}

{{- if $isCluster }}
{{- $server := list . "server" }}
{{- $resize := list . "resize" }}
{{- $bus := int (required "mode: cluster needs ports.bus" .Values.ports.bus) }}
{{- if has $bus (list (int .Values.ports.server) (int .Values.ports.metrics)) }}
{{- fail "ports.bus must differ from the other ports" }}
{{- end }}
{{- $config := .Values.config | default dict }}
{{- range $directive := list "cluster-enabled" "cluster-port" "cluster-config-file" "cluster-allow-replica-migration" "cluster-replica-validity-factor" "cluster-slave-validity-factor" "cluster-announce-ip" "cluster-announce-hostname" "cluster-announce-port" "cluster-announce-tls-port" "cluster-announce-bus-port" }}
{{- if hasKey $config $directive }}
{{- fail (printf "config.%s is managed by the chart in mode: cluster" $directive) }}
{{- end }}
{{- end }}
---
# Whoever reaches the bus can join the cluster, and be sent its keys and its password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-bus
  labels:
    {{- include "slotwise.labels" $server | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slotwise.selector" $server | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ $bus }}
      from:
        - podSelector:
            matchLabels:
              {{- include "slotwise.selector" $server | nindent 14 }}
---
{{- /* Before an upgrade, the ConfigMap is the installed release's. At Argo CD's first sync, nothing exists yet. */}}
{{- $settings := include "slotwise.podSettings" $resize | fromYaml }}
{{- if ne (toString (.Values.serviceAccount).create) "false" }}
{{- $_ := unset $settings "serviceAccountName" }}
{{- end }}
{{- $env := include "slotwise.env" $server | fromYamlArray }}
{{- $volumes := include "slotwise.volumes" $server | fromYamlArray }}
{{- range concat $env $volumes }}
{{- with or .configMap .secret (.valueFrom).secretKeyRef }}
{{- $_ := set . "optional" true }}
{{- end }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-resize
  labels:
    {{- include "slotwise.labels" $resize | nindent 4 }}
  annotations:
    # One Job for all four, so that each run ends any earlier one.
    helm.sh/hook: pre-upgrade,post-upgrade,pre-rollback,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  # It outlives Helm's --timeout.
  activeDeadlineSeconds: 86400
  template:
    metadata:
      labels:
        {{- merge (include "slotwise.selector" $resize | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
    spec:
      {{- toYaml $settings | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: resize
          image: {{ include "slotwise.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - sh
            - -c
            - |
              [ ! -e /etc/slotwise/cluster-size ] || exec sh /etc/slotwise/resize.sh
              [ ! -e /etc/slotwise/slotwise.conf ] || { echo "{{ $otherMode }}" && exit 1; }
          env:
            {{- toYaml $env | nindent 12 }}
            - {name: WANTED_SIZE, value: {{ include "slotwise.clusterSize" . | quote }}}
          resources:
            requests: {cpu: 100m}
            limits: {memory: 256Mi}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            {{- include "slotwise.mounts" . | nindent 12 }}
      volumes:
        {{- toYaml $volumes | nindent 8 }}
{{- end }}
