//! What a [frozen](crate::frozen) sorted set has yet to show its reader.
//!
//! The reader goes down the ranks, because Redis loads that order fastest. A member that arrives
//! ahead of the reader, by being added or by a new score, is *marked* and passed over.

use super::Direction;
use super::arena::{Arena, HANDLES_PER_CHUNK, Handle};
use super::indexed::READ_AHEAD;
use super::skip_list::SkipList;
use crate::frozen::{Displaced, Portion};
use crate::{Gauge, Tally};

/// A bit for each handle of one of the arena's chunks.
type Marks = [u64; HANDLES_PER_CHUNK / 64];

pub(super) struct Unread {
    /// The score and the member that the reader passed last.
    cursor: Option<(f64, Vec<u8>)>,
    /// How many members are below the cursor.
    ahead: usize,
    /// How many of the members below the cursor are not marked.
    unmarked: usize,
    marks: Vec<Option<Box<Marks>>>,
    marks_tally: Tally,
    displaced: Displaced,
}

impl Unread {
    pub(super) fn new(len: usize, gauge: &Gauge) -> Self {
        Self {
            cursor: None,
            ahead: len,
            unmarked: len,
            marks: Vec::new(),
            marks_tally: Tally::new(gauge),
            displaced: Displaced::new(gauge),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unmarked == 0 && self.displaced.is_empty()
    }

    /// Must follow adding a member, or changing its score.
    #[inline(never)]
    pub(super) fn arrived(&mut self, handle: Handle, arena: &Arena) {
        if self.is_ahead(arena.get(handle)) {
            self.ahead += 1;
            self.mark(handle);
        }
    }

    /// Must precede removing a member, or changing its score.
    #[inline(never)]
    pub(super) fn leaving(&mut self, handle: Handle, arena: &Arena) {
        let (member, score) = arena.get(handle);
        if self.is_ahead((member, score)) {
            self.ahead -= 1;
            if !self.unmark(handle) {
                self.unmarked -= 1;
                self.displaced.push(member, score.to_bits());
            }
        }
    }

    /// Must follow giving a member another handle.
    pub(super) fn moved(&mut self, old: Handle, new: Handle) {
        if self.unmark(old) {
            self.mark(new);
        }
    }

    pub(super) fn read(
        &mut self,
        order: &SkipList,
        arena: &Arena,
        mut visit: impl FnMut(&[u8], f64),
    ) {
        let (mut portion, mut last) = (Portion::default(), None);
        self.displaced.take(&mut portion, |member, score| visit(member, f64::from_bits(score)));
        let stretches = order.stretches(0..self.ahead, Direction::Descending, READ_AHEAD);
        let loading =
            stretches.inspect(|handles| handles.iter().for_each(|&handle| arena.prefetch(handle)));
        for &handle in loading.flat_map(|handles| handles.iter().rev()) {
            if !portion.has_room() {
                break;
            }
            let (member, score) = *last.insert(arena.get(handle));
            portion.count(member.len());
            self.ahead -= 1;
            if !self.unmark(handle) {
                self.unmarked -= 1;
                visit(member, score);
            }
        }
        if let Some((member, score)) = last {
            self.cursor = Some((score, member.to_vec()));
        }
    }

    fn is_ahead(&self, (member, score): (&[u8], f64)) -> bool {
        self.cursor.as_ref().is_none_or(|cursor| (score, member) < (cursor.0, &cursor.1[..]))
    }

    fn mark(&mut self, handle: Handle) {
        let (chunk, bit) = handle.place();
        if self.marks.len() <= chunk {
            self.marks.resize(chunk + 1, None);
        }
        let marks = self.marks[chunk].get_or_insert_with(|| {
            self.marks_tally.add(size_of::<Marks>());
            Box::new([0; _])
        });
        marks[bit / 64] |= 1 << (bit % 64);
    }

    /// Says whether the member was marked.
    fn unmark(&mut self, handle: Handle) -> bool {
        let (chunk, bit) = handle.place();
        let Some(Some(marks)) = self.marks.get_mut(chunk) else { return false };
        let (word, mask) = (&mut marks[bit / 64], 1 << (bit % 64));
        std::mem::replace(word, *word & !mask) & mask != 0
    }
}
