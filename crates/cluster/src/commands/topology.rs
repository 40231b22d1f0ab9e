//! The cluster's nodes and slots, in each of the forms that clients ask for.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use slotwise_cluster_bus::{BUS_PORT_OFFSET, Node, Summary};
use slotwise_config::{EndpointType, Settings};
use slotwise_engine::slots::Endpoint;
use slotwise_engine::{Args, Context, Error, Outcome, SLOTS, SlotSet, preferred_host};
use slotwise_resp::Reply;

use crate::emulated::LoneNode;
use crate::membership::{Cluster, Membership, State};
use crate::settings::announced_endpoint;

const ALL_SLOTS: RangeInclusive<usize> = 0..=SLOTS - 1;

/// A node, as CLUSTER SLOTS and SHARDS show it.
struct Shown<'a> {
    id: &'a str,
    endpoint: &'a Endpoint,
    is_primary: bool,
    offset: u64,
    health: &'static str,
}

impl<'a> Shown<'a> {
    fn all(nodes: Vec<&'a Node>) -> Vec<Self> {
        let show = |node: &'a Node| Self {
            id: node.id.as_str(),
            endpoint: &node.endpoint,
            is_primary: !node.is_replica(),
            offset: node.offset,
            health: node.health(),
        };
        nodes.into_iter().map(show).collect()
    }

    fn lone(ctx: &Context, node: &'a LoneNode, endpoint: &'a Endpoint) -> Self {
        let offset = slotwise_replication::offset(ctx.server());
        Self { id: &node.id, endpoint, is_primary: true, offset, health: "online" }
    }
}

fn lone_node<'a>(ctx: &Context<'a>) -> Option<&'a LoneNode> {
    ctx.server().state::<Cluster>().emulated.get()
}

/// An emulated node has no peer to learn its address from, so it gives the one that the caller has reached.
fn lone_endpoint(ctx: &Context) -> Endpoint {
    let mut endpoint = announced_endpoint(ctx.settings());
    let client = ctx.server().clients.get(ctx.caller().address.id);
    let reached = client.and_then(|client| client.endpoints.local.parse::<SocketAddr>().ok());
    if let Some(address) = reached.filter(|_| endpoint.ip.is_empty()) {
        endpoint.ip = address.ip().to_canonical().to_string();
    }
    endpoint
}

fn uses_tls(ctx: &Context) -> bool {
    match ctx.server().clients.get(ctx.caller().address.id) {
        Some(client) => client.endpoints.uses_tls(ctx.settings()),
        None => ctx.settings().is_cluster_member() && ctx.settings().tls_cluster,
    }
}

fn port_of(endpoint: &Endpoint, uses_tls: bool) -> u16 {
    if uses_tls { endpoint.tls_port } else { endpoint.port }
}

/// Shows `look` a member's state, with the settings and the offset of this moment.
fn view<T>(ctx: &Context, look: impl FnOnce(&mut State, u64) -> T) -> Outcome<T> {
    Ok(Membership::required(ctx.server())?.drive(|state, now| {
        state.refresh(now, ctx.server(), ctx.shared());
        look(state, now)
    }))
}

pub(super) fn info(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let text = if let Some(map) = &ctx.shared().slots {
        let summary = view(ctx, |state, _| state.bus.summary())?;
        // A client that waits for `ok` must find that its next command runs.
        let mut text = Summary { is_up: summary.is_up && map.is_up, ..summary }.to_string();
        let migrations = crate::migration::info_fields(ctx.server()).into_iter();
        text.extend(migrations.map(|(name, value)| format!("{name}:{value}\r\n")));
        text
    } else {
        let nothing = Summary::default();
        Summary { is_up: true, slots_ok: SLOTS, known_nodes: 1, size: 1, ..nothing }.to_string()
    };
    reply.verbatim(b"txt", text.as_bytes());
    Ok(())
}

pub(super) fn slots(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (settings, uses_tls) = (ctx.settings(), uses_tls(ctx));
    let write = |reply: &mut Reply, slots: RangeInclusive<usize>, nodes: &[Shown]| {
        reply.array(2 + nodes.len());
        reply.count(*slots.start());
        reply.count(*slots.end());
        nodes.iter().for_each(|node| write_address(reply, node, settings, uses_tls));
    };
    if let Some(node) = lone_node(ctx) {
        reply.array(1);
        write(reply, ALL_SLOTS, &[Shown::lone(ctx, node, &lone_endpoint(ctx))]);
        return Ok(());
    }
    view(ctx, |state, _| {
        let ranges = state.bus.slot_ranges();
        reply.array(ranges.len());
        ranges.into_iter().for_each(|range| write(reply, range.slots, &Shown::all(range.nodes)));
    })
}

fn write_address(reply: &mut Reply, node: &Shown, settings: &Settings, uses_tls: bool) {
    let (Endpoint { ip, hostname, .. }, preferred) =
        (node.endpoint, settings.cluster_preferred_endpoint_type);
    reply.array(4);
    reply.bulk_or_null(preferred_host(node.endpoint, settings));
    reply.integer(port_of(node.endpoint, uses_tls).into());
    reply.bulk(node.id);
    let has_other_name = preferred != EndpointType::Hostname && !hostname.is_empty();
    let others = [
        (preferred != EndpointType::Ip).then_some(["ip", ip]),
        has_other_name.then_some(["hostname", hostname]),
    ];
    reply.map(others.iter().flatten().count());
    others.iter().flatten().flatten().for_each(|text| reply.bulk(text));
}

pub(super) fn shards(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let write = |reply: &mut Reply, slots: &SlotSet, nodes: &[Shown]| {
        let bounds: Vec<_> = slots.ranges().flat_map(|it| [*it.start(), *it.end()]).collect();
        reply.map(2);
        reply.bulk("slots");
        reply.array(bounds.len());
        bounds.into_iter().for_each(|slot| reply.count(slot));
        reply.bulk("nodes");
        reply.array(nodes.len());
        nodes.iter().for_each(|node| write_fields(reply, node, ctx.settings()));
    };
    if let Some(node) = lone_node(ctx) {
        reply.array(1);
        write(reply, &SlotSet::ALL, &[Shown::lone(ctx, node, &lone_endpoint(ctx))]);
        return Ok(());
    }
    view(ctx, |state, _| {
        let shards = state.bus.shards();
        reply.array(shards.len());
        shards.into_iter().for_each(|shard| write(reply, &shard.slots, &Shown::all(shard.nodes)));
    })
}

fn write_fields(reply: &mut Reply, node: &Shown, settings: &Settings) {
    let Endpoint { ip, hostname, port, tls_port } = node.endpoint;
    let ports = [("port", *port), ("tls-port", *tls_port)];
    let ports = ports.iter().filter(|(_, port)| *port != 0);
    let hostname = Some(["hostname", hostname]).filter(|[_, name]| !name.is_empty());
    reply.map(6 + ports.clone().count() + usize::from(hostname.is_some()));
    ["id", node.id].iter().for_each(|text| reply.bulk(text));
    for &(name, port) in ports {
        reply.bulk(name);
        reply.integer(port.into());
    }
    let names = ["ip", ip, "endpoint", preferred_host(node.endpoint, settings).unwrap_or_default()];
    names.iter().chain(hostname.iter().flatten()).for_each(|text| reply.bulk(text));
    let role = if node.is_primary { "master" } else { "replica" };
    ["role", role, "replication-offset"].iter().for_each(|text| reply.bulk(text));
    reply.integer(node.offset as i64);
    ["health", node.health].iter().for_each(|text| reply.bulk(text));
}

pub(super) fn nodes(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let uses_tls = uses_tls(ctx);
    let text = match lone_node(ctx) {
        Some(node) => describe_lone(ctx, node, uses_tls),
        None => view(ctx, |state, _| state.bus.describe_nodes(uses_tls))?,
    };
    reply.verbatim(b"txt", text.as_bytes());
    Ok(())
}

fn describe_lone(ctx: &Context, LoneNode { id, .. }: &LoneNode, uses_tls: bool) -> String {
    let (endpoint, settings) = (lone_endpoint(ctx), ctx.settings());
    let bus_port = match (settings.cluster_announce_bus_port, settings.cluster_port) {
        (0, 0) => u32::from(settings.port) + u32::from(BUS_PORT_OFFSET),
        (0, port) | (port, _) => port.into(),
    };
    let (Endpoint { ip, hostname, .. }, port) = (&endpoint, port_of(&endpoint, uses_tls));
    let comma = if hostname.is_empty() { "" } else { "," };
    let address = format!("{ip}:{port}@{bus_port}{comma}{hostname}");
    format!("{id} {address} myself,master - 0 0 0 connected 0-{}\n", ALL_SLOTS.end())
}

pub(super) fn myid(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    match lone_node(ctx) {
        Some(node) => reply.bulk(&node.id),
        None => reply.bulk(view(ctx, |state, _| state.bus.myself().id)?.as_str()),
    }
    Ok(())
}

pub(super) fn myshardid(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    match lone_node(ctx) {
        Some(node) => reply.bulk(&node.shard_id),
        None => reply.bulk(view(ctx, |state, _| state.bus.myself().shard_id)?.as_str()),
    }
    Ok(())
}

pub(super) fn links(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    if lone_node(ctx).is_some() {
        reply.array(0);
        return Ok(());
    }
    view(ctx, |state, _| {
        let links = state.bus.links();
        reply.array(links.len());
        for link in links {
            let unsent = state.links.unsent(link.link);
            reply.map(6);
            let direction = if link.is_outgoing { "to" } else { "from" };
            let fields = ["direction", direction, "node", link.node.as_str(), "create-time"];
            fields.iter().for_each(|text| reply.bulk(text));
            reply.integer(link.created as i64);
            reply.bulk("events");
            reply.bulk(if unsent > 0 { "rw" } else { "r" });
            for name in ["send-buffer-allocated", "send-buffer-used"] {
                reply.bulk(name);
                reply.count(unsent);
            }
        }
    })
}

pub(super) fn replicas(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let uses_tls = uses_tls(ctx);
    reply.bulks(match lone_node(ctx) {
        Some(node) => require_id(node, args[2]).map(|()| Vec::new())?,
        None => view(ctx, |state, _| state.bus.describe_replicas(args[2], uses_tls))?
            .map_err(|refusal| refusal.0)?,
    });
    Ok(())
}

pub(super) fn failure_reports(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(match lone_node(ctx) {
        Some(node) => require_id(node, args[2]).map(|()| 0)?,
        None => view(ctx, |state, now| state.bus.failure_reports(now, args[2]))?
            .map_err(|refusal| refusal.0)?,
    });
    Ok(())
}

fn require_id(node: &LoneNode, id: &[u8]) -> Outcome {
    (id == node.id.as_bytes()).then_some(()).ok_or_else(|| Error::join(&[b"ERR Unknown node ", id]))
}
