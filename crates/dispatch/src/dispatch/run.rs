//! Adding runs and tasks to a dispatch.

use slotwise_engine::{Args, Caller, Position, Session, ShardSet};
use slotwise_resp::{Protocol, Reply};

use super::{Dispatch, Run, Step};
use crate::part::{Call, Job, Mode, Op};

/// A shared loan keeps its shards, and the right to roam, until its last call. It takes no further
/// runs once it has this many calls.
const MAX_SHARED_CALLS: usize = 512;

/// Work that answers no connection.
pub(crate) struct Task {
    pub(crate) op: Op,
    pub(crate) shards: ShardSet,
    pub(crate) caller: Caller,
    pub(crate) session: Option<Box<Session>>,
    pub(crate) job: Option<Job>,
}

impl Task {
    pub(crate) fn new(op: Op, shards: ShardSet) -> Self {
        Self { op, shards, caller: Caller::default(), session: None, job: None }
    }

    pub(crate) fn job(shards: ShardSet, job: Job) -> Self {
        Self { job: Some(job), ..Self::new(Op::Job, shards) }
    }

    /// Whether each shard does the task by itself.
    pub(crate) fn is_scattered(&self) -> bool {
        matches!(self.op, Op::ReleaseSubscriptions)
    }
}

impl Dispatch {
    /// The position of a new unit's first call.
    #[inline]
    pub(crate) fn begin_unit(&mut self) -> Position {
        self.unit_count += 1;
        Position { unit: self.unit_count, call: 0 }
    }

    pub(crate) fn begin_run(&mut self, connection: usize, caller: Caller, mode: Mode) -> Run {
        let unit = self.begin_unit().unit;
        Run {
            connection,
            client: caller.address.id,
            is_global: false,
            // A subscriber's replies must take their exact place among its messages.
            publishes: caller.is_subscriber,
            is_replay: caller.is_replay(),
            applies: None,
            loan: (mode != Mode::Batch).then(|| self.add_loan_lane(mode)),
            shares_loan: false,
            session: None,
            shards: ShardSet::EMPTY,
            units: unit..unit,
            last_call: (usize::MAX, 0),
            steps: self.steps.len()..self.steps.len(),
        }
    }

    /// Begins a run of quick roaming scripts, which joins the loan of the others.
    pub(crate) fn begin_shared_run(&mut self, connection: usize, caller: Caller) -> Run {
        let lane =
            match self.shared_loan.filter(|&lane| self.part(lane).calls.len() < MAX_SHARED_CALLS) {
                Some(lane) => lane,
                None => {
                    let lane = self.add_loan_lane(Mode::Roaming);
                    self.part(lane).wanted = ShardSet::EMPTY;
                    *self.shared_loan.insert(lane)
                }
            };
        Run {
            loan: Some(lane),
            shares_loan: true,
            ..self.begin_run(connection, caller, Mode::Batch)
        }
    }

    fn add_loan_lane(&mut self, mode: Mode) -> usize {
        let lane = self.loan_lanes().end;
        self.loans.push(false);
        self.lanes.resize_with(self.lanes.len().max(lane + 1), || None);
        self.part(lane).mode = mode;
        lane
    }

    /// A loan of the run's own takes the connection's `session` with it.
    #[inline]
    pub(crate) fn end_run(&mut self, mut run: Run, session: &mut Option<Box<Session>>) {
        (run.steps.end, run.units.end) = (self.steps.len(), self.unit_count + 1);
        match run.loan {
            Some(lane) if run.shares_loan => {
                let shards = self.part(lane).wanted | run.shards;
                self.end_loan(lane, shards, true, None)
            }
            Some(lane) => self.end_loan(lane, run.shards, run.publishes, session.take()),
            None => self.end_batch(run.shards, run.publishes),
        }
        self.runs.push(run);
    }

    fn end_loan(
        &mut self,
        lane: usize,
        shards: ShardSet,
        publishes: bool,
        session: Option<Box<Session>>,
    ) {
        let holds_everything = shards.len() == self.shard_count;
        let part = self.part(lane);
        (part.wanted, part.session) = (shards, session);
        // Routing does not say whether a long or roaming script publishes.
        let publishes = publishes || part.mode >= Mode::Long;
        if holds_everything && part.mode == Mode::Roaming {
            part.mode = Mode::Loan;
        }
        self.loans[lane - self.shard_count] = publishes;
    }

    #[inline]
    fn end_batch(&mut self, mut lanes: ShardSet, publishes: bool) {
        self.batched |= lanes;
        if publishes {
            self.publishing |= lanes;
        }
        if lanes.single().is_none() {
            let own = lanes;
            self.ties.extract_if(.., |tie| tie.meets(own)).for_each(|tie| lanes |= tie);
            self.ties.push(lanes);
        }
    }

    /// A task is never planned again, so it is sequenced if it may have effects under any settings.
    pub(crate) fn add_task(&mut self, task: Task) {
        let is_scattered = task.is_scattered();
        let Task { op, shards, caller, session, job } = task;
        // Any job may publish, as one does for a cluster's messages. With all shards, so may a C module's callback.
        let publishes = is_scattered
            || matches!(op, Op::Job | Op::ServeDeferredKeys | Op::ReleaseSession)
            || (shards.len() == self.shard_count && !matches!(op, Op::Cron | Op::Evict(_)));
        let position = self.begin_unit();
        let call = || Call { op, args: 0..0, caller, position };
        let lane = match shards.single().filter(|_| session.is_none()) {
            None if !is_scattered => {
                let lane = self.add_loan_lane(Mode::Loan);
                self.part(lane).push(call());
                self.end_loan(lane, shards, publishes, session);
                lane
            }
            shard => {
                shards.iter().for_each(|lane| _ = self.part(lane).push(call()));
                self.end_batch(shards, publishes);
                shard.unwrap_or_default()
            }
        };
        self.part(lane).jobs.extend(job);
    }

    /// Adds a call, and returns its index in the lane.
    #[inline(always)]
    pub(crate) fn add_call(
        &mut self,
        run: &mut Run,
        lane: usize,
        call: Call,
        source: &[u8],
        args: Args,
    ) -> usize {
        if run.loan.is_none() {
            run.shards |= ShardSet::only(lane);
        }
        let part = self.lanes[lane].get_or_insert_default();
        let args = part.requests.push(source, &self.blobs, args);
        run.last_call = (lane, part.push(Call { args, ..call }));
        run.last_call.1
    }

    /// Adds each piece to the latest call of its lane, which `piece_lanes` has from `first` on.
    pub(crate) fn extend_calls<'a>(
        &mut self,
        first: usize,
        pieces: impl Iterator<Item = Args<'a>>,
    ) {
        for (&lane, piece) in self.piece_lanes[first..].iter().zip(pieces) {
            let part = self.lanes[usize::from(lane)].as_mut().expect("the lane has a call");
            let end = part.requests.push_each(&self.blobs, piece).end;
            part.calls.last_mut().expect("the lane has a call").args.end = end;
        }
    }

    /// Has a call's reply come next in its run's replies.
    #[inline(always)]
    pub(crate) fn add_reply(&mut self, run: &Run, lane: usize, call: usize) {
        if self.shard_count == 1 || run.loan.is_some() {
            return self.add_step(run, Step::Replies { lane, calls: call..call + 1 });
        }
        // Joining the replies of one lane would be a branch that no processor can predict.
        self.picks.push((lane as u32, call as u32));
        self.add_step(run, Step::Picks(self.picks.len() - 1..self.picks.len()));
    }

    #[inline(always)]
    pub(crate) fn add_step(&mut self, run: &Run, step: Step) {
        match (self.steps[run.steps.start..].last_mut(), step) {
            (
                Some(Step::Replies { lane, calls }),
                Step::Replies { lane: next_lane, calls: next },
            ) if *lane == next_lane && calls.end == next.start => {
                calls.end = next.end;
            }
            (Some(Step::Literal(last)), Step::Literal(next))
            | (Some(Step::Picks(last)), Step::Picks(next)) => last.end = next.end,
            (_, step) => self.steps.push(step),
        }
    }

    pub(crate) fn add_literal(
        &mut self,
        run: &Run,
        protocol: Protocol,
        write: impl FnOnce(&mut Reply),
    ) {
        let start = self.literals.as_bytes().len();
        self.literals.set_protocol(protocol);
        write(&mut self.literals);
        self.add_step(run, Step::Literal(start..self.literals.as_bytes().len()));
    }
}
