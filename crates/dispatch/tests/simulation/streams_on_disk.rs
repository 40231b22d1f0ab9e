//! A server whose streams are on a slow and faulty disk answers as one that has them in memory.

use std::sync::Arc;

use fastrand::Rng;
use slotwise_resp::Reply;
use slotwise_spill::testing::SimulatedDisk;

use crate::world::World;

const READER: usize = 0;
const OTHER: usize = 1;
const KEYS: [&str; 3] = ["a", "b", "c"];
const LEN: usize = 200;

/// `K` stands for a key, `#` for a number up to [`LEN`], and `%` for one up to 3.
const COMMANDS: &[&str] = &[
    "XADD K NOMKSTREAM 1-* f value#",
    "XADD K MAXLEN ~ 19% 1-* f value#",
    "XADD K MINID 1-% 1-* f value#",
    "XRANGE K 1-# + COUNT #",
    "XREVRANGE K 1-# - COUNT %",
    "XREAD COUNT % STREAMS K K 1-# +",
    "XREAD COUNT 1% BLOCK 0 STREAMS K 0",
    "XREADGROUP GROUP g% c% COUNT 1% STREAMS K >",
    "XREADGROUP GROUP g% c% COUNT %0 NOACK STREAMS K K > >",
    "XREADGROUP GROUP g% c% COUNT % STREAMS K 1-#",
    "XREADGROUP GROUP g% c% COUNT 1% CLAIM 0 STREAMS K >",
    "XCLAIM K g% c% 0 1-# 1-# FORCE",
    "XAUTOCLAIM K g% c% 0 1-# COUNT 1%",
    "XNACK K g% FATAL IDS 2 1-# 1-# FORCE",
    "XACK K g% 1-# 1-#",
    "XACKDEL K g% ACKED IDS 1 1-#",
    "XDEL K 1-# 1-#",
    "XDELEX K DELREF IDS 1 1-#",
    "XTRIM K MAXLEN 1%0 ACKED",
    "XTRIM K MINID 1-%0 DELREF",
    "XSETID K 1-#",
    "XIDMPRECORD K p i# 1-#",
    "XINFO STREAM K",
    "XINFO STREAM K FULL COUNT %",
    "XRANGE K:dead - +",
    "DUMP K",
    "INCR {K}counter",
    "PING",
];

fn random_command(rng: &mut Rng, keys: &[&str]) -> String {
    let template = rng.choice(COMMANDS).unwrap();
    let spell = |word: &str| match word {
        "K" | "K:dead" | "{K}counter" => word.replace('K', rng.choice(keys).unwrap()),
        _ => word
            .replace('#', &rng.usize(1..=LEN).to_string())
            .replace('%', &rng.u8(1..=3).to_string()),
    };
    Vec::from_iter(template.split(' ').map(spell)).join(" ")
}

/// Unlike inline commands, these can be in a run's tail.
fn encode(commands: &[String]) -> Vec<u8> {
    let mut out = Reply::default();
    commands.iter().for_each(|command| out.bulks(Vec::from_iter(command.split(' '))));
    out.into_bytes()
}

/// Lets the workers and the disk take turns until both are at rest, and gives what `READER` got.
fn exchange(world: &mut World, commands: &[String]) -> String {
    world.outputs[READER].clear();
    world.send(READER, &encode(commands));
    while world.round() {
        world.settle();
        world.shards.server().spill().work();
    }
    world.output(READER)
}

fn world_with_streams(shards: usize, logs_writes: bool, disk: Option<&SimulatedDisk>) -> World {
    let mut world = World::new(shards, 2, logs_writes, || 0);
    let limit = disk.map_or(0, |disk| {
        world.shards.server().spill().attach(Arc::new(disk.clone()));
        1
    });
    let settings = "stream-node-max-entries 4 stream-dead-letter '* 2 :dead'";
    let answer = world.ask(OTHER, &format!("CONFIG SET {settings} stream-max-memory {limit}"));
    assert_eq!(answer, "+OK\r\n");
    for key in KEYS {
        let entries = (1..=LEN).map(|n| format!("XADD {key} 1-{n} f value{n}"));
        let groups = (1..=3).map(|n| format!("XGROUP CREATE {key} g{n} 0"));
        exchange(&mut world, &Vec::from_iter(entries.chain(groups)));
    }
    assert_eq!(world.shards.server().spill().has_cold_pages(), disk.is_some());
    world
}

fn log(world: &World) -> Vec<u8> {
    world.log.lock().unwrap().bytes.clone()
}

#[test]
fn pipelines_get_the_same_replies_and_no_shard_waits_for_the_disk() {
    for seed in crate::seeds(12) {
        let (rng, disk) = (&mut Rng::with_seed(seed), SimulatedDisk::new(seed));
        let (shards, logs_writes) = ([1, 4, 16][rng.usize(..3)], rng.bool());
        let mut in_memory = world_with_streams(shards, logs_writes, None);
        let mut on_disk = world_with_streams(shards, logs_writes, Some(&disk));
        disk.state().write_failures = [0.0, 0.3][rng.usize(..2)];
        for _ in 0..30 {
            let keys = &KEYS[..rng.usize(1..=3)];
            let pipeline = Vec::from_iter((0..rng.usize(1..12)).map(|_| random_command(rng, keys)));
            let expected = exchange(&mut in_memory, &pipeline);
            assert_eq!(exchange(&mut on_disk, &pipeline), expected, "seed {seed}: {pipeline:?}");
        }
        let stats = on_disk.shards.server().spill().stats();
        assert!(stats.reads > 0 && stats.reads_in_place == 0, "seed {seed}: {stats:?}");
        assert_eq!(exchange(&mut on_disk, &["FLUSHALL".into()]), "+OK\r\n");
        assert_eq!(disk.state().files, 0, "seed {seed}");
    }
}

#[test]
fn a_page_that_cannot_be_read_gives_an_error_and_changes_nothing() {
    for seed in crate::seeds(8) {
        let (rng, disk) = (&mut Rng::with_seed(seed), SimulatedDisk::new(seed));
        let mut in_memory = world_with_streams(1, true, None);
        let mut on_disk = world_with_streams(1, true, Some(&disk));
        disk.state().read_failures = 0.2;
        let mut errors = 0;
        for _ in 0..200 {
            let mut commands = vec![random_command(rng, &KEYS)];
            // A transaction reads in place.
            if rng.bool() {
                commands = vec!["MULTI".into(), commands.remove(0), "EXEC".into()];
            }
            let replies = exchange(&mut on_disk, &commands);
            if replies.contains("-IOERR stream entries cannot be read from disk") {
                errors += 1;
            } else {
                assert_eq!(
                    replies,
                    exchange(&mut in_memory, &commands),
                    "seed {seed}: {commands:?}"
                );
            }
        }
        assert!(errors > 0 && on_disk.shards.server().spill().stats().read_errors >= errors);
        disk.state().read_failures = 0.0;
        let state = KEYS.map(|key| format!("XINFO STREAM {key} FULL COUNT 0"));
        assert_eq!(exchange(&mut on_disk, &state), exchange(&mut in_memory, &state), "seed {seed}");
        assert!(log(&on_disk) == log(&in_memory), "seed {seed}");
    }
}

#[test]
fn others_use_the_shard_while_a_client_waits_for_the_disk() {
    let world = &mut world_with_streams(1, false, Some(&SimulatedDisk::new(0)));
    let pipeline = ["INCR n", "XRANGE a 1-1 1-2", "INCR n"].map(String::from);
    world.outputs[READER].clear();
    world.send(READER, &encode(&pipeline));
    world.settle();
    assert_eq!(world.output(READER), ":1\r\n");
    assert_eq!(world.ask(OTHER, "INCR n"), ":2\r\n");
    // The read takes its place in the order when it runs.
    assert_eq!(world.ask(OTHER, "XTRIM a MAXLEN 0"), format!(":{LEN}\r\n"));

    // What has arrived whole still runs after the client has hung up.
    world.hang_up(READER);
    world.shards.server().spill().work();
    world.settle();
    assert_eq!(world.output(READER), ":1\r\n*0\r\n:3\r\n");
}
