//! What a node of a cluster needs: changing its role, and pausing writes while another node takes over.

use std::time::Duration;

use slotwise_config::Primary;
use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Server};

use crate::Handles;
use crate::commands::change_primary;
use crate::failover::{pause_writes, unpause_writes};
use crate::link::Phase;
use crate::state::ReplicationState;

/// What a primary is handing to another node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handover {
    /// Its role, in a manual failover.
    Role,
    /// Some slots, at the end of an atomic migration.
    Slots,
}

/// Holds back writes, expiry, eviction and pings to replicas, until [`end_handover`].
pub fn begin_handover(ctx: &mut GlobalContext, kind: Handover) {
    ReplicationState::of(ctx.server()).write_pause.handovers[kind as usize] = true;
    pause_writes(ctx);
}

/// Writes go on, unless something else holds them back too.
pub fn end_handover(ctx: &mut GlobalContext, kind: Handover) {
    let mut state = ReplicationState::of(ctx.server());
    let had_begun = std::mem::take(&mut state.write_pause.handovers[kind as usize]);
    drop(state);
    if had_begun {
        unpause_writes(ctx);
    }
}

/// Stands for replayed writes, which a pause cannot hold back. No offset counts as final until this is
/// dropped. Make it first, and then check that writes are not paused.
pub struct WritesUnderWay<'a>(&'a Server);

impl<'a> WritesUnderWay<'a> {
    pub fn new(server: &'a Server) -> Self {
        ReplicationState::of(server).write_pause.under_way += 1;
        Self(server)
    }
}

impl Drop for WritesUnderWay<'_> {
    fn drop(&mut self) {
        let mut state = ReplicationState::of(self.0);
        state.write_pause.under_way -= 1;
        if state.is_paused() {
            Handles::of(self.0).cron.unpark();
        }
    }
}

/// The offset at which the stream stands during a handover, once the effect log has released every write.
pub fn final_offset(server: &Server) -> Option<u64> {
    let state = ReplicationState::of(server);
    state.is_offset_final().then_some(state.history.offset)
}

/// Whether every online replica has acknowledged `offset`. If not, they are asked to.
pub fn has_reached_replicas(shards: &Shards, offset: u64) -> bool {
    let mut state = ReplicationState::of(shards.server());
    let mut online =
        state.replicas.iter().filter(|it| it.is_online() && it.uses_psync && !it.client.is_gone());
    let has_reached = online.all(|replica| replica.applied >= Some(offset));
    if !has_reached && !state.is_paused() {
        state.request_acknowledgements(shards);
    }
    has_reached
}

/// Makes the server a replica of `primary`, which comes with its node ID, or a primary. The server must
/// not be loading. `is_same_shard` says whether the new primary's data continues the old one's.
pub fn follow(ctx: &mut GlobalContext, primary: Option<(String, Primary)>, is_same_shard: bool) {
    let (node_id, primary) = primary.unzip();
    let mut state = ReplicationState::of(ctx.server());
    state.has_synced &= is_same_shard;
    state.primary_node_id = node_id;
    drop(state);
    change_primary(ctx, primary);
}

/// How good a copy of its primary's data a replica has.
pub struct Replicated {
    pub offset: u64,
    /// The time since the primary was last heard from over a working link.
    pub age: Duration,
}

/// `None` on a primary, and on a replica that has not synced since it started or changed shards, is
/// loading, or has diverged.
pub fn replicated(server: &Server) -> Option<Replicated> {
    let state = ReplicationState::of(server);
    let is_sound = state.shared.settings.replicaof.is_some()
        && state.has_synced
        && state.history.backlog().is_some()
        && !state.shared.status.is_data_partial();
    let since = match state.link.phase {
        Phase::Online => Some(state.link.heard_at),
        _ => state.link_changed_at,
    };
    since
        .filter(|_| is_sound)
        .map(|since| Replicated { offset: state.history.offset, age: since.elapsed() })
}
