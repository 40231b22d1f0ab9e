//! A count-min sketch (Cormode and Muthukrishnan, 2005).
//!
//! An item adds to one counter in each row, and its estimate is the least of them, which is never
//! too low. In a row of width 2/e, other items add more than e times the total with a chance of at
//! most a half, so each row halves the chance that the estimate is that far out.

mod commands;
#[cfg(test)]
mod tests;

pub(crate) use commands::FAMILY;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::common::BYTES_PER_EFFORT;
use crate::grid::{Grid, Hashing};
use crate::legacy;

pub(crate) static TYPE: Type =
    Type::new("CMSk-TYPE", 0, &CountMin::load).propagating_copies_whole();

#[derive(Clone)]
pub(crate) struct CountMin {
    pub(crate) grid: Grid<{ size_of::<u32>() }>,
    /// The sum of all increments.
    pub(crate) total: u64,
}

impl CountMin {
    fn new(hashing: Hashing, width: u64, depth: u64) -> Option<Self> {
        Some(Self { grid: Grid::new(hashing, width, depth)?, total: 0 })
    }

    fn is_empty(&self) -> bool {
        self.grid.cells.as_flattened().iter().all(|&byte| byte == 0)
    }

    fn estimate(&self, item: &[u8]) -> u32 {
        self.grid.cells_of(item).map(u32::from_le_bytes).fold(u32::MAX, u32::min)
    }

    /// Adds to an item's counters, and gives the new estimate unless that has overflowed. A counter
    /// sticks at its highest value, but a legacy sketch refuses the whole increment.
    fn add(&mut self, item: &[u8], increment: u64) -> Option<u32> {
        let is_legacy = self.grid.hashing == Hashing::Legacy;
        if is_legacy {
            self.estimate(item).checked_add(increment.try_into().ok()?)?;
        }
        let (step, mut estimate) = (increment.try_into().unwrap_or(u32::MAX), u32::MAX);
        for place in self.grid.places(item) {
            let count = u32::from_le_bytes(self.grid.cells[place]).saturating_add(step);
            self.grid.cells[place] = count.to_le_bytes();
            estimate = estimate.min(count);
        }
        self.total = self.total.wrapping_add(increment);
        Some(estimate).filter(|&estimate| estimate < u32::MAX || is_legacy)
    }

    /// Becomes the weighted sum of sketches of its size, unless a counter would be out of range.
    fn into_sum(mut self, parts: &[(&Self, i64)]) -> Option<Self> {
        fn weigh(parts: &[(&CountMin, i64)], count: impl Fn(&CountMin) -> u64) -> Option<i64> {
            parts.iter().try_fold(0_i64, |sum, &(part, weight)| {
                sum.checked_add((i128::from(count(part)) * i128::from(weight)).try_into().ok()?)
            })
        }
        self.total = weigh(parts, |part| part.total)?.try_into().ok()?;
        for (place, cell) in self.grid.cells.iter_mut().enumerate() {
            match weigh(parts, |part| u32::from_le_bytes(part.grid.cells[place]).into())? {
                // Pages that are never written take no memory.
                0 => {}
                count => *cell = u32::try_from(count).ok()?.to_le_bytes(),
            }
        }
        Some(self)
    }

    fn load(input: &mut Input) -> Result<Self, Malformed> {
        let (dimensions, total) = ((input.unsigned()?, input.unsigned()?), input.unsigned()?);
        Ok(Self { grid: Grid::load(input, Hashing::Redis, dimensions)?, total })
    }
}

impl Value for CountMin {
    fn value_type(&self) -> &'static Type {
        match self.grid.hashing {
            Hashing::Redis => &TYPE,
            Hashing::Legacy => &legacy::COUNT_MIN,
        }
    }

    fn save(&self, out: &mut Output) {
        if self.grid.hashing == Hashing::Legacy {
            return legacy::save_count_min(self, out);
        }
        out.unsigned(self.grid.width);
        out.unsigned(self.grid.depth);
        out.unsigned(self.total);
        out.bytes(self.grid.cells.as_flattened());
    }

    fn memory_usage(&self) -> usize {
        self.grid.memory_usage()
    }

    fn free_effort(&self) -> usize {
        self.memory_usage() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.slice(&mut self.grid.cells);
        Ok(())
    }
}
