//! Every metric's name, kind, labels and meaning. Dashboards and alerts depend on these, so a row
//! is never renamed, relabelled or removed.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A count of events.
    Counter,
    /// A counter of seconds, which has a fraction.
    Timer,
    Gauge,
    Histogram,
}

#[derive(Clone, Copy)]
pub struct Description {
    pub name: &'static str,
    pub kind: Kind,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! descriptions {
    ($(#[doc = $help:literal] $metric:ident: $kind:ident $name:literal $([$($label:ident),+])?;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Metric {
            $(#[doc = $help] $metric,)+
        }

        /// In the order of [`Metric`].
        pub static DESCRIPTIONS: &[Description] = &[$(Description {
            name: $name,
            kind: Kind::$kind,
            labels: &[$($(stringify!($label)),+)?],
            help: $help.trim_ascii(),
        }),+];
    };
}

impl Metric {
    pub fn description(self) -> Description {
        DESCRIPTIONS[self as usize]
    }
}

descriptions! {
    /// Always 1, with the version of Slotwise and that of the Redis whose behaviour it has.
    BuildInfo: Gauge "slotwise_build_info" [version, redis_version];
    /// The Unix time at which the process started.
    StartTime: Gauge "slotwise_start_time_seconds";
    /// The CPU time of the whole process, in `user` and `system` mode.
    CpuTime: Timer "slotwise_cpu_seconds_total" [mode];
    /// 1 if /readyz answers 200.
    Ready: Gauge "slotwise_ready";
    /// 1 while data is being loaded.
    Loading: Gauge "slotwise_loading";

    /// Calls that ran, those from scripts among them.
    Commands: Counter "slotwise_commands_total" [cmd];
    /// Calls that ran and answered with an error.
    CommandsFailed: Counter "slotwise_commands_failed_total" [cmd];
    /// Requests that were turned away before they ran.
    CommandsRejected: Counter "slotwise_commands_rejected_total" [cmd];
    /// Calls that went to the slow log.
    CommandsSlow: Counter "slotwise_commands_slow_total" [cmd];
    /// The time that calls took. A script's includes that of its calls.
    CommandTime: Timer "slotwise_command_seconds_total" [cmd];
    /// How long calls took on a shard, without queueing or the network. Absent with `latency-tracking no`.
    CommandDuration: Histogram "slotwise_command_duration_seconds" [cmd];
    /// Error replies by their first word. Past 128 different words, new ones count as `other`.
    Errors: Counter "slotwise_errors_total" [code];

    /// Open connections.
    Clients: Gauge "slotwise_clients_connected";
    /// Connections that wait in a blocking command or for the end of a pause.
    ClientsBlocked: Gauge "slotwise_clients_blocked";
    /// The setting `maxclients`.
    ClientsLimit: Gauge "slotwise_clients_limit";
    /// The memory of all connections' `input` and `output` buffers.
    ClientBuffers: Gauge "slotwise_client_buffer_bytes" [buffer];
    /// Connections that were accepted.
    ConnectionsAccepted: Counter "slotwise_connections_accepted_total";
    /// Connections that `maxclients` or protected mode turned away.
    ConnectionsRejected: Counter "slotwise_connections_rejected_total";
    /// Connections that were closed to keep to `maxmemory-clients`.
    ClientsEvicted: Counter "slotwise_clients_evicted_total";
    /// Connections that were closed for the size of their `input` or `output` buffer.
    ConnectionsOverflowed: Counter "slotwise_connections_overflowed_total" [buffer];
    /// Bytes read from clients.
    BytesReceived: Counter "slotwise_network_received_bytes_total";
    /// Bytes written to clients.
    BytesSent: Counter "slotwise_network_sent_bytes_total";

    /// The memory in use, as `maxmemory` counts it.
    MemoryUsed: Gauge "slotwise_memory_used_bytes";
    /// The memory that `maxmemory` does not count: buffers of clients, replicas, logs and snapshots, and Lua.
    MemoryBuffers: Gauge "slotwise_memory_buffers_bytes";
    /// The most memory that has been in use, buffers included.
    MemoryPeak: Gauge "slotwise_memory_peak_bytes";
    /// The memory that the process takes from the system.
    MemoryResident: Gauge "slotwise_memory_resident_bytes";
    /// The setting `maxmemory`, which is 0 for no limit.
    MemoryLimit: Gauge "slotwise_memory_limit_bytes";
    /// Always 1, with the setting `maxmemory-policy`.
    MemoryPolicy: Gauge "slotwise_memory_policy_info" [policy];
    /// 1 during a pass of active defragmentation.
    DefragRunning: Gauge "slotwise_defrag_running";
    /// Allocations that defragmentation has moved.
    DefragMoves: Counter "slotwise_defrag_moves_total";
    /// The time for which defragmentation has held shards.
    DefragTime: Timer "slotwise_defrag_seconds_total";

    /// Keys, in database 0 and in each other that has any.
    Keys: Gauge "slotwise_keys" [db];
    /// Those among them that have an expiry.
    KeysExpiring: Gauge "slotwise_keys_expiring" [db];
    /// Keys that were removed because they expired.
    KeysExpired: Counter "slotwise_keys_expired_total";
    /// Keys that were removed to keep to `maxmemory`.
    KeysEvicted: Counter "slotwise_keys_evicted_total";
    /// Reads that found their key.
    Hits: Counter "slotwise_keyspace_hits_total";
    /// Reads that did not find their key.
    Misses: Counter "slotwise_keyspace_misses_total";

    /// Changes that the latest snapshot lacks.
    UnsavedChanges: Gauge "slotwise_snapshot_unsaved_changes";
    /// The Unix time of the latest snapshot or, before any, of the start.
    SnapshotTime: Gauge "slotwise_snapshot_last_success_timestamp_seconds";
    /// How long the latest background save took. Absent before the first.
    SnapshotDuration: Gauge "slotwise_snapshot_last_duration_seconds";
    /// 1 during a background save.
    SnapshotInProgress: Gauge "slotwise_snapshot_in_progress";
    /// 1 if a background save has failed, and no save has succeeded since.
    SnapshotFailing: Gauge "slotwise_snapshot_failing";
    /// Saves that a command or a save point started.
    Snapshots: Counter "slotwise_snapshots_started_total";
    /// The setting `appendonly`, as 1 or 0.
    AofEnabled: Gauge "slotwise_aof_enabled";
    /// The size of the append-only log's files. Absent while it is off.
    AofSize: Gauge "slotwise_aof_size_bytes";
    /// 1 while the append-only log cannot be written.
    AofWriteFailing: Gauge "slotwise_aof_write_failing";
    /// 1 during a rewrite of the append-only log.
    AofRewriteInProgress: Gauge "slotwise_aof_rewrite_in_progress";
    /// 1 if the latest rewrite failed.
    AofRewriteFailing: Gauge "slotwise_aof_rewrite_failing";
    /// Rewrites that were started.
    AofRewrites: Counter "slotwise_aof_rewrites_started_total";

    /// 1 on a replica, and 0 on a primary.
    IsReplica: Gauge "slotwise_replication_is_replica";
    /// The bytes of the replication stream that the data reflects.
    ReplicationOffset: Gauge "slotwise_replication_offset_bytes";
    /// 1 while a replica follows its primary. Absent on a primary.
    LinkUp: Gauge "slotwise_replication_link_up";
    /// The time since a replica heard from its primary. Absent on a primary.
    LinkSilence: Gauge "slotwise_replication_link_silence_seconds";
    /// The times that a replica could not apply its primary's data, and so needed a full sync.
    Divergences: Counter "slotwise_replication_divergences_total";
    /// This server's replicas, which are `online` or still `syncing`.
    Replicas: Gauge "slotwise_replication_replicas" [state];
    /// The bytes of the stream that an online replica has not acknowledged, which it does once a second.
    ReplicaLag: Gauge "slotwise_replication_replica_lag_bytes" [replica];
    /// The whole seconds since an online replica's latest acknowledgement.
    ReplicaSilence: Gauge "slotwise_replication_replica_silence_seconds" [replica];
    /// Requests of replicas that were met with a `full` sync, or a `partial` one from the backlog.
    Syncs: Counter "slotwise_replication_syncs_total" [kind];

    /// 1 while the cluster's state is `ok`. Like the other series of the cluster, it is absent unless `cluster-enabled` is `yes`.
    ClusterUp: Gauge "slotwise_cluster_up";
    /// The cluster's slots, by whether their owner is `ok`, `suspected` or `failed`, or they are `unassigned`.
    ClusterSlots: Gauge "slotwise_cluster_slots" [state];
    /// The slots that this node owns.
    ClusterSlotsServed: Gauge "slotwise_cluster_slots_served";
    /// The slots that this node is `importing` or `migrating` key by key.
    ClusterOpenSlots: Gauge "slotwise_cluster_open_slots" [state];
    /// The nodes that this one knows, itself included, by whether they are `ok`, `suspected` or `failed`.
    ClusterNodes: Gauge "slotwise_cluster_nodes" [state];
    /// The cluster's current epoch.
    ClusterEpoch: Gauge "slotwise_cluster_current_epoch";
    /// The times that this node has taken over from its primary.
    ClusterPromotions: Counter "slotwise_cluster_promotions_total";
    /// 1 while `cluster-config-file` cannot be written.
    ClusterFileFailing: Gauge "slotwise_cluster_config_file_failing";
    /// The links of the cluster bus that are open or being opened.
    ClusterLinks: Gauge "slotwise_cluster_links";
    /// The memory of their buffers, and of other nodes' publications that await delivery.
    ClusterLinkMemory: Gauge "slotwise_cluster_link_memory_bytes";
    /// Links that were closed for the `overflow` of `cluster-link-sendbuf-limit`, or `refused` for what the peer sent.
    ClusterLinksDropped: Counter "slotwise_cluster_links_dropped_total" [reason];
    /// Messages sent on the cluster bus, by the types that CLUSTER INFO names.
    ClusterMessagesSent: Counter "slotwise_cluster_messages_sent_total" [kind];
    /// Messages received on the cluster bus.
    ClusterMessagesReceived: Counter "slotwise_cluster_messages_received_total" [kind];
    /// The slots that an atomic migration is moving to this node (`import`) or away from it (`migrate`).
    SlotMigrationSlots: Gauge "slotwise_cluster_migration_slots" [operation];
    /// How often the current atomic migration has started over.
    SlotMigrationRetries: Gauge "slotwise_cluster_migration_retries";
    /// Attempts at atomic migrations that have ended, as `completed`, `failed` or `canceled`.
    SlotMigrations: Counter "slotwise_cluster_migrations_total" [operation, outcome];
    /// The slots that take no writes because their destination has neither claimed them nor given up.
    SlotsInDoubt: Gauge "slotwise_cluster_slots_in_doubt";

    /// Runs of scripts and functions, by whether they were proven to keep to their keys: `true` or `false`.
    ScriptRuns: Counter "slotwise_script_runs_total" [proven];
    /// The memory of all Lua states.
    ScriptMemory: Gauge "slotwise_script_memory_bytes";
    /// 1 while a long script makes clients get BUSY.
    ScriptBusy: Gauge "slotwise_script_busy";

    /// The times that one thread held all shards. It stays 0 with one shard.
    GlobalStops: Counter "slotwise_global_stops_total";
    /// A shard's keys, in all databases.
    ShardKeys: Gauge "slotwise_shard_keys" [shard];
    /// The calls that ran on a shard. One that held several counts on the lowest.
    ShardCommands: Counter "slotwise_shard_commands_total" [shard];
    /// The time that a shard spent running calls while it was not on loan.
    ShardBusyTime: Timer "slotwise_shard_busy_seconds_total" [shard];
    /// How often a shard was lent, as for a command or script across shards.
    ShardLoans: Counter "slotwise_shard_loans_total" [shard];
    /// The time that a shard spent on loan.
    ShardLoanTime: Timer "slotwise_shard_loan_seconds_total" [shard];
    /// The batches and loans that wait for a shard.
    ShardQueueDepth: Gauge "slotwise_shard_queue_depth" [shard];
    /// The time since a shard last gave its figures. It grows while something holds the shard.
    ShardSampleAge: Gauge "slotwise_shard_sample_age_seconds" [shard];

    /// The memory of streams' entries that counts towards `stream-max-memory`.
    StreamMemory: Gauge "slotwise_stream_memory_bytes";
    /// The setting `stream-max-memory`.
    StreamMemoryLimit: Gauge "slotwise_stream_memory_limit_bytes";
    /// The memory that the entries which are only on disk would take.
    StreamSpilled: Gauge "slotwise_stream_spilled_bytes";
    /// The size of the files that hold streams' entries.
    StreamDisk: Gauge "slotwise_stream_disk_bytes";
    /// The setting `stream-max-disk`.
    StreamDiskLimit: Gauge "slotwise_stream_disk_limit_bytes";
    /// 1 while entries stay in memory because the disk is full, is failing or is at its limit.
    StreamDiskFull: Gauge "slotwise_stream_disk_full";
    /// The pages of entries that were read from disk.
    StreamDiskReads: Counter "slotwise_stream_disk_reads_total";
    /// Those among them for which a shard had to wait.
    StreamDiskReadsInPlace: Counter "slotwise_stream_disk_reads_in_place_total";
    /// The times that the `read` or `write` of a page failed, wrong checksums included.
    StreamDiskErrors: Counter "slotwise_stream_disk_errors_total" [operation];
    /// The entries that were moved to dead-letter streams.
    DeadLetters: Counter "slotwise_stream_dead_letters_total";
    /// The entries that stayed pending because their dead-letter stream could not take them.
    DeadLetterErrors: Counter "slotwise_stream_dead_letter_errors_total";

    /// Consumer groups, in all streams.
    Groups: Gauge "slotwise_stream_groups";
    /// Those among them that have no series of their own.
    GroupsOmitted: Gauge "slotwise_stream_groups_omitted";
    /// Entries that were delivered to a group and are not acknowledged.
    GroupPending: Gauge "slotwise_stream_group_pending" [db, stream, group];
    /// The age of a group's oldest pending entry, by the time in its ID, or 0 if none is pending.
    GroupOldestPending: Gauge "slotwise_stream_group_oldest_pending_age_seconds" [db, stream, group];
    /// Entries that a group has yet to read. Absent where XINFO GROUPS cannot tell either.
    GroupLag: Gauge "slotwise_stream_group_lag" [db, stream, group];
    /// A group's consumers.
    GroupConsumers: Gauge "slotwise_stream_group_consumers" [db, stream, group];
}
