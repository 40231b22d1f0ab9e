# docs/kubernetes.md is the manual for these values.

# `standalone` runs one server. `replicated` runs a primary and its replicas under Valkey Sentinel.
# `cluster` runs a Redis Cluster.
mode: standalone

# No image is published: build the repository's Dockerfile, push it, and name it here.
image:
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:4f2a... It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""
clusterDomain: cluster.local
# For every object and pod, but no selector or volume claim.
commonLabels: {}

# The Service that has the release's name. The others stay within Kubernetes.
service:
  type: ClusterIP
  annotations: {}
  # Kubernetes chooses one if null.
  nodePort: null
  externalTrafficPolicy: ""
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

serviceAccount:
  create: true
  # The release's name if empty.
  name: ""
  annotations: {}

# The addresses that servers and Sentinels listen on. $(POD_IP) stands for the pod's own.
bind: ["*", "-::*"]
ports:
  server: 6379
  metrics: 9121
  sentinel: 26379
  # Between the nodes of a cluster.
  bus: 16379

# One password serves for clients, replication and Sentinel.
auth:
  enabled: true
  # Generated at the first install if this and existingSecret are empty.
  password: ""
  existingSecret: ""
  existingSecretKey: password
  # More users: a Secret with an ACL file, which must not declare `default`.
  acl:
    existingSecret: ""
    existingSecretKey: users.acl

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
  # In standalone mode, a claim of yours in place of a new one.
  existingClaim: ""

# Function libraries, which each primary loads. Give their sources by file name, or a ConfigMap of them.
functions:
  libraries: {}
  existingConfigMap: ""

# The first data. It is used only while the release has none.
restore:
  # A claim that every server's pod can mount, or in cluster mode one Job.
  existingClaim: ""
  # An RDB file or a backup's folder on that claim. Without a claim, an absolute path within extraVolumeMounts.
  path: ""
  # For a cluster's Job, which holds one snapshot's data in memory. Those of a server if empty.
  resources: {}

# In standalone mode, a Redis, Valkey or Slotwise to replicate. Its data replaces the release's.
externalPrimary:
  host: ""
  port: 6379
  username: ""
  # The Secret with its password, if it has one.
  existingSecret: ""
  existingSecretKey: password
  # Needs tls.enabled, whose ca.crt must vouch for this primary.
  tls: false

backup:
  enabled: false
  existingClaim: ""
  schedule: "0 3 * * *"
  # That of Kubernetes's controller if empty.
  timeZone: ""
  # How many backups stay. The claim needs room for one more.
  keep: 7
  # Whether a snapshot must pass `slotwise --check`, which takes memory for its biggest key and 40 bytes for each key.
  verify: true
  backoffLimit: 3
  activeDeadlineSeconds: 7200
  resources:
    limits:
      cpu: 500m
      memory: 1Gi

# If null, 60 seconds and 30 more for each GiB of memory, so that the last snapshot has time.
terminationGracePeriodSeconds: null

probes:
  # Seconds after which a server is restarted if it does not answer, or if a script stays past busy-reply-threshold.
  # With 0, no script leads to a restart.
  stuckSeconds: 60

replication:
  # The number of servers, the primary included.
  servers: 3
  # Seconds for which restarted servers wait for a missing primary before one of them may replace it.
  primaryWaitSeconds: 60
  # Seconds for which a server or Sentinel that is to stop waits while another is down. They are added to the grace period.
  stopWaitSeconds: 120
  # The Service that follows the primary, and the container in each server's pod that moves it.
  # Without it the chart makes no Role, and clients must support Sentinel.
  primaryService:
    enabled: true
    resources:
      limits:
        cpu: 200m
        memory: 64Mi

# docs/kubernetes-cluster.md says how to change these. replication.primaryWaitSeconds applies too.
cluster:
  primaries: 3
  # For each primary.
  replicas: 1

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
    digest: ""
    pullPolicy: IfNotPresent
  resources:
    requests:
      cpu: 50m
    limits:
      memory: 128Mi
  # Each Sentinel's claim, on which it remembers the primary.
  volumeSize: 1Gi

# These go into the servers' pods as they are written. Variables and mounts are for the server's container, and for `prepare`.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
extraInitContainers: []

# These apply to servers and Sentinels alike.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
# If empty, pods of one kind prefer different nodes.
affinity: {}
# A constraint without a labelSelector counts the pods of its own StatefulSet.
topologySpreadConstraints: []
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
  # A cluster has its policies in any case.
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
