//! Counting memory, and keeping within `maxmemory`.

mod eviction;
mod usage;
