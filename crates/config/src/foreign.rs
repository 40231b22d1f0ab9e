//! Redis's directives that have no counterpart here.
//!
//! A directive is *ignored* if no value could change a reply or weaken a guarantee: it tunes
//! Redis's internals, or a feature that cannot be turned on. Its value is checked and remembered,
//! so that CONFIG works on it. Any other is *limited* to the value that describes what Slotwise
//! does, or *refused* outright.

use super::syntax::{Bytes, Choice, Integer, Only, Syntax, Text, YesNo};
use super::{MAX, MAX_INT, Setting, Settings, Support, When};

const COUNT: Integer = Integer(0, MAX_INT);
const POSITIVE: Integer = Integer(1, MAX_INT);
const LARGE: Integer = Integer(0, MAX);
const SIZE: Bytes = Bytes(0, MAX);

/// One of these words.
struct Among(&'static [&'static str]);

impl Syntax<String> for Among {
    fn parse(&self, text: &str, value: &mut String) -> Result<(), String> {
        *value = text.to_ascii_lowercase();
        if self.0.contains(&value.as_str()) {
            return Ok(());
        }
        Err(format!("argument(s) must be one of the following: {}", self.0.join(", ")))
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }
}

impl Settings {
    fn remember<T: Default>(
        &mut self,
        name: &'static str,
        syntax: impl Syntax<T>,
        text: &[u8],
    ) -> Result<(), String> {
        let mut value = T::default();
        syntax.read(text, &mut value)?;
        self.ignored.insert(name, syntax.show(&value));
        Ok(())
    }

    fn recall(&self, name: &str, default: &str) -> Vec<u8> {
        self.ignored.get(name).map_or(default, String::as_str).into()
    }

    /// The directives that were given, and have no effect.
    pub fn ignored(&self) -> impl Iterator<Item = &'static str> {
        self.ignored.keys().copied()
    }
}

macro_rules! ignored {
    ($($reason:literal { $($name:literal $(| $alias:literal)*, $when:ident, $syntax:expr => $type:ty = $default:literal;)+ })+) => {
        &[$($(Setting {
            names: &[$name $(, $alias)*],
            when: When::$when,
            support: Support::Ignored,
            summary: $reason,
            parse: |settings, text| settings.remember::<$type>($name, $syntax, text),
            show: |settings| settings.recall($name, $default),
            show_exactly: |settings| settings.recall($name, $default),
            is_list: || Syntax::<$type>::is_list(&$syntax),
        },)+)+]
    };
}

macro_rules! limited {
    ($(#[doc = $summary:literal] $($name:literal)|+, $when:ident, $syntax:expr;)+) => {
        &[$(Setting {
            names: &[$($name),+],
            when: When::$when,
            support: Support::Limited,
            summary: $summary.trim_ascii(),
            parse: |_, text| $syntax.read(text, &mut ()),
            show: |_| $syntax.write(&()),
            show_exactly: |_| $syntax.write(&()),
            is_list: || Syntax::<()>::is_list(&$syntax),
        }),+]
    };
}

pub(super) static LIMITED: &[Setting] = limited! {
    /// Sockets are not marked.
    "socket-mark-id", Start, Only("0", "marking sockets");
    /// The system chooses the address from which MIGRATE and replicas connect.
    "bind-source-addr", Anytime, Only("", "choosing a source address");
    /// Strings are compared byte by byte.
    "locale-collate", Anytime, Choice(&[("", ()), ("C", ()), ("POSIX", ())]);
    /// INFO has no histograms of keys' memory.
    "key-memory-histograms", Anytime, Only("no", "keeping histograms of keys' memory");
    /// A certificate admits a client, but does not choose its user.
    "tls-auth-clients-user", Anytime, Only("off", "logging in by certificate");
    /// Search has no extensions.
    "search-ext-load", Start, Only("", "loading an extension of search");
    /// Search has no dictionary of Chinese.
    "search-friso-ini", Start, Only("", "configuring Friso");
    /// Keys and hash fields that have expired never match a query.
    "search-monitor-expiration", Anytime, Only("yes", "finding what has expired");
};

pub(super) static IGNORED: &[Setting] = ignored! {
    "Threads and scheduling follow `shards`." {
        "io-threads", Start, Integer(1, 128) => i64 = "1";
        "hz", Anytime, COUNT => i64 = "10";
        "dynamic-hz", Anytime, YesNo => bool = "yes";
        "lookahead", Anytime, POSITIVE => i64 = "16";
        "active-expire-effort", Anytime, Integer(1, 10) => i64 = "1";
        "max-new-connections-per-cycle", Anytime, Integer(1, 1000) => i64 = "10";
        "max-new-tls-connections-per-cycle", Anytime, Integer(1, 1000) => i64 = "1";
        "server-cpulist" | "server_cpulist", Start, Text => String = "";
        "bio-cpulist" | "bio_cpulist", Start, Text => String = "";
        "bgsave-cpulist" | "bgsave_cpulist", Start, Text => String = "";
        "aof-rewrite-cpulist" | "aof_rewrite_cpulist", Start, Text => String = "";
    }
    "The allocator and the data structures are not Redis's." {
        "activerehashing", Anytime, YesNo => bool = "yes";
        "jemalloc-bg-thread", Anytime, YesNo => bool = "yes";
        "disable-thp", Start, YesNo => bool = "yes";
        "list-compress-depth", Anytime, COUNT => i64 = "0";
    }
    "Slotwise decides by itself what to free on another thread." {
        "lazyfree-lazy-eviction", Anytime, YesNo => bool = "no";
        "lazyfree-lazy-expire", Anytime, YesNo => bool = "no";
        "lazyfree-lazy-server-del", Anytime, YesNo => bool = "no";
        "lazyfree-lazy-user-del", Anytime, YesNo => bool = "no";
        "lazyfree-lazy-user-flush", Anytime, YesNo => bool = "no";
        "replica-lazy-flush" | "slave-lazy-flush", Anytime, YesNo => bool = "no";
    }
    "Payloads are always checked, and files are synced as Slotwise sees fit." {
        "sanitize-dump-payload", Anytime, Among(&["no", "yes", "clients"]) => String = "no";
        "aof-rewrite-incremental-fsync", Anytime, YesNo => bool = "yes";
        "rdb-save-incremental-fsync", Anytime, YesNo => bool = "yes";
    }
    "There is no logo, process title or crash report." {
        "always-show-logo", Start, YesNo => bool = "no";
        "set-proc-title", Start, YesNo => bool = "yes";
        "proc-title-template", Anytime, Text => String = "{title} {listen-addr} {server-mode}";
        "crash-log-enabled", Anytime, YesNo => bool = "yes";
        "crash-memcheck-enabled", Anytime, YesNo => bool = "yes";
        "ignore-warnings", Anytime, Text => String = "";
    }
    "TLS sessions are never resumed, and key exchange needs no parameters." {
        "tls-session-caching", Anytime, YesNo => bool = "yes";
        "tls-session-cache-size", Anytime, COUNT => i64 = "20480";
        "tls-session-cache-timeout", Anytime, COUNT => i64 = "300";
        "tls-dh-params-file", Anytime, Text => String = "";
    }
    "VADD and VSIM always run on the thread of their key's shard." {
        "vset-force-single-threaded-execution", Anytime, YesNo => bool = "no";
    }
    "A replica takes a full sync after a command that fails, and waits while its append-only log cannot be written." {
        "propagation-error-behavior", Anytime, Among(&["ignore", "panic", "panic-on-replicas"]) => String = "ignore";
        "replica-ignore-disk-write-errors", Anytime, YesNo => bool = "no";
    }
    "A link is one connection that sends at once." {
        "repl-disable-tcp-nodelay", Anytime, YesNo => bool = "no";
        "replica-full-sync-buffer-limit", Anytime, SIZE => usize = "0";
    }
    "Each shard's own thread searches its time series." {
        "ts-num-threads", Anytime, Integer(1, 16) => i64 = "3";
        "ts-libmr-protocol", Start, Choice(&[("INTERNAL", false), ("GEARS", true)]) => bool = "INTERNAL";
    }
    "Each shard's own thread indexes and searches its keys." {
        "search-workers", Anytime, COUNT => i64 = "0";
        "search-min-operation-workers", Anytime, COUNT => i64 = "4";
        "search-workers-priority-bias-threshold", Start, LARGE => i64 = "1";
        "search-threads", Start, POSITIVE => i64 = "20";
        "search-io-threads", Start, POSITIVE => i64 = "1";
        "search-conn-per-shard", Anytime, LARGE => i64 = "0";
        "search-connect-timeout", Anytime, LARGE => i64 = "10000";
        "search-cursor-reply-threshold", Anytime, LARGE => i64 = "1";
        "search-topology-validation-timeout", Anytime, LARGE => i64 = "30000";
        "search-bg-index-sleep-gap", Start, LARGE => i64 = "100";
        "search-bg-index-sleep-duration-us", Anytime, LARGE => i64 = "1";
        "search-indexer-yield-every-ops", Anytime, LARGE => i64 = "1000";
    }
    "Indexes are not built as Redis's are, and leave no garbage to collect." {
        "search-no-gc", Start, YesNo => bool = "no";
        "search-gc-scan-size", Start, LARGE => i64 = "100";
        "search-fork-gc-clean-threshold", Anytime, LARGE => i64 = "100";
        "search-fork-gc-retry-interval", Anytime, LARGE => i64 = "5";
        "search-fork-gc-run-interval", Anytime, LARGE => i64 = "30";
        "search-fork-gc-sleep-before-exit", Anytime, LARGE => i64 = "0";
        "search-max-doctablesize", Start, LARGE => i64 = "1000000";
        "search-no-mem-pools", Start, YesNo => bool = "no";
        "search-partial-indexed-docs", Start, YesNo => bool = "no";
        "search-raw-docid-encoding", Start, YesNo => bool = "no";
        "search-tiered-hnsw-buffer-limit", Start, LARGE => i64 = "1024";
        "search-union-iterator-heap", Anytime, LARGE => i64 = "20";
        "search-vss-max-resize", Anytime, LARGE => i64 = "0";
    }
    "Like other reads, a query is answered in full whatever `maxmemory` is, and none is held back as unstable." {
        "search-on-oom", Anytime, Among(&["return", "fail", "ignore"]) => String = "ignore";
        "search-enable-unstable-features", Anytime, YesNo => bool = "no";
    }
    "No statistics are kept on commands that a cluster would refuse." {
        "cluster-compatibility-sample-ratio", Anytime, Integer(0, 100) => i64 = "0";
    }
};

/// Directives that only a file can hold, and that Redis itself has retired or does not list.
pub(super) static UNLISTED: &[Setting] = ignored! {
    "Redis has retired these, or keeps them for tuning and for its own tests." {
        "io-threads-do-reads", Start, YesNo => bool = "no";
        "list-max-ziplist-entries", Start, Text => String = "";
        "list-max-ziplist-value", Start, Text => String = "";
        "lua-replicate-commands", Start, YesNo => bool = "yes";
        "prefetch-batch-max-size", Start, COUNT => i64 = "16";
        "repl-rdb-channel", Start, YesNo => bool = "yes";
        "loading-process-events-interval-bytes", Start, SIZE => usize = "524288";
        "key-load-delay", Start, Text => String = "0";
        "rdb-key-save-delay", Start, Text => String = "0";
        "use-exit-on-panic", Start, YesNo => bool = "no";
        "watchdog-period", Start, COUNT => i64 = "0";
        "cluster-ping-interval", Start, LARGE => i64 = "0";
    }
};

/// Directives that stop the start whatever their values, and why.
pub const REFUSED_DIRECTIVES: &[(&str, &str)] = &[
    ("sentinel", "Sentinel mode is not supported"),
    ("aof-disable-auto-gc", "keeping a log's old files is not supported"),
    ("lazyexpire-nested-arbitrary-keys", "changing when keys expire is not supported"),
    ("lua-enable-deprecated-api", "changing what scripts can call is not supported"),
];
