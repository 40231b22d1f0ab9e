//! Counting memory, and keeping within `maxmemory`.

mod big_values;
mod clients;
mod defrag;
mod eviction;
mod full_syncs;
mod pipelines;
mod replicas;
mod stalled;
mod streams;
pub(crate) mod usage;
