//! Which lane a command goes to: one shard's, several shards' in pieces, or the loan's.

use std::mem::replace;

use slotwise_engine::{Args, Command, Flags, Merge, Reach, ShardSet, TransactionRole};
use slotwise_resp::Reply;

use super::{Flow, PlanContext, Planner, changes_state};
use crate::dispatch::Step;
use crate::part::{Call, Op};

/// Where one command can be executed.
#[derive(Clone, Copy)]
pub(super) enum Placement {
    Shard(usize),
    /// In pieces of so many arguments, each of which goes to its key's shard.
    Pieces(usize, Merge),
    Loan(ShardSet),
}

impl Planner<'_> {
    #[inline]
    pub(super) fn place(&mut self, command: &Command, args: Args) -> Placement {
        let PlanContext { server, shared, home, .. } = self.context;
        if let Reach::Split(merge) = command.reach
            && server.shard_count() > 1
            && let Some(piece_len) = command.piece_len(args).filter(|len| args.len() > len + 1)
            && !shared.observes_each_call()
            && !command.meets_links(server, args)
        {
            return Placement::Pieces(piece_len, merge);
        }
        let footprint = command.footprint(server, &shared.settings, args);
        self.dispatch.is_sequenced |= footprint.publishes;
        let mut shards = footprint.shards;
        if command.role == TransactionRole::Unwatch {
            shards |= self.watched_shards();
        }
        if shards.is_empty() {
            shards = ShardSet::only(home);
        }
        match shards.single() {
            Some(shard) if !changes_state(command) => Placement::Shard(shard),
            _ => Placement::Loan(shards),
        }
    }

    /// False if the unit needs a loan and the run is a batch already.
    #[inline(always)]
    pub(super) fn begin_unit(&mut self, needs_loan: bool) -> bool {
        let run = match &mut self.run {
            Some(run) => run,
            none => {
                none.insert(self.dispatch.begin_run(self.key, self.connection.caller, needs_loan))
            }
        };
        let in_loan = run.session.is_some();
        self.position = self.dispatch.begin_unit(in_loan);
        in_loan || !needs_loan
    }

    /// A subscriber's replies must take their exact place among its messages, one unit at a time.
    #[inline]
    pub(super) fn flow_after(&mut self, ends_run: bool) -> Flow {
        self.dispatch.is_sequenced |= self.connection.caller.is_subscriber;
        if ends_run || self.connection.caller.is_subscriber { Flow::End } else { Flow::GoOn }
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        op: Op,
        command: &'static Command,
        args: Args,
        placement: Placement,
    ) {
        let in_loan = self.is_in_loan();
        match placement {
            Placement::Shard(shard) if !in_loan => self.add_whole(shard, op, args),
            Placement::Pieces(piece_len, merge) if !in_loan => {
                self.add_pieces(command, args, piece_len, merge)
            }
            Placement::Shard(shard) => self.add_to_loan(op, args, ShardSet::only(shard)),
            Placement::Pieces(..) => {
                self.add_to_loan(
                    op,
                    args,
                    command
                        .footprint(self.context.server, &self.context.shared.settings, args)
                        .shards,
                );
            }
            Placement::Loan(shards) => {
                if let Some(run) = &mut self.run {
                    run.is_global |= command.flags.contains(Flags::GLOBAL);
                }
                self.add_to_loan(op, args, shards);
            }
        }
    }

    pub(super) fn add_to_loan(&mut self, op: Op, args: Args, shards: ShardSet) {
        self.dispatch.borrowed |= shards;
        self.add_whole(self.dispatch.loan_lane(), op, args);
    }

    #[inline(always)]
    pub(super) fn add_whole(&mut self, lane: usize, op: Op, args: Args) {
        let call = self.add_call(lane, op, args);
        self.add_step(Step::Replies { lane, calls: call..call + 1 });
    }

    fn add_pieces(
        &mut self,
        command: &'static Command,
        args: Args,
        piece_len: usize,
        merge: Merge,
    ) {
        let (name, rest) = args.split_at(1);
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
    fn add_call(&mut self, lane: usize, op: Op, args: Args) -> usize {
        let run = self.run.as_mut().expect("a unit has begun");
        let call = Call { op, args: 0..0, caller: self.connection.caller, position: self.position };
        self.position.call += 1;
        self.dispatch.add_call(run, lane, call, self.source, args)
    }

    #[inline(always)]
    fn add_step(&mut self, step: Step) {
        self.dispatch.add_step(self.run.as_ref().expect("a unit has begun"), step);
    }
}
