//! The stream of writes that has led to the data.
//!
//! An ID and an offset name a data set: two servers that agree on both have the same keys. So a
//! server takes a new ID whenever it starts to write a stream of its own, and remembers the old ID
//! for replicas that followed the old stream no further than the server did.
//!
//! Offsets rank only the copies of one stream. So an ID also holds a *generation*, which is higher
//! than that of every stream before it, and tells a current copy from one whose stream was given up.

use std::sync::Arc;
use std::time::SystemTime;

use slotwise_buffers::Chunk;
use slotwise_dispatch::StreamPosition;
use slotwise_persist::{ReplicationPosition, StoredPosition};

use crate::backlog::Backlog;

const MIN_BACKLOG_SIZE: usize = 16 * 1024;
/// A replication ID that Slotwise makes is these digits, the generation, and random digits. All are
/// hexadecimal.
const ID_PREFIX: &str = "510741";
const GENERATION_DIGITS: usize = 12;
const RANDOM_DIGITS: usize = 22;

pub(crate) struct History {
    pub(crate) id: Arc<str>,
    /// The stream's previous ID, and the offset up to which that ID applies.
    pub(crate) previous: Option<(Arc<str>, u64)>,
    pub(crate) offset: u64,
    /// The database that is selected at the end of the stream, if it is the same for all replicas.
    pub(crate) selected: Option<u16>,
    /// The latest bytes. `None` while the stream does not account for the data.
    backlog: Option<Backlog>,
    /// Whether a write of the stream has failed here.
    pub(crate) has_diverged: bool,
}

impl Default for History {
    fn default() -> Self {
        Self {
            id: new_id(0),
            previous: None,
            offset: 0,
            selected: None,
            backlog: None,
            has_diverged: false,
        }
    }
}

pub(crate) fn new_id(generation: u64) -> Arc<str> {
    let generation = generation.min((1 << (4 * GENERATION_DIGITS)) - 1);
    let random: String = (0..RANDOM_DIGITS).map(|_| fastrand::digit(16)).collect();
    format!("{ID_PREFIX}{generation:0GENERATION_DIGITS$x}{random}").into()
}

impl History {
    /// The generation in the ID, or 0 for a stream that Redis wrote.
    pub(crate) fn generation(&self) -> u64 {
        let digits = self.id.strip_prefix(ID_PREFIX).map(|rest| &rest[..GENERATION_DIGITS]);
        digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0)
    }

    pub(crate) fn backlog(&self) -> Option<&Backlog> {
        self.backlog.as_ref()
    }

    pub(crate) fn stream_position(&self) -> StreamPosition {
        StreamPosition { offset: self.offset, db: self.selected.unwrap_or(0) }
    }

    pub(crate) fn repl_position(&self) -> Option<ReplicationPosition> {
        self.backlog
            .as_ref()
            .map(|_| ReplicationPosition { id: self.id.clone(), stream: self.stream_position() })
    }

    /// The position that a snapshot or the AOF records.
    pub(crate) fn stored_position(&self) -> StoredPosition {
        let repl_position =
            ReplicationPosition { id: self.id.clone(), stream: self.stream_position() };
        match self.backlog {
            _ if self.has_diverged => StoredPosition::Diverged(repl_position),
            Some(_) => StoredPosition::At(repl_position),
            None if self.offset > 0 => StoredPosition::After(repl_position),
            None => StoredPosition::None,
        }
    }

    /// Starts the history at the position of data that has been loaded.
    pub(crate) fn begin_at(&mut self, ReplicationPosition { id, stream }: ReplicationPosition) {
        let (offset, selected) = (stream.offset, Some(stream.db));
        let backlog = Some(Backlog::starting_at(offset));
        *self = Self { id, offset, selected, backlog, ..Self::default() };
    }

    /// Goes on under another ID.
    pub(crate) fn rename(&mut self, id: Arc<str>) {
        self.previous = Some((std::mem::replace(&mut self.id, id), self.offset));
    }

    /// Starts a stream of this server's own.
    pub(crate) fn branch(&mut self) {
        // The clock orders streams that know nothing of each other, as after the loss of a disk.
        let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        self.rename(new_id(millis.max(self.generation() + 1)));
        (self.selected, self.has_diverged) = (None, false);
        if self.backlog.is_none() {
            (self.previous, self.backlog) = (None, Some(Backlog::starting_at(self.offset)));
        }
    }

    /// Gives up the stream, because the data is about to depart from it. No partial resync can
    /// start from here.
    pub(crate) fn forget(&mut self) {
        (self.id, self.previous) = (new_id(self.generation()), None);
        (self.selected, self.backlog) = (None, None);
    }

    /// Adds to the stream. A [`trim`](Self::trim) should follow.
    pub(crate) fn append(&mut self, chunk: Chunk) {
        self.offset += chunk.len() as u64;
        if let Some(backlog) = &mut self.backlog {
            backlog.append(chunk);
        }
    }

    /// Has the backlog keep only the last `size` bytes, and those from `needed` on.
    pub(crate) fn trim(&mut self, size: usize, needed: u64) {
        if let Some(backlog) = &mut self.backlog {
            backlog.trim(size.max(MIN_BACKLOG_SIZE), needed);
        }
    }

    /// Whether a partial resync can start at `offset` in the stream `id`: this history continues that
    /// stream, and the backlog has the bytes.
    pub(crate) fn continues(&self, id: &[u8], offset: u64) -> bool {
        let is_named = |name: &str| name.as_bytes().eq_ignore_ascii_case(id);
        let is_shared = |(previous, end): &(Arc<str>, u64)| is_named(previous) && offset <= *end;
        (is_named(&self.id) || self.previous.as_ref().is_some_and(is_shared))
            && self
                .backlog()
                .is_some_and(|backlog| (backlog.start()..=self.offset).contains(&offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_resync_reaches_back_exactly_as_far_as_the_backlog() {
        let mut history = History::default();
        history.branch();
        history.append(Chunk::Plain(&[0; MIN_BACKLOG_SIZE + 100]));
        history.trim(1, history.offset);
        let (id, end) = (history.id.as_bytes(), history.offset);
        let offsets = [99, 100, end, end + 1];
        assert_eq!(offsets.map(|offset| history.continues(id, offset)), [false, true, true, false]);
    }

    #[test]
    fn an_earlier_id_serves_only_replicas_that_are_not_ahead_of_the_branch() {
        let mut history = History::default();
        let unused = history.id.clone();
        history.branch();
        assert!(!history.continues(unused.as_bytes(), 0));

        let old = history.id.clone();
        history.append(Chunk::Plain(b"shared"));
        history.branch();
        history.append(Chunk::Plain(b"own"));
        let served = [4, 6, 7].map(|offset| history.continues(old.as_bytes(), offset));
        assert_eq!(served, [true, true, false]);

        let current = history.id.clone();
        history.forget();
        assert!(!history.continues(current.as_bytes(), 9));
    }
}
