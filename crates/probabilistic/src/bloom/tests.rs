use super::*;
use crate::tests::{items, play};

#[test]
fn a_full_filter_keeps_its_error_rate_and_forgets_nothing() {
    // Rates that are powers of two leave no slack. Each filter is filled to the last item.
    for (rate, capacity, expansion, layers) in [
        (0.125, 5000, 0, 1),
        (1.0 / 128.0, 5000, 0, 1),
        (0.001, 5000, 0, 1),
        (0.01, 100, 2, 6),
        (1.0 / 32.0, 500, 1, 8),
    ] {
        let (mut filter, mut added) = (Bloom::new(BloomShape::new(rate, capacity, expansion)), 0);
        for hash in items("member", u64::MAX) {
            if filter.layers.len() == layers && filter.shape.items == filter.capacity() {
                break;
            }
            filter.add(hash).unwrap();
            added += 1;
        }
        assert!(items("member", added).all(|hash| filter.contains(hash)));
        let passed = items("stranger", 40_000).filter(|&hash| filter.contains(hash)).count();
        let allowed = rate * 40_000.0;
        assert!(passed as f64 <= allowed + 2.0 * allowed.sqrt(), "{passed} passed at {rate}");
    }
}

#[test]
fn a_filter_takes_little_more_than_the_least_possible_memory() {
    for rate in [0.01_f64, 0.001, 0.0001, 1e-9] {
        let bits = BloomShape::new(rate, 100_000, 0).layer_size(0).unwrap() as f64 * 8.0;
        let least = 100_000.0 * -rate.log2() / std::f64::consts::LN_2;
        assert!((least..least * 1.1).contains(&bits), "{bits} at {rate}");
    }
}

#[test]
fn growth_ends_at_the_limits() {
    let limit = Err(Error::new("ERR Maximum expansions reached"));
    // The first filter would need too many hashes, and the second too much memory.
    for (rate, expansion, capacity) in [(5e-324, 1, 126), (0.01, MAX_EXPANSION, 32769)] {
        let mut filter = Bloom::new(BloomShape::new(rate, 1, expansion));
        let refusal = items("member", 40_000).map(|hash| filter.add(hash)).find(Result::is_err);
        assert_eq!((refusal.as_ref(), filter.shape.items), (Some(&limit), capacity));
    }
}

#[test]
fn items_are_added_and_found() {
    let mut engine = play(
        "BF.EXISTS k a => :0
        BF.CARD k => :0
        BF.ADD k a => :1
        BF.ADD k a => :0
        3 BF.ADD k a => #f
        3 BF.MADD k a b => *2 #f #t
        BF.MEXISTS k b c => *2 :1 :0
        3 BF.EXISTS k b => #t
        BF.CARD k => :2
        TYPE k => +MBbloom--
        BF.INFO k => *10 +Capacity :100 +Size :232 +Number of filters :1 +Number of items inserted :2 +Expansion rate :2
        BF.INFO k items => *1 :2
        3 BF.INFO k CAPACITY => %1 +Capacity :100
        BF.INFO k nothing => -Invalid information value
        BF.INFO k SIZE ITEMS => -ERR wrong number of arguments for 'bf.info' command
        BF.INFO missing => -ERR not found",
    );
    assert_eq!(engine.take_log(), ["BF.ADD k a", "BF.MADD k a b"]);
}

#[test]
fn options_shape_a_new_filter() {
    play(
        "BF.RESERVE fixed 0.001 2 nonscaling => +OK
        BF.RESERVE fixed 0.001 2 => -ERR item exists
        BF.MADD fixed a b c a => *4 :1 :1 -ERR non scaling filter is full :0
        BF.ADD fixed c => -ERR non scaling filter is full
        BF.INFO fixed EXPANSION => *1 $-1
        BF.INSERT k NOCREATE ITEMS a => -ERR not found
        BF.INSERT k CAPACITY 2 ERROR 0.001 EXPANSION 5 ITEMS a b ITEMS => *3 :1 :1 :1
        BF.INSERT k NOCREATE CAPACITY 9 ITEMS a => *1 :0
        BF.INFO k CAPACITY => *1 :12
        BF.INFO k FILTERS => *1 :2
        BF.INSERT one NONSCALING CAPACITY 1 ITEMS a b => *2 :1 -ERR non scaling filter is full",
    );
}

#[test]
fn bad_arguments_create_nothing() {
    play(
        "BF.RESERVE k x 1 => -ERR bad error rate
        BF.RESERVE k 1 1 => -ERR error rate must be in the range (0.000000, 1.000000)
        BF.RESERVE k 0 1 => -ERR error rate must be in the range (0.000000, 1.000000)
        BF.RESERVE k 0.1 x => -ERR bad capacity
        BF.RESERVE k 0.1 0 => -ERR capacity must be in the range [1, 1073741824]
        BF.RESERVE k 0.1 1073741824 => -ERR the value would be larger than 512 MB
        BF.RESERVE k 0.1 1 EXPANSION => -ERR syntax error
        BF.RESERVE k 0.1 1 EXPANSION -1 => -ERR expansion must be in the range [0, 32768]
        BF.RESERVE k 0.1 1 EXPANSION 2 NONSCALING => -Nonscaling filters cannot expand
        BF.INSERT k CAPACITY 1073741824 ITEMS a => -ERR the value would be larger than 512 MB
        BF.INSERT k NONSCALING ITEMS => -ERR wrong number of arguments for 'bf.insert' command
        BF.INSERT k CAPACITY 5 => -ERR wrong number of arguments for 'bf.insert' command
        BF.INSERT k a b => -ERR syntax error
        DBSIZE => :0",
    );
}
