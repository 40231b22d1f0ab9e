//! The thread that does whatever time makes due. It sleeps while the server has no backlog.

use std::io;
use std::sync::Weak;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use slotwise_dispatch::Shards;
use slotwise_engine::GlobalContext;

use crate::failover;
use crate::primary::{Stage, full_sync};
use crate::state::{ReplicationState, encode, is_source};

const INTERVAL: Duration = Duration::from_millis(100);
/// The interval while clients wait for a handover.
const HASTE: Duration = Duration::from_millis(2);
/// How often a follower that waits for its copy is shown that the link is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

struct Cron {
    pinged_at: Instant,
    kept_alive_at: Instant,
    /// When the backlog last had a use.
    needed_at: Instant,
}

pub(crate) fn start(shards: Weak<Shards>) -> io::Result<Thread> {
    let now = Instant::now();
    let mut cron = Cron { pinged_at: now, kept_alive_at: now, needed_at: now };
    let thread = thread::Builder::new().name("replication".into()).spawn(move || {
        while let Some(rest) = shards.upgrade().map(|shards| cron.round(&shards)) {
            match rest {
                Some(rest) => thread::park_timeout(rest),
                None => {
                    thread::park();
                    cron.needed_at = Instant::now();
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

impl Cron {
    /// Returns how long to rest, or `None` for until it is woken.
    fn round(&mut self, shards: &Shards) -> Option<Duration> {
        let server = shards.server();
        let mut state = ReplicationState::of(server);
        check_replicas(&mut state, shards);
        self.show_life(&mut state, shards);

        let job: Option<fn(&mut GlobalContext)> = if state.is_pause_step_due() {
            Some(failover::conclude)
        } else if state.is_full_sync_due() && slotwise_persist::full_sync::can_start(server) {
            Some(full_sync::start)
        } else if self.has_backlog_expired(&state) {
            Some(drop_backlog)
        } else {
            None
        };
        let rest = match state.holds_writes() {
            true => Some(HASTE),
            false => (state.shared.status.has_backlog || !state.handshakes.is_empty())
                .then_some(INTERVAL),
        };
        drop(state);
        if let Some(job) = job {
            shards.run_global(job);
        }
        rest
    }

    fn show_life(&mut self, state: &mut ReplicationState, shards: &Shards) {
        let period = Duration::from_secs(state.shared.settings.repl_ping_replica_period);
        // A handover needs an offset that stands still.
        let may_ping = is_source(&state.shared) && !state.holds_writes();
        if has_run(&mut self.pinged_at, period) && may_ping && !state.replicas.is_empty() {
            state.extend(shards, &encode(&["PING"]));
        }
        if has_run(&mut self.kept_alive_at, KEEP_ALIVE) {
            for replica in &mut state.replicas {
                if matches!(replica.stage, Stage::Waiting(_) | Stage::Saving) {
                    replica.send(shards, *b"\n");
                }
            }
        }
    }

    fn has_backlog_expired(&mut self, state: &ReplicationState) -> bool {
        let ttl = state.shared.settings.repl_backlog_ttl;
        if !state.replicas.is_empty() || !is_source(&state.shared) {
            self.needed_at = Instant::now();
        }
        ttl > 0 && has_run(&mut self.needed_at, Duration::from_secs(ttl))
    }
}

fn check_replicas(state: &mut ReplicationState, shards: &Shards) {
    let timeout = Duration::from_secs(state.shared.settings.repl_timeout);
    state.handshakes.retain(|_, handshake| !handshake.client.is_gone());
    state.drop_replicas(shards, "its connection has closed", |replica| replica.client.is_gone());
    state.drop_replicas(shards, "it has timed out", |replica| replica.has_timed_out(timeout));
    state.enforce_limits(shards);
    state.count_good_replicas(shards);
}

/// Writes are faster without one.
fn drop_backlog(ctx: &mut GlobalContext) {
    let state = ReplicationState::of(ctx.server());
    let is_unused =
        state.replicas.is_empty() && state.handshakes.is_empty() && !state.holds_writes();
    if is_unused && is_source(ctx.shared()) {
        tracing::info!("Dropping the replication backlog, since no replica has come");
        ctx.change_status(|status| status.has_backlog = false);
    }
}
