//! The most frequent items of a stream, by the HeavyKeeper algorithm (Gong and others, 2018).
//!
//! The `sketch` estimates counts, and the items with the highest estimates are kept by name, in
//! the `heap`.

mod commands;
mod heap;
pub(crate) mod sketch;
#[cfg(test)]
mod tests;

pub(crate) use commands::FAMILY;
use heap::Heap;
use murmur2::murmur2;
use sketch::{Decay, Sketch};
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::common::BYTES_PER_EFFORT;
use crate::grid::{Grid, Hashing};
use crate::legacy::{self, Form};

pub(crate) static TYPE: Type = Type::new("TopK-TYPE", 0, &load).propagating_copies_whole();

pub(crate) type TopK = Form<List, legacy::TopK>;

fn fingerprint(item: &[u8]) -> u32 {
    murmur2(item, 1919)
}

#[derive(Clone)]
pub(crate) struct List {
    sketch: Sketch,
    heap: Heap,
}

impl TopK {
    /// `None` if there is not the memory.
    fn new(k: u64, sketch: Sketch) -> Option<Self> {
        Some(match sketch.grid.hashing {
            Hashing::Redis => Self::Redis(List { sketch, heap: Heap::new(k)? }),
            Hashing::Legacy => Self::Legacy(legacy::TopK::new(k, sketch)),
        })
    }

    fn parameters(&self) -> (u64, &Sketch) {
        match self {
            Self::Redis(list) => (list.heap.k(), &list.sketch),
            Self::Legacy(list) => (list.k, &list.sketch),
        }
    }

    /// Counts an item, and gives the item that it has pushed out of the list, if any.
    fn add(&mut self, item: &[u8], increment: u32) -> Option<Box<[u8]>> {
        match self {
            Self::Redis(List { sketch, heap }) => {
                let fingerprint = fingerprint(item);
                heap.offer(item, fingerprint, sketch.add(item, fingerprint, increment))
            }
            Self::Legacy(list) => list.add(item, increment),
        }
    }

    fn is_listed(&self, item: &[u8]) -> bool {
        match self {
            Self::Redis(list) => list.heap.find(item, fingerprint(item)).is_some(),
            Self::Legacy(list) => list.is_listed(item),
        }
    }

    fn estimate(&self, item: &[u8]) -> u32 {
        match self {
            Self::Redis(List { sketch, heap }) => {
                let estimate = sketch.estimate(item, fingerprint(item));
                // As in Redis, a listed item whose cells have worn below the list has no count.
                if estimate < heap.least() && self.is_listed(item) { 0 } else { estimate }
            }
            Self::Legacy(list) => list.estimate(item),
        }
    }

    /// The listed items with their counts, the highest first.
    fn ranking(&self) -> Vec<(&[u8], u32)> {
        match self {
            Self::Redis(list) => list.heap.ranking(),
            Self::Legacy(list) => list.ranking().collect(),
        }
    }
}

fn load(input: &mut Input) -> Result<TopK, Malformed> {
    let (k, dimensions) = (input.unsigned()?, (input.unsigned()?, input.unsigned()?));
    let (base, grid) = (input.double()?, Grid::load(input, Hashing::Redis, dimensions)?);
    let (heap, draws) = Heap::load(input, k)?;
    let sketch = Sketch { grid, decay: Decay::new(base, draws).ok_or(Decay::INVALID)? };
    Ok(TopK::Redis(List { sketch, heap }))
}

impl Value for List {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        let Sketch { grid, decay } = &self.sketch;
        out.unsigned(self.heap.k());
        out.unsigned(grid.width);
        out.unsigned(grid.depth);
        out.double(decay.base);
        out.bytes(grid.cells.as_flattened());
        self.heap.save(decay.draws, out);
    }

    fn memory_usage(&self) -> usize {
        self.sketch.grid.memory_usage() + self.heap.memory_usage()
    }

    fn free_effort(&self) -> usize {
        self.heap.k() as usize + self.memory_usage() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.slice(&mut self.sketch.grid.cells);
        self.heap.defrag(defrag)
    }
}
