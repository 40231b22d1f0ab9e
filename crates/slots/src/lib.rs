//! Redis Cluster's hash slots: a key's slot, sets of slots, and who serves them.

mod hashing;
mod map;
mod set;

pub use hashing::{slot_of, slot_of_pattern};
pub use map::{Endpoint, Owner, SlotMap};
pub use set::SlotSet;

pub const SLOTS: usize = 16384;
