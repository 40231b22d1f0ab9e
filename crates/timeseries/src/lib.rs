//! Time series: the TS commands.
//!
//! - `samples`: compressed storage.
//! - `series`, `labels`, `stored`: the value at a key, and its form in snapshots.
//! - `aggregate`, `query`, `rule`, `summaries`: summing up buckets, for a query or a compaction.
//! - `commands`: arguments and replies.
//!
//! Nothing here knows of shards. A series reports its labels to the keyspace as terms, by which
//! filters find it, and the other end of each rule as a link, which has that key's shard held.

#[macro_use]
mod named;

mod aggregate;
mod commands;
mod labels;
mod query;
mod rule;
mod samples;
mod series;
mod stored;
mod summaries;
#[cfg(test)]
mod tests;

use slotwise_engine::module::Module;

pub static MODULE: Module =
    Module::new("timeseries", 80800, &[&commands::FAMILY], &[&stored::TYPE]);
