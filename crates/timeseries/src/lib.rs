//! Time series: the TS commands.
//!
//! - `samples`: storage, in Redis's chunks.
//! - `series`, `labels`, `stored`: the value at a key, and its form in snapshots.
//! - `aggregate`, `query`, `rule`, `checkpoints`: summing up buckets, for a query or a compaction.
//! - `commands`: arguments and replies.
//!
//! A write has the effect that it has in Redis, down to the rounding of sums and the bounds of
//! chunks, since either server may be the other's replica.
//!
//! Nothing here knows of shards. A series reports its labels to the keyspace as terms, by which
//! filters find it, and the other end of each rule as a link, which has that key's shard held.

mod aggregate;
mod checkpoints;
mod commands;
mod labels;
mod query;
mod rule;
mod samples;
mod series;
mod stored;
#[cfg(test)]
mod tests;

pub use commands::SPANS;
use slotwise_engine::module::Module;

pub static MODULE: Module =
    Module::new("timeseries", 80800, &[&commands::FAMILY], &[&stored::TYPE, &stored::LEGACY_TYPE]);
