use super::*;
use crate::tests::{items, play};

#[test]
fn a_full_filter_is_well_filled_and_keeps_its_error_rate() {
    for (bucket_size, least_fill) in [(1, 0.4), (2, 0.8), (4, 0.93)] {
        let mut filter = Cuckoo::new(CuckooShape::new(4096, bucket_size, 500, 0));
        let added = items("member", 5000).take_while(|&hash| filter.add(hash).is_ok()).count();
        assert!(added as f64 >= 4096.0 * least_fill, "{added} in buckets of {bucket_size}");
        assert!(items("member", added as u64).all(|hash| filter.contains(hash)));
        let passed = items("stranger", 30_000).filter(|&hash| filter.contains(hash)).count();
        assert!(passed as u64 <= 30_000 * 2 * bucket_size / 255, "{passed} of {bucket_size}");
    }
}

#[test]
fn a_refused_item_leaves_every_slot_as_it_was() {
    let (mut filter, mut refused) = (Cuckoo::new(CuckooShape::new(64, 2, 20, 0)), 0);
    for hash in items("member", 200) {
        let before = filter.layers.clone();
        if filter.add(hash).is_err() {
            assert_eq!(filter.layers, before);
            refused += 1;
        }
    }
    assert!(refused >= 200 - 64);
}

#[test]
fn removing_items_never_loses_others_in_any_layer() {
    let mut rng = fastrand::Rng::with_seed(1);
    for expansion in [1, 2, 4] {
        let mut filter = Cuckoo::new(CuckooShape::new(256, 4, 20, expansion));
        let mut members: Vec<_> = items("member", 4000).collect();
        members.iter().for_each(|&hash| filter.add(hash).unwrap());
        assert!(filter.layers.len() >= 3);
        rng.shuffle(&mut members);
        assert!(members.iter().all(|&hash| filter.remove(hash)));
        assert!(filter.layers.concat().iter().all(|&slot| slot == EMPTY));
    }
}

#[test]
fn items_are_added_counted_and_removed() {
    let mut engine = play(
        "CF.COUNT k a => :0
        CF.DEL k a => -Not found
        CF.ADD k a => :1
        3 CF.ADD k a => #t
        3 CF.ADDNX k a => #f
        3 CF.INSERTNX k ITEMS a b => *2 :0 :1
        CF.COUNT k a => :2
        3 CF.DEL k b => #t
        CF.DEL k b => :0
        3 CF.MEXISTS k a b => *2 #t #f
        CF.EXISTS k a => :1
        TYPE k => +MBbloomCF
        3 CF.INFO k => %8 +Size :1112 +Number of buckets :512 +Number of filters :1 +Number of items inserted :2 +Number of items deleted :1 +Bucket size :2 +Expansion rate :1 +Max iterations :20",
    );
    let log = ["CF.ADD k a", "CF.ADD k a", "CF.INSERTNX k ITEMS a b", "CF.DEL k b"];
    assert_eq!(engine.take_log(), log);
}

#[test]
fn a_filter_that_cannot_grow_says_so() {
    let mut engine = play(
        "CF.RESERVE fixed 2 BUCKETSIZE 1 EXPANSION 0 => +OK
        CF.RESERVE fixed 4 => -ERR item exists
        3 CF.INSERT fixed ITEMS a a a => *3 #t #t :-1
        CF.ADD fixed a => -Filter is full
        CF.RESERVE k 2 BUCKETSIZE 1 => +OK",
    );
    (0..2 * (1 + MAX_GROWTHS)).for_each(|_| assert_eq!(engine.run("CF.ADD k a"), ":1"));
    assert_eq!(engine.run("CF.ADD k a"), "-Maximum expansions reached");
}

#[test]
fn bad_arguments_create_nothing() {
    play(
        "CF.RESERVE k x => -Bad capacity
        CF.RESERVE k 7 BUCKETSIZE 4 => -Capacity must be in the range [2 * BUCKETSIZE, 1073741824]
        CF.RESERVE k 1073741824 => -ERR the value would be larger than 512 MB
        CF.RESERVE k 999 BUCKETSIZE 256 => -BUCKETSIZE: value must be in the range [1, 255]
        CF.RESERVE k 9 MAXITERATIONS 0 => -MAXITERATIONS: value must be in the range [1, 65535]
        CF.RESERVE k 9 EXPANSION 32769 => -EXPANSION: value must be in the range [0, 32768]
        CF.RESERVE k 9 EXPANSION => -ERR wrong number of arguments for 'cf.reserve' command
        CF.RESERVE k 9 a b => -ERR syntax error
        CF.INSERT k CAPACITY 1000 NOCREATE ITEMS a => -ERR not found
        CF.INSERT k CAPACITY 1073741824 ITEMS a => -ERR the value would be larger than 512 MB
        CF.INSERTNX k NOCREATE ITEMS => -ERR wrong number of arguments for 'cf.insertnx' command
        CF.INFO k => -ERR not found
        DBSIZE => :0",
    );
}
