{{- $sentinel := list . "sentinel" }}
{{- with $set := (include "slotwise.sets" . | fromYaml).sentinel }}
{{- $ping := list "sh" "-c" ". /etc/slotwise/common.sh && ask $POD_IP $SENTINEL_PORT PING | grep -q PONG" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $set.name }}
  labels:
    {{- include "slotwise.labels" $sentinel | nindent 4 }}
spec:
  replicas: {{ $set.size }}
  serviceName: {{ $set.name }}-headless
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "slotwise.selector" $sentinel | nindent 6 }}
  template:
    metadata:
      {{- include "slotwise.podMetadata" $sentinel | nindent 6 }}
    spec:
      {{- include "slotwise.podSettings" $sentinel | nindent 6 }}
      terminationGracePeriodSeconds: {{ add 30 (include "slotwise.stopWait" $) }}
      containers:
        - name: sentinel
          image: "{{ $.Values.sentinel.image.repository }}:{{ $.Values.sentinel.image.tag }}{{ with $.Values.sentinel.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ $.Values.sentinel.image.pullPolicy }}
          command: [sh, /etc/slotwise/start-sentinel.sh]
          lifecycle:
            preStop:
              exec:
                command: [sh, /etc/slotwise/stop-sentinel.sh]
          args: {{ prepend $.Values.bind "--bind" | toJson }}
          env:
            {{- include "slotwise.env" $sentinel | nindent 12 }}
            - name: STOP_WAIT
              value: {{ include "slotwise.stopWait" $ | quote }}
          ports:
            - {name: sentinel, containerPort: {{ $set.ports.sentinel }}}
          livenessProbe:
            exec:
              command: {{ toJson $ping }}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            exec:
              command: {{ toJson $ping }}
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            {{- toYaml $.Values.sentinel.resources | nindent 12 }}
          securityContext:
            {{- toYaml $.Values.securityContext | nindent 12 }}
          volumeMounts:
            {{- include "slotwise.mounts" $ | nindent 12 }}
            - {name: data, mountPath: /data}
      volumes:
        {{- include "slotwise.volumes" $sentinel | nindent 8 }}
        {{- if not $.Values.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- end }}
  {{- if $.Values.persistence.enabled }}
  volumeClaimTemplates:
    {{- include "slotwise.claim" (list $ $.Values.sentinel.volumeSize) | nindent 4 }}
  {{- end }}
{{- end }}
