//! Hiding, removing and saving the keys of some slots.

use std::collections::BTreeSet;
use std::sync::mpsc;

use fastrand::Rng;
use slotwise_config::{ClusterMode, Primary, Settings};
use slotwise_engine::testing::{Inert, TestEngine};
use slotwise_engine::{Encoding, GlobalContext, Saved, SlotMap, SlotSet, SnapshotSink, slot_of};
use slotwise_resp::Parser;

/// More than go at once, and than one more round removes.
const MANY: usize = 5500;

fn member() -> TestEngine {
    let mut settings = Settings::default();
    (settings.cluster_mode, settings.shards, settings.databases) = (ClusterMode::Member, 1, 1);
    TestEngine::with_settings(settings, Box::new(Inert), crate::FAMILIES, &[])
}

fn slots(tags: &[&str]) -> SlotSet {
    tags.iter().map(|tag| slot_of(tag.as_bytes())).collect()
}

fn globally(engine: &mut TestEngine, work: impl FnOnce(&mut GlobalContext)) {
    engine.with_context(|ctx| work(&mut ctx.global()));
}

/// Hidden keys too.
fn stored(engine: &mut TestEngine) -> usize {
    let mut count = 0;
    engine.with_context(|ctx| count = ctx.key_count());
    count
}

/// A node with one key of its own, that is in the middle of removing the slot of `{lost}`.
fn removing() -> TestEngine {
    let mut engine = member();
    let pairs: String = (0..MANY).map(|number| format!(" {{lost}}{number} v")).collect();
    assert_eq!(engine.run(&format!("MSET kept v{pairs}")), "+OK");
    engine.take_log();
    globally(&mut engine, |ctx| ctx.remove_slots(&slots(&["lost"])));
    assert!((2..MANY).contains(&stored(&mut engine)));
    engine
}

#[test]
fn hidden_keys_are_not_listed_until_they_are_revealed() {
    let mut engine = member();
    engine.run("MSET {a}1 v {b}1 v");
    globally(&mut engine, |ctx| ctx.hide_slots(&slots(&["b", "c"])));
    for is_flushed in [false, true] {
        if is_flushed {
            engine.run("FLUSHALL");
            engine.run("MSET {a}1 v {b}1 v");
        }
        (0..100).for_each(|number| engine.replay(&format!("SET {{c}}{number} v")));
        assert_eq!(engine.run("DBSIZE"), ":1");
        assert_eq!(engine.run("KEYS *"), "*1 $4 {a}1");
        assert_eq!(engine.run("SCAN 0"), "*2 $1 0 *1 $4 {a}1");
        assert_eq!(engine.run("RANDOMKEY"), "$4 {a}1");
    }
    engine.run("DEL {a}1");
    assert_eq!(engine.run("RANDOMKEY"), "$-1");
    globally(&mut engine, |ctx| ctx.reveal_slots(&slots(&["b"])));
    assert_eq!(engine.run("KEYS *"), "*1 $4 {b}1");
}

#[test]
fn hidden_keys_and_fields_expire_only_once_they_are_revealed() {
    let mut engine = member();
    globally(&mut engine, |ctx| ctx.hide_slots(&slots(&["b"])));
    for line in ["SET a v PX 5", "SET {b}1 v PX 5", "HSETEX {b}2 PX 5 FIELDS 1 f v"] {
        engine.run(line);
    }
    engine.take_log();
    engine.now += 10;
    engine.cron();
    engine.run("EXISTS {b}1");
    assert_eq!(engine.take_log(), ["DEL a"]);
    globally(&mut engine, |ctx| ctx.reveal_slots(&slots(&["b"])));
    engine.cron();
    assert_eq!(stored(&mut engine), 0);
}

#[test]
fn hidden_keys_are_not_evicted() {
    for policy in ["allkeys-lru", "volatile-random"] {
        let mut engine = member();
        assert_eq!(engine.run(&format!("CONFIG SET maxmemory 1 maxmemory-policy {policy}")), "+OK");
        globally(&mut engine, |ctx| ctx.hide_slots(&slots(&["b"])));
        for key in ["a", "{b}1", "{b}2", "c"] {
            engine.run(&format!("SET {key} v"));
            engine.run(&format!("EXPIRE {key} 100"));
        }
        engine.with_context(|ctx| {
            while ctx.evict(0, usize::MAX) > 0 {}
            assert_eq!(ctx.shards().next().unwrap().evictable_keys(), 0);
            assert_eq!((ctx.key_count(), ctx.count_expiring_in_slot(slot_of(b"b"))), (2, 2));
        });
    }
}

#[test]
fn lost_slots_are_hidden_at_once_and_removed_in_logged_steps() {
    let mut engine = removing();
    assert_eq!(engine.run("KEYS *"), "*1 $4 kept");
    engine.cron();
    let log = engine.take_log();
    let keys = log.iter().flat_map(|line| line.strip_prefix("UNLINK ").unwrap().split(' '));
    assert_eq!((keys.collect::<BTreeSet<_>>().len(), stored(&mut engine)), (MANY, 1));

    engine.replay("SET {lost}new v");
    engine.cron();
    assert_eq!(engine.run("DBSIZE"), ":2");
}

#[test]
fn a_slot_that_comes_back_keeps_only_its_new_keys() {
    let returns: [fn(&mut GlobalContext); 3] = [
        |ctx| ctx.change_slots(SlotMap { served: slots(&["lost"]), ..SlotMap::default() }),
        |ctx| ctx.change_slots(SlotMap { importing: slots(&["lost"]), ..SlotMap::default() }),
        |ctx| {
            ctx.hide_slots(&slots(&["lost"]));
            ctx.reveal_slots(&slots(&["lost"]));
        },
    ];
    for come_back in returns {
        let mut engine = removing();
        globally(&mut engine, come_back);
        engine.run("SET {lost}new v");
        engine.cron();
        assert_eq!((stored(&mut engine), &*engine.run("DBSIZE")), (2, ":2"));
    }
}

#[test]
fn neither_a_paused_node_nor_a_replica_removes_keys() {
    let stops: [fn(&mut GlobalContext); 2] = [
        |ctx| ctx.change_status(|status| status.is_paused_for_replicas = true),
        |ctx| ctx.change_primary(Some(Primary { host: "primary".into(), port: 1 })),
    ];
    for stop in stops {
        let mut engine = removing();
        engine.take_log();
        globally(&mut engine, stop);
        globally(&mut engine, |ctx| ctx.remove_slots(&SlotSet::ALL));
        engine.cron();
        assert_eq!(engine.take_log(), [""; 0]);
    }
}

#[test]
fn slots_can_be_removed_at_once_in_any_mode() {
    for mut engine in [member(), super::engine()] {
        engine.run("MSET {a}1 v b v c v");
        engine.take_log();
        engine.with_context(|ctx| assert_eq!(ctx.remove_slots_now(&slots(&["a", "d"])), 1));
        assert_eq!(engine.take_log(), ["UNLINK {a}1"]);
        assert_eq!(engine.run("DBSIZE"), ":2");
    }
}

/// Each snapshot would miss the keys that the previous one had left marked.
#[test]
fn a_snapshot_of_some_slots_has_just_their_keys_as_they_were() {
    let (mut engine, mut rng) = (member(), Rng::with_seed(1));
    let value = "v".repeat(2000);
    let mut write = |engine: &mut TestEngine, value: &str| {
        let key = format!("{}{}", ["", "{a}", "{b}"][rng.usize(..3)], rng.usize(..400));
        engine.run(&if rng.u8(..4) == 0 {
            format!("DEL {key}")
        } else {
            format!("SET {key} {value}")
        });
    };
    (0..1500).for_each(|_| write(&mut engine, &value));
    for chosen in [(0..8000).collect(), (4000..16_000).step_by(5).collect(), SlotSet::ALL] {
        let (sender, chunks) = mpsc::channel();
        let (mut expected, mut is_done) = (Vec::new(), false);
        globally(&mut engine, |ctx| {
            let items = chosen.iter().flat_map(|slot| ctx.items_in_slot(slot));
            expected.extend(items.map(|it| [it.key(), it.as_string().unwrap()].concat()));
            let deliver = move |saved| sender.send(saved).unwrap();
            let sink = SnapshotSink::of_slots(chosen, Encoding::COMMANDS, ctx.settings(), deliver);
            ctx.begin_snapshot(&sink);
        });
        while !is_done {
            (0..40).for_each(|number| write(&mut engine, &format!("{number}{value}")));
            engine.with_context(|ctx| is_done = ctx.snapshot_step(0));
        }
        let mut saved = Vec::new();
        for chunk in chunks.try_iter() {
            let Saved::Records(chunk) = chunk else { panic!("no key is big") };
            let (mut rest, mut args) = (&chunk.bytes[..], Vec::new());
            while let Some(request) = Parser::default().parse(rest, usize::MAX, &mut args).unwrap()
            {
                saved.push(args[1..].concat());
                rest = &rest[request.len..];
            }
        }
        saved.sort_unstable();
        expected.sort_unstable();
        assert!(saved.len() > 20 && saved == expected);
    }
}
