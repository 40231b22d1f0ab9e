//! Whatever changes come between the reads, a reader sees the collection as it was frozen.

use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::*;
use crate::array::{Array, ArrayLimits, Content, MAX_INDEX};
use crate::sorted_set::{PackLimits, SortedSet};
use crate::stream::tests::{Readers, store};
use crate::stream::{
    BlockLimits, Delivery, Entry, EntryList, Id, Order, Owner, Pending, Pins, Threshold, Trim, When,
};
use crate::{Field, Map, MapLimits};

/// `read` adds to its last argument, and says whether more is to come. Later rounds show that a
/// reader leaves nothing behind.
fn check<C, E: PartialEq>(
    new: impl Fn() -> C,
    change: impl Fn(&mut C, &mut Rng),
    freeze: impl Fn(&mut C, &Gauge) -> Vec<E>,
    mut read: impl FnMut(&mut C, &mut Vec<E>) -> bool,
) {
    for seed in 0..12 {
        let (rng, mut collection) = (&mut Rng::with_seed(seed), new());
        let kept = Arc::new(AtomicIsize::new(0));
        let counter = Arc::clone(&kept);
        let gauge: Gauge = Arc::new(move |bytes| _ = counter.fetch_add(bytes, Relaxed));
        for round in 0..3 {
            (0..1500).for_each(|_| change(&mut collection, rng));
            let (expected, mut seen) = (freeze(&mut collection, &gauge), Vec::new());
            let pace = 1 << rng.u8(..8);
            loop {
                (0..rng.usize(..pace)).for_each(|_| change(&mut collection, rng));
                if !read(&mut collection, &mut seen) {
                    break;
                }
            }
            assert!(seen == expected, "seed {seed}, round {round}");
            assert_eq!(kept.load(Relaxed), 0, "seed {seed}, round {round}");
        }
    }
}

/// For a reader that may take any order.
fn sorted_at_end<E: Ord>(has_more: bool, seen: &mut [E]) -> bool {
    if !has_more {
        seen.sort_unstable();
    }
    has_more
}

fn sorted<E: Ord>(elements: impl Iterator<Item = E>) -> Vec<E> {
    let mut elements = Vec::from_iter(elements);
    elements.sort_unstable();
    elements
}

fn text(rng: &mut Rng, variety: usize) -> Vec<u8> {
    let number = rng.usize(..variety);
    number.to_string().repeat([1, 1, 3, 9, 130][number % 5]).into_bytes()
}

#[test]
fn a_map() {
    let own = |field: Field| (field.name.to_vec(), field.value.to_vec(), field.expiry);
    let change = |map: &mut Map, rng: &mut Rng| {
        let (name, value) = (&text(rng, 2000), &text(rng, 20));
        let expiry = rng.bool().then(|| rng.u64(..1000));
        match rng.u8(..100) {
            0..60 => {
                _ = map.insert(Field { name, value, expiry }, MapLimits { fields: 4, bytes: 9 })
            }
            60..80 => _ = map.remove(name),
            80..99 => _ = map.set_expiry(name, expiry),
            _ => map.remove_due(rng.u64(..300), &mut 50, |_| {}),
        }
    };
    check(
        Map::default,
        change,
        |map, gauge| {
            map.freeze(gauge);
            sorted(map.iter().map(own))
        },
        |map, seen| sorted_at_end(map.read_frozen(|field| seen.push(own(field))), seen),
    );
}

#[test]
fn a_sorted_set() {
    let own = |(member, score): (&[u8], f64)| (member.to_vec(), score.to_bits());
    let change = |set: &mut SortedSet, rng: &mut Rng| {
        let (member, limits) = (text(rng, 3000), PackLimits { members: 4, member_len: 9 });
        match rng.u16(..500) {
            0..400 => set.update(&member, limits, |_| Some(rng.i8(-20..20).into())).unwrap(),
            400..499 => _ = set.remove(&member),
            // Enough to make the arena move members.
            _ => {
                let start = rng.usize(..=set.len() / 2);
                set.remove_range(start..start + set.len() / 2);
            }
        }
    };
    check(
        SortedSet::default,
        change,
        |set, gauge| {
            set.freeze(gauge);
            sorted(set.iter().map(own))
        },
        |set, seen| {
            sorted_at_end(set.read_frozen(|member, score| seen.push(own((member, score)))), seen)
        },
    );
}

#[test]
fn an_array() {
    let own = |(index, element): (u64, Content)| (index, element.with_text(<[u8]>::to_vec));
    let change = |array: &mut Array, rng: &mut Rng| {
        let limits = ArrayLimits { sparse_up_to: 4, dense_down_to: 2 };
        let index = [0, 0, 1 << 40, MAX_INDEX - 999][rng.usize(..4)] + rng.u64(..1000);
        match rng.u16(..1000) {
            0..900 => _ = array.set(index, &text(rng, 100), limits),
            900..999 => _ = array.remove(index..=index.saturating_add(rng.u64(..20)), limits),
            _ => {
                let mut other = Array::new(16);
                (0..500).for_each(|index| _ = other.set(2 * index, b"new", limits));
                array.replace(other);
            }
        }
    };
    check(
        || Array::new(16),
        change,
        |array, gauge| {
            array.freeze(gauge);
            array.range(0..=MAX_INDEX).map(own).collect()
        },
        |array, seen| {
            sorted_at_end(
                array.read_frozen(|index, element| seen.push((index, element.to_vec()))),
                seen,
            )
        },
    );
}

#[test]
fn a_list() {
    let change = |list: &mut List, rng: &mut Rng| {
        let (element, limit) = (&text(rng, 100), BlockLimit { elements: 6, bytes: 300 });
        let end = if rng.bool() { End::Front } else { End::Back };
        match rng.u16(..2000) {
            0..900 => list.push(end, element, limit),
            900..1400 => list.insert(rng.usize(..=list.len()), element, limit),
            1400..1700 if !list.is_empty() => list.replace(rng.usize(..list.len()), element, limit),
            1700..1850 => _ = list.remove_equal(element, end, rng.usize(..9), limit),
            1850 => list.remove_end(end, usize::MAX, limit),
            _ => list.remove_end(end, rng.usize(..9), limit),
        }
    };
    check(
        List::default,
        change,
        |list, gauge| {
            list.freeze(gauge);
            list.iter(End::Front).map(<[u8]>::to_vec).collect()
        },
        |list, seen| list.read_frozen(|element| seen.push(element.to_vec())),
    );
}

#[test]
fn a_list_of_entries() {
    [0, 1, 3000].into_iter().for_each(check_entries_within);
}

fn check_entries_within(memory: usize) {
    let store = store(memory);
    let own =
        |entry: &Entry| (entry.id, Vec::from_iter(entry.fields().map(|(_, value)| value.to_vec())));
    let change = |list: &mut EntryList, rng: &mut Rng| {
        // Going on from the last live entry uses the IDs of deleted ones again.
        let top = list.last(&Pins::new()).map_or(0, |entry| entry.id.ms);
        let trim = Trim {
            threshold: Threshold::MaxLen(list.len().saturating_sub(rng.usize(..9))),
            limit: 99,
        };
        match rng.u8(..100) {
            0..70 => {
                let (id, limits) =
                    (Id::new(top + rng.u64(1..3), 0), BlockLimits { entries: 5, bytes: 0 });
                list.append(id, &[b"name", &text(rng, 100)], limits);
            }
            70..90 => _ = list.remove(Id::new(rng.u64(..=top), 0)),
            90..94 => (top.saturating_sub(rng.u64(..20))..=top)
                .for_each(|ms| _ = list.remove(Id::new(ms, 0))),
            94..97 => _ = list.trim_blocks(trim),
            97 => _ = store.wants_pages() && list.seal() > 0,
            _ => {
                let mut readers = Readers { held: Id::MIN..=Id::new(top / 2, 0), unread: Id::MAX };
                list.trim_entries(trim, &mut readers, |_, _| {});
            }
        }
        list.settle();
        store.work();
    };
    let mut start = None;
    check(
        || EntryList::new(&store),
        change,
        |list, gauge| {
            list.freeze(gauge);
            list.range(Id::MIN..=Id::MAX, &Pins::new()).map(|entry| own(&entry)).collect()
        },
        |list, seen| {
            let pins = &Pins::new();
            start = list.read_block(start.unwrap_or(Id::MIN), When::Frozen, pins, |entries| {
                assert!(entries.iter().all(|entry| list.contains(entry.id, When::Frozen, pins)));
                seen.extend(entries.iter().map(own));
            });
            list.thaw_before(start);
            start.is_some()
        },
    );
}

#[derive(Default)]
struct Group {
    pending: Pending<()>,
    owners: Vec<Owner>,
    /// The orders that are left to read, last first.
    orders: Vec<Order>,
}

#[test]
fn a_pending_list() {
    let change = |Group { pending, owners, .. }: &mut Group, rng: &mut Rng| {
        let id = Id::new(rng.u64(..300), 0);
        match rng.u8(..200) {
            0..130 => {
                let owner = owners.get(rng.usize(..=owners.len())).copied();
                pending.set(Delivery { id, owner, time: rng.u64(..20), count: rng.u64(..99_000) });
            }
            130..134 => owners.push(pending.add_owner(())),
            134..137 if !owners.is_empty() => {
                pending.remove_owner(owners.swap_remove(rng.usize(..owners.len())));
            }
            _ => _ = pending.remove(id),
        }
    };
    let freeze = |Group { pending, owners, orders }: &mut Group, gauge: &Gauge| {
        pending.freeze(gauge);
        let by_owner = owners.iter().map(|&owner| Order::Of(owner));
        orders.extend(by_owner.chain([Order::Unowned, Order::ByTime, Order::ById]));
        let mut all = Vec::from_iter(pending.iter_from(Id::MIN, None));
        all.extend(pending.iter_by_time().chain(pending.iter_by_time().take(pending.len_of(None))));
        all.extend(owners.iter().rev().flat_map(|&owner| pending.iter_from(Id::MIN, Some(owner))));
        all
    };
    let mut resume = None;
    check(Group::default, change, freeze, |Group { pending, orders, .. }, seen| {
        resume =
            pending.read(orders[orders.len() - 1], resume, When::Frozen, |entry| seen.push(entry));
        orders.pop_if(|_| resume.is_none());
        if orders.is_empty() {
            pending.thaw();
        }
        pending.is_frozen()
    });
}
