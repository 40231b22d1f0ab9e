//! The two halves of a stream: the [`Log`] of its entries, and the [`Pending`] list of each group
//! that reads it.
//!
//! Both are ordered by [`Id`], grow at the end and mostly shrink at the front, so both stand on one
//! ordered container built for that pattern, `Runs`.

mod block;
mod id;
mod log;
mod pending;
mod runs;
mod slab;
#[cfg(test)]
mod tests;
mod weight;

pub use block::Entry;
pub use id::Id;
pub use log::{BlockLimits, Log, Threshold, Trim};
pub use pending::{Delivery, Owner, Pending};
