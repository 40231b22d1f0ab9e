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
    for member in ["", "-", "-0", "+1", "01", "1.0", "9223372036854775808"] {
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
