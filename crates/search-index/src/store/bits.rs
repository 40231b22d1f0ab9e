//! Uncompressed sets of documents.

use super::{PAGE, page_and_slot};
use crate::DocId;

const WORDS: usize = PAGE / 64;
const _: () = assert!(WORDS == u64::BITS as usize);

/// A set of slots in one page. Its operations visit only the words that are in use, so a sparse mask is cheap.
#[derive(Debug, Clone)]
pub(crate) struct Mask {
    /// Has a bit for each word that is not zero.
    used: u64,
    words: [u64; WORDS],
}

#[inline]
fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize % 64)?;
        word &= word - 1;
        Some(bit)
    })
}

impl Mask {
    pub(crate) const EMPTY: Self = Self { used: 0, words: [0; WORDS] };

    pub(crate) fn is_empty(&self) -> bool {
        self.used == 0
    }

    pub(crate) fn len(&self) -> usize {
        self.words().map(|(_, word)| word.count_ones() as usize).sum()
    }

    #[inline]
    pub(crate) fn contains(&self, slot: usize) -> bool {
        self.words[slot / 64 % WORDS] >> (slot % 64) & 1 != 0
    }

    #[inline]
    pub(crate) fn insert(&mut self, slot: usize) {
        self.insert_word(slot / 64 % WORDS, 1 << (slot % 64));
    }

    /// Adds the slots `64 * index + bit`, for each bit of `word`.
    #[inline]
    pub(crate) fn insert_word(&mut self, index: usize, word: u64) {
        self.words[index] |= word;
        self.used |= u64::from(word != 0) << index;
    }

    fn remove(&mut self, slot: usize) {
        self.words[slot / 64] &= !(1 << (slot % 64));
        if self.words[slot / 64] == 0 {
            self.used &= !(1 << (slot / 64));
        }
    }

    pub(crate) fn clear(&mut self) {
        ones(std::mem::take(&mut self.used)).for_each(|index| self.words[index] = 0);
    }

    /// The first slot from `slot` on.
    #[inline]
    pub(crate) fn next(&self, slot: usize) -> Option<usize> {
        let index = slot / 64;
        let rest = self.words.get(index)? >> (slot % 64);
        if rest != 0 {
            return Some(slot + rest.trailing_zeros() as usize);
        }
        let index = ones(self.used & (!1 << index)).next()?;
        Some(index * 64 + self.words[index].trailing_zeros() as usize)
    }

    /// The words in use, each after its index.
    #[inline]
    pub(crate) fn words(&self) -> impl Iterator<Item = (usize, u64)> {
        ones(self.used).map(|index| (index, self.words[index]))
    }

    #[inline]
    pub(crate) fn slots(&self) -> impl Iterator<Item = usize> {
        self.words().flat_map(|(index, word)| ones(word).map(move |bit| index * 64 + bit))
    }

    pub(crate) fn add(&mut self, other: &Self) {
        if self.is_empty() {
            self.clone_from(other);
        } else {
            other.words().for_each(|(index, word)| self.insert_word(index, word));
        }
    }

    pub(crate) fn add_intersection(&mut self, left: &Self, right: &Self) {
        ones(left.used & right.used)
            .for_each(|index| self.insert_word(index, left.words[index] & right.words[index]));
    }

    pub(crate) fn add_difference(&mut self, left: &Self, right: &Self) {
        left.words().for_each(|(index, word)| self.insert_word(index, word & !right.words[index]));
    }

    /// Adds the slots of `other` that pass a test.
    #[inline]
    pub(crate) fn add_filtered(&mut self, other: &Self, mut passes: impl FnMut(usize) -> bool) {
        for (index, word) in other.words() {
            self.insert_word(
                index,
                ones(word).fold(0, |kept, bit| kept | u64::from(passes(index * 64 + bit)) << bit),
            );
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Bits {
    pages: Vec<Mask>,
}

impl Bits {
    /// An empty set that will not have to grow for documents below `end`.
    pub(crate) fn below(end: usize) -> Self {
        Self { pages: vec![Mask::EMPTY; end.div_ceil(PAGE)] }
    }

    #[inline]
    pub(crate) fn insert(&mut self, doc: DocId) {
        let (page, slot) = page_and_slot(doc);
        if page >= self.pages.len() {
            self.pages.resize(page + 1, Mask::EMPTY);
        }
        self.pages[page].insert(slot);
    }

    pub(crate) fn remove(&mut self, doc: DocId) {
        let (page, slot) = page_and_slot(doc);
        if let Some(mask) = self.pages.get_mut(page) {
            mask.remove(slot);
        }
    }

    #[inline]
    pub(crate) fn contains(&self, doc: DocId) -> bool {
        let (page, slot) = page_and_slot(doc);
        self.page(page).contains(slot)
    }

    pub(crate) fn len(&self) -> usize {
        self.pages.iter().map(Mask::len).sum()
    }

    /// Adds documents to a page that the set already reaches.
    pub(crate) fn add(&mut self, page: usize, mask: &Mask) {
        self.pages[page].add(mask);
    }

    pub(crate) fn page(&self, page: usize) -> &Mask {
        self.pages.get(page).unwrap_or(&Mask::EMPTY)
    }

    /// The first document from `from` on.
    pub(crate) fn next(&self, from: DocId) -> Option<DocId> {
        let (first, slot) = page_and_slot(from);
        let mut pages = (first..).zip(self.pages.get(first..)?);
        pages.find_map(|(page, mask)| {
            Some((page * PAGE + mask.next(if page == first { slot } else { 0 })?) as DocId)
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = DocId> {
        let pages = self.pages.iter().enumerate();
        pages.flat_map(|(page, mask)| mask.slots().map(move |slot| (page * PAGE + slot) as DocId))
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.pages.capacity() * size_of::<Mask>()
    }
}
