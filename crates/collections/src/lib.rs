//! The data structures behind the server's types. Nothing here knows of commands or replies.

pub mod array;
mod batch;
mod block_size;
mod blocks;
pub mod defrag;
mod frozen;
mod hash_bytes;
pub mod list;
mod map;
mod prefetch;
mod probe;
mod record;
mod set;
pub mod short;
mod short_pointer;
pub mod sorted_set;
pub mod stream;
mod table;
mod varint;

pub use batch::{Repeated, batch_lens, keep_marked};
pub use block_size::{MAX_CLASS_SIZE, block_size, extrapolate};
pub use frozen::{Frozen, Gauge, Tally};
pub use map::{Field, Map, MapBuilder, MapForm, MapLimits};
pub use prefetch::{prefetch, prefetch_all};
pub use probe::{Backlog, Probe};
pub use record::{MAX_INLINE_LEN, Object, Payload, Record};
pub use set::{Member, Members, Set, SetBuilder, SetForm, SetLimits};
pub use table::{Entry, EntryRef, Hash, Hint, Table};
