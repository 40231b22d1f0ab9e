//! The two halves of a stream: the [`EntryList`] of its entries, and the [`Pending`] list of each group
//! that reads it.
//!
//! Both are ordered by [`Id`], grow at the end and mostly shrink at the front, so both stand on one
//! ordered container built for that pattern, `Runs`.

mod block;
mod entries;
mod frozen_entries;
mod frozen_pending;
mod id;
mod pending;
mod pending_records;
mod runs;
mod slab;
#[cfg(test)]
mod tests;
mod weight;

pub use block::Entry;
pub use entries::{BlockLimits, EntryList, Threshold, Trim};
pub use frozen_pending::Order;
pub use id::Id;
pub use pending::{Delivery, Owner, Pending};

use crate::Frozen;

/// Which state of a list to read.
#[derive(Clone, Copy, Debug)]
pub enum When {
    Now,
    /// The state in which the list was frozen.
    Frozen,
}

impl When {
    fn state_of<T>(self, frozen: &Frozen<T>) -> Option<&T> {
        match self {
            When::Now => None,
            When::Frozen => Some(frozen.as_deref().expect("the list is frozen")),
        }
    }
}
