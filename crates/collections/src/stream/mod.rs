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
mod page;
mod paging;
mod pending;
mod pending_records;
mod runs;
mod slab;
#[cfg(test)]
pub(crate) mod tests;
mod trim;
mod weight;

pub use block::{Entry, PIECE_LEN};
pub use entries::{BlockLimits, EntryList};
pub use frozen_pending::Order;
pub use id::Id;
pub use page::{Fetch, Pins, Store};
pub use paging::Direction;
pub use pending::{Delivery, Owner, Pending};
pub use slotwise_spill::{Limits, Unreadable};
pub use trim::{Interest, Referrers, Removed, Threshold, Trim};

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
