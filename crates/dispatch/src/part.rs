//! The work that one dispatch has for one shard, or for its loan, and the results of doing it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use slotwise_engine::{
    AclContext, Blocked, CallTimer, Caller, Command, Context, ContextInit, DispatchContext,
    Effects, Eviction, Flags, Position, PropagationTargets, Session, Shard, SharedState, Unblock,
};
use slotwise_resp::Reply;

use crate::Shards;
use crate::requests::{MAX_KEPT_CAPACITY, Requests};
use crate::shards::Job;

/// A part with more calls than this is worth waking its shard's own thread for.
const MAX_QUICK_CALLS: usize = 256;

pub(crate) struct Call {
    pub(crate) op: Op,
    pub(crate) args: Range<usize>,
    pub(crate) caller: Caller,
    pub(crate) position: Position,
}

#[derive(Clone, Copy)]
pub(crate) enum Op {
    Command(&'static Command),
    BlockingCommand(&'static Command),
    /// A piece of a split command, other than its first.
    Piece(&'static Command),
    /// Shows monitors a command that needed no shard.
    Show(&'static Command),
    /// Starts a run that has this one of the part's sessions.
    Enter(usize),
    /// Ends the session's watch. If that was broken, the unit's commands, which are so many, are skipped.
    Exec(usize),
    /// Answers in place of the next call, which is of this command, if the caller may not run that.
    Authorize(&'static Command),
    Unwatch,
    /// Lets go of what a closed connection has left in the shards.
    ReleaseSession,
    Unblock {
        client: u64,
        reason: Unblock,
    },
    ServeDeferredKeys,
    Evict,
    /// Runs the next of the part's jobs.
    Job,
    Cron {
        shard: usize,
    },
}

#[derive(Default)]
pub(crate) struct Part {
    /// The worker that planned it, its dispatch there, and its lane in that.
    pub(crate) origin: usize,
    pub(crate) dispatch: usize,
    pub(crate) lane: usize,
    /// The epoch that it was planned in, if that matters.
    pub(crate) epoch: Option<u64>,
    pub(crate) micros: u64,
    pub(crate) is_sequenced: bool,
    pub(crate) is_out_of_memory: bool,

    pub(crate) requests: Requests,
    pub(crate) calls: Vec<Call>,
    pub(crate) sessions: Vec<Option<Box<Session>>>,
    pub(crate) jobs: VecDeque<Job>,
    pub(crate) has_script: bool,
    has_slow_call: bool,
    /// Filled just before it runs, and emptied right after.
    #[expect(clippy::vec_box, reason = "shards travel between threads as boxes")]
    pub(crate) shards: Vec<Box<Shard>>,

    replies: Reply,
    /// Where each call's reply ends. Calls beyond these were stale, and did not run.
    reply_ends: Vec<usize>,
    /// The calls that left their clients waiting.
    blocked: Vec<(usize, Blocked)>,
    /// The clients whose replies outgrew their output limit, and are incomplete.
    pub(crate) overflowed: Vec<u64>,
    pub(crate) effects: Effects,
    /// Who read the log when it began to run.
    pub(crate) targets: PropagationTargets,
    /// What upkeep found, if the part had any: whether more is due.
    pub(crate) cron_has_more: Option<bool>,
    pub(crate) eviction: Option<Eviction>,
}

impl Part {
    /// Adds a call and returns its index.
    #[inline(always)]
    pub(crate) fn push(&mut self, call: Call) -> usize {
        if let Op::Command(command) | Op::Piece(command) | Op::BlockingCommand(command) = call.op {
            // A loaded module's command may call a script.
            self.has_script |= command.flags.intersects(Flags::SCRIPT | Flags::C_MODULE);
            self.has_slow_call |= !command.flags.intersects(Flags::FAST | Flags::WRITE);
        }
        self.calls.push(call);
        self.calls.len() - 1
    }

    /// Whether running it costs less than waking another thread to do so.
    pub(crate) fn is_quick(&self) -> bool {
        !self.has_slow_call && self.calls.len() <= MAX_QUICK_CALLS
    }

    pub(crate) fn has_run(&self, call: usize) -> bool {
        call < self.reply_ends.len()
    }

    #[inline]
    pub(crate) fn replies(&self, calls: Range<usize>) -> &[u8] {
        let start = calls.start.checked_sub(1).map_or(0, |previous| self.reply_ends[previous]);
        &self.replies.as_bytes()[start..self.reply_ends[calls.end - 1]]
    }

    /// Whether a command from a primary or a log was answered with an error.
    pub(crate) fn has_failed_replay(&self) -> bool {
        let mut calls = self.calls.iter().enumerate().take(self.reply_ends.len());
        calls.any(|(index, call)| {
            call.caller.is_replay() && self.replies(index..index + 1).starts_with(b"-")
        })
    }

    pub(crate) fn blocked(&self, call: usize) -> Option<Blocked> {
        self.blocked
            .binary_search_by_key(&call, |(call, _)| *call)
            .ok()
            .map(|found| self.blocked[found].1)
    }

    /// Empties it for another dispatch, keeping buffers of ordinary size.
    pub(crate) fn reset(&mut self) {
        let size = self.requests.size()
            + self.replies.as_bytes().len()
            + self.effects.commands.as_bytes().len();
        if size > MAX_KEPT_CAPACITY {
            *self = Self::default();
        }
        self.requests.truncate(0);
        self.calls.clear();
        self.sessions.clear();
        self.replies.clear();
        self.reply_ends.clear();
        self.blocked.clear();
        self.overflowed.clear();
        self.effects.commands.clear();
        self.effects.markers.clear();
        (self.has_script, self.has_slow_call) = (false, false);
    }

    /// Runs the calls on the shards that it has been given.
    pub(crate) fn execute(
        &mut self,
        shards: &Shards,
        shared: &Arc<SharedState>,
        seed: u64,
        pause: &dyn Fn(),
    ) {
        let Self { calls, replies, reply_ends, sessions, .. } = self;
        // This holds to the part's end, so a transaction that switches the log is logged whole or not at all.
        self.targets = self.shards[0].shared().propagation_targets();
        let ctx = &mut DispatchContext::new(ContextInit {
            server: &shards.server,
            shards: &mut self.shards,
            shared,
            micros: self.micros,
            seed,
            effects: &mut self.effects,
            logs_writes: !self.targets.is_empty(),
            pause,
        });
        let is_stale =
            |ctx: &Context| self.epoch.is_some_and(|epoch| epoch != ctx.shared().epoch());
        if is_stale(ctx) {
            // Only runs are planned again.
            let job_calls = calls.iter().filter(|call| matches!(call.op, Op::Job));
            for (call, job) in job_calls.zip(self.jobs.drain(..)) {
                ctx.set_position(call.position);
                job(ctx);
            }
            return;
        }
        ctx.set_out_of_memory(self.is_out_of_memory);
        let args = self.requests.slices_from(0);
        let mut entered = None;
        let mut skip_until = 0;
        let mut client = None;
        let mut timer = CallTimer::default();
        let mut ahead = ctx.look_ahead(calls.iter().map(|call| call.lookup(&args)));
        for (index, call) in calls.iter().enumerate() {
            ctx.prefetch(&mut ahead, index);
            if entered.is_none() {
                ctx.set_caller(call.caller);
            }
            ctx.set_position(call.position);
            replies.set_protocol(ctx.caller().protocol);
            if client.replace(call.caller.address.id) != Some(call.caller.address.id) {
                let limit = ctx.shared().settings.output_limit(call.caller.is_subscriber).hard;
                let is_unlimited = limit == 0 || call.caller.is_replay();
                replies.limit(if is_unlimited { usize::MAX } else { limit as usize });
            }
            let own_args = &args[call.args.clone()];
            match call.op {
                _ if index < skip_until => {}
                Op::Command(command) => timer.call(ctx, command, own_args),
                Op::Piece(command) => timer.piece(ctx, command, own_args),
                _ => timer.stop(ctx),
            }
            match call.op {
                _ if index < skip_until => {}
                Op::Command(command) | Op::Piece(command) => ctx.call(command, own_args, replies),
                Op::Show(command) => ctx.show_to_monitors(command, own_args),
                Op::BlockingCommand(command) => {
                    let blocked = ctx.call_or_block(command, own_args, replies);
                    self.blocked.extend(blocked.map(|blocked| (index, blocked)));
                }
                // An earlier run of the same loan may have changed what this one was planned on.
                Op::Enter(_) if is_stale(ctx) => break,
                Op::Enter(session) => {
                    if let Some(previous) = entered.replace(session) {
                        sessions[previous] = ctx.detach();
                    }
                    ctx.attach(sessions[session].take().expect("each run brings its session"));
                }
                Op::Exec(len) if ctx.unwatch() => {
                    ctx.begin_transaction();
                    replies.array(len);
                }
                Op::Exec(_) => {
                    replies.null_array();
                    let in_unit = |next: &&Call| next.position.unit == call.position.unit;
                    skip_until = index + calls[index..].iter().take_while(in_unit).count();
                }
                Op::Authorize(command) => {
                    let args = &args[calls[index + 1].args.clone()];
                    if let Err(refusal) = ctx.authorize(command, args, AclContext::Exec) {
                        ctx.count_rejection(args, &refusal);
                        replies.error(refusal);
                        skip_until = index + 2;
                    }
                }
                Op::Unwatch => _ = ctx.unwatch(),
                Op::ReleaseSession => ctx.release_session(),
                Op::Unblock { client, reason } => _ = ctx.unblock(client, reason),
                Op::ServeDeferredKeys => ctx.serve_deferred_keys(),
                Op::Job => self.jobs.pop_front().expect("each call brings its job")(ctx),
                // Notifications or the log were switched on since planning; the next round will be sequenced.
                Op::Cron { .. } if ctx.shared().orders_effects() && !self.is_sequenced => {
                    self.cron_has_more = Some(true)
                }
                Op::Cron { shard } => self.cron_has_more = Some(ctx.cron(shard)),
                Op::Evict if ctx.shared().orders_effects() && !self.is_sequenced => {
                    self.eviction = Some(Eviction::Unfinished)
                }
                Op::Evict => self.eviction = Some(ctx.evict()),
            }
            reply_ends.push(replies.as_bytes().len());
            if replies.take_dropped() && self.overflowed.last() != client.as_ref() {
                self.overflowed.extend(client);
            }
            if ctx.has_ready_keys()
                && calls.get(index + 1).is_none_or(|next| next.position.unit != call.position.unit)
            {
                // Woken commands are timed by themselves.
                timer.stop(ctx);
                ctx.serve_ready_keys();
            }
        }
        timer.stop(ctx);
        if let Some(last) = entered {
            sessions[last] = ctx.detach();
        }
    }
}

impl Call {
    #[inline]
    fn lookup<'a>(&self, args: &'a [&'a [u8]]) -> Option<(u16, &'static Command, &'a [&'a [u8]])> {
        match self.op {
            Op::Command(command) | Op::Piece(command) | Op::BlockingCommand(command) => {
                Some((self.caller.db, command, &args[self.args.clone()]))
            }
            _ => None,
        }
    }
}
