//! Putting the bus's decisions into force: the slot map, the role and a pause of writes, all at once.
//!
//! The bus never waits for a shard. It leaves what it wants here, and a job that holds all shards
//! installs the latest of that.

use std::sync::Arc;

use slotwise_cluster_bus::{Bus, NodeId};
use slotwise_config::{Primary, Settings};
use slotwise_engine::{GlobalContext, SharedState, SlotMap, SlotSet};
use slotwise_replication::{Handover, begin_handover, end_handover, follow};

use crate::membership::{Membership, State};

#[derive(Default)]
pub(crate) struct Wanted {
    map: SlotMap,
    primary: Option<(NodeId, Primary)>,
    /// The version of nodes.conf that a promotion waits for.
    barrier: u64,
    /// The slots whose keys are yet to be dropped.
    lost: SlotSet,
    /// The ticket of a manual failover's pause.
    pause: Option<u64>,
    installed: Installed,
    pub(crate) stage: Stage,
    is_due: bool,
    is_posted: bool,
}

#[derive(Default)]
struct Installed {
    primary: Option<NodeId>,
    shard: Option<NodeId>,
    pause: Option<u64>,
    /// Whether the bus has yet to hear that pause's offset.
    owes_offset: bool,
}

/// How far the start has come.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    BeforeLoading,
    /// The cluster counts as down until the stored keys have been compared with the slots.
    Loading,
    Serving,
}

/// What one job changes.
struct Step {
    map: SlotMap,
    /// The new primary with its ID, or none, and whether its data continues this node's.
    role: Option<(Option<(String, Primary)>, bool)>,
    /// Whether a pause begins or ends.
    pauses: Option<bool>,
    /// The slots whose keys are to go.
    lost: SlotSet,
}

impl Wanted {
    pub(crate) fn route(&mut self, map: SlotMap) {
        (self.map, self.is_due) = (map, true);
    }

    pub(crate) fn promote(&mut self, barrier: u64) {
        (self.primary, self.barrier, self.is_due) = (None, barrier, true);
    }

    pub(crate) fn follow(&mut self, id: NodeId, host: String, port: u16) {
        (self.primary, self.is_due) = (Some((id, Primary { host, port })), true);
    }

    pub(crate) fn lose(&mut self, slots: &SlotSet) {
        self.lost |= slots;
        self.is_due = true;
    }

    /// As [`lose`](Self::lose), from the next tick on.
    fn lose_later(&mut self, slots: &SlotSet) {
        self.lost |= slots;
    }

    pub(crate) fn pause(&mut self, ticket: Option<u64>) {
        (self.pause, self.is_due) = (ticket, true);
    }

    /// The primary that the server has been told to follow.
    pub(crate) fn followed(&self) -> Option<NodeId> {
        self.installed.primary
    }

    /// Takes up again what has had to wait, or what the settings have changed.
    pub(crate) fn reconsider(&mut self, bus: &Bus, settings: &Settings) {
        self.is_due |= !self.lost.is_empty() || self.has_other_role(bus, settings);
    }

    /// Whether a pause has been asked for, and the bus has not had its offset.
    pub(crate) fn awaits_offset(&self) -> bool {
        self.pause.is_some() && (self.installed.owes_offset || self.pause != self.installed.pause)
    }

    /// The ticket of the pause in force and its `final_offset`, once.
    pub(crate) fn take_paused(
        &mut self,
        final_offset: impl FnOnce() -> Option<u64>,
    ) -> Option<(u64, u64)> {
        let ticket = self.installed.pause.filter(|_| self.installed.owes_offset)?;
        let offset = final_offset()?;
        self.installed.owes_offset = false;
        Some((ticket, offset))
    }

    /// Whether the shards still take writes that this node has learnt it must not.
    pub(crate) fn is_overruled(&self, shared: &SharedState) -> bool {
        let takes_writes = |map: &&SlotMap| map.is_up && !shared.status.is_paused();
        shared.slots.as_deref().filter(takes_writes).is_some_and(|current| {
            let kept = if self.map.is_up { &self.map.served } else { &SlotSet::EMPTY };
            (&current.served - kept).iter().any(|slot| current.is_settled(slot))
        })
    }

    fn primary_address(&self, bus: &Bus, settings: &Settings) -> Option<Primary> {
        let (id, Primary { host, port }) = self.primary.as_ref()?;
        let known = bus.node(id.as_bytes()).map(|node| node.port(settings.tls_replication));
        Some(Primary { host: host.clone(), port: known.unwrap_or(*port) })
    }

    fn has_other_role(&self, bus: &Bus, settings: &Settings) -> bool {
        self.primary.as_ref().map(|(id, _)| *id) != self.installed.primary
            || self.primary_address(bus, settings) != settings.replicaof
    }
}

impl State {
    fn next_step(&mut self, shared: &SharedState) -> Option<Step> {
        let Self { wanted, bus, saves, .. } = self;
        let is_promotion = wanted.primary.is_none() && wanted.installed.primary.is_some();
        if !std::mem::take(&mut wanted.is_due) || is_promotion && !saves.has_synced(wanted.barrier)
        {
            return None;
        }
        // A load must end under the link that began it. No client's command runs meanwhile.
        let may_change_role = !shared.status.is_loading || wanted.stage == Stage::BeforeLoading;
        let role = may_change_role.then(|| {
            let shard = Some(bus.myself().shard_id);
            let is_same_shard = std::mem::replace(&mut wanted.installed.shard, shard) == shard;
            let has_changed = wanted.has_other_role(bus, &shared.settings);
            wanted.installed.primary = wanted.primary.as_ref().map(|(id, _)| *id);
            has_changed.then(|| {
                let id = wanted.installed.primary.map(|id| id.as_str().to_owned());
                (id.zip(wanted.primary_address(bus, &shared.settings)), is_same_shard)
            })
        });
        let pauses = (wanted.pause != wanted.installed.pause).then_some(wanted.pause.is_some());
        // The offset is not asked for until the pause has begun.
        wanted.installed.owes_offset &= pauses.is_none();
        wanted.installed.pause = wanted.pause;
        let lost = match shared.status.is_loading {
            true => SlotSet::EMPTY,
            false => {
                &std::mem::take(&mut wanted.lost) - &(&wanted.map.held() | &wanted.map.importing)
            }
        };
        let is_up = wanted.map.is_up && wanted.stage == Stage::Serving;
        Some(Step {
            map: SlotMap { is_up, ..wanted.map.clone() },
            role: role.flatten(),
            pauses,
            lost,
        })
    }
}

pub(crate) fn post_if_due(membership: &Arc<Membership>, wanted: &mut Wanted) {
    if wanted.is_due && !std::mem::replace(&mut wanted.is_posted, true) {
        let this = Arc::clone(membership);
        membership.shards().post_global(move |ctx| {
            this.state.lock().wanted.is_posted = false;
            install(ctx, &this);
        });
    }
}

/// Moves on to a later stage of the start.
pub(crate) fn enter(ctx: &mut GlobalContext, membership: &Membership, stage: Stage) {
    let mut state = membership.state.lock();
    (state.wanted.stage, state.wanted.is_due) = (stage, true);
    drop(state);
    install(ctx, membership);
}

pub(crate) fn install(ctx: &mut GlobalContext, membership: &Membership) {
    let Some(Step { map, role, pauses, mut lost }) =
        membership.state.lock().next_step(ctx.shared())
    else {
        return;
    };
    if let Some(old) = ctx.shared().slots.as_deref().filter(|old| old.replicated != map.replicated)
    {
        let left = &old.replicated - &map.held();
        lost.extend(left.iter().filter(|&slot| map.owner(slot).is_some()));
    }
    // Planning sees each change at once, and must never find a replica that serves slots. Blocked clients
    // are also redirected before a demotion would disconnect them.
    if let Some((None, is_same_shard)) = role {
        follow(ctx, None, is_same_shard);
        crate::migration::after_promotion(ctx, &map.served);
    }
    ctx.change_slots(map);
    if let Some((primary @ Some(_), is_same_shard)) = role {
        follow(ctx, primary, is_same_shard);
    }
    match pauses {
        Some(true) => {
            begin_handover(ctx, Handover::Role);
            membership.state.lock().wanted.installed.owes_offset = true;
        }
        Some(false) => end_handover(ctx, Handover::Role),
        None => {}
    }
    crate::migration::reconcile(ctx);
    match (lost.is_empty(), &ctx.settings().replicaof) {
        (true, _) => {}
        (false, None) => ctx.remove_slots(&lost),
        // The primary removes these keys. Should it fail first, its successor must go on.
        (false, Some(_)) => {
            membership.state.lock().wanted.lose_later(&(&lost & &ctx.slots_with_keys()))
        }
    }
    membership.tick_due.notify_one();
}
