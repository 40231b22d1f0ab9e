use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

/// The squared Euclidean distance between vectors of `i8`.
#[derive(Clone)]
struct Euclidean(usize);

impl Metric for Euclidean {
    fn vector_size(&self) -> usize {
        self.0
    }

    fn distance(&self, a: &[u8], b: &[u8]) -> f32 {
        (kernels::dot_i8(a, a) + kernels::dot_i8(b, b) - 2 * kernels::dot_i8(a, b)) as f32
    }
}

/// Each item is the serial number of its node.
type Numbered = Index<Euclidean, u64>;

/// Vectors around a few centres.
fn clustered(seed: u64, dimension: usize) -> impl FnMut() -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let centres: Vec<Vec<i8>> =
        (0..20).map(|_| (0..dimension).map(|_| rng.i8(-80..80)).collect()).collect();
    move || {
        let centre = &centres[rng.usize(..centres.len())];
        centre.iter().map(|value| (value + rng.i8(-40..40)).cast_unsigned()).collect()
    }
}

fn recall(index: &Numbered, mut query: impl FnMut() -> Vec<u8>, ef: usize, step: u64) -> f64 {
    let accept = |_, serial: &u64| serial.is_multiple_of(step);
    let hits = (0..100).map(|_| {
        let query = query();
        let found = index.search(&query, ef, usize::MAX, accept);
        assert!(found.is_sorted() && found.iter().all(|it| accept(it.id(), index.item(it.id()))));
        index.scan(&query, 10, accept).iter().filter(|exact| found.contains(exact)).count()
    });
    hits.sum::<usize>() as f64 / 1000.0
}

fn assert_sound(index: &Numbered) {
    for level in 0..=index.top_level() {
        index.check_links(level).unwrap();
    }
    let top = index.ids().map(|id| index.level(id)).max();
    assert_eq!(index.graph.entry(), index.ids().find(|&id| Some(index.level(id)) == top));
    assert!(index.ids().all(|id| index.links(id, 0).len() <= index.capacity(0) * 3 / 2));

    let mut reached = BTreeSet::from_iter(index.graph.entry());
    let mut pending = Vec::from_iter(index.graph.entry());
    while let Some(id) = pending.pop() {
        pending.extend(index.links(id, 0).iter().filter(|&&link| reached.insert(link)));
    }
    assert_eq!(reached.len(), index.len(), "level 0 is connected");
}

fn all_links(index: &Numbered, id: Id) -> Vec<Vec<Id>> {
    (0..=index.level(id)).map(|level| index.links(id, level).to_vec()).collect()
}

fn restored(index: &Numbered, links_of: impl Fn(Id) -> Vec<Vec<Id>>) -> Option<Numbered> {
    let mut copy = Restoring::new(index.metric().clone(), index.m());
    index.ids().for_each(|id| copy.push(index.vector(id), *index.item(id)));
    copy.finish(|id| Ok(links_of(id))).ok()
}

#[test]
fn recall_stays_high_through_replacements_and_removals() {
    const LEN: u64 = 4000;
    let (mut vector, mut rng) = (clustered(1, 32), Rng::with_seed(1));
    let mut index = Index::new(Euclidean(32), 16);
    let check = |index: &Numbered, when| {
        assert_sound(index);
        for (step, ef) in [(1, 40), (7, 20)] {
            let recall = recall(index, clustered(1, 32), ef, step);
            assert!(recall >= 0.98, "{recall} {when}, among one node in {step}");
        }
    };
    (0..LEN).for_each(|serial| _ = index.insert(&vector(), serial, 100, serial));
    check(&index, "at first");
    for serial in LEN..2 * LEN {
        index.swap_remove(rng.u32(index.ids()));
        index.insert(&vector(), serial, 100, serial);
    }
    check(&index, "after replacements");
    let full_size = index.heap_size(|_| 0);
    while index.len() > LEN as usize / 10 {
        index.swap_remove(rng.u32(index.ids()));
    }
    check(&index, "after removals");
    assert!(index.heap_size(|_| 0) < full_size / 3);
}

#[test]
fn the_graph_stays_sound_and_a_restored_one_goes_on_alike() {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        // Few values in few dimensions make many vectors equal.
        let (dimension, values) = [(1, 3), (2, 100), (8, 2), (16, 100)][seed as usize % 4];
        let mut index = Index::new(Euclidean(dimension), [4, 16, 40][seed as usize % 3]);
        let (mut copy, mut vectors) = (index.clone(), Vec::new());
        for serial in 0..1500 {
            let vector = Vec::from_iter((0..dimension).map(|_| rng.u8(..values)));
            if index.is_empty() || rng.usize(..10) < if serial < 800 { 8 } else { 1 } {
                let ef = rng.usize(1..100);
                index.insert(&vector, serial, ef, serial);
                copy.insert(&vector, serial, ef, serial);
            } else {
                let id = rng.u32(index.ids());
                assert_eq!(index.swap_remove(id), copy.swap_remove(id));
            }
            vectors.push(vector);
            if serial % 100 == 99 {
                assert_sound(&index);
                for id in index.ids() {
                    assert_eq!(index.vector(id), vectors[*index.item(id) as usize]);
                    assert_eq!(all_links(&index, id), all_links(&copy, id), "seed {seed}");
                }
                copy = restored(&index, |id| all_links(&index, id)).unwrap();
            }
        }
    }
}

#[test]
fn a_search_among_few_nodes_stops_at_its_effort() {
    let (mut vector, mut index) = (clustered(2, 8), Index::new(Euclidean(8), 4));
    (0..1000).for_each(|serial| _ = index.insert(&vector(), serial, 20, serial));
    let mut asked = |effort| {
        let mut count = 0;
        index.search(&vector(), 10, effort, |_, _: &u64| {
            count += 1;
            false
        });
        count
    };
    assert!(asked(5) < 70);
    assert_eq!(asked(usize::MAX), 1000);
}

#[test]
fn broken_links_are_refused() {
    let mut index = Index::new(Euclidean(1), 4);
    (0..2).for_each(|serial| _ = index.insert(&[0], serial, 10, serial));
    let is_taken = |links: [&[&[Id]]; 2]| {
        restored(&index, |id| links[id as usize].iter().map(|it| it.to_vec()).collect()).is_some()
    };
    assert!(is_taken([&[&[1], &[]], &[&[0]]]));
    assert!(!is_taken([&[&[1]], &[&[]]]), "one way");
    assert!(!is_taken([&[&[1, 1]], &[&[0, 0]]]), "twice");
    assert!(!is_taken([&[&[0]], &[&[]]]), "to itself");
    assert!(!is_taken([&[&[2]], &[&[]]]), "to no node");
    assert!(!is_taken([&[&[], &[1]], &[&[0]]]), "to a node that lacks the level");
    assert!(!is_taken([&[], &[&[]]]), "no level");
}

#[test]
fn rows_keep_their_cells_across_blocks() {
    const WIDTH: usize = 50_000;
    let (mut rows, mut model, mut rng) = (Rows::new(WIDTH), Vec::new(), Rng::with_seed(0));
    for step in 0..200_u8 {
        if model.is_empty() || rng.usize(..4) < if step < 100 { 3 } else { 1 } {
            rows.push([step; WIDTH]);
            model.push(step);
        } else {
            let id = rng.usize(..model.len());
            assert!(rows.swap_remove(id as Id) == [model.swap_remove(id); WIDTH]);
        }
        assert!((0..).zip(&model).all(|(id, &cell)| rows.row(id) == [cell; WIDTH]));
    }
}

#[test]
fn a_node_is_fresh_once_in_a_small_index_and_in_a_huge_one() {
    for len in [100, MAX_LEN] {
        let mut visited = visited::Visited::new(len, 4);
        assert_eq!(visited.visit(&[7, 99, 7, 0]), [7, 99, 0]);
        assert_eq!(visited.visit(&[0, 64, 99]), [64]);
    }
}

#[test]
fn neighbors_sort_by_distance() {
    let distances = [f32::NEG_INFINITY, -2.0, -1e-7, 0.0, 1e-7, 2.0, f32::INFINITY];
    let neighbors = distances.map(|distance| Neighbor::new(7, distance));
    assert!(neighbors.is_sorted());
    assert_eq!(neighbors.map(Neighbor::distance), distances);
}

#[test]
fn kernels_agree_with_plain_loops_at_every_length() {
    let mut rng = Rng::with_seed(3);
    for len in 0..300 {
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| rng.u8(..))));
        let pairs = || a.iter().zip(&b);
        let dot: i32 = pairs().map(|(&a, &b)| i32::from(a as i8) * i32::from(b as i8)).sum();
        assert_eq!(kernels::dot_i8(&a, &b), dot);

        // These sums are small enough to be exact in any order.
        let floats = |bytes: &[u8]| {
            Vec::from_iter(bytes.iter().flat_map(|&byte| f32::from(byte as i8).to_le_bytes()))
        };
        assert_eq!(kernels::dot_f32(&floats(&a), &floats(&b)), dot as f32);

        if len % 8 == 0 {
            assert_eq!(kernels::hamming(&a, &b), pairs().map(|(a, b)| (a ^ b).count_ones()).sum());
        }
    }
}
