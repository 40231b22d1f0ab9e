//! A shard's queue of work, and the place where the shard rests while nobody works on it.
//!
//! Because an idle shard is parked here and not held by its thread, a loan can take it, and a
//! sender can run a few quick commands on it, without waking that thread. The lock is never held
//! while work is done.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use slotwise_engine::{Server, Shard};

use crate::part::{Number, Origin, Part};

#[repr(align(128))]
pub(crate) struct Inbox(Mutex<Queue>);

pub(crate) struct Queue {
    shard: usize,
    pub(crate) items: VecDeque<Item>,
    /// The latest time that work was stamped with here.
    pub(crate) last_micros: u64,
    numbers_given: u64,
    parked: Option<Box<Shard>>,
    /// The roaming script has this shard, or is in line for it.
    pub(crate) is_roamed: bool,
    /// Set while a script that holds this shard has been running for long.
    pub(crate) pause: Option<Pause>,
    /// The marks of the parts that [may run long](crate::part::Mode::Long), and that have this shard
    /// or are in line for it, oldest first.
    pub(crate) long_parts: VecDeque<u64>,
}

pub(crate) enum Item {
    Part(Box<Part>),
    /// The shard must join a loan, and nothing behind this runs until the shard is back.
    Lend(Arc<Loan>),
    /// As `Lend`, to the roaming script that waits in this worker's thread.
    LendToScript(usize),
}

/// The part in which a script has paused.
pub(crate) struct Pause {
    pub(crate) mark: u64,
    pub(crate) part: Origin,
    /// The script's unit. The part's later units have not begun.
    pub(crate) unit: u32,
    /// See [`Part::retracted`].
    pub(crate) retracted: Vec<Range<u32>>,
}

/// A part that waits for its shards. Whoever brings the last one takes the part out.
pub(crate) struct Loan(pub(crate) Mutex<Option<Box<Part>>>);

/// What a worker that has looked into an inbox has to do.
pub(crate) enum InboxAction {
    /// The part has its shards.
    Run(Box<Part>),
    LendToScript(usize, Box<Shard>),
    WakeOwner,
}

impl Inbox {
    pub(crate) fn new(shard: Box<Shard>) -> Self {
        Self(Mutex::new(Queue {
            shard: shard.index(),
            items: VecDeque::new(),
            last_micros: 0,
            numbers_given: 0,
            parked: Some(shard),
            is_roamed: false,
            pause: None,
            long_parts: VecDeque::new(),
        }))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock()
    }
}

impl Queue {
    pub(crate) fn shard(&self) -> usize {
        self.shard
    }

    /// Whether the shard is parked, so that a sender must visit the inbox. If it is not, whoever
    /// parks it will find the new items.
    pub(crate) fn needs_visit(&self) -> bool {
        self.parked.is_some()
    }

    /// Each long script's mark has a number, and later marks have higher ones. An inbox with any mark
    /// is *stalled*: work that is queued now may have to wait long.
    pub(crate) fn oldest_mark(&self) -> Option<u64> {
        self.pause.iter().map(|pause| pause.mark).chain(self.long_parts.front().copied()).min()
    }

    pub(crate) fn next_number(&self) -> Number {
        Number { shard: self.shard, count: self.numbers_given }
    }

    pub(crate) fn take_number(&mut self) -> Number {
        let number = self.next_number();
        self.numbers_given += 1;
        number
    }

    /// Hands the shard to the first item, unless that is a batch which the caller may not run.
    pub(crate) fn next_action(
        &mut self,
        server: &Server,
        may_run: impl FnOnce(&Part) -> bool,
    ) -> Option<InboxAction> {
        self.parked.as_ref()?;
        if let Item::Part(part) = self.items.front()?
            && !may_run(part)
        {
            return Some(InboxAction::WakeOwner);
        }
        match self.items.pop_front()? {
            Item::Part(mut part) => {
                part.shards.extend(self.unpark());
                Some(InboxAction::Run(part))
            }
            Item::Lend(loan) => loan.add(self.lend(server)?).map(InboxAction::Run),
            Item::LendToScript(worker) => {
                Some(InboxAction::LendToScript(worker, self.lend(server)?))
            }
        }
    }

    /// The shard, if it is parked.
    pub(crate) fn lend(&mut self, server: &Server) -> Option<Box<Shard>> {
        let mut shard = self.unpark()?;
        shard.begin_loan(server);
        Some(shard)
    }

    fn unpark(&mut self) -> Option<Box<Shard>> {
        let mut shard = self.parked.take()?;
        shard.note_queue_depth(self.items.len());
        Some(shard)
    }

    /// True if work is waiting, which nobody but the caller will see to.
    #[must_use]
    pub(crate) fn park(&mut self, shard: Box<Shard>) -> bool {
        self.parked = Some(shard);
        !self.items.is_empty()
    }

    /// Follows the roaming script, which has ended at `micros`. The work behind the script needs no
    /// other shard, so its time can be moved up to that.
    pub(crate) fn end_roaming(&mut self, micros: u64) {
        (self.is_roamed, self.last_micros) = (false, self.last_micros.max(micros));
        self.for_each_part(|part| part.micros = part.micros.max(micros));
    }

    /// Visits the parts that wait here. None of them can begin while the inbox is locked.
    pub(crate) fn for_each_part(&mut self, mut visit: impl FnMut(&mut Part)) {
        for item in &mut self.items {
            match item {
                Item::Part(part) => visit(part),
                Item::Lend(loan) => loan.0.lock().iter_mut().for_each(|part| visit(part)),
                Item::LendToScript(_) => {}
            }
        }
    }
}

impl Loan {
    /// Returns the part if it now has all its shards.
    fn add(&self, shard: Box<Shard>) -> Option<Box<Part>> {
        let mut waiting = self.0.lock();
        waiting.as_mut().expect("a loan waits for each of its shards").shards.push(shard);
        let mut part = waiting.take_if(|part| part.shards.len() == part.wanted.len())?;
        part.shards.sort_unstable_by_key(|shard| shard.index());
        Some(part)
    }
}
