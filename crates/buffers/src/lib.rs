//! The memory that requests, replies and propagated writes pass through.
//!
//! - `balance`: how much of the heap is data, which `maxmemory` bounds, and how much is buffers.
//! - `buffer`: a vector that does not count as data.
//! - `blob`: a big string with several owners.
//! - `rope`: bytes with blobs spliced in.

pub mod balance;
mod blob;
mod buffer;
mod rope;

pub use balance::{Exemption, Working};
pub use blob::{Blob, MIN_SHARED_LEN, StoredBlob};
pub use buffer::Buffer;
pub use bytes::Bytes;
pub use rope::{Chunk, Rope};
