//! Seeded runs of random operations against a sorted vector.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::*;

const LIMITS: PackLimits = PackLimits { members: 128, member_len: 64 };
const NO_LIMITS: PackLimits = PackLimits { members: usize::MAX, member_len: usize::MAX };

/// A set and its model, which every operation is applied to and compared on.
struct Pair {
    set: SortedSet,
    limits: PackLimits,
    order: Vec<(f64, Vec<u8>)>,
    scores: HashMap<Vec<u8>, f64>,
}

impl Pair {
    fn new(limits: PackLimits) -> Self {
        Self { set: SortedSet::default(), limits, order: Vec::new(), scores: HashMap::new() }
    }

    fn position(&self, member: &[u8], score: f64) -> usize {
        self.order
            .partition_point(|(other_score, other)| (*other_score, &other[..]) < (score, member))
    }

    fn forget(&mut self, member: &[u8]) -> Option<f64> {
        let score = self.scores.remove(member)?;
        self.order.remove(self.position(member, score));
        Some(score)
    }

    fn insert(&mut self, member: Vec<u8>, score: f64) {
        let old = self.forget(&member);
        let decide = |seen| {
            assert_eq!(seen, old);
            Some(score)
        };
        self.set.update(&member, self.limits, decide).unwrap();
        let position = self.position(&member, score);
        self.order.insert(position, (score, member.clone()));
        self.scores.insert(member, score);
    }

    fn remove(&mut self, member: &[u8]) {
        assert_eq!(self.set.remove(member), self.forget(member).is_some());
    }

    fn remove_range(&mut self, ranks: Range<usize>) {
        self.set.remove_range(ranks.clone());
        for (_, member) in self.order.drain(ranks) {
            self.scores.remove(&member);
        }
    }

    fn random_ranks(&self, rng: &mut Rng, max_len: usize) -> Range<usize> {
        let start = rng.usize(..=self.order.len());
        start..self.order.len().min(start + rng.usize(..=max_len))
    }

    fn check_member(&self, member: &[u8]) {
        let score = self.scores.get(member).copied();
        assert_eq!(self.set.score(member), score);
        let rank = score.map(|score| (self.position(member, score), score));
        assert_eq!(self.set.rank(member), rank);
        for stage in 0..crate::Probe::STAGES {
            self.set.prefetch_members([member].into_iter(), &mut crate::Probe::new(stage));
        }
    }

    fn check_bound(&self, bound: f64) {
        let below = self.order.partition_point(|entry| entry.0 < bound);
        assert_eq!(self.set.partition_by_score(|score| score < bound), below);
        let up_to = self.order.partition_point(|entry| entry.0 <= bound);
        assert_eq!(self.set.partition_by_score(|score| score <= bound), up_to);
        let cuts = [Cut::before(bound), Cut::after(bound)];
        assert_eq!(self.set.ranks_between(Hint::NONE, cuts), below..up_to);
    }

    fn check_range(&self, ranks: Range<usize>) {
        let expected = self.order[ranks.clone()].iter();
        let expected = expected.map(|(score, member)| (&member[..], *score));
        let ascending = self.set.range(ranks.clone(), Direction::Ascending);
        assert_eq!(ascending.len(), ranks.len());
        assert!(ascending.eq(expected.clone()));
        let descending = self.set.range(ranks, Direction::Descending);
        assert!(descending.eq(expected.rev()));
    }

    fn check_all(&self) {
        assert_eq!(self.set.len(), self.order.len());
        self.check_range(0..self.order.len());
        if let Form::Indexed(set) = &self.set.0 {
            set.check();
        }
    }

    fn random_step(&mut self, rng: &mut Rng, member: Vec<u8>, score: f64, growing: bool) {
        match rng.u8(..20) {
            0..10 if growing => self.insert(member, score),
            0..2 => self.insert(member, score),
            2..12 => self.remove(&member),
            12 => self.remove_range(self.random_ranks(rng, if growing { 2 } else { 150 })),
            13..16 => self.check_member(&member),
            16..18 => self.check_bound(score),
            _ => self.check_range(self.random_ranks(rng, 40)),
        }
    }
}

fn member(number: usize) -> Vec<u8> {
    format!("member:{number:08}").into_bytes()
}

/// Scores of every packed width, on both sides of each width's limit.
fn any_score(rng: &mut Rng, max_bits: u32) -> f64 {
    let magnitude = match rng.u32(..=max_bits) {
        70 => f64::INFINITY,
        66.. => rng.f64(),
        bits => 2f64.powi(bits as i32) + f64::from(rng.i8(-1..=1)),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

fn insert(set: &mut SortedSet, member: &[u8], score: f64) {
    set.update(member, LIMITS, |_| Some(score)).unwrap();
}

fn filled(members: usize, mut score: impl FnMut(usize) -> f64) -> SortedSet {
    let mut set = SortedSet::default();
    for number in 0..members {
        insert(&mut set, &member(number), score(number));
    }
    set
}

#[test]
fn packed_sets_match_the_model() {
    for seed in 0..71 {
        let mut rng = Rng::with_seed(seed);
        let mut pair = Pair::new(NO_LIMITS);
        for step in 0..300 {
            let len = [0, 1, 2, 9, 255, 256][rng.usize(..=seed as usize % 6)];
            let member = vec![rng.u8(..8); len];
            let score = any_score(&mut rng, seed as u32);
            pair.random_step(&mut rng, member, score, step < 200);
        }
        pair.check_all();
        assert!(pair.set.is_packed());
    }
}

#[test]
fn sets_match_the_model_as_they_grow_and_shrink() {
    for (seed, members, distinct_scores) in [(1, 300, 50), (2, 2_000, 1), (3, 14_000, 1_000)] {
        let mut rng = Rng::with_seed(seed);
        let mut pair = Pair::new(LIMITS);
        for (growing, steps) in [(true, 2 * members), (false, members / 4), (true, members / 2)] {
            for step in 0..steps {
                let number = rng.usize(..members);
                let member = member(number).repeat(1 + number % 3);
                let score = f64::from(rng.u32(..distinct_scores));
                pair.random_step(&mut rng, member, score, growing);
                if step % (members / 4) == 0 {
                    pair.check_all();
                }
            }
        }
        assert!(!pair.set.is_packed());
        pair.remove_range(0..pair.order.len());
        pair.check_all();
    }
}

#[test]
fn members_longer_than_a_chunk_mix_with_short_ones() {
    let mut rng = Rng::with_seed(4);
    let mut pair = Pair::new(LIMITS);
    for step in 0..3_000 {
        let len = [0, 127, 128, 5_000, 16_374, 16_375, 40_000][rng.usize(..7)];
        let (member, score) = (vec![rng.u8(..20); len], any_score(&mut rng, 70));
        pair.random_step(&mut rng, member, score, step % 500 < 400);
    }
    pair.check_all();
}

#[test]
fn a_queue_keeps_its_order_at_either_end() {
    for sign in [1.0, -1.0] {
        let mut pair = Pair::new(LIMITS);
        for number in 0..8_000 {
            pair.insert(member(number), sign * number as f64);
            if number % 3 == 0 {
                let oldest = if sign > 0.0 { 0 } else { pair.order.len() - 1 };
                pair.remove_range(oldest..oldest + 1);
            }
        }
        pair.check_all();
    }
}

#[test]
fn four_levels_keep_their_ranks_while_most_members_go() {
    const MEMBERS: usize = 255_000;
    let mut set = filled(MEMBERS, |number| number as f64);
    let check = |set: &SortedSet, removed: usize| {
        for rank in (0..set.len()).step_by(997) {
            let number = if rank < 100 { rank } else { rank + removed };
            assert_eq!(set.at(rank), (&member(number)[..], number as f64));
            assert_eq!(set.rank(&member(number)), Some((rank, number as f64)));
        }
        let Form::Indexed(set) = &set.0 else { panic!() };
        set.check();
    };
    check(&set, 0);
    set.remove_range(100..MEMBERS - 3_000);
    check(&set, MEMBERS - 3_100);
}

#[test]
fn equal_scores_partition_by_member() {
    for members in [0, 1, 100, 5_000] {
        let set = filled(members, |_| 0.0);
        for number in (0..members + 2).step_by(7) {
            let bound = member(number);
            let below = set.partition_by_member(|other| other < &bound[..]);
            assert_eq!(below, number.min(members));
        }
    }
}

#[test]
fn either_limit_ends_the_packed_form() {
    let mut set = filled(128, |_| 1.0);
    insert(&mut set, &member(5), 2.5);
    set.update(&member(128), LIMITS, |_| None).unwrap();
    assert!(set.is_packed());
    insert(&mut set, &member(128), 1.0);
    assert!(!set.is_packed());

    let mut set = SortedSet::default();
    insert(&mut set, &[0; 64], 1.0);
    assert!(set.is_packed());
    insert(&mut set, &[0; 65], 1.0);
    assert!(!set.is_packed());
}

#[test]
fn a_scan_sees_lasting_members_once_while_the_index_grows_and_shrinks() {
    const LASTING: usize = 600;
    let mut set = filled(LASTING, |_| 0.0);
    let mut seen = HashSet::new();
    let (mut cursor, mut calls) = (0, 0);
    loop {
        cursor = set.scan(cursor, 1 + set.len() / 20, |member, score| {
            assert!(score > 0.0 || seen.insert(member.to_vec()));
        });
        if cursor == 0 {
            break;
        }
        calls += 1;
        if calls % 5 == 0 {
            set.remove_range(LASTING..set.len());
        } else {
            for number in set.len()..set.len() + 1_300 {
                insert(&mut set, &member(number), number as f64);
            }
        }
    }
    assert!(calls > 10);
    assert_eq!(seen.len(), LASTING);
    assert_eq!(set.scan(u64::MAX, usize::MAX, |_, _| panic!()), 0);
}

#[test]
fn a_rate_limit_window_is_small() {
    let set = filled(10, |number| 1.8e12 + number as f64);
    assert_eq!(size_of::<SortedSet>(), 32);
    assert_eq!(set.heap_size(), 192);
}

#[test]
fn a_window_that_slides_either_way_keeps_its_scores_and_its_size() {
    for (start, step) in [(1.8e12, 7.0), (500.0, -13.0), (-9e15, 3e3), (2.3e18, 1e13)] {
        let mut pair = Pair::new(LIMITS);
        for number in 0..1_000 {
            pair.insert(member(number), start + step * number as f64);
            pair.remove(&member(number.wrapping_sub(10)));
            pair.check_range(0..pair.order.len());
        }
        assert!(pair.set.heap_size() <= 320, "{}", pair.set.heap_size());
    }
}

#[test]
fn a_large_set_is_small_and_gives_memory_back() {
    const MEMBERS: usize = 30_000;
    let mut rng = Rng::with_seed(5);
    let mut set = filled(MEMBERS, |_| rng.f64());
    assert!(set.heap_size() < 54 * MEMBERS, "{}", set.heap_size());
    for number in (0..MEMBERS).filter(|number| number % 10 != 0) {
        assert!(set.remove(&member(number)));
    }
    assert!(set.heap_size() < 100 * set.len(), "{}", set.heap_size());
    assert!((0..MEMBERS / 10).all(|tenth| set.rank(&member(tenth * 10)).is_some()));
}

/// A set that is built in one go, from entries in random order.
fn built_at_once(rng: &mut Rng, members: usize, max_bits: u32) -> Pair {
    let mut pair = Pair::new(LIMITS);
    let name = |number| member(number).repeat(if number % 900 == 899 { 1_500 } else { 1 });
    pair.order = (0..members).map(|number| (any_score(rng, max_bits), name(number))).collect();
    pair.scores = pair.order.iter().map(|(score, member)| (member.clone(), *score)).collect();
    rng.shuffle(&mut pair.order);
    let entries: Vec<_> = pair.order.iter().map(|(score, member)| (&member[..], *score)).collect();
    pair.set = SortedSet::from_sorted(&sort(entries), LIMITS).unwrap();
    pair.order.sort_by(|a, b| a.partial_cmp(b).unwrap());
    pair
}

#[test]
fn a_set_built_at_once_matches_the_model_from_then_on() {
    let mut rng = Rng::with_seed(6);
    for (members, max_bits) in
        [(0, 0), (1, 9), (64, 3), (100, 40), (128, 70), (129, 0), (1_400, 70), (4_000, 55)]
    {
        let mut pair = built_at_once(&mut rng, members, max_bits);
        assert_eq!(pair.set.is_packed(), members <= LIMITS.members);
        pair.check_all();
        pair.order.iter().for_each(|(_, member)| pair.check_member(member));
        for step in 0..400 {
            let (member, score) =
                (member(rng.usize(..=2 * members)), any_score(&mut rng, max_bits));
            pair.random_step(&mut rng, member, score, step < 300);
        }
        pair.check_all();
    }
}

#[test]
fn lookups_in_batches_match_the_model() {
    let mut rng = Rng::with_seed(7);
    for (members, asked) in [(5, 5), (100, 3), (100, 70), (800, 70)] {
        let Pair { set, order, scores, .. } = built_at_once(&mut rng, members, 20);
        let owned = |(member, score): Scored| (score, member.to_vec());

        let names: Vec<_> = (0..asked).map(|_| member(rng.usize(..2 * members))).collect();
        let entries: Vec<_> = names.iter().map(|name| (&name[..], 0.0)).collect();
        let mut found = vec![None; asked];
        set.find_each(&entries, |index, score| found[index] = Some(score));
        assert!(found.into_iter().eq(names.iter().map(|name| scores.get(name).copied())));

        let ranks: Vec<_> = (0..asked).map(|_| rng.usize(..members)).collect();
        let expected = ranks.iter().map(|&rank| order[rank].clone());
        assert!(set.at_each(&ranks).into_iter().map(owned).eq(expected));

        for _ in 0..20 {
            let bounds = any_score(&mut rng, 22)..any_score(&mut rng, 22);
            let expected = order.iter().filter(|entry| bounds.contains(&entry.0)).cloned();
            let actual = set.between(bounds.clone()).map(|(it, score)| owned((it.get(), score)));
            assert!(actual.eq(expected));
        }
    }
}

#[test]
fn a_builder_takes_any_number_of_members_but_none_twice() {
    let build = |numbers: &mut dyn Iterator<Item = usize>| {
        let mut builder = SortedSetBuilder::new(7, LIMITS);
        for number in numbers {
            builder.add(&member(number), (number % 50) as f64)?;
        }
        builder.finish()
    };
    for members in [1, 128, 129, 400] {
        let set = build(&mut (0..members)).unwrap();
        let expected = filled(members, |number| (number % 50) as f64);
        assert!(set.is_packed() == expected.is_packed() && set.iter().eq(expected.iter()));
        assert_eq!(build(&mut (0..members).chain([0])).err(), Some(BuildError::Repeated));
    }
}
