//! One tick's runs: their parts, and the recipe for stitching the parts' replies back together.
//!
//! Work travels in *lanes*: one for each shard, and after those one for each loan.
//!
//! - `run`: adding runs and tasks.
//! - `groups`: which lanes travel together, and taking them back.
//! - `stitch`: making replies, and entries for the effect log.

mod groups;
mod run;
mod stitch;

use std::ops::Range;

pub(crate) use groups::Stamp;
pub(crate) use run::Task;
use slotwise_buffers::{Blob, Buffer};
use slotwise_engine::{Session, ShardSet};
use slotwise_resp::Reply;

use crate::message::StreamPosition;
use crate::part::Part;
use crate::requests::{MAX_KEPT_CAPACITY, capacity_of};

/// The most parts of loans that are kept for the next tick.
const MAX_SPARE_LOANS: usize = 32;

pub(crate) struct Dispatch {
    /// `None` while a part is away, and before a lane's first use.
    lanes: Vec<Option<Box<Part>>>,
    shard_count: usize,
    /// The shards' lanes that have calls.
    batched: ShardSet,
    /// The shards' lanes that have not come back.
    away: ShardSet,
    /// The shards' lanes that need a place in the effect log, whatever the settings.
    publishing: ShardSet,
    /// Disjoint sets of shards' lanes that runs tie together.
    ties: Vec<ShardSet>,
    /// For each loan, whether it needs a place in the effect log, whatever the settings.
    loans: Vec<bool>,
    /// The loan that quick roaming scripts join.
    shared_loan: Option<usize>,
    /// The runs, until the dispatch is sent.
    runs: Vec<Run>,
    /// Only the first `group_count` are in use. The others keep their buffers.
    groups: Vec<GroupInFlight>,
    group_count: usize,
    groups_away: usize,
    pub(crate) unit_count: u32,
    steps: Buffer<Step>,
    /// The lane and index of each call whose reply is picked by itself.
    picks: Buffer<(u32, u32)>,
    /// The lane of each piece of the split commands.
    pub(crate) piece_lanes: Buffer,
    literals: Reply,
    /// While a connection is planned, the blobs in which its arguments may lie.
    pub(crate) blobs: Vec<Blob>,
    /// How much data the units that no shard can refuse may add. `None` if there is no bound.
    pub(crate) credit: Option<usize>,
    pub(crate) spent: usize,
    /// Whether a unit of unknown size has been planned although no part can wait for room.
    pub(crate) has_unpaid: bool,
    /// The sum of the lanes' [kept](Part::kept) bytes.
    kept_by_parts: usize,
}

/// Consecutive commands of one connection.
pub(crate) struct Run {
    pub(crate) connection: usize,
    client: u64,
    /// The run may advance the epoch.
    pub(crate) is_global: bool,
    /// The run needs a place in the effect log, whatever the settings.
    pub(crate) publishes: bool,
    /// The commands come from a log or a primary.
    is_replay: bool,
    /// For a primary's commands: where the run's last whole transaction ends.
    pub(crate) applies: Option<StreamPosition>,
    /// The run's lane, if it is a loan.
    pub(crate) loan: Option<usize>,
    /// Other runs are in the same loan, which therefore has no session.
    pub(crate) shares_loan: bool,
    /// For a gather that is a run of its own, the connection's state, which its reduce may change.
    pub(crate) session: Option<Box<Session>>,
    /// The lanes of a batch, or the shards that a loan begins with.
    pub(crate) shards: ShardSet,
    units: Range<u32>,
    /// The lane and index of the latest call.
    last_call: (usize, usize),
    steps: Range<usize>,
}

/// One piece of a run's replies.
pub(crate) enum Step {
    /// Bytes that planning knew already.
    Literal(Range<usize>),
    Replies {
        lane: usize,
        calls: Range<usize>,
    },
    /// The reply of each of these picks.
    Picks(Range<usize>),
    /// A reply that is an array, from which the lane's next elements are taken.
    Array {
        lane: usize,
        call: usize,
    },
    /// An element from the lane of each of these pieces.
    Elements(Range<usize>),
    /// An integer reply, to be added up for the next `Total`.
    Addend {
        lane: usize,
        call: usize,
    },
    Total,
    /// The reduce of a gather, whose map is this call of the first lane.
    Reduce(usize),
}

#[derive(Default)]
struct GroupInFlight {
    /// The shards' lanes, unless the group is a loan.
    batched: ShardSet,
    loan: Option<usize>,
    publishes: bool,
    parts_away: usize,
    /// The runs whose replies have not been stitched yet.
    runs: Vec<Run>,
}

impl GroupInFlight {
    fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        self.batched.iter().chain(self.loan)
    }
}

impl Dispatch {
    pub(crate) fn new(shard_count: usize) -> Self {
        Self {
            lanes: (0..shard_count).map(|_| None).collect(),
            shard_count,
            batched: ShardSet::EMPTY,
            away: ShardSet::EMPTY,
            publishing: ShardSet::EMPTY,
            ties: Vec::new(),
            loans: Vec::new(),
            shared_loan: None,
            runs: Vec::new(),
            groups: Vec::new(),
            group_count: 0,
            groups_away: 0,
            unit_count: 0,
            steps: Buffer::default(),
            picks: Buffer::default(),
            piece_lanes: Buffer::default(),
            literals: Reply::default(),
            blobs: Vec::new(),
            credit: None,
            spent: 0,
            has_unpaid: false,
            kept_by_parts: 0,
        }
    }

    #[inline]
    pub(crate) fn part(&mut self, lane: usize) -> &mut Part {
        self.lanes[lane].get_or_insert_default()
    }

    fn loan_lanes(&self) -> Range<usize> {
        self.shard_count..self.shard_count + self.loans.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.batched.is_empty() && self.loans.is_empty()
    }

    /// About the bytes that an empty dispatch keeps.
    pub(crate) fn capacity(&self) -> usize {
        let recipe = self.steps.size() + self.picks.size() + self.piece_lanes.size();
        self.kept_by_parts + recipe + self.literals.capacity() + capacity_of(&self.runs)
    }

    /// Empties the dispatch for another tick.
    pub(crate) fn reset(&mut self) {
        for lane in self.batched.iter().chain(self.loan_lanes()) {
            let part = self.lanes[lane].as_mut().expect("the lane is back");
            self.kept_by_parts -= part.kept;
            part.reset();
            self.kept_by_parts += part.kept;
        }
        let surplus = self.lanes.drain(self.lanes.len().min(self.shard_count + MAX_SPARE_LOANS)..);
        self.kept_by_parts -= surplus.flatten().map(|part| part.kept).sum::<usize>();
        self.groups.truncate(self.shard_count + MAX_SPARE_LOANS);
        (self.batched, self.publishing) = (ShardSet::EMPTY, ShardSet::EMPTY);
        (self.group_count, self.unit_count, self.spent) = (0, 0, 0);
        self.ties.clear();
        self.loans.clear();
        (self.shared_loan, self.has_unpaid) = (None, false);
        self.steps.clear();
        self.steps.shrink_to(MAX_KEPT_CAPACITY / size_of::<Step>());
        self.picks.clear();
        self.picks.shrink_to(MAX_KEPT_CAPACITY / size_of::<(u32, u32)>());
        self.piece_lanes.clear();
        self.piece_lanes.shrink_to(MAX_KEPT_CAPACITY);
        self.literals.clear();
    }
}
