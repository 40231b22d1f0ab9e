//! Seeded comparisons with simple models.

use std::collections::BTreeMap;

use fastrand::Rng;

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

#[test]
fn entry_list_matches_an_ordered_map() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let limits = BlockLimits { entries: rng.usize(..8), bytes: [0, 300, 4096][rng.usize(..3)] };
        let (mut list, mut model) = (EntryList::default(), BTreeMap::<Id, Strings>::new());
        let mut used = vec![Id::MIN];
        for _ in 0..800 {
            let id = id_near(rng, &used);
            match rng.u8(..100) {
                0..55 => {
                    // Starting from the last live entry reuses the IDs of deleted ones.
                    let top = model.keys().next_back().or(used.last()).unwrap();
                    let (id, strings) = (id_above(rng, *top), random_strings(rng));
                    list.append(id, &strings.iter().map(Vec::as_slice).collect::<Vec<_>>(), limits);
                    model.insert(id, strings);
                    used.push(id);
                }
                55..97 => assert_eq!(list.remove(id), model.remove(&id).is_some()),
                97 => {
                    let max = rng.usize(model.len() / 2..=model.len());
                    let trim = Trim { threshold: Threshold::MaxLen(max), limit: usize::MAX };
                    let removed = list.trim_blocks(trim) + list.trim_entries(trim, |_| true);
                    assert_eq!(removed, model.len() - max);
                    (0..removed).for_each(|_| drop(model.pop_first()));
                }
                _ => {
                    let trim = Trim { threshold: Threshold::MinId(id), limit: usize::MAX };
                    let before = model.len();
                    model.retain(|kept, _| *kept >= id || kept.seq % 3 == 0);
                    assert_eq!(list.trim_entries(trim, |id| id.seq % 3 != 0), before - model.len());
                }
            }
            let owned = |(id, strings): (&Id, &Strings)| (*id, strings.clone());
            assert_eq!(list.len(), model.len());
            assert_eq!(list.first_id(), model.keys().next().copied());
            assert_eq!(list.get(id).map(unpack), model.get_key_value(&id).map(owned));
            let ids = |entry: Entry| entry.id;
            assert!(
                list.iter_from(id).map(ids).take(9).eq(model.range(id..).map(|e| *e.0).take(9))
            );
            let backwards = model.range(..=id).rev().map(|e| *e.0);
            assert!(list.iter_back_from(id).map(ids).take(9).eq(backwards.take(9)), "seed {seed}");
        }
        assert!(list.iter_from(Id::MIN).map(unpack).eq(model.clone()), "seed {seed}");
        assert!(
            list.iter_back_from(Id::MAX).map(unpack).eq(model.into_iter().rev()),
            "seed {seed}"
        );
        list.trim_blocks(Trim { threshold: Threshold::MinId(Id::MAX), limit: usize::MAX });
        assert_eq!((list.len(), list.allocated()), (0, 0));
    }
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
fn the_greatest_id_ends_iteration() {
    let mut list = sensor_readings(1);
    list.append(Id::MAX, &[b"a", b"b"], DEFAULT_LIMITS);
    assert_eq!(list.iter_from(Id::MIN).count(), 2);
    assert_eq!(list.iter_back_from(Id::MAX).count(), 2);
    assert_eq!(list.trim_entries(Trim { threshold: Threshold::MaxLen(0), limit: 9 }, |_| false), 0);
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
