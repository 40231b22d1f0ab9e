//! The primaries to ask.

use std::fmt::{self, Display};

use slotwise_config::Settings;
use slotwise_engine::slots::Endpoint;
use slotwise_engine::{Context, Outcome, SlotSet};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Node {
    /// Its ID, or words that stand for the coordinator.
    pub(crate) id: String,
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {}:{}", self.id, self.host, self.port)
    }
}

/// The owners of all slots, in the order of their first slots. With `includes_idle_self`, this node too if it is a
/// primary with no slots.
pub(crate) fn primaries(ctx: &Context, includes_idle_self: bool) -> Outcome<Vec<Node>> {
    let map = ctx.shared().slots.as_deref().expect("only a member of a cluster asks");
    let mut unserved = &SlotSet::ALL - &map.served;
    map.owners.iter().for_each(|owner| unserved = &unserved - &owner.slots);
    if let Some(slot) = unserved.iter().next() {
        return Err(
            format!("CLUSTERDOWN This command needs all slots, and {slot} is not served").into()
        );
    }
    let settings = ctx.settings();
    let node = |id: &str, at: &Endpoint| Node {
        id: id.into(),
        host: at.ip.clone(),
        port: if settings.tls_cluster { at.tls_port } else { at.port },
    };
    let others = map.owners.iter().map(|it| (&it.slots, node(&it.id, &it.endpoint)));
    let mut nodes = Vec::from_iter(others);
    if !map.served.is_empty() || (includes_idle_self && settings.replicaof.is_none()) {
        nodes.push((&map.served, node("(this node)", &own_endpoint(settings))));
    }
    nodes.sort_by_cached_key(|(slots, _)| slots.iter().next().unwrap_or(usize::MAX));
    Ok(nodes.into_iter().map(|(_, node)| node).collect())
}

/// Where this node listens. The address that it announces may be out of its own reach.
fn own_endpoint(settings: &Settings) -> Endpoint {
    let addresses = || settings.bind.split_whitespace();
    let address = addresses().find(|it| !it.starts_with('-')).or(addresses().next());
    let ip = match address.map(|it| it.trim_start_matches('-')) {
        None | Some("*" | "0.0.0.0") => "127.0.0.1",
        Some("::*" | "::") => "::1",
        Some(address) => address,
    };
    let (port, tls_port) = (settings.port, settings.tls_port);
    Endpoint { ip: ip.into(), hostname: String::new(), port, tls_port }
}
