//! The table of settings, which drives the configuration file, the command line and CONFIG.

mod arrays;
mod cluster;
mod dead_letters;
mod directive;
mod events;
mod eviction;
mod filters;
mod foreign;
mod output_limits;
mod percentiles;
mod process;
mod replication;
mod saving;
pub mod search;
mod syntax;
pub mod time_series;

use std::collections::BTreeMap;

pub use cluster::{ClusterMode, EndpointType};
pub use dead_letters::DeadLetterRule;
pub use directive::{SettingError, Support};
use events::EventLetters;
pub use events::Events;
use eviction::ClientsLimit;
pub use eviction::{Criterion, Policy};
pub use filters::MAX_ERROR_RATE;
use filters::{ErrorRate, MAX_CAPACITY, Within};
pub use foreign::REFUSED_DIRECTIVES;
pub use output_limits::OutputLimit;
use output_limits::{DEFAULT_LIMITS, LimitsByClass};
use percentiles::Percentiles;
pub use process::OomScoreAdj;
use replication::HostAndPort;
pub use replication::{DisklessLoad, Primary};
use saving::{FileName, Points, ShutdownWords};
pub use saving::{SavePoint, Shutdown};
use syntax::{Bytes, Choice, Integer, Password, Permissions, Syntax, Text, Words, YesNo};

/// A set of shards must fit in a `u128`.
pub const MAX_SHARDS: usize = u128::BITS as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IoBackend {
    Tokio,
    Uring,
    Epoll,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    No,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientCertificates {
    Required,
    Optional,
    Unused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Supervisor {
    None,
    Systemd,
    Any,
}

/// Who may use a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    No,
    Yes,
    Local,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// Only when the server starts.
    Start,
    /// Later too, if `enable-protected-configs` allows: the setting would let a client overwrite
    /// other files.
    Protected,
    Anytime,
}

pub struct Setting {
    /// The setting's name, then any older ones.
    pub names: &'static [&'static str],
    pub when: When,
    pub support: Support,
    pub summary: &'static str,
    pub parse: fn(&mut Settings, &[u8]) -> Result<(), String>,
    pub show: fn(&Settings) -> Vec<u8>,
    show_exactly: fn(&Settings) -> Vec<u8>,
    is_list: fn() -> bool,
}

macro_rules! settings {
    ($(#[doc = $summary:literal] $($name:literal)|+, $when:ident, $syntax:expr, $vis:vis $field:ident: $type:ty = $default:expr $(, $check:path)?;)+) => {
        #[derive(Debug, Clone)]
        pub struct Settings {
            ignored: BTreeMap<&'static str, String>,
            /// The path and arguments of each C module: at the start the modules to load, and from
            /// then on the modules that are loaded.
            pub loadmodule: Vec<Vec<Vec<u8>>>,
            /// The path and arguments with which each built-in module was asked for, by its name.
            pub built_in_modules: BTreeMap<&'static str, Vec<Vec<u8>>>,
            /// The words of each `user` line. They are read once the modules' commands are known.
            pub user_lines: Vec<Vec<Vec<u8>>>,
            /// The name and the new name of each `rename-command` line.
            pub renames: Vec<[Vec<u8>; 2]>,
            /// The most clients that the limit on open files leaves room for.
            pub room_for_clients: Option<usize>,
            /// A password from the environment or a file, which takes the place of `masterauth` and is never shown.
            pub outside_masterauth: Option<Vec<u8>>,
            $(#[doc = $summary] $vis $field: $type,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { ignored: BTreeMap::new(), loadmodule: Vec::new(), built_in_modules: BTreeMap::new(), user_lines: Vec::new(), renames: Vec::new(), room_for_clients: None, outside_masterauth: None, $($field: $default,)+ }
            }
        }

        static SETTINGS: &[Setting] = &[$(Setting {
            names: &[$($name),+],
            when: When::$when,
            support: Support::Honoured,
            summary: $summary.trim_ascii(),
            parse: |settings, text| $syntax.read(text, &mut settings.$field)$(.and_then(|()| $check(settings)))?,
            show: |settings| $syntax.write(&settings.$field),
            show_exactly: |settings| $syntax.write_exactly(&settings.$field),
            is_list: || Syntax::<$type>::is_list(&$syntax),
        }),+];
    };
}

const MAX: i64 = i64::MAX;
const MAX_INT: i64 = i32::MAX as i64;
const MB: usize = 1 << 20;

settings! {
    /// Addresses to listen on. `*` and `::*` mean all; a leading `-` makes one optional.
    "bind", Anytime, Words, pub bind: String = "127.0.0.1".into();
    /// The TCP port, or 0 for none.
    "port", Anytime, Integer(0, 65535), pub port: u16 = 6379;
    /// The path of a Unix socket to listen on, or empty for none.
    "unixsocket", Start, Text, pub unixsocket: String = String::new();
    /// The Unix socket's permissions in octal, or 0 to leave them to the umask.
    "unixsocketperm", Start, Permissions, pub unixsocketperm: u32 = 0;
    /// The number of threads, each with one shard. By default, the CPUs that the process may use.
    "shards", Start, Integer(1, MAX_SHARDS as i64), pub shards: usize = 1;
    /// The executor: `epoll`, `uring` for io_uring, or `tokio`, which alone works outside Linux and is the default there.
    "io-backend", Start,
        Choice(&[("epoll", IoBackend::Epoll), ("tokio", IoBackend::Tokio), ("uring", IoBackend::Uring)]),
        pub io_backend: IoBackend = if cfg!(target_os = "linux") { IoBackend::Epoll } else { IoBackend::Tokio };
    /// Whether the server goes into the background once it is ready, unless it is supervised.
    "daemonize", Start, YesNo, pub daemonize: bool = false;
    /// A file that holds the process's ID while it runs, or empty for none.
    "pidfile", Start, Text, pub pidfile: String = String::new();
    /// With `systemd` or `auto`, the server reports its start and stop to `NOTIFY_SOCKET`, if that is set.
    "supervised", Start, Choice(&[("no", Supervisor::None), ("systemd", Supervisor::Systemd), ("auto", Supervisor::Any)]),
        pub supervised: Supervisor = Supervisor::None;
    /// The working directory.
    "dir", Protected, Text, pub dir: String = ".".into();
    /// Whether CONFIG SET may change `dir` and `dbfilename`: `no`, `yes`, or `local` for clients on the same machine.
    "enable-protected-configs", Start, Choice(&[("no", Allowed::No), ("yes", Allowed::Yes), ("local", Allowed::Local)]),
        pub enable_protected_configs: Allowed = Allowed::No;
    /// The number of databases that SELECT chooses from.
    "databases", Start, Integer(1, 65535), pub databases: u16 = 16;
    /// The least severe level that is logged: `debug`, `verbose`, `notice`, `warning` or `nothing`.
    "loglevel", Anytime, Choice(&[
        ("debug", LogLevel::Debug),
        ("verbose", LogLevel::Verbose),
        ("notice", LogLevel::Notice),
        ("warning", LogLevel::Warning),
        ("nothing", LogLevel::Nothing),
    ]), pub loglevel: LogLevel = LogLevel::Notice;
    /// The file that the log is appended to, or empty for standard output.
    "logfile", Start, Text, pub logfile: String = String::new();
    /// Whether the log goes to syslog as well.
    "syslog-enabled", Start, YesNo, pub syslog_enabled: bool = false;
    /// The program's name in syslog.
    "syslog-ident", Start, Text, pub syslog_ident: String = "redis".into();
    /// The facility in syslog: `user`, or `local0` to `local7`.
    "syslog-facility", Start, process::FACILITIES, pub syslog_facility: u8 = 16;
    /// Whether the log leaves out the errors of replayed and replicated commands, which may quote data.
    "hide-user-data-from-log", Anytime, YesNo, hide_user_data_from_log: bool = false;
    /// Whether `oom-score-adj-values` are added to Linux's OOM score (`yes` or `relative`), replace it (`absolute`), or neither.
    "oom-score-adj", Anytime, process::OOM_MODES, pub oom_score_adj: OomScoreAdj = OomScoreAdj::No;
    /// The scores of a primary, a replica and a child process, of which Slotwise has none.
    "oom-score-adj-values", Anytime, process::OomScores, pub oom_score_adj_values: [i64; 3] = [0, 200, 800];

    /// The port for TLS, on the addresses of `bind`, or 0 for none.
    "tls-port", Anytime, Integer(0, 65535), pub tls_port: u16 = 0;
    /// The server's certificate, followed by any intermediate ones, in PEM form.
    "tls-cert-file", Anytime, Text, pub tls_cert_file: String = String::new();
    /// The private key of `tls-cert-file`, in PEM form.
    "tls-key-file", Anytime, Text, pub tls_key_file: String = String::new();
    /// The password of `tls-key-file`, if the key is encrypted.
    "tls-key-file-pass", Anytime, Password, pub tls_key_file_pass: Vec<u8> = Vec::new();
    /// The authorities that may sign clients' certificates, in PEM form.
    "tls-ca-cert-file", Anytime, Text, pub tls_ca_cert_file: String = String::new();
    /// A folder of files like `tls-ca-cert-file`.
    "tls-ca-cert-dir", Anytime, Text, pub tls_ca_cert_dir: String = String::new();
    /// Whether clients need a certificate: `yes`, `no`, or `optional` to check it if they have one.
    "tls-auth-clients", Anytime, Choice(&[
        ("no", ClientCertificates::Unused),
        ("yes", ClientCertificates::Required),
        ("optional", ClientCertificates::Optional),
    ]), pub tls_auth_clients: ClientCertificates = ClientCertificates::Required;
    /// `TLSv1.2`, `TLSv1.3` or both, which is also what empty means. Older versions are passed over.
    "tls-protocols", Anytime, Text, pub tls_protocols: String = String::new();
    /// The suites for TLS 1.2, as an OpenSSL cipher list, or empty for all.
    "tls-ciphers", Anytime, Text, pub tls_ciphers: String = String::new();
    /// The suites for TLS 1.3, between colons, or empty for all.
    "tls-ciphersuites", Anytime, Text, pub tls_ciphersuites: String = String::new();
    /// Whether the server's order of suites counts, rather than the client's.
    "tls-prefer-server-ciphers", Anytime, YesNo, pub tls_prefer_server_ciphers: bool = false;
    /// The milliseconds in which a client must complete its handshake.
    "tls-handshake-timeout", Anytime, Integer(1, MAX_INT), pub tls_handshake_timeout: u64 = 10_000;
    /// Whether a replica reaches its primary over TLS.
    "tls-replication", Anytime, YesNo, pub tls_replication: bool = false;
    /// The certificate that a replica shows its primary, or empty for `tls-cert-file`.
    "tls-client-cert-file", Anytime, Text, pub tls_client_cert_file: String = String::new();
    /// The private key of `tls-client-cert-file`.
    "tls-client-key-file", Anytime, Text, pub tls_client_key_file: String = String::new();
    /// The password of `tls-client-key-file`, if the key is encrypted.
    "tls-client-key-file-pass", Anytime, Password, pub tls_client_key_file_pass: Vec<u8> = Vec::new();

    /// Whether clients on other machines are turned away while the default user has no password.
    "protected-mode", Anytime, YesNo, pub protected_mode: bool = true;
    /// The default user's password, or empty for none.
    "requirepass", Anytime, Password, pub requirepass: Vec<u8> = Vec::new();
    /// A file whose one line takes the place of `requirepass` at the start.
    "requirepass-file", Start, Text, pub requirepass_file: String = String::new();
    /// The file that declares the users, which ACL LOAD reads again and ACL SAVE writes.
    "aclfile", Start, Text, pub aclfile: String = String::new();
    /// The channels that a new user or selector has: `resetchannels` for none, or `allchannels`.
    "acl-pubsub-default", Anytime, Choice(&[("allchannels", true), ("resetchannels", false)]),
        pub new_users_have_all_channels: bool = false;
    /// The most entries that ACL LOG keeps.
    "acllog-max-len", Anytime, Integer(0, MAX), pub acllog_max_len: usize = 128;

    /// Pairs of seconds and changes after which a snapshot is saved, or empty for never.
    "save", Anytime, Points, pub save: Vec<SavePoint> = saving::default_points();
    /// The snapshot's file, in the working directory.
    "dbfilename", Protected, FileName("dbfilename"), pub dbfilename: String = "dump.rdb".into();
    /// Whether writes are refused after a background save has failed, while there are save points.
    "stop-writes-on-bgsave-error", Anytime, YesNo, pub stop_writes_on_bgsave_error: bool = true;
    /// The options of SHUTDOWN that SIGTERM stands for: `default`, or some of `save`, `nosave`, `now` and `force`.
    "shutdown-on-sigterm", Anytime, ShutdownWords, pub shutdown_on_sigterm: Shutdown = Shutdown::empty();
    /// As `shutdown-on-sigterm`, for SIGINT.
    "shutdown-on-sigint", Anytime, ShutdownWords, pub shutdown_on_sigint: Shutdown = Shutdown::empty();
    /// The seconds for which a server that stops waits for its replicas to catch up.
    "shutdown-timeout", Anytime, Integer(0, MAX_INT), pub shutdown_timeout: u64 = 10;

    /// The host and port of the primary to replicate, or `no one`. REPLICAOF changes it later.
    "replicaof" | "slaveof", Start, HostAndPort, pub replicaof: Option<Primary> = None;
    /// The password with which a replica logs in to its primary, or empty for none.
    "masterauth", Anytime, Password, masterauth: Vec<u8> = Vec::new();
    /// A file whose one line takes the place of `masterauth` at the start.
    "masterauth-file", Start, Text, pub masterauth_file: String = String::new();
    /// The user for `masterauth`, or empty for the default one.
    "masteruser", Anytime, Text, pub masteruser: String = String::new();
    /// Whether a replica refuses its clients' writes.
    "replica-read-only" | "slave-read-only", Anytime, YesNo, pub replica_read_only: bool = true;
    /// Whether a replica answers from its data while the link is down.
    "replica-serve-stale-data" | "slave-serve-stale-data", Anytime, YesNo, pub replica_serve_stale_data: bool = true;
    /// Whether a replica leaves eviction to its primary.
    "replica-ignore-maxmemory" | "slave-ignore-maxmemory", Anytime, YesNo, pub replica_ignore_maxmemory: bool = true;
    /// Sentinel promotes the replica with the lowest priority, and never one with 0.
    "replica-priority" | "slave-priority", Anytime, Integer(0, MAX_INT), pub replica_priority: u64 = 100;
    /// Whether Sentinel tells its clients of this replica.
    "replica-announced", Anytime, YesNo, pub replica_announced: bool = true;
    /// The address that a replica gives its primary, or empty for the one that it connects from.
    "replica-announce-ip" | "slave-announce-ip", Anytime, Text, pub replica_announce_ip: String = String::new();
    /// The port that a replica gives its primary, or 0 for the one that it listens on.
    "replica-announce-port" | "slave-announce-port", Anytime, Integer(0, 65535), pub replica_announce_port: u16 = 0;
    /// When a replica loads a full sync from its socket, not a file: `flushdb` for always, `on-empty-db`, or never.
    "repl-diskless-load", Anytime, Choice(&[
        ("disabled", DisklessLoad::Disabled),
        ("on-empty-db", DisklessLoad::OnEmptyDb),
        ("swapdb", DisklessLoad::SwapDb),
        ("flushdb", DisklessLoad::FlushDb),
    ]), pub repl_diskless_load: DisklessLoad = DisklessLoad::Disabled;
    /// Whether a replica's file of a full sync is removed, while nothing else is saved, instead of becoming the snapshot.
    "rdb-del-sync-files", Anytime, YesNo, pub rdb_del_sync_files: bool = false;
    /// Whether a primary writes a full sync straight to its replicas' sockets, and not to a file first.
    "repl-diskless-sync", Anytime, YesNo, pub repl_diskless_sync: bool = true;
    /// The seconds for which a primary waits for more replicas to share a diskless sync.
    "repl-diskless-sync-delay", Anytime, Integer(0, MAX_INT), pub repl_diskless_sync_delay: u64 = 5;
    /// The number of replicas that ends the wait of `repl-diskless-sync-delay`, or 0 for none.
    "repl-diskless-sync-max-replicas", Anytime, Integer(0, MAX_INT), pub repl_diskless_sync_max_replicas: usize = 0;
    /// How much of the latest writes is kept for replicas that lose their link. At least 16 KB are.
    "repl-backlog-size", Anytime, Bytes(1, MAX), pub repl_backlog_size: usize = MB;
    /// The seconds without replicas after which a primary drops its backlog, or 0 for never.
    "repl-backlog-ttl", Anytime, Integer(0, MAX), pub repl_backlog_ttl: u64 = 3600;
    /// The seconds between a primary's pings.
    "repl-ping-replica-period" | "repl-ping-slave-period", Anytime, Integer(1, MAX_INT), pub repl_ping_replica_period: u64 = 10;
    /// The silent seconds after which either end gives a link up.
    "repl-timeout", Anytime, Integer(1, MAX_INT), pub repl_timeout: u64 = 60;
    /// How many good replicas a primary needs to accept writes.
    "min-replicas-to-write" | "min-slaves-to-write", Anytime, Integer(0, MAX_INT), pub min_replicas_to_write: usize = 0;
    /// The seconds within which a good replica has last acknowledged, or 0 to need none.
    "min-replicas-max-lag" | "min-slaves-max-lag", Anytime, Integer(0, MAX_INT), pub min_replicas_max_lag: u64 = 10;

    /// Whether every write is appended to a log (the AOF), which is replayed at the next start.
    "appendonly", Anytime, YesNo, pub appendonly: bool = false;
    /// When the AOF is synced: `always` before a reply, `everysec`, or `no` to leave it to the system.
    "appendfsync", Anytime, Choice(&[("everysec", Fsync::EverySecond), ("always", Fsync::Always), ("no", Fsync::No)]),
        pub appendfsync: Fsync = Fsync::EverySecond;
    /// The AOF's folder, in the working directory.
    "appenddirname", Start, FileName("appenddirname"), pub appenddirname: String = "appendonlydir".into();
    /// What the names of the AOF's files start with.
    "appendfilename", Start, FileName("appendfilename"), pub appendfilename: String = "appendonly.aof".into();
    /// Whether a rewrite stores the data as a snapshot, rather than as commands.
    "aof-use-rdb-preamble", Anytime, YesNo, pub aof_use_rdb_preamble: bool = true;
    /// Whether an AOF that ends in the middle of a transaction is cut back and loaded.
    "aof-load-truncated", Anytime, YesNo, pub aof_load_truncated: bool = true;
    /// The most bytes of a damaged tail that are cut off the AOF at the start. With 0, only a tail of zeros is.
    "aof-load-corrupt-tail-max-size", Anytime, Integer(0, MAX), pub aof_load_corrupt_tail_max_size: u64 = 0;
    /// Whether a command in the AOF that fails when replayed is `skip`ped with a warning, or `refuse`d, which stops the start.
    "aof-load-errors", Start, Choice(&[("refuse", false), ("skip", true)]), pub aof_skips_errors: bool = true;
    /// By how many percent the AOF must have grown since its last rewrite to get another, or 0 for never.
    "auto-aof-rewrite-percentage", Anytime, Integer(0, MAX_INT), pub auto_aof_rewrite_percentage: u64 = 100;
    /// The size that the AOF must exceed to be rewritten automatically.
    "auto-aof-rewrite-min-size", Anytime, Bytes(0, MAX), pub auto_aof_rewrite_min_size: usize = 64 * MB;
    /// Whether `appendfsync` is suspended during a rewrite or a background save. WAITAOF still syncs.
    "no-appendfsync-on-rewrite", Anytime, YesNo, pub no_appendfsync_on_rewrite: bool = false;
    /// Whether the AOF notes the second of its writes, for `redis-check-aof --truncate-to-timestamp`.
    "aof-timestamp-enabled", Anytime, YesNo, pub aof_timestamp_enabled: bool = false;

    /// The memory that the whole server may use before it evicts keys or refuses writes, or 0 for no limit.
    "maxmemory", Anytime, Bytes(0, MAX), pub maxmemory: usize = 0;
    /// What to evict: `noeviction`, `volatile-ttl`, or `allkeys-` or `volatile-` with `lru`, `lrm`, `lfu` or `random`.
    "maxmemory-policy", Anytime, eviction::POLICIES, pub maxmemory_policy: Policy = Policy::NoEviction;
    /// The memory that all clients' buffers may take before the largest clients are closed: bytes, a percentage of `maxmemory`, or 0 for no limit.
    "maxmemory-clients", Anytime, eviction::BytesOrPercent, maxmemory_clients: ClientsLimit = ClientsLimit::Bytes(0);
    /// How many keys are compared for each one that is evicted.
    "maxmemory-samples", Anytime, Integer(1, 64), pub maxmemory_samples: usize = 5;
    /// How long a round of eviction may hold up other commands, from 0 for briefly to 100 for as long as it takes.
    "maxmemory-eviction-tenacity", Anytime, Integer(0, 100), pub maxmemory_eviction_tenacity: usize = 10;
    /// The higher this is, the more uses it takes to raise a key's LFU counter.
    "lfu-log-factor", Anytime, Integer(0, MAX_INT), pub lfu_log_factor: u64 = 10;
    /// The minutes in which a key's LFU counter falls by one, or 0 for never.
    "lfu-decay-time", Anytime, Integer(0, MAX_INT), pub lfu_decay_time: u64 = 1;

    /// Whether keys and values are moved out of sparse pages, so that resident memory follows the data.
    "activedefrag", Anytime, Choice(&[("yes", true), ("no", false)]), pub activedefrag: bool = true;
    /// Defragmentation starts only when more resident memory than this is wasted.
    "active-defrag-ignore-bytes", Anytime, Bytes(1, MAX), pub active_defrag_ignore_bytes: usize = 2 << 20;
    /// Defragmentation starts only when the waste is above this percentage of the memory in use.
    "active-defrag-threshold-lower", Anytime, Integer(0, 1000), pub active_defrag_threshold_lower: usize = 10;
    /// The waste, as a percentage of the memory in use, at which defragmentation works hardest.
    "active-defrag-threshold-upper", Anytime, Integer(0, 1000), pub active_defrag_threshold_upper: usize = 30;
    /// The percentage of each shard's time that defragmentation may take at the lower threshold.
    "active-defrag-cycle-min", Anytime, Integer(1, 99), pub active_defrag_cycle_min: usize = 1;
    /// The percentage of each shard's time that defragmentation may take at the upper threshold.
    "active-defrag-cycle-max", Anytime, Integer(1, 99), pub active_defrag_cycle_max: usize = 25;
    /// About how many parts of a value are defragmented along with its key. The rest gets steps of its own.
    "active-defrag-max-scan-fields", Anytime, Integer(1, MAX), pub active_defrag_max_scan_fields: usize = 1000;

    /// Whether long strings are compressed in snapshots and by DUMP.
    "rdbcompression", Anytime, Choice(&[("yes", true), ("no", false)]), pub rdbcompression: bool = true;
    /// Whether a snapshot's checksum is written and verified.
    "rdbchecksum", Start, Choice(&[("yes", true), ("no", false)]), pub rdbchecksum: bool = true;

    /// The most connections at once. It is lowered at the start if too few files may be open.
    "maxclients", Anytime, Integer(1, u32::MAX as i64), pub maxclients: usize = 10_000, check_maxclients;
    /// The idle seconds after which a client that is neither blocked nor subscribed is closed, or 0 for never.
    "timeout", Anytime, Integer(0, MAX_INT), pub timeout: u64 = 0;
    /// The silent seconds after which TCP probes a new connection's peer, or 0 for never.
    "tcp-keepalive", Anytime, Integer(0, MAX_INT), pub tcp_keepalive: u64 = 300;
    /// How many connections may wait to be accepted. The kernel lowers it to `net.core.somaxconn`.
    "tcp-backlog", Start, Integer(0, MAX_INT), pub tcp_backlog: i32 = 511;
    /// The most keys remembered for client-side caching, or 0 for no limit.
    "tracking-table-max-keys", Anytime, Integer(0, MAX), pub tracking_table_max_keys: usize = 1_000_000;
    /// The longest argument in a request, and the longest string.
    "proto-max-bulk-len", Anytime, Bytes(MB as i64, u32::MAX as i64), pub proto_max_bulk_len: usize = 512 * MB;
    /// How much unprocessed input, a queued transaction included, closes a connection.
    "client-query-buffer-limit", Anytime, Bytes(MB as i64, MAX), pub client_query_buffer_limit: usize = 1024 * MB;
    /// Per class of client, the unsent bytes that close it at once, and those that do after some seconds.
    "client-output-buffer-limit", Anytime, LimitsByClass, output_limits: [OutputLimit; 3] = DEFAULT_LIMITS;
    /// The keyspace events to publish, as letters.
    "notify-keyspace-events", Anytime, EventLetters, pub notify_keyspace_events: Events = Events::empty();

    /// `yes` for a node of a Redis Cluster, or `emulated` for a lone server that answers as one and owns every slot.
    "cluster-enabled", Start, cluster::MODES, pub cluster_mode: ClusterMode = ClusterMode::Off, cluster::check_member;
    /// The file in which a node keeps its ID and what it knows of its cluster.
    "cluster-config-file", Start, Text, pub cluster_config_file: String = "nodes.conf".into();
    /// The address that cluster clients are given, or empty for the one that each has connected to.
    "cluster-announce-ip", Anytime, Text, pub cluster_announce_ip: String = String::new(), cluster::check_ip;
    /// The host name that cluster clients are given, or empty for none.
    "cluster-announce-hostname", Anytime, Text, pub cluster_announce_hostname: String = String::new(), cluster::check_hostname;
    /// Which endpoint cluster clients are to use: `ip`, `hostname`, or `unknown-endpoint` for the host that they already know.
    "cluster-preferred-endpoint-type", Anytime, cluster::ENDPOINT_TYPES,
        pub cluster_preferred_endpoint_type: EndpointType = EndpointType::Ip;
    /// The port that cluster clients are given, or 0 for `port`.
    "cluster-announce-port", Anytime, Integer(0, 65535), pub cluster_announce_port: u16 = 0;
    /// The port that cluster clients are given over TLS, or 0 for `tls-port`.
    "cluster-announce-tls-port", Anytime, Integer(0, 65535), pub cluster_announce_tls_port: u16 = 0;
    /// The bus port that other nodes are given, or 0 for `cluster-port`.
    "cluster-announce-bus-port", Anytime, Integer(0, 65535), pub cluster_announce_bus_port: u16 = 0;
    /// A name for this node in other nodes' logs, or empty for none.
    "cluster-announce-human-nodename", Anytime, Text, pub cluster_announce_human_nodename: String = String::new(), cluster::check_member;
    /// The port of the cluster bus, on the addresses of `bind`, or 0 for the clients' port plus 10,000.
    "cluster-port", Start, Integer(0, 65535), pub cluster_port: u16 = 0;
    /// Whether the cluster bus, MIGRATE, slot migrations and queries to other nodes use TLS.
    "tls-cluster", Anytime, YesNo, pub tls_cluster: bool = false;
    /// The milliseconds for which a node may be silent before it is suspected of having failed.
    "cluster-node-timeout", Anytime, Integer(0, MAX), pub cluster_node_timeout: u64 = 15_000;
    /// Whether the cluster is down while any slot has no working owner.
    "cluster-require-full-coverage", Anytime, YesNo, pub cluster_require_full_coverage: bool = true;
    /// Whether a node answers reads while the cluster is down.
    "cluster-allow-reads-when-down", Anytime, YesNo, pub cluster_allow_reads_when_down: bool = false;
    /// Whether shard channels work while the cluster is down.
    "cluster-allow-pubsubshard-when-down", Anytime, YesNo, pub cluster_allow_pubsubshard_when_down: bool = true;
    /// Whether this node may by itself become the replica of a primary that has none, or of one that has taken its last slot.
    "cluster-allow-replica-migration", Anytime, YesNo, pub cluster_allow_replica_migration: bool = true;
    /// How many working replicas a primary must keep for a further one to leave it.
    "cluster-migration-barrier", Anytime, Integer(0, MAX_INT), pub cluster_migration_barrier: usize = 1;
    /// Whether this replica takes over only when CLUSTER FAILOVER says so.
    "cluster-replica-no-failover" | "cluster-slave-no-failover", Anytime, YesNo, pub cluster_replica_no_failover: bool = false;
    /// For how many node timeouts a replica may have been cut off from its primary and still take over, or 0 for any number.
    "cluster-replica-validity-factor" | "cluster-slave-validity-factor", Anytime, Integer(0, MAX_INT),
        pub cluster_replica_validity_factor: u64 = 10;
    /// Must be `no` on a node of a cluster, since CLUSTER SLOT-STATS gives only the numbers of keys. Elsewhere it has no effect.
    "cluster-slot-stats-enabled", Anytime, Words, cluster_slot_stats: String = "no".into(), cluster::check_member;
    /// The unsent bytes that close a link of the cluster bus, or 0 for no limit.
    "cluster-link-sendbuf-limit", Anytime, Bytes(0, MAX), pub cluster_link_sendbuf_limit: usize = 0;
    /// How far the destination of an atomic slot migration may be behind for the source to pause writes and hand over.
    "cluster-slot-migration-handoff-max-lag-bytes", Anytime, Bytes(0, MAX), pub cluster_slot_migration_handoff_max_lag_bytes: usize = MB;
    /// The longest pause of writes for that handover, in milliseconds.
    "cluster-slot-migration-write-pause-timeout", Anytime, Integer(0, MAX), pub cluster_slot_migration_write_pause_timeout: u64 = 10_000;
    /// The milliseconds within which a destination that has the snapshot and its backlog must come within that lag.
    "cluster-slot-migration-sync-buffer-drain-timeout", Anytime, Integer(0, MAX), pub cluster_slot_migration_sync_buffer_drain_timeout: u64 = 60_000;
    /// How many ended tasks CLUSTER MIGRATION STATUS remembers.
    "cluster-slot-migration-max-archived-tasks", Anytime, Integer(1, MAX), pub cluster_slot_migration_max_archived_tasks: usize = 32;

    /// The port for /metrics and the health checks over HTTP, on the addresses of `bind`, or 0 for none.
    "metrics-port", Start, Integer(0, 65535), pub metrics_port: u16 = 0;
    /// The most consumer groups that have series of their own in /metrics, or 0 to leave groups out.
    "metrics-max-stream-groups", Anytime, Integer(0, 10_000), pub metrics_max_stream_groups: usize = 1000;
    /// The microseconds from which a call goes to the slow log, or -1 for never.
    "slowlog-log-slower-than", Anytime, Integer(-1, MAX), pub slowlog_log_slower_than: i64 = 10_000;
    /// The most entries in the slow log.
    "slowlog-max-len", Anytime, Integer(0, MAX), pub slowlog_max_len: usize = 128;
    /// The most arguments in an entry of the slow log.
    "slowlog-entry-max-argc", Anytime, Integer(2, MAX_INT), pub slowlog_entry_max_argc: usize = 32;
    /// The most bytes of an argument in the slow log.
    "slowlog-entry-max-string-len", Anytime, Integer(1, MAX), pub slowlog_entry_max_string_len: usize = 128;
    /// The milliseconds from which LATENCY records a call as a spike, or 0 for never.
    "latency-monitor-threshold", Anytime, Integer(0, MAX), pub latency_monitor_threshold: u64 = 0;
    /// Whether each command's times are kept in a histogram.
    "latency-tracking", Anytime, YesNo, pub latency_tracking: bool = true;
    /// The percentiles of the commands' histograms that INFO shows.
    "latency-tracking-info-percentiles", Anytime, Percentiles,
        pub latency_percentiles: Vec<f64> = vec![50.0, 99.0, 99.9];
    /// Who may use DEBUG: `no` for nobody, `yes`, or `local` for clients on the same machine.
    "enable-debug-command", Start, Choice(&[("no", Allowed::No), ("yes", Allowed::Yes), ("local", Allowed::Local)]),
        pub enable_debug_command: Allowed = Allowed::No;
    /// As `enable-debug-command`, for MODULE LOAD and UNLOAD.
    "enable-module-command", Start, Choice(&[("no", Allowed::No), ("yes", Allowed::Yes), ("local", Allowed::Local)]),
        pub enable_module_command: Allowed = Allowed::No;

    /// The most members of a packed sorted set.
    "zset-max-listpack-entries" | "zset-max-ziplist-entries", Anytime, Integer(0, MAX),
        pub zset_max_listpack_entries: usize = 128;
    /// The longest member of a packed sorted set.
    "zset-max-listpack-value" | "zset-max-ziplist-value", Anytime, Bytes(0, MAX),
        pub zset_max_listpack_value: usize = 64;

    /// The most fields of a packed hash.
    "hash-max-listpack-entries" | "hash-max-ziplist-entries", Anytime, Integer(0, MAX),
        pub hash_max_listpack_entries: usize = 512;
    /// The longest field or value of a packed hash.
    "hash-max-listpack-value" | "hash-max-ziplist-value", Anytime, Bytes(0, MAX),
        pub hash_max_listpack_value: usize = 64;

    /// The most members of a set that is stored as sorted integers.
    "set-max-intset-entries", Anytime, Integer(0, MAX), pub set_max_intset_entries: usize = 512;
    /// The most members of a packed set.
    "set-max-listpack-entries", Anytime, Integer(0, MAX), pub set_max_listpack_entries: usize = 128;
    /// The longest member of a packed set.
    "set-max-listpack-value", Anytime, Integer(0, MAX), pub set_max_listpack_value: usize = 64;

    /// The most elements in a block of a list or, from -1 to -5, its size from 4 to 64 KB.
    "list-max-listpack-size" | "list-max-ziplist-size", Anytime, Integer(-MAX_INT - 1, MAX_INT),
        pub list_max_listpack_size: i32 = -2;

    /// The most entries in a block of a stream, or 0 for no limit.
    "stream-node-max-entries", Anytime, Integer(0, MAX), pub stream_node_max_entries: usize = 100;
    /// The most bytes in a block of a stream, or 0 for no limit.
    "stream-node-max-bytes", Anytime, Bytes(0, MAX), pub stream_node_max_bytes: usize = 4096;
    /// The seconds for which a new stream remembers an idempotent ID.
    "stream-idmp-duration", Anytime, Integer(1, 86_400), pub stream_idmp_duration: u32 = 100;
    /// The most idempotent IDs that a new stream remembers for each producer.
    "stream-idmp-maxsize", Anytime, Integer(1, 10_000), pub stream_idmp_maxsize: u32 = 100;
    /// The memory for all streams' entries, past which they go to files under `dir`, or 0 for no limit.
    "stream-max-memory", Anytime, Bytes(0, MAX), pub stream_max_memory: usize = 0;
    /// The most bytes in the files of `stream-max-memory`, or 0 for no limit.
    "stream-max-disk", Anytime, Bytes(0, MAX), pub stream_max_disk: usize = 0;
    /// Rules of a key pattern, a number of deliveries and a suffix. An entry that would be delivered more often goes to the stream named key + suffix.
    "stream-dead-letter", Anytime, dead_letters::Rules, pub stream_dead_letters: Vec<DeadLetterRule> = Vec::new();

    /// The indexes in each slice of a new array: a power of two.
    "array-slice-size", Anytime, Integer(256, 65_536), pub array_slice_size: usize = 4096, arrays::check_slice_size;
    /// The elements up to which a slice of an array stays sparse, however close they are.
    "array-sparse-kmax", Anytime, Integer(0, 256), pub array_sparse_kmax: usize = 10, arrays::check_kmax;
    /// The elements below which a dense slice of an array becomes sparse again.
    "array-sparse-kmin", Anytime, Integer(0, 256), pub array_sparse_kmin: usize = 5, arrays::check_kmin;

    /// The most bytes of a sparse HyperLogLog.
    "hll-sparse-max-bytes", Anytime, Bytes(0, MAX), pub hll_sparse_max_bytes: usize = 3000;

    /// The compactions that a time series gets when TS.ADD, TS.INCRBY or TS.DECRBY creates it, such as `avg:1M:7d;max:1h:0`.
    "ts-compaction-policy", Anytime, time_series::CompactionPolicy,
        pub ts_compaction_policy: Vec<time_series::DefaultCompaction> = Vec::new();
    /// The milliseconds for which a new time series keeps its samples, or 0 for no limit.
    "ts-retention-policy", Anytime, Integer(0, MAX), pub ts_retention_policy: i64 = 0;
    /// What a new time series does with a second value for one time: `block`, `first`, `last`, `min`, `max` or `sum`.
    "ts-duplicate-policy", Anytime, time_series::PolicyName,
        pub ts_duplicate_policy: time_series::DuplicatePolicy = time_series::DuplicatePolicy::Block;
    /// The bytes in a chunk of a new time series: a multiple of 8.
    "ts-chunk-size-bytes", Anytime, Integer(48, MB as i64), pub ts_chunk_size_bytes: usize = 4096, time_series::check_chunk_size;
    /// Whether the series that `ts-compaction-policy` creates are `compressed` or `uncompressed`.
    "ts-encoding", Anytime, time_series::EncodingName,
        pub ts_encoding: time_series::Encoding = time_series::Encoding::Compressed;
    /// The time difference of IGNORE in a new time series.
    "ts-ignore-max-time-diff", Anytime, Integer(0, MAX), pub ts_ignore_max_time_diff: i64 = 0;
    /// The value difference of IGNORE in a new time series.
    "ts-ignore-max-val-diff", Anytime, time_series::ValueDifference, pub ts_ignore_max_val_diff: f64 = 0.0;

    /// The error rate of a Bloom filter that is created without one. A rate above 0.25 becomes 0.25.
    "bf-error-rate", Anytime, ErrorRate, pub bf_error_rate: f64 = 0.01;
    /// The capacity of a Bloom filter that is created without one.
    "bf-initial-size", Anytime, Within("bf-initial-size", 1, MAX_CAPACITY), pub bf_initial_size: u64 = 100;
    /// The `EXPANSION` of a Bloom filter that is created without one, or 0 for `NONSCALING`.
    "bf-expansion-factor", Anytime, Within("bf-expansion-factor", 0, 32_768), pub bf_expansion_factor: u64 = 2;
    /// The `BUCKETSIZE` of a cuckoo filter that is created without one: at most half of `cf-initial-size`.
    "cf-bucket-size", Anytime, Within("cf-bucket-size", 1, 255), pub cf_bucket_size: u64 = 2, filters::check_bucket_size;
    /// The capacity of a cuckoo filter that is created without one.
    "cf-initial-size", Anytime, Within("cf-initial-size", 2, MAX_CAPACITY),
        pub cf_initial_size: u64 = 1024, filters::check_initial_size;
    /// The `MAXITERATIONS` of a cuckoo filter that is created without them.
    "cf-max-iterations", Anytime, Within("cf-max-iterations", 1, 65_535), pub cf_max_iterations: u64 = 20;
    /// The `EXPANSION` of a cuckoo filter that is created without one, or 0 for no growth.
    "cf-expansion-factor", Anytime, Within("cf-expansion-factor", 0, 32_768), pub cf_expansion_factor: u64 = 1;
    /// The number of sub-filters at which a cuckoo filter takes no more items.
    "cf-max-expansions", Anytime, Within("cf-max-expansions", 1, 65_536), pub cf_max_expansions: u64 = 32;

    /// The dialect of a query that names none.
    "search-default-dialect", Anytime, Integer(1, 4), pub search_default_dialect: u8 = 1;
    /// The scorer of a query that names none.
    "search-default-scorer", Anytime, search::SCORERS, pub search_default_scorer: &'static str = "BM25STD";
    /// The milliseconds that a query without `TIMEOUT` may take, or 0 for no limit.
    "search-timeout", Anytime, Integer(0, MAX), pub search_timeout: u64 = 500;
    /// Whether a query that takes too long gets an error (`fail`), or what has been found so far (`return`).
    "search-on-timeout", Anytime, Choice(&[("return", false), ("fail", true), ("return-strict", false)]),
        pub search_fails_on_timeout: bool = true;
    /// The fewest characters of a prefix, suffix or infix in a query.
    "search-min-prefix", Anytime, Integer(1, MAX), pub search_min_prefix: usize = 2;
    /// The most terms that a prefix or another pattern stands for.
    "search-max-prefix-expansions", Anytime, Integer(1, MAX), pub search_max_prefix_expansions: usize = 200;
    /// The furthest that FT.SEARCH's `LIMIT` may reach.
    "search-max-search-results", Anytime, Integer(0, 1 << 31), pub search_max_search_results: usize = 1_000_000;
    /// The furthest that FT.AGGREGATE's `LIMIT` may reach.
    "search-max-aggregate-results", Anytime, Integer(0, 1 << 31), pub search_max_aggregate_results: usize = 1 << 31;
    /// The most milliseconds for which an unread cursor is kept.
    "search-cursor-max-idle", Anytime, Integer(1, MAX), pub search_cursor_max_idle: u64 = 300_000;
    /// The most cursors of one index.
    "search-index-cursor-limit", Anytime, Integer(0, MAX), pub search_index_cursor_limit: usize = 128;
    /// The divisor of a score under the scorer `BM25STD.TANH`.
    "search-bm25std-tanh-factor", Anytime, Integer(1, 10_000), pub search_bm25std_tanh_factor: u64 = 4;
    /// The shortest word that an index stems, if it is created or loaded from now on.
    "search-min-stem-len", Anytime, Integer(2, u32::MAX as i64), pub search_min_stem_len: usize = 4;
    /// Likewise, the shortest word that gets a phonetic code.
    "search-min-phonetic-term-len", Anytime, Integer(1, MAX), pub search_min_phonetic_term_len: usize = 3;
    /// How many words apart the texts of a field with several values count as.
    "search-multi-text-slop", Start, Integer(1, u32::MAX as i64), pub search_multi_text_slop: u32 = 100;

    /// Milliseconds after which a running script makes other clients get BUSY, or 0 for never.
    "busy-reply-threshold" | "lua-time-limit", Anytime, Integer(0, MAX), pub busy_reply_threshold: u64 = 5000;
    /// `any` lets scripts touch any key; `declared` vouches that they touch only their `KEYS`.
    "script-key-scope", Anytime, Choice(&[("any", false), ("declared", true)]),
        pub scripts_keep_to_declared_keys: bool = false;
    /// The most memory that one Lua state may use, and the largest reply of a script.
    "script-max-memory", Anytime, Bytes(MB as i64, MAX), pub script_max_memory: usize = 2048 * MB;
}

fn check_maxclients(settings: &Settings) -> Result<(), String> {
    match settings.room_for_clients {
        Some(room) if settings.maxclients > room => Err(format!(
            "The operating system is not able to handle the specified number of clients, try with {room}"
        )),
        _ => Ok(()),
    }
}

impl Settings {
    /// The password with which this server logs in to others, or empty for none.
    pub fn masterauth(&self) -> &[u8] {
        self.outside_masterauth.as_ref().unwrap_or(&self.masterauth)
    }

    /// What the log may say in place of a text that can quote keys or values.
    pub fn loggable<'a>(&self, user_data: &'a str) -> &'a str {
        if self.hide_user_data_from_log { "*redacted*" } else { user_data }
    }

    /// Whether `min-replicas-to-write` is in force.
    #[inline]
    pub fn needs_replicas(&self) -> bool {
        self.min_replicas_to_write > 0 && self.min_replicas_max_lag > 0
    }

    /// The longest argument or string that a client may bring.
    #[inline]
    pub fn max_string_len(&self) -> usize {
        self.proto_max_bulk_len
    }

    pub fn output_limit(&self, is_subscriber: bool) -> OutputLimit {
        let [normal, _, subscriber] = self.output_limits;
        if is_subscriber { subscriber } else { normal }
    }

    pub fn replica_output_limit(&self) -> OutputLimit {
        let [_, replica, _] = self.output_limits;
        replica
    }
}
