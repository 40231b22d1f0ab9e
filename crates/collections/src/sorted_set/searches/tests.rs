//! Commands with hints, be they right, stale or foreign, against the same commands without.

use fastrand::Rng;

use super::*;
use crate::sorted_set::PackLimits;

fn filled(rng: &mut Rng, members: usize, scores: u32) -> SortedSet {
    let mut set = SortedSet::default();
    set.unpack();
    for number in 0..members {
        let score = Some(rng.u32(..scores).into());
        set.update(&name(number), PackLimits::UNPACKED, |_| score).unwrap();
    }
    set
}

fn name(number: usize) -> Vec<u8> {
    number.to_string().repeat(1 + number % 7).into_bytes()
}

fn any_search<'a>(rng: &mut Rng, member: &'a [u8], scores: u32) -> Search<'a> {
    let mut score = || match rng.u8(..30) {
        0 => f64::INFINITY,
        1 => f64::NEG_INFINITY,
        _ => rng.u32(..scores).into(),
    };
    let bounds = [score(), score()];
    let direction = if rng.bool() { Direction::Ascending } else { Direction::Descending };
    match rng.u8(..10) {
        0 => Search::Member(member, Purpose::Rank),
        1 | 2 => Search::Member(member, Purpose::Remove),
        3 => Search::Member(member, Purpose::SetScore(bounds[0])),
        4 => Search::Member(member, Purpose::AddToScore(bounds[0])),
        _ => {
            let near = bounds[0] + f64::from(rng.u32(..=scores / 30));
            let bounds = if rng.bool() { bounds } else { [bounds[0], near] };
            let cuts = bounds.map(if rng.bool() { Cut::before } else { Cut::after });
            Search::Scores { cuts, direction, count: rng.usize(..128) >> rng.u32(..4) }
        }
    }
}

fn hints_for<'a>(searches: impl Iterator<Item = (&'a SortedSet, Search<'a>)>) -> Vec<Hint> {
    let (mut probe, mut hints) = (Probe::new(0), Vec::new());
    for (lookup, (set, search)) in searches.enumerate() {
        probe.lookup = lookup;
        assert_eq!(set.search_ahead(&mut probe, || Some(search)), !set.is_empty());
        hints.push(Hint::NONE);
    }
    probe.finish(&mut Backlog::default(), |lookup, hint| hints[lookup] = hint);
    hints
}

/// Does what the search was made for, and gives the ranks and scores that it saw.
fn perform(set: &mut SortedSet, search: Search, hint: Hint) -> Vec<f64> {
    let mut update = |member, new: &dyn Fn(f64) -> f64| {
        let mut seen = Vec::new();
        let decide = |old: Option<f64>| {
            seen.extend(old);
            Some(new(old.unwrap_or(0.0))).filter(|score| !score.is_nan())
        };
        set.update_hinted(hint, member, PackLimits::UNPACKED, decide).unwrap();
        seen
    };
    match search {
        Search::Member(member, Purpose::SetScore(score)) => update(member, &|_| score),
        Search::Member(member, Purpose::AddToScore(step)) => update(member, &|old| old + step),
        Search::Member(member, Purpose::Remove) => vec![set.remove_hinted(hint, member).into()],
        Search::Member(member, Purpose::Rank) => {
            set.rank_hinted(hint, member).map_or(vec![], |(rank, score)| vec![rank as f64, score])
        }
        Search::Scores { cuts, direction, count } => {
            let ranks = set.ranks_between(hint, cuts);
            let page = set.page(hint, cuts, direction, count);
            assert!(page.eq(set.range(direction.window(ranks.clone(), 0, count), direction)));
            vec![ranks.start as f64, ranks.end as f64]
        }
    }
}

#[test]
fn no_hint_changes_a_result() {
    let mut rng = Rng::with_seed(1);
    for (members, scores) in [(3, 3), (150, 20), (800, 1), (5_000, 300), (5_000, 1 << 30)] {
        let (mut set, foreign) = (filled(&mut rng, members, scores), filled(&mut rng, 400, 50));
        let mut plain = set.clone();
        for _ in 0..25 {
            let names = [(); 100].map(|()| name(rng.usize(..members * 5 / 4)));
            let searches = names.each_ref().map(|name| any_search(&mut rng, name, scores));
            let mut source = || if rng.u8(..10) == 0 { &foreign } else { &set };
            let mut hints = hints_for(searches.into_iter().map(|search| (source(), search)));
            rng.shuffle(&mut hints[..10]);
            for (search, hint) in searches.into_iter().zip(hints) {
                let expected = perform(&mut plain, search, Hint::NONE);
                assert_eq!(perform(&mut set, search, hint), expected);
            }
            // Merges runs and moves records.
            let ranks = 0..set.len() / 20;
            [&mut set, &mut plain].into_iter().for_each(|set| set.remove_range(ranks.clone()));
        }
        assert!(set.iter().eq(plain.iter()));
        let Form::Indexed(set) = &set.0 else { panic!() };
        set.check();
    }
}

#[test]
fn a_fresh_hint_leads_to_its_member() {
    let set = filled(&mut Rng::with_seed(2), 5_000, 300);
    let Form::Indexed(indexed) = &set.0 else { panic!() };
    let names = Vec::from_iter((0..5_000).step_by(7).map(name));
    let hints = hints_for(names.iter().map(|name| (&set, Search::Member(name, Purpose::Rank))));
    let is_right = |(name, hint): &(&Vec<u8>, Hint)| {
        let place = indexed.order.place_by(hint.routes[0], hint.handle);
        place.map(|place| indexed.order.rank_at(place)) == set.rank(name).map(|found| found.0)
    };
    // Two members may share a hash.
    assert!(names.iter().zip(hints).filter(is_right).count() + 2 >= names.len());
}
