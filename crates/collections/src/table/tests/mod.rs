mod slots;

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::*;
use crate::{Payload, Record};

type Records = Table<Record<()>>;

fn record(key: u32, expiry: Option<u64>) -> Record<()> {
    Record::new(&key.to_le_bytes(), Payload::Inline(b""), expiry)
}

fn number(record: &Record<()>) -> u32 {
    u32::from_le_bytes(record.key().try_into().unwrap())
}

fn random_volatile<'t>(table: &'t mut Records, rng: &mut Rng) -> Option<&'t Record<()>> {
    let hint = table.random_volatile(rng)?;
    Some(table.hinted(hint).unwrap())
}

fn seeded(seed: u64) -> Records {
    reseeded(Table::default(), seed)
}

fn reseeded(mut table: Records, seed: u64) -> Records {
    table.hashing.state = ahash::RandomState::with_seeds(seed, 1, 2, 3);
    table
}

fn filled(seed: u64, len: u32) -> Records {
    let mut table = seeded(seed);
    for key in 0..len {
        table.insert(record(key, None));
    }
    table
}

#[test]
fn agrees_with_a_model_while_growing_and_shrinking() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let (mut table, mut model) = (seeded(seed), HashMap::new());
        for step in 0..40_000 {
            let key = rng.u32(..2_000);
            let inserts_in_100 = if step / 10_000 % 2 == 0 { 80 } else { 2 };
            if rng.u8(..100) < inserts_in_100 {
                let expiry = rng.bool().then(|| step + rng.u64(..3_000));
                assert_eq!(
                    table.insert(record(key, expiry)).map(|old| old.expiry()),
                    model.insert(key, expiry)
                );
            } else {
                assert_eq!(
                    table.remove(&key.to_le_bytes()).map(|old| old.expiry()),
                    model.remove(&key)
                );
            }
            assert_eq!(table.len(), model.len());
            match random_volatile(&mut table, &mut rng) {
                Some(entry) => assert!(model[&number(entry)].is_some()),
                None => assert!(model.values().all(Option::is_none)),
            }
            if step % 500 == 0 {
                while table.earliest_deadline().is_some_and(|deadline| deadline <= step) {
                    if let Some(slot) = table.next_due(step, &mut rng.usize(1..5)) {
                        table.remove_at(slot);
                    }
                }
                model.retain(|_, expiry| expiry.is_none_or(|expiry| expiry > step));
                assert_eq!(
                    table
                        .iter()
                        .map(|entry| (number(entry), entry.expiry()))
                        .collect::<HashMap<_, _>>(),
                    model
                );
            }
        }
    }
}

#[test]
fn a_scan_meets_each_lasting_entry_once_while_the_table_resizes() {
    for seed in 0..6 {
        let mut table = filled(seed, 200);
        let (mut seen, mut cursor, mut steps) = (HashSet::new(), 0, 0);
        loop {
            cursor =
                table.scan(cursor, 4 * seed as usize, |entry| assert!(seen.insert(number(entry))));
            if cursor == 0 {
                break;
            }
            steps += 1;
            for key in (1_000..3_000).filter(|_| steps % 20 == 0) {
                if table.remove(&u32::to_le_bytes(key)).is_none() {
                    table.insert(record(key, None));
                }
            }
        }
        assert!((0..200).all(|key| seen.contains(&key)), "seed {seed}");
    }
}

#[test]
fn cursors_are_no_greater_than_the_table() {
    for len in [0, 1, 20, 300, 5_000] {
        let (table, mut cursor, mut seen) = (filled(1, len), 0, 0);
        loop {
            cursor = table.scan(cursor, 1, |_| seen += 1);
            assert!(cursor <= len.into(), "cursor {cursor} among {len} entries");
            if cursor == 0 {
                break;
            }
        }
        assert_eq!(seen, len);
    }
}

#[test]
fn emptying_gives_the_memory_back() {
    let mut table = filled(1, 5_000);
    for key in 0..5_000_u32 {
        table.remove(&key.to_le_bytes()).unwrap();
    }
    assert_eq!(
        (table.directory.cell_count(), table.segments.len(), table.segments[0].bucket_count()),
        (1, 1, 1)
    );
}

#[test]
fn random_picks_are_even() {
    let mut rng = Rng::with_seed(7);
    assert!(seeded(0).random(&mut rng).is_none());
    for len in [3, 60, 300] {
        let table = filled(len.into(), len);
        let mut picks = vec![0; len as usize];
        for _ in 0..len * 400 {
            picks[number(table.random(&mut rng).unwrap()) as usize] += 1;
        }
        assert!(picks.iter().all(|count| (300..500).contains(count)), "{picks:?}");
    }
}

#[test]
fn samples_are_even() {
    let (mut rng, mut sample) = (Rng::with_seed(7), Vec::new());
    seeded(0).sample(5, &mut rng, &mut sample);
    assert!(sample.is_empty());
    for len in [3, 60, 300] {
        let (table, mut picks) = (filled(len.into(), len), vec![0; len as usize]);
        (0..len * 5).for_each(|_| table.sample(80, &mut rng, &mut sample));
        assert_eq!(sample.len(), picks.len() * 400);
        sample.drain(..).for_each(|hint| picks[number(table.hinted(hint).unwrap()) as usize] += 1);
        assert!(picks.iter().all(|count| (300..500).contains(count)), "{picks:?}");
    }
}

#[test]
fn a_lone_volatile_entry_is_found_while_the_table_resizes() {
    for seed in 0..20 {
        let (mut table, mut rng) = (seeded(seed), Rng::with_seed(seed));
        table.insert(record(0, Some(1)));
        for key in (1..1_000).chain(1..1_000) {
            if table.remove(&u32::to_le_bytes(key)).is_none() {
                table.insert(record(key, None));
            }
            assert_eq!(random_volatile(&mut table, &mut rng).map(number), Some(0));
        }
    }
}

fn hint_for(table: &Records, key: u32) -> Hint {
    let mut hint = table.aim(table.hash(&key.to_le_bytes()));
    _ = table.narrow(&mut hint, 0) || table.narrow(&mut hint, 1);
    hint
}

#[test]
fn nearly_every_fresh_hint_is_right() {
    let table = filled(1, 10_000);
    let is_right = |&key: &u32| table.hinted(hint_for(&table, key)).map(number) == Some(key);
    let right = (0..10_000).filter(is_right).count();
    assert!(right > 9_500, "{right}");
}

#[test]
fn a_stale_or_foreign_hint_changes_no_lookup() {
    let mut rng = Rng::with_seed(1);
    // In tables this small, another key's hint often points at the right key.
    for keys in [3, 40, 3_000] {
        let (mut table, other) = (filled(1, keys), filled(2, keys));
        let mut hints: Vec<_> = (0..keys).map(|key| hint_for(&other, key)).collect();
        let mut model: HashSet<_> = (0..keys).collect();
        for step in 0..12_000 {
            let key = rng.u32(..keys);
            let (bytes, hint) = (key.to_le_bytes(), hints[key as usize]);
            assert_eq!(table.get_hinted(&bytes, hint).map(number), model.get(&key).copied());
            match table.find_hinted(&bytes, hint) {
                Ok(slot) if step / 4_000 == 1 || rng.bool() => {
                    assert_eq!(slot.hash.0, table.hash(&bytes).0);
                    assert_eq!(Some(number(&table.remove_at(slot))), model.take(&key));
                }
                Ok(_) => hints[key as usize] = hint_for(&table, key),
                Err(_) if step / 4_000 == 1 => {}
                Err(hash) => {
                    assert!(model.insert(key));
                    table.insert_new(hash, record(key, None));
                }
            }
        }
        assert_eq!(table.iter().map(number).collect::<HashSet<_>>(), model);
    }
}
