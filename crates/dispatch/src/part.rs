//! The work that a dispatch has for one shard, or for one loan, and the results of doing that work.

use std::collections::VecDeque;
use std::ops::Range;

use slotwise_buffers::Buffer;
use slotwise_engine::{
    Blocked, Caller, Command, Context, Effects, Flags, Position, PropagationTargets, Session,
    Shard, ShardSet, Share, flags,
};
use slotwise_resp::Reply;

use crate::message::Postponement;
use crate::requests::{MAX_KEPT_CAPACITY, Requests};

/// A part with more calls than this is worth waking its shard's own thread for.
const MAX_QUICK_CALLS: usize = 256;
/// Likewise for calls that may be slow.
const MAX_SHORT_CALLS: usize = 64;

pub(crate) const QUICK: Flags = flags!(Flags: FAST | BRIEF);
pub(crate) const USUALLY_QUICK: Flags = QUICK.union(flags!(Flags: WRITE | PUBSUB));
pub(crate) const MAY_ADD_DATA: Flags = Flags::DENYOOM.union(Flags::SCRIPT);

/// Work that some other thread wants done on shards.
pub(crate) type Job = Box<dyn FnOnce(&mut Context) + Send>;

pub(crate) struct Call {
    pub(crate) op: Op,
    pub(crate) args: Range<usize>,
    pub(crate) caller: Caller,
    /// Only a call that stands for its whole unit is number 0 there, and so can be refused by its shard.
    pub(crate) position: Position,
}

#[derive(Clone, Copy)]
pub(crate) enum Op {
    Command(&'static Command),
    BlockingCommand(&'static Command),
    /// A command that is flagged `WAITS_FOR_KEY`. If it would block, it postpones the rest of the run.
    Attempt(&'static Command),
    /// A piece of a split command, other than its first.
    Piece(&'static Command),
    /// One shard's share of a gather.
    Map(&'static Command),
    /// Shows monitors a command that needed no shard.
    Show(&'static Command),
    /// Ends the session's watch, and skips the transaction if the watch was broken or there is no
    /// room for it. Has the number of the transaction's commands.
    Exec(usize),
    /// Answers in place of the next call, which is of this command, if the caller may not run it.
    Authorize(&'static Command),
    /// Pins the pages of the next call, which is of this command. If that would take waiting for the
    /// disk, postpones the rest of the run.
    Pin(&'static Command),
    /// Answers in place of the next command or transaction, if its open slot lacks some of its keys.
    CheckSlot,
    /// Answers a command that a transaction has queued in an open slot.
    CheckQueued(&'static Command),
    Unwatch,
    /// Lets go of what a closed connection has left in the shards.
    ReleaseSession,
    /// One shard's share of `ReleaseSession`, for a connection that has left only subscriptions and tracking.
    ReleaseSubscriptions,
    /// Ends the caller's wait, which had this deadline.
    TimeOut(u64),
    /// Ends the wait of a caller that has disconnected.
    Abandon,
    ServeDeferredKeys,
    /// Frees about so many bytes.
    Evict(usize),
    /// Runs the next of the part's jobs.
    Job,
    Cron,
}

/// A place among the sequenced work of one shard.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Number {
    pub(crate) shard: usize,
    /// How many numbers that shard's inbox had given out before.
    pub(crate) count: u64,
}

/// Where a part goes back to.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub(crate) worker: usize,
    pub(crate) dispatch: usize,
    pub(crate) lane: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    /// One shard executes the part by itself.
    #[default]
    Batch,
    /// The part's shards come together in one thread.
    Loan,
    /// A loan that may well run long, and so marks its inboxes as a paused script does, from the
    /// moment that it is queued.
    Long,
    /// A loan that may take further shards as it runs.
    Roaming,
}

/// The parts that take one place in the order together: a loan, or the batch parts of the runs that
/// share shards.
#[derive(Default)]
pub(crate) struct Group {
    /// In the order of their shards.
    #[expect(clippy::vec_box, reason = "parts travel between threads as boxes")]
    pub(crate) parts: Vec<Box<Part>>,
    pub(crate) shards: ShardSet,
    /// The earliest time that the parts may be stamped with.
    pub(crate) micros: u64,
    /// Whether the settings give all work a place in the effect log.
    pub(crate) orders_effects: bool,
    /// Whether the group needs a place in the effect log, whatever the settings.
    pub(crate) publishes: bool,
    /// For clients' runs, the version of the [waited keys](crate::waited_keys) that planning saw.
    pub(crate) waited_keys: Option<u64>,
    /// Set when the group first meets a long script's mark, to the number of marks made by then. The
    /// group ignores later ones, so that a stream of long scripts cannot starve it.
    pub(crate) marks_heeded: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Part {
    pub(crate) origin: Origin,
    /// Which of its dispatch's groups the part belongs to.
    pub(crate) group: usize,
    pub(crate) mode: Mode,
    /// The shards that the part needs in order to begin.
    pub(crate) wanted: ShardSet,
    /// The epoch that the part was planned in, if that matters.
    pub(crate) epoch: Option<u64>,
    pub(crate) micros: u64,
    /// The part's place on each of its shards. Empty unless it is sequenced.
    pub(crate) numbers: Vec<Number>,
    pub(crate) is_out_of_memory: bool,
    /// The units of the runs that have been taken back, and must not be executed.
    pub(crate) retracted: Vec<Range<u32>>,

    pub(crate) requests: Requests,
    pub(crate) calls: Buffer<Call>,
    /// In cluster mode, the slots that planning has found for the calls, which spares hashing again.
    pub(crate) slots: Vec<Option<u16>>,
    /// For a loan of one run, the state of its connection.
    pub(crate) session: Option<Box<Session>>,
    pub(crate) jobs: VecDeque<Job>,
    /// The flags of all the calls' commands.
    flags: Flags,
    has_slow_call: bool,
    /// Whether the part has a share of a gather that may read many keys.
    has_slow_map: bool,
    /// Another thread has executed the part, so its buffers are in that thread's cache.
    pub(crate) has_travelled: bool,
    /// Filled just before the part runs, and emptied right after.
    #[expect(clippy::vec_box, reason = "shards travel between threads as boxes")]
    pub(crate) shards: Vec<Box<Shard>>,

    pub(crate) results: Results,
    pub(crate) effects: Effects,
    /// The propagation targets that were switched on when the part began to run.
    pub(crate) targets: PropagationTargets,
    /// The bytes that the part has kept through its last [`reset`](Self::reset).
    pub(crate) kept: usize,
}

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) replies: Reply,
    /// Where each call's reply ends. Calls beyond these were stale, and did not run.
    pub(crate) reply_ends: Buffer<usize>,
    /// The calls that left their clients waiting.
    pub(crate) blocked: Vec<(usize, Blocked)>,
    /// The runs that have been cut short, by their last calls.
    pub(crate) postponed: Vec<(usize, Box<Postponement>)>,
    /// The gathers' shares, by unit. Planning puts them here, and the maps fill them.
    pub(crate) shares: VecDeque<(u32, Share)>,
    /// The clients whose replies outgrew their output limit, and are incomplete.
    pub(crate) overflowed: Vec<u64>,
    /// If the part ran the cron, whether more is due.
    pub(crate) cron_has_more: Option<bool>,
    /// If the part evicted, the bytes that were asked for and the bytes freed.
    pub(crate) eviction: Option<(usize, usize)>,
}

impl Part {
    /// An epoch that no shard is ever in, so that the part comes back stale.
    pub(crate) const STALE: Option<u64> = Some(u64::MAX);

    /// Adds a call and returns its index.
    #[inline(always)]
    pub(crate) fn push(&mut self, call: Call) -> usize {
        if let Op::Command(command)
        | Op::Piece(command)
        | Op::BlockingCommand(command)
        | Op::Attempt(command)
        | Op::Map(command) = call.op
        {
            self.flags |= command.flags;
            let is_slow = !command.flags.intersects(USUALLY_QUICK);
            self.has_slow_call |= is_slow;
            if let Op::Map(_) = call.op {
                self.has_slow_map |= is_slow && command.flags.contains(Flags::READONLY);
            }
        }
        self.calls.push(call);
        self.calls.len() - 1
    }

    /// Notes the slot of the latest call's one key.
    #[inline]
    pub(crate) fn note_slot(&mut self, slot: usize) {
        self.slots.resize(self.calls.len() - 1, None);
        self.slots.push(Some(slot as u16));
    }

    /// Whether running the part costs less than waking another thread to do so.
    pub(crate) fn is_quick(&self) -> bool {
        !self.has_slow_call
            && !self.flags.contains(Flags::PAUSES)
            // Another thread's shares take longer to fetch than to make.
            && self.calls.len() - self.results.shares.len() <= MAX_QUICK_CALLS
    }

    /// Whether the part is quick as long as its scripts and ranges are small, which most are.
    pub(crate) fn is_short(&self) -> bool {
        !self.has_slow_map
            && !self.flags.intersects(Flags::PAUSES | Flags::MIGRATES)
            && self.calls.len() <= MAX_SHORT_CALLS
    }

    /// Whether the part may have to wait in its middle. It must have its shards.
    pub(crate) fn needs_stack(&self) -> bool {
        self.has_script()
            || self.flags.intersects(Flags::PAUSES | Flags::MIGRATES)
            || self.needs_room()
    }

    /// Whether the part may run a script, which can pause or roam.
    pub(crate) fn has_script(&self) -> bool {
        // A C module's command may call a script.
        self.flags.intersects(Flags::SCRIPT | Flags::C_MODULE) || self.mode == Mode::Roaming
    }

    /// Whether the part could add data under a limit that planning has not found used up. It must have
    /// its shards.
    pub(crate) fn needs_room(&self) -> bool {
        self.flags.intersects(MAY_ADD_DATA)
            && !self.is_out_of_memory
            && self.shards[0].shared().enforces_maxmemory()
    }

    pub(crate) fn is_sequenced(&self) -> bool {
        !self.numbers.is_empty()
    }

    /// Whether a command from a primary or a log was answered with an error.
    pub(crate) fn has_failed_replay(&self) -> bool {
        let mut calls = self.calls.iter().enumerate().take(self.results.reply_ends.len());
        calls.any(|(index, call)| {
            call.caller.is_replay() && self.results.plain_reply(index).starts_with(b"-")
        })
    }

    /// Empties the part for another dispatch, keeping buffers of ordinary size.
    pub(crate) fn reset(&mut self) {
        if self.capacity() > MAX_KEPT_CAPACITY * 2 {
            *self = Self::default();
        }
        // Taking the cache lines back in one sweep is far quicker than one at a time, while planning.
        if std::mem::take(&mut self.has_travelled) {
            self.requests.overwrite();
            self.calls.iter_mut().for_each(|call| call.args = 0..0);
        }
        self.numbers.clear();
        self.retracted.clear();
        self.requests.truncate(0);
        self.calls.clear();
        self.slots.clear();
        self.results.replies.clear();
        self.results.reply_ends.clear();
        self.results.blocked.clear();
        self.results.postponed.clear();
        self.results.shares.clear();
        self.results.overflowed.clear();
        self.effects.commands.clear();
        self.effects.markers.clear();
        (self.session, self.flags, self.has_slow_call) = (None, Flags::empty(), false);
        (self.has_slow_map, self.kept) = (false, self.capacity());
    }

    fn capacity(&self) -> usize {
        let requests = self.requests.capacity() + self.calls.size();
        let replies = self.results.replies.capacity() + self.results.reply_ends.size();
        let effects = self.effects.commands.capacity() + self.effects.list.size();
        size_of::<Self>() + requests + replies + effects
    }
}

impl Results {
    pub(crate) fn has_run(&self, call: usize) -> bool {
        call < self.reply_ends.len()
    }

    /// Where the replies to `calls` lie.
    #[inline]
    pub(crate) fn offsets(&self, calls: Range<usize>) -> Range<usize> {
        let start = calls.start.checked_sub(1).map_or(0, |previous| self.reply_ends[previous]);
        start..self.reply_ends[calls.end - 1]
    }

    /// A call's reply, without its big strings.
    pub(crate) fn plain_reply(&self, call: usize) -> &[u8] {
        &self.replies.as_bytes()[self.offsets(call..call + 1)]
    }

    pub(crate) fn blocked(&self, call: usize) -> Option<Blocked> {
        let found = self.blocked.binary_search_by_key(&call, |(call, _)| *call).ok()?;
        Some(self.blocked[found].1)
    }

    #[inline]
    pub(crate) fn take_postponement(&mut self, last_call: usize) -> Option<Box<Postponement>> {
        let found = self.postponed.iter().position(|(call, _)| *call == last_call)?;
        Some(self.postponed.swap_remove(found).1)
    }

    /// Searches from the share at `next` on, and leaves that behind the one found.
    pub(crate) fn share(&mut self, unit: u32, next: &mut usize) -> &mut Share {
        let passed = self.shares.range(*next..).position(|share| share.0 == unit);
        *next += passed.expect("each map has its share") + 1;
        &mut self.shares[*next - 1].1
    }

    /// Runs are mostly stitched in the order of their shares.
    pub(crate) fn take_share(&mut self, unit: u32) -> Option<Share> {
        let found = self.shares.iter().position(|share| share.0 == unit)?;
        self.shares.remove(found).map(|(_, share)| share)
    }
}

impl Call {
    /// The command, if the call runs one on keys.
    #[inline]
    pub(crate) fn command(&self) -> Option<&'static Command> {
        match self.op {
            Op::Command(command)
            | Op::Piece(command)
            | Op::BlockingCommand(command)
            | Op::Attempt(command) => Some(command),
            _ => None,
        }
    }
}
