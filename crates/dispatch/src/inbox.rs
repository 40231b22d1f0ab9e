//! A shard's queue of work, and the place where the shard rests while nobody works on it.
//!
//! Because an idle shard is parked here and not held by its thread, a borrower can take it, and a
//! sender can run a few quick commands on it, without waking that thread. The lock is never held
//! while work is done.

use std::collections::VecDeque;

use parking_lot::{Mutex, MutexGuard};
use slotwise_engine::{Server, Shard};

use crate::part::Part;

#[repr(align(128))]
pub(crate) struct Inbox(Mutex<Queue>);

pub(crate) struct Queue {
    pub(crate) items: VecDeque<Item>,
    /// The latest time that a dispatch was stamped with here.
    pub(crate) last_micros: u64,
    parked: Option<Box<Shard>>,
}

pub(crate) enum Item {
    Part(Box<Part>),
    /// The shard must go to a borrower, and nothing behind this runs until it is back.
    Lend(Borrower),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Borrower {
    pub(crate) worker: usize,
    pub(crate) dispatch: usize,
}

/// What a worker that looks into an inbox has to do.
pub(crate) enum InboxAction {
    Run(Box<Part>, Box<Shard>),
    Lend(Borrower, Box<Shard>),
    WakeOwner,
}

/// What a worker that has given a shard back has to do.
#[must_use]
pub(crate) enum ReturnAction {
    Rest,
    /// Work is waiting, which nobody else will see to.
    Visit,
    /// Another worker is next in line for it.
    Lend(Borrower, Box<Shard>),
}

impl Inbox {
    pub(crate) fn new(shard: Box<Shard>) -> Self {
        Self(Mutex::new(Queue { items: VecDeque::new(), last_micros: 0, parked: Some(shard) }))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock()
    }

    /// `None` if there is no work, or if the shard is away: whoever parks it will look again.
    pub(crate) fn next_action(&self, server: &Server, worker: usize) -> Option<InboxAction> {
        let mut queue = self.lock();
        let is_owner = queue.parked.as_ref()?.index() == worker;
        if let Item::Part(part) = queue.items.front()?
            && !is_owner
            && !(part.origin == worker && part.is_quick())
        {
            return Some(InboxAction::WakeOwner);
        }
        Some(match (queue.items.pop_front()?, queue.parked.take()?) {
            (Item::Part(part), shard) => InboxAction::Run(part, shard),
            (Item::Lend(borrower), mut shard) => {
                shard.begin_loan(server, queue.items.len());
                InboxAction::Lend(borrower, shard)
            }
        })
    }

    /// Takes the shard from a worker that has finished with it.
    pub(crate) fn take_back(
        &self,
        server: &Server,
        worker: usize,
        mut shard: Box<Shard>,
    ) -> ReturnAction {
        let mut queue = self.lock();
        match queue.items.front() {
            Some(&Item::Lend(borrower)) if borrower.worker != worker => {
                queue.items.pop_front();
                shard.begin_loan(server, queue.items.len());
                ReturnAction::Lend(borrower, shard)
            }
            next => {
                let action = if next.is_some() { ReturnAction::Visit } else { ReturnAction::Rest };
                queue.parked = Some(shard);
                action
            }
        }
    }
}

impl Queue {
    /// If not, whoever has the shard will find the new items when it comes back.
    pub(crate) fn needs_visit(&self) -> bool {
        self.parked.is_some()
    }
}
