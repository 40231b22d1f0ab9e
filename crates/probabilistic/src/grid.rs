//! A grid of cells, in which an item has one cell in each row.

use murmur2::murmur2;
use slotwise_collections::block_size;
use slotwise_engine::Context;
use slotwise_engine::module::{Input, Malformed};

use crate::legacy;
use crate::memory::zeroed;

/// How items are spread over a grid's cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hashing {
    Redis,
    Legacy,
}

impl Hashing {
    /// The hashing of a grid that is created now.
    pub(crate) fn in_force(ctx: &Context) -> Self {
        if legacy::is_in_force(ctx) { Self::Legacy } else { Self::Redis }
    }
}

/// The cells are kept row by row, as the little-endian bytes that are stored.
#[derive(Clone)]
pub(crate) struct Grid<const CELL: usize> {
    pub(crate) hashing: Hashing,
    pub(crate) width: u64,
    pub(crate) depth: u64,
    pub(crate) cells: Box<[[u8; CELL]]>,
}

impl<const CELL: usize> Grid<CELL> {
    /// `None` if there is not the memory.
    pub(crate) fn new(hashing: Hashing, width: u64, depth: u64) -> Option<Self> {
        Some(Self { hashing, width, depth, cells: zeroed(width.checked_mul(depth)?, 0)? })
    }

    /// The indexes of an item's cells.
    pub(crate) fn places<'a>(&self, item: &'a [u8]) -> impl Iterator<Item = usize> + use<'a, CELL> {
        let width = self.width as usize;
        let legacy = (self.hashing == Hashing::Legacy).then(|| legacy::Hash::of(item));
        (0..self.depth).map(move |row| {
            let column = match legacy {
                None => (murmur2(item, row as u32) % width as u32) as usize,
                Some(hash) => hash.below(row, width),
            };
            row as usize * width + column
        })
    }

    pub(crate) fn cells_of(&self, item: &[u8]) -> impl Iterator<Item = [u8; CELL]> {
        self.places(item).map(|place| self.cells[place])
    }

    pub(crate) fn memory_usage(&self) -> usize {
        block_size(size_of_val(&*self.cells))
    }

    /// Reads the string of cells.
    pub(crate) fn load(
        input: &mut Input,
        hashing: Hashing,
        (width, depth): (u64, u64),
    ) -> Result<Self, Malformed> {
        match input.bytes()?.as_chunks() {
            (cells @ [_, ..], []) if width.checked_mul(depth) == Some(cells.len() as u64) => {
                Ok(Self { hashing, width, depth, cells: cells.into() })
            }
            _ => Err(Malformed("a sketch's cells do not fit its dimensions")),
        }
    }
}
