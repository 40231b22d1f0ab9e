# docs/deployment.md is the manual for these values.

# `standalone` runs one server. `replicated` runs a primary and its replicas under Valkey Sentinel.
mode: standalone

# No image is published: build the repository's Dockerfile, push it, and name it here.
image:
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""
clusterDomain: cluster.local

# The addresses that servers and Sentinels listen on. $(POD_IP) stands for the pod's own.
bind: ["*", "-::*"]
ports:
  server: 6379
  metrics: 9121
  sentinel: 26379

# One password serves for clients, replication and Sentinel.
auth:
  enabled: true
  # Generated at the first install if this and existingSecret are empty.
  password: ""
  existingSecret: ""
  existingSecretKey: password

# With TLS, the server's and Sentinel's ports speak nothing else.
tls:
  enabled: false
  # A Secret with tls.crt, tls.key and ca.crt. Pods also show that certificate as clients.
  existingSecret: ""
  # Whether clients need a certificate from the same authority.
  authClients: false

# There is one shard for each whole CPU of the limit, or of the request if there is no limit.
# Helm merges yours with these, so `limits: null` is the way to have none.
resources:
  limits:
    cpu: 2
    memory: 2Gi
# The share of the memory limit that becomes maxmemory. A quarter of the rest may wait for replicas
# (client-output-buffer-limit), and the remainder is for the program, snapshots and fragmentation.
maxmemoryPercent: 75

# docs/streams.md explains these. Sizes are written as for Redis, such as 256mb, and empty means no limit.
streams:
  # Entries beyond this go to the data volume, which must also have room for them in snapshots and the log.
  maxMemory: ""
  maxDisk: ""
  # Such as {pattern: "jobs:*", maxDeliveries: 5, suffix: ":dead"}.
  deadLetters: []

# Directives for the server, which win over the derived ones. A list repeats its directive.
# They go into a ConfigMap, so give a `user` its password as a hash: "app on #SHA256 ~* +@all".
config:
  appendonly: true

persistence:
  enabled: true
  size: 8Gi
  # The cluster's default if empty.
  storageClass: ""

# If null, 60 seconds and 30 more for each GiB of memory, so that the last snapshot has time.
terminationGracePeriodSeconds: null

replication:
  # The number of servers, the primary included.
  servers: 3
  # Seconds for which restarted servers wait for a missing primary before one of them may replace it.
  primaryWaitSeconds: 60

sentinel:
  count: 3
  # The name that clients ask Sentinel for.
  primaryName: slotwise
  downAfterMilliseconds: 5000
  failoverTimeoutMilliseconds: 20000
  # Valkey 9 or later.
  image:
    repository: docker.io/valkey/valkey
    tag: 9.1.0
    pullPolicy: IfNotPresent
  resources:
    requests:
      cpu: 50m
    limits:
      memory: 128Mi
  # Each Sentinel's claim, on which it remembers the primary.
  volumeSize: 1Gi

# These apply to servers and Sentinels alike.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
# If empty, pods of one kind prefer different nodes.
affinity: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # Who may reach the servers and Sentinels, besides the release's own pods: by default, the namespace.
  clients:
    - podSelector: {}
  # Who may read the metrics: by default, every namespace.
  scrapers:
    - namespaceSelector: {}

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
