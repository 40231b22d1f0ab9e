use slotwise_resp::Protocol;

use super::sketch::Cell;
use super::*;
use crate::tests::{dump, play, restore, skewed_stream};

#[test]
fn the_most_frequent_items_are_found_with_close_counts() {
    for seed in 0..3 {
        let decay = Decay::new(0.9, 0).unwrap();
        let grid = Grid::new(Hashing::Redis, 200, 4).unwrap();
        let mut top = TopK::new(20, Sketch { grid, decay }).unwrap();
        let mut counts = [0_u32; 5000];
        for rank in skewed_stream(seed, 5000, 30_000) {
            top.add(&rank.to_le_bytes(), 1);
            counts[rank] += 1;
        }
        let mut sorted = counts;
        sorted.sort_unstable_by(|a, b| b.cmp(a));
        assert_eq!(top.ranking().len(), 20);
        for (item, estimate) in top.ranking() {
            let count = counts[usize::from_le_bytes(item.try_into().unwrap())];
            assert!(count >= sorted[20], "an item with {count} is listed");
            assert!((count * 9 / 10..=count).contains(&estimate), "{estimate} for {count}");
        }
    }
}

#[test]
fn an_increment_does_what_as_many_additions_do_to_a_cell() {
    let (mut at_once, cell) = (Decay::new(0.9, 0).unwrap(), Cell { fingerprint: 1, count: 10 });
    let mut stepwise = at_once.clone();
    let expected = (0..100).fold(cell, |cell, _| match cell.fingerprint {
        2 => Cell { count: cell.count + 1, ..cell },
        _ => stepwise.contest(cell, 2, 1),
    });
    assert_eq!(expected.fingerprint, 2);
    assert_eq!(at_once.contest(cell, 2, 100), expected);
}

#[test]
fn frequent_items_push_others_out() {
    play(
        "TOPK.RESERVE k 2 1000 4 0.925 => +OK
        TOPK.RESERVE k 2 => -TopK: key already exists
        TOPK.LIST k => *0
        TOPK.INCRBY k a 5 b 2 => *2 $-1 $-1
        3 TOPK.ADD k c c c => *3 _ $1 b _
        TOPK.LIST k => *2 $1 a $1 c
        3 TOPK.LIST k withcount => *4 $1 a :5 $1 c :3
        TOPK.LIST k x => -WITHCOUNT keyword expected
        3 TOPK.QUERY k a b => *2 #t #f
        TOPK.COUNT k a b d => *3 :5 :2 :0
        3 TOPK.INFO k => %4 +k :2 +width :1000 +depth :4 +decay ,0.925
        TYPE k => +TopK-TYPE
        TOPK.RESERVE plain 3 => +OK
        TOPK.INFO plain => *8 +k :3 +width :8 +depth :7 +decay $3 0.9",
    );
}

#[test]
fn each_item_of_a_long_list_is_found() {
    let mut heap = Heap::new(200).unwrap();
    // Fingerprints may be equal.
    let entries = || (1..=200_u32).map(|number| (number.to_le_bytes(), number % 150, number));
    entries().for_each(|(item, fingerprint, count)| _ = heap.offer(&item, fingerprint, count));
    assert!(entries().all(|(item, fingerprint, _)| heap.find(&item, fingerprint).is_some()));
    assert_eq!(heap.find(b"other", 7), None);
}

#[test]
fn bad_arguments_create_nothing() {
    play(
        "TOPK.RESERVE k 0 => -TopK: invalid k
        TOPK.RESERVE k 1 8 => -ERR wrong number of arguments for 'topk.reserve' command
        TOPK.RESERVE k 1 0 1 0.9 => -TopK: invalid width
        TOPK.RESERVE k 1 1 0 0.9 => -TopK: invalid depth
        TOPK.RESERVE k 1 1 1 1.1 => -TopK: invalid decay value. must be '<= 1' & '> 0'
        TOPK.ADD k a => -TopK: key does not exist
        TOPK.LIST k => -TopK: key does not exist
        DBSIZE => :0",
    );
}

#[test]
fn a_bad_increment_ends_the_counting_but_not_the_reply() {
    let mut engine = play("TOPK.RESERVE k 3 100 3 0.9 => +OK");
    let reply = engine.run("TOPK.INCRBY k a 2 b 100001 c 1");
    assert!(reply.starts_with("*3 $-1 -TopK") && reply.matches("-TopK").count() == 2, "{reply}");
    assert_eq!(engine.run("TOPK.COUNT k a b c"), "*3 :2 :0 :0");
    assert_eq!(engine.take_log()[1..], ["TOPK.INCRBY k a 2"]);
}

#[test]
fn an_item_of_any_bytes_is_stored_whole() {
    let mut engine = play("TOPK.RESERVE k 3 100 3 0.9 => +OK");
    engine.call(&[b"TOPK.INCRBY", b"k", b"a\0b", b"2", b"", b"1"], Protocol::Resp2);
    let body = dump(&mut engine, "k");
    assert_eq!(restore(&mut engine, &body), b"+OK\r\n");
    let list = engine.call(&[b"TOPK.LIST", b"k"], Protocol::Resp2);
    assert_eq!(list, b"*2\r\n$3\r\na\0b\r\n$0\r\n\r\n");
}
