//! The speed workloads and their goals.

mod data;
mod list;

use std::net::SocketAddr;

use anyhow::Result;

pub use self::data::{CLOCK, INCREMENT, LEADERBOARD, SCORE, STRINGS};
pub use self::list::{EVAL, SET, UNPIPELINED, WORKLOADS};
use crate::load::{Fill, Load, Traffic};
use crate::template::{Operation, Template};
use crate::wire;

pub const CONNECTIONS: usize = 50;

/// Who sends a workload's operations, and who else takes part.
#[derive(Clone, Copy, PartialEq)]
pub enum Clients {
    /// [`CONNECTIONS`] connections that stay open.
    Plain,
    /// Those, and as many subscribers of this channel.
    Subscribers(&'static str),
}

pub struct Workload {
    pub name: &'static str,
    /// Arguments for all servers.
    pub settings: &'static [&'static str],
    pub data: &'static [Fill],
    /// Loaded beforehand; its digest takes the place of `{script}`.
    pub script: Option<&'static str>,
    pub operation: Operation,
    /// Operations, not commands, that a connection sends at once.
    pub pipeline: usize,
    pub clients: Clients,
    /// Shard counts, each with the least ratio to the faster peer that Slotwise should reach.
    goals: &'static [(usize, f64)],
}

impl Workload {
    pub fn goal(&self, shards: usize) -> Option<f64> {
        self.goals.iter().find(|&&(count, _)| count == shards).map(|&(_, goal)| goal)
    }

    /// Whether to run it unasked. Beyond two shards there are no goals, and the choice is as for two.
    pub fn is_usual_at(&self, shards: usize) -> bool {
        self.goal(shards.min(2)).is_some()
    }

    /// Whether keys are evicted, so that a GET may find none.
    pub fn evicts(&self) -> bool {
        self.settings.contains(&"--maxmemory-policy")
    }

    pub fn preload(&self, address: SocketAddr) -> Result<()> {
        self.data.iter().try_for_each(|fill| fill.run(address))
    }

    /// No workload changes the shape of its data, so another can follow it on the same servers.
    pub fn can_share_servers_with(&self, other: &Workload) -> bool {
        self.settings == other.settings && self.data == other.data
    }

    pub fn traffic(&self, address: SocketAddr) -> Result<Box<dyn Traffic>> {
        let mut load = self.connect(address)?;
        if let Clients::Subscribers(channel) = self.clients {
            load.add_subscribers(address, channel, CONNECTIONS)?;
        }
        Ok(Box::new(load))
    }

    /// The load of a workload whose clients are plain.
    pub fn connect(&self, address: SocketAddr) -> Result<Load> {
        let digest = self.script.map(|script| wire::call(address, &["SCRIPT", "LOAD", script]));
        let template = Template::new(self.operation, &digest.transpose()?.unwrap_or_default());
        let mut load = Load::connect(address, template, CONNECTIONS, self.pipeline)?;
        load.allow_misses(self.evicts());
        Ok(load)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shapes::SHAPES;

    #[test]
    fn only_the_eviction_workloads_may_miss() {
        let evicting = WORKLOADS.iter().filter(|workload| workload.evicts());
        assert!(evicting.map(|workload| workload.name).eq(["evict", "evict1"]));
    }

    #[test]
    fn every_placeholder_is_filled() {
        let shapes = SHAPES.iter().flat_map(|shape| shape.setup.iter().chain([&shape.items]));
        let fills = WORKLOADS.iter().flat_map(|workload| workload.data).chain(shapes);
        let measured = WORKLOADS.iter().map(|workload| workload.operation);
        for operation in fills.map(|fill| fill.0).chain(measured) {
            let template = Template::new(operation, "digest");
            let mut request = template.bytes.clone();
            template.fill(&mut request, 0, &mut fastrand::Rng::with_seed(0));
            let is_text = |byte: &u8| matches!(byte, b'!'..=b'z' | b'~' | b'\r' | b'\n');
            assert!(request.iter().all(is_text), "{}", request.escape_ascii());
        }
    }
}
