//! Moving a structure's allocations to other addresses, a few at a time.
//!
//! A structure shows each of its blocks to a [`Defrag`], whose [`Mover`] decides which blocks move
//! and where to. A block is moved byte for byte, with its spare capacity, so lengths, orders,
//! handles and cursors all stay as they are.
//!
//! A loop over a structure's parts goes through [`Defrag::each`] or one of its siblings. Once the
//! budget is spent, each enclosing loop notes its position in a [`Cursor`], and the next step goes
//! down the same path. A position is only a hint. If the structure has changed meanwhile, some
//! blocks are met twice or not at all, which costs only memory.

mod moves;

use std::mem;

pub use moves::Mover;

/// The budget is spent, and the structure has more blocks.
#[derive(Debug, PartialEq, Eq)]
pub struct Paused;

pub type Progress = Result<(), Paused>;

/// Where a paused walk goes on: a position for each loop, the innermost first.
#[derive(Default)]
pub struct Cursor(Vec<u128>);

/// One step of defragmentation.
pub struct Defrag<'a> {
    mover: &'a mut dyn Mover,
    /// Looking at a block or a part costs one, and moving a block more, by its size.
    budget: usize,
    /// The positions that the step has yet to go down to. The blocks on the way were met before.
    path: Vec<u128>,
    /// How many blocks the step has moved.
    pub hits: u64,
    /// How many blocks the step has left in place.
    pub misses: u64,
}

impl<'a> Defrag<'a> {
    pub fn new(mover: &'a mut dyn Mover, budget: usize) -> Self {
        Self { mover, budget, path: Vec::new(), hits: 0, misses: 0 }
    }

    pub fn is_spent(&self) -> bool {
        self.budget == 0
    }

    /// Runs `walk` from `cursor` on, with no more than `limit` of the budget.
    pub fn resume(
        &mut self,
        cursor: &mut Cursor,
        limit: usize,
        walk: impl FnOnce(&mut Self) -> Progress,
    ) -> Progress {
        let withheld = self.budget.saturating_sub(limit);
        self.budget -= withheld;
        mem::swap(&mut self.path, &mut cursor.0);
        let progress = walk(self).inspect(|()| self.path.clear());
        mem::swap(&mut self.path, &mut cursor.0);
        self.budget += withheld;
        progress
    }

    /// A loop that can pause. A function may have only one such loop outside of other loops: see
    /// [`in_turn`](Self::in_turn).
    pub fn each<T>(
        &mut self,
        parts: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(&mut Self, T) -> Progress,
    ) -> Progress {
        let first = self.path.pop().unwrap_or(0) as usize;
        for (index, part) in parts.into_iter().enumerate().skip(first) {
            self.visit_at(index as u128, index == first, |defrag| visit(defrag, part))?;
        }
        Ok(())
    }

    /// As [`each`](Self::each), for parts that have no loops of their own.
    pub fn each_leaf<T>(
        &mut self,
        parts: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(&mut Self, T),
    ) -> Progress {
        self.each(parts, |defrag, part| {
            visit(defrag, part);
            Ok(())
        })
    }

    /// Runs several walks, one after the other.
    pub fn in_turn(&mut self, walks: &mut [&mut dyn FnMut(&mut Self) -> Progress]) -> Progress {
        self.each(walks, |defrag, walk| walk(defrag))
    }

    /// A loop over positions that start at zero. `visit` gives the next position, if there is one.
    pub(crate) fn each_position(
        &mut self,
        mut visit: impl FnMut(&mut Self, u128) -> Result<Option<u128>, Paused>,
    ) -> Progress {
        let first = self.path.pop().unwrap_or(0);
        let mut next = Some(first);
        while let Some(position) = next {
            next = self.visit_at(position, position == first, |defrag| visit(defrag, position))?;
        }
        Ok(())
    }

    /// A loop's first turn runs even without budget, so that every step gets further.
    fn visit_at<R>(
        &mut self,
        position: u128,
        is_first: bool,
        visit: impl FnOnce(&mut Self) -> Result<R, Paused>,
    ) -> Result<R, Paused> {
        let outcome = if is_first || !self.is_spent() { visit(self) } else { Err(Paused) };
        self.spend(1);
        match outcome {
            // Positions are left over if the part has changed its form.
            Ok(_) => self.path.clear(),
            Err(Paused) => self.path.push(position),
        }
        outcome
    }

    fn spend(&mut self, cost: usize) {
        self.budget = self.budget.saturating_sub(cost);
    }
}
