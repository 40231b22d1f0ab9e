//! The entries that a group has delivered and that are not yet acknowledged.
//!
//! Each pending entry is one 30-byte record in a slab, and is reachable in three orders:
//!
//! - by ID, through an index of 4-byte slots;
//! - by ID among those of its owner, through another;
//! - by delivery time, through links in the records. Entries without an owner come first, and
//!   entries of the same time stay in the order in which they were set.
//!
//! That makes 38 bytes, and delivering a new entry appends to all three.

use std::iter;
use std::ops::{Index, IndexMut};

use super::Id;
use super::frozen_pending::{Linked, UndoLog};
use super::pending_records::{Record, Records};
use super::runs::Runs;
use super::slab::Slab;
use crate::Frozen;
use crate::defrag::{Defrag, Progress};

/// No record, or no owner.
const NONE: u32 = u32::MAX;

/// A handle to one of a list's owners, valid until that owner is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(u32);

/// What is known about a pending entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub id: Id,
    pub owner: Option<Owner>,
    /// When the entry was last delivered, in milliseconds.
    pub time: u64,
    /// How often the entry was delivered.
    pub count: u64,
}

#[derive(Clone, Default)]
struct Holder<T> {
    data: T,
    by_id: Runs<u32>,
}

/// A pending list whose owners each carry a `T`, reached by indexing with an [`Owner`].
#[derive(Clone)]
pub struct Pending<T> {
    records: Records,
    by_id: Runs<u32>,
    owners: Slab<Holder<T>>,
    oldest: u32,
    newest: u32,
    last_unowned: u32,
    /// Near the last record that was back-dated. The search for the next back-dated record's place
    /// starts here, because such records come in batches of one time.
    finger: u32,
    unowned: usize,
    pub(super) frozen: Frozen<UndoLog>,
}

impl<T: Default> Default for Pending<T> {
    fn default() -> Self {
        Pending {
            records: Records::default(),
            by_id: Runs::default(),
            owners: Slab::default(),
            oldest: NONE,
            newest: NONE,
            last_unowned: NONE,
            finger: NONE,
            unowned: 0,
            frozen: Frozen::default(),
        }
    }
}

impl<T: Default> Pending<T> {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// The bytes of the deliveries, each of which is in two indexes.
    pub fn heap_size(&self) -> usize {
        self.len() * (size_of::<Record>() + 2 * size_of::<u32>())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many entries `owner` has, or how many have no owner.
    pub fn len_of(&self, owner: Option<Owner>) -> usize {
        owner.map_or(self.unowned, |owner| self.owners[owner.0].by_id.len())
    }

    pub fn add_owner(&mut self, data: T) -> Owner {
        Owner(self.owners.insert(Holder { data, by_id: Runs::default() }))
    }

    /// Removes an owner together with its entries, and returns their number.
    pub fn remove_owner(&mut self, owner: Owner) -> usize {
        let count = self.len_of(Some(owner));
        while let Some(&slot) = self.owners[owner.0].by_id.last() {
            self.remove(self.records.id(slot));
        }
        self.owners.remove(owner.0);
        count
    }

    pub fn get(&self, id: Id) -> Option<Delivery> {
        self.find(id).map(|slot| self.delivery(slot))
    }

    pub fn last_id(&self) -> Option<Id> {
        self.by_id.last().map(id_in(&self.records))
    }

    /// Adds an entry or replaces what was known about it.
    ///
    /// This takes logarithmic time, except for a time in the past of other entries, whose place is
    /// found by walking from where the previous such entry went.
    pub fn set(&mut self, delivery: Delivery) {
        if self.is_frozen() {
            self.preserve(delivery.id);
        }
        let owner = delivery.owner.map_or(NONE, |owner| owner.0);
        let found = self.find(delivery.id);
        let keeps_owner = found.is_some_and(|slot| self.records[slot].owner == owner);
        let slot = if let Some(slot) = found {
            self.unlink(slot);
            if !keeps_owner {
                self.disown(slot);
            }
            slot
        } else {
            let slot = self.records.insert(delivery.id);
            self.by_id.insert(slot, id_in(&self.records));
            slot
        };
        self.records.set_time_and_count(slot, delivery.time, delivery.count);
        self.records[slot].owner = owner;
        if owner == NONE {
            self.link_after(self.last_unowned, slot);
            self.last_unowned = slot;
            self.unowned += usize::from(!keeps_owner);
        } else {
            if !keeps_owner {
                self.owners[owner].by_id.insert(slot, id_in(&self.records));
            }
            let older = self.last_not_after(self.records[slot].time());
            if older != self.newest {
                self.finger = slot;
            }
            self.link_after(older, slot);
        }
    }

    /// Removes an entry, and tells whether it was there.
    pub fn remove(&mut self, id: Id) -> bool {
        if self.is_frozen() {
            self.preserve(id);
        }
        let Some(slot) = self.by_id.remove(id, id_in(&self.records)) else {
            return false;
        };
        self.unlink(slot);
        self.disown(slot);
        self.records.remove(slot);
        true
    }

    /// The entries at or above `start` in ID order: all of them, or those of one owner.
    pub fn iter_from(&self, start: Id, owner: Option<Owner>) -> impl Iterator<Item = Delivery> {
        let index = owner.map_or(&self.by_id, |owner| &self.owners[owner.0].by_id);
        index.iter_from(start, id_in(&self.records)).map(|&slot| self.delivery(slot))
    }

    /// The entries without an owner, then the others from the longest idle on.
    pub fn iter_by_time(&self) -> impl Iterator<Item = Delivery> {
        let present = |slot| (slot != NONE).then_some(slot);
        iter::successors(present(self.oldest), move |&slot| present(self.records[slot].newer))
            .map(|slot| self.delivery(slot))
    }

    /// False for some of the handles of removed owners. The others lead to no entries, or to those
    /// of a new owner.
    pub(super) fn has_owner(&self, owner: Owner) -> bool {
        self.owners.reaches(owner.0)
    }

    pub(super) fn oldest_id(&self) -> Option<Id> {
        self.id_at(self.oldest)
    }

    pub(super) fn linked(&self, id: Id) -> Option<Linked> {
        self.find(id).map(|slot| (self.delivery(slot), self.id_at(self.records[slot].newer)))
    }

    fn id_at(&self, slot: u32) -> Option<Id> {
        (slot != NONE).then(|| self.records.id(slot))
    }

    #[inline]
    fn find(&self, id: Id) -> Option<u32> {
        let id_of = id_in(&self.records);
        self.by_id.ceiling(id, &id_of).copied().filter(|slot| id_of(slot) == id)
    }

    fn delivery(&self, slot: u32) -> Delivery {
        let record = &self.records[slot];
        Delivery {
            id: self.records.id(slot),
            owner: (record.owner != NONE).then_some(Owner(record.owner)),
            time: record.time(),
            count: self.records.count(slot),
        }
    }

    /// The record that an owned record of this time follows.
    #[inline]
    fn last_not_after(&self, time: u64) -> u32 {
        let is_after =
            |slot| slot != NONE && slot != self.last_unowned && self.records[slot].time() > time;
        let newer = |slot| {
            if slot == NONE { self.oldest } else { self.records[slot].newer }
        };
        if !is_after(self.newest) {
            return self.newest;
        }
        if is_after(newer(self.last_unowned)) {
            return self.last_unowned;
        }
        let has_finger = self.finger != NONE && self.records[self.finger].owner != NONE;
        let mut slot = if has_finger { self.finger } else { self.newest };
        while is_after(slot) {
            slot = self.records[slot].older;
        }
        while !is_after(newer(slot)) {
            slot = newer(slot);
        }
        slot
    }

    #[inline]
    fn link_after(&mut self, older: u32, slot: u32) {
        let newer = if older == NONE { self.oldest } else { self.records[older].newer };
        self.join(older, slot);
        self.join(slot, newer);
    }

    #[inline]
    fn join(&mut self, older: u32, newer: u32) {
        if self.is_frozen() && older != NONE {
            self.preserve(self.records.id(older));
        }
        match older {
            NONE => self.oldest = newer,
            _ => self.records[older].newer = newer,
        }
        match newer {
            NONE => self.newest = older,
            _ => self.records[newer].older = older,
        }
    }

    /// Takes a record out of the order by time.
    fn unlink(&mut self, slot: u32) {
        let record = self.records[slot];
        self.join(record.older, record.newer);
        for marker in [&mut self.last_unowned, &mut self.finger] {
            if *marker == slot {
                *marker = record.older;
            }
        }
    }

    /// Takes a record away from its owner, or out of the count of those without one.
    fn disown(&mut self, slot: u32) {
        match self.records[slot].owner {
            NONE => self.unowned -= 1,
            owner => {
                _ = self.owners[owner].by_id.remove(self.records.id(slot), id_in(&self.records))
            }
        }
    }

    /// `visit` offers what an owner's data points to.
    pub fn defrag(&mut self, defrag: &mut Defrag, visit: impl Fn(&mut Defrag, &mut T)) -> Progress {
        defrag.in_turn(&mut [
            &mut |defrag| self.records.defrag(defrag),
            &mut |defrag| self.by_id.defrag(defrag, |_, _| Ok(())),
            &mut |defrag| {
                self.owners.defrag(defrag, |defrag, holders| {
                    defrag.each(holders, |defrag, holder| {
                        visit(defrag, &mut holder.data);
                        holder.by_id.defrag(defrag, |_, _| Ok(()))
                    })
                })
            },
        ])
    }
}

fn id_in(records: &Records) -> impl Fn(&u32) -> Id {
    |&slot| records.id(slot)
}

impl<T> Index<Owner> for Pending<T> {
    type Output = T;

    fn index(&self, owner: Owner) -> &T {
        &self.owners[owner.0].data
    }
}

impl<T> IndexMut<Owner> for Pending<T> {
    fn index_mut(&mut self, owner: Owner) -> &mut T {
        &mut self.owners[owner.0].data
    }
}
