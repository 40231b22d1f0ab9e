use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const LIMITS: ArrayLimits = ArrayLimits { sparse_up_to: 10, dense_down_to: 5 };

fn filled(indexes: impl Iterator<Item = u64>) -> Array {
    let mut array = Array::new(4096);
    indexes.for_each(|index| assert!(array.set(index, b"value", LIMITS)));
    array
}

/// Often a number, or nearly one.
fn random_text(rng: &mut Rng) -> Vec<u8> {
    let alphabet: &[u8] = [&b"0000123456789999."[..], b"01.-", b"09+e \0\xff"][rng.usize(..3)];
    let sign = rng.bool().then_some(b'-');
    sign.into_iter()
        .chain((0..rng.u8(..20)).map(|_| alphabet[rng.usize(..alphabet.len())]))
        .collect()
}

#[test]
fn any_text_is_spelled_as_it_came() {
    let mut rng = Rng::with_seed(1);
    for text in (0..20_000).map(|_| random_text(&mut rng)) {
        let element = Element::new(&text);
        element.content().with_text(|spelled| assert_eq!(spelled, text));
        assert_eq!(element.clone().content(), Content::of(&text));
    }
    for number in ["-99999999999999999", "99999999.9999999", "-0.00000000000001", "12345678.50"] {
        let element = Element::new(number.as_bytes());
        element.content().with_text(|spelled| assert_eq!(spelled, number.as_bytes()));
        assert_eq!(element.heap_size(), 0, "{number}");
    }
}

#[test]
fn behaves_as_an_ordered_map() {
    for seed in 0..36 {
        let mut rng = Rng::with_seed(seed);
        let limits = ArrayLimits { sparse_up_to: rng.usize(..12), dense_down_to: rng.usize(..6) };
        let mut array = Array::new([16, 256, 65_536][seed as usize % 3]);
        let mut model = BTreeMap::<u64, Vec<u8>>::new();
        let reach = rng.u64(20..300);
        let draw = |rng: &mut Rng| match rng.u8(..8) {
            0 => MAX_INDEX - rng.u64(..reach),
            1 => rng.u64(..reach),
            _ => 65_536 - reach / 2 + rng.u64(..reach),
        };
        for _ in 0..500 {
            let (index, other) = (draw(&mut rng), draw(&mut rng));
            let near = index..=index.saturating_add(rng.u64(..12)).min(MAX_INDEX);
            let wide = index.min(other)..=index.max(other);
            if rng.bool() {
                for index in near {
                    let bytes = random_text(&mut rng);
                    assert_eq!(
                        array.set(index, &bytes, limits),
                        model.insert(index, bytes).is_none()
                    );
                }
            } else {
                let gone = if rng.u8(..20) == 0 { wide.clone() } else { near };
                let count = model.extract_if(gone.clone(), |_, _| true).count();
                assert_eq!(array.remove(gone, limits), count, "seed {seed}");
            }
            let expected =
                model.range(wide.clone()).map(|(index, bytes)| (*index, Content::of(bytes)));
            assert!(array.range(wide.clone()).eq(expected.clone()), "seed {seed}");
            let mut walked = Vec::new();
            array.walk([index, other], |index, content| {
                walked.push((index, content));
                ControlFlow::Continue(())
            });
            let mut in_order = walked.iter().map(|(_, content)| *content);
            array.runs([index, other], &mut |run| {
                run.for_each(|content| assert_eq!(Some(content), in_order.next(), "seed {seed}"));
            });
            assert_eq!(in_order.next(), None, "seed {seed}");
            if index > other {
                walked.reverse();
            }
            assert!(walked.into_iter().eq(expected), "seed {seed}");
            assert_eq!(array.get(other), model.get(&other).map(|bytes| Content::of(bytes)));
            assert_eq!(array.count(), model.len());
            assert_eq!(array.len(), model.keys().next_back().map_or(0, |last| last + 1));
            assert!(array.slices().all(|slice| slice.capacity <= 20 * slice.count));
        }
        let copy = array.clone();
        array.remove(0..=MAX_INDEX, limits);
        assert_eq!((array.slice_count(), array.element_heap_size()), (0, 0));
        let expected = model.iter().map(|(index, bytes)| (*index, Content::of(bytes)));
        assert!(copy.range(0..=MAX_INDEX).eq(expected));
    }
}

#[test]
fn a_run_takes_a_word_per_element_whichever_way_it_grew() {
    assert_eq!(size_of::<Option<Element>>(), size_of::<usize>());
    let full = SliceShape { is_dense: true, count: 4096, capacity: 4096 };
    for array in [filled(0..8192), filled((0..8192).rev())] {
        assert_eq!(array.slices().collect::<Vec<_>>(), [full; 2]);
    }
}

#[test]
fn scattered_elements_do_not_pay_for_their_gaps() {
    let mut thinned = filled(0..4096);
    for start in (0..4096).step_by(128) {
        thinned.remove(start + 1..=start + 127, LIMITS);
    }
    for array in [thinned, filled((0..4096).step_by(128)), filled((0..31).chain([4095]))] {
        let slice = array.slices().next().unwrap();
        assert_eq!((slice.is_dense, slice.count), (false, 32));
        assert!(slice.capacity <= 128);
    }
}
