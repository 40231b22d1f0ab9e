# Run with: promtool test rules deploy/prometheus/alerts_test.yml
# In each case the instance `bad` must raise the alert, and the others must not.
rule_files:
  - ../helm/slotwise/files/alerts.yml
evaluation_interval: 1m

tests:
  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="cache", instance="bad"}', values: 1 1 0x20}
      - {series: 'slotwise_build_info{job="cache", instance="bad"}', values: 1 1 stale}
      - {series: 'up{job="my-slotwise", instance="bad"}', values: 0x22}
      - {series: 'up{job="my-slotwise", instance="well"}', values: 1x22}
      - {series: 'up{job="web", instance="other"}', values: 0x22}
    alert_rule_test:
      - alertname: SlotwiseDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: cache, instance: bad}
            exp_annotations: {summary: bad does not answer scrapes.}
          - exp_labels: {severity: critical, job: my-slotwise, instance: bad}
            exp_annotations: {summary: bad does not answer scrapes.}

  - name: missing
    interval: 1m
    input_series:
      - {series: 'up{job="gone", instance="bad"}', values: 1 1 stale}
      - {series: 'slotwise_build_info{job="gone", instance="bad"}', values: 1 1 stale}
      - {series: 'slotwise_build_info{job="moved", instance="old"}', values: 1 1 stale}
      - {series: 'up{job="moved", instance="new"}', values: _ _ _ 1x10}
    alert_rule_test:
      - alertname: SlotwiseMissing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: gone}
            exp_annotations: {summary: The job gone has no server left to scrape.}

  - name: busy
    interval: 1m
    input_series:
      - {series: 'slotwise_script_busy{instance="bad"}', values: 0 1 1}
      - {series: 'slotwise_script_busy{instance="brief"}', values: 0 0 1}
    alert_rule_test:
      - alertname: SlotwiseBusy
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: A script keeps bad from serving clients.}

  - name: memory
    interval: 1m
    input_series:
      - {series: 'slotwise_memory_used_bytes{instance="bad"}', values: 950x10}
      - {series: 'slotwise_memory_limit_bytes{instance="bad"}', values: 1000x10}
      - {series: 'slotwise_memory_policy_info{instance="bad", policy="noeviction"}', values: 1x10}
      - {series: 'slotwise_memory_used_bytes{instance="cache"}', values: 1000x10}
      - {series: 'slotwise_memory_limit_bytes{instance="cache"}', values: 1000x10}
      - {series: 'slotwise_memory_policy_info{instance="cache", policy="allkeys-lru"}', values: 1x10}
      - {series: 'slotwise_memory_used_bytes{instance="roomy"}', values: 800x10}
      - {series: 'slotwise_memory_limit_bytes{instance="roomy"}', values: 1000x10}
      - {series: 'slotwise_memory_used_bytes{instance="unlimited"}', values: 950x10}
      - {series: 'slotwise_memory_limit_bytes{instance="unlimited"}', values: 0x10}
    alert_rule_test:
      - alertname: SlotwiseMemoryNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad uses 95% of maxmemory.}

  - name: saves
    interval: 1m
    input_series:
      - {series: 'slotwise_snapshot_failing{instance="bad"}', values: 0 1 1 1}
      - {series: 'slotwise_snapshot_failing{instance="mended"}', values: 0 1 1 0}
      - {series: 'slotwise_aof_enabled{instance="bad"}', values: 1x3}
      - {series: 'slotwise_aof_write_failing{instance="bad"}', values: 0 1 1 0}
      - {series: 'slotwise_aof_rewrite_failing{instance="bad"}', values: 0 0 0 1}
      - {series: 'slotwise_aof_enabled{instance="off"}', values: 0x3}
      - {series: 'slotwise_aof_write_failing{instance="off"}', values: 0x3}
      - {series: 'slotwise_aof_rewrite_failing{instance="off"}', values: 1x3}
    alert_rule_test:
      - alertname: SlotwiseSnapshotFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad cannot save a snapshot, and may be refusing writes."}
      - alertname: SlotwiseAofFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: bad cannot write or rewrite its append-only log.}

  - name: replicas
    interval: 1m
    input_series:
      - {series: 'slotwise_replication_offset_bytes{instance="busy"}', values: 0+6e9x10}
      - {series: 'slotwise_replication_replica_lag_bytes{instance="busy", replica="bad"}', values: 0+2e9x10}
      - {series: 'slotwise_replication_replica_lag_bytes{instance="busy", replica="well"}', values: 1e8x10}
      - {series: 'slotwise_replication_offset_bytes{instance="idle"}', values: 500x10}
      - {series: 'slotwise_replication_replica_lag_bytes{instance="idle", replica="well"}', values: 0x10}
      - {series: 'slotwise_replication_link_up{instance="bad"}', values: 1 0x9}
      - {series: 'slotwise_replication_link_up{instance="brief"}', values: 1x8 0 0}
    alert_rule_test:
      - alertname: SlotwiseReplicaLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: busy, replica: bad}
            exp_annotations: {summary: The replica bad is over a minute behind busy.}
      - alertname: SlotwiseReplicaLinkDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: The replica bad is not following its primary.}

  - name: hot shard
    interval: 1m
    input_series:
      - {series: 'slotwise_shard_busy_seconds_total{instance="bad", shard="0"}', values: 0+6x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="bad", shard="1"}', values: 0+30x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="bad", shard="2"}', values: 0+9x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="even", shard="0"}', values: 0+40x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="even", shard="1"}', values: 0+30x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="quiet", shard="0"}', values: 0+3x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="quiet", shard="1"}', values: 0x20}
      - {series: 'slotwise_shard_busy_seconds_total{instance="single", shard="0"}', values: 0+50x20}
    alert_rule_test:
      - alertname: SlotwiseHotShard
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, shard: "1"}
            exp_annotations:
              summary: Shard 1 of bad works far more than the others. To find its keys, run HOTKEYS START METRICS 1 CPU DURATION 60, then HOTKEYS SHARD 1.

  - name: a cluster that is down
    interval: 1m
    input_series:
      - {series: 'slotwise_cluster_up{instance="bad"}', values: 0x5}
      - {series: 'slotwise_loading{instance="bad"}', values: 0x5}
      - {series: 'slotwise_cluster_up{instance="loading"}', values: 0x5}
      - {series: 'slotwise_loading{instance="loading"}', values: 1x5}
      - {series: 'slotwise_cluster_up{instance="well"}', values: 1x5}
      - {series: 'slotwise_loading{instance="well"}', values: 0x5}
    alert_rule_test:
      - alertname: SlotwiseClusterDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad takes its cluster to be down, and refuses commands."}

  - name: slots without an owner
    interval: 1m
    input_series:
      - {series: 'slotwise_cluster_up{instance="bad"}', values: 1x5}
      - {series: 'slotwise_cluster_slots{instance="bad", state="failed"}', values: 100x5}
      - {series: 'slotwise_cluster_up{instance="down"}', values: 0x5}
      - {series: 'slotwise_cluster_slots{instance="down", state="unassigned"}', values: 100x5}
      - {series: 'slotwise_cluster_up{instance="well"}', values: 1x5}
      - {series: 'slotwise_cluster_slots{instance="well", state="ok"}', values: 16384x5}
    alert_rule_test:
      - alertname: SlotwiseClusterSlotsUnserved
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad knows no working owner for some slots."}

  - name: a cluster's nodes and file
    interval: 1m
    input_series:
      - {series: 'slotwise_cluster_nodes{instance="bad", state="suspected"}', values: 1x2 0x7}
      - {series: 'slotwise_cluster_nodes{instance="bad", state="failed"}', values: 0x2 1x7}
      - {series: 'slotwise_cluster_nodes{instance="recovered", state="failed"}', values: 1x3 0x6}
      - {series: 'slotwise_cluster_nodes{instance="well", state="ok"}', values: 6x10}
      - {series: 'slotwise_cluster_config_file_failing{instance="bad"}', values: 1x10}
      - {series: 'slotwise_cluster_config_file_failing{instance="well"}', values: 0x10}
    alert_rule_test:
      - alertname: SlotwiseClusterNodeFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad cannot reach a node of its cluster."}
      - alertname: SlotwiseClusterFileFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad cannot write its cluster-config-file."}

  - name: atomic migrations
    interval: 1m
    input_series:
      - {series: 'slotwise_cluster_migration_retries{instance="bad"}', values: 0+60x5}
      - {series: 'slotwise_cluster_migration_retries{instance="retried"}', values: 1x5}
      - {series: 'slotwise_cluster_slots_in_doubt{instance="bad"}', values: 100x5}
      - {series: 'slotwise_cluster_slots_in_doubt{instance="well"}', values: 0x5}
    alert_rule_test:
      - alertname: SlotwiseClusterMigrationFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "A slot migration of bad keeps failing. CLUSTER MIGRATION STATUS ALL says why."}
      - alertname: SlotwiseClusterSlotsInDoubt
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad refuses writes to slots whose handover has no outcome."}

  - name: open slots
    interval: 1m
    input_series:
      - {series: 'slotwise_cluster_open_slots{instance="bad", state="importing"}', values: 1x25}
      - {series: 'slotwise_cluster_slots_served{instance="bad"}', values: 5000x25}
      - {series: 'slotwise_cluster_open_slots{instance="resharding", state="migrating"}', values: 1x25}
      - {series: 'slotwise_cluster_slots_served{instance="resharding"}', values: 5000-10x25}
    alert_rule_test:
      - alertname: SlotwiseClusterSlotOpen
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "A slot of bad is stuck half moved."}

  - name: pending
    interval: 1m
    input_series:
      - {series: 'slotwise_stream_group_pending{stream="jobs", group="bad"}', values: 0+50x40}
      - {series: 'slotwise_stream_group_pending{stream="jobs", group="steady"}', values: 5000x40}
      - {series: 'slotwise_stream_group_pending{stream="jobs", group="small"}', values: 0+1x40}
      - {series: 'slotwise_stream_group_pending{stream="jobs", group="deleted"}', values: 0+50x37 stale}
      - series: 'slotwise_stream_group_pending{stream="jobs", group="bursty"}'
        values: 0+500x8 0+600x8 0+700x8 0+800x8 0+900x8
    alert_rule_test:
      - alertname: SlotwisePendingGrowing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, stream: jobs, group: bad}
            exp_annotations: {summary: Unacknowledged entries pile up in the group bad of jobs.}

  - name: dead letters
    interval: 1m
    input_series:
      - {series: 'slotwise_stream_dead_letters_total{instance="bad"}', values: 0x15 1x5}
      - {series: 'slotwise_stream_dead_letters_total{instance="old"}', values: 0 7x19}
      - {series: 'slotwise_stream_dead_letter_errors_total{instance="stuck"}', values: 0+1x20}
    alert_rule_test:
      - alertname: SlotwiseDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: Stream entries on bad have used up their deliveries.}
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: Stream entries on stuck have used up their deliveries.}

  - name: the disk of streams
    interval: 1m
    input_series:
      - {series: 'slotwise_stream_disk_bytes{instance="filling"}', values: 90x5}
      - {series: 'slotwise_stream_disk_limit_bytes{instance="filling"}', values: 100x5}
      - {series: 'slotwise_stream_disk_bytes{instance="roomy"}', values: 50x5}
      - {series: 'slotwise_stream_disk_limit_bytes{instance="roomy"}', values: 100x5}
      - {series: 'slotwise_stream_disk_bytes{instance="unlimited"}', values: 90x5}
      - {series: 'slotwise_stream_disk_limit_bytes{instance="unlimited"}', values: 0x5}
      - {series: 'slotwise_stream_disk_full{instance="full"}', values: 1x5}
      - {series: 'slotwise_stream_disk_errors_total{instance="full", operation="write"}', values: 0+9x5}
      - {series: 'slotwise_stream_disk_errors_total{instance="bad", operation="read"}', values: 0+1x5}
    alert_rule_test:
      - alertname: SlotwiseStreamDiskFilling
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: filling}
            exp_annotations: {summary: "The disk for the streams of filling is filling up, or takes no more."}
          - exp_labels: {severity: warning, instance: full}
            exp_annotations: {summary: "The disk for the streams of full is filling up, or takes no more."}
      - alertname: SlotwiseStreamDiskUnreadable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, operation: read}
            exp_annotations: {summary: bad cannot read stream entries back from its disk.}
