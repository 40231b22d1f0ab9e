//! Which lanes a call goes to: one shard's, several shards' in pieces, or a loan's.

use std::mem::replace;

use slotwise_engine::{Args, Command, Flags, Merge, Reach, Route, ShardSet, TransactionRole};
use slotwise_resp::Reply;

use super::{Flow, PlanContext, Planner};
use crate::dispatch::{Run, Step};
use crate::part::{Call, Mode, Op};

impl Planner<'_> {
    /// The command's own route, widened by what the connection has left in the shards and by the
    /// waiters that the call may wake.
    #[inline(always)]
    pub(super) fn route(&self, command: &Command, args: Args) -> Route {
        if self.busy.is_some() && self.only_changes_watch(command) {
            return Route::NoShard;
        }
        let PlanContext { server, shared, waited_keys, .. } = self.context;
        let route = match (command.reach, &self.connection.session) {
            (Reach::Session, Some(session)) => session.release_route(server),
            _ if command.role == TransactionRole::Unwatch && !self.watched_shards().is_empty() => {
                Route::Shards { shards: self.watched_shards(), publishes: false }
            }
            _ => command.route(server, shared, args),
        };
        let own = || command.whole_shards(route, server, args);
        match (route, waited_keys.reach(server, &shared.settings, command, args)) {
            (Route::Roaming { .. }, _) | (_, Some(ShardSet::EMPTY)) => route,
            (_, None) => Route::Roaming { shards: own(), is_brief: false },
            (Route::Long(shards), Some(waiters)) => Route::Long(shards | waiters),
            (_, Some(waiters)) => {
                let publishes = matches!(route, Route::Shards { publishes: true, .. });
                Route::Shards { shards: own() | waiters, publishes }
            }
        }
    }

    #[inline(always)]
    pub(super) fn run(&mut self) -> &mut Run {
        self.run.as_mut().expect("a unit has begun")
    }

    /// False if the unit needs a loan of its own, and the run has begun without one.
    #[inline(always)]
    pub(super) fn begin_unit(&mut self, mode: Mode) -> bool {
        match &self.run {
            None => {
                self.run = Some(self.dispatch.begin_run(self.key, self.connection.caller, mode))
            }
            Some(_) if mode == Mode::Batch => {}
            Some(Run { loan: None, .. } | Run { shares_loan: true, .. }) => return false,
            Some(Run { loan: Some(lane), .. }) => {
                let part = self.dispatch.part(*lane);
                part.mode = part.mode.max(mode);
            }
        }
        self.position = self.dispatch.begin_unit();
        true
    }

    /// As [`begin_unit`](Self::begin_unit). A tick's quick roaming scripts share one loan.
    pub(super) fn begin_brief_roaming(&mut self) -> bool {
        let (key, caller) = (self.key, self.connection.caller);
        let run = self.run.get_or_insert_with(|| self.dispatch.begin_shared_run(key, caller));
        let mode = if run.shares_loan { Mode::Batch } else { Mode::Roaming };
        self.begin_unit(mode)
    }

    /// A subscriber's replies must take their exact place among its messages, one unit at a time.
    #[inline]
    pub(super) fn flow_after(&mut self, ends_run: bool) -> Flow {
        if ends_run || self.connection.caller.is_subscriber { Flow::End } else { Flow::GoOn }
    }

    /// Adds a call to the unit that has begun.
    #[inline(always)]
    pub(super) fn add(&mut self, op: Op, command: &'static Command, args: Args, route: Route) {
        let PlanContext { server, any_shard, .. } = self.context;
        let run = self.run();
        run.publishes |= matches!(route, Route::Shards { publishes: true, .. })
            || command.flags.contains(Flags::PUBLISHES);
        run.is_global |= command.flags.contains(Flags::GLOBAL);
        match (run.loan, route) {
            (Some(_), _) => self.add_to_loan(op, args, command.whole_shards(route, server, args)),
            (None, Route::Pieces(piece_len, merge)) => {
                self.add_pieces(command, args, piece_len, merge)
            }
            (None, Route::Shards { shards, .. }) => {
                self.add_whole(shards.single().unwrap_or(any_shard), op, args)
            }
            (None, _) => self.add_whole(any_shard, op, args),
        }
    }

    #[inline(never)]
    pub(super) fn add_to_loan(&mut self, op: Op, args: Args, shards: ShardSet) {
        let run = self.run();
        run.shards |= shards;
        let lane = run.loan.expect("the run is a loan");
        self.add_whole(lane, op, args);
    }

    #[inline(always)]
    pub(super) fn add_whole(&mut self, lane: usize, op: Op, args: Args) {
        let call = self.add_call(lane, op, args);
        self.dispatch.add_reply(self.run.as_ref().expect("a unit has begun"), lane, call);
    }

    #[inline(never)]
    fn add_pieces(
        &mut self,
        command: &'static Command,
        args: Args,
        piece_len: usize,
        merge: Merge,
    ) {
        let (name, rest) = args.split_at(1);
        // No piece stands for the whole command.
        self.position.call += 1;
        match merge {
            Merge::Array => _ = self.answer(|reply| reply.array(rest.len() / piece_len)),
            Merge::Ok => _ = self.answer(Reply::ok),
            Merge::Sum => {}
        }
        // A shard takes all its keys in one call, unless their effects must keep the keys' order.
        let group_len = if self.context.shared.orders_effects() { piece_len } else { rest.len() };
        let mut op = Op::Command(command);
        for group in rest.chunks(group_len) {
            let (first, mut lanes) = (self.dispatch.piece_lanes.len(), ShardSet::EMPTY);
            self.dispatch.piece_lanes.extend(group.iter().step_by(piece_len).map(|key| {
                let lane = self.context.server.shard_of(key);
                lanes |= ShardSet::only(lane);
                lane as u8
            }));
            for lane in lanes.iter() {
                let call = self.add_call(lane, replace(&mut op, Op::Piece(command)), name);
                match merge {
                    Merge::Array => self.add_step(Step::Array { lane, call }),
                    Merge::Sum => self.add_step(Step::Addend { lane, call }),
                    Merge::Ok => {}
                }
            }
            self.dispatch.extend_calls(first, group.chunks(piece_len));
            if merge == Merge::Array {
                self.add_step(Step::Elements(first..self.dispatch.piece_lanes.len()));
            }
        }
        if merge == Merge::Sum {
            self.add_step(Step::Total);
        }
    }

    #[inline(always)]
    pub(super) fn add_call(&mut self, lane: usize, op: Op, args: Args) -> usize {
        let run = self.run.as_mut().expect("a unit has begun");
        let call = Call { op, args: 0..0, caller: self.connection.caller, position: self.position };
        self.position.call += 1;
        self.dispatch.add_call(run, lane, call, self.source, args)
    }

    #[inline(always)]
    pub(super) fn add_step(&mut self, step: Step) {
        self.dispatch.add_step(self.run.as_ref().expect("a unit has begun"), step);
    }
}
