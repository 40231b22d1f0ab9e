//! INFO's Keysizes section equals a recount, and LATENCY hears of removals and defragmentation.

use std::collections::BTreeMap;

use fastrand::Rng;
use slotwise_collections::defrag::{Defrag, Mover};
use slotwise_collections::list::List;
use slotwise_collections::sorted_set::SortedSet;
use slotwise_collections::{Map, Set};
use slotwise_engine::Encoding;
use slotwise_engine::keyspace::{DefragCursor, Item};
use slotwise_engine::testing::TestEngine;

use super::ticking::Ticking;

use super::big_keys::{run_in, save_in_steps};

/// `k` stands for a key, `#` for a number up to 40, and `*` for that many pairs of numbers.
const COMMANDS: &[&str] = &[
    "SET k #",
    "SET k # PX #",
    "INCRBY k ##",
    "APPEND k ####",
    "SETRANGE k ## x",
    "SETBIT k ## 1",
    "PFADD k *",
    "RPUSH k *",
    "LPOP k #",
    "LTRIM k 1 #",
    "LMOVE k k LEFT RIGHT",
    "SADD k *",
    "SPOP k #",
    "SMOVE k k #",
    "SINTERSTORE k k k",
    "ZADD k *",
    "ZPOPMIN k #",
    "ZUNIONSTORE k 2 k k",
    "HSET k *",
    "HDEL k *",
    "HPEXPIRE k # FIELDS 3 # # #",
    "HGETALL k",
    "XADD k MAXLEN 1 0-* f v",
    "SORT k STORE k",
    "PEXPIRE k #",
    "DEL k",
    "RENAME k k",
    "COPY k k REPLACE",
    "MOVE k 0",
    "MOVE k 1",
    "SWAPDB 0 1",
];

fn random_command(rng: &mut Rng, keys: usize) -> String {
    let template = if rng.u16(..500) == 0 { "FLUSHDB" } else { rng.choice(COMMANDS).unwrap() };
    let template = template.replace(" *", &" # #".repeat(rng.usize(1..40)));
    let spell = |letter| match letter {
        'k' => format!("key{}", rng.usize(..keys)),
        '#' => rng.u8(1..=40).to_string(),
        _ => String::from(letter),
    };
    template.chars().map(spell).collect()
}

/// The place of the item's histogram in INFO, that histogram's name, and the item's size.
fn measure(item: &Item) -> Option<(u8, &'static str, usize)> {
    (item.as_string().map(|it| (0, "strings_sizes", it.len())))
        .or(item.get::<List>().map(|it| (1, "lists_items", it.len())))
        .or(item.get::<Set>().map(|it| (2, "sets_items", it.len())))
        .or(item.get::<SortedSet>().map(|it| (3, "zsets_items", it.len())))
        .or(item.get::<Map>().map(|it| (4, "hashes_items", it.len())))
        .ok()
}

fn recount(engine: &mut TestEngine) -> Vec<String> {
    let mut histograms = BTreeMap::<_, BTreeMap<usize, usize>>::new();
    for db in [0, 1] {
        engine.with_context(|ctx| {
            ctx.in_database(db, |ctx| {
                let items = ctx.key_tables().flat_map(|table| table.iter());
                for (place, name, size) in items.filter_map(measure) {
                    let lowest = (size + 1).next_power_of_two() / 2;
                    let histogram = histograms.entry((db, place, name)).or_default();
                    *histogram.entry(lowest).or_default() += 1;
                }
            })
        });
    }
    let show = |(lowest, count)| match lowest {
        ..1024 => format!("{lowest}={count}"),
        _ => format!("{}K={count}", lowest / 1024),
    };
    let lines = histograms.into_iter().map(|((db, _, name), bins)| {
        format!("db{db}_distrib_{name}:{}", Vec::from_iter(bins.into_iter().map(show)).join(","))
    });
    lines.collect()
}

#[test]
fn key_sizes_equal_a_recount() {
    // Few keys meet many edits, and many keys make the table grow.
    for (seed, keys) in [(0, 3), (1, 12), (2, 400)] {
        let (mut rng, mut engine, mut compared) = (Rng::with_seed(seed), super::engine(), 0);
        let mut step = |engine: &mut TestEngine| {
            let lines = [(); 3].map(|()| random_command(&mut rng, keys));
            lines.iter().for_each(|line| _ = run_in(engine, rng.u16(..2), line));
            engine.now += 1;
            if rng.u8(..10) == 0 {
                engine.cron();
            }
            let info = engine.run("INFO keysizes");
            let shown = Vec::from_iter(info.split(' ').filter(|line| line.starts_with("db")));
            assert_eq!(shown, recount(engine), "seed {seed}, after {lines:?}");
            compared += shown.len();
        };
        for _ in 0..3 {
            (0..150).for_each(|_| step(&mut engine));
            // Every collection is frozen here, and wrapped while it moves to another key.
            save_in_steps(&mut engine, Encoding::RDB, false, &mut step, drop);
        }
        assert!(compared > 1000, "{compared}");
    }
}

/// Whether `work` causes a spike of `event`, on a server with one key that lives for a second.
fn spikes(event: &str, work: impl FnOnce(&mut TestEngine)) -> bool {
    let mut engine = TestEngine::on(Ticking::by(1_000_000), crate::FAMILIES, &[]);
    engine.run("CONFIG SET latency-monitor-threshold 1 maxmemory-policy allkeys-lru maxmemory 1gb");
    engine.run("SET key value EX 1");
    work(&mut engine);
    engine.run(&format!("LATENCY HISTORY {event}")) != "*0"
}

#[test]
fn latency_times_the_removals_that_no_client_asked_for() {
    let after_expiry = |work: fn(&mut TestEngine)| {
        move |engine: &mut TestEngine| {
            engine.now += 2000;
            work(engine);
        }
    };
    let evict = |engine: &mut TestEngine| engine.with_context(|ctx| _ = ctx.evict(0, 1));
    assert!(spikes("expire-del", after_expiry(TestEngine::cron)));
    assert!(spikes("expire-del", after_expiry(|engine| _ = engine.run("GET key"))));
    assert!(!spikes("expire-del", |engine| _ = engine.run("DEL key")));
    assert!(spikes("evict-del", evict));
    assert!(!spikes("evict-del", after_expiry(evict)));
}

struct Immobile;

// SAFETY: no block is ever moved.
#[expect(unsafe_code, reason = "defragmentation takes a mover")]
unsafe impl Mover for Immobile {
    fn should_move(&mut self, _: usize, _: usize) -> bool {
        false
    }
}

#[test]
fn latency_times_a_step_of_defragmentation() {
    let (cursor, mover) = (&mut DefragCursor::default(), &mut Immobile);
    assert!(spikes("active-defrag-cycle", |engine| {
        engine.with_context(|ctx| _ = ctx.defrag_step(0, cursor, &mut Defrag::new(mover, 100)));
    }));
}
