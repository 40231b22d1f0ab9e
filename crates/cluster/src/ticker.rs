//! Telling the bus what time it is, and what has become of the server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_replication::final_offset;

use crate::membership::Membership;

const INTERVAL: Duration = Duration::from_millis(25);
/// The interval during a manual failover, when clients are waiting.
const HURRIED_INTERVAL: Duration = Duration::from_millis(1);
/// How long a long script may keep a lost slot or role from taking effect on the other shards, before
/// all commands are refused.
const GRACE: Duration = Duration::from_millis(100);
const OVERRULED: &str = "CLUSTERDOWN The cluster is down";

pub(crate) async fn run(membership: Arc<Membership>) {
    let shards = membership.shards();
    let server = shards.server();
    let (mut shared, mut overruled_at, mut refusal) = (server.shared(), None, None);
    loop {
        if shared.epoch() != server.epoch() {
            shared = server.shared();
        }
        let (is_hurried, is_overruled) = membership.drive(|state, now| {
            state.refresh(now, server, &shared);
            if let Some((ticket, offset)) = state.wanted.take_paused(|| final_offset(server)) {
                state.bus.writes_paused(now, ticket, offset);
            }
            for link in state.links.close_overflowed(shared.settings.cluster_link_sendbuf_limit) {
                state.bus.overflowed(now, link);
            }
            state.bus.tick(now);
            let is_hurried = state.bus.is_catching_up() || state.wanted.awaits_offset();
            (is_hurried, state.wanted.is_overruled(&shared))
        });
        overruled_at = is_overruled.then(|| overruled_at.unwrap_or_else(Instant::now));
        let is_overdue = overruled_at.is_some_and(|since| since.elapsed() >= GRACE);
        refusal = is_overdue.then(|| refusal.unwrap_or_else(|| server.mark_busy(OVERRULED)));

        let interval = if is_hurried { HURRIED_INTERVAL } else { INTERVAL };
        _ = tokio::time::timeout(interval, membership.tick_due.notified()).await;
    }
}
