//! FAILOVER, and stopping: both hold writes back until replicas have all that were made.
//!
//! They can overlap, and either can be called off while the other goes on.

use std::time::{Duration, Instant};

use slotwise_dispatch::Cluster;
use slotwise_engine::{Args, Context, Error, Outcome, Primary, integer, keyword};
use slotwise_persist::Finale;
use slotwise_resp::Reply;

use crate::Surroundings;
use crate::commands::{change_primary, disconnect_primary, host_name};
use crate::feed::Follower;
use crate::hub::Hub;

#[derive(Default)]
pub(crate) struct Handover {
    failover: Option<Failover>,
    stop: Option<Stop>,
    /// There is one as long as there is either of those.
    pause: Option<Pause>,
}

enum Failover {
    WaitingForSync {
        target: Option<Primary>,
        is_forced: bool,
        deadline: Option<Instant>,
    },
    /// This is now a replica of the target, which has yet to agree.
    InProgress,
}

struct Stop {
    finale: Finale,
    deadline: Option<Instant>,
}

struct Pause {
    /// The epoch from which writes are held back.
    epoch: u64,
    /// How many writes there had been by then.
    changes: u64,
    /// Whether the log has reached that, so that the history has every write.
    is_still: bool,
}

fn deadline_in(patience: Duration) -> Option<Instant> {
    Instant::now().checked_add(patience)
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

impl Hub {
    pub(crate) fn holds_writes(&self) -> bool {
        self.handover.pause.is_some()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.handover.stop.is_some()
    }

    pub(crate) fn is_failing_over(&self) -> bool {
        self.handover.failover.is_some()
    }

    pub(crate) fn is_switching(&self) -> bool {
        matches!(self.handover.failover, Some(Failover::InProgress))
    }

    /// As INFO shows it.
    pub(crate) fn failover_state(&self) -> &'static str {
        match self.handover.failover {
            Some(Failover::WaitingForSync { .. }) => "waiting-for-sync",
            Some(Failover::InProgress) => "failover-in-progress",
            None => "no-failover",
        }
    }

    /// The log has reached new settings.
    pub(crate) fn note_standstill(&mut self, cluster: &Cluster) {
        if let Some(pause) = &mut self.handover.pause
            && !pause.is_still
            && pause.epoch <= self.settings.epoch()
        {
            pause.is_still = true;
            if !self.followers.iter().all(|follower| self.is_level(follower)) {
                self.request_acknowledgements(cluster);
            }
        }
    }

    /// Whether the history must stand still, so that replicas can reach its very end.
    pub(crate) fn is_still(&self) -> bool {
        self.handover.pause.as_ref().is_some_and(|pause| pause.is_still)
    }

    fn is_level(&self, follower: &Follower) -> bool {
        match follower.knows_offsets {
            true => follower.applied >= Some(self.history.offset),
            false => follower.usage().unsent_stream == 0,
        }
    }

    fn successor(&self, target: Option<&Primary>) -> Option<Primary> {
        let candidates = self.candidates().filter(|follower| self.is_level(follower));
        candidates
            .map(Follower::address)
            .find(|address| target.is_none_or(|target| is_same(target, address)))
    }

    fn candidates(&self) -> impl Iterator<Item = &Follower> {
        self.followers.iter().filter(|follower| follower.is_online() && follower.knows_offsets)
    }

    pub(crate) fn is_handover_due(&self) -> bool {
        self.is_still() && (self.is_stop_due() || self.is_failover_due())
    }

    fn is_stop_due(&self) -> bool {
        let mut online = self.followers.iter().filter(|follower| follower.is_online());
        self.handover.stop.as_ref().is_some_and(|stop| {
            has_passed(stop.deadline) || online.all(|follower| self.is_level(follower))
        })
    }

    fn is_failover_due(&self) -> bool {
        let Some(Failover::WaitingForSync { target, deadline, .. }) = &self.handover.failover
        else {
            return false;
        };
        has_passed(*deadline) || self.successor(target.as_ref()).is_some()
    }
}

pub(crate) fn is_same(one: &Primary, other: &Primary) -> bool {
    one.port == other.port && one.host.eq_ignore_ascii_case(&other.host)
}

fn hold_writes(ctx: &mut Context) {
    ctx.change_condition(|condition| condition.is_handing_over = true);
    // If writes were held already, that changed nothing, and so left no mark in the log.
    ctx.advance_epoch();
    let (epoch, changes) = (ctx.settings().epoch(), ctx.change_count());
    Hub::of(ctx.server()).handover.pause = Some(Pause { epoch, changes, is_still: false });
    Surroundings::of(ctx.server()).overseer.unpark();
}

/// Follows the end of a failover or a stop. Writes go on unless the other is still under way.
fn release_writes(ctx: &mut Context) {
    let mut hub = Hub::of(ctx.server());
    let is_held = hub.is_failing_over() || hub.is_stopping();
    hub.handover.pause.take_if(|_| !is_held);
    drop(hub);
    ctx.change_condition(|condition| condition.is_handing_over = is_held);
    // A client that sent SHUTDOWN learns whether the server stays up.
    ctx.retry_keyless();
}

/// Takes the next step of a handover that is due. All shards must be held.
pub(crate) fn conclude(ctx: &mut Context) {
    let mut hub = Hub::of(ctx.server());
    if !hub.is_handover_due() {
        return;
    }
    // A client that was blocked already can still be served, and the log may not have that yet.
    if hub.handover.pause.as_ref().is_some_and(|pause| pause.changes != ctx.change_count()) {
        drop(hub);
        return hold_writes(ctx);
    }
    let is_stop_due = hub.is_stop_due();
    if let Some(stop) = hub.handover.stop.take_if(|_| is_stop_due) {
        for follower in hub.followers.iter().filter(|follower| !hub.is_level(follower)) {
            tracing::warn!(replica = ?follower.name(), "Stopping with a replica that is behind");
        }
        let position = hub.history.stored_position();
        drop(hub);
        (stop.finale)(ctx, position);
        release_writes(ctx);
    } else if let Some(Failover::WaitingForSync { target, is_forced, .. }) =
        hub.handover.failover.replace(Failover::InProgress)
    {
        let successor = hub.successor(target.as_ref()).or(target.filter(|_| is_forced));
        drop(hub);
        match successor {
            Some(successor) => change_primary(ctx, Some(successor)),
            None => abort_failover(ctx, "no replica caught up in time"),
        }
    }
}

pub(crate) fn end_failover(ctx: &mut Context) {
    Hub::of(ctx.server()).handover.failover = None;
    release_writes(ctx);
}

pub(crate) fn abort_failover(ctx: &mut Context, reason: &str) {
    tracing::warn!("FAILOVER is called off, because {reason}");
    if ctx.settings().replicaof.is_some() {
        change_primary(ctx, None);
    }
    end_failover(ctx);
}

pub(crate) fn begin_stop(ctx: &mut Context, patience: Duration, finale: Finale) {
    disconnect_primary(ctx);
    Hub::of(ctx.server()).handover.stop = Some(Stop { finale, deadline: deadline_in(patience) });
    hold_writes(ctx);
}

pub(crate) fn abort_stop(ctx: &mut Context) -> bool {
    let was_stopping = Hub::of(ctx.server()).handover.stop.take().is_some();
    if was_stopping {
        tracing::info!("SHUTDOWN is called off");
        release_writes(ctx);
    }
    was_stopping
}

#[derive(Default)]
struct Request {
    target: Option<Primary>,
    is_forced: bool,
    patience: Option<Duration>,
}

impl Request {
    fn parse(mut args: Args) -> Outcome<Self> {
        let mut request = Self::default();
        while let [option, rest @ ..] = args {
            args = match (&*keyword(option), rest) {
                (b"TIMEOUT", [millis, rest @ ..]) if request.patience.is_none() => {
                    let millis = u64::try_from(integer(millis)?).ok().filter(|&millis| millis > 0);
                    let millis =
                        millis.ok_or(Error::new("ERR FAILOVER timeout must be greater than 0"))?;
                    request.patience = Some(Duration::from_millis(millis));
                    rest
                }
                (b"TO", [host, port, rest @ ..]) if request.target.is_none() => {
                    let address = host_name(host).zip(integer(port)?.try_into().ok());
                    let (host, port) = address.ok_or(NOT_A_REPLICA)?;
                    request.target = Some(Primary { host, port });
                    rest
                }
                (b"FORCE", rest) if !request.is_forced => {
                    request.is_forced = true;
                    rest
                }
                _ => return Err(Error::SYNTAX),
            };
        }
        Ok(request)
    }

    fn check(&self, ctx: &Context) -> Outcome {
        let hub = Hub::of(ctx.server());
        let is_target = |follower: &Follower| {
            self.target.as_ref().is_none_or(|target| is_same(target, &follower.address()))
        };
        Err(if hub.holds_writes() {
            Error::new("ERR FAILOVER already in progress.")
        } else if ctx.settings().replicaof.is_some() {
            Error::new("ERR FAILOVER is not valid when server is a replica.")
        } else if hub.followers.is_empty() {
            Error::new("ERR FAILOVER requires connected replicas.")
        } else if self.is_forced && (self.patience.is_none() || self.target.is_none()) {
            Error::new(
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP.",
            )
        } else if !hub.followers.iter().any(is_target) {
            NOT_A_REPLICA
        } else if self.target.is_some() && !hub.candidates().any(is_target) {
            Error::new("ERR FAILOVER target replica is not online.")
        } else {
            return Ok(());
        })
    }
}

const NOT_A_REPLICA: Error = Error::new("ERR FAILOVER target HOST and PORT is not a replica.");

pub(crate) fn failover(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if ctx.settings().cluster_enabled {
        return Err(Error::new("ERR FAILOVER not allowed in cluster mode."));
    }
    if matches!(args, [_, option] if &*keyword(option) == b"ABORT") {
        if !Hub::of(ctx.server()).is_failing_over() {
            return Err(Error::new("ERR No failover in progress."));
        }
        abort_failover(ctx, "a client has said so");
    } else {
        let request = Request::parse(&args[1..])?;
        request.check(ctx)?;
        let Request { target, is_forced, patience } = request;
        let deadline = patience.and_then(deadline_in);
        Hub::of(ctx.server()).handover.failover =
            Some(Failover::WaitingForSync { target, is_forced, deadline });
        hold_writes(ctx);
    }
    reply.ok();
    Ok(())
}
