use super::*;

const LIMITS: SetLimits = SetLimits { integers: 12, packed: MapLimits { fields: 8, bytes: 12 } };

fn set_of(members: &str) -> Set {
    let mut set = Set::default();
    for member in members.split(' ') {
        set.insert(member.as_bytes(), LIMITS);
    }
    set
}

fn spelled<'a>(members: impl IntoIterator<Item = Member<'a>>) -> Vec<String> {
    let text = |member: Member| String::from_utf8(member.to_vec()).unwrap();
    members.into_iter().map(text).collect()
}

fn sorted(mut members: Vec<String>) -> Vec<String> {
    members.sort();
    members
}

#[test]
fn agrees_with_a_model_in_every_form() {
    let mut forms = Vec::new();
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (mut set, mut model) = (Set::default(), Vec::<String>::new());
        let widest = rng.u32(..64);
        for _ in 0..60 {
            let member = match rng.u8(..40) {
                0 => rng.alphabetic().to_string(),
                1..20 if !model.is_empty() => model[rng.usize(..model.len())].clone(),
                _ => (rng.i64(..) >> (63 - rng.u32(..=widest))).to_string(),
            };
            let index = model.iter().position(|other| *other == member);
            assert_eq!(set.contains(member.as_bytes()), index.is_some());
            if rng.bool() {
                assert_eq!(set.insert(member.as_bytes(), LIMITS), index.is_none());
                model.extend(index.is_none().then_some(member));
            } else {
                assert_eq!(set.remove(member.as_bytes()), index.is_some());
                model.retain(|other| *other != member);
            }
            let mut actual = spelled(set.iter());
            match set.form() {
                SetForm::Integers => model.sort_by_key(|member| member.parse::<i64>().unwrap()),
                SetForm::Packed => {}
                SetForm::Table => (actual, model) = (sorted(actual), sorted(model)),
            }
            assert_eq!((set.len(), &actual), (model.len(), &model), "seed {seed}");
        }
        let all = sorted(model);
        assert_eq!(sorted(spelled(set.sample(usize::MAX, rng))), all);
        let draws = spelled(set.draws(rng).take(20));
        assert_eq!(draws.is_empty(), all.is_empty());
        assert!(draws.iter().all(|member| all.contains(member)));
        forms.push(set.form());
    }
    for form in [SetForm::Integers, SetForm::Packed, SetForm::Table] {
        assert!(forms.contains(&form), "no run ended as {form:?}");
    }
}

#[test]
fn only_an_integers_own_spelling_counts_as_one() {
    for member in ["0", "-1", "9223372036854775807", "-9223372036854775808"] {
        let set = set_of(member);
        assert_eq!(set.form(), SetForm::Integers);
        assert_eq!(spelled(set.iter()), [member]);
    }
    for member in ["", "-", "-0", "+1", "01", "1.0", "9223372036854775808", "18446744073709551617"]
    {
        let set = set_of(member);
        assert_ne!(set.form(), SetForm::Integers);
        assert_eq!(spelled(set.iter()), [member]);
    }
}

#[test]
fn changes_form_exactly_at_its_limits() {
    for (members, form) in [
        ("1 2 3 4 5 6 7 8 9 10 11 12 12", SetForm::Integers),
        ("1 2 3 4 5 6 7 8 9 10 11 12 13", SetForm::Table),
        ("1 2 3 4 5 6 7 a a", SetForm::Packed),
        ("1 2 3 4 5 6 7 8 a", SetForm::Table),
        ("123456789012 a", SetForm::Packed),
        ("1234567890123 a", SetForm::Table),
    ] {
        assert_eq!(set_of(members).form(), form, "{members}");
    }
}

/// Integers, strings or both, in any form.
fn any_set(rng: &mut Rng, limits: SetLimits) -> Set {
    let (range, strings) = ([6, 40, 1_500][rng.usize(..3)], [0, 0, 1, 20][rng.usize(..4)]);
    let (mut set, scale) = (Set::default(), [1, 1, 1, 1 << 14, 1 << 40][rng.usize(..5)]);
    for _ in 0..rng.i64(0..range) {
        let number = rng.i64(-3..range) * scale;
        let prefix = if rng.u8(..20) < strings { "m" } else { "" };
        set.insert(format!("{prefix}{number}").as_bytes(), limits);
    }
    set
}

#[test]
fn algebra_gives_the_set_that_single_insertions_give() {
    let roomy = SetLimits { integers: 1_000, packed: MapLimits { fields: 30, bytes: 12 } };
    let few_integers = SetLimits { integers: 2, ..roomy };
    for seed in 0..150 {
        let (rng, limits) =
            (&mut Rng::with_seed(seed), [LIMITS, roomy, few_integers][seed as usize % 3]);
        let owned: Vec<_> = (0..rng.usize(1..6)).map(|_| any_set(rng, limits)).collect();
        let sets: Vec<_> = owned.iter().chain(rng.bool().then(|| &owned[0])).collect();
        let check = |members: Members, plain: &mut dyn Iterator<Item = Member>| {
            let mut expected = Set::default();
            plain.for_each(|member| _ = expected.insert(&member, limits));
            assert_eq!(members.len(), expected.len(), "seed {seed}");
            let set = members.into_set(limits);
            assert_eq!((set.form(), set.len()), (expected.form(), expected.len()), "seed {seed}");
            assert!(expected.iter().all(|member| set.contains(&member)), "seed {seed}");
            assert!(set.form() == SetForm::Table || set.iter().eq(expected.iter()), "seed {seed}");
            expected.len()
        };

        let mut builder = SetBuilder::new(seed as usize, limits);
        sets[0].iter().for_each(|member| builder.add(&member).unwrap());
        let repeat = sets[0].random(rng).filter(|_| seed % 2 == 0);
        let built = repeat.map_or(Ok(()), |it| builder.add(&it)).and_then(|()| builder.finish());
        assert_eq!(built.is_err(), repeat.is_some(), "seed {seed}");
        if let Ok(built) = built {
            assert!(built.len() == sets[0].len() && sets[0].iter().all(|it| built.contains(&it)));
        }

        let smallest = sets.iter().min_by_key(|set| set.len()).unwrap();
        let mut common = smallest.iter().filter(|it| sets.iter().all(|set| set.contains(it)));
        let count = check(Members::intersection(sets.clone()), &mut common);
        let limit = rng.usize(1..50);
        assert_eq!(Members::count_common(sets.clone(), limit), count.min(limit));

        check(Members::union(sets.clone(), limits), &mut sets.iter().flat_map(|set| set.iter()));

        let mut rest = sets[0].iter().filter(|it| !sets[1..].iter().any(|set| set.contains(it)));
        check(Members::difference(sets[0], sets[1..].to_vec(), limits), &mut rest);
    }
}
