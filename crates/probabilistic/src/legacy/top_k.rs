//! The legacy top-k list. Equal counts rank by name, and a listed item's count never falls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use super::{Form, Hash, load_grid, save_grid};
use crate::common::BYTES_PER_EFFORT;
use crate::grid::Grid;
use crate::top_k;
use crate::top_k::sketch::{Decay, Sketch};

/// An item's share of the two trees, whose nodes are about two-thirds full.
const BYTES_IN_TREES: usize = 72;

#[derive(Clone)]
pub(crate) struct TopK {
    pub(crate) k: u64,
    pub(crate) sketch: Sketch,
    counts: BTreeMap<Arc<[u8]>, u32>,
    ranking: BTreeSet<(u32, Arc<[u8]>)>,
    item_bytes: usize,
}

fn size_of_entry(item: &[u8]) -> usize {
    BYTES_IN_TREES + block_size(2 * size_of::<usize>() + item.len())
}

fn fingerprint(item: &[u8]) -> u32 {
    Hash::of(item).number(u64::MAX) as u32
}

/// The legacy form stores a cell's count first, and Redis's its fingerprint.
fn with_halves_swapped(mut grid: Grid<8>) -> Grid<8> {
    grid.cells.iter_mut().for_each(|cell| cell.rotate_left(4));
    grid
}

impl TopK {
    pub(crate) fn new(k: u64, sketch: Sketch) -> Self {
        Self { k, sketch, counts: BTreeMap::new(), ranking: BTreeSet::new(), item_bytes: 0 }
    }

    pub(crate) fn is_listed(&self, item: &[u8]) -> bool {
        self.counts.contains_key(item)
    }

    pub(crate) fn estimate(&self, item: &[u8]) -> u32 {
        let listed = self.counts.get(item).copied().unwrap_or(0);
        listed.max(self.sketch.estimate(item, fingerprint(item)))
    }

    pub(crate) fn ranking(&self) -> impl Iterator<Item = (&[u8], u32)> {
        self.ranking.iter().rev().map(|(count, item)| (&**item, *count))
    }

    pub(crate) fn add(&mut self, item: &[u8], increment: u32) -> Option<Box<[u8]>> {
        let estimate = self.sketch.add(item, fingerprint(item), increment);
        self.offer(item, estimate).map(|expelled| (*expelled).into())
    }

    /// Takes note of an item's latest estimate, and gives the item that had to make way for it.
    fn offer(&mut self, item: &[u8], count: u32) -> Option<Arc<[u8]>> {
        let is_full = self.counts.len() as u64 == self.k;
        let least = self.ranking.first().filter(|_| is_full).map_or(1, |(least, _)| *least);
        if count < least {
            return None;
        }
        if let Some((name, &before)) = self.counts.get_key_value(item) {
            if count > before {
                let name = Arc::clone(name);
                self.ranking.remove(&(before, Arc::clone(&name)));
                self.rank(name, count);
            }
            return None;
        }
        let expelled = is_full.then(|| self.ranking.pop_first()).flatten().map(|(_, name)| name);
        if let Some(name) = &expelled {
            self.counts.remove(name);
            self.item_bytes -= size_of_entry(name);
        }
        self.item_bytes += size_of_entry(item);
        self.rank(item.into(), count);
        expelled
    }

    fn rank(&mut self, name: Arc<[u8]>, count: u32) {
        self.counts.insert(Arc::clone(&name), count);
        self.ranking.insert((count, name));
    }
}

pub(super) fn load(input: &mut Input) -> Result<top_k::TopK, Malformed> {
    const INVALID: Malformed = Malformed("a top-k list's items do not fit it");
    let grid = with_halves_swapped(load_grid(input)?);
    let decay = Decay::new(input.double()?, input.unsigned()?).ok_or(Decay::INVALID)?;
    let (mut list, len) = (TopK::new(input.unsigned()?, Sketch { grid, decay }), input.unsigned()?);
    for _ in 0..len {
        list.offer(&input.bytes()?, input.unsigned()?.try_into().map_err(|_| INVALID)?);
    }
    let fits = (len.max(1)..=u32::MAX.into()).contains(&list.k) && list.counts.len() as u64 == len;
    fits.then_some(Form::Legacy(list)).ok_or(INVALID)
}

impl Value for TopK {
    fn value_type(&self) -> &'static Type {
        &super::TOP_K
    }

    fn save(&self, out: &mut Output) {
        save_grid(&with_halves_swapped(self.sketch.grid.clone()), out);
        out.double(self.sketch.decay.base);
        out.unsigned(self.sketch.decay.draws);
        out.unsigned(self.k);
        out.unsigned(self.counts.len() as u64);
        for (item, count) in self.ranking() {
            out.bytes(item);
            out.unsigned(count.into());
        }
    }

    fn memory_usage(&self) -> usize {
        self.sketch.grid.memory_usage() + self.item_bytes
    }

    fn free_effort(&self) -> usize {
        self.counts.len() + self.memory_usage() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.slice(&mut self.sketch.grid.cells);
        Ok(())
    }
}
