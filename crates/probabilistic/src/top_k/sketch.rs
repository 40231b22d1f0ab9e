//! HeavyKeeper's counters.
//!
//! An item has one cell in each row, which counts for whichever fingerprint owns it. Any other item
//! wears the count down, with a chance that shrinks exponentially as the count grows, and takes the
//! cell over at zero. So rare items displace each other and frequent ones stay.

use slotwise_engine::module::Malformed;

use crate::common::{SPLIT_MIX_STEP, split_mix};
use crate::grid::Grid;

const CELL_SIZE: usize = size_of::<u64>();

/// A cell with a count of zero is free.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell {
    pub(super) fingerprint: u32,
    pub(super) count: u32,
}

impl Cell {
    fn from_bytes(bytes: [u8; CELL_SIZE]) -> Self {
        let bits = u64::from_le_bytes(bytes);
        Self { fingerprint: bits as u32, count: (bits >> 32) as u32 }
    }

    fn to_bytes(self) -> [u8; CELL_SIZE] {
        (u64::from(self.count) << 32 | u64::from(self.fingerprint)).to_le_bytes()
    }

    fn count_for(self, fingerprint: u32) -> u32 {
        if self.fingerprint == fingerprint { self.count } else { 0 }
    }
}

/// Decides whether counts wear down. Its state is saved, so a replay makes the same decisions.
#[derive(Clone)]
pub(crate) struct Decay {
    pub(crate) base: f64,
    pub(crate) draws: u64,
}

impl Decay {
    pub(crate) const INVALID: Malformed = Malformed("a top-k list's decay is out of range");

    pub(crate) fn new(base: f64, draws: u64) -> Option<Self> {
        (0.0 < base && base <= 1.0).then_some(Self { base, draws })
    }

    /// The base to the power of `count`, on the scale of a `u64`. The last digit of `powi` varies
    /// between platforms.
    fn chance(&self, count: u32) -> u64 {
        let bits = (0..u32::BITS - count.leading_zeros()).rev();
        let power = bits.fold(1.0, |power, bit| {
            power * power * if count >> bit & 1 == 1 { self.base } else { 1.0 }
        });
        (power * u64::MAX as f64) as u64
    }

    /// What becomes of another item's cell after `attempts` occurrences of the item with
    /// `fingerprint`.
    pub(super) fn contest(&mut self, mut cell: Cell, fingerprint: u32, attempts: u32) -> Cell {
        let mut chance = self.chance(cell.count);
        for left in (1..=attempts).rev() {
            if chance == 0 {
                break;
            }
            self.draws = self.draws.wrapping_add(1);
            if split_mix(self.draws.wrapping_mul(SPLIT_MIX_STEP)) <= chance {
                cell.count -= 1;
                if cell.count == 0 {
                    return Cell { fingerprint, count: left };
                }
                chance = self.chance(cell.count);
            }
        }
        cell
    }
}

#[derive(Clone)]
pub(crate) struct Sketch {
    pub(crate) grid: Grid<CELL_SIZE>,
    pub(crate) decay: Decay,
}

impl Sketch {
    /// Counts an item, and gives its new estimate.
    pub(crate) fn add(&mut self, item: &[u8], fingerprint: u32, increment: u32) -> u32 {
        let mut estimate = 0;
        for place in self.grid.places(item) {
            let cell = Cell::from_bytes(self.grid.cells[place]);
            let cell = if cell.count == 0 || cell.fingerprint == fingerprint {
                Cell { fingerprint, count: cell.count.saturating_add(increment) }
            } else {
                self.decay.contest(cell, fingerprint, increment)
            };
            self.grid.cells[place] = cell.to_bytes();
            estimate = estimate.max(cell.count_for(fingerprint));
        }
        estimate
    }

    pub(crate) fn estimate(&self, item: &[u8], fingerprint: u32) -> u32 {
        let cells = self.grid.cells_of(item).map(Cell::from_bytes);
        cells.map(|cell| cell.count_for(fingerprint)).fold(0, u32::max)
    }
}
