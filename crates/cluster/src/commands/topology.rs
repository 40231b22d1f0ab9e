//! The one node, in each of the forms that clients ask for.

use std::net::SocketAddr;

use slotwise_config::EndpointType;
use slotwise_resp::Reply;

use slotwise_engine::SLOTS;
use slotwise_engine::{Args, Context, Error, Outcome};

const LAST_SLOT: usize = SLOTS - 1;
/// Unless it is set, a node's bus port is this far above its port for clients.
const BUS_PORT_OFFSET: u32 = 10_000;

/// How the caller is told to reach this node.
struct Node<'a> {
    id: &'a str,
    ip: String,
    hostname: &'a str,
    preferred: EndpointType,
    tcp_port: u16,
    tls_port: u16,
    /// Whichever of those two suits the caller.
    port: u16,
}

impl<'a> Node<'a> {
    fn of(ctx: &'a Context) -> Self {
        let settings = ctx.settings();
        let client = ctx.server().clients.get(ctx.caller().address.id);
        let reached = client.and_then(|client| client.endpoints.local.parse::<SocketAddr>().ok());
        let ip = match (&*settings.cluster_announce_ip, reached) {
            ("", Some(address)) => address.ip().to_canonical().to_string(),
            (announced, _) => announced.to_owned(),
        };
        let choose = |announced, actual| if announced == 0 { actual } else { announced };
        let tcp_port = choose(settings.cluster_announce_port, settings.port);
        let tls_port = choose(settings.cluster_announce_tls_port, settings.tls_port);
        let uses_tls = reached.is_some_and(|address| address.port() == settings.tls_port);
        Self {
            id: &ctx.shared().node_ids.node,
            ip,
            hostname: &settings.cluster_announce_hostname,
            preferred: settings.cluster_preferred_endpoint_type,
            tcp_port,
            tls_port,
            port: if uses_tls { tls_port } else { tcp_port },
        }
    }

    /// `None` tells a client to go on using the host that it knows.
    fn endpoint(&self) -> Option<&str> {
        match self.preferred {
            EndpointType::Ip => Some(&self.ip),
            EndpointType::Hostname if self.hostname.is_empty() => Some("?"),
            EndpointType::Hostname => Some(self.hostname),
            EndpointType::Unknown => None,
        }
    }
}

pub(super) fn info(_: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let counts = [
        ("cluster_slots_assigned", SLOTS),
        ("cluster_slots_ok", SLOTS),
        ("cluster_slots_pfail", 0),
        ("cluster_slots_fail", 0),
        ("cluster_known_nodes", 1),
        ("cluster_size", 1),
        ("cluster_current_epoch", 0),
        ("cluster_my_epoch", 0),
        ("cluster_stats_messages_sent", 0),
        ("cluster_stats_messages_received", 0),
        ("total_cluster_links_buffer_limit_exceeded", 0),
    ];
    let lines = counts.map(|(name, count)| format!("{name}:{count}\r\n")).concat();
    reply.verbatim(b"txt", format!("cluster_state:ok\r\n{lines}").as_bytes());
    Ok(())
}

pub(super) fn slots(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let node = Node::of(ctx);
    reply.array(1);
    reply.array(3);
    reply.count(0);
    reply.count(LAST_SLOT);
    reply.array(4);
    reply.bulk_or_null(node.endpoint());
    reply.integer(node.port.into());
    reply.bulk(node.id);
    let has_other_name = node.preferred != EndpointType::Hostname && !node.hostname.is_empty();
    let others = [
        (node.preferred != EndpointType::Ip).then_some(["ip", &node.ip]),
        has_other_name.then_some(["hostname", node.hostname]),
    ];
    reply.map(others.iter().flatten().count());
    others.iter().flatten().flatten().for_each(|text| reply.bulk(text));
    Ok(())
}

pub(super) fn shards(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let node = Node::of(ctx);
    reply.array(1);
    reply.map(2);
    reply.bulk("slots");
    reply.array(2);
    reply.count(0);
    reply.count(LAST_SLOT);
    reply.bulk("nodes");
    reply.array(1);

    let ports = [("port", node.tcp_port), ("tls-port", node.tls_port)];
    let ports = ports.iter().filter(|(_, port)| *port != 0);
    let hostname = Some(["hostname", node.hostname]).filter(|[_, name]| !name.is_empty());
    reply.map(6 + ports.clone().count() + usize::from(hostname.is_some()));
    ["id", node.id].iter().for_each(|text| reply.bulk(text));
    for &(name, port) in ports {
        reply.bulk(name);
        reply.integer(port.into());
    }
    let names = ["ip", &node.ip, "endpoint", node.endpoint().unwrap_or_default()];
    names.iter().chain(hostname.iter().flatten()).for_each(|text| reply.bulk(text));
    ["role", "master", "replication-offset"].iter().for_each(|text| reply.bulk(text));
    let offset =
        ctx.server().commands().families.iter().find_map(|family| family.replication_offset);
    reply.integer(offset.map_or(0, |offset| offset(ctx.server()) as i64));
    ["health", "online"].iter().for_each(|text| reply.bulk(text));
    Ok(())
}

pub(super) fn nodes(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (Node { id, ip, hostname, port, .. }, settings) = (Node::of(ctx), ctx.settings());
    let bus_port = match (settings.cluster_announce_bus_port, settings.cluster_port) {
        (0, 0) => u32::from(settings.port) + BUS_PORT_OFFSET,
        (0, port) | (port, _) => port.into(),
    };
    let comma = if hostname.is_empty() { "" } else { "," };
    let address = format!("{ip}:{port}@{bus_port}{comma}{hostname}");
    let line = format!("{id} {address} myself,master - 0 0 0 connected 0-{LAST_SLOT}\n");
    reply.verbatim(b"txt", line.as_bytes());
    Ok(())
}

pub(super) fn myid(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(&ctx.shared().node_ids.node);
    Ok(())
}

pub(super) fn myshardid(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(&ctx.shared().node_ids.shard);
    Ok(())
}

pub(super) fn links(_: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.array(0);
    Ok(())
}

pub(super) fn replicas(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    check_node(ctx, args[2]).map(|()| reply.array(0))
}

pub(super) fn failure_reports(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    check_node(ctx, args[2]).map(|()| reply.count(0))
}

fn check_node(ctx: &Context, id: &[u8]) -> Outcome {
    let is_known = id == ctx.shared().node_ids.node.as_bytes();
    is_known.then_some(()).ok_or_else(|| Error::join(&[b"ERR Unknown node ", id]))
}
