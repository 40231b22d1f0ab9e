//! Work waits only for work that shares a shard with it, and scripts cannot keep it waiting for ever.

use fastrand::Rng;

use crate::scripts::script;
use crate::world::World;

const SCRIPT: usize = 0;
/// Runs a roaming script that waits for the first one's shard.
const FOLLOWER: usize = 1;
const SUBSCRIBER: usize = 2;
const WRITERS: [usize; 3] = [3, 4, 5];
/// Each of the clients from here on sends one command that needs the script's shard.
const FIRST_WAITING: usize = 6;
const WAITING: usize = 10;
const MAXMEMORY: usize = 1024;

fn needing_the_stalled_shard(stalled: &str, other: &str) -> [String; WAITING] {
    [
        "DBSIZE".into(),
        "INFO keyspace".into(),
        "SUBSCRIBE n".into(),
        "CONFIG SET hash-max-listpack-value 7".into(),
        format!("GET {stalled}"),
        format!("MGET {stalled} {other}"),
        format!("MSETNX {stalled} 1 {other} 1"),
        format!("MULTI\nPUBLISH m hello\nSET {stalled} 1\nSET {other} 1\nEXEC"),
        format!("BLPOP {stalled}list {other}list 0.001"),
        script("ROAM", &[stalled], &[format!("GET {other}")]),
    ]
}

fn elsewhere(rng: &mut Rng, free: &[String], may_roam: bool) -> String {
    let [key, other] = [(); 2].map(|()| &free[rng.usize(..free.len())]);
    match rng.u8(..8) {
        0 => format!("MSET {key} 1 {other} 1"),
        1 => format!("MSETNX {key} 1 {other} 1"),
        2 => "PUBLISH m hello".into(),
        3 => "PING".into(),
        4 => script("PROVEN", &[key, other], &[format!("SET {other} 1")]),
        5 if may_roam => script("ROAM", &[], &[format!("SET {key} 1"), format!("SET {other} 1")]),
        _ => format!("SET {key} 1"),
    }
}

#[test]
fn the_other_shards_go_on_while_a_script_runs_whatever_waits_for_it() {
    for seed in crate::seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let (shards, clients) = (rng.usize(4..=5), FIRST_WAITING + WAITING);
        let world = &mut World::new(shards, clients, rng.bool(), || rng.usize(..shards));
        let mut free: Vec<_> = (0..shards).map(|shard| world.key_on(shard, "key")).collect();
        let evicts = rng.u8(..3) == 0;
        if evicts {
            let settings = format!("maxmemory {MAXMEMORY} maxmemory-policy allkeys-random");
            assert_eq!(world.ask(SCRIPT, &format!("CONFIG SET {settings}")), "+OK\r\n");
            for key in &free {
                let pairs: String = (0..600).map(|index| format!(" {key}{index} 1")).collect();
                world.ask(SCRIPT, &format!("MSET{pairs}"));
            }
        }
        world.ask(SUBSCRIBER, "SUBSCRIBE m");
        world.outputs.iter_mut().for_each(Vec::clear);

        let stalled = free.remove(rng.usize(..free.len()));
        let (kind, is_followed) =
            [("PROVEN", false), ("PROVEN", true), ("ROAM", false)][rng.usize(..3)];
        let write = format!("SET {stalled} 1");
        world.send_line(SCRIPT, &script(kind, &[&stalled], &[&write, "until end"]));
        world.run_beside_scripts();
        if is_followed {
            let first = free.remove(rng.usize(..free.len()));
            world.send_line(FOLLOWER, &script("ROAM", &[&first], &[&write]));
            world.run_beside_scripts();
        }

        let mut waiting = needing_the_stalled_shard(&stalled, &free[0]);
        rng.shuffle(&mut waiting);
        for (index, command) in waiting.iter().enumerate() {
            world.send_line(FIRST_WAITING + index, command);
            match index {
                3 => world.hang_up(SUBSCRIBER),
                6 => world.shards.post_global(|_| {}),
                _ => {}
            }
            let writes = WRITERS.map(|_| elsewhere(rng, &free, kind != "ROAM" && !is_followed));
            for (writer, write) in WRITERS.into_iter().zip(&writes) {
                world.outputs[writer].clear();
                world.send_line(writer, write);
            }
            world.millis += rng.u64(..30);
            world.set_used_memory(if evicts && rng.bool() { MAXMEMORY + 64 } else { 0 });
            let is_served = |world: &World, writer: usize| {
                world.outputs[writer].first().is_some_and(|&kind| kind != b'-')
            };
            let all_are_served = |world: &World| WRITERS.iter().all(|&it| is_served(world, it));
            // A worker waits a moment for a shard to evict before it asks the others, so time must pass.
            for _ in (0..10).filter(|_| evicts) {
                if !all_are_served(world) && world.round() {
                    world.millis += 25;
                }
            }
            let has_gone_on = world.runs_until(all_are_served);
            let outputs = WRITERS.map(|writer| world.output(writer));
            assert!(has_gone_on, "seed {seed}: after {command}, {writes:?} got {outputs:?}");
        }

        assert_eq!(world.output(SCRIPT), "", "seed {seed}");
        world.set_used_memory(0);
        world.signal("end");
        for _ in 0..2 {
            world.settle();
            world.millis += 10;
        }
        for client in (FIRST_WAITING..clients).chain([SCRIPT]) {
            assert_ne!(world.output(client), "", "seed {seed}: client {client} is stuck");
        }
    }
}

/// Two shards' keys, and four clients on random workers.
fn small_world(seed: u64) -> (World, [String; 2]) {
    let rng = &mut Rng::with_seed(seed);
    let world = World::new(3, 4, rng.bool(), || rng.usize(..3));
    let first = rng.usize(..3);
    let keys = [first, (first + 1) % 3].map(|shard| world.key_on(shard, ""));
    (world, keys)
}

fn start(world: &mut World, client: usize, command: &str) {
    world.send_line(client, command);
    world.run_beside_scripts();
}

#[test]
fn work_that_a_roaming_script_has_deferred_goes_ahead_of_the_next_script() {
    for seed in crate::seeds(10) {
        let (mut world, [a, b]) = small_world(seed);
        start(&mut world, 0, &script("ROAM", &[&a], &["until end"]));
        start(&mut world, 1, &script("ROAM", &[&b], &[format!("GET {b}")]));
        start(&mut world, 2, &format!("MSET {a} 1 {b} 1"));
        world.signal("end");
        world.settle();
        assert_eq!(world.output(1), "*1\r\n$1\r\n1\r\n", "seed {seed}");
    }
}

#[test]
fn scripts_that_overlap_do_not_starve_work_that_needs_both_their_shards() {
    for seed in crate::seeds(10) {
        let (mut world, [a, b]) = small_world(seed);
        start(&mut world, 0, &script("PROVEN", &[&a], &["until first"]));
        start(&mut world, 3, &format!("MSET {a} 1 {b} 1"));
        start(&mut world, 1, &script("PROVEN", &[&b], &["until second"]));
        world.signal("first");
        world.run_beside_scripts();
        start(&mut world, 2, &script("PROVEN", &[&a], &["until third"]));
        world.signal("second");
        assert!(world.runs_until(|world| world.output(3) == "+OK\r\n"), "seed {seed}");
        world.signal("third");
        world.settle();
    }
}

#[test]
fn a_stalled_shard_with_nearly_all_keys_costs_the_other_shards_none() {
    let world = &mut World::new(4, 3, false, || 0);
    let [crowded, sparse] = [1, 2].map(|shard| world.key_on(shard, "key"));
    world.ask(0, &format!("CONFIG SET maxmemory {MAXMEMORY} maxmemory-policy allkeys-lru"));
    let pairs: String = (0..2000).map(|index| format!(" {crowded}{index} 1")).collect();
    world.ask(0, &format!("MSET{pairs}"));
    world.millis += 10_000;
    world.ask(0, &format!("MSET {sparse}1 1 {sparse}2 1"));
    world.send_line(0, &script("PROVEN", &[&crowded], &["until end"]));
    world.run_beside_scripts();

    world.set_used_memory(MAXMEMORY + 64);
    world.send_line(1, &format!("SET {sparse}3 1"));
    for _ in 0..10 {
        world.run_beside_scripts();
        world.millis += 50;
    }
    world.set_used_memory(0);
    world.signal("end");
    world.settle();
    assert_eq!(world.ask(2, &format!("EXISTS {sparse}1 {sparse}2 {sparse}3")), ":3\r\n");
}
