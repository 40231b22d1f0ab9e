//! A count-min sketch.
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
use crate::grid::{self, Grid};
use crate::hash::Hash;

pub(crate) static TYPE: Type = Type::new("SW-countm", 1, &CountMin::load).shown_as("CMSk-TYPE");

type Dimensions = grid::Dimensions<{ size_of::<u32>() }>;

#[derive(Clone)]
struct CountMin {
    grid: Grid<{ size_of::<u32>() }>,
    /// The sum of all increments.
    total: u64,
}

impl CountMin {
    fn new(dimensions: Dimensions) -> Self {
        Self { grid: Grid::new(dimensions), total: 0 }
    }

    fn estimate(&self, hash: Hash) -> u32 {
        self.grid.cells_of(hash).map(u32::from_le_bytes).fold(u32::MAX, u32::min)
    }

    /// Adds to an item's counters, and gives the new estimate. If the estimate would overflow,
    /// nothing changes.
    fn add(&mut self, hash: Hash, increment: u32) -> Option<u32> {
        let estimate = self.estimate(hash).checked_add(increment)?;
        for place in self.grid.dimensions.places(hash) {
            let cell = &mut self.grid.cells[place];
            *cell = u32::from_le_bytes(*cell).saturating_add(increment).to_le_bytes();
        }
        self.total = self.total.saturating_add(increment.into());
        Some(estimate)
    }

    /// The weighted sum of sketches of these dimensions, unless a counter would be out of range.
    fn sum(dimensions: Dimensions, parts: &[(&Self, i64)]) -> Option<Self> {
        fn weigh(parts: &[(&CountMin, i64)], count: impl Fn(&CountMin) -> u64) -> Option<i128> {
            parts.iter().try_fold(0_i128, |sum, &(part, weight)| {
                sum.checked_add(i128::from(count(part)) * i128::from(weight))
            })
        }
        let mut sum = Self::new(dimensions);
        sum.total = weigh(parts, |part| part.total)?.try_into().ok()?;
        for (place, cell) in sum.grid.cells.iter_mut().enumerate() {
            let count = weigh(parts, |part| u32::from_le_bytes(part.grid.cells[place]).into())?;
            *cell = u32::try_from(count).ok()?.to_le_bytes();
        }
        Some(sum)
    }

    fn load(input: &mut Input) -> Result<Self, Malformed> {
        Ok(Self { grid: Grid::load(input)?, total: input.unsigned()? })
    }
}

impl Value for CountMin {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        self.grid.save(out);
        out.unsigned(self.total);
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
