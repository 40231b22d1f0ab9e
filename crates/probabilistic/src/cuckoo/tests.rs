use super::*;
use crate::tests::{engine, items, play, restore};

fn chain(capacity: u64, bucket_size: u64, max_iterations: u64, expansion: u64) -> Chain {
    Chain::new(Shape::new(capacity / bucket_size, bucket_size, max_iterations, expansion), 1)
        .unwrap()
}

#[test]
fn a_full_filter_is_as_full_as_in_redis_and_keeps_its_error_rate() {
    for (bucket_size, in_redis) in [(1, 2036), (2, 3024), (4, 3954)] {
        let mut filter = chain(4096, bucket_size, 500, 0);
        let added =
            items("member", 5000).take_while(|item| filter.add(item, Copies::Many).is_ok()).count();
        assert_eq!(added, in_redis);
        assert!(items("member", added as u64).all(|item| filter.contains(&item)));
        let passed = items("stranger", 30_000).filter(|item| filter.contains(item)).count();
        assert!(passed as u64 <= 30_000 * 2 * bucket_size / 255, "{passed} of {bucket_size}");
    }
}

#[test]
fn a_refused_item_leaves_every_slot_as_it_was() {
    let (mut filter, mut refused) = (chain(64, 2, 20, 0), 0);
    for item in items("member", 200) {
        let before = filter.contents().concat();
        if filter.add(&item, Copies::Many).is_err() {
            assert_eq!(filter.contents().concat(), before);
            refused += 1;
        }
    }
    assert!(refused >= 200 - 64);
}

#[test]
fn removal_and_compaction_lose_no_other_item() {
    let mut rng = fastrand::Rng::with_seed(1);
    for expansion in [1, 2, 4] {
        let mut filter = chain(256, 4, 20, expansion);
        let mut members: Vec<_> = items("member", 4000).collect();
        members.iter().for_each(|item| _ = filter.add(item, Copies::Many).unwrap());
        assert!(filter.sub_filters.len() >= 3);
        rng.shuffle(&mut members);
        assert!(members.iter().all(|item| filter.remove(item)));
        assert_eq!(filter.contents(), [[EMPTY; 256]]);
    }
}

#[test]
fn only_a_client_is_held_to_the_most_sub_filters() {
    let mut engine = play(
        "CONFIG SET cf-max-expansions 2 => +OK
        CF.RESERVE k 2 BUCKETSIZE 1 => +OK
        CF.INSERT k ITEMS a a a => *3 :1 :1 :1
        CF.ADD k b => -Maximum expansions reached",
    );
    engine.replay("CF.ADD k b");
    assert_eq!(engine.run("CF.EXISTS k b"), ":1");
}

#[test]
fn the_earlier_version_of_redis_loads() {
    let mut early = chain(4, 2, 20, 1);
    early.add(b"a", Copies::Many).unwrap();
    let head =
        b"\x07\x81\x30\x16\xe5\xa2\x89\x82\x14\x03\x02\x02\x02\x02\x02\x01\x05\x04\0\0\0\0\x05\x04";
    let mut engine = engine();
    assert_eq!(restore(&mut engine, &[head, early.contents()[0], &[0]].concat()), b"+OK\r\n");
    assert_eq!(engine.run("CF.MEXISTS k a b"), "*2 :1 :0");
    let line = "bktsize:2 buckets:2 items:1 deletes:0 filters:2 max_iterations:20 expansion:1";
    assert_eq!(engine.run("CF.DEBUG k"), format!("${} {line}", line.len()));
}
