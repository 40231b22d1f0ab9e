//! The speed workloads and their goals.

mod data;
mod list;

use std::net::SocketAddr;

use anyhow::Result;

pub use self::data::{CLOCK, INCREMENT, LEADERBOARD, SCORE, STRINGS};
pub use self::list::{EVAL, SET, UNPIPELINED, WORKLOADS};
use crate::load::{Fill, Load, ShortLived, TlsPort, Traffic, Workers};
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
    /// The same connections, over TLS.
    Tls,
    /// This many connections that stay open.
    Many(usize),
    /// A new connection for each operation, [`CONNECTIONS`] at a time.
    ShortLived,
    /// One connection, and [`CONNECTIONS`] workers that wait for its operations in this command.
    Workers(&'static str),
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

    /// Whether to run it unasked.
    pub fn is_usual(&self) -> bool {
        !self.goals.is_empty()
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
        let template = self.template(address)?;
        Ok(match self.clients {
            Clients::Plain => Box::new(self.connect(address)?),
            Clients::Subscribers(channel) => {
                let mut load = self.connect(address)?;
                load.add_subscribers(address, channel, CONNECTIONS)?;
                Box::new(load)
            }
            Clients::Tls => {
                let port = TlsPort::open(address)?;
                Box::new(Load::connect_over(port, template, CONNECTIONS, self.pipeline)?)
            }
            Clients::Many(count) => {
                Box::new(Load::connect(address, template, count, self.pipeline)?)
            }
            Clients::ShortLived => Box::new(ShortLived { address, template, at_once: CONNECTIONS }),
            Clients::Workers(pop) => {
                let pop = Template::from_parts(&[pop], &[], b"");
                Box::new(Workers::connect(address, template, pop, CONNECTIONS)?)
            }
        })
    }

    /// The load of a workload whose clients are plain.
    pub fn connect(&self, address: SocketAddr) -> Result<Load> {
        let mut load = Load::connect(address, self.template(address)?, CONNECTIONS, self.pipeline)?;
        load.allow_misses(self.evicts());
        Ok(load)
    }

    fn template(&self, address: SocketAddr) -> Result<Template> {
        let digest = self.script.map(|script| wire::call(address, &["SCRIPT", "LOAD", script]));
        Ok(Template::new(self.operation, &digest.transpose()?.unwrap_or_default()))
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
