//! The documents that have one term, with the places where it occurs in each.
//!
//! Postings are sorted by document and packed into small blocks, so that one can be added or removed anywhere by
//! moving a few hundred bytes, and a reader skips whole blocks. A posting is a series of varints:
//!
//! ```text
//! gap << 2 | field, position                  one occurrence, in one of the first three text fields
//! gap << 2 | 3, frequency, size, occurrence…  any other
//!
//! occurrence = step << 1 | 0                  in the same field as the one before (or in field 0)
//!            | step << 1 | 1, field
//! ```
//!
//! `gap` counts from the document before, or from zero at the start of a block. `step` counts from the position before.

use std::ops::Range;

use slotwise_collections::block_size;

use super::{HeapSize, varint};
use crate::DocId;

/// Only a block of one posting is larger.
const MAX_BLOCK_SIZE: usize = 256;

/// How many fields have the short form.
pub(crate) const SHORT_FIELDS: usize = 3;
const LONG_FORM: u64 = SHORT_FIELDS as u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Occurrence {
    pub(crate) position: u32,
    /// Counts the schema's text fields alone.
    pub(crate) field: u16,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Occurrences<'a> {
    /// Its frequency is the field's weight.
    Short(Occurrence),
    Long {
        frequency: u32,
        bytes: &'a [u8],
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Posting<'a> {
    pub(crate) doc: DocId,
    pub(crate) occurrences: Occurrences<'a>,
}

impl<'a> Posting<'a> {
    const END: Self =
        Self { doc: DocId::MAX, occurrences: Occurrences::Long { frequency: 0, bytes: &[] } };

    #[inline(always)]
    fn read(input: &mut &'a [u8], previous: DocId) -> Self {
        let (head, number) = (varint::read(input), varint::read(input) as u32);
        let occurrences = if head & 3 == LONG_FORM {
            let size = varint::read(input) as usize;
            let bytes;
            (bytes, *input) = input.split_at(size);
            Occurrences::Long { frequency: number, bytes }
        } else {
            Occurrences::Short(Occurrence { position: number, field: (head & 3) as u16 })
        };
        Self { doc: previous + (head >> 2) as DocId, occurrences }
    }

    fn occurrences_size(&self) -> usize {
        match self.occurrences {
            Occurrences::Short(only) => only.position.checked_ilog(128).unwrap_or(0) as usize + 1,
            Occurrences::Long { bytes, .. } => bytes.len(),
        }
    }

    /// In the order of their positions.
    #[inline]
    pub(crate) fn occurrences(&self) -> impl Iterator<Item = Occurrence> + use<'a> {
        let (mut only, mut bytes) = match self.occurrences {
            Occurrences::Short(only) => (Some(only), &[][..]),
            Occurrences::Long { bytes, .. } => (None, bytes),
        };
        let mut last = Occurrence { position: 0, field: 0 };
        std::iter::from_fn(move || {
            if bytes.is_empty() {
                return only.take();
            }
            let step = varint::read(&mut bytes);
            last.position += (step >> 1) as u32;
            if step & 1 == 1 {
                last.field = varint::read(&mut bytes) as u16;
            }
            Some(last)
        })
    }
}

/// A posting that is about to be added, less its gap.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    form: u64,
    bytes: Vec<u8>,
    scratch: Vec<u8>,
}

impl Draft {
    pub(crate) fn set(
        &mut self,
        frequency: u32,
        occurrences: impl ExactSizeIterator<Item = Occurrence>,
    ) {
        self.bytes.clear();
        self.scratch.clear();
        let is_single = occurrences.len() == 1;
        let mut last = Occurrence { position: 0, field: 0 };
        for next in occurrences {
            if is_single && usize::from(next.field) < SHORT_FIELDS {
                self.form = next.field.into();
                return varint::write(&mut self.bytes, next.position.into());
            }
            let changes_field = next.field != last.field;
            varint::write(
                &mut self.scratch,
                u64::from(next.position - last.position) << 1 | u64::from(changes_field),
            );
            if changes_field {
                varint::write(&mut self.scratch, next.field.into());
            }
            last = next;
        }
        self.form = LONG_FORM;
        varint::write(&mut self.bytes, frequency.into());
        varint::write(&mut self.bytes, self.scratch.len() as u64);
        self.bytes.extend_from_slice(&self.scratch);
    }

    pub(crate) fn occurrences_size(&self) -> usize {
        if self.form == LONG_FORM { self.scratch.len() } else { self.bytes.len() }
    }

    /// The most that the posting takes, whatever its gap.
    fn max_size(&self) -> usize {
        self.bytes.len() + 5
    }
}

#[derive(Debug, Clone, Default)]
struct Block {
    bytes: Vec<u8>,
    last: DocId,
}

/// Where a posting lies in its block.
struct Spot {
    bytes: Range<usize>,
    doc: DocId,
    previous: DocId,
}

impl Block {
    fn spots(&self) -> impl Iterator<Item = Spot> {
        let (mut rest, mut doc) = (&self.bytes[..], 0);
        std::iter::from_fn(move || {
            let (start, previous) = (self.bytes.len() - rest.len(), doc);
            doc = (!rest.is_empty()).then(|| Posting::read(&mut rest, previous).doc)?;
            Some(Spot { bytes: start..self.bytes.len() - rest.len(), doc, previous })
        })
    }

    fn reserve(&mut self, more: usize) {
        let len = self.bytes.len();
        if len + more > self.bytes.capacity() {
            let wanted = (len + len / 4).min(MAX_BLOCK_SIZE).max(len + more);
            self.bytes.reserve_exact(block_size(wanted) - len);
        }
    }

    /// Changes the gap of the posting that starts at `at`.
    fn set_gap(&mut self, at: usize, gap: DocId) {
        let mut rest = &self.bytes[at..];
        let form = varint::read(&mut rest) & 3;
        let old_head = at..self.bytes.len() - rest.len();
        self.bytes.drain(old_head);
        self.write(at, gap, form, &[]);
    }

    fn write(&mut self, at: usize, gap: DocId, form: u64, body: &[u8]) {
        let (head, end) = (u64::from(gap) << 2 | form, self.bytes.len());
        self.reserve((head | 1).ilog2() as usize / 7 + 1 + body.len());
        varint::write(&mut self.bytes, head);
        self.bytes.extend_from_slice(body);
        if at < end {
            let added = self.bytes.len() - end;
            self.bytes[at..].rotate_right(added);
        }
    }

    fn insert(&mut self, doc: DocId, draft: &Draft) {
        let next = if doc > self.last { None } else { self.spots().find(|spot| spot.doc > doc) };
        if let Some(next) = next {
            self.set_gap(next.bytes.start, next.doc - doc);
            self.write(next.bytes.start, doc - next.previous, draft.form, &draft.bytes);
        } else {
            self.write(self.bytes.len(), doc - self.last, draft.form, &draft.bytes);
            self.last = doc;
        }
    }

    /// Gives the number and the size of the occurrences that went.
    fn remove(&mut self, doc: DocId) -> (usize, usize) {
        let mut spots = self.spots().skip_while(|spot| spot.doc < doc);
        let (spot, next) = (spots.next().expect("the document has a posting"), spots.next());
        drop(spots);
        let posting = Posting::read(&mut &self.bytes[spot.bytes.start..], 0);
        let removed = (posting.occurrences().count(), posting.occurrences_size());
        self.bytes.drain(spot.bytes.clone());
        match next {
            Some(next) => self.set_gap(spot.bytes.start, next.doc - spot.previous),
            None => self.last = spot.previous,
        }
        if self.bytes.capacity() > 2 * self.bytes.len() + 16 {
            self.bytes.shrink_to_fit();
        }
        removed
    }

    /// Cuts off the later half of a block that is too large.
    fn split(&mut self) -> Option<Self> {
        if self.bytes.len() <= MAX_BLOCK_SIZE {
            return None;
        }
        let spot = self
            .spots()
            .skip(1)
            .min_by_key(|spot| spot.bytes.start.abs_diff(self.bytes.len() / 2))?;
        let mut later = Self { bytes: self.bytes.split_off(spot.bytes.start), last: self.last };
        later.set_gap(0, spot.doc);
        self.bytes.shrink_to_fit();
        self.last = spot.previous;
        Some(later)
    }

    fn append(&mut self, later: &Self) {
        let (at, first) = (self.bytes.len(), Posting::read(&mut &later.bytes[..], 0).doc);
        self.reserve(later.bytes.len());
        self.bytes.extend_from_slice(&later.bytes);
        self.set_gap(at, first - self.last);
        self.last = later.last;
    }
}

#[derive(Debug, Clone)]
enum Blocks {
    /// Most terms are rare, and are spared the list.
    One(Block),
    Many(Box<Many>),
}

#[derive(Debug, Clone)]
struct Many {
    /// None is empty.
    blocks: Vec<Block>,
    /// The sum of their capacities.
    size: usize,
}

impl Many {
    fn edit<R>(&mut self, index: usize, change: impl FnOnce(&mut Block) -> R) -> R {
        let block = &mut self.blocks[index];
        self.size -= block.bytes.capacity();
        let result = change(block);
        self.size += block.bytes.capacity();
        result
    }

    fn add(&mut self, index: usize, block: Block) {
        self.size += block.bytes.capacity();
        if self.blocks.len() == self.blocks.capacity() {
            self.blocks.reserve_exact(self.blocks.len() / 4 + 1);
        }
        self.blocks.insert(index, block);
    }

    fn take(&mut self, index: usize) -> Block {
        self.size -= self.blocks[index].bytes.capacity();
        self.blocks.remove(index)
    }

    fn insert(&mut self, doc: DocId, draft: &Draft) {
        let mut index = self.blocks.len() - 1;
        if doc < self.blocks[index].last {
            index = self.blocks.partition_point(|block| block.last < doc);
        } else if self.blocks[index].bytes.len() + draft.max_size() > MAX_BLOCK_SIZE {
            // Documents that come in order leave full blocks behind them.
            index += 1;
            self.add(index, Block::default());
        }
        self.edit(index, |block| block.insert(doc, draft));
        // A long posting may need a cut on both of its sides.
        let mut last = index;
        while index <= last {
            match self.edit(index, Block::split) {
                Some(later) => {
                    self.add(index + 1, later);
                    last += 1;
                }
                None => index += 1,
            }
        }
    }

    fn remove(&mut self, doc: DocId) -> (usize, usize) {
        let index = self.blocks.partition_point(|block| block.last < doc);
        let removed = self.edit(index, |block| block.remove(doc));
        if self.blocks[index].bytes.is_empty() {
            self.take(index);
        } else if let [this, next, ..] = &self.blocks[index..]
            && this.bytes.len() + next.bytes.len() <= MAX_BLOCK_SIZE / 2
        {
            let next = self.take(index + 1);
            self.edit(index, |block| block.append(&next));
        }
        removed
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Postings(Blocks);

impl Default for Postings {
    fn default() -> Self {
        Self(Blocks::One(Block::default()))
    }
}

impl Postings {
    fn blocks(&self) -> &[Block] {
        match &self.0 {
            Blocks::One(block) if block.bytes.is_empty() => &[],
            Blocks::One(block) => std::slice::from_ref(block),
            Blocks::Many(many) => &many.blocks,
        }
    }

    pub(crate) fn block_count(&self) -> usize {
        self.blocks().len()
    }

    /// Adds a posting for a document that has none.
    pub(crate) fn insert(&mut self, doc: DocId, draft: &Draft) {
        match &mut self.0 {
            Blocks::One(block)
                if block.bytes.is_empty()
                    || block.bytes.len() + draft.max_size() <= MAX_BLOCK_SIZE =>
            {
                block.insert(doc, draft);
            }
            Blocks::One(block) => {
                let mut many =
                    Many { size: block.bytes.capacity(), blocks: vec![std::mem::take(block)] };
                many.insert(doc, draft);
                self.0 = Blocks::Many(Box::new(many));
            }
            Blocks::Many(many) => many.insert(doc, draft),
        }
    }

    /// Removes a document's posting, which must exist, and gives the number and the size of its occurrences.
    pub(crate) fn remove(&mut self, doc: DocId) -> (usize, usize) {
        match &mut self.0 {
            Blocks::One(block) => block.remove(doc),
            Blocks::Many(many) => {
                let removed = many.remove(doc);
                if many.blocks.len() <= 1 {
                    self.0 = Blocks::One(many.blocks.pop().unwrap_or_default());
                }
                removed
            }
        }
    }

    pub(crate) fn cursor(&self) -> Cursor<'_> {
        let mut cursor = Cursor { posting: Posting::END, rest: &[], last: 0, later: self.blocks() };
        cursor.step();
        cursor
    }
}

impl HeapSize for Postings {
    #[inline]
    fn heap_size(&self) -> usize {
        match &self.0 {
            Blocks::One(block) => block.bytes.capacity(),
            Blocks::Many(many) => {
                size_of::<Many>() + many.blocks.capacity() * size_of::<Block>() + many.size
            }
        }
    }
}

/// Reads postings in order. Past the last, its document is `DocId::MAX`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub(crate) posting: Posting<'a>,
    /// The rest of the current block, and that block's last document.
    rest: &'a [u8],
    last: DocId,
    later: &'a [Block],
}

impl Cursor<'_> {
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        let mut previous = self.posting.doc;
        if self.rest.is_empty() {
            let Some((block, later)) = self.later.split_first() else {
                return self.posting = Posting::END;
            };
            (self.rest, self.last, self.later, previous) = (&block.bytes, block.last, later, 0);
        }
        self.posting = Posting::read(&mut self.rest, previous);
    }

    /// Moves on to the first document from `doc` on.
    #[inline(always)]
    pub(crate) fn seek(&mut self, doc: DocId) {
        if self.last < doc && self.posting.doc < doc {
            if self.later.first().is_some_and(|block| block.last < doc) {
                self.later = &self.later[self.later.partition_point(|block| block.last < doc)..];
            }
            self.rest = &[];
        }
        while self.posting.doc < doc {
            self.step();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agree_with_a_b_tree_as_they_grow_and_shrink() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut postings, mut model, mut draft) =
            (Postings::default(), BTreeMap::new(), Draft::default());
        for step in 0..20_000 {
            let number = if step < 500 { step } else { random.u32(..1000) };
            let doc = number * number * 9;
            let is_growing = step < 500 || random.u32(..20_000) > step + 6000;
            if is_growing && !model.contains_key(&doc) {
                let mut last = Occurrence { position: 0, field: 0 };
                let count = [1, 1, 1, 1, 1, 1, 2, 3, 5, 200][random.usize(..10)];
                let occurrences = Vec::from_iter((0..count).map(|_| {
                    last = Occurrence {
                        position: last.position + random.u32(..200),
                        field: random.u16(..5),
                    };
                    last
                }));
                draft.set(7, occurrences.iter().copied());
                postings.insert(doc, &draft);
                model.insert(doc, occurrences);
            } else if !is_growing && let Some(occurrences) = model.remove(&doc) {
                assert_eq!(postings.remove(doc).0, occurrences.len());
            }
            if step % 200 == 0 {
                let (mut cursor, mut from) = (postings.cursor(), 0);
                while let Some((&doc, occurrences)) = model.range(from..).next() {
                    cursor.seek(from);
                    assert_eq!(cursor.posting.doc, doc);
                    assert!(cursor.posting.occurrences().eq(occurrences.iter().copied()));
                    from = doc + 1 + if random.u8(..10) == 0 { random.u32(..500_000) } else { 0 };
                }
                cursor.seek(from);
                assert_eq!(cursor.posting.doc, DocId::MAX);
                assert!(
                    postings
                        .blocks()
                        .iter()
                        .all(|it| it.bytes.len() <= MAX_BLOCK_SIZE || it.spots().count() == 1)
                );
            }
        }
        model.keys().for_each(|&doc| _ = postings.remove(doc));
        assert_eq!(postings.block_count(), 0);
    }
}
