//! Counting memory, and keeping within `maxmemory`.

mod eviction;
pub(crate) mod usage;
