//! The most frequent items of a stream, by the HeavyKeeper algorithm.
//!
//! An item has one cell in each row, which counts for whichever fingerprint owns it. Any other item
//! wears the count down, with a chance that shrinks exponentially as the count grows, and takes the
//! cell over at zero. So rare items displace each other and frequent ones stay. The items with the
//! highest estimates are kept by name, in `leaders`.

mod commands;
mod leaders;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use commands::FAMILY;
use leaders::Leaders;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::common::BYTES_PER_EFFORT;
use crate::grid::{self, Grid};
use crate::hash::Hash;

pub(crate) static TYPE: Type = Type::new("SW-top-k-", 1, &TopK::load).shown_as("TopK-TYPE");

const CELL_SIZE: usize = size_of::<u64>();

type Dimensions = grid::Dimensions<CELL_SIZE>;

/// A cell with a count of zero is free.
#[derive(Clone, Copy)]
struct Cell {
    fingerprint: u32,
    count: u32,
}

impl Cell {
    fn from_bytes(bytes: [u8; CELL_SIZE]) -> Self {
        let bits = u64::from_le_bytes(bytes);
        Self { fingerprint: (bits >> 32) as u32, count: bits as u32 }
    }

    fn to_bytes(self) -> [u8; CELL_SIZE] {
        (u64::from(self.fingerprint) << 32 | u64::from(self.count)).to_le_bytes()
    }

    fn count_for(self, fingerprint: u32) -> u32 {
        if self.fingerprint == fingerprint { self.count } else { 0 }
    }
}

fn fingerprint(hash: Hash) -> u32 {
    // The rows use the first numbers of the hash's sequence, so the fingerprint takes the last.
    hash.number(u64::MAX) as u32
}

/// Decides whether counts wear down. Its state is saved, so a replay makes the same decisions.
#[derive(Clone)]
struct Decay {
    base: f64,
    draws: u64,
}

impl Decay {
    fn new(base: f64, draws: u64) -> Option<Self> {
        (0.0 < base && base <= 1.0).then_some(Self { base, draws })
    }

    /// The base to the power of `count`, on the scale of a `u64`.
    fn chance(&self, count: u32) -> u64 {
        let bits = (0..u32::BITS - count.leading_zeros()).rev();
        let power = bits.fold(1.0, |power, bit| {
            power * power * if count >> bit & 1 == 1 { self.base } else { 1.0 }
        });
        (power * u64::MAX as f64) as u64
    }

    /// What becomes of another item's cell after `attempts` occurrences of the item with
    /// `fingerprint`.
    fn contest(&mut self, mut cell: Cell, fingerprint: u32, attempts: u32) -> Cell {
        let mut chance = self.chance(cell.count);
        for left in (1..=attempts).rev() {
            if chance == 0 {
                break;
            }
            self.draws = self.draws.wrapping_add(1);
            if Hash::CHANCE.number(self.draws) <= chance {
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
struct TopK {
    grid: Grid<CELL_SIZE>,
    decay: Decay,
    leaders: Leaders,
}

impl TopK {
    fn new(k: u64, dimensions: Dimensions, decay: Decay) -> Self {
        Self { grid: Grid::new(dimensions), decay, leaders: Leaders::new(k) }
    }

    /// Counts an item, and gives the item that it has pushed out of the list, if any.
    fn add(&mut self, item: &[u8], increment: u32) -> Option<Arc<[u8]>> {
        let hash = Hash::of(item);
        let (fingerprint, mut estimate) = (fingerprint(hash), 0);
        for place in self.grid.dimensions.places(hash) {
            let cell = Cell::from_bytes(self.grid.cells[place]);
            let cell = if cell.count == 0 || cell.fingerprint == fingerprint {
                Cell { fingerprint, count: cell.count.saturating_add(increment) }
            } else {
                self.decay.contest(cell, fingerprint, increment)
            };
            self.grid.cells[place] = cell.to_bytes();
            estimate = estimate.max(cell.count_for(fingerprint));
        }
        self.leaders.offer(item, estimate)
    }

    fn estimate(&self, item: &[u8]) -> u32 {
        let hash = Hash::of(item);
        let cells = self.grid.cells_of(hash).map(Cell::from_bytes);
        let counts = cells.map(|cell| cell.count_for(fingerprint(hash)));
        counts.fold(self.leaders.count_of(item).unwrap_or(0), u32::max)
    }

    fn load(input: &mut Input) -> Result<Self, Malformed> {
        Ok(Self {
            grid: Grid::load(input)?,
            decay: Decay::new(input.double()?, input.unsigned()?)
                .ok_or(Malformed("a top-k list's decay is out of range"))?,
            leaders: Leaders::load(input)?,
        })
    }
}

impl Value for TopK {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        self.grid.save(out);
        out.double(self.decay.base);
        out.unsigned(self.decay.draws);
        self.leaders.save(out);
    }

    fn memory_usage(&self) -> usize {
        self.grid.memory_usage() + self.leaders.memory_usage()
    }

    fn free_effort(&self) -> usize {
        self.leaders.iter().len() + self.memory_usage() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.slice(&mut self.grid.cells);
        Ok(())
    }
}
