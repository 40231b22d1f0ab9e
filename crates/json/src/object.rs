//! An object's members, in the order in which they were added.
//!
//! A removed member leaves a hole, and the holes are closed once they outnumber the members. So a
//! removal keeps the order and yet takes constant time on average, which `IndexMap` cannot do. A
//! large object also has an index from names to slots.

use std::sync::LazyLock;

use ahash::RandomState;
use compact_str::CompactString;
use hashbrown::HashTable;
use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress, Value};

use crate::value::{Json, defrag_text, text_heap_size};

/// Up to this many slots, comparing names is as quick as hashing one.
const MAX_UNINDEXED: usize = 16;

type Slot = Option<(CompactString, Json)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Object {
    slots: Vec<Slot>,
    len: usize,
    index: Option<Box<HashTable<usize>>>,
}

impl Object {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.slots.iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Json> {
        self.slots.iter_mut().flatten().map(|(_, value)| value)
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = (usize, &Json)> {
        self.slots.iter().enumerate().filter_map(|(slot, member)| Some((slot, &member.as_ref()?.1)))
    }

    pub(crate) fn slot_mut(&mut self, slot: usize) -> &mut Json {
        &mut self.slots[slot].as_mut().expect("the slot is in use").1
    }

    /// A member's slot and value.
    pub(crate) fn find(&self, name: &str) -> Option<(usize, &Json)> {
        let is_it = |&slot: &usize| self.slots[slot].as_ref().is_some_and(|(own, _)| own == name);
        let slot = match &self.index {
            Some(index) => *index.find(hash(name), is_it)?,
            None => (0..self.slots.len()).find(is_it)?,
        };
        self.slots[slot].as_ref().map(|(_, value)| (slot, value))
    }

    /// A member's value, which is added as null if it is missing. No other member's slot changes.
    pub(crate) fn entry(&mut self, name: &str) -> &mut Json {
        let found = self.find(name).map(|(slot, _)| slot);
        let slot = found.unwrap_or_else(|| self.push(name));
        self.slot_mut(slot)
    }

    fn push(&mut self, name: &str) -> usize {
        let slot = self.slots.len();
        self.slots.push(Some((name.into(), Json::Null)));
        self.len += 1;
        match &mut self.index {
            Some(index) => add_to_index(index, &self.slots, slot),
            None => self.reindex(),
        }
        slot
    }

    /// Takes back the latest addition. No other member's slot changes.
    pub(crate) fn pop(&mut self) {
        self.vacate(self.slots.len() - 1);
        self.slots.pop();
    }

    /// Removes members. The others' slots may change.
    pub(crate) fn remove_slots(&mut self, slots: &[usize]) {
        slots.iter().for_each(|&slot| self.vacate(slot));
        if self.slots.len() > 2 * self.len {
            self.slots.retain(Option::is_some);
            self.shrink_to_fit();
            self.reindex();
        }
    }

    fn vacate(&mut self, slot: usize) {
        let (name, _) = self.slots[slot].take().expect("the slot is in use");
        self.len -= 1;
        if let Some(index) = &mut self.index
            && let Ok(entry) = index.find_entry(hash(&name), |&own| own == slot)
        {
            entry.remove();
        }
    }

    fn reindex(&mut self) {
        self.index = (self.slots.len() > MAX_UNINDEXED).then(|| {
            let mut index = HashTable::with_capacity(self.len);
            self.slots().for_each(|(slot, _)| add_to_index(&mut index, &self.slots, slot));
            Box::new(index)
        });
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.slots.shrink_to_fit();
    }

    /// The heap bytes of the object itself, without those of its values.
    pub(crate) fn own_heap_size(&self) -> usize {
        let names: usize = self.slots.iter().flatten().map(|(name, _)| text_heap_size(name)).sum();
        let index = self.index.as_deref().map_or(0, |index| {
            block_size(size_of_val(index)) + block_size(index.allocation_size())
        });
        block_size(self.slots.capacity() * size_of::<Slot>()) + names + index
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.slots);
        if let Some(index) = &mut self.index {
            defrag.boxed(index);
            let size = index.allocation_size();
            if index.iter().next().is_some_and(|slot| defrag.should_copy(slot, size)) {
                **index = (**index).clone();
            }
        }
        defrag.each(&mut self.slots, |defrag, slot| {
            let Some((name, value)) = slot else { return Ok(()) };
            defrag_text(name, defrag);
            value.defrag(defrag)
        })
    }
}

/// The members' order does not count.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        let is_shared = |(name, value)| other.find(name).is_some_and(|(_, theirs)| theirs == value);
        self.len == other.len && self.iter().all(is_shared)
    }
}

fn hash(name: &str) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(name)
}

fn add_to_index(index: &mut HashTable<usize>, slots: &[Slot], slot: usize) {
    let hash_of = |&slot: &usize| hash(&slots[slot].as_ref().expect("the slot is in use").0);
    index.insert_unique(hash_of(&slot), slot, hash_of);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_order_through_growth_and_removals() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut object, mut model) = (Object::default(), Vec::<(String, Json)>::new());
        for step in 0..6000 {
            let name = random.u8(..80).to_string();
            let position = model.iter().position(|(own, _)| *own == name);
            let found = object.find(&name);
            assert_eq!(found.map(|(_, value)| value), position.map(|at| &model[at].1));

            let value = Json::Number(step.into());
            let is_shrinking = step / 500 % 2 == 1;
            match found.map(|(slot, _)| slot).zip(position) {
                Some((slot, at)) if is_shrinking || random.u8(..4) == 0 => {
                    object.remove_slots(&[slot]);
                    model.remove(at);
                    assert!(object.slots.len() <= 2 * model.len());
                }
                Some((_, at)) => (*object.entry(&name), model[at].1) = (value.clone(), value),
                None if is_shrinking => {
                    object.entry(&name);
                    object.pop();
                }
                None => {
                    *object.entry(&name) = value.clone();
                    model.push((name, value));
                }
            }
            assert_eq!(object.len(), model.len());
            assert!(object.iter().eq(model.iter().map(|(name, value)| (name.as_str(), value))));
        }
    }
}
