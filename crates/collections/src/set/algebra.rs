//! Intersection, union and difference.
//!
//! One set's members are listed in batches, and each batch is sifted through the other sets. Integers
//! stay numbers for as long as they meet only integers. A result that is stored is built in one go.

use ahash::AHashSet;
use either::Either;

use super::{Integers, Layout, Member, Set, SetLimits, Spelling, UNPACKED, as_integer};
use crate::{Map, batch_lens, keep_marked};

/// Up to this many sets are united by asking each about the later ones' members.
const MAX_SETS_TO_ASK: usize = 3;

/// Members that all differ, drawn from some sets.
pub struct Members<'a>(Listing<'a>);

enum Listing<'a> {
    Integers(Vec<i64>),
    Strings(Vec<Member<'a>>),
}

impl Default for Members<'_> {
    fn default() -> Self {
        Self(Listing::Integers(Vec::new()))
    }
}

impl<'a> Members<'a> {
    pub(super) fn of(distinct: impl Iterator<Item = &'a [u8]>) -> Self {
        Self(Listing::Strings(distinct.map(|it| Member(Spelling::Borrowed(it))).collect()))
    }

    /// What all the sets have, in the order of the smallest.
    pub fn intersection(sets: Vec<&'a Set>) -> Self {
        let mut common = Self::default();
        if let Some((smallest, others)) = by_size(sets).split_first() {
            sift(smallest, others, true, usize::MAX, |batch| common.append(batch));
        }
        common
    }

    /// How many members all the sets have, up to `limit`.
    pub fn count_common(sets: Vec<&Set>, limit: usize) -> usize {
        match &by_size(sets)[..] {
            [] => 0,
            [only] => only.len(),
            [smallest, others @ .., largest] => {
                sift(smallest, others, true, limit, |batch| batch.count_in(largest))
            }
        }
        .min(limit)
    }

    /// What any of the sets has, in the order of a small set that was given these members in turn.
    pub fn union(sets: Vec<&'a Set>, limits: SetLimits) -> Self {
        let (sets, mut all) = (distinct(sets), Self::default());
        if sets.iter().all(|set| matches!(set.0, Layout::Integers(_))) {
            let mut values = Vec::with_capacity(sets.iter().map(|set| set.len()).sum());
            for set in sets {
                if let Layout::Integers(integers) = &set.0 {
                    integers.append_to(&mut values, 0..integers.len());
                }
            }
            // This sort merges the sorted runs that it finds.
            values.sort();
            values.dedup();
            return Self(Listing::Integers(values));
        } else if sets.len() <= MAX_SETS_TO_ASK {
            for (nth, set) in sets.iter().enumerate() {
                sift(set, &sets[..nth], false, usize::MAX, |batch| all.append(batch));
            }
        } else {
            let largest = sets.iter().map(|set| set.len()).max().unwrap_or(0);
            let mut seen = AHashSet::with_capacity(2 * largest);
            let members = sets.into_iter().flat_map(Set::iter);
            all = Self(Listing::Strings(members.filter(|&member| seen.insert(member)).collect()));
        }
        all.arranged(limits)
    }

    /// What only `first` has, in its order.
    pub fn difference(first: &'a Set, others: Vec<&Set>, limits: SetLimits) -> Self {
        // Each set costs a lookup per member of the first. Sets smaller than the first are cheaper to
        // merge into one, which keeps the work linear however many there are.
        let merged;
        let mut others = distinct(others);
        let is_small = |set: &Set| set.len() < first.len() / 2;
        if others.iter().filter(|set| is_small(set)).count() > 1 {
            let small = others.extract_if(.., |set| is_small(set)).collect();
            merged = Members::union(small, limits).into_set(limits);
            others.push(&merged);
        }
        let mut rest = Self::default();
        sift(first, &others, false, usize::MAX, |batch| rest.append(batch));
        rest
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Listing::Integers(values) => values.len(),
            Listing::Strings(members) => members.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Hands each member to the one of the two functions that takes its form.
    pub fn for_each<C>(
        &self,
        to: &mut C,
        integer: impl Fn(&mut C, i64),
        string: impl Fn(&mut C, &[u8]),
    ) {
        match &self.0 {
            Listing::Integers(values) => values.iter().for_each(|&value| integer(to, value)),
            Listing::Strings(members) => members.iter().for_each(|member| string(to, member)),
        }
    }

    /// The set, in the form and the order that inserting the members in turn would give it.
    pub fn into_set(self, limits: SetLimits) -> Set {
        let mut members = self.arranged(limits);
        if let Listing::Integers(values) = &members.0
            && values.len() <= limits.integers
        {
            return Set(Layout::Integers(Integers::from_sorted(values)));
        }
        let names = members.spelled();
        // A set that outgrows the integer form is never packed.
        let outgrew_integers = (names.get(..=limits.integers))
            .is_some_and(|first| first.iter().all(|name| as_integer(name).is_some()));
        let packed = if outgrew_integers { UNPACKED } else { limits.packed };
        Set(Layout::Strings(Map::of_names(names, packed)))
    }

    /// A small set keeps its members sorted until the first one that is no integer arrives.
    fn arranged(mut self, limits: SetLimits) -> Self {
        if let Listing::Strings(members) = &mut self.0
            && members.len() <= limits.integers.max(limits.packed.fields)
        {
            let mut leading: Vec<_> = members.iter().map_while(|name| as_integer(name)).collect();
            leading.sort_unstable();
            if leading.len() == members.len() {
                return Self(Listing::Integers(leading));
            }
            members.iter_mut().zip(leading).for_each(|(old, new)| *old = Member::of_integer(new));
        }
        self
    }

    fn spelled(&mut self) -> &mut Vec<Member<'a>> {
        if let Listing::Integers(values) = &self.0 {
            self.0 = Listing::Strings(values.iter().copied().map(Member::of_integer).collect());
        }
        match &mut self.0 {
            Listing::Strings(members) => members,
            Listing::Integers(_) => unreachable!("the integers have just been spelled out"),
        }
    }

    /// Integers are appended to integers only in ascending order. Returns the batch's length.
    fn append(&mut self, mut batch: Self) -> usize {
        let len = batch.len();
        if self.is_empty() {
            *self = batch;
        } else if let (Listing::Integers(values), Listing::Integers(more)) = (&mut self.0, &batch.0)
            && more.first().is_none_or(|first| values.last() < Some(first))
        {
            values.extend_from_slice(more);
        } else {
            self.spelled().append(batch.spelled());
        }
        len
    }

    fn count_in(mut self, set: &Set) -> usize {
        if let Listing::Strings(members) = &self.0 {
            return set.contains_each(members).into_iter().map(usize::from).sum();
        }
        self.retain(set, true);
        self.len()
    }

    /// Keeps the members that are in `set` if `inside`, or else those that are not.
    fn retain(&mut self, set: &Set, inside: bool) {
        if let (Listing::Integers(values), Layout::Integers(integers)) = (&mut self.0, &set.0) {
            return integers.sift(values, inside);
        }
        let members = self.spelled();
        let found = set.contains_each(members);
        keep_marked(members, found.into_iter().map(|is_inside| is_inside == inside));
    }
}

/// A set that is named many times is still looked at only once or twice.
fn distinct(mut sets: Vec<&Set>) -> Vec<&Set> {
    if sets.len() > 2 {
        let mut seen = AHashSet::with_capacity(sets.len());
        sets.retain(|&set| seen.insert(std::ptr::from_ref(set)));
    }
    sets
}

/// An intersection lists the smallest set, and asks the next smallest first, as it is the likeliest to say no.
fn by_size(sets: Vec<&Set>) -> Vec<&Set> {
    let mut sets = distinct(sets);
    sets.sort_by_key(|set| set.len());
    sets
}

/// Hands over the members of `source` that are `inside` all the others, or else outside them all,
/// until `take` has counted at least `wanted`. Returns that count.
fn sift<'a>(
    source: &'a Set,
    others: &[&Set],
    inside: bool,
    wanted: usize,
    mut take: impl FnMut(Members<'a>) -> usize,
) -> usize {
    let mut unlisted = match &source.0 {
        Layout::Integers(integers) => Either::Left(integers),
        Layout::Strings(map) => Either::Right(map.names()),
    };
    let (mut listed, mut found) = (0, 0);
    for len in batch_lens(wanted) {
        let len = len.min(source.len() - listed);
        if len == 0 || found >= wanted {
            break;
        }
        let mut batch = Members(match &mut unlisted {
            Either::Left(integers) => {
                let mut values = Vec::with_capacity(len);
                integers.append_to(&mut values, listed..listed + len);
                Listing::Integers(values)
            }
            Either::Right(names) => {
                let mut members = Vec::with_capacity(len);
                either::for_both!(names, names => for name in names.take(len) {
                    members.push(Member(Spelling::Borrowed(name)));
                });
                Listing::Strings(members)
            }
        });
        for other in others {
            if !batch.is_empty() {
                batch.retain(other, inside);
            }
        }
        (listed, found) = (listed + len, found + take(batch));
    }
    found
}
