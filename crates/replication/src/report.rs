//! INFO, ROLE, and the same facts for metrics.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use slotwise_config::Primary;
use slotwise_engine::{Args, Context, Info, InfoValue, Outcome, Server};
use slotwise_resp::Reply;

use crate::link::Phase;
use crate::primary::{Replica, Stage};
use crate::state::ReplicationState;

const NO_ID: &str = "0000000000000000000000000000000000000000";

pub struct Status {
    /// `None` on a primary.
    pub link: Option<LinkStatus>,
    /// The bytes of the stream that the data reflects.
    pub offset: u64,
    pub replicas: Vec<ReplicaStatus>,
    pub syncs: Syncs,
    /// How often this server has diverged from a primary.
    pub divergences: u64,
}

/// A replica's link to its primary.
pub struct LinkStatus {
    pub is_up: bool,
    /// Whether a link has been up, to this primary or an earlier one, and the data still follows
    /// from that link's stream.
    pub has_synced: bool,
    /// Whether the replica has met something that it cannot apply, and has had no full sync since.
    pub has_diverged: bool,
    /// The time since the primary was last heard from, or since it became the primary.
    pub silence: Duration,
}

pub struct ReplicaStatus {
    /// Where the replica says that it listens.
    pub address: Primary,
    /// False until the replica has been sent its RDB.
    pub is_online: bool,
    /// The latest offset that the replica has acknowledged.
    pub offset: u64,
    /// The seconds since the replica was last heard from.
    pub lag: u64,
}

/// How many full syncs and partial resyncs replicas have been given or refused.
#[derive(Clone, Copy, Default)]
pub struct Syncs {
    pub full: u64,
    pub partial_ok: u64,
    pub(crate) partial_err: u64,
}

/// The status of replication. This needs no shard.
pub fn status(server: &Server) -> Status {
    let state = ReplicationState::of(server);
    let link = state.shared.settings.replicaof.as_ref().map(|_| LinkStatus {
        is_up: state.link.phase == Phase::Online,
        has_synced: state.has_synced && state.history.backlog().is_some(),
        has_diverged: state.divergence.is_some(),
        silence: state.link.heard_at.elapsed(),
    });
    let replicas = connected(&state).map(ReplicaStatus::from).collect();
    Status {
        link,
        offset: state.history.offset,
        replicas,
        syncs: state.syncs,
        divergences: state.divergences,
    }
}

fn connected(state: &ReplicationState) -> impl Iterator<Item = &Replica> {
    state.replicas.iter().filter(|replica| !replica.client.is_gone())
}

impl From<&Replica> for ReplicaStatus {
    fn from(replica: &Replica) -> Self {
        Self {
            address: replica.address(),
            is_online: replica.is_online(),
            offset: replica.applied.unwrap_or(0),
            lag: if replica.is_online() { replica.lag() } else { 0 },
        }
    }
}

/// The shards know of a new link before the effect log reaches the change that opens the link.
fn phase(ctx: &Context, state: &ReplicationState) -> Phase {
    let status = ctx.status();
    match state.link.phase {
        _ if state.link.number != Some(status.link) => Phase::Disconnected,
        Phase::Online if !status.is_link_up => Phase::Disconnected,
        phase => phase,
    }
}

pub(crate) fn role(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let state = ReplicationState::of(ctx.server());
    if let Some(Primary { host, port }) = &ctx.settings().replicaof {
        let phase = phase(ctx, &state);
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(host);
        reply.integer((*port).into());
        reply.bulk(match phase {
            Phase::Disconnected => "connect",
            Phase::Connecting => "connecting",
            Phase::Handshake => "handshake",
            Phase::Syncing { .. } => "sync",
            Phase::Online => "connected",
        });
        reply.integer(if phase == Phase::Online { state.history.offset as i64 } else { -1 });
    } else {
        let online = connected(&state).filter(|replica| replica.is_online());
        let online: Vec<_> = online.map(ReplicaStatus::from).collect();
        reply.array(3);
        reply.bulk("master");
        reply.integer(state.history.offset as i64);
        reply.array(online.len());
        for ReplicaStatus { address, offset, .. } in online {
            reply.bulks([address.host, address.port.to_string(), offset.to_string()]);
        }
    }
    Ok(())
}

/// The bytes of the stream that the data reflects. This needs no shard.
pub fn offset(server: &Server) -> u64 {
    ReplicationState::of(server).history.offset
}

pub(crate) fn reset(ctx: &Context) {
    let mut state = ReplicationState::of(ctx.server());
    (state.syncs, state.divergences) = (Syncs::default(), 0);
    state.traffic_at_reset = traffic(ctx.server());
}

/// The bytes received and sent since the start.
fn traffic(server: &Server) -> [u64; 2] {
    let traffic = server.replication_traffic();
    [&traffic.received, &traffic.sent].map(|bytes| bytes.load(Relaxed))
}

pub(crate) fn info(ctx: &Context, info: &mut Info) {
    let (state, settings) = (ReplicationState::of(ctx.server()), ctx.settings());
    let mut field = |name: &str, value: &dyn InfoValue| info.field("Replication", name, value);
    match &settings.replicaof {
        Some(primary) => report_link(ctx, &state, primary, &mut field),
        None => field("role", &"master"),
    }
    field("connected_slaves", &connected(&state).count());
    if settings.needs_replicas() {
        field("min_slaves_good_slaves", &ctx.status().good_replicas);
    }
    for (index, replica) in connected(&state).enumerate() {
        let ReplicaStatus { address: Primary { host, port }, offset, lag, .. } = replica.into();
        let state = match replica.stage {
            Stage::Waiting(_) | Stage::Chosen | Stage::Saving => "wait_bgsave",
            Stage::Receiving => "send_bulk",
            Stage::Loading | Stage::Online => "online",
        };
        let line = format!("ip={host},port={port},state={state},offset={offset},lag={lag}");
        field(&format!("slave{index}"), &line);
    }
    let (history, backlog) = (&state.history, state.history.backlog());
    let previous = history.previous.as_ref();
    field("master_failover_state", &state.failover_state());
    field("master_replid", &&*history.id);
    field("master_replid2", &previous.map_or(NO_ID, |(id, _)| id));
    field("master_repl_offset", &history.offset);
    field("master_repl_generation", &history.generation());
    field("second_repl_offset", &previous.map_or(-1, |(_, end)| *end as i64 + 1));
    field("repl_backlog_active", &u8::from(backlog.is_some()));
    field("repl_backlog_size", &settings.repl_backlog_size);
    field("repl_backlog_first_byte_offset", &backlog.map_or(0, |backlog| backlog.start() + 1));
    field("repl_backlog_histlen", &backlog.map_or(0, |backlog| history.offset - backlog.start()));

    let ([received, sent], at_reset) = (traffic(ctx.server()), state.traffic_at_reset);
    info.field("Stats", "total_net_repl_input_bytes", received - at_reset[0]);
    info.field("Stats", "total_net_repl_output_bytes", sent - at_reset[1]);
    info.field("Stats", "sync_full", state.syncs.full);
    info.field("Stats", "sync_partial_ok", state.syncs.partial_ok);
    info.field("Stats", "sync_partial_err", state.syncs.partial_err);
    info.field("Stats", "sync_divergences", state.divergences);
    let (total, counted) = backlog.map_or((0, 0), |backlog| (backlog.memory(), backlog.counted()));
    let for_replicas = if state.replicas.is_empty() { 0 } else { total - counted };
    info.field("Memory", "mem_replication_backlog", total - for_replicas);
    info.field("Memory", "mem_total_replication_buffers", total);
    info.field("Memory", "mem_clients_slaves", for_replicas);
    // During a full sync the stream waits on the primary, so the replica has no buffer for it.
    info.field("Memory", "mem_replica_full_sync_buffer", 0);
}

fn report_link(
    ctx: &Context,
    state: &ReplicationState,
    primary: &Primary,
    field: &mut impl FnMut(&str, &dyn InfoValue),
) {
    let (settings, link, phase) = (ctx.settings(), &state.link, phase(ctx, state));
    let is_up = phase == Phase::Online;
    let seconds = |since: Option<Instant>| since.map_or(-1, |at| at.elapsed().as_secs() as i64);
    field("role", &"slave");
    field("master_host", &primary.host);
    field("master_port", &primary.port);
    field("master_link_status", &if is_up { "up" } else { "down" });
    if let Some(reason) = &state.divergence {
        field("master_link_error", reason);
    }
    field("master_last_io_seconds_ago", &seconds(is_up.then_some(link.heard_at)));
    field("master_sync_in_progress", &u8::from(matches!(phase, Phase::Syncing { .. })));
    field("slave_read_repl_offset", &link.received().max(state.history.offset));
    field("slave_repl_offset", &state.history.offset);
    field("replica_full_sync_buffer_size", &0);
    field("replica_full_sync_buffer_peak", &0);
    field("master_current_sync_attempts", &link.attempts);
    field("master_total_sync_attempts", &state.sync_attempts);
    if let Phase::Syncing { size, read } = phase {
        field("master_sync_total_bytes", &size.map_or(-1, |size| size as i64));
        field("master_sync_read_bytes", &read);
        if let Some(size) = size {
            let percent = 100.0 * read.min(size) as f64 / size.max(1) as f64;
            field("master_sync_left_bytes", &size.saturating_sub(read));
            field("master_sync_perc", &format_args!("{percent:.2}"));
        }
        field("master_sync_last_io_seconds_ago", &seconds(Some(link.heard_at)));
    }
    let name =
        if is_up { "master_link_up_since_seconds" } else { "master_link_down_since_seconds" };
    field(name, &seconds(state.link_changed_at));
    let down_for = state.link_changed_at.filter(|_| !is_up).map(|since| since.elapsed());
    field("total_disconnect_time_sec", &(state.downtime + down_for.unwrap_or_default()).as_secs());
    // Sentinel must not promote data that is known to be wrong.
    field(
        "slave_priority",
        &if state.divergence.is_some() { 0 } else { settings.replica_priority },
    );
    field("slave_read_only", &u8::from(settings.replica_read_only));
    field("replica_announced", &u8::from(settings.replica_announced));
}
