//! Counting memory, and keeping within `maxmemory`.

mod eviction;
mod full_syncs;
mod replicas;
mod stalled;
pub(crate) mod usage;
