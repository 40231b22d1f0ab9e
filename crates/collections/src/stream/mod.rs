//! The two halves of a stream: the [`EntryList`] of its entries, and the [`Pending`] list of each group
//! that reads it.
//!
//! Both are ordered by [`Id`], grow at the end and mostly shrink at the front, so both stand on one
//! ordered container built for that pattern, `Runs`.

mod block;
mod entries;
mod id;
mod pending;
mod runs;
mod slab;
#[cfg(test)]
mod tests;
mod weight;

pub use block::Entry;
pub use entries::{BlockLimits, EntryList, Threshold, Trim};
pub use id::Id;
pub use pending::{Delivery, Owner, Pending};
