//! The stream value: its entries, its history in a few counters, and its groups.

mod encoder;
mod group;
mod idempotency;
mod progress;
mod recreate;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrayvec::ArrayVec;
pub(crate) use encoder::{Encoder, View};
pub use group::{Group, MAX_DELIVERIES, is_idle, one_more};
pub use idempotency::{Tokens, Window, expire_all_tokens};
pub use progress::Progress;
use slotwise_collections::defrag::{self, Defrag};
use slotwise_collections::stream::{BlockLimits, EntryList, Id, Pins, Store, Unreadable};
use slotwise_collections::{Frozen, short};
use slotwise_config::Settings;

use crate::keyspace::{OnDeadline, Value};

/// Groups are boxed, since a node of the tree has room for eleven and most streams have one or two.
pub type Groups = BTreeMap<Box<[u8]>, Box<Group>>;

#[derive(Clone)]
pub struct Stream {
    pub entries: Entries,
    /// A group leaves only through [`destroy_group`](Self::destroy_group).
    pub groups: Groups,
    /// The destroyed groups whose pending entries a snapshot has yet to read.
    destroyed: Frozen<Groups>,
    pub window: Window,
    /// The idempotent IDs. Absent until a producer labels an entry.
    pub tokens: Option<Box<Tokens>>,
    /// Left by an encoder that could not read some entries, for [its caller](Self::check_encoding).
    failure: RefCell<Option<Unreadable>>,
}

/// The stream's entries, and what must be known of those that were deleted or trimmed.
#[derive(Clone)]
pub struct Entries {
    pub list: EntryList,
    pub last_id: Id,
    pub added: u64,
    /// The greatest ID deleted by name. Trimming leaves no gaps, so trimming does not count.
    pub max_deleted: Id,
}

impl Stream {
    /// The term by which metrics find the streams that have groups.
    pub(crate) const HAS_GROUPS: &[u8] = b"groups";

    pub fn new(window: Window, spill: &Arc<Store>) -> Stream {
        let list = EntryList::new(spill);
        Stream {
            entries: Entries { list, last_id: Id::MIN, added: 0, max_deleted: Id::MIN },
            failure: RefCell::default(),
            groups: BTreeMap::new(),
            destroyed: Frozen::default(),
            window,
            tokens: None,
        }
    }
}

impl Window {
    pub fn configured(settings: &Settings) -> Window {
        Window { seconds: settings.stream_idmp_duration, size: settings.stream_idmp_maxsize }
    }
}

impl Entries {
    pub fn contains(&self, id: Id, pins: &Pins) -> bool {
        self.list.get(id, pins).is_some()
    }

    /// For an entry that is pending: whether the counters rule out that it was deleted or trimmed.
    pub fn has_no_gap_at(&self, id: Id) -> bool {
        id > self.max_deleted && self.list.first_id().is_some_and(|first| first <= id)
    }

    /// Adds an entry whose ID is above the last.
    #[inline]
    pub fn append(&mut self, id: Id, strings: &[&[u8]], limits: BlockLimits) {
        self.list.append(id, strings, limits);
        (self.last_id, self.added) = (id, self.added.saturating_add(1));
    }

    pub fn first_id(&self) -> Id {
        self.list.first_id().unwrap_or(Id::MIN)
    }

    pub fn delete(&mut self, id: Id) -> bool {
        let existed = self.list.remove(id);
        if existed {
            self.max_deleted = self.max_deleted.max(id);
        }
        existed
    }

    /// Moves a group on to the entry `id`, the next that it has not read.
    #[inline]
    pub fn advance(&self, group: &mut Group, id: Id) {
        let skips_nothing =
            group.last_delivered >= self.first_id() && !self.has_gap_from(group.last_delivered);
        group.entries_read = match group.entries_read {
            Some(read) if skips_nothing => Some(read.saturating_add(1)),
            _ => self.added_up_to(id),
        };
        group.last_delivered = id;
    }

    /// How many entries a group has yet to read, if that follows from the counters.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        if self.list.is_empty() {
            return Some(0);
        }
        if group.last_delivered.max(self.max_deleted) < self.first_id() {
            return Some(self.list.len() as i64);
        }
        let counted = group.entries_read.filter(|_| !self.has_gap_from(group.last_delivered));
        let read = counted.or_else(|| self.added_up_to(group.last_delivered))?;
        Some(self.added.wrapping_sub(read) as i64)
    }

    fn has_gap_from(&self, id: Id) -> bool {
        self.max_deleted != Id::MIN && self.max_deleted >= id
    }

    /// How many entries were ever added up to `id`. That is known only at the log's two ends.
    pub(crate) fn added_up_to(&self, id: Id) -> Option<u64> {
        if id != Id::MIN && id < self.max_deleted {
            return None;
        }
        if id == self.last_id {
            return Some(self.added);
        }
        let (first, gone) = (self.first_id(), self.added - self.list.len() as u64);
        (id <= first && self.max_deleted < first).then(|| gone + u64::from(id == first))
    }
}

impl Value for Stream {
    fn prefetch(&self) {
        self.entries.list.prefetch();
    }

    fn type_name(&self) -> &'static str {
        "stream"
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn terms(&self, visit: &mut dyn FnMut(&[u8])) {
        if !self.groups.is_empty() {
            visit(Self::HAS_GROUPS);
        }
    }

    fn memory_usage(&self, samples: usize) -> usize {
        let groups =
            self.groups.iter().map(|(name, group)| name.len() + group.memory_usage(samples));
        self.entries.list.heap_size(samples)
            + slotwise_collections::extrapolate(groups, self.groups.len(), samples)
            + self.tokens.as_ref().map_or(0, |tokens| tokens.memory_usage(samples))
    }

    fn weight(&self) -> usize {
        2 * self.entries.list.len()
    }

    fn free_effort(&self) -> usize {
        // The first few groups decide whether to free lazily, however many there are.
        let groups = self
            .groups
            .values()
            .take(100)
            .map(|group| 1 + group.consumers().len() + group.pending.len() / 100);
        self.entries.list.block_count()
            + groups.sum::<usize>()
            + self.tokens.as_deref().map_or(0, Tokens::count)
    }

    fn deadline(&self) -> Option<(u64, OnDeadline)> {
        Some((self.tokens.as_ref()?.next_deadline()?, idempotency::expire_tokens))
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> defrag::Progress {
        defrag.small_tree(&mut self.groups, |name| name);
        defrag.in_turn(&mut [&mut |defrag| self.entries.list.defrag(defrag), &mut |defrag| {
            defrag.each(self.groups.values_mut(), |defrag, group| {
                defrag.boxed(group);
                group.defrag(defrag)
            })
        }])
    }
}

#[inline]
pub fn id_text(id: Id) -> ArrayVec<u8, 41> {
    let (mut text, mut digits) = ([b'-'; 41], itoa::Buffer::new());
    let ms = digits.format(id.ms).as_bytes();
    let seq_start = ms.len() + 1;
    short::copy(&mut text[..ms.len()], ms);
    let seq = digits.format(id.seq).as_bytes();
    short::copy(&mut text[seq_start..][..seq.len()], seq);
    let mut text = ArrayVec::from(text);
    text.truncate(seq_start + seq.len());
    text
}
