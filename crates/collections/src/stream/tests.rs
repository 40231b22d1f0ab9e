//! Seeded comparisons with simple models.

use std::collections::BTreeMap;

use std::ops::RangeInclusive;
use std::sync::Arc;

use fastrand::Rng;
use slotwise_spill::Limits;
use slotwise_spill::testing::SimulatedDisk;

use super::*;

type Strings = Vec<Vec<u8>>;

const DEFAULT_LIMITS: BlockLimits = BlockLimits { entries: 100, bytes: 4096 };

fn unpack(entry: Entry) -> (Id, Strings) {
    (entry.id, entry.fields().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect())
}

fn random_strings(rng: &mut Rng) -> Strings {
    let fields = if rng.bool() { 2 } else { rng.usize(1..4) };
    (0..fields)
        .flat_map(|field| {
            let name = if rng.u8(..8) == 0 { b'z' } else { b'a' + field as u8 };
            let len = [0, 1, 5, 28, 125, 300][rng.usize(..6)];
            [vec![name], vec![rng.u8(..); len]]
        })
        .collect()
}

fn id_above(rng: &mut Rng, id: Id) -> Id {
    match rng.u8(..20) {
        0 => Id::new(id.ms + rng.u64(1..1 << 40), rng.u64(..)),
        1..8 => Id::new(id.ms + 1, 0),
        _ => id.successor().unwrap(),
    }
}

/// An ID that was used at some time, or its neighbour.
fn id_near(rng: &mut Rng, used: &[Id]) -> Id {
    let id = used[used.len() - 1 - rng.usize(..used.len().min(150))];
    [id.predecessor(), id.successor(), Some(id), Some(id)][rng.usize(..4)].unwrap_or(id)
}

/// With a limit of zero nothing goes to disk, and with one everything that can.
pub(crate) fn store(memory: usize) -> Arc<Store> {
    let store = Store::new(drop);
    store.attach(Arc::new(SimulatedDisk::new(0)));
    store.set_limits(Limits { memory, disk: 0 });
    store
}

/// Keeps the entries from `unread` on, and every third in `held`.
#[derive(Clone)]
pub(crate) struct Readers {
    pub(crate) held: RangeInclusive<Id>,
    pub(crate) unread: Id,
}

impl Referrers for Readers {
    fn keeps(&self, id: Id) -> bool {
        id >= self.unread
            || (self.held.contains(&id) && id.ms.wrapping_add(id.seq).is_multiple_of(3))
    }

    fn interest_in(&self, ids: RangeInclusive<Id>) -> Interest {
        let meets_held = ids.start() <= self.held.end() && ids.end() >= self.held.start();
        match *ids.start() >= self.unread {
            true => Interest::Lasting,
            false if meets_held || *ids.end() >= self.unread => Interest::Some,
            false => Interest::None,
        }
    }
}

/// Fetches what `pin` asks for, as the dispatcher does. Then `act` must wait for no page.
fn fetched<T>(
    (list, store): (&mut EntryList, &Store),
    pin: impl Fn(&EntryList, &Pins),
    act: impl FnOnce(&mut EntryList) -> T,
) -> T {
    let (mut fetches, mut is_lacking) = (Vec::new(), true);
    while is_lacking {
        let trial = Pins::without_waiting();
        pin(list, &trial);
        is_lacking = trial.lacks_pages();
        fetches.push(trial.into_fetch());
        fetches.iter_mut().for_each(Fetch::complete);
    }
    let reads = store.stats().reads;
    let result = act(list);
    assert_eq!(store.stats().reads, reads);
    list.settle();
    result
}

/// Two lists get the same changes, one of them mostly on disk. Both must match the model.
#[test]
fn entry_list_matches_an_ordered_map() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let limits = BlockLimits { entries: rng.usize(..8), bytes: [0, 300, 4096][rng.usize(..3)] };
        let stores = [store(0), store([1, 4000][seed as usize % 2])];
        let (mut lists, mut model) = (stores.each_ref().map(EntryList::new), BTreeMap::new());
        let mut used = vec![Id::MIN];
        for _ in 0..800 {
            let (id, other) = (id_near(rng, &used), id_near(rng, &used));
            let both = lists.iter_mut().zip(stores.iter().map(|store| &**store));
            match rng.u8(..100) {
                0..60 => {
                    // Starting from the last live entry reuses the IDs of deleted ones.
                    let top = model.keys().next_back().or(used.last()).unwrap();
                    let (id, strings) = (id_above(rng, *top), random_strings(rng));
                    let slices = Vec::from_iter(strings.iter().map(Vec::as_slice));
                    for it in both {
                        fetched(it, EntryList::pin_for_append, |list| {
                            list.append(id, &slices, limits)
                        });
                    }
                    model.insert(id, strings);
                    used.push(id);
                }
                60..93 => {
                    let was_there = model.remove(&id).is_some();
                    for it in both {
                        let pin = |list: &EntryList, pins: &Pins| _ = list.pin(id, pins);
                        assert_eq!(fetched(it, pin, |list| list.remove(id)), was_there);
                    }
                }
                93..96 => both.for_each(|(list, store)| _ = store.wants_pages() && list.seal() > 0),
                kind => {
                    let max = rng.usize(model.len() / 2..=model.len());
                    let threshold = [Threshold::MaxLen(max), Threshold::MinId(id)][rng.usize(..2)];
                    let trim =
                        Trim { threshold, limit: [usize::MAX, rng.usize(1..40)][rng.usize(..2)] };
                    let readers = Readers { held: id_near(rng, &used)..=other, unread: other };
                    let removed = Vec::from_iter(both.map(|it| match kind {
                        96 => fetched(
                            it,
                            |list, pins| list.pin_for_trim(trim, 0, &(), pins),
                            |list| list.trim_blocks(trim),
                        ),
                        97 => fetched(
                            it,
                            |list, pins| list.pin_for_trim(trim, 0, &(), pins),
                            |list| list.trim_entries(trim, &mut (), |_, _| {}).count,
                        ),
                        _ => fetched(
                            it,
                            |list, pins| list.pin_for_trim(trim, 0, &readers, pins),
                            |list| list.trim_entries(trim, &mut readers.clone(), |_, _| {}).count,
                        ),
                    }));
                    let (before, mut left) = (model.len(), removed[0]);
                    let (most, below) = match threshold {
                        Threshold::MaxLen(max) => (before - max, Id::MAX),
                        Threshold::MinId(min) => (model.range(..min).count(), min),
                    };
                    model.retain(|&id, _| {
                        let goes = left > 0 && id < below && (kind < 98 || !readers.keeps(id));
                        left -= usize::from(goes);
                        !goes
                    });
                    assert!(
                        left == 0 && removed[0] == removed[1] && removed[0] <= most.min(trim.limit)
                    );
                    assert!(kind != 97 || trim.limit < usize::MAX || removed[0] == most);
                }
            }
            stores[1].work();
            let (ids, count) = (id.min(other)..=id.max(other), rng.usize(1..20));
            let owned = |(id, strings): (&Id, &Strings)| (*id, strings.clone());
            assert_eq!(lists[0].block_count(), lists[1].block_count());
            for (list, store) in lists.iter_mut().zip(&stores) {
                let pins = &Pins::new();
                assert_eq!(
                    (list.len(), list.first_id()),
                    (model.len(), model.keys().next().copied())
                );
                assert_eq!(list.get(id, pins).map(unpack), model.get_key_value(&id).map(owned));
                let expected = model.range(ids.clone()).map(|(id, _)| *id);
                let way = [Direction::Forward, Direction::Backward][rng.usize(..2)];
                let pin =
                    |list: &EntryList, pins: &Pins| list.pin_range(ids.clone(), way, count, pins);
                let agrees = fetched((list, store), pin, |list| match way {
                    Direction::Forward => list
                        .range(ids.clone(), pins)
                        .take(count)
                        .map(|it| it.id)
                        .eq(expected.take(count)),
                    Direction::Backward => list
                        .range_back(ids.clone(), pins)
                        .take(count)
                        .map(|it| it.id)
                        .eq(expected.rev().take(count)),
                });
                assert!(agrees, "seed {seed}");
            }
        }
        assert!(stores[1].stats().reads > 0 || (limits.entries, limits.bytes) == (0, 0));
        for (list, store) in lists.iter_mut().zip(&stores) {
            let (copy, pins) = (list.clone(), Pins::new());
            list.trim_blocks(Trim { threshold: Threshold::MinId(Id::MAX), limit: usize::MAX });
            assert_eq!((list.len(), list.block_count(), list.piece_count()), (0, 0, 0));
            assert!(copy.range(Id::MIN..=Id::MAX, &pins).map(unpack).eq(model.clone()));
            let backwards = copy.range_back(Id::MIN..=Id::MAX, &pins).map(unpack);
            assert!(backwards.eq(model.clone().into_iter().rev()), "seed {seed}");
            drop(copy);
            store.work();
            assert_eq!((store.stats().memory, store.stats().cold, store.stats().disk), (0, 0, 0));
        }
    }
}

#[test]
fn scattered_deletions_keep_to_the_limit_and_trimming_reads_one_page() {
    let (rng, store) = (&mut Rng::with_seed(0), store(20_000));
    let mut list = EntryList::new(&store);
    for n in 1..=20_000 {
        list.append(Id::new(n, 0), &[b"name", b"value"], BlockLimits { entries: 10, bytes: 0 });
        list.settle();
    }
    for _ in 0..1000 {
        store.work();
        assert!(store.stats().memory <= 20_000);
        list.remove(Id::new(rng.u64(..20_000), 0));
        list.settle();
    }
    let reads = store.stats().reads;
    list.trim_blocks(Trim { threshold: Threshold::MaxLen(1000), limit: usize::MAX });
    assert!(list.len() < 1010 && store.stats().reads <= reads + 1);
}

fn sensor_readings(entries: u64) -> EntryList {
    let mut list = EntryList::default();
    for n in 0..entries {
        let id = Id::new(1_700_000_000_000 + n / 300, n % 300);
        list.append(id, &[b"sensor", b"kitchen", b"reading", b"21.625"], DEFAULT_LIMITS);
    }
    list
}

#[test]
fn block_trimming_keeps_whole_blocks_and_respects_the_limit() {
    let mut list = sensor_readings(1000);
    assert_eq!(list.trim_blocks(Trim { threshold: Threshold::MaxLen(0), limit: 250 }), 200);
    assert_eq!(
        list.trim_blocks(Trim { threshold: Threshold::MaxLen(501), limit: usize::MAX }),
        200
    );
    assert_eq!((list.len(), list.block_count()), (600, 6));
}

#[test]
fn short_entries_are_small() {
    assert!(sensor_readings(10_000).allocated() <= 20 * 10_000);
}

#[test]
fn trimming_up_to_a_deleted_end_leaves_no_empty_block() {
    let mut list = sensor_readings(2);
    let last = list.last(&Pins::new()).unwrap().id;
    list.remove(last);
    let trim = Trim { threshold: Threshold::MinId(last), limit: usize::MAX };
    assert_eq!(list.trim_entries(trim, &mut (), |_, _| {}).count, 1);
    assert_eq!((list.first_id(), list.block_count()), (None, 0));
}

#[test]
fn the_greatest_id_ends_iteration() {
    let mut list = sensor_readings(1);
    list.append(Id::MAX, &[b"a", b"b"], DEFAULT_LIMITS);
    assert_eq!(list.range(Id::MIN..=Id::MAX, &Pins::new()).count(), 2);
    assert_eq!(list.range_back(Id::MIN..=Id::MAX, &Pins::new()).count(), 2);
    let trim = Trim { threshold: Threshold::MaxLen(0), limit: 9 };
    let mut readers = Readers { held: Id::MIN..=Id::MIN, unread: Id::MIN };
    assert_eq!(list.trim_entries(trim, &mut readers, |_, _| {}).count, 0);
}

#[test]
fn pending_list_matches_a_list_in_time_order() {
    for seed in 0..20 {
        let rng = &mut Rng::with_seed(seed);
        let mut pending = Pending::<u8>::default();
        let mut owners: Vec<Owner> = (0..3).map(|n| pending.add_owner(n)).collect();
        let mut model: Vec<Delivery> = Vec::new();
        for step in 0..700 {
            // From the second half of the seeds on, IDs lie around the limits of the packed forms.
            let [ms, seq] = [(); 2].map(|()| match seed {
                0..10 => 0,
                _ => {
                    [0, (1 << 15) - 2, (1 << 32) - 2, (1 << 47) - 2, u64::MAX - 99][rng.usize(..5)]
                }
            });
            let spread = if seed < 10 { step / 20 } else { 2 };
            let id = Id::new(ms + rng.u64(..=spread), seq + rng.u64(..4));
            let (chosen, before) = (rng.usize(..3), model.len());
            match rng.u8(..100) {
                0..65 => {
                    let owner = (rng.u8(..5) > 0).then_some(owners[chosen]);
                    let time = if rng.bool() { step / 4 } else { rng.u64(..=step / 4) };
                    let count = [0, 1, 65_534, 65_535, u64::MAX][rng.usize(..5)];
                    let delivery = Delivery { id, owner, time, count };
                    pending.set(delivery);
                    model.retain(|known| known.id != id);
                    model.push(delivery);
                    model.sort_by_key(|known| known.owner.map(|_| known.time));
                }
                65..99 => {
                    model.retain(|known| known.id != id);
                    assert_eq!(pending.remove(id), model.len() < before);
                }
                _ => {
                    model.retain(|known| known.owner != Some(owners[chosen]));
                    assert_eq!(pending.remove_owner(owners[chosen]), before - model.len());
                    owners[chosen] = pending.add_owner(chosen as u8);
                }
            }
            assert!(pending.iter_by_time().eq(model.iter().copied()), "seed {seed}");
            assert_eq!(pending.get(id), model.iter().copied().find(|known| known.id == id));
            assert_eq!(pending.last_id(), model.iter().map(|known| known.id).max());
            assert_eq!(pending[owners[chosen]], chosen as u8);

            let owner = rng.bool().then_some(owners[chosen]);
            assert_eq!(pending.len_of(owner), model.iter().filter(|d| d.owner == owner).count());
            let mut listed = model.clone();
            listed.retain(|known| known.id >= id && (owner.is_none() || known.owner == owner));
            listed.sort_by_key(|known| known.id);
            assert!(pending.iter_from(id, owner).eq(listed), "seed {seed}");
        }
    }
}
