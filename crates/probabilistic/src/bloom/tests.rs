use slotwise_resp::Protocol;

use super::*;
use crate::tests::{dump, engine, items, play, restore};

fn chain(error_rate: f64, capacity: u64, expansion: u64) -> Chain {
    Chain::new(Parameters { error_rate, capacity, expansion, scales: expansion > 0 }).unwrap()
}

#[test]
fn a_full_filter_keeps_its_error_rate_and_forgets_nothing() {
    for (rate, capacity, expansion, added) in
        [(0.125, 5000, 0, 5000), (0.001, 5000, 0, 5000), (0.01, 100, 2, 6300), (0.03, 500, 1, 4000)]
    {
        let mut filter = chain(rate, capacity, expansion);
        items("member", added).for_each(|item| _ = filter.add(&item, Copies::One).unwrap());
        assert!(items("member", added).all(|item| filter.contains(&item)));
        let passed = items("stranger", 40_000).filter(|item| filter.contains(item)).count();
        assert!(passed as f64 <= 1.25 * rate * 40_000.0, "{passed} passed at {rate}");
    }
}

#[test]
fn growth_ends_where_the_error_rate_runs_out() {
    let mut filter = chain(2e-323, 1, 1);
    let mut outcomes = items("member", 100).map(|item| filter.add(&item, Copies::One));
    assert_eq!(outcomes.find(Result::is_err), Some(Err(Refusal::Exhausted)));
    assert_eq!(filter.sub_filters.len(), 2);
}

#[test]
fn only_a_new_item_is_propagated_and_a_new_filter_by_its_header() {
    let mut engine = play(
        "BF.ADD k a => :1
        BF.ADD k a => :0
        BF.MADD k a b => *2 :0 :1
        BF.INSERT k CAPACITY 5 ITEMS c a => *2 :1 :0",
    );
    let log = engine.take_log();
    assert!(log[0].starts_with("BF.LOADCHUNK k 1 "), "{log:?}");
    assert_eq!(log[1..], ["BF.ADD k a", "BF.MADD k a b", "BF.INSERT k ITEMS c"]);
}

#[test]
fn a_full_filter_ends_the_reply_and_does_not_fail_a_replica() {
    let mut engine = play(
        "BF.RESERVE k 0.001 2 NONSCALING => +OK
        BF.MADD k a b c a => *3 :1 :1 -ERR non scaling filter is full
        BF.ADD k c => -ERR non scaling filter is full",
    );
    engine.replay("BF.ADD k c");
    assert_eq!(engine.run("BF.CARD k"), ":2");
}

#[test]
fn a_key_is_taken_for_an_option_only_if_redis_has_done_so() {
    let mut engine = play(
        "BF.RESERVE nonscaling 0.01 10 => +OK
        BF.INFO nonscaling EXPANSION => *1 :2",
    );
    engine.replay("BF.RESERVE NONSCALING 0.01 10");
    assert_eq!(engine.run("BF.INFO NONSCALING EXPANSION"), "*1 $-1");
}

#[test]
fn items_that_find_no_memory_are_not_propagated() {
    // The one sub-filter claims a capacity that no successor can have, and has room for one item.
    let mut filter = chain(0.01, 10, 32768);
    (filter.newest().capacity, filter.newest().items) = (1 << 30, (1 << 30) - 1);
    filter.items = filter.newest().items;
    let mut engine = engine();
    engine.call(&[b"BF.LOADCHUNK", b"k", b"1", &filter.header()], Protocol::Resp2);
    let refusal = "-ERR problem inserting into filter";
    assert_eq!(engine.run("BF.MADD k a b c"), format!("*3 :1 {refusal} {refusal}"));
    assert_eq!(engine.take_log()[1..], ["BF.MADD k a"]);
}

/// A filter for 3 items, which are `a` and `b` so far, with 32-bit hashes and 2^5 bits in use.
fn early_form(version: u8) -> Vec<u8> {
    let mut early = chain(0.02, 3, 2);
    (early.options, early.newest().log2_bits) = (Options::empty(), if version > 0 { 5 } else { 0 });
    early.newest().bits = 28;
    for item in [b"a", b"b"] {
        early.add(item, Copies::One).unwrap();
    }
    let double = |number: f64| [&[4][..], &number.to_le_bytes()].concat();
    let items: [&[u8]; _] = [
        b"\x07\x81\x30\x16\xe5\xa2\x89\xbe\xf8",
        &[version, 2, 2, 2, 1],
        if version >= 2 { &[2, 0] } else { &[] },
        &[2, 3],
        &double(0.01),
        &[2, 7],
        &double(early.newest().bits_per_item),
        if version >= 1 { &[2, 0, 2, 5] } else { &[] },
        &[5, 8],
        &early.newest().bytes,
        &[2, 2, 0],
    ];
    items.concat()
}

#[test]
fn the_earlier_versions_of_redis_load_and_grow() {
    for version in 0..4 {
        let mut engine = engine();
        assert_eq!(restore(&mut engine, &early_form(version)), b"+OK\r\n", "{version}");
        assert_eq!(engine.run("BF.MADD k a b c d"), "*4 :0 :0 :1 :1");
        let body = dump(&mut engine, "k");
        assert_eq!(restore(&mut engine, &body), b"+OK\r\n");
        assert_eq!(engine.run("BF.MEXISTS k a b c d e"), "*5 :1 :1 :1 :1 :0");
        let grown = "bytes:16 bits:128 hashes:8 hashwidth:32 capacity:11 size:1 ratio:0.005";
        assert!(engine.run("BF.DEBUG k").ends_with(grown), "{}", engine.run("BF.DEBUG k"));
    }
}
