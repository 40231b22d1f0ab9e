use std::sync::Arc;

use slotwise_engine::{Server, Shard};

use crate::inbox::Inbox;
use crate::log::{Log, WriteSink};
use crate::mailbox::Mailbox;

/// What the workers share. Worker `n` owns shard `n`.
pub struct Cluster {
    pub(crate) server: Server,
    pub(crate) inboxes: Box<[Inbox]>,
    pub(crate) mailboxes: Box<[Mailbox]>,
    pub(crate) log: Log,
}

impl Cluster {
    /// Writes are logged only if there is a `sink` for them.
    pub fn new(server: Server, sink: Option<WriteSink>) -> Arc<Self> {
        let shards = 0..server.shard_count();
        Arc::new(Self {
            inboxes: shards
                .clone()
                .map(|index| Inbox::new(Shard::new(index, &server)))
                .collect(),
            mailboxes: shards.map(|_| Mailbox::default()).collect(),
            log: Log::new(sink),
            server,
        })
    }
}
