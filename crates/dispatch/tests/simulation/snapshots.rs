//! A snapshot that is saved step by step, among random writes, holds what a save at its instant would.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use slotwise_engine::rdb::{Frame, Framer};
use slotwise_engine::{Chunk, Encoding, Saved, ShardSet, SnapshotSink};

use crate::world::World;

const CLIENTS: usize = 3;
const KEYS: usize = 300;
/// Large enough that a walk takes many steps.
const LARGE: usize = 24_000;

/// A key's database and its bytes in the file.
type Record = (u16, Vec<u8>);

#[derive(Clone, Default)]
struct Records(Arc<Mutex<Vec<Record>>>);

impl Records {
    fn add(&self, chunk: &Chunk) {
        let (mut framer, mut rest) = (Framer::default(), &chunk.bytes[..]);
        framer.next(&mut &b"REDIS0014"[..]).unwrap();
        for _ in 0..chunk.keys {
            let before = rest;
            assert!(matches!(framer.next(&mut rest), Ok(Frame::Record(_))));
            let record = before[..before.len() - rest.len()].to_vec();
            self.0.lock().unwrap().push((chunk.db, record));
        }
        assert!(rest.is_empty());
    }

    fn sorted(&self) -> Vec<Record> {
        let mut records = self.0.lock().unwrap().clone();
        records.sort();
        records
    }
}

fn random_write(rng: &mut Rng) -> String {
    let [key, other] = [(); 2].map(|()| format!("k{}", rng.usize(..KEYS)));
    let (number, db) = (rng.u32(..1000), rng.u8(..2));
    let many =
        |suffix| (0..60).map(|n| format!(" m{}:{n}{suffix}", number % 3)).collect::<String>();
    match rng.u8(..100) {
        0 => "FLUSHDB".into(),
        1 if rng.bool() => "FLUSHALL".into(),
        1..6 => "SWAPDB 0 1".into(),
        6..12 => format!("SELECT {db}"),
        12..22 => format!("RENAME {key} {other}"),
        22..27 => format!("MOVE {key} {db}"),
        27..32 => format!("COPY {key} {other} DB {db} REPLACE"),
        32..40 => format!("DEL {key}"),
        40..48 => format!("PEXPIRE {key} {}", number % 20),
        48..50 => format!("PERSIST {key}"),
        50..53 => format!("MSET{}", many(" v")),
        53..56 => format!("DEL{}", many("")),
        56..66 => format!("SET {key} {number}"),
        66..72 => format!("APPEND {key} {number}"),
        72..78 => format!("MULTI\nDEL {key}\nRPUSH {key} a {number}\nSLOWMOVE {key} {other}\nEXEC"),
        78..82 => format!("HSET {key} f {number}\nHPEXPIRE {key} 5 FIELDS 1 f"),
        82..86 => format!("ZADD {key} {number} m"),
        _ => format!("SETRANGE {key} {LARGE} {number}"),
    }
}

fn stir(world: &mut World, rng: &mut Rng) {
    for _ in 0..rng.usize(..4) {
        world.send(rng.usize(..CLIENTS), format!("{}\n", random_write(rng)).as_bytes());
    }
    world.millis += rng.u64(..8);
    world.tick_any(rng);
}

/// Returns what there was at the cut, and what was saved of it.
fn take_snapshot(world: &mut World, rng: &mut Rng, is_abandoned: bool) -> (Records, Records) {
    let shards = Arc::clone(&world.shards);
    let (expected, saved) = (Records::default(), Records::default());
    let (at_start, delivered) = (expected.clone(), saved.clone());
    let sink = SnapshotSink::new(Encoding::RDB, &shards.server().settings(), move |saved| {
        let Saved::Records(chunk) = saved else { panic!("no key here is big") };
        delivered.add(&chunk)
    });
    let (report, unfinished) = crossbeam_channel::unbounded();
    let (all, shared_sink, begun) =
        (shards.server().all_shards(), Arc::clone(&sink), report.clone());
    shards.post(all, move |ctx| {
        let keep = |chunk: &Chunk| {
            at_start.add(chunk);
            Ok(())
        };
        ctx.global().save_all(Encoding::RDB, keep).unwrap();
        ctx.global().begin_snapshot(&shared_sink);
        all.iter().for_each(|shard| begun.send(Some(shard)).unwrap());
    });
    let mut walking = all.len();
    while walking > 0 {
        (0..rng.usize(1..8)).for_each(|_| stir(world, rng));
        let report = report.clone();
        match unfinished.try_recv() {
            Ok(Some(shard)) => shards.post(ShardSet::only(shard), move |ctx| {
                report.send((!ctx.snapshot_step(shard)).then_some(shard)).unwrap();
            }),
            Ok(None) => walking -= 1,
            Err(_) => {}
        }
        if is_abandoned && rng.u8(..4) == 0 {
            sink.abandon();
        }
    }
    (expected, saved)
}

#[test]
fn a_snapshot_holds_each_key_once_and_as_it_was() {
    for seed in crate::seeds(12) {
        let rng = &mut Rng::with_seed(seed);
        let shards = rng.usize(1..=3);
        let world = &mut World::new(shards, CLIENTS, rng.bool(), || rng.usize(..shards));
        assert_eq!(world.ask(0, "CONFIG SET rdbcompression no"), "+OK\r\n");
        // Later rounds show that earlier ones, abandoned or not, leave no mark behind.
        for round in 0..3 {
            for _ in 0..KEYS / 2 {
                let (db, key) = (rng.u8(..2), rng.usize(..KEYS));
                world.send(0, format!("SELECT {db}\nSETRANGE k{key} {LARGE} x\n").as_bytes());
            }
            world.settle();
            let is_abandoned = round == 1 && rng.bool();
            let (expected, saved) = take_snapshot(world, rng, is_abandoned);
            assert!(
                is_abandoned || saved.sorted() == expected.sorted(),
                "seed {seed}, round {round}"
            );
        }
    }
}
