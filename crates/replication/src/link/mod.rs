//! A replica's link to its primary. Each REPLICAOF starts a thread, which connects again and again
//! until the next REPLICAOF.
//!
//! A replica that cannot apply what it is sent has *diverged*. It gives up its history, which makes
//! the next attempt a full sync.
//!
//! - `network`, `connection`: the socket, with its timeouts.
//! - `handshake`: logging in, and asking for the stream.
//! - `full_sync`: loading the RDB of a full sync.
//! - `stream`, `batch`: applying the writes that follow.

mod batch;
mod connection;
mod full_sync;
mod handshake;
mod network;
mod stream;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, bail};
use connection::Connection;
use handshake::PsyncAnswer;
pub use network::{Network, Socket, Tcp};
use parking_lot::MutexGuard;
use slotwise_buffers::Bytes;
use slotwise_config::Primary;
use slotwise_dispatch::Shards;
use slotwise_engine::{Address, Client, Endpoints, GlobalContext, Peer};

use crate::state::ReplicationState;
use crate::{Handles, failover};

/// The pause between attempts to connect.
const RECONNECT: Backoff = Backoff::between(Duration::from_millis(50), Duration::from_secs(2));
/// The pause before a full sync after a divergence. Each full sync costs the primary a snapshot,
/// and the cause may still be there.
const RESYNC: Backoff = Backoff::between(Duration::from_millis(250), Duration::from_secs(60));

/// A pause that doubles each time, up to a limit.
struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    const fn between(shortest: Duration, longest: Duration) -> Self {
        Self { next: shortest, longest }
    }

    fn next_pause(&mut self) -> Duration {
        let longer = (2 * self.next).min(self.longest);
        std::mem::replace(&mut self.next, longer)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Disconnected,
    Connecting,
    Handshake,
    Syncing { size: Option<u64>, read: u64 },
    Online,
}

/// What the other threads know of the link.
pub(crate) struct State {
    /// The [number](slotwise_engine::ServerStatus::link) of the link that this state describes.
    pub(crate) number: Option<u64>,
    pub(crate) phase: Phase,
    pub(crate) heard_at: Instant,
    /// The client in whose name the stream is applied.
    pub(crate) client: Option<Arc<Client>>,
    /// The bytes that are being applied, and the offset at which they start.
    pub(crate) batch: (u64, Bytes),
    /// Whether the link is waiting to take a full sync after a divergence.
    pub(crate) is_backing_off: bool,
    /// How often the link has tried to connect since it was made or last went down.
    pub(crate) attempts: u64,
}

impl Default for State {
    fn default() -> Self {
        Self {
            number: None,
            phase: Phase::Disconnected,
            heard_at: Instant::now(),
            client: None,
            batch: Default::default(),
            is_backing_off: false,
            attempts: 0,
        }
    }
}

impl State {
    pub(crate) fn numbered(number: u64) -> Self {
        Self { number: Some(number), ..Self::default() }
    }

    pub(crate) fn received(&self) -> u64 {
        self.batch.0 + self.batch.1.len() as u64
    }
}

/// The primary has sent something that cannot be applied, and would send it again.
#[derive(Debug)]
struct Divergence(String);

impl fmt::Display for Divergence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Divergence {}

pub(crate) fn start(shards: &Shards, number: u64, primary: Primary) {
    let link = Link { shards: Handles::of(shards.server()).shards(), number, primary };
    if let Err(error) = thread::Builder::new().name("primary-link".into()).spawn(move || link.run())
    {
        tracing::warn!(%error, "Cannot start the link to the primary");
    }
}

struct Link {
    shards: Arc<Shards>,
    number: u64,
    primary: Primary,
}

const SUPERSEDED: &str = "the server has another role or primary now";

impl Link {
    fn run(&self) {
        let (mut reconnect, mut resync, mut last_error) = (RECONNECT, RESYNC, String::new());
        loop {
            let Err(error) = self.attempt();
            let Ok(uptime) = self.go_down(error.downcast_ref()) else {
                return;
            };
            if let Some(uptime) = uptime {
                (reconnect, last_error) = (RECONNECT, String::new());
                if uptime >= RESYNC.longest {
                    resync = RESYNC;
                }
            }
            let (primary, text) = (&self.primary, format!("{error:#}"));
            if error.is::<Divergence>() {
                let pause = resync.next_pause();
                let text = self.shards.server().settings().loggable(&text);
                tracing::warn!(%primary, ?pause, "The replica has diverged, and will take a full sync: {text}");
                thread::sleep(pause);
                continue;
            }
            if text != last_error {
                tracing::warn!(%primary, error = text, "The link to the primary is down");
                last_error = text;
            }
            thread::sleep(reconnect.next_pause());
        }
    }

    fn attempt(&self) -> Result<std::convert::Infallible> {
        let mut state = self.state()?;
        (state.link.phase, state.link.is_backing_off) = (Phase::Connecting, false);
        state.link.attempts += 1;
        state.sync_attempts += 1;
        drop(state);
        let (mut connection, endpoints) = Connection::connect(self)?;
        self.state()?.link.phase = Phase::Handshake;
        match self.shake_hands(&mut connection)? {
            PsyncAnswer::Continue { id } => {
                tracing::info!(primary = %self.primary, "Partial resynchronization accepted");
                let mut state = self.state()?;
                if let Some(id) = id.filter(|id| *id != state.history.id) {
                    state.history.rename(id);
                    state.drop_replicas(
                        &self.shards,
                        "it must learn the new replication ID",
                        |_| true,
                    );
                }
            }
            PsyncAnswer::FullResync(repl_position) => {
                self.take_full_sync(&mut connection, repl_position)?
            }
        }
        let client = self.go_up(endpoints)?;
        self.follow(connection, &client)
    }

    fn go_up(&self, endpoints: Endpoints) -> Result<Arc<Client>> {
        let client = self.with_shards(|ctx| {
            let (clients, mut state) = (&ctx.server().clients, ReplicationState::of(ctx.server()));
            if state.is_stopping() {
                return None;
            }
            let client =
                clients.add(Address { id: clients.new_id(), worker: 0 }, endpoints, ctx.now());
            client.link_to(Peer::Primary);
            (state.link.client, state.link.phase) = (Some(Arc::clone(&client)), Phase::Online);
            state.has_synced = true;
            if let Some(down_since) = state.link_changed_at.replace(Instant::now()) {
                state.downtime += down_since.elapsed();
            }
            ctx.change_status(|status| (status.is_link_up, status.has_backlog) = (true, true));
            Some(client)
        })?;
        client.ok_or_else(|| anyhow::anyhow!("the server is stopping"))
    }

    /// Marks the link as down. Returns how long the link has been up, if it was up.
    fn go_down(&self, divergence: Option<&Divergence>) -> Result<Option<Duration>> {
        let mut state = self.state()?;
        let was_up = std::mem::replace(&mut state.link.phase, Phase::Disconnected) == Phase::Online;
        let uptime = state.link_changed_at.filter(|_| was_up).map(|since| since.elapsed());
        state.link.batch = Default::default();
        if let Some(Divergence(reason)) = divergence {
            // The reason must stay one line of INFO.
            state.divergence = Some(reason.replace(char::is_control, " "));
            (state.history.has_diverged, state.divergences) = (true, state.divergences + 1);
            state.link.is_backing_off = true;
            state.forget(&self.shards);
        }
        if was_up {
            (state.link_changed_at, state.link.attempts) = (Some(Instant::now()), 0);
            drop(state);
            self.with_shards(|ctx| {
                crate::commands::disconnect_primary(ctx);
                ctx.change_status(|status| status.is_link_up = false);
            })?;
        }
        Ok(uptime)
    }

    /// Ends a failover, given the answer to a PSYNC that asked the primary to take over.
    fn end_failover(&self, refusal: Option<String>) -> Result<()> {
        self.with_shards(move |ctx| {
            if ReplicationState::of(ctx.server()).is_failover_in_progress() {
                match refusal {
                    Some(reason) => failover::abort_failover(ctx, &reason),
                    None => failover::end_failover(ctx),
                }
            }
        })
    }

    /// Locks the state. Fails once the effect log has reached a later link.
    fn state(&self) -> Result<MutexGuard<'_, ReplicationState>> {
        let state = ReplicationState::of(self.shards.server());
        if state.link.number != Some(self.number) {
            bail!(SUPERSEDED);
        }
        Ok(state)
    }

    /// Runs `job` with all shards held, unless the shards know of a later link.
    fn with_shards<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut GlobalContext) -> T + Send + 'static,
    ) -> Result<T> {
        let number = self.number;
        let outcome =
            self.shards.run_global(move |ctx| (ctx.status().link == number).then(|| job(ctx)));
        outcome.ok_or_else(|| anyhow::anyhow!(SUPERSEDED))
    }
}
