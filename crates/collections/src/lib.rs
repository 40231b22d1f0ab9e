//! The data structures behind the server's types. Nothing here knows of commands or replies.

mod prefetch;
mod record;
pub mod sorted_set;
pub mod stream;
mod table;
mod varint;

pub use prefetch::prefetch;
pub use record::{MAX_INLINE_LEN, Object, Payload, Record};
pub use table::{Entry, Hash, POSITION_BITS, Slot, Table};
