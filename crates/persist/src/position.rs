//! Where stored data stands in the replication stream.
//!
//! Every snapshot and every write to the AOF records its position. After a crash the position lets
//! a replica go on with a partial resync, and lets Sentinel tell which copy is the most advanced.

use std::sync::Arc;

use crossbeam_channel::bounded;
use slotwise_dispatch::{Delivery, Shards, StreamPosition};
use slotwise_engine::rdb::Writer;
use slotwise_engine::{Context, GlobalContext, Marker, Server};

use crate::{Persistence, replicas};

const ID_LEN: usize = 40;
/// Leaves a stream room to grow within the signed integers of the protocol.
const MAX_OFFSET: u64 = 1 << 62;
/// The auxiliary fields of an RDB file in which Redis, too, keeps a position.
const ID_FIELD: &str = "repl-id";
const OFFSET_FIELD: &str = "repl-offset";
const DB_FIELD: &str = "repl-stream-db";
/// Holds the [labelled](StoredPosition::label) ID of a position from which Redis must not resume.
const INEXACT_FIELD: &str = "repl-inexact-id";
/// What a label puts ahead of the ID.
const AFTER: char = '~';
const DIVERGED: char = '!';

/// The place in a stream of writes up to which some data reflects it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReplicationPosition {
    /// The stream's replication ID.
    pub id: Arc<str>,
    pub stream: StreamPosition,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum StoredPosition {
    /// The server has never replicated.
    #[default]
    None,
    /// The data is exactly what the stream leads to here.
    At(ReplicationPosition),
    /// The data has had writes since that the stream lacks. No partial resync can start from it,
    /// but it still ranks among other copies, and keeps later offsets from starting over.
    After(ReplicationPosition),
    /// As `After`, but the data has left the stream because one of the stream's writes failed. Such
    /// a copy must not be promoted.
    Diverged(ReplicationPosition),
}

/// Work that waits for the effect log to reach a [`Marker::Snapshot`]. The work gets the replies of
/// the marker's entry.
pub(crate) type Pending = Box<dyn FnOnce(&Shards, StoredPosition, &mut [Delivery]) + Send>;

impl ReplicationPosition {
    /// `None` unless the arguments are a replication ID, an offset and a database.
    pub fn parse(id: &str, offset: &str, db: &str) -> Option<Self> {
        let offset = offset.parse().ok().filter(|&offset| offset <= MAX_OFFSET)?;
        let stream = StreamPosition { offset, db: db.parse().ok()? };
        Self::is_id(id).then(|| Self { id: id.into(), stream })
    }

    pub fn is_id(text: &str) -> bool {
        text.len() == ID_LEN && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}

impl StoredPosition {
    /// The position as of the effect log's latest entry, which may be a moment behind the shards.
    pub(crate) fn latest(server: &Server) -> Self {
        replicas::of(server).map_or_else(Self::default, |replicas| replicas.position(server))
    }

    /// The position of the data as it is now, if no stream accounts for the data. Otherwise only
    /// the effect log knows the position: see [`with_position`].
    pub(crate) fn outside_stream(ctx: &Context) -> Option<Self> {
        (!ctx.status().has_backlog).then(|| Self::latest(ctx.server()).departed())
    }

    pub fn repl_position(&self) -> Option<&ReplicationPosition> {
        match self {
            Self::None => None,
            Self::At(position) | Self::After(position) | Self::Diverged(position) => Some(position),
        }
    }

    /// The replication ID, behind a sign if the position is not exact.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::At(position) => position.id.to_string(),
            Self::After(position) => format!("{AFTER}{}", position.id),
            Self::Diverged(position) => format!("{DIVERGED}{}", position.id),
        }
    }

    pub(crate) fn parse(label: &str, offset: &str, db: &str) -> Option<Self> {
        let parse = |id| ReplicationPosition::parse(id, offset, db);
        match (label.strip_prefix(AFTER), label.strip_prefix(DIVERGED)) {
            (Some(id), _) => parse(id).map(Self::After),
            (_, Some(id)) => parse(id).map(Self::Diverged),
            _ => parse(label).map(Self::At),
        }
    }

    /// The position of data that has changed since, in ways that the stream does not have.
    pub(crate) fn departed(self) -> Self {
        match self {
            Self::At(position) => Self::After(position),
            inexact => inexact,
        }
    }

    pub(crate) fn write_fields(&self, writer: &mut Writer) {
        if let Some(ReplicationPosition { stream, .. }) = self.repl_position() {
            writer.aux(DB_FIELD, &stream.db.to_string());
            let is_exact = matches!(self, Self::At(_));
            writer.aux(if is_exact { ID_FIELD } else { INEXACT_FIELD }, &self.label());
            writer.aux(OFFSET_FIELD, &stream.offset.to_string());
        }
    }

    /// Tells a loader, ahead of the keys, that the fields follow the keys. To Redis, -1 means
    /// unknown.
    pub(crate) fn announce_fields(writer: &mut Writer) {
        writer.aux(DB_FIELD, "-1");
    }
}

/// Has `work` run with the position of the data as it is now, on the AOF's thread and before the
/// caller's reply leaves. The caller's run must make no further write.
pub(crate) fn with_position(
    ctx: &mut GlobalContext,
    work: impl FnOnce(&Shards, StoredPosition, &mut [Delivery]) + Send + 'static,
) {
    Persistence::of(ctx.server()).pending.lock().push_back(Box::new(work));
    ctx.add_marker(Marker::Snapshot);
}

/// Runs the work that waited for the effect log to reach this [`Marker::Snapshot`].
pub(crate) fn reach_marker(shards: &Shards, position: StoredPosition, mail: &mut [Delivery]) {
    let work = Persistence::of(shards.server()).pending.lock().pop_front();
    work.expect("each marker has its work")(shards, position, mail);
}

/// The position of the data as it is now, for a thread that can wait for the effect log.
pub(crate) fn promise(ctx: &mut GlobalContext) -> impl FnOnce() -> StoredPosition + use<> {
    let (sender, receiver) = bounded(1);
    match StoredPosition::outside_stream(ctx) {
        Some(position) => _ = sender.send(position),
        None => with_position(ctx, move |_, position, _| _ = sender.send(position)),
    }
    // Without an answer the server is stopping.
    move || receiver.recv().unwrap_or_default()
}

/// Gathers a position from the auxiliary fields of an RDB file.
#[derive(Default)]
pub(crate) struct Fields {
    label: String,
    offset: String,
    db: String,
}

impl Fields {
    pub(crate) fn note(&mut self, name: &[u8], value: &[u8]) {
        let field = match str::from_utf8(name) {
            Ok(ID_FIELD | INEXACT_FIELD) => &mut self.label,
            Ok(OFFSET_FIELD) => &mut self.offset,
            Ok(DB_FIELD) => &mut self.db,
            _ => return,
        };
        *field = String::from_utf8_lossy(value).into_owned();
    }

    /// Whether the file was written by a server that has replicated.
    pub(crate) fn has_stream(&self) -> bool {
        !self.db.is_empty()
    }

    pub(crate) fn position(&self) -> StoredPosition {
        StoredPosition::parse(&self.label, &self.offset, &self.db).unwrap_or_default()
    }
}
