//! Running a part's calls on the shards that it has been given.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use slotwise_buffers::Working;
use slotwise_collections::stream::{Fetch, Pins};
use slotwise_engine::{
    AclContext, Args, CallOrigin, CallTimer, Caller, ContextInit, DispatchContext, Error, Flags,
    Modes, Scheduler, Server, SharedState, Unblock,
};

use crate::message::Postponement;
use crate::part::{Call, Job, MAY_ADD_DATA, Mode, Op, Part, QUICK, Results};
use crate::room::Room;
use crate::scheduler::PartScheduler;
use crate::shards::most_to_evict;
use crate::transaction::abort_of_transaction;

const EXEC: Args = &[b"EXEC"];

/// A part while it runs.
struct Execution<'p, 'c> {
    ctx: &'p mut DispatchContext<'c>,
    calls: &'p [Call],
    slots: &'p [Option<u16>],
    args: Args<'p>,
    jobs: &'p mut VecDeque<Job>,
    retracted: &'p mut Vec<Range<u32>>,
    results: &'p mut Results,
    epoch: Option<u64>,
    /// For a batch, its shard.
    lane: usize,
    is_sequenced: bool,
    /// The calls before this one are skipped.
    skip_until: usize,
    /// How many of the gathers' shares have had their turn.
    next_share: usize,
    /// What the latest [`Op::Pin`] has pinned.
    pins: Option<Pins>,
}

/// Only a part that has a stack of its own gets a `scheduler`.
pub(crate) fn execute(
    part: &mut Part,
    server: &Server,
    shared: &Arc<SharedState>,
    seed: u64,
    scheduler: Option<&PartScheduler>,
) {
    let current = part.shards[0].shared();
    let is_stale = part.epoch.is_some_and(|epoch| epoch != current.epoch());
    // These hold to the part's end, so a transaction that switches the AOF on or off is propagated
    // whole or not at all.
    part.targets = current.propagation_targets();
    let is_sequenced = part.is_sequenced();
    let room = scheduler.filter(|_| part.needs_room()).map(Room::new);
    part.results.replies.share_big_strings();
    part.effects.commands.share_big_strings();
    let ctx = &mut DispatchContext::new(ContextInit {
        server,
        shards: &mut part.shards,
        shared,
        micros: part.micros,
        seed,
        effects: &mut part.effects,
        logs_writes: !part.targets.is_empty(),
        scheduler: scheduler.map(|scheduler| scheduler as &dyn Scheduler),
    });
    let mut executed = 0;
    if !is_stale {
        ctx.share_arguments(part.requests.blobs());
        ctx.set_out_of_memory(part.is_out_of_memory);
        if part.mode != Mode::Batch && part.epoch.is_some() {
            // No run may change a key whose waiters have yet to have their turn.
            ctx.serve_deferred_keys();
        }
        let has_session = part.session.take().map(|session| ctx.attach(session)).is_some();
        let mut execution = Execution {
            ctx,
            calls: &part.calls,
            slots: &part.slots,
            args: &part.requests.slices_from(0),
            jobs: &mut part.jobs,
            retracted: &mut part.retracted,
            results: &mut part.results,
            epoch: part.epoch,
            lane: part.origin.lane,
            is_sequenced,
            skip_until: 0,
            next_share: 0,
            pins: None,
        };
        execution.run_calls(has_session, scheduler, room);
        (part.session, executed) = (ctx.detach(), part.results.reply_ends.len());
    }
    // Only runs are planned again.
    let job_calls = part.calls[executed..].iter().filter(|call| matches!(call.op, Op::Job));
    for (call, job) in job_calls.zip(part.jobs.drain(..)) {
        ctx.set_position(call.position);
        job(ctx);
    }
    ctx.judge_new_victims();
}

/// The bytes of replies past which a client is going to be cut off.
pub(crate) fn reply_limit(ctx: &DispatchContext, caller: Caller) -> usize {
    let limit = ctx.settings().output_limit(caller.is_subscriber).hard;
    let own = if limit == 0 { usize::MAX } else { limit as usize };
    let of_all = ctx.settings().clients_limit().filter(|_| !caller.modes.contains(Modes::NO_EVICT));
    if caller.is_replay() { usize::MAX } else { own.min(of_all.unwrap_or(own)) }
}

impl<'p> Execution<'p, '_> {
    #[inline(always)]
    fn run_calls(
        &mut self,
        has_session: bool,
        scheduler: Option<&PartScheduler>,
        mut room: Option<Room>,
    ) {
        let (calls, args) = (self.calls, self.args);
        let mut ahead = self.ctx.look_ahead(
            calls.iter().map(|call| {
                call.command().map(|command| (call.caller.db, command, &args[call.args.clone()]))
            }),
            self.slots,
        );
        let (mut timer, mut client) = (CallTimer::default(), None);
        for (index, call) in calls.iter().enumerate() {
            self.ctx.prefetch(&mut ahead, index);
            if !has_session {
                self.ctx.set_caller(call.caller);
            }
            self.ctx.set_position(call.position);
            self.results.replies.set_protocol(self.ctx.caller().protocol);
            if client.replace(call.caller.address.id) != Some(call.caller.address.id) {
                // A script of an earlier run may have changed what this run was planned on.
                if self.epoch.is_some_and(|epoch| epoch != self.ctx.shared().epoch()) {
                    break;
                }
                self.results.replies.limit(reply_limit(self.ctx, call.caller));
            }
            if let Some(room) = room.as_mut().filter(|room| !room.is_certain()) {
                self.admit(index, room, &mut timer);
            }
            let own_args = &args[call.args.clone()];
            match call.op {
                _ if index < self.skip_until || self.is_retracted(call) => {}
                Op::Attempt(command) if !self.ctx.has_source(command, own_args) => {
                    self.postpone(index, None)
                }
                Op::Command(command) | Op::Piece(command) | Op::Attempt(command) => {
                    let origin = if let Op::Piece(_) = call.op {
                        timer.piece(self.ctx, command, own_args);
                        CallOrigin::Piece
                    } else {
                        timer.call(self.ctx, command, own_args);
                        CallOrigin::Client
                    };
                    let _working = (!command.flags.intersects(QUICK)).then(Working::begin);
                    self.ctx.call_from(origin, command, own_args, &mut self.results.replies);
                }
                _ => {
                    timer.stop(self.ctx);
                    self.perform(index, own_args);
                }
            }
            self.end_reply(call.caller);
            if self.ctx.has_ready_keys()
                && calls.get(index + 1).is_none_or(|next| next.position.unit != call.position.unit)
            {
                // Woken commands are timed by themselves.
                timer.stop(self.ctx);
                self.ctx.serve_ready_keys();
            }
            if let Some(scheduler) = scheduler {
                scheduler.end_pause(self.retracted);
            }
        }
        timer.stop(self.ctx);
    }

    /// The calls of a unit from `index` on.
    fn rest_of_unit(&self, index: usize) -> &'p [Call] {
        let calls = &self.calls[index..];
        let is_in_unit = |call: &&Call| call.position.unit == calls[0].position.unit;
        &calls[..calls.iter().take_while(is_in_unit).count()]
    }

    /// If a unit that could add data begins at `index`, finds room for it, or else refuses it.
    #[inline(never)]
    fn admit(&mut self, index: usize, room: &mut Room, timer: &mut CallTimer) {
        let first = &self.calls[index];
        if self.calls[..index].last().is_some_and(|call| call.position.unit == first.position.unit)
            || index < self.skip_until
            || first.caller.is_replay()
            || self.is_retracted(first)
        {
            return;
        }
        let (unit, args, server) = (self.rest_of_unit(index), self.args, self.ctx.server());
        let commands =
            || unit.iter().filter_map(|call| Some((call.command()?, &args[call.args.clone()])));
        if !commands().any(|(command, _)| command.flags.intersects(MAY_ADD_DATA)) {
            return;
        }
        let has_room = room.find(self.ctx, first.position, timer);
        // Other shards are running their shares of a unit that no call stands for.
        let is_out_of_memory = !has_room && first.position.call == 0;
        self.ctx.set_out_of_memory(is_out_of_memory);
        if !is_out_of_memory
            || !commands().any(|(it, args)| it.flags_of_call(server, args).contains(Flags::DENYOOM))
        {
            return;
        }
        let refusal = match first.op {
            Op::Exec(_) => abort_of_transaction(&Error::OUT_OF_MEMORY),
            _ => Error::OUT_OF_MEMORY,
        };
        self.refuse_unit(index, refusal);
    }

    /// Redirects the unit that follows the call at `index`, unless it has its keys.
    #[cold]
    fn check_slot(&mut self, index: usize) {
        let start = index + 1 + usize::from(matches!(self.calls[index + 1].op, Op::Pin(_)));
        let (unit, args) = (self.rest_of_unit(start).iter(), self.args);
        let commands: Vec<_> =
            unit.filter_map(|call| Some((call.command()?, &args[call.args.clone()]))).collect();
        if let Err(redirection) = self.ctx.redirect(&commands) {
            self.refuse_unit(start, redirection);
        }
    }

    /// Answers in place of the unit that begins at `index`, and skips to its end.
    #[cold]
    fn refuse_unit(&mut self, index: usize, refusal: Error) {
        let mut refused = &self.args[self.calls[index].args.clone()];
        if let Op::Exec(_) = self.calls[index].op {
            self.ctx.unwatch();
            refused = EXEC;
        }
        self.ctx.count_rejection(refused, &refusal);
        self.results.replies.error(refusal);
        self.skip_until = index + self.rest_of_unit(index).len();
    }

    /// Skips the call at `index` and the rest of its run, which will be planned again.
    #[cold]
    fn postpone(&mut self, index: usize, pages: Option<Fetch>) {
        let client = self.calls[index].caller.address.id;
        let rest = self.calls[index..].iter().take_while(|call| call.caller.address.id == client);
        self.skip_until = index + rest.clone().count();
        let postponement = Postponement { commands: rest.filter_map(Call::command).count(), pages };
        self.results.postponed.push((self.skip_until - 1, Box::new(postponement)));
    }

    #[inline(always)]
    fn is_retracted(&self, call: &Call) -> bool {
        self.retracted.iter().any(|units| units.contains(&call.position.unit))
    }

    #[inline(always)]
    fn end_reply(&mut self, caller: Caller) {
        let Results { replies, reply_ends, overflowed, .. } = self.results;
        reply_ends.push(replies.rope().end());
        if replies.take_dropped() && overflowed.last() != Some(&caller.address.id) {
            overflowed.push(caller.address.id);
        }
    }

    /// Runs a call that is not simply a command.
    #[inline(never)]
    fn perform(&mut self, index: usize, args: Args<'p>) {
        let (ctx, results, call) = (&mut *self.ctx, &mut *self.results, &self.calls[index]);
        // If effects have gained a consumer since a task was sent, the task waits for its next
        // round, which will be sequenced.
        let may_write = self.is_sequenced || !ctx.shared().orders_effects();
        match call.op {
            Op::Command(_) | Op::Piece(_) | Op::Attempt(_) => {
                unreachable!("commands are run in the loop")
            }
            Op::BlockingCommand(command) => {
                let blocked = ctx.call_or_block(command, args, &mut results.replies);
                results.blocked.extend(blocked.map(|blocked| (index, blocked)));
            }
            Op::Map(command) => {
                if self.lane == 0 {
                    ctx.show_to_monitors(command, args);
                }
                ctx.map(command, args, results.share(call.position.unit, &mut self.next_share));
            }
            Op::Show(command) => ctx.show_to_monitors(command, args),
            Op::Exec(len) if ctx.unwatch() => {
                ctx.begin_transaction();
                results.replies.array(len);
            }
            Op::Exec(_) => {
                results.replies.null_array();
                self.skip_until = index + self.rest_of_unit(index).len();
            }
            Op::Authorize(command) => {
                let args = &self.args[self.calls[index + 1].args.clone()];
                if let Err(refusal) = ctx.authorize(command, args, AclContext::Exec) {
                    ctx.count_rejection(args, &refusal);
                    results.replies.error(refusal);
                    self.skip_until = index + 2;
                }
            }
            Op::Pin(command) => {
                match ctx.try_pinning(command, &self.args[self.calls[index + 1].args.clone()]) {
                    Ok(pins) => self.pins = Some(pins),
                    Err(pages) => self.postpone(index, Some(pages)),
                }
            }
            Op::CheckSlot => self.check_slot(index),
            Op::CheckQueued(command) => match ctx.redirect_queued(command, args) {
                Ok(()) => results.replies.status("QUEUED"),
                Err(redirection) => {
                    ctx.count_rejection(args, &redirection);
                    results.replies.error(redirection);
                }
            },
            Op::Unwatch => _ = ctx.unwatch(),
            Op::ReleaseSession => ctx.release_session(),
            Op::ReleaseSubscriptions => {
                ctx.unsubscribe_from_all();
                ctx.stop_tracking();
            }
            Op::TimeOut(deadline) => ctx.time_out(call.caller.address.id, deadline),
            Op::Abandon => _ = ctx.unblock(call.caller.address.id, Unblock::Disconnection),
            Op::ServeDeferredKeys => ctx.serve_deferred_keys(),
            Op::Job => self.jobs.pop_front().expect("each call brings its job")(ctx),
            Op::Cron => results.cron_has_more = Some(!may_write || ctx.cron(self.lane)),
            Op::Evict(bytes) => {
                // A part that came first may have made the room already.
                let goal = bytes.min(most_to_evict(ctx.server(), ctx.settings()));
                let freed = if may_write && goal > 0 { ctx.evict(self.lane, goal) } else { 0 };
                results.eviction = Some((bytes, freed));
            }
        }
    }
}
