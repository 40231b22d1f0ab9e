//! A sorted list of small items, which takes little more memory than the items do.

const MAX_BLOCK_LEN: usize = 256;
const GROWTH: usize = 32;

/// The list does not know its order. Each operation is given `is_before`, which holds for the items ahead of the
/// place in question.
#[derive(Debug)]
pub(crate) struct Sorted<T> {
    /// None is empty.
    blocks: Vec<Vec<T>>,
    /// Each block's last item, so that finding a block touches no other.
    lasts: Vec<T>,
    len: usize,
    capacity: usize,
}

/// An item's place, or the end. It lasts until the list changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    block: usize,
    index: usize,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), lasts: Vec::new(), len: 0, capacity: 0 }
    }
}

impl<T: Copy> Sorted<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn find(&self, is_before: impl Fn(&T) -> bool) -> Place {
        let block = self.lasts.partition_point(&is_before);
        Place {
            block,
            index: self.blocks.get(block).map_or(0, |items| items.partition_point(is_before)),
        }
    }

    /// Like `find`, but is quicker for a place soon after `from`.
    pub(crate) fn find_from(&self, from: Place, is_before: impl Fn(&T) -> bool) -> Place {
        if self.lasts.get(from.block).is_none_or(&is_before) {
            return self.find(is_before);
        }
        let rest = &self.blocks[from.block][from.index..];
        let skipped = if is_before(&rest[0]) { rest.partition_point(is_before) } else { 0 };
        Place { index: from.index + skipped, ..from }
    }

    /// The item at `place`, which then moves on.
    #[inline]
    pub(crate) fn next(&self, place: &mut Place) -> Option<T> {
        let items = self.blocks.get(place.block)?;
        let item = items[place.index];
        place.index += 1;
        if place.index == items.len() {
            *place = Place { block: place.block + 1, index: 0 };
        }
        Some(item)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = T> {
        self.blocks.iter().flatten().copied()
    }

    /// The items from `start` up to `end`, a block at a time.
    pub(crate) fn between(&self, start: Place, end: Place) -> impl Iterator<Item = &[T]> {
        let end = end.max(start);
        let blocks = (start.block..=end.block).zip(&self.blocks[start.block..]);
        blocks.map(move |(block, items)| {
            let from = if block == start.block { start.index } else { 0 };
            &items[from..if block == end.block { end.index } else { items.len() }]
        })
    }

    pub(crate) fn insert(&mut self, item: T, is_before: impl Fn(&T) -> bool) {
        self.len += 1;
        let Place { mut block, mut index } = self.find(is_before);
        if block == self.blocks.len() {
            // Items that come in order leave full blocks behind them.
            match self.blocks.last() {
                Some(last) if last.len() < MAX_BLOCK_LEN => {
                    (block, index) = (block - 1, last.len())
                }
                _ => return self.add_block(block, vec![item]),
            }
        }
        let upper_half = self.edit(block, |items| {
            if items.len() == items.capacity() {
                items.reserve_exact(items.len().min(GROWTH));
            }
            items.insert(index, item);
            (items.len() > MAX_BLOCK_LEN).then(|| items.split_off(MAX_BLOCK_LEN / 2))
        });
        if let Some(items) = upper_half {
            self.add_block(block + 1, items);
        }
    }

    /// Removes the first item that is not before, which must exist.
    pub(crate) fn remove(&mut self, is_before: impl Fn(&T) -> bool) {
        let Place { block, index } = self.find(is_before);
        self.len -= 1;
        if self.blocks[block].len() == 1 {
            self.take_block(block);
            return;
        }
        self.edit(block, |items| items.remove(index));
        if let [this, next, ..] = &self.blocks[block..]
            && this.len() + next.len() <= MAX_BLOCK_LEN / 2
        {
            let next = self.take_block(block + 1);
            self.edit(block, |items| items.extend(next));
        }
    }

    fn edit<R>(&mut self, block: usize, change: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let items = &mut self.blocks[block];
        self.capacity -= items.capacity();
        let result = change(items);
        if items.capacity() - items.len() > 2 * GROWTH {
            items.shrink_to_fit();
        }
        self.capacity += items.capacity();
        self.lasts[block] = items[items.len() - 1];
        result
    }

    fn add_block(&mut self, block: usize, items: Vec<T>) {
        self.capacity += items.capacity();
        self.lasts.insert(block, items[items.len() - 1]);
        self.blocks.insert(block, items);
    }

    fn take_block(&mut self, block: usize) -> Vec<T> {
        self.capacity -= self.blocks[block].capacity();
        self.lasts.remove(block);
        self.blocks.remove(block)
    }

    pub(crate) fn heap_size(&self) -> usize {
        (self.capacity + self.lasts.capacity()) * size_of::<T>()
            + self.blocks.capacity() * size_of::<Vec<T>>()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_b_tree_as_it_grows_and_shrinks() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut sorted, mut model) = (Sorted::default(), BTreeSet::new());
        for step in 0..30_000 {
            let item = if step < 1000 { step } else { random.u32(..3000) };
            let is_growing = step < 1000 || random.u32(..30_000) > step + 5000;
            if is_growing && model.insert(item) {
                sorted.insert(item, |&other| other < item);
            } else if !is_growing && model.remove(&item) {
                sorted.remove(|&other| other < item);
            }
            if step % 100 == 0 {
                let (min, max) = (random.u32(..3100), random.u32(..3100));
                let start = sorted.find(|&it| it < min);
                let end = sorted.find_from(start, |&it| it < max);
                let expected = model.iter().filter(|it| (min..max).contains(it));
                assert!(sorted.between(start, end).flatten().eq(expected));
            }
        }
        assert!(sorted.iter().eq(model.iter().copied()));
        assert_eq!(sorted.len(), model.len());
        assert_eq!(sorted.capacity, sorted.blocks.iter().map(Vec::capacity).sum());
    }
}
