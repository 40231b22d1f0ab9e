//! FAILOVER and SHUTDOWN: both pause writes until the replicas have caught up.
//!
//! The two can overlap, and either can be called off while the other goes on.

use std::time::{Duration, Instant};

use slotwise_config::Primary;
use slotwise_dispatch::Shards;
use slotwise_engine::{Args, Context, Error, GlobalContext, Outcome, integer, keyword};
use slotwise_persist::FinishShutdown;
use slotwise_resp::Reply;

use crate::Handles;
use crate::commands::{change_primary, disconnect_primary, host_name};
use crate::primary::Replica;
use crate::state::ReplicationState;

#[derive(Default)]
pub(crate) struct WritePause {
    failover: Option<Failover>,
    stop: Option<Stop>,
    /// Whether each kind of [`Handover`](crate::Handover) is under way.
    pub(crate) handovers: [bool; 2],
    /// How many [`WritesUnderWay`](crate::WritesUnderWay) there are.
    pub(crate) under_way: usize,
    /// Present as long as there is a `failover`, a `stop` or a handover.
    pause: Option<Pause>,
}

enum Failover {
    WaitingForSync {
        target: Option<Primary>,
        is_forced: bool,
        deadline: Option<Instant>,
    },
    /// This server is now a replica of the target, which has yet to agree.
    InProgress,
}

struct Stop {
    finish: FinishShutdown,
    deadline: Option<Instant>,
}

struct Pause {
    /// The epoch from which writes are paused.
    epoch: u64,
    /// How many writes there had been when the pause began.
    changes: u64,
    /// Whether the effect log has reached the pause's epoch, so that the history has every write.
    is_still: bool,
    /// Whether no blocked client was served between the pause's start and that point.
    is_final: bool,
}

fn deadline_in(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

impl ReplicationState {
    pub(crate) fn is_paused(&self) -> bool {
        self.write_pause.pause.is_some()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.write_pause.stop.is_some()
    }

    pub(crate) fn is_failing_over(&self) -> bool {
        self.write_pause.failover.is_some()
    }

    pub(crate) fn is_failover_in_progress(&self) -> bool {
        matches!(self.write_pause.failover, Some(Failover::InProgress))
    }

    /// The state of the failover, as INFO shows it.
    pub(crate) fn failover_state(&self) -> &'static str {
        match self.write_pause.failover {
            Some(Failover::WaitingForSync { .. }) => "waiting-for-sync",
            Some(Failover::InProgress) => "failover-in-progress",
            None => "no-failover",
        }
    }

    /// Notes whether the shared state that the effect log has just reached is that of the pause.
    pub(crate) fn note_pause_reached(&mut self, shards: &Shards) {
        if let Some(pause) = &mut self.write_pause.pause
            && !pause.is_still
            && pause.epoch <= self.shared.epoch()
        {
            pause.is_still = true;
            if !self.replicas.iter().all(|replica| self.has_caught_up(replica)) {
                self.request_acknowledgements(shards);
            }
        }
    }

    /// Whether the history must stand still, so that replicas can reach its very end.
    pub(crate) fn is_still(&self) -> bool {
        self.write_pause.pause.as_ref().is_some_and(|pause| pause.is_still)
    }

    fn has_caught_up(&self, replica: &Replica) -> bool {
        match replica.uses_psync {
            true => replica.applied >= Some(self.history.offset),
            false => replica.unsent_stream(self.history.offset) == 0,
        }
    }

    fn successor(&self, target: Option<&Primary>) -> Option<Primary> {
        let candidates = self.candidates().filter(|replica| self.has_caught_up(replica));
        candidates
            .map(Replica::address)
            .find(|address| target.is_none_or(|target| is_same(target, address)))
    }

    fn candidates(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| replica.is_online() && replica.uses_psync)
    }

    pub(crate) fn is_pause_step_due(&self) -> bool {
        let awaits_offset = self.is_handing_over() && !self.is_offset_final();
        self.is_still()
            && self.write_pause.under_way == 0
            && (self.is_stop_due() || self.is_failover_due() || awaits_offset)
    }

    fn is_handing_over(&self) -> bool {
        self.write_pause.handovers.contains(&true)
    }

    pub(crate) fn is_offset_final(&self) -> bool {
        self.write_pause.pause.as_ref().is_some_and(|pause| pause.is_final)
    }

    fn is_stop_due(&self) -> bool {
        let mut online = self.replicas.iter().filter(|replica| replica.is_online());
        self.write_pause.stop.as_ref().is_some_and(|stop| {
            has_passed(stop.deadline) || online.all(|replica| self.has_caught_up(replica))
        })
    }

    fn is_failover_due(&self) -> bool {
        let Some(Failover::WaitingForSync { target, deadline, .. }) = &self.write_pause.failover
        else {
            return false;
        };
        has_passed(*deadline) || self.successor(target.as_ref()).is_some()
    }
}

pub(crate) fn is_same(one: &Primary, other: &Primary) -> bool {
    one.port == other.port && one.host.eq_ignore_ascii_case(&other.host)
}

pub(crate) fn pause_writes(ctx: &mut GlobalContext) {
    ctx.change_status(|status| status.is_paused_for_replicas = true);
    // If writes were paused already, the status has not changed, and so has left no marker in the
    // effect log.
    ctx.advance_epoch();
    let (epoch, changes) = (ctx.shared().epoch(), ctx.change_count());
    ReplicationState::of(ctx.server()).write_pause.pause =
        Some(Pause { epoch, changes, is_still: false, is_final: false });
    Handles::of(ctx.server()).cron.unpark();
}

/// Unpauses writes at the end of a failover, a shutdown or a handover, unless another is still
/// under way.
pub(crate) fn unpause_writes(ctx: &mut GlobalContext) {
    let mut state = ReplicationState::of(ctx.server());
    let is_paused = state.is_failing_over() || state.is_stopping() || state.is_handing_over();
    state.write_pause.pause.take_if(|_| !is_paused);
    drop(state);
    ctx.change_status(|status| status.is_paused_for_replicas = is_paused);
    // A client that sent SHUTDOWN learns whether the server stays up.
    ctx.retry_keyless();
}

/// Takes the next step of a FAILOVER or SHUTDOWN, if that step is due.
pub(crate) fn conclude(ctx: &mut GlobalContext) {
    let mut state = ReplicationState::of(ctx.server());
    if !state.is_pause_step_due() {
        return;
    }
    // A client that was blocked already can still be served, and the effect log may not have its
    // write yet.
    if state.write_pause.pause.as_ref().is_some_and(|pause| pause.changes != ctx.change_count()) {
        drop(state);
        return pause_writes(ctx);
    }
    state.write_pause.pause.iter_mut().for_each(|pause| pause.is_final = true);
    let is_stop_due = state.is_stop_due();
    if let Some(stop) = state.write_pause.stop.take_if(|_| is_stop_due) {
        for replica in state.replicas.iter().filter(|replica| !state.has_caught_up(replica)) {
            tracing::warn!(replica = ?replica.name(), "Stopping with a replica that is behind");
        }
        let position = state.history.stored_position();
        drop(state);
        (stop.finish)(ctx, position);
        unpause_writes(ctx);
    } else if state.is_failover_due()
        && let Some(Failover::WaitingForSync { target, is_forced, .. }) =
            state.write_pause.failover.replace(Failover::InProgress)
    {
        let successor = state.successor(target.as_ref()).or(target.filter(|_| is_forced));
        drop(state);
        match successor {
            Some(successor) => change_primary(ctx, Some(successor)),
            None => abort_failover(ctx, "no replica caught up in time"),
        }
    }
}

pub(crate) fn end_failover(ctx: &mut GlobalContext) {
    ReplicationState::of(ctx.server()).write_pause.failover = None;
    unpause_writes(ctx);
}

pub(crate) fn abort_failover(ctx: &mut GlobalContext, reason: &str) {
    tracing::warn!("FAILOVER is called off, because {reason}");
    if ctx.settings().replicaof.is_some() {
        change_primary(ctx, None);
    }
    end_failover(ctx);
}

pub(crate) fn begin_stop(ctx: &mut GlobalContext, timeout: Duration, finish: FinishShutdown) {
    disconnect_primary(ctx);
    ReplicationState::of(ctx.server()).write_pause.stop =
        Some(Stop { finish, deadline: deadline_in(timeout) });
    pause_writes(ctx);
}

pub(crate) fn abort_stop(ctx: &mut GlobalContext) -> bool {
    let was_stopping = ReplicationState::of(ctx.server()).write_pause.stop.take().is_some();
    if was_stopping {
        tracing::info!("SHUTDOWN is called off");
        unpause_writes(ctx);
    }
    was_stopping
}

#[derive(Default)]
struct Request {
    target: Option<Primary>,
    is_forced: bool,
    timeout: Option<Duration>,
}

impl Request {
    fn parse(mut args: Args) -> Outcome<Self> {
        let mut request = Self::default();
        while let [option, rest @ ..] = args {
            args = match (&*keyword(option), rest) {
                (b"TIMEOUT", [millis, rest @ ..]) if request.timeout.is_none() => {
                    let millis = u64::try_from(integer(millis)?).ok().filter(|&millis| millis > 0);
                    let millis =
                        millis.ok_or(Error::new("ERR FAILOVER timeout must be greater than 0"))?;
                    request.timeout = Some(Duration::from_millis(millis));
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
        let state = ReplicationState::of(ctx.server());
        let is_target = |replica: &Replica| {
            self.target.as_ref().is_none_or(|target| is_same(target, &replica.address()))
        };
        Err(if state.is_paused() {
            Error::new("ERR FAILOVER already in progress.")
        } else if ctx.settings().replicaof.is_some() {
            Error::new("ERR FAILOVER is not valid when server is a replica.")
        } else if state.replicas.is_empty() {
            Error::new("ERR FAILOVER requires connected replicas.")
        } else if self.is_forced && (self.timeout.is_none() || self.target.is_none()) {
            Error::new(
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP.",
            )
        } else if !state.replicas.iter().any(is_target) {
            NOT_A_REPLICA
        } else if self.target.is_some() && !state.candidates().any(is_target) {
            Error::new("ERR FAILOVER target replica is not online.")
        } else {
            return Ok(());
        })
    }
}

const NOT_A_REPLICA: Error = Error::new("ERR FAILOVER target HOST and PORT is not a replica.");

pub(crate) fn failover(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if ctx.settings().in_cluster_mode() {
        return Err(Error::new(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    if matches!(args, [_, option] if &*keyword(option) == b"ABORT") {
        if !ReplicationState::of(ctx.server()).is_failing_over() {
            return Err(Error::new("ERR No failover in progress."));
        }
        abort_failover(&mut ctx.global(), "a client has said so");
    } else {
        let request = Request::parse(&args[1..])?;
        request.check(ctx)?;
        let Request { target, is_forced, timeout } = request;
        let deadline = timeout.and_then(deadline_in);
        ReplicationState::of(ctx.server()).write_pause.failover =
            Some(Failover::WaitingForSync { target, is_forced, deadline });
        pause_writes(&mut ctx.global());
    }
    reply.ok();
    Ok(())
}
