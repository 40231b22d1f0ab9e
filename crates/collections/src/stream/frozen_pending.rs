//! Reading a pending list in steps, as it is or as it was [frozen](crate::frozen).
//!
//! The list is read several times, in different orders. So an *undo log* has the old state of every
//! entry that has changed, until the list thaws.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use either::Either;

use super::{Delivery, Id, Owner, Pending, When};
use crate::{Gauge, Tally};

/// The entries in one read.
const PORTION: usize = if cfg!(test) { 3 } else { 128 };
/// An entry's bytes in the log's two trees, whose nodes are a little over half full.
const LOGGED_SIZE: usize = (size_of::<(Id, Option<Linked>)>() + size_of::<(Owner, Id)>()) * 7 / 4;

/// Which entries to read, and in which order.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    ById,
    /// One owner's entries, by ID.
    Of(Owner),
    /// As [`Pending::iter_by_time`].
    ByTime,
    /// The entries without an owner, in the order in which they were set.
    Unowned,
}

/// An entry, and the ID of the next by time.
pub(super) type Linked = (Delivery, Option<Id>);

pub(super) struct UndoLog {
    /// The greatest ID that was pending. Later ones need no logging.
    last: Option<Id>,
    oldest: Option<Id>,
    /// `None` for an entry that was not pending.
    entries: BTreeMap<Id, Option<Linked>>,
    by_owner: BTreeSet<(Owner, Id)>,
    tally: Tally,
}

impl UndoLog {
    fn covers(&self, id: Id) -> bool {
        Some(id) <= self.last
    }

    /// The logged entries from `start` on, in ID order.
    fn iter_from(&self, start: Id, owner: Option<Owner>) -> impl Iterator<Item = Delivery> {
        let states = match owner {
            None => Either::Left(self.entries.range(start..).map(|(_, state)| state)),
            Some(owner) => {
                let owned = self.by_owner.range((owner, start)..=(owner, Id::MAX));
                Either::Right(owned.map(|(_, id)| &self.entries[id]))
            }
        };
        states.flatten().map(|&(delivery, _)| delivery)
    }
}

impl<T: Default> Pending<T> {
    /// Fixes the entries as they are now, to be read [`When::Frozen`].
    pub fn freeze(&mut self, gauge: &Gauge) {
        let (last, oldest, tally) = (self.last_id(), self.oldest_id(), Tally::new(gauge));
        let (entries, by_owner) = Default::default();
        self.frozen.begin(UndoLog { last, oldest, entries, by_owner, tally });
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.is_some()
    }

    pub fn thaw(&mut self) {
        *self.frozen = None;
    }

    /// Visits a few entries, from the first or from where the last read has said to `resume`.
    pub fn read(
        &self,
        order: Order,
        resume: Option<Id>,
        when: When,
        visit: impl FnMut(Delivery),
    ) -> Option<Id> {
        let (log, start) = (when.state_of(&self.frozen), resume.unwrap_or(Id::MIN));
        let entries: &mut dyn Iterator<Item = Delivery> = match order {
            Order::ById if log.is_none() => &mut self.iter_from(start, None),
            Order::Of(owner) if log.is_none() => &mut self.iter_from(start, Some(owner)),
            Order::ById => &mut self.merged(start, None, log),
            Order::Of(owner) => &mut self.merged(start, Some(owner), log),
            Order::ByTime => &mut self.by_time(resume, log),
            Order::Unowned => {
                &mut self.by_time(resume, log).take_while(|entry| entry.owner.is_none())
            }
        };
        entries.take(PORTION).for_each(visit);
        entries.next().map(|delivery| delivery.id)
    }

    /// Must precede any change to the entry `id`, or to its link by time.
    #[inline(never)]
    pub(super) fn preserve(&mut self, id: Id) {
        if self.frozen.as_ref().is_some_and(|log| log.covers(id) && !log.entries.contains_key(&id))
        {
            let (state, log) = (self.linked(id), self.frozen.state());
            log.entries.insert(id, state);
            log.by_owner.extend(state.and_then(|(delivery, _)| Some((delivery.owner?, id))));
            log.tally.add(LOGGED_SIZE);
        }
    }

    fn by_time(&self, resume: Option<Id>, log: Option<&UndoLog>) -> impl Iterator<Item = Delivery> {
        let first = resume.or_else(|| log.map_or_else(|| self.oldest_id(), |log| log.oldest));
        let state =
            move |id| log.and_then(|log| *log.entries.get(&id)?).or_else(|| self.linked(id));
        iter::successors(first.and_then(state), move |&(_, newer)| state(newer?))
            .map(|(delivery, _)| delivery)
    }

    /// The entries from `start` on in ID order, with the changes in `log` undone.
    fn merged(
        &self,
        start: Id,
        owner: Option<Owner>,
        log: Option<&UndoLog>,
    ) -> impl Iterator<Item = Delivery> {
        let is_there = owner.is_none_or(|owner| self.has_owner(owner));
        let live = is_there.then(|| self.iter_from(start, owner)).into_iter().flatten();
        let mut live =
            live.take_while(move |entry| log.is_none_or(|log| log.covers(entry.id))).peekable();
        let mut logged =
            log.into_iter().flat_map(move |log| log.iter_from(start, owner)).peekable();
        iter::from_fn(move || {
            loop {
                let next_live = live.peek().map(|entry| entry.id);
                if let Some(old) = logged.next_if(|old| next_live.is_none_or(|id| old.id <= id)) {
                    return Some(old);
                }
                let entry = live.next()?;
                if log.is_none_or(|log| !log.entries.contains_key(&entry.id)) {
                    return Some(entry);
                }
            }
        })
    }
}
