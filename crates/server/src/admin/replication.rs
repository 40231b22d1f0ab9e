//! The series of replication.

use std::collections::BTreeMap;

use slotwise_engine::metrics::{Metric, Metrics, label};
use slotwise_replication::Status;

pub(super) fn report(status: &Status, metrics: &mut Metrics) {
    metrics.set(Metric::IsReplica, status.link.is_some());
    metrics.set(Metric::ReplicationOffset, status.offset);
    if let Some(link) = &status.link {
        metrics.set(Metric::LinkUp, link.is_up);
        metrics.set(Metric::LinkSilence, link.silence);
    }
    metrics.set(Metric::Divergences, status.divergences);
    metrics.set_for(Metric::Syncs, &["full"], status.syncs.full);
    metrics.set_for(Metric::Syncs, &["partial"], status.syncs.partial_ok);

    let (online, syncing): (Vec<_>, Vec<_>) =
        status.replicas.iter().partition(|replica| replica.is_online);
    metrics.set_for(Metric::Replicas, &["online"], online.len());
    metrics.set_for(Metric::Replicas, &["syncing"], syncing.len());
    // Replicas choose their addresses. Where two have the same, the series has the worse figures.
    let mut by_address = BTreeMap::new();
    for replica in online {
        let address =
            format!("{}:{}", label(replica.address.host.as_bytes()), replica.address.port);
        let (lag, silence) = by_address.entry(address).or_insert((0, 0));
        *lag = status.offset.saturating_sub(replica.offset).max(*lag);
        *silence = replica.lag.max(*silence);
    }
    for (address, (lag, silence)) in by_address {
        metrics.set_for(Metric::ReplicaLag, &[&address], lag);
        metrics.set_for(Metric::ReplicaSilence, &[&address], silence);
    }
}
