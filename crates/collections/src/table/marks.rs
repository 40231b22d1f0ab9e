//! A set of small numbers, from which one can be drawn quickly however few there are.

use crate::block_size;
use crate::defrag::Defrag;

const WORD: usize = u64::BITS as usize;

#[derive(Clone, Default)]
pub(super) struct Marks(Vec<u64>);

impl Marks {
    #[inline]
    pub(super) fn insert(&mut self, number: usize) {
        if number / WORD >= self.0.len() {
            self.0.resize(number / WORD + 1, 0);
        }
        self.0[number / WORD] |= 1 << (number % WORD);
    }

    pub(super) fn contains(&self, number: usize) -> bool {
        self.0.get(number / WORD).is_some_and(|word| word & 1 << (number % WORD) != 0)
    }

    pub(super) fn remove(&mut self, number: usize) {
        if let Some(word) = self.0.get_mut(number / WORD) {
            *word &= !(1 << (number % WORD));
        }
    }

    /// The first number from `start` on, or else the first of all.
    pub(super) fn next_from(&self, start: usize) -> Option<usize> {
        let own = self.0.get(start / WORD).map(|word| word & u64::MAX << (start % WORD));
        let later = self.0.iter().copied().enumerate().skip(start / WORD + 1);
        let mut words = own.map(|word| (start / WORD, word)).into_iter().chain(later);
        let is_marked = |&(_, word): &(usize, u64)| word != 0;
        let (index, word) =
            words.find(is_marked).or_else(|| self.0.iter().copied().enumerate().find(is_marked))?;
        Some(index * WORD + word.trailing_zeros() as usize)
    }

    pub(super) fn heap_size(&self) -> usize {
        block_size(self.0.capacity() * size_of::<u64>())
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.vec(&mut self.0);
    }
}
