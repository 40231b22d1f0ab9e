//! A member's state, under one lock, and how the bus's actions are carried out.
//!
//! The bus's thread, CLUSTER's handlers and the effect log all take the lock, so its holder waits for
//! no shard, socket or disk. An action only leaves work for whoever does those things.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Instant, SystemTime};

use parking_lot::{Condvar, Mutex};
use slotwise_cluster_bus::{Action, Bus, Level, Millis, Replication};
use slotwise_dispatch::Shards;
use slotwise_engine::{Error, GlobalContext, Outcome, Server, SharedState};
use tokio::sync::Notify;

use crate::emulated::LoneNode;
use crate::install::{self, Wanted};
use crate::links::{self, Links, Network};
use crate::nodes_file::NodesFileStore;
use crate::publications::Arrivals;
use crate::saving::{Saves, Writer};
use crate::settings::bus_config;

/// What the command family keeps in the [`Server`]. At most one of the two is set.
#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) member: OnceLock<Arc<Membership>>,
    pub(crate) emulated: OnceLock<LoneNode>,
}

pub(crate) struct Membership {
    pub(crate) state: Mutex<State>,
    pub(crate) shards: Weak<Shards>,
    pub(crate) network: Network,
    pub(crate) file: NodesFileStore,
    pub(crate) clock: Clock,
    /// Wakes the thread that saves nodes.conf.
    pub(crate) save_due: Condvar,
    /// Has the next tick come at once.
    pub(crate) tick_due: Notify,
}

pub(crate) struct State {
    pub(crate) bus: Bus,
    pub(crate) links: Links,
    pub(crate) saves: Saves,
    pub(crate) wanted: Wanted,
    pub(crate) arrivals: Arrivals,
    /// The epoch of the settings that the bus was last given.
    pub(crate) settings_epoch: u64,
}

/// Unix time that never goes back.
pub(crate) struct Clock {
    started: Instant,
    unix_start: Millis,
}

impl Clock {
    pub(crate) fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), unix_start: since_epoch.as_millis() as Millis }
    }

    pub(crate) fn now(&self) -> Millis {
        self.unix_start + self.started.elapsed().as_millis() as Millis
    }
}

impl Membership {
    /// `None` unless the server is a running member of a cluster.
    pub(crate) fn of(server: &Server) -> Option<&Arc<Self>> {
        server.state::<Cluster>().member.get()
    }

    pub(crate) fn required(server: &Server) -> Outcome<&Arc<Self>> {
        Self::of(server).ok_or(Error::new("ERR This instance has cluster support disabled"))
    }

    pub(crate) fn shards(&self) -> Arc<Shards> {
        self.shards.upgrade().expect("the shards own this state")
    }

    /// Runs `step`, and hands the work that follows from it to other threads.
    pub(crate) fn drive<T>(self: &Arc<Self>, step: impl FnOnce(&mut State, Millis) -> T) -> T {
        self.step(step, |state| {
            if state.saves.is_due() {
                self.save_due.notify_one();
            }
            install::post_if_due(self, &mut state.wanted);
        })
    }

    /// Runs an operation of the bus. Its changes are in nodes.conf and in force before this returns.
    /// The file is synced by then if `must_sync`, or if this node has a new epoch or role.
    pub(crate) fn operate<T>(
        ctx: &mut GlobalContext,
        must_sync: bool,
        operation: impl FnOnce(&mut Bus, Millis) -> slotwise_cluster_bus::Outcome<T>,
    ) -> Outcome<T> {
        let (server, this) = (ctx.server(), Self::required(ctx.server())?);
        install::install(ctx, this);
        let step = |state: &mut State, now| {
            state.refresh(now, server, ctx.shared());
            let standing = |bus: &Bus| (bus.myself().config_epoch, bus.myself().is_primary());
            let before = standing(&state.bus);
            (operation(&mut state.bus, now), standing(&state.bus) != before)
        };
        let (outcome, has_new_standing) = this.step(step, |_| {});
        let saved = this.save(Writer::Command { syncs: must_sync || has_new_standing });
        install::install(ctx, this);
        this.tick_due.notify_one();
        let value = outcome.map_err(|refusal| Error::from(refusal.0))?;
        saved.map_err(|error| format!("ERR error saving the cluster node config: {error}"))?;
        Ok(value)
    }

    fn step<T>(
        self: &Arc<Self>,
        step: impl FnOnce(&mut State, Millis) -> T,
        finish: impl FnOnce(&mut State),
    ) -> T {
        let mut state = self.state.lock();
        let outcome = step(&mut state, self.clock.now());
        let lines = self.carry_out(&mut state);
        finish(&mut state);
        drop(state);
        for (level, text) in lines {
            match level {
                Level::Debug => tracing::debug!("{text}"),
                Level::Notice => tracing::info!("{text}"),
                Level::Warning => tracing::warn!("{text}"),
            }
        }
        outcome
    }

    /// Returns the lines for the log, which may be slow to write.
    fn carry_out(self: &Arc<Self>, state: &mut State) -> Vec<(Level, String)> {
        let State { bus, links, saves, wanted, arrivals, .. } = state;
        let mut lines = Vec::new();
        for action in bus.take_actions() {
            match action {
                Action::Save { text, sync } => saves.add(text, sync),
                Action::Connect { link, host, port } => links::open(self, links, link, host, port),
                Action::Send { link, frame } => links.send(link, frame, saves.barrier()),
                Action::Close { link } => links.close(link),
                Action::Deliver { channel, message, is_sharded } => {
                    arrivals.add(self, is_sharded, channel, message)
                }
                Action::Log { level, text } => lines.push((level, text)),
                Action::BecomePrimary => wanted.promote(saves.barrier()),
                Action::Route(map) => wanted.route(*map),
                Action::Follow { primary, host, port } => wanted.follow(primary, host, port),
                Action::LostSlots(slots) => wanted.lose(&slots),
                Action::PauseWrites { ticket, .. } => wanted.pause(Some(ticket)),
                Action::ResumeWrites => wanted.pause(None),
            }
        }
        lines
    }
}

impl State {
    /// Tells the bus the settings, and how far replication is.
    pub(crate) fn refresh(&mut self, now: Millis, server: &Server, shared: &SharedState) {
        if self.settings_epoch < shared.epoch() {
            self.settings_epoch = shared.epoch();
            self.bus.configure(now, bus_config(&shared.settings, shared.status.is_data_partial()));
            self.wanted.reconsider(&self.bus, &shared.settings);
        }
        let primary = self.wanted.followed();
        let (offset, silent_for) = match (primary, slotwise_replication::replicated(server)) {
            (None, _) => (slotwise_replication::offset(server), None),
            (Some(_), Some(copy)) => (copy.offset, Some(copy.age.as_millis() as Millis)),
            (Some(_), None) => (0, None),
        };
        self.bus.set_replication(now, Replication { primary, offset, silent_for });
    }
}
