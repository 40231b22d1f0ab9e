{{- $set := (include "slotwise.sets" . | fromYaml).server }}
{{- $replicated := eq .Values.mode "replicated" }}
{{- $cluster := eq .Values.mode "cluster" }}
{{- /* A cluster has a StatefulSet for each shard. */}}
{{- range $shard := until (ternary (int (.Values.cluster).primaries) 1 $cluster) }}
{{- $server := ternary (list $ $shard "server") (list $ "server") $cluster }}
{{- with $ }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $set.name }}{{ if $cluster }}-shard-{{ $shard }}{{ end }}
  labels:
    {{- include "slotwise.labels" $server | nindent 4 }}
spec:
  replicas: {{ $set.size }}
  serviceName: {{ $set.name }}-headless
  # After a full restart the primary may be the last pod, and the others are not ready without it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "slotwise.selector" $server | nindent 6 }}
  template:
    metadata:
      {{- include "slotwise.podMetadata" $server | nindent 6 }}
    spec:
      {{- include "slotwise.podSettings" $server | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "slotwise.gracePeriod" . }}
      {{- include "slotwise.initContainers" . | nindent 6 }}
      containers:
        - name: slotwise
          image: {{ include "slotwise.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if $replicated }}
          command: [sh, /etc/slotwise/start-server.sh]
          lifecycle:
            preStop:
              exec:
                command: [sh, /etc/slotwise/hand-over.sh]
          {{- else if $cluster }}
          command: [sh, /etc/slotwise/start-node.sh]
          lifecycle:
            preStop:
              exec:
                command: [sh, /etc/slotwise/hand-over-slots.sh]
          {{- else }}
          command: [slotwise, /etc/slotwise/slotwise.conf]
          {{- end }}
          args: {{ prepend .Values.bind "--bind" | toJson }}
          env:
            {{- include "slotwise.env" $server | nindent 12 }}
            {{- include "slotwise.passwordEnv" (list . "SLOTWISE_REQUIREPASS") | nindent 12 }}
            {{- if $replicated }}
            - name: PRIMARY_WAIT
              value: {{ int .Values.replication.primaryWaitSeconds | quote }}
            - name: STOP_WAIT
              value: {{ include "slotwise.stopWait" . | quote }}
            {{- end }}
            {{- if include "slotwise.vetoesFailovers" . }}
            - name: VETO_REPLY_LIMIT
              value: {{ div (int .Values.sentinel.downAfterMilliseconds) 5000 | max 1 | quote }}
            {{- end }}
            {{- if $cluster }}
            {{- include "slotwise.nodeEnv" (list . $shard) | nindent 12 }}
            {{- end }}
            {{- include "slotwise.extraEnv" . | nindent 12 }}
          {{- include "slotwise.extraEnvFrom" . | nindent 10 }}
          ports:
            {{- range $name, $port := $set.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          {{- include "slotwise.probes" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            {{- include "slotwise.mounts" . | nindent 12 }}
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /run/slotwise}
            {{- include "slotwise.extraMounts" . | nindent 12 }}
        {{- if include "slotwise.followsPrimary" . }}
        {{- include "slotwise.primaryServiceContainer" . | nindent 8 }}
        {{- end }}
        {{- include "slotwise.sidecars" . | nindent 8 }}
      volumes:
        {{- include "slotwise.volumes" $server | nindent 8 }}
        {{- include "slotwise.extraVolumes" . | nindent 8 }}
        {{- if include "slotwise.followsPrimary" . }}
        {{- include "slotwise.primaryServiceVolume" . | nindent 8 }}
        {{- end }}
        - name: run
          emptyDir: {medium: Memory}
        {{- if not .Values.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- else if .Values.persistence.existingClaim }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ quote .Values.persistence.existingClaim }}
        {{- end }}
  {{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) }}
  volumeClaimTemplates:
    {{- include "slotwise.claim" (list . .Values.persistence.size) | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
