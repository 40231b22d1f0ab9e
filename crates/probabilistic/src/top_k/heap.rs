//! The `k` items with the highest counts, as a binary min-heap. Where an entry lies decides ties, so
//! entries move exactly as Redis's do.
//!
//! The stored form is one string of entries, and then each item with a NUL after it.
//!
//! ```text
//! entry:  fingerprint (4)  item's length (4)  pointer (8)  count (4)  padding (4)
//! ```
//!
//! Redis ignores the pointers when it loads. The first one keeps the state of the sketch's chance.

use std::cmp::Reverse;

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress};

use crate::fields::Fields;
use crate::memory::{can_be_stored, zeroed};

const ENTRY_SIZE: usize = 24;

/// An entry is the same place in each slice. An unused entry has no item, and a count of zero.
#[derive(Clone)]
pub(super) struct Heap {
    fingerprints: Box<[u32]>,
    counts: Box<[u32]>,
    items: Box<[Option<Box<[u8]>>]>,
    item_bytes: usize,
}

fn size_of_item(item: Option<&[u8]>) -> usize {
    item.filter(|item| !item.is_empty()).map_or(0, |item| block_size(item.len()))
}

impl Heap {
    /// `None` if there is not the memory.
    pub(super) fn new(k: u64) -> Option<Self> {
        can_be_stored(k.checked_mul(ENTRY_SIZE as u64)?).then_some(())?;
        let (fingerprints, counts, items) = (zeroed(k, 0)?, zeroed(k, 0)?, zeroed(k, 0)?);
        Some(Self { fingerprints, counts, items, item_bytes: 0 })
    }

    pub(super) fn k(&self) -> u64 {
        self.counts.len() as u64
    }

    pub(super) fn least(&self) -> u32 {
        self.counts[0]
    }

    pub(super) fn find(&self, item: &[u8], fingerprint: u32) -> Option<usize> {
        // `contains` compares many fingerprints at once.
        const RUN: usize = 64;
        let runs = self.fingerprints.chunks(RUN).zip((0..).step_by(RUN));
        runs.filter(|(run, _)| run.contains(&fingerprint))
            .flat_map(|(run, start)| start..start + run.len())
            .find(|&at| {
                self.fingerprints[at] == fingerprint && self.items[at].as_deref() == Some(item)
            })
    }

    /// The items that have a count, the highest first.
    pub(super) fn ranking(&self) -> Vec<(&[u8], u32)> {
        let entries = self.items.iter().zip(&self.counts).filter(|(_, count)| **count > 0);
        let mut ranking: Vec<_> =
            entries.filter_map(|(item, &count)| Some((item.as_deref()?, count))).collect();
        ranking.sort_by_key(|&(_, count)| Reverse(count));
        ranking
    }

    /// Takes note of an item's latest estimate, and gives the item that had to make way for it.
    pub(super) fn offer(&mut self, item: &[u8], fingerprint: u32, count: u32) -> Option<Box<[u8]>> {
        if count < self.least() {
            return None;
        }
        let (at, expelled) = match self.find(item, fingerprint) {
            Some(at) => (at, None),
            None => (0, self.replace(0, item, fingerprint)),
        };
        self.counts[at] = count;
        self.sink(at);
        expelled
    }

    fn replace(&mut self, at: usize, item: &[u8], fingerprint: u32) -> Option<Box<[u8]>> {
        self.fingerprints[at] = fingerprint;
        let old = self.items[at].replace(item.into());
        self.item_bytes = self.item_bytes + size_of_item(Some(item)) - size_of_item(old.as_deref());
        old
    }

    /// The left child wins a tie.
    fn lesser_child(&self, at: usize) -> Option<usize> {
        let children = 2 * at + 1..self.counts.len().min(2 * at + 3);
        children.min_by_key(|&child| self.counts[child])
    }

    /// Moves an entry below those with lower counts. Its first step also passes an equal count.
    fn sink(&mut self, start: usize) {
        let (mut at, count) = (start, self.counts[start]);
        while let Some(child) = self.lesser_child(at)
            && (self.counts[child] < count || self.counts[child] == count && at == start)
        {
            self.fingerprints.swap(at, child);
            self.counts.swap(at, child);
            self.items.swap(at, child);
            at = child;
        }
    }

    pub(super) fn memory_usage(&self) -> usize {
        let numbers = 2 * block_size(size_of_val(&*self.counts));
        numbers + block_size(size_of_val(&*self.items)) + self.item_bytes
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.slice(&mut self.fingerprints);
        defrag.slice(&mut self.counts);
        defrag.slice(&mut self.items);
        defrag.each_leaf(&mut self.items, |defrag, item| {
            item.iter_mut().for_each(|item| defrag.slice(item));
        })
    }

    pub(super) fn save(&self, draws: u64, out: &mut Output) {
        let mut entries = vec![0; self.items.len() * ENTRY_SIZE];
        entries[8..16].copy_from_slice(&draws.to_le_bytes());
        for (at, entry) in entries.chunks_mut(ENTRY_SIZE).enumerate() {
            if let Some(item) = &self.items[at] {
                entry[..4].copy_from_slice(&self.fingerprints[at].to_le_bytes());
                entry[4..8].copy_from_slice(&(item.len() as u32).to_le_bytes());
                entry[16..20].copy_from_slice(&self.counts[at].to_le_bytes());
            }
        }
        out.bytes(&entries);
        for item in &self.items {
            match item.as_deref() {
                None => out.bytes(b"\0"),
                // Redis takes a lone NUL for no item, and then crashes when it lists the entry.
                Some([]) => out.bytes(b"\0\0"),
                Some(item) => out.bytes(&[item, b"\0"].concat()),
            }
        }
    }

    /// Also gives the `draws` that were saved.
    pub(super) fn load(input: &mut Input, k: u64) -> Result<(Self, u64), Malformed> {
        const INVALID: Malformed = Malformed("a top-k list's items do not fit it");
        let entries = input.bytes()?;
        if k == 0 || k.checked_mul(ENTRY_SIZE as u64) != Some(entries.len() as u64) {
            return Err(INVALID);
        }
        let (mut heap, mut draws) = (Self::new(k).ok_or(INVALID)?, None);
        for (at, entry) in entries.chunks(ENTRY_SIZE).enumerate() {
            let mut fields = Fields(entry);
            let [fingerprint, len, pointer, count] =
                [4, 4, 8, 4].map(|size| fields.take(size).expect("an entry is whole"));
            draws.get_or_insert(pointer);
            // Redis cuts an item at its first NUL, but keeps the length.
            let text = input.bytes()?;
            let item = &text[..text.len().saturating_sub(1).min(len as usize)];
            if (fingerprint, len, count) != (0, 0, 0) {
                heap.replace(at, item, fingerprint as u32);
                heap.counts[at] = count as u32;
            }
        }
        Ok((heap, draws.unwrap_or_default()))
    }
}
