//! The cluster in INFO and in the metrics.

use slotwise_cluster_bus::MESSAGE_KINDS;
use slotwise_config::Settings;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{Context, Info, SLOTS, Server};

use crate::membership::{Membership, State};

fn link_memory(state: &State) -> usize {
    state.links.memory() + state.arrivals.size()
}

pub(crate) fn info(ctx: &Context, info: &mut Info) {
    let state = Membership::of(ctx.server()).map(|membership| membership.state.lock());
    let (links, memory) = state.map_or((0, 0), |state| (state.links.count(), link_memory(&state)));
    info.field("Clients", "cluster_connections", links);
    info.field("Memory", "mem_cluster_links", memory);
    info.field("Cluster", "cluster_enabled", u8::from(ctx.settings().in_cluster_mode()));
}

pub(crate) fn metrics(server: &Server, _: &Settings, metrics: &mut Metrics) {
    let (Some(membership), Some(map)) = (Membership::of(server), &server.shared().slots) else {
        return;
    };
    let state = membership.state.lock();
    let summary = state.bus.summary();
    metrics.set(Metric::ClusterLinks, state.links.count());
    metrics.set(Metric::ClusterLinkMemory, link_memory(&state));
    metrics.set(Metric::ClusterFileFailing, state.saves.is_failing);
    drop(state);

    metrics.set(Metric::ClusterUp, summary.is_up && map.is_up);
    metrics.set(Metric::ClusterEpoch, summary.current_epoch);
    metrics.set(Metric::ClusterSlotsServed, map.served.len());
    let well = summary.known_nodes.saturating_sub(summary.suspected_nodes + summary.failed_nodes);
    for (metric, label, count) in [
        (Metric::ClusterSlots, "ok", summary.slots_ok),
        (Metric::ClusterSlots, "suspected", summary.slots_suspected),
        (Metric::ClusterSlots, "failed", summary.slots_failed),
        (Metric::ClusterSlots, "unassigned", SLOTS - summary.slots_assigned()),
        (Metric::ClusterNodes, "ok", well),
        (Metric::ClusterNodes, "suspected", summary.suspected_nodes),
        (Metric::ClusterNodes, "failed", summary.failed_nodes),
        (Metric::ClusterOpenSlots, "importing", map.importing.len()),
        (Metric::ClusterOpenSlots, "migrating", map.migrating.len()),
    ] {
        metrics.set_for(metric, &[label], count);
    }
    let statistics = summary.statistics;
    for (index, kind) in MESSAGE_KINDS.into_iter().enumerate() {
        metrics.set_for(Metric::ClusterMessagesSent, &[kind], statistics.sent[index]);
        metrics.set_for(Metric::ClusterMessagesReceived, &[kind], statistics.received[index]);
    }
    metrics.set_for(Metric::ClusterLinksDropped, &["overflow"], statistics.overflowed_links);
    metrics.set_for(Metric::ClusterLinksDropped, &["refused"], statistics.refused_links);
    metrics.set(Metric::ClusterPromotions, statistics.promotions);
}
