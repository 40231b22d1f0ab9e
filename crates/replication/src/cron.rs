//! The replication cron: the thread for pings, timeouts, full syncs and failover steps. The thread
//! sleeps while the server has no backlog.

use std::io;
use std::sync::Weak;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use slotwise_dispatch::Shards;
use slotwise_engine::GlobalContext;

use crate::failover;
use crate::primary::{Stage, full_sync};
use crate::state::{ReplicationState, is_source};

const INTERVAL: Duration = Duration::from_millis(100);
/// The interval while writes are paused for FAILOVER or SHUTDOWN.
const PAUSED_INTERVAL: Duration = Duration::from_millis(2);
/// How often a replica that waits for its full sync is shown that the link is alive.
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
        while let Some(sleep) = shards.upgrade().map(|shards| cron.round(&shards)) {
            match sleep {
                Some(sleep) => thread::park_timeout(sleep),
                None => {
                    thread::park();
                    cron.needed_at = Instant::now();
                }
            }
        }
    })?;
    Ok(thread.thread().clone())
}

/// Whether `timer` has run for `period`. If so, the timer is restarted.
fn has_run(timer: &mut Instant, period: Duration) -> bool {
    let is_due = timer.elapsed() >= period;
    if is_due {
        *timer = Instant::now();
    }
    is_due
}

impl Cron {
    /// Returns how long to sleep, or `None` to sleep until the thread is woken.
    fn round(&mut self, shards: &Shards) -> Option<Duration> {
        let server = shards.server();
        let mut state = ReplicationState::of(server);
        check_replicas(&mut state, shards);
        self.ping_replicas(&mut state, shards);

        let job: Option<fn(&mut GlobalContext)> = if state.is_pause_step_due() {
            Some(failover::conclude)
        } else if state.is_full_sync_due() && slotwise_persist::full_sync::can_start(server) {
            Some(full_sync::start)
        } else if self.has_backlog_expired(&state) {
            Some(drop_backlog)
        } else {
            None
        };
        let sleep = match state.is_paused() {
            true => Some(PAUSED_INTERVAL),
            false => (state.shared.status.has_backlog || !state.handshakes.is_empty())
                .then_some(INTERVAL),
        };
        drop(state);
        if let Some(job) = job {
            shards.run_global(job);
        }
        sleep
    }

    fn ping_replicas(&mut self, state: &mut ReplicationState, shards: &Shards) {
        let period = Duration::from_secs(state.shared.settings.repl_ping_replica_period);
        // FAILOVER and SHUTDOWN need an offset that stands still.
        let may_ping = is_source(&state.shared) && !state.is_paused();
        if has_run(&mut self.pinged_at, period) && may_ping && !state.replicas.is_empty() {
            state.add_command(shards, &["PING"]);
        }
        if has_run(&mut self.kept_alive_at, KEEP_ALIVE) {
            for replica in &mut state.replicas {
                if matches!(replica.stage, Stage::Waiting(_) | Stage::Saving) {
                    replica.send(shards, "\n");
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

/// Drops a backlog that no replica uses, because writes are faster without a backlog.
fn drop_backlog(ctx: &mut GlobalContext) {
    let state = ReplicationState::of(ctx.server());
    let is_unused = state.replicas.is_empty() && state.handshakes.is_empty() && !state.is_paused();
    if is_unused && is_source(ctx.shared()) {
        tracing::info!("Dropping the replication backlog, since no replica has come");
        ctx.change_status(|status| status.has_backlog = false);
    }
}
