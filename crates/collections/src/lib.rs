//! The data structures behind the server's types. Nothing here knows of commands or replies.

pub mod array;
mod block_size;
mod blocks;
pub mod defrag;
mod frozen;
pub mod list;
mod map;
mod prefetch;
mod record;
mod set;
pub mod sorted_set;
pub mod stream;
mod table;
mod varint;

pub use block_size::{MAX_CLASS_SIZE, block_size, extrapolate};
pub use frozen::{Frozen, Gauge, Tally};
pub use map::{Field, Map, MapForm, MapLimits};
pub use prefetch::prefetch;
pub use record::{MAX_INLINE_LEN, Object, Payload, Record};
pub use set::{Member, Set, SetForm, SetLimits};
pub use table::{Entry, EntryRef, Hash, Hint, Table};
