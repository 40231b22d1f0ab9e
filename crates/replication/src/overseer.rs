//! The thread that does whatever time makes due. It sleeps while the server has no backlog.

use std::io;
use std::sync::Weak;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use slotwise_dispatch::Cluster;
use slotwise_engine::Context;

use crate::feed::{Stage, transfer};
use crate::handover;
use crate::hub::{Hub, encode, is_source};

const INTERVAL: Duration = Duration::from_millis(100);
/// The interval while clients wait for a handover.
const HASTE: Duration = Duration::from_millis(2);
/// How often a follower that waits for its copy is shown that the link is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

struct Overseer {
    pinged_at: Instant,
    kept_alive_at: Instant,
    /// When the backlog last had a use.
    needed_at: Instant,
}

pub(crate) fn start(cluster: Weak<Cluster>) -> io::Result<Thread> {
    let now = Instant::now();
    let mut overseer = Overseer { pinged_at: now, kept_alive_at: now, needed_at: now };
    let thread = thread::Builder::new().name("replication".into()).spawn(move || {
        while let Some(rest) = cluster.upgrade().map(|cluster| overseer.round(&cluster)) {
            match rest {
                Some(rest) => thread::park_timeout(rest),
                None => {
                    thread::park();
                    overseer.needed_at = Instant::now();
                }
            }
        }
    })?;
    Ok(thread.thread().clone())
}

/// Restarts `timer` and says so, if it has run for `period`.
fn has_run(timer: &mut Instant, period: Duration) -> bool {
    let is_due = timer.elapsed() >= period;
    if is_due {
        *timer = Instant::now();
    }
    is_due
}

impl Overseer {
    /// Returns how long to rest, or `None` for until it is woken.
    fn round(&mut self, cluster: &Cluster) -> Option<Duration> {
        let server = cluster.server();
        let mut hub = Hub::of(server);
        tend_followers(&mut hub, cluster);
        self.show_life(&mut hub, cluster);

        let job: Option<fn(&mut Context)> = if hub.is_handover_due() {
            Some(handover::conclude)
        } else if hub.is_transfer_due() && slotwise_persist::transfer::can_start(server) {
            Some(transfer::start)
        } else if self.has_backlog_expired(&hub) {
            Some(drop_backlog)
        } else {
            None
        };
        let rest = match hub.holds_writes() {
            true => Some(HASTE),
            false => (hub.settings.condition.has_backlog || !hub.applicants.is_empty())
                .then_some(INTERVAL),
        };
        drop(hub);
        if let Some(job) = job {
            cluster.run(server.all_shards(), job);
        }
        rest
    }

    fn show_life(&mut self, hub: &mut Hub, cluster: &Cluster) {
        let period = Duration::from_secs(hub.settings.repl_ping_replica_period);
        // A handover needs an offset that stands still.
        let may_ping = is_source(&hub.settings) && !hub.holds_writes();
        if has_run(&mut self.pinged_at, period) && may_ping && !hub.followers.is_empty() {
            hub.extend(cluster, &encode(&["PING"]));
        }
        if has_run(&mut self.kept_alive_at, KEEP_ALIVE) {
            for follower in &mut hub.followers {
                if matches!(follower.stage, Stage::Waiting(_) | Stage::Saving) {
                    follower.send(cluster, *b"\n");
                }
            }
        }
    }

    fn has_backlog_expired(&mut self, hub: &Hub) -> bool {
        let ttl = hub.settings.repl_backlog_ttl;
        if !hub.followers.is_empty() || !is_source(&hub.settings) {
            self.needed_at = Instant::now();
        }
        ttl > 0 && has_run(&mut self.needed_at, Duration::from_secs(ttl))
    }
}

fn tend_followers(hub: &mut Hub, cluster: &Cluster) {
    let timeout = Duration::from_secs(hub.settings.repl_timeout);
    hub.applicants.retain(|_, applicant| !applicant.client.is_gone());
    hub.drop_followers(cluster, "its connection has closed", |follower| follower.client.is_gone());
    hub.drop_followers(cluster, "it has timed out", |follower| follower.has_timed_out(timeout));
    hub.enforce_limits(cluster);
    hub.review_followers(cluster);
}

/// Writes are faster without one.
fn drop_backlog(ctx: &mut Context) {
    let hub = Hub::of(ctx.server());
    let is_unused = hub.followers.is_empty() && hub.applicants.is_empty() && !hub.holds_writes();
    if is_unused && is_source(ctx.settings()) {
        tracing::info!("Dropping the replication backlog, since no replica has come");
        ctx.change_condition(|condition| condition.has_backlog = false);
    }
}
