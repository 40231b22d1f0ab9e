//! One tick's runs: their parts, and the recipe for stitching the parts' replies back together.
//!
//! Work travels in *lanes*: one for each shard, and a last one for the loan. In the serial order,
//! all batch runs come first, in the order planned, and then the runs of the loan.

mod stitch;

use std::ops::{BitOr, Range};

use slotwise_engine::{Args, Caller, Position, Session, ShardSet};
use slotwise_resp::{Protocol, Reply};
pub(crate) use stitch::{RunEnd, Step};

use crate::Shards;
use crate::effect_log::StreamPosition;
use crate::inbox::{Borrower, Item, Queue};
use crate::part::{Call, Op, Part};

/// Added to the numbers of the loan's units, to sort them after the batches'.
const LOAN_UNITS: u32 = 1 << 31;

pub(crate) struct Dispatch {
    /// `None` while a part is away, and before a lane's first use.
    lanes: Box<[Option<Box<Part>>]>,
    /// The shard lanes that have calls.
    batched: ShardSet,
    /// The shards that the loan needs.
    pub(crate) borrowed: ShardSet,
    /// The shard lanes that have not come back, and whether the loan has not.
    away: ShardSet,
    loan_is_away: bool,
    pub(crate) is_sequenced: bool,
    pub(crate) is_out_of_memory: bool,
    sequence_number: u64,
    pub(crate) unit_count: u32,
    /// Those whose replies have not been stitched yet.
    pub(crate) runs: Vec<Run>,
    steps: Vec<Step>,
    /// The lane of each piece of the split commands.
    pub(crate) piece_lanes: Vec<u8>,
    literals: Reply,
}

/// Consecutive commands of one connection.
pub(crate) struct Run {
    pub(crate) connection: usize,
    client: u64,
    /// It may advance the epoch.
    pub(crate) is_global: bool,
    /// For a primary's commands: where its last whole transaction ends.
    pub(crate) applies: Option<StreamPosition>,
    /// For a run of the loan, the index of its session there.
    pub(crate) session: Option<usize>,
    shards: ShardSet,
    first_unit: u32,
    /// The lane and index of its latest call.
    last_call: (usize, usize),
    steps: Range<usize>,
}

impl Dispatch {
    pub(crate) fn new(shard_count: usize) -> Self {
        Self {
            lanes: (0..=shard_count).map(|_| None).collect(),
            batched: ShardSet::EMPTY,
            borrowed: ShardSet::EMPTY,
            away: ShardSet::EMPTY,
            loan_is_away: false,
            is_sequenced: false,
            is_out_of_memory: false,
            sequence_number: 0,
            unit_count: 0,
            runs: Vec::new(),
            steps: Vec::new(),
            piece_lanes: Vec::new(),
            literals: Reply::default(),
        }
    }

    #[inline]
    pub(crate) fn loan_lane(&self) -> usize {
        self.lanes.len() - 1
    }

    #[inline]
    pub(crate) fn part(&mut self, lane: usize) -> &mut Part {
        self.lanes[lane].get_or_insert_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.involved().is_empty()
    }

    /// The position of a new unit's first call.
    #[inline]
    pub(crate) fn begin_unit(&mut self, in_loan: bool) -> Position {
        self.unit_count += 1;
        Position { unit: self.unit_count + if in_loan { LOAN_UNITS } else { 0 }, call: 0 }
    }

    /// Starts a run. If it joins the loan, [`end_run`](Self::end_run) must bring its session.
    pub(crate) fn begin_run(&mut self, connection: usize, caller: Caller, in_loan: bool) -> Run {
        let position = self.begin_unit(in_loan);
        let session = in_loan.then(|| {
            let loan = self.part(self.loan_lane());
            let session = loan.sessions.len();
            loan.push(Call { op: Op::Enter(session), args: 0..0, caller, position });
            session
        });
        let steps = self.steps.len()..self.steps.len();
        Run {
            connection,
            client: caller.address.id,
            is_global: false,
            applies: None,
            session,
            shards: ShardSet::EMPTY,
            first_unit: position.unit,
            last_call: (usize::MAX, 0),
            steps,
        }
    }

    pub(crate) fn end_run(&mut self, mut run: Run, session: &mut Option<Box<Session>>) {
        if run.session.is_some() {
            self.part(self.loan_lane()).sessions.push(session.take());
        }
        run.steps.end = self.steps.len();
        self.batched |= run.shards;
        self.runs.push(run);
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
        if run.session.is_none() && lane != run.last_call.0 {
            run.shards |= ShardSet::only(lane);
        }
        let part = self.part(lane);
        let args = part.requests.push(source, args);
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
            let end = part.requests.push_each(piece).end;
            part.calls.last_mut().expect("the lane has a call").args.end = end;
        }
    }

    /// Adds work that answers no connection. It needs the loan only if it spans shards.
    pub(crate) fn add_task(
        &mut self,
        op: Op,
        shards: ShardSet,
        session: Option<Box<Session>>,
    ) -> &mut Part {
        let lane = shards.single().unwrap_or(self.loan_lane());
        let in_loan = lane == self.loan_lane();
        *if in_loan { &mut self.borrowed } else { &mut self.batched } |= shards;
        let position = self.begin_unit(in_loan);
        let call = |op| Call { op, args: 0..0, caller: Caller::default(), position };
        let part = self.part(lane);
        if session.is_some() {
            part.push(call(Op::Enter(part.sessions.len())));
            part.sessions.push(session);
        }
        part.push(call(op));
        part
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
            (Some(Step::Literal(bytes)), Step::Literal(next)) => bytes.end = next.end,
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

    /// The shards that it needs.
    pub(crate) fn involved(&self) -> ShardSet {
        self.batched | self.borrowed
    }

    /// Gives the dispatch its place in their order, and returns those that the sender must visit.
    /// `micros` is the earliest time that it may be stamped with, and becomes the latest that it was.
    pub(crate) fn enqueue(
        &mut self,
        shards: &Shards,
        id: Borrower,
        epoch: Option<u64>,
        micros: &mut u64,
    ) -> ShardSet {
        let (involved, mut to_visit) = (self.involved(), ShardSet::EMPTY);
        (self.away, self.loan_is_away) = (self.batched, !self.borrowed.is_empty());
        let (is_sequenced, is_out_of_memory) =
            (self.is_sequenced, std::mem::take(&mut self.is_out_of_memory));
        for lane in self.used_lanes() {
            let part = self.part(lane);
            (part.origin, part.dispatch, part.lane) = (id.worker, id.dispatch, lane);
            (part.epoch, part.is_sequenced, part.is_out_of_memory) =
                (epoch, is_sequenced, is_out_of_memory);
        }
        // Only what spans shards needs their locks at once. Otherwise a busy worker would take
        // nearly all of them on every tick, and they would act as one.
        let spanning = self.runs.iter().map(|run| run.shards).filter(|shards| shards.len() > 1);
        let joint =
            if is_sequenced { involved } else { spanning.fold(self.borrowed, BitOr::bitor) };
        if !joint.is_empty() {
            // Locking in ascending order rules out deadlock between senders.
            let inboxes: Vec<_> =
                joint.iter().map(|shard| (shard, shards.inboxes[shard].lock())).collect();
            *micros = inboxes.iter().map(|(_, inbox)| inbox.last_micros).fold(*micros, u64::max);
            if is_sequenced {
                self.sequence_number = shards.effect_log.take_number();
            }
            if self.loan_is_away {
                self.part(self.loan_lane()).micros = *micros;
            }
            // Each lock may go once its inbox is filled: whoever sees an effect there and then turns
            // to a later inbox waits for its lock.
            for (shard, mut inbox) in inboxes {
                to_visit |= self.fill(shard, &mut inbox, id, *micros);
            }
        }
        for shard in involved.without(joint).iter() {
            let mut inbox = shards.inboxes[shard].lock();
            *micros = inbox.last_micros.max(*micros);
            to_visit |= self.fill(shard, &mut inbox, id, *micros);
        }
        to_visit
    }

    fn fill(&mut self, shard: usize, inbox: &mut Queue, id: Borrower, micros: u64) -> ShardSet {
        inbox.last_micros = micros;
        if let Some(mut part) = self.lanes[shard].take_if(|_| self.batched.contains(shard)) {
            part.micros = micros;
            inbox.items.push_back(Item::Part(part));
        }
        if self.borrowed.contains(shard) {
            inbox.items.push_back(Item::Lend(id));
        }
        if inbox.needs_visit() { ShardSet::only(shard) } else { ShardSet::EMPTY }
    }

    fn used_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        self.batched.iter().chain((!self.borrowed.is_empty()).then_some(self.loan_lane()))
    }

    /// The loan's part, once all its shards have arrived.
    pub(crate) fn take_ready_loan(&mut self) -> Option<Box<Part>> {
        let wanted = self.borrowed.len();
        let mut loan = self.lanes[self.loan_lane()].take_if(|loan| loan.shards.len() == wanted)?;
        loan.shards.sort_unstable_by_key(|shard| shard.index());
        Some(loan)
    }

    pub(crate) fn take_back(&mut self, part: Box<Part>) {
        let lane = part.lane;
        if lane == self.loan_lane() {
            self.loan_is_away = false;
        } else {
            self.away = self.away.without(ShardSet::only(lane));
        }
        self.lanes[lane] = Some(part);
    }

    pub(crate) fn is_back(&self) -> bool {
        self.away.is_empty() && !self.loan_is_away
    }

    /// Whether the run's own lanes are back. It need not wait for a slow script in another.
    pub(crate) fn is_answered(&self, run: &Run) -> bool {
        if run.session.is_some() {
            !self.loan_is_away
        } else {
            run.shards.without(self.away) == run.shards
        }
    }

    /// Empties it for another tick.
    pub(crate) fn reset(&mut self) {
        for lane in self.used_lanes() {
            self.part(lane).reset();
        }
        (self.batched, self.borrowed) = (ShardSet::EMPTY, ShardSet::EMPTY);
        (self.is_sequenced, self.unit_count) = (false, 0);
        self.steps.clear();
        self.steps.shrink_to(crate::requests::MAX_KEPT_CAPACITY / size_of::<Step>());
        self.piece_lanes.clear();
        self.piece_lanes.shrink_to(crate::requests::MAX_KEPT_CAPACITY);
        self.literals.clear();
    }
}
