//! The server's one session of tracking, and the calls that count towards it.
//!
//! Each shard's tally has a lock of its own. A call takes those of its keys' shards, which it nearly
//! always holds, so shards do not wait for each other. A report takes one at a time, to copy a few
//! dozen keys. The session's lock comes before any tally's, and calls never take it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use parking_lot::{Mutex, MutexGuard};
use slotwise_config::MAX_SHARDS;
use slotwise_dispatch::Shards;
use slotwise_engine::{CallOrigin, CallProfile, Context, Error, Merge, Outcome, Reach, Server};
use tokio::sync::Notify;

use super::options::Options;
use super::tally::{Cost, Summary, Tally};

pub(super) struct Tracker {
    /// The running session, or else the latest, until RESET.
    session: Mutex<Option<Session>>,
    shards: [ShardState; MAX_SHARDS],
    /// Tells [`stop_when_due`] of a new session.
    started: Notify,
}

#[derive(Default)]
#[repr(align(128))]
struct ShardState {
    tally: Mutex<Stage>,
    /// The time that the tracking itself has taken.
    overhead_nanos: AtomicU64,
}

#[derive(Default)]
enum Stage {
    #[default]
    Empty,
    Counting(Box<Tally>),
    Stopped(Box<Tally>),
}

pub(super) struct Session {
    pub(super) options: Arc<Options>,
    /// Unix time.
    pub(super) start_time: Duration,
    began: Clocks,
    ended: Option<Clocks>,
}

#[derive(Clone, Copy)]
struct Clocks {
    wall: Instant,
    /// The whole process's CPU time, in microseconds.
    user: u64,
    system: u64,
}

/// A session's length by each clock, in milliseconds.
pub(super) struct Elapsed {
    pub(super) wall: u64,
    pub(super) user: u64,
    pub(super) system: u64,
}

impl Clocks {
    fn now() -> Self {
        let usage = getrusage(UsageWho::RUSAGE_SELF);
        let times =
            usage.map(|it| [it.user_time(), it.system_time()].map(|it| it.num_microseconds()));
        let [user, system] = times.unwrap_or_default().map(i64::unsigned_abs);
        Self { wall: Instant::now(), user, system }
    }
}

impl Session {
    pub(super) fn is_active(&self) -> bool {
        self.ended.is_none()
    }

    pub(super) fn elapsed(&self) -> Elapsed {
        let (began, ended) = (self.began, self.ended.unwrap_or_else(Clocks::now));
        Elapsed {
            wall: (ended.wall - began.wall).as_millis() as u64,
            user: ended.user.saturating_sub(began.user) / 1000,
            system: ended.system.saturating_sub(began.system) / 1000,
        }
    }

    fn deadline(&self) -> Option<Instant> {
        Some(self.began.wall + self.options.duration.filter(|_| self.is_active())?)
    }
}

impl Default for Tracker {
    fn default() -> Self {
        let shards = std::array::from_fn(|_| ShardState::default());
        Self { session: Mutex::default(), shards, started: Notify::new() }
    }
}

impl Tracker {
    pub(super) fn of(server: &Server) -> &Self {
        server.state()
    }

    pub(super) fn session(&self) -> MutexGuard<'_, Option<Session>> {
        self.session.lock()
    }

    /// As in Redis, a running session is reported before any fault in the `options`.
    pub(super) fn start(&self, ctx: &Context, options: Outcome<Options>) -> Outcome {
        let mut session = self.session();
        if session.as_ref().is_some_and(Session::is_active) {
            return Err(Error::new("ERR hotkey tracking session already in progress"));
        }
        let options = Arc::new(options?);
        for shard in &self.shards[..ctx.server().shard_count()] {
            shard.replace(Stage::Counting(Box::new(Tally::new(Arc::clone(&options), ctx.rng()))));
        }
        let start_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        *session = Some(Session { options, start_time, began: Clocks::now(), ended: None });
        ctx.server().set_profiling(true);
        self.started.notify_one();
        Ok(())
    }

    /// Whether a session was running, and has been stopped.
    pub(super) fn stop_if(&self, server: &Server, is_wanted: impl Fn(&Session) -> bool) -> bool {
        let mut session = self.session();
        let Some(session) = session.as_mut().filter(|it| it.is_active() && is_wanted(it)) else {
            return false;
        };
        server.set_profiling(false);
        // Calls that have begun are still being measured, and must not change the results.
        for shard in &self.shards {
            let mut stage = shard.tally.lock();
            if let Stage::Counting(tally) = std::mem::take(&mut *stage) {
                *stage = Stage::Stopped(tally);
            }
        }
        session.ended = Some(Clocks::now());
        true
    }

    pub(super) fn reset(&self) -> Outcome {
        let mut session = self.session();
        if session.as_ref().is_some_and(Session::is_active) {
            return Err(Error::new("ERR hotkey tracking session in progress, stop tracking first"));
        }
        self.shards.iter().for_each(|shard| _ = shard.replace(Stage::Empty));
        *session = None;
        Ok(())
    }

    pub(super) fn summary(&self, shards: Range<usize>) -> Summary {
        let mut summary = Summary::default();
        for shard in &self.shards[shards] {
            if let Stage::Counting(tally) | Stage::Stopped(tally) = &*shard.tally.lock() {
                tally.add_to(&mut summary);
            }
        }
        summary
    }

    pub(super) fn overhead(&self) -> Duration {
        Duration::from_nanos(self.shards.iter().map(|it| it.overhead_nanos.load(Relaxed)).sum())
    }
}

impl ShardState {
    /// Returns the earlier stage, so that it is freed outside the lock.
    fn replace(&self, stage: Stage) -> Stage {
        self.overhead_nanos.store(0, Relaxed);
        std::mem::replace(&mut self.tally.lock(), stage)
    }
}

/// Shares out a call's cost evenly among its keys. A call without keys counts nowhere.
pub(crate) fn record(server: &Server, call: &CallProfile) {
    let mut keys = 0;
    call.command.for_each_key(call.args, |_| keys += 1);
    if keys == 0 {
        return;
    }
    let (tracker, mut last_shard) = (Tracker::of(server), 0);
    let nanos = call.ended.saturating_sub(call.began);
    let mut rest = Cost { nanos, bytes: network_bytes(call, keys as usize) as u64 };
    call.command.for_each_key(call.args, |index| {
        // Dividing what is left loses no remainder.
        let share = Cost { nanos: rest.nanos / keys, bytes: rest.bytes / keys };
        rest = Cost { nanos: rest.nanos - share.nanos, bytes: rest.bytes - share.bytes };
        // A module in C finds its own keys, and may find more the second time.
        keys = (keys - 1).max(1);
        let key = call.args[index];
        last_shard = server.shard_of(key);
        if let Stage::Counting(tally) = &mut *tracker.shards[last_shard].tally.lock() {
            match call.origin {
                CallOrigin::Client | CallOrigin::Piece => tally.add(key, share),
                CallOrigin::Script => tally.add_from_script(key, share.nanos),
            }
        }
    });
    let overhead = server.platform.nanos().saturating_sub(call.ended);
    tracker.shards[last_shard].overhead_nanos.fetch_add(overhead, Relaxed);
}

/// The size of the request in RESP, and of the reply.
fn network_bytes(call: &CallProfile, keys: usize) -> usize {
    let header = |len: usize| "*0\r\n".len() + len.checked_ilog10().unwrap_or(0) as usize;
    let bulk = |arg: &&[u8]| header(arg.len()) + arg.len() + "\r\n".len();
    let operands: usize = call.args[1..].iter().map(bulk).sum();
    // Of a split command, only the first piece has the name, the headers, and a status or a sum.
    match (call.origin, call.command.reach) {
        (CallOrigin::Script, _) => 0,
        (CallOrigin::Client, _) => {
            header(call.args.len()) + bulk(&call.args[0]) + operands + call.reply_len
        }
        (CallOrigin::Piece, Reach::Split(Merge::Array)) => {
            operands + call.reply_len.saturating_sub(header(keys))
        }
        (CallOrigin::Piece, _) => operands,
    }
}

/// Ends each session when its DURATION has passed, even if no command comes.
pub(crate) async fn stop_when_due(shards: Arc<Shards>) {
    let (server, tracker) = (shards.server(), Tracker::of(shards.server()));
    loop {
        let deadline = tracker.session().as_ref().and_then(Session::deadline);
        match deadline {
            Some(due) => _ = tokio::time::timeout_at(due.into(), tracker.started.notified()).await,
            None => tracker.started.notified().await,
        }
        tracker
            .stop_if(server, |session| session.deadline().is_some_and(|due| due <= Instant::now()));
    }
}
