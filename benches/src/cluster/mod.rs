//! The cluster tables: what cluster mode costs, and how fast slots move and replicas take over.

mod cost;
mod failover;
mod node;
mod resharding;

use anyhow::Result;

use crate::load::Fill;
use crate::options::Options;
use crate::server::Lineup;
use crate::workloads::STRINGS;

pub(crate) const PARTS: [&str; 3] = ["cost", "resharding", "failover"];

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let tables = PARTS.into_iter().zip([cost::compare, resharding::compare, failover::compare]);
    tables
        .filter(|(name, _)| options.includes(name))
        .try_for_each(|(_, table)| table(lineup, options))
}

/// The keys of the `get` workload, or the first `--keys` of them.
fn data(options: &Options) -> Fill {
    let Fill(operation, all) = STRINGS;
    Fill(operation, options.keys.map_or(all, |keys| keys.min(all)))
}
