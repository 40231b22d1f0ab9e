use std::collections::BTreeMap;

use super::*;

fn bits(samples: impl Iterator<Item = Sample>) -> Vec<(Time, u64)> {
    samples.map(|sample| (sample.time, sample.value.to_bits())).collect()
}

#[test]
fn edits_and_ranges_agree_with_a_tree() {
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let encoding = if seed % 4 == 0 { Encoding::Uncompressed } else { Encoding::Compressed };
        let mut samples = Samples::new(encoding, [48, 128, 1024][seed as usize % 3]);
        let mut model = BTreeMap::new();
        let time = |rng: &mut fastrand::Rng| match rng.u8(..10) {
            0 => rng.i64(0..) >> rng.u32(..63),
            1 => Time::MAX - rng.i64(0..3),
            _ => rng.i64(0..300),
        };
        for _ in 0..300 {
            let from = time(&mut rng);
            let span = Span { from, to: from.saturating_add(rng.i64(-2..60)) };
            if rng.u8(..20) == 0 {
                let removed = model.extract_if(.., |time, _| span.contains(*time)).count();
                assert_eq!(samples.remove(span), removed, "seed {seed}");
            } else {
                let value = match rng.bool() {
                    true => f64::from_bits(rng.u64(..)),
                    false => f64::from(rng.u8(..4)),
                };
                let time = time(&mut rng);
                samples.put(Sample { time, value });
                model.insert(time, value.to_bits());
            }
            let within = model.iter().filter(|(time, _)| span.contains(**time));
            let mut expected: Vec<_> = within.map(|(&time, &value)| (time, value)).collect();
            assert_eq!(bits(samples.range(span, Order::Forward)), expected, "seed {seed}");
            expected.reverse();
            assert_eq!(bits(samples.range(span, Order::Reverse)), expected, "seed {seed}");
            assert_eq!(samples.len(), model.len(), "seed {seed}");
        }
        assert_eq!(bits(samples.range(Span::ALL, Order::Forward)), Vec::from_iter(model));
        for chunk in samples.chunks() {
            let anew = chunk.refilled(chunk.iter());
            assert_eq!(anew.size, chunk.size, "seed {seed}");
            if let (Body::Compressed(edited), Body::Compressed(anew)) = (&chunk.body, &anew.body) {
                assert_eq!(edited.parts().1.to_bytes(), anew.parts().1.to_bytes(), "seed {seed}");
            }
        }
    }
}

#[test]
fn regular_samples_take_few_bits() {
    let bits_each = |value: fn(i64) -> f64| {
        let mut samples = Samples::new(Encoding::Compressed, 4096);
        for step in 0..20_000 {
            samples.append(Sample { time: 1_700_000_000_000 + step * 1000, value: value(step) }, 0);
        }
        samples.memory_usage() * 8 / samples.len()
    };
    assert!(bits_each(|_| 21.5) <= 3);
    assert!(bits_each(|step| step as f64) <= 16);
}

#[test]
fn filling_backwards_leaves_chunks_half_full() {
    let mut samples = Samples::new(Encoding::Uncompressed, 256);
    (0..800).rev().for_each(|time| samples.put(Sample { time, value: 1.0 }));
    assert!(samples.chunks().len() <= 800 / 8);
}
