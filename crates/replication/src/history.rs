//! The stream of writes that has led to the data.
//!
//! An ID and an offset name a data set: two servers that agree on both have the same keys. So a
//! server takes a new ID whenever it starts to write a stream of its own, and remembers the old ID
//! for replicas that followed the old stream no further than the server did.
//!
//! Offsets rank only the copies of one stream. So an ID also holds a *generation*, which is higher
//! than that of every stream before it, and tells a current copy from one whose stream was given up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use slotwise_dispatch::StreamPosition;
use slotwise_persist::{ReplicationPosition, StoredPosition};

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
    backlog: Option<VecDeque<u8>>,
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

    pub(crate) fn backlog(&self) -> Option<&VecDeque<u8>> {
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
        *self = Self { id, offset, selected, backlog: Some(VecDeque::new()), ..Self::default() };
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
            (self.previous, self.backlog) = (None, Some(VecDeque::new()));
        }
    }

    /// Gives up the stream, because the data is about to depart from it. No partial resync can
    /// start from here.
    pub(crate) fn forget(&mut self) {
        (self.id, self.previous) = (new_id(self.generation()), None);
        (self.selected, self.backlog) = (None, None);
    }

    /// Adds to the stream. The backlog keeps the last `size` bytes.
    pub(crate) fn append(&mut self, bytes: &[u8], size: usize) {
        self.offset += bytes.len() as u64;
        let Some(backlog) = &mut self.backlog else {
            return;
        };
        let size = size.max(MIN_BACKLOG_SIZE);
        let kept = &bytes[bytes.len().saturating_sub(size)..];
        backlog.drain(..(backlog.len() + kept.len()).saturating_sub(size));
        let needed = backlog.len() + kept.len();
        if needed > backlog.capacity() {
            backlog.reserve_exact((2 * needed).min(size) - backlog.len());
        }
        backlog.shrink_to(size);
        backlog.extend(kept);
    }

    /// The bytes for a partial resync from `offset` in the stream `id`, if this history continues
    /// that stream and the backlog has the bytes.
    pub(crate) fn since(&self, id: &[u8], offset: u64) -> Option<Vec<u8>> {
        let is_named = |name: &str| name.as_bytes().eq_ignore_ascii_case(id);
        let is_shared = |(previous, end): &(Arc<str>, u64)| is_named(previous) && offset <= *end;
        if !is_named(&self.id) && !self.previous.as_ref().is_some_and(is_shared) {
            return None;
        }
        let backlog = self.backlog.as_ref()?;
        let missed = usize::try_from(self.offset.checked_sub(offset)?).ok()?;
        Some(backlog.range(backlog.len().checked_sub(missed)?..).copied().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backlog_gives_exactly_the_latest_bytes_and_keeps_to_its_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut history, mut stream) = (History::default(), Vec::new());
        history.branch();
        for _ in 0..200 {
            let most = if rng.u8(..10) == 0 { 3 * MIN_BACKLOG_SIZE } else { 900 };
            let bytes: Vec<_> = (0..rng.usize(..most)).map(|_| rng.u8(..)).collect();
            history.append(&bytes, 1);
            stream.extend(bytes);
            assert!(history.backlog().unwrap().capacity() <= MIN_BACKLOG_SIZE);
            let first = stream.len().saturating_sub(MIN_BACKLOG_SIZE);
            for offset in
                [first.saturating_sub(1), first, rng.usize(..=stream.len()), stream.len() + 1]
            {
                let expected = stream.get(offset..).filter(|_| offset >= first);
                assert_eq!(
                    history.since(history.id.as_bytes(), offset as u64).as_deref(),
                    expected
                );
            }
        }
    }

    #[test]
    fn an_earlier_id_serves_only_replicas_that_are_not_ahead_of_the_branch() {
        let mut history = History::default();
        let unused = history.id.clone();
        history.branch();
        assert_eq!(history.since(unused.as_bytes(), 0), None);

        let old = history.id.clone();
        history.append(b"shared", 1);
        history.branch();
        history.append(b"own", 1);
        assert_eq!(history.since(old.as_bytes(), 4).unwrap(), b"edown");
        assert_eq!(history.since(old.as_bytes(), 6).unwrap(), b"own");
        assert_eq!(history.since(old.as_bytes(), 7), None);

        let current = history.id.clone();
        history.forget();
        assert_eq!(history.since(current.as_bytes(), 9), None);
    }
}
