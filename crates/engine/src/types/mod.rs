//! The types of value that Redis itself has: what the keyspace must know of each, and the limits
//! of its packed forms. Their structures are in `collections`, and their commands in `commands`.

pub mod array;
pub mod hash;
pub mod list;
pub mod set;
pub mod sorted_set;
pub mod stream;
