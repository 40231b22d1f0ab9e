use bitflags::bitflags;

bitflags! {
    /// A command's properties. COMMAND shows those in [`Flags::PUBLIC`] by their lower-case names.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u64 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_ASYNC_LOADING = 1 << 14;
        const NO_MULTI = 1 << 15;
        const ALLOW_BUSY = 1 << 16;
        const ASKING = 1 << 17;

        /// Is not `FAST` in Redis, but takes as little time here, so its calls are timed together.
        const BRIEF = 1 << 18;
        /// Allowed on a replica's connection.
        const FROM_REPLICA = 1 << 19;
        /// Answered even under CLIENT REPLY OFF.
        const NEVER_MUTED = 1 << 20;
        /// Does not use up a CLIENT CACHING that came before it.
        const KEEPS_CACHING = 1 << 21;
        /// Refused like a write while the disk fails, so that health checks notice.
        const HEALTH_CHECK = 1 << 22;
        /// Belongs to a loaded module, so any call of it may block.
        const C_MODULE = 1 << 23;
        /// Uses the connection's state, which travels with it, so it ends its run.
        const SESSION = 1 << 24;
        /// Changes state that all shards share, so it borrows them all and ends its run.
        const GLOBAL = 1 << 25;
        /// Sends to subscribers, or changes who they are, so it needs a place in the effect log.
        const PUBLISHES = 1 << 26;
        /// Runs a script: it gets a stack of its own, and may pause.
        const SCRIPT = 1 << 27;
        /// Allowed while a RESP2 connection is subscribed.
        const WHILE_SUBSCRIBED = 1 << 28;
        /// Is no `WRITE`, but may add to the replication stream. So a pause holds it back, and a
        /// read-only script may not call it.
        const MAY_REPLICATE = 1 << 29;
        /// Is `FAST`, but may reserve far more memory than its arguments take.
        const RESERVES = 1 << 30;
        /// Starts a run of its own, so that the connection's earlier writes are in the log. It may wait.
        const AFTER_LOG = 1 << 31;
        /// Computes for long, so it runs on its shard's own thread, on a stack where it may pause.
        const PAUSES = 1 << 32;
        /// Moves keys to another node, so it is never redirected in an open slot. It waits for that node
        /// on a stack of its own.
        const MIGRATES = 1 << 33;
        /// Is `BLOCKING`, but never blocks while any key that it takes from exists.
        const WAITS_FOR_KEY = 1 << 34;
    }

    /// ACL categories, in the order that COMMAND shows them.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Acl: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
    }

    /// What a command does with a key.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const NOT_KEY = 1 << 8;
        const INCOMPLETE = 1 << 9;
        const VARIABLE_FLAGS = 1 << 10;
    }
}

impl Flags {
    pub(crate) const PUBLIC: Self = Self::from_bits_truncate(Self::BRIEF.bits() - 1);
    /// With any of these, planning must do more than find the shard of a command's key.
    pub const SPECIAL: Self = Self::PUBLIC
        .union(Self::BRIEF)
        .union(Self::RESERVES)
        .union(Self::PAUSES)
        .complement()
        .union(Self::BLOCKING);
}

/// Combines flags in a constant: `flags!(Flags: WRITE | FAST)`.
#[macro_export]
macro_rules! flags {
    ($set:ident: $($flag:ident)|+) => { $crate::$set::empty()$(.union($crate::$set::$flag))+ };
}
