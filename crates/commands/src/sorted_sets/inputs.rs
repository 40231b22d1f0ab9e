//! What a union, an intersection or a difference reads from a key: a sorted set, or a plain one.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use slotwise_collections::sorted_set::{Scored, SortedSet};
use slotwise_collections::{Member, Set, SetForm};
use slotwise_engine::Outcome;
use slotwise_engine::keyspace::Item;

/// What a plain set's members count as.
const PLAIN_SCORE: f64 = 1.0;

pub(super) struct Input<'a> {
    members: Members<'a>,
    pub(super) weight: f64,
}

enum Members<'a> {
    Missing,
    Sorted(&'a SortedSet),
    Plain(&'a Set),
    /// With its members, once they have been spelled out.
    Integers(&'a Set, Rc<OnceCell<Vec<Member<'a>>>>),
}

impl<'a> Input<'a> {
    /// A set of integers is spelled out only once, however often it is among the `items`.
    pub(super) fn of_each(items: impl Iterator<Item = Option<&'a Item>>) -> Outcome<Vec<Self>> {
        let mut spellings = BTreeMap::<&[u8], Rc<_>>::new();
        let input = |item: Option<&'a Item>| {
            let members = match item.map(|item| (item, item.get())) {
                None => Members::Missing,
                Some((_, Ok(set))) => Members::Sorted(set),
                Some((item, Err(_))) => match item.get::<Set>()? {
                    set if set.form() == SetForm::Integers => {
                        Members::Integers(set, Rc::clone(spellings.entry(item.key()).or_default()))
                    }
                    set => Members::Plain(set),
                },
            };
            Ok(Self { members, weight: 1.0 })
        };
        items.map(input).collect()
    }

    pub(super) fn len(&self) -> usize {
        match self.members {
            Members::Missing => 0,
            Members::Sorted(set) => set.len(),
            Members::Plain(set) | Members::Integers(set, _) => set.len(),
        }
    }

    /// Hands over all members, in batches of the given lengths, for as long as `take` returns true.
    pub(super) fn read<'s>(
        &'s self,
        lens: impl Iterator<Item = usize>,
        take: impl FnMut(&mut Vec<Scored<'s>>) -> bool,
    ) {
        let lens = lens.map(|len| len.min(self.len()));
        match &self.members {
            Members::Missing => {}
            Members::Sorted(set) => in_batches(set.iter(), lens, take),
            Members::Integers(set, spelled) => {
                let members = spelled.get_or_init(|| set.iter().collect()).iter();
                in_batches(members.map(|member| (&**member, PLAIN_SCORE)), lens, take);
            }
            Members::Plain(set) => {
                let members = set.iter().filter_map(Member::stored);
                in_batches(members.map(|member| (member, PLAIN_SCORE)), lens, take);
            }
        }
    }

    /// For each of the entries whose member is in this input, in order, tells `visit` the entry's index
    /// and the member's score here.
    pub(super) fn find_each(&self, entries: &[Scored], mut visit: impl FnMut(usize, f64)) {
        match self.members {
            Members::Sorted(set) if !entries.is_empty() => set.find_each(entries, visit),
            Members::Plain(set) | Members::Integers(set, _) => {
                let members: Vec<_> = entries.iter().map(|entry| entry.0).collect();
                let found = set.contains_each(&members).into_iter().enumerate();
                found.filter(|it| it.1).for_each(|(index, _)| visit(index, PLAIN_SCORE));
            }
            Members::Sorted(_) | Members::Missing => {}
        }
    }
}

fn in_batches<'s>(
    mut entries: impl Iterator<Item = Scored<'s>>,
    lens: impl Iterator<Item = usize>,
    mut take: impl FnMut(&mut Vec<Scored<'s>>) -> bool,
) {
    let mut batch = Vec::new();
    for len in lens {
        batch.clear();
        batch.reserve(len);
        entries.by_ref().take(len).for_each(|entry| batch.push(entry));
        if batch.is_empty() || !take(&mut batch) {
            break;
        }
    }
}
