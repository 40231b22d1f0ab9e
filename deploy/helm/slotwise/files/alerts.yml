# Prometheus alerting rules for Slotwise. Name this file under `rule_files`, or let the chart make a
# PrometheusRule of it. docs/metrics.md explains each alert, and deploy/prometheus has their tests.
groups:
  - name: slotwise
    rules:
      # A target is Slotwise if its job says so, or if it has lately answered as one.
      - alert: SlotwiseDown
        expr: |
          up{job=~".*slotwise.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(slotwise_build_info[1d]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # A pod that cannot be scheduled is no target at all, so it has no `up`.
      - alert: SlotwiseMissing
        expr: |
          max by (namespace, job) (last_over_time(slotwise_build_info[1h]))
          unless on (namespace, job) up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job {{ $labels.job }} has no server left to scrape."

      - alert: SlotwiseBusy
        expr: slotwise_script_busy == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A script keeps {{ $labels.instance }} from serving clients."

      # A cache that may evict any key is meant to run full.
      - alert: SlotwiseMemoryNearLimit
        expr: |
          slotwise_memory_used_bytes / (slotwise_memory_limit_bytes > 0) > 0.9
          unless ignoring (policy) slotwise_memory_policy_info{policy=~"allkeys-.*"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory."

      - alert: SlotwiseSnapshotFailing
        expr: slotwise_snapshot_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save a snapshot, and may be refusing writes."

      - alert: SlotwiseAofFailing
        expr: (slotwise_aof_write_failing + slotwise_aof_rewrite_failing) * slotwise_aof_enabled > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write or rewrite its append-only log."

      # It lacks more than the last minute's writes, so it is over a minute behind at any rate of writing.
      - alert: SlotwiseReplicaLagging
        expr: |
          slotwise_replication_replica_lag_bytes > ignoring (replica) group_left ()
          clamp_min(slotwise_replication_offset_bytes - slotwise_replication_offset_bytes offset 1m, 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.replica }} is over a minute behind {{ $labels.instance }}."

      - alert: SlotwiseReplicaLinkDown
        expr: slotwise_replication_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} is not following its primary."

      - alert: SlotwiseClusterDown
        expr: slotwise_cluster_up == 0 and slotwise_loading == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes its cluster to be down, and refuses commands."

      # Without cluster-require-full-coverage, the cluster stays up meanwhile.
      - alert: SlotwiseClusterSlotsUnserved
        expr: sum without (state) (slotwise_cluster_slots{state=~"failed|unassigned"}) > 0 and slotwise_cluster_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows no working owner for some slots."

      - alert: SlotwiseClusterNodeFailed
        expr: sum without (state) (slotwise_cluster_nodes{state=~"suspected|failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a node of its cluster."

      # A resharding always has some slot open, but the node's number of slots changes as it goes.
      - alert: SlotwiseClusterSlotOpen
        expr: sum without (state) (slotwise_cluster_open_slots) > 0 and changes(slotwise_cluster_slots_served[10m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A slot of {{ $labels.instance }} is stuck half moved."

      - alert: SlotwiseClusterMigrationFailing
        expr: slotwise_cluster_migration_retries >= 3
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A slot migration of {{ $labels.instance }} keeps failing. CLUSTER MIGRATION STATUS ALL says why."

      - alert: SlotwiseClusterSlotsInDoubt
        expr: slotwise_cluster_slots_in_doubt > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes to slots whose handover has no outcome."

      - alert: SlotwiseClusterFileFailing
        expr: slotwise_cluster_config_file_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its cluster-config-file."

      # Busy for a fifth of the time, and for over three times the mean of the server's other shards.
      - alert: SlotwiseHotShard
        expr: |
          rate(slotwise_shard_busy_seconds_total[5m]) > 0.2
          and
          rate(slotwise_shard_busy_seconds_total[5m])
            * ignoring (shard) group_left () (count without (shard) (slotwise_shard_busy_seconds_total) - 1)
          > 3 * (
            sum without (shard) (rate(slotwise_shard_busy_seconds_total[5m]))
              - ignoring (shard) group_right () rate(slotwise_shard_busy_seconds_total[5m])
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} works far more than the others. To find its keys, run HOTKEYS START METRICS 1 CPU DURATION 60, then HOTKEYS SHARD {{ $labels.shard }}."

      # The low points are compared, so that bursts which drain again do not count.
      - alert: SlotwisePendingGrowing
        expr: |
          min_over_time(slotwise_stream_group_pending[10m]) > 100
          and min_over_time(slotwise_stream_group_pending[10m])
            > min_over_time(slotwise_stream_group_pending[10m] offset 10m)
          and slotwise_stream_group_pending
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Unacknowledged entries pile up in the group {{ $labels.group }} of {{ $labels.stream }}."

      - alert: SlotwiseDeadLetters
        expr: |
          increase(slotwise_stream_dead_letters_total[10m]) > 0
          or increase(slotwise_stream_dead_letter_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stream entries on {{ $labels.instance }} have used up their deliveries."

      - alert: SlotwiseStreamDiskFilling
        expr: |
          slotwise_stream_disk_bytes / (slotwise_stream_disk_limit_bytes > 0) > 0.8
          or slotwise_stream_disk_full == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The disk for the streams of {{ $labels.instance }} is filling up, or takes no more."

      - alert: SlotwiseStreamDiskUnreadable
        expr: increase(slotwise_stream_disk_errors_total{operation="read"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read stream entries back from its disk."
