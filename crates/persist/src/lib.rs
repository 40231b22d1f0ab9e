//! Data that outlives the process: snapshots and the append-only log, in Redis's own formats.
//!
//! Shards never wait for a file. Files are read and written by threads of their own, and always
//! through a [`Disk`], so that tests can supply one that fails and forgets.

pub mod aof;
mod disk;

pub use disk::{Disk, Draft, FileSystem, Input, Output};
