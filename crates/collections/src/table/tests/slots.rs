//! Tables that are ordered by slot, under every kind of skew.

use std::collections::{BTreeMap, HashMap, HashSet};

use fastrand::Rng;
use slotwise_slots::{SLOTS, SlotSet, slot_of};

use super::random_volatile;
use super::{Records, reseeded};
use crate::{Payload, Record, Table};

/// Makes keys for the slots of one shard.
struct Keys {
    shard_count: usize,
    /// A hash tag for each slot.
    tags: Vec<u32>,
}

impl Keys {
    fn new(shard_count: usize) -> Self {
        let mut tags = vec![0; SLOTS];
        (0..110_000).for_each(|tag: u32| tags[slot_of(tag.to_string().as_bytes())] = tag);
        Self { shard_count, tags }
    }

    fn table(&self, seed: u64) -> Records {
        reseeded(Table::by_slot(self.shard_count - 1, self.shard_count), seed)
    }

    fn ranks(&self) -> usize {
        SLOTS / self.shard_count
    }

    fn slot(&self, rank: usize) -> usize {
        (rank + 1) * self.shard_count - 1
    }

    fn key(&self, rank: usize, number: usize) -> Vec<u8> {
        format!("{{{}}}{number}", self.tags[self.slot(rank)]).into()
    }

    /// A key whose slot is spread in one of several ways.
    fn draw(&self, skew: usize, rng: &mut Rng) -> Vec<u8> {
        let ranks = self.ranks();
        match skew {
            0 => self.key(rng.usize(..ranks), 0),
            1 => self.key(ranks - 1, rng.usize(..3_000)),
            2 => self.key(37 + rng.usize(..20), rng.usize(..150)),
            3 => self.key(rng.usize(..10) * (ranks / 10), rng.usize(..300)),
            _ => self.draw(rng.usize(..4), rng),
        }
    }
}

fn record(key: &[u8], expiry: Option<u64>) -> Record<()> {
    Record::new(key, Payload::Inline(b""), expiry)
}

fn sorted<'a>(entries: impl Iterator<Item = &'a Record<()>>) -> Vec<&'a [u8]> {
    let mut keys: Vec<_> = entries.map(Record::key).collect();
    keys.sort_unstable();
    keys
}

type Model = BTreeMap<Vec<u8>, Option<u64>>;

fn compare(table: &Records, model: &Model, hidden: &SlotSet) {
    let mut by_slot = HashMap::<_, Vec<_>>::new();
    model.keys().for_each(|key| by_slot.entry(slot_of(key)).or_default().push(&key[..]));
    assert_eq!(table.occupied_slots(), Some(&by_slot.keys().copied().collect()));
    for (&slot, keys) in &by_slot {
        assert_eq!(&sorted(table.in_slot(slot)), keys);
        let volatile = keys.iter().filter(|key| model[**key].is_some()).count();
        assert_eq!(table.len_of_slot(slot), keys.len());
        assert_eq!(table.volatile_len_of_slot(slot), volatile);
    }
    let visible: Vec<_> = model.keys().filter(|key| !hidden.contains(slot_of(key))).collect();
    let (mut scanned, mut cursor) = (Vec::new(), None);
    while cursor != Some(0) {
        cursor = Some(table.scan(cursor.unwrap_or(0), 1, |entry| scanned.push(entry)));
    }
    assert_eq!(sorted(scanned.into_iter()), visible);
    assert_eq!(sorted(table.visible()), visible);
    assert_eq!(table.visible_len(), visible.len());

    let displacement: usize = table.segments.iter().map(|it| usize::from(it.displacement)).sum();
    assert!(displacement <= 2 * table.len() + 100, "{displacement} for {}", table.len());
    let nested = table.directory.cell_count().saturating_sub(1 << table.hashing.rank_bits);
    assert!(nested <= 8 * table.segments.len());
}

#[test]
fn agrees_with_a_model_under_any_skew_and_with_slots_hidden() {
    for (skew, shard_count) in [3, 1, 16, 128, 5].into_iter().enumerate() {
        let (keys, mut rng) = (Keys::new(shard_count), Rng::with_seed(skew as u64));
        let (mut table, mut model) = (keys.table(1), Model::new());
        let mut hidden = SlotSet::EMPTY;
        for step in 0..16_000 {
            let key = keys.draw(skew, &mut rng);
            if rng.u8(..100) < if step / 4_000 % 2 == 0 { 85 } else { 5 } {
                let expiry = rng.bool().then(|| step + rng.u64(..3_000));
                let old = table.insert(record(&key, expiry));
                assert_eq!(old.map(|old| old.expiry()), model.insert(key, expiry));
            } else {
                assert_eq!(table.remove(&key).map(|old| old.expiry()), model.remove(&key));
            }
            if step % 10 == 0 {
                let is_visible = |key: &[u8]| !hidden.contains(slot_of(key));
                match table.random(&mut rng) {
                    Some(entry) => assert!(is_visible(entry.key())),
                    None => assert_eq!(table.visible_len(), 0),
                }
                match random_volatile(&mut table, &mut rng) {
                    Some(entry) => assert!(is_visible(entry.key()) && entry.expiry().is_some()),
                    None => assert!(model.iter().all(|(key, at)| at.is_none() || !is_visible(key))),
                }
            }
            if step % 1_000 == 999 {
                while table.earliest_deadline().is_some_and(|deadline| deadline <= step) {
                    if let Some(due) = table.next_due(step, &mut 5) {
                        table.remove_at(due);
                    }
                }
                model.retain(|key, at| {
                    at.is_none_or(|at| at > step) || hidden.contains(slot_of(key))
                });
                compare(&table, &model, &hidden);
                let share = rng.u8(..3);
                hidden = (0..SLOTS).filter(|_| rng.u8(..3) < share).collect();
                table.set_hidden(&hidden);
            }
        }
        model.keys().for_each(|key| _ = table.remove(key).unwrap());
        assert_eq!((table.directory.cell_count(), table.segments.len()), (1, 1));
    }
}

#[test]
fn scans_and_walks_meet_each_lasting_entry_once_while_segments_split_and_merge() {
    let keys = Keys::new(7);
    for seed in 0..5 {
        let (mut table, mut rng) = (keys.table(seed), Rng::with_seed(seed));
        let lasting: HashSet<_> = (0..500).map(|_| keys.draw(4, &mut rng)).collect();
        lasting.iter().for_each(|key| _ = table.insert(record(key, None)));
        let chosen: SlotSet = (0..SLOTS).filter(|_| rng.bool()).collect();
        let (mut scanned, mut walked) = (HashSet::new(), HashSet::new());
        let (mut scan, mut walk, mut passing) = (Some(0), Some(0), Vec::new());
        while scan.or(walk).is_some() {
            let note = |seen: &mut HashSet<_>, key: &[u8]| assert!(seen.insert(key.to_vec()));
            scan = scan.map(|cursor| {
                table.scan(cursor, rng.usize(..12), |it| note(&mut scanned, it.key()))
            });
            walk = walk.and_then(|cursor| table.skip_to_slots(cursor, &chosen));
            walk = walk.map(|cursor| table.walk(cursor, |it| note(&mut walked, it.key())));
            (scan, walk) = (scan.filter(|&it| it != 0), walk.filter(|&it| it != 0));
            if rng.u8(..30) == 0 {
                passing.drain(..).for_each(|key: Vec<u8>| _ = table.remove(&key));
                let (skew, count) = (rng.usize(..4), rng.usize(..2) * 600);
                passing.extend((0..count).map(|_| [keys.draw(skew, &mut rng), vec![0]].concat()));
                passing.iter().for_each(|key| _ = table.insert(record(key, None)));
            }
        }
        assert!(lasting.is_subset(&scanned));
        assert!(lasting.iter().all(|key| walked.contains(key) || !chosen.contains(slot_of(key))));
    }
}

#[test]
fn random_picks_favour_neither_big_slots_nor_small_ones() {
    let (keys, mut rng) = (Keys::new(4), Rng::with_seed(1));
    let mut table = keys.table(1);
    let sizes = [(0, 1_000), (1, 1), (900, 300), (901, 40), (4_000, 159)];
    for (rank, len) in sizes {
        (0..len).for_each(|number| _ = table.insert(record(&keys.key(rank, number), Some(1))));
    }
    let (mut picks, mut volatile_picks) = (HashMap::<_, usize>::new(), vec![0_usize; SLOTS]);
    for _ in 0..table.len() * 40 {
        *picks.entry(table.random(&mut rng).unwrap().key().to_vec()).or_default() += 1;
        volatile_picks[slot_of(random_volatile(&mut table, &mut rng).unwrap().key())] += 1;
    }
    assert_eq!(picks.len(), table.len());
    assert!(picks.values().all(|count| (15..75).contains(count)));
    for (rank, len) in sizes {
        let count = volatile_picks[keys.slot(rank)];
        assert!(count.abs_diff(len * 40) < len * 4 + 40, "{count} picks among {len} entries");
    }
}

#[test]
fn draining_a_big_slot_from_its_front_leaves_few_segments_to_pass() {
    let keys = Keys::new(2);
    let (mut table, slot) = (keys.table(1), keys.slot(77));
    (0..20_000).for_each(|number| _ = table.insert(record(&keys.key(77, number), None)));
    while let Some(first) = { table.in_slot(slot).next().map(|entry| entry.key().to_vec()) } {
        if table.len() % 100 == 0 {
            let passed = table.positions_of(77).start..table.hash(&first).position();
            assert!(table.segments.iter().filter(|it| passed.contains(&it.base)).count() < 16);
        }
        table.remove(&first);
    }
    assert!(table.is_empty());
}

#[test]
fn slots_that_are_filled_in_turn_come_to_share_segments() {
    let keys = Keys::new(16);
    let mut table = keys.table(1);
    for rank in 0..keys.ranks() {
        (0..6).for_each(|number| _ = table.insert(record(&keys.key(rank, number), None)));
    }
    assert!(table.segments.len() < keys.ranks() / 4, "{}", table.segments.len());
}

#[test]
fn any_table_counts_and_lists_a_slot() {
    let keys = Keys::new(1);
    let mut table = super::filled(1, 0);
    (0..900).for_each(|number| _ = table.insert(record(&keys.key(number % 3, number), None)));
    assert_eq!((table.len_of_slot(2), table.len_of_slot(3)), (300, 0));
    assert!(table.in_slot(1).all(|entry| slot_of(entry.key()) == 1));
}
