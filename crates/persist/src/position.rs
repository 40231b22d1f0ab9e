//! Where stored data stands in the replication stream.
//!
//! Every snapshot and every write to the log records this. After a crash it lets a replica go on
//! with a partial resync, and lets Sentinel tell which copy is the most advanced.

use std::sync::Arc;

use slotwise_dispatch::{Cluster, StreamPosition};
use slotwise_engine::rdb::Writer;
use slotwise_engine::{Context, Mark, Server};

use crate::{Persistence, replicas};

const ID_LEN: usize = 40;
/// Leaves a stream room to grow within the signed integers of the protocol.
const MAX_OFFSET: u64 = 1 << 62;
/// The auxiliary fields of an RDB file in which Redis, too, keeps a position.
const FIELDS: [&str; 3] = ["repl-id", "repl-offset", "repl-stream-db"];

/// The place in a stream of writes up to which some data reflects it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bookmark {
    /// The stream's replication ID.
    pub id: Arc<str>,
    pub position: StreamPosition,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReplicationPosition {
    /// The data is exactly what the stream leads to here.
    At(Bookmark),
    /// The data has left the stream at this offset. No partial resync can start from it, but the
    /// offset still ranks it among other copies, and keeps later offsets from starting over.
    After(u64),
}

/// Work that waits for the log to reach a [`Mark::Snapshot`].
pub(crate) type Pending = Box<dyn FnOnce(&Cluster, ReplicationPosition) + Send>;

impl Bookmark {
    /// `None` unless these are a replication ID, an offset and a database.
    pub fn parse(id: &str, offset: &str, db: &str) -> Option<Self> {
        let position = StreamPosition { offset: parse_offset(offset)?, db: db.parse().ok()? };
        Self::is_id(id).then(|| Self { id: id.into(), position })
    }

    pub fn is_id(text: &str) -> bool {
        text.len() == ID_LEN && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}

fn parse_offset(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&offset| offset <= MAX_OFFSET)
}

impl Default for ReplicationPosition {
    fn default() -> Self {
        Self::After(0)
    }
}

impl ReplicationPosition {
    /// As of the latest entry of the log, which may be a moment behind the shards.
    pub(crate) fn latest(server: &Server) -> Self {
        replicas::of(server).map_or_else(Self::default, |replicas| replicas.position(server))
    }

    /// The position of the data as it is now, if no stream accounts for the data. Otherwise only
    /// the log knows it: see [`when_logged`].
    pub(crate) fn outside_stream(ctx: &Context) -> Option<Self> {
        (!ctx.settings().condition.has_backlog).then(|| Self::latest(ctx.server()).departed())
    }

    /// `None` without an offset.
    pub(crate) fn parse(id: &str, offset: &str, db: &str) -> Option<Self> {
        Bookmark::parse(id, offset, db).map(Self::At).or(parse_offset(offset).map(Self::After))
    }

    pub fn offset(&self) -> u64 {
        match self {
            Self::At(bookmark) => bookmark.position.offset,
            Self::After(offset) => *offset,
        }
    }

    /// For data that has changed since, in ways that the stream does not have.
    pub(crate) fn departed(&self) -> Self {
        Self::After(self.offset())
    }

    pub(crate) fn write_fields(&self, writer: &mut Writer) {
        let [id, offset, db] = FIELDS;
        if let Self::At(bookmark) = self {
            writer.aux(db, &bookmark.position.db.to_string());
            writer.aux(id, &bookmark.id);
        }
        if *self != Self::default() {
            writer.aux(offset, &self.offset().to_string());
        }
    }

    /// Tells a loader, ahead of the keys, that the fields follow them. To Redis, -1 means unknown.
    pub(crate) fn announce_fields(writer: &mut Writer) {
        let [_, _, db] = FIELDS;
        writer.aux(db, "-1");
    }
}

/// Has `work` run with the position of the data as it is now, on the log's thread and before the
/// caller's reply leaves. All shards must be held, and the caller's run must make no further write.
pub(crate) fn when_logged(
    ctx: &mut Context,
    work: impl FnOnce(&Cluster, ReplicationPosition) + Send + 'static,
) {
    Persistence::of(ctx.server()).pending.lock().push_back(Box::new(work));
    ctx.mark_log(Mark::Snapshot);
    // Other clients' runs of this loan go back, since their writes would come before the mark.
    ctx.advance_epoch();
}

/// The log has reached a [`Mark::Snapshot`].
pub(crate) fn reach_mark(cluster: &Cluster, position: ReplicationPosition) {
    let work = Persistence::of(cluster.server()).pending.lock().pop_front();
    work.expect("each mark has its work")(cluster, position);
}

/// The position of the data as it is now, for a thread that can wait for the log.
pub(crate) fn promise(ctx: &mut Context) -> impl FnOnce() -> ReplicationPosition + use<> {
    let (sender, receiver) = std::sync::mpsc::channel();
    match ReplicationPosition::outside_stream(ctx) {
        Some(position) => _ = sender.send(position),
        None => when_logged(ctx, move |_, position| _ = sender.send(position)),
    }
    // Without an answer the server is stopping.
    move || receiver.recv().unwrap_or_default()
}

/// Gathers a position from the auxiliary fields of an RDB file.
#[derive(Default)]
pub(crate) struct Fields([String; 3]);

impl Fields {
    pub(crate) fn note(&mut self, name: &[u8], value: &[u8]) {
        if let Some(field) = FIELDS.iter().position(|field| field.as_bytes() == name) {
            self.0[field] = String::from_utf8_lossy(value).into_owned();
        }
    }

    /// Whether the file was written by a server that had a stream.
    pub(crate) fn has_stream(&self) -> bool {
        let [_, _, db] = &self.0;
        !db.is_empty()
    }

    pub(crate) fn position(&self) -> ReplicationPosition {
        let [id, offset, db] = &self.0;
        ReplicationPosition::parse(id, offset, db).unwrap_or_default()
    }
}
