use std::collections::{BTreeMap, BTreeSet};

use super::*;

const ROOMY: MapLimits = MapLimits { fields: 1000, bytes: 1000 };

type Owned = (Vec<u8>, Vec<u8>, Option<u64>);

fn owned(field: Field) -> Owned {
    (field.name.to_vec(), field.value.to_vec(), field.expiry)
}

/// The fields in the order that a packed map promises.
#[derive(Default)]
struct Model(Vec<Owned>);

impl Model {
    fn position(&self, name: &[u8]) -> Option<usize> {
        self.0.iter().position(|field| field.0 == name)
    }

    fn take(&mut self, name: &[u8]) -> Option<Owned> {
        self.position(name).map(|index| self.0.remove(index))
    }

    fn add(&mut self, field: Owned) {
        let index = match field.2 {
            Some(expiry) => self.0.partition_point(|f| f.2.is_some_and(|e| e < expiry)),
            None => self.0.len(),
        };
        self.0.insert(index, field);
    }

    fn check(&self, map: &Map) {
        let (mut actual, mut expected): (Vec<_>, _) =
            (map.iter().map(owned).collect(), self.0.clone());
        let earliest = expected.first().and_then(|field| field.2);
        if map.form() == MapForm::Table {
            actual.sort();
            expected.sort();
            assert!(map.earliest_expiry().unwrap_or(u64::MAX) <= earliest.unwrap_or(u64::MAX));
        } else {
            assert_eq!(map.earliest_expiry(), earliest);
        }
        assert_eq!((map.len(), actual), (expected.len(), expected));
    }
}

fn numbered(len: usize, limits: MapLimits) -> Map {
    let mut map = Map::default();
    for number in 0..len {
        map.insert(Field::new(number.to_string().as_bytes(), b"v"), limits);
    }
    map
}

fn both_forms(len: usize) -> [Map; 2] {
    [ROOMY, MapLimits { fields: 0, ..ROOMY }].map(|limits| numbered(len, limits))
}

#[test]
fn agrees_with_a_model_in_every_form() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let limits = MapLimits { fields: [0, 12, 1000][seed as usize % 3], ..ROOMY };
        let (mut map, mut model) = (Map::default(), Model::default());
        for _ in 0..300 {
            let name = vec![rng.u8(..6); [0, 1, 127, 128][rng.usize(..4)]];
            let value = vec![rng.u8(..); [0, 3, 3, 63, 64, 255, 256][rng.usize(..7)]];
            let time = rng.u64(..1 << 48) >> (rng.u32(..8) * 6) | 1;
            let time = if rng.bool() { time } else { time.next_power_of_two() };
            let expiry = rng.bool().then_some(time);
            match rng.u8(..12) {
                0..6 => {
                    let field = Field { expiry, ..Field::new(&name, &value) };
                    let index = model.position(&name);
                    assert_eq!(map.insert(field, limits), index.is_none());
                    match index {
                        Some(index) if model.0[index].2 == expiry => model.0[index] = owned(field),
                        _ => {
                            model.take(&name);
                            model.add(owned(field));
                        }
                    }
                }
                6..9 => {
                    let old = model.take(&name);
                    assert_eq!(map.set_expiry(&name, expiry), old.is_some());
                    if let Some((name, value, _)) = old {
                        model.add((name, value, expiry));
                    }
                }
                9..11 => assert_eq!(map.remove(&name), model.take(&name).is_some()),
                _ => {
                    let mut removed = BTreeSet::new();
                    while map.earliest_expiry().is_some_and(|first| first <= time) {
                        map.remove_due(time, &mut 2, |name| assert!(removed.insert(name.to_vec())));
                    }
                    let due = model.0.extract_if(.., |f| f.2.is_some_and(|e| e <= time));
                    assert_eq!(removed, due.map(|field| field.0).collect());
                }
            }
            let expected = model.position(&name).map(|index| model.0[index].clone());
            assert_eq!(map.get(&name).map(owned), expected, "seed {seed}");
            model.check(&map);
        }
    }
}

#[test]
fn a_builder_gives_what_insertions_do() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let limits = MapLimits { fields: rng.usize(..40), bytes: [3, 200][rng.usize(..2)] };
        let claimed = rng.usize(..30);
        let (mut builder, mut map) = (MapBuilder::new(claimed, limits), Map::default());
        map.expect(claimed, limits);
        for _ in 0..rng.usize(..30) {
            let name = rng.u8(..).to_string();
            let value = vec![rng.u8(..); if rng.u8(..20) == 0 { 130 } else { rng.usize(..4) }];
            let expiry = (rng.u8(..30) == 0).then(|| rng.u64(..1000));
            let field = Field { name: name.as_bytes(), value: &value, expiry };
            if map.get(field.name).is_some() {
                assert!(!builder.add(field), "seed {seed}");
                break;
            }
            assert!(builder.add(field) && map.insert(field, limits), "seed {seed}");
            if rng.u8(..10) == 0 {
                let built = builder.finish();
                assert_eq!((built.form(), built.len()), (map.form(), map.len()), "seed {seed}");
                assert!(map.iter().all(|field| built.get(field.name) == Some(field)));
                assert!(map.form() == MapForm::Table || built.iter().eq(map.iter()));
                break;
            }
        }
    }
}

#[test]
fn stays_packed_exactly_up_to_its_limits() {
    let limits = MapLimits { fields: 3, bytes: 4 };
    let form_after = |len, name: &[u8], value: &[u8]| {
        let mut map = numbered(len, limits);
        map.insert(Field::new(name, value), limits);
        map.form()
    };
    assert_eq!(form_after(2, b"four", b"four"), MapForm::Packed);
    assert_eq!(form_after(3, b"0", b"new"), MapForm::Packed);
    assert_eq!(form_after(3, b"new", b"v"), MapForm::Table);
    assert_eq!(form_after(1, b"five!", b"v"), MapForm::Table);
    assert_eq!(form_after(1, b"0", b"five!"), MapForm::Table);
}

#[test]
fn a_packed_field_costs_two_bytes() {
    let Layout::Packed(packed) = numbered(10, ROOMY).0 else {
        panic!("ten fields are packed");
    };
    assert_eq!(packed.byte_len(), 10 * (2 + 2));
    assert_eq!(size_of::<Map>(), 24);
}

#[test]
fn a_scan_meets_every_field_once() {
    for map in both_forms(300) {
        let (mut seen, mut cursor) = (BTreeSet::new(), 0);
        loop {
            cursor = map.scan(cursor, 40, |field| assert!(seen.insert(field.name)));
            if cursor == 0 {
                break;
            }
        }
        assert_eq!(seen.len(), 300);
    }
}

#[test]
fn random_picks_are_fair() {
    let rng = &mut Rng::with_seed(1);
    for map in both_forms(20) {
        let mut ways: Vec<Vec<Field>> = vec![
            (0..4000).filter_map(|_| map.random(rng)).collect(),
            map.draws(rng).take(4000).collect(),
        ];
        for count in [2, 10] {
            let samples = (0..4000 / count).flat_map(|_| {
                let sample = map.sample(count, rng);
                let names: BTreeSet<_> = sample.iter().map(|field| field.name).collect();
                assert_eq!(names.len(), count);
                sample
            });
            ways.push(samples.collect());
        }
        for picks in ways {
            let mut counts = BTreeMap::new();
            for field in picks {
                *counts.entry(field.name).or_insert(0) += 1;
            }
            assert_eq!(counts.len(), 20);
            assert!(counts.values().all(|count| (120..280).contains(count)));
        }
        assert!(map.sample(usize::MAX, rng).into_iter().eq(map.iter()));
    }
    assert_eq!(Map::default().draws(rng).next(), None);
}
