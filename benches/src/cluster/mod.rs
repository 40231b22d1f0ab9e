//! The cluster tables: what cluster mode costs, and how fast slots move and replicas take over.

mod cost;
mod failover;
mod node;
mod resharding;

use anyhow::Result;

use self::node::{Kind, Node, SLOTS};
use crate::load::Fill;
use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::workloads::STRINGS;

pub(crate) const PARTS: [&str; 3] = ["cost", "resharding", "failover"];

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let tables = PARTS.into_iter().zip([cost::compare, resharding::compare, failover::compare]);
    tables
        .filter(|(name, _)| options.includes(name))
        .try_for_each(|(_, table)| table(lineup, options))
}

/// A Slotwise that owns every slot.
pub(crate) fn start_lone_node(lineup: &Lineup, shards: usize) -> Result<Server> {
    let mut nodes = [Node::start(lineup, Kind::Slotwise, shards, &[])?];
    node::form(&mut nodes, &[SLOTS])?;
    let [node] = nodes;
    Ok(node.server)
}

/// The keys of the `get` workload, or the first `--keys` of them.
fn data(options: &Options) -> Fill {
    let Fill(operation, all) = STRINGS;
    Fill(operation, options.keys.map_or(all, |keys| keys.min(all)))
}
