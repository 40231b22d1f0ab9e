//! The cluster's nodes, for code that talks to them. None of this needs a shard.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use slotwise_cluster_bus::{Flags, Node, Secret};
use slotwise_dispatch::Shards;
use slotwise_engine::slots::Endpoint;
use slotwise_engine::{GlobalContext, Outcome, Server, SlotSet};
use slotwise_replication::Socket;

use crate::membership::Membership;

/// What this node knows of a node of its cluster.
#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) is_myself: bool,
    /// A replica's primary. It is empty if this node does not know which that is.
    pub(crate) primary: Option<String>,
    pub(crate) slots: SlotSet,
    pub(crate) has_failed: bool,
}

impl Member {
    /// `None` for a node of which only the address is known.
    fn of(node: &Node) -> Option<Self> {
        let primary = || node.primary.map(|id| id.to_string()).unwrap_or_default();
        (!node.flags.contains(Flags::HANDSHAKE)).then(|| Self {
            id: node.id.to_string(),
            endpoint: node.endpoint.clone(),
            is_myself: node.is_myself(),
            primary: node.is_replica().then(primary),
            slots: node.slots.clone(),
            has_failed: node.has_failed(),
        })
    }
}

fn membership(server: &Server) -> &Membership {
    Membership::of(server).expect("the server is a member of a cluster")
}

/// Empty unless the server is a member of a cluster.
pub(crate) fn my_id(server: &Server) -> String {
    Membership::of(server).map(|it| it.state.lock().bus.myself().id.to_string()).unwrap_or_default()
}

pub(crate) fn member(server: &Server, id: &[u8]) -> Option<Member> {
    Membership::of(server)?.state.lock().bus.node(id).and_then(Member::of)
}

/// What the cluster's nodes log in to each other with.
///
/// # Panics
/// Unless the server is a member of a cluster. So do [`shards`] and [`connect`].
pub(crate) fn secret(server: &Server) -> Secret {
    *membership(server).state.lock().bus.secret()
}

pub(crate) fn shards(server: &Server) -> Arc<Shards> {
    membership(server).shards()
}

/// Connects to another node as a client, over TLS under `tls-cluster`, and waits for that. `timeout`
/// applies to connecting, to the handshake and to each write.
pub(crate) fn connect(
    server: &Server,
    to: &Endpoint,
    timeout: Duration,
) -> Result<Box<dyn Socket>> {
    let (tcp, settings) = (&membership(server).network.clients, server.settings());
    let port = if settings.tls_cluster { to.tls_port } else { to.port };
    Ok(tcp.open((&to.ip, port), settings.tls_cluster, timeout, &settings)?.0)
}

/// Takes imported slots from their owner, routes by that at once, and tells the cluster.
pub(crate) fn claim_slots(ctx: &mut GlobalContext, slots: &SlotSet) -> Outcome {
    Membership::operate(ctx, true, |bus, now| bus.claim_imported(now, slots))
}
