//! INFO, ROLE, and the same facts for metrics.

use std::fmt::Display;
use std::time::{Duration, Instant};

use slotwise_engine::{Args, Context, Info, Outcome, Primary, Server};
use slotwise_resp::Reply;

use crate::feed::{Follower, Stage};
use crate::hub::Hub;
use crate::link::Phase;

const NO_ID: &str = "0000000000000000000000000000000000000000";

pub struct Status {
    /// `None` on a primary.
    pub link: Option<Link>,
    /// The bytes of the stream that the data reflects.
    pub offset: u64,
    pub replicas: Vec<Replica>,
    pub syncs: Syncs,
    /// How often this server has diverged from a primary.
    pub divergences: u64,
}

/// A replica's link to its primary.
pub struct Link {
    pub is_up: bool,
    /// Whether it has been up, to this primary or an earlier one, and the data still follows from that.
    pub has_synced: bool,
    /// Whether it has met something that it cannot apply, and has had no full sync since.
    pub has_diverged: bool,
    /// The time since the primary was last heard from, or since it became the primary.
    pub silence: Duration,
}

pub struct Replica {
    /// Where it says that it listens.
    pub address: Primary,
    /// False until it has been sent its copy.
    pub is_online: bool,
    /// The latest offset that it has acknowledged.
    pub offset: u64,
    /// The seconds since it was last heard from.
    pub lag: u64,
}

/// How the requests of replicas have been met.
#[derive(Clone, Copy, Default)]
pub struct Syncs {
    pub full: u64,
    pub partial_ok: u64,
    pub partial_err: u64,
}

/// Needs no shard.
pub fn status(server: &Server) -> Status {
    let hub = Hub::of(server);
    let link = hub.settings.replicaof.as_ref().map(|_| Link {
        is_up: hub.link.phase == Phase::Following,
        has_synced: hub.has_synced && hub.history.backlog().is_some(),
        has_diverged: hub.divergence.is_some(),
        silence: hub.link.heard_at.elapsed(),
    });
    let replicas = connected(&hub).map(Replica::from).collect();
    Status {
        link,
        offset: hub.history.offset,
        replicas,
        syncs: hub.syncs,
        divergences: hub.divergences,
    }
}

fn connected(hub: &Hub) -> impl Iterator<Item = &Follower> {
    hub.followers.iter().filter(|follower| !follower.client.is_gone())
}

impl From<&Follower> for Replica {
    fn from(follower: &Follower) -> Self {
        Self {
            address: follower.address(),
            is_online: follower.is_online(),
            offset: follower.applied.unwrap_or(0),
            lag: if follower.is_online() { follower.lag() } else { 0 },
        }
    }
}

/// The shards know of a new link before the log has opened it.
fn phase(ctx: &Context, hub: &Hub) -> Phase {
    let condition = &ctx.settings().condition;
    match hub.link.phase {
        _ if hub.link.number != Some(condition.link) => Phase::Resting,
        Phase::Following if !condition.is_link_up => Phase::Resting,
        phase => phase,
    }
}

pub(crate) fn role(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let hub = Hub::of(ctx.server());
    if let Some(Primary { host, port }) = &ctx.settings().replicaof {
        let phase = phase(ctx, &hub);
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(host);
        reply.integer((*port).into());
        reply.bulk(match phase {
            Phase::Resting => "connect",
            Phase::Connecting => "connecting",
            Phase::Greeting => "handshake",
            Phase::Copying { .. } => "sync",
            Phase::Following => "connected",
        });
        reply.integer(if phase == Phase::Following { hub.history.offset as i64 } else { -1 });
    } else {
        let online = connected(&hub).filter(|follower| follower.is_online());
        let online: Vec<_> = online.map(Replica::from).collect();
        reply.array(3);
        reply.bulk("master");
        reply.integer(hub.history.offset as i64);
        reply.array(online.len());
        for Replica { address, offset, .. } in online {
            reply.bulks([address.host, address.port.to_string(), offset.to_string()]);
        }
    }
    Ok(())
}

pub(crate) fn offset(server: &Server) -> u64 {
    Hub::of(server).history.offset
}

pub(crate) fn reset(ctx: &Context) {
    let mut hub = Hub::of(ctx.server());
    (hub.syncs, hub.divergences) = (Syncs::default(), 0);
    (hub.bytes_sent, hub.bytes_received) = (0, 0);
}

pub(crate) fn info(ctx: &Context, info: &mut Info) {
    let (hub, settings) = (Hub::of(ctx.server()), ctx.settings());
    let mut field = |name: &str, value: &dyn Display| info.field("Replication", name, value);
    match &settings.replicaof {
        Some(primary) => report_link(ctx, &hub, primary, &mut field),
        None => field("role", &"master"),
    }
    field("connected_slaves", &connected(&hub).count());
    if settings.needs_replicas() {
        field("min_slaves_good_slaves", &settings.condition.good_replicas);
    }
    for (index, follower) in connected(&hub).enumerate() {
        let Replica { address: Primary { host, port }, offset, lag, .. } = follower.into();
        let state = match follower.stage {
            Stage::Waiting(_) | Stage::Chosen | Stage::Saving => "wait_bgsave",
            Stage::Receiving => "send_bulk",
            Stage::Loading | Stage::Following => "online",
        };
        let line = format!("ip={host},port={port},state={state},offset={offset},lag={lag}");
        field(&format!("slave{index}"), &line);
    }
    let (history, backlog) = (&hub.history, hub.history.backlog());
    let previous = history.previous.as_ref();
    field("master_failover_state", &hub.failover_state());
    field("master_replid", &history.id);
    field("master_replid2", &previous.map_or(NO_ID, |(id, _)| id));
    field("master_repl_offset", &history.offset);
    field("master_repl_generation", &history.generation());
    field("second_repl_offset", &previous.map_or(-1, |(_, end)| *end as i64 + 1));
    field("repl_backlog_active", &u8::from(backlog.is_some()));
    field("repl_backlog_size", &settings.repl_backlog_size);
    let first = backlog.map_or(0, |backlog| history.offset + 1 - backlog.len() as u64);
    field("repl_backlog_first_byte_offset", &first);
    field("repl_backlog_histlen", &backlog.map_or(0, |backlog| backlog.len()));

    info.field("Stats", "total_net_repl_input_bytes", hub.bytes_received);
    info.field("Stats", "total_net_repl_output_bytes", hub.bytes_sent);
    info.field("Stats", "sync_full", hub.syncs.full);
    info.field("Stats", "sync_partial_ok", hub.syncs.partial_ok);
    info.field("Stats", "sync_partial_err", hub.syncs.partial_err);
    info.field("Stats", "sync_divergences", hub.divergences);
    let backlog = backlog.map_or(0, |backlog| backlog.capacity());
    let unsent: usize = connected(&hub).map(|follower| follower.usage().memory).sum();
    info.field("Memory", "mem_not_counted_for_evict", unsent);
    info.field("Memory", "mem_replication_backlog", backlog);
    info.field("Memory", "mem_total_replication_buffers", backlog + unsent);
    info.field("Memory", "mem_clients_slaves", unsent);
}

fn report_link(
    ctx: &Context,
    hub: &Hub,
    primary: &Primary,
    field: &mut impl FnMut(&str, &dyn Display),
) {
    let (settings, link, phase) = (ctx.settings(), &hub.link, phase(ctx, hub));
    let is_up = phase == Phase::Following;
    let seconds = |since: Option<Instant>| since.map_or(-1, |at| at.elapsed().as_secs() as i64);
    field("role", &"slave");
    field("master_host", &primary.host);
    field("master_port", &primary.port);
    field("master_link_status", &if is_up { "up" } else { "down" });
    if let Some(reason) = &hub.divergence {
        field("master_link_error", reason);
    }
    field("master_last_io_seconds_ago", &seconds(is_up.then_some(link.heard_at)));
    field("master_sync_in_progress", &u8::from(matches!(phase, Phase::Copying { .. })));
    field("slave_read_repl_offset", &link.received().max(hub.history.offset));
    field("slave_repl_offset", &hub.history.offset);
    if let Phase::Copying { size, read } = phase {
        field("master_sync_total_bytes", &size.map_or(-1, |size| size as i64));
        field("master_sync_read_bytes", &read);
        field("master_sync_last_io_seconds_ago", &seconds(Some(link.heard_at)));
    }
    let name =
        if is_up { "master_link_up_since_seconds" } else { "master_link_down_since_seconds" };
    field(name, &seconds(hub.link_changed_at));
    // Sentinel must not promote data that is known to be wrong.
    field("slave_priority", &if hub.divergence.is_some() { 0 } else { settings.replica_priority });
    field("slave_read_only", &u8::from(settings.replica_read_only));
    field("replica_announced", &u8::from(settings.replica_announced));
}
