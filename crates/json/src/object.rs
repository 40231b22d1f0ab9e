//! An object's members, in Redis's order: a new member goes last, and the last member takes the
//! place of one that is removed.
//!
//! Most objects are small, and are only a list. A large object also has an index from names to
//! positions, which `IndexMap` would give to every object.

use std::sync::LazyLock;

use ahash::RandomState;
use compact_str::CompactString;
use hashbrown::HashTable;
use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress, Value};

use crate::value::{Json, defrag_text, text_heap_size};

/// Up to this many members, comparing names is as quick as hashing one.
const MAX_UNINDEXED: usize = 16;

type Member = (CompactString, Json);

#[derive(Clone, Debug, Default)]
pub(crate) struct Object {
    members: Vec<Member>,
    index: Option<Box<HashTable<usize>>>,
}

impl Object {
    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.members.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub(crate) fn member(&self, position: usize) -> (&str, &Json) {
        let (name, value) = &self.members[position];
        (name, value)
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        match &self.index {
            Some(index) => index.find(hash(name), |&at| self.members[at].0 == name).copied(),
            None => self.members.iter().position(|(own, _)| own == name),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Json> {
        self.position(name).map(|at| &self.members[at].1)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Json> {
        self.position(name).map(|at| &mut self.members[at].1)
    }

    pub(crate) fn value_mut(&mut self, position: usize) -> &mut Json {
        &mut self.members[position].1
    }

    /// A member's value, which is added as null if it is missing.
    pub(crate) fn entry(&mut self, name: CompactString) -> &mut Json {
        let position = self.position(&name).unwrap_or_else(|| self.push(name));
        &mut self.members[position].1
    }

    fn push(&mut self, name: CompactString) -> usize {
        let position = self.members.len();
        self.members.push((name, Json::Null));
        match &mut self.index {
            Some(index) => add_to_index(index, &self.members, position),
            None if position == MAX_UNINDEXED => self.reindex(),
            None => {}
        }
        position
    }

    /// Returns whether the member existed.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        let Some(position) = self.position(name) else { return false };
        self.members.swap_remove(position);
        if self.members.len() < self.members.capacity() / 4 {
            self.members.shrink_to(self.members.len() * 2);
            self.reindex();
        } else if let Some(index) = &mut self.index {
            index.find_entry(hash(name), |&at| at == position).expect("it is indexed").remove();
            if let Some((moved, _)) = self.members.get(position) {
                let was_last = |&at: &usize| at == self.members.len();
                *index.find_mut(hash(moved), was_last).expect("it is indexed") = position;
            }
        }
        true
    }

    /// As [`remove`](Self::remove), but all later members move up, which takes linear time.
    pub(crate) fn remove_in_order(&mut self, name: &str) -> bool {
        let Some(position) = self.position(name) else { return false };
        self.members.remove(position);
        if let Some(index) = &mut self.index {
            index.find_entry(hash(name), |&at| at == position).expect("it is indexed").remove();
            index.iter_mut().for_each(|at| *at -= usize::from(*at > position));
        }
        true
    }

    fn reindex(&mut self) {
        self.index = (self.len() > MAX_UNINDEXED).then(|| {
            let mut index = HashTable::with_capacity(self.len());
            (0..self.len()).for_each(|position| add_to_index(&mut index, &self.members, position));
            Box::new(index)
        });
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.members.shrink_to_fit();
    }

    /// The heap bytes of the object itself, without those of its values.
    pub(crate) fn own_heap_size(&self) -> usize {
        let names: usize = self.members.iter().map(|(name, _)| text_heap_size(name)).sum();
        let index = self.index.as_deref().map_or(0, |index| {
            block_size(size_of_val(index)) + block_size(index.allocation_size())
        });
        block_size(self.members.capacity() * size_of::<Member>()) + names + index
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.members);
        if let Some(index) = &mut self.index {
            defrag.boxed(index);
            let size = index.allocation_size();
            if index.iter().next().is_some_and(|position| defrag.should_copy(position, size)) {
                **index = (**index).clone();
            }
        }
        defrag.each(&mut self.members, |defrag, (name, value)| {
            defrag_text(name, defrag);
            value.defrag(defrag)
        })
    }
}

/// The members' order does not count.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(name, value)| other.get(name) == Some(value))
    }
}

fn hash(name: &str) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(name)
}

fn add_to_index(index: &mut HashTable<usize>, members: &[Member], position: usize) {
    let hash_of = |&at: &usize| hash(&members[at].0);
    index.insert_unique(hash_of(&position), position, hash_of);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_and_ordered_through_growth_and_removals() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut object, mut model) = (Object::default(), Vec::<(String, Json)>::new());
        for step in 0..6000 {
            let name = random.u8(..80).to_string();
            let position = model.iter().position(|(own, _)| *own == name);
            assert_eq!(object.position(&name), position);

            let value = Json::Number(step.into());
            let is_shrinking = step / 500 % 2 == 1;
            if random.u8(..8) == 0 && !is_shrinking {
                assert_eq!(object.remove_in_order(&name), position.is_some());
                position.map(|at| model.remove(at));
            } else if is_shrinking || random.u8(..4) == 0 {
                assert_eq!(object.remove(&name), position.is_some());
                position.map(|at| model.swap_remove(at));
                assert!(position.is_none() || object.members.capacity() <= 4 * model.len() + 4);
            } else {
                *object.entry(name.as_str().into()) = value.clone();
                match position {
                    Some(at) => model[at].1 = value,
                    None => model.push((name, value)),
                }
            }
            assert!(object.iter().eq(model.iter().map(|(name, value)| (name.as_str(), value))));
        }
    }
}
