//! A grid of cells, in which an item has one cell in each row.

use slotwise_collections::block_size;
use slotwise_engine::module::{Input, Malformed, Output};
use slotwise_engine::{Error, Outcome};

use crate::common::{MAX_BYTES, TOO_LARGE};
use crate::hash::Hash;

/// Each operation visits every row, so the depth bounds an operation's time.
const MAX_DEPTH: u64 = 1024;

/// A size within the limits, for cells of `CELL` bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Dimensions<const CELL: usize> {
    pub(crate) width: u64,
    pub(crate) depth: u64,
}

impl<const CELL: usize> Dimensions<CELL> {
    pub(crate) fn new(width: u64, depth: u64) -> Outcome<Self> {
        if depth > MAX_DEPTH {
            Err(Error::new("ERR the depth would be more than 1024"))
        } else if width.saturating_mul(depth) > (MAX_BYTES / CELL) as u64 {
            Err(TOO_LARGE)
        } else {
            Ok(Self { width, depth })
        }
    }

    fn cells(self) -> usize {
        (self.width * self.depth) as usize
    }

    /// The indexes of an item's cells.
    pub(crate) fn places(self, hash: Hash) -> impl Iterator<Item = usize> {
        let width = self.width as usize;
        (0..self.depth).map(move |row| row as usize * width + hash.below(row, width))
    }
}

/// The cells are kept as the little-endian bytes that are stored.
#[derive(Clone)]
pub(crate) struct Grid<const CELL: usize> {
    pub(crate) dimensions: Dimensions<CELL>,
    pub(crate) cells: Box<[[u8; CELL]]>,
}

impl<const CELL: usize> Grid<CELL> {
    pub(crate) fn new(dimensions: Dimensions<CELL>) -> Self {
        Self { dimensions, cells: vec![[0; CELL]; dimensions.cells()].into() }
    }

    pub(crate) fn cells_of(&self, hash: Hash) -> impl Iterator<Item = [u8; CELL]> {
        self.dimensions.places(hash).map(|place| self.cells[place])
    }

    pub(crate) fn memory_usage(&self) -> usize {
        block_size(size_of_val(&*self.cells))
    }

    pub(crate) fn save(&self, out: &mut Output) {
        out.unsigned(self.dimensions.width);
        out.unsigned(self.dimensions.depth);
        out.bytes(self.cells.as_flattened());
    }

    pub(crate) fn load(input: &mut Input) -> Result<Self, Malformed> {
        let dimensions = Dimensions::new(input.unsigned()?, input.unsigned()?);
        match (dimensions, input.bytes()?.as_chunks()) {
            (Ok(dimensions), (cells @ [_, ..], [])) if cells.len() == dimensions.cells() => {
                Ok(Self { dimensions, cells: cells.into() })
            }
            _ => Err(Malformed("a sketch's cells do not fit its dimensions")),
        }
    }
}
