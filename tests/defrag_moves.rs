//! Moving every block of every type, in the smallest steps and amid writes, changes nothing.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::mpsc;

use fastrand::Rng;
use slotwise_collections::block_size;
use slotwise_collections::defrag::{Defrag, Mover, Paused, Progress};
use slotwise_config::Settings;
use slotwise_engine::keyspace::DefragCursor;
use slotwise_engine::testing::TestEngine;
use slotwise_engine::{Encoding, Saved, SnapshotSink};
use slotwise_resp::Protocol;
use slotwise_testing::Reply;

/// For each type, a command that reads a whole key, and then commands that write. The first two
/// of those add. `$` is the key, `#` a number, `%` a number that only grows, and `@` text.
const TYPES: &[&[&str]] = &[
    &["GET $", "APPEND $ @", "APPEND $ #", "SET $ @ EX 1000000"],
    &["LRANGE $ 0 -1", "RPUSH $ @", "LPUSH $ @", "LPOP $", "LREM $ 1 @"],
    &["HGETALL $", "HSET $ # @", "HSETEX $ EX 1000000 FIELDS 1 # @", "HDEL $ #"],
    &["SMEMBERS $", "SADD $ @", "SADD $ #", "SREM $ @"],
    &["SMEMBERS $", "SADD $ #", "SADD $ %", "SREM $ #"],
    &["ZRANGE $ 0 -1 WITHSCORES", "ZADD $ # @", "ZINCRBY $ # #", "ZREM $ @", "ZPOPMIN $"],
    &["ARSCAN $ 0 1000000", "ARSET $ # @", "ARSET $ #0 @", "ARDEL $ #"],
    &[
        "XINFO STREAM $ FULL COUNT 0",
        "XADD $ %-0 f @",
        "XREADGROUP GROUP group reader COUNT 1 STREAMS $ >",
        "XGROUP CREATE $ group 0 MKSTREAM",
        "XCLAIM $ group other 0 #-0",
        "XACK $ group #-0",
    ],
    &[
        "JSON.GET $",
        r#"JSON.SET $ .@ ["@"]"#,
        r#"JSON.ARRAPPEND $ .list {"a":["@"]}"#,
        "JSON.DEL $ .@",
    ],
    &[
        "TS.RANGE $ - +",
        "TS.ADD $ % # CHUNK_SIZE 48 LABELS name @",
        "TS.ADD $ % #.5",
        "TS.DEL $ # #",
    ],
    &["BF.MEXISTS $ 1 2 3 4 5 6 7 8 9", "BF.ADD $ #", "BF.ADD $ @"],
    &["TDIGEST.QUANTILE $ 0.1 0.5", "TDIGEST.ADD $ #", "TDIGEST.ADD $ % #", "TDIGEST.CDF $ #"],
    &["DUMP $", "VADD $ VALUES 2 # 99 @ EF 8 SETATTR @", "VADD $ VALUES 2 99 % # EF 8", "VREM $ @"],
];

/// Has every block moved, or none, and notes their sizes by address.
struct Witness {
    moves: bool,
    blocks: Vec<(usize, usize)>,
}

// SAFETY: it leaves `allocate` to the trait.
unsafe impl Mover for Witness {
    fn should_move(&mut self, address: usize, size: usize) -> bool {
        self.blocks.push((address, size));
        self.moves
    }
}

fn engine() -> TestEngine {
    let modules = [
        &slotwise_json::MODULE,
        &slotwise_probabilistic::MODULE,
        &slotwise_timeseries::MODULE,
        &slotwise_vectorset::MODULE,
    ];
    TestEngine::new(slotwise_commands::FAMILIES, &modules)
}

fn call(engine: &mut TestEngine, line: &str) -> String {
    let args = Vec::from_iter(line.split(' ').map(str::as_bytes));
    String::from_utf8_lossy(&engine.call(&args, Protocol::Resp2)).into_owned()
}

fn step(
    engine: &mut TestEngine,
    cursor: &mut DefragCursor,
    witness: &mut Witness,
    budget: usize,
) -> Progress {
    let mut progress = Ok(());
    engine.with_context(|ctx| {
        progress = ctx.defrag_step(0, cursor, &mut Defrag::new(witness, budget))
    });
    progress
}

fn fill_in(pattern: &str, key: &str, number: usize, serial: usize) -> String {
    let text = format!("t{number}{}", "x".repeat([0, 3, 30, 30, 300][number % 5]));
    let line = pattern.replace('$', key).replace('@', &text);
    line.replace('#', &number.to_string()).replace('%', &serial.to_string())
}

/// Two keys of each type, one small and one with about `len` parts.
fn populate(engine: &mut TestEngine, len: usize) -> Vec<(String, &'static [&'static str])> {
    let mut keys = Vec::new();
    for (index, &commands) in TYPES.iter().enumerate() {
        for (key, len) in [(format!("small:{index}"), 2), (format!("big:{index}"), len)] {
            match &commands[0][..4] {
                "JSON" => _ = call(engine, &format!(r#"JSON.SET {key} . {{"list":[]}}"#)),
                "TDIG" => _ = call(engine, &format!("TDIGEST.CREATE {key}")),
                "XINF" => _ = call(engine, &fill_in(commands[3], &key, 0, 0)),
                _ => {}
            }
            for number in 1..=len {
                for (turn, pattern) in commands[1..3].iter().enumerate() {
                    let reply = call(engine, &fill_in(pattern, &key, number, 2 * number + turn));
                    assert!(!reply.starts_with('-'), "{pattern}: {reply}");
                }
            }
            keys.push((key, commands));
        }
    }
    keys
}

/// Each key's value and expiry. Tables have no fixed order, so their words are sorted.
fn contents(engine: &mut TestEngine, keys: &[(String, &[&str])]) -> Vec<Vec<String>> {
    let read = |(key, commands): &(String, &[&str])| {
        let reply = call(engine, &commands[0].replace('$', key));
        let mut words = Vec::from_iter(reply.lines().map(str::to_owned));
        if commands[0].starts_with(['H', 'S']) {
            words.sort();
        }
        words.push(call(engine, &format!("PEXPIRETIME {key}")));
        words
    };
    keys.iter().map(read).collect()
}

#[test]
fn an_engine_whose_blocks_move_is_like_one_whose_blocks_stay() {
    const LEN: usize = 600;
    for seed in 0..3 {
        let rng = &mut Rng::with_seed(seed);
        let (mut moved, mut still) = (engine(), engine());
        let keys = populate(&mut moved, LEN);
        populate(&mut still, LEN);
        let max_fields = [1, 20, 1000][seed as usize % 3];
        call(&mut moved, &format!("CONFIG SET active-defrag-max-scan-fields {max_fields}"));
        let (mut cursor, mut walks) = (DefragCursor::default(), 0);
        let witness = &mut Witness { moves: true, blocks: Vec::new() };
        for serial in 3 * LEN..3 * LEN + 3000 {
            let (key, commands) = rng.choice(&keys).unwrap();
            let (other, _) = rng.choice(&keys).unwrap();
            let line = match rng.usize(..600) {
                // A walk that has paused in one value may go on in a value of another type.
                0 | 2..8 => format!("COPY {other} stray REPLACE"),
                1 if key.starts_with("small") => format!("DEL {key}"),
                8..100 => format!("SET plain:{} {serial}", rng.usize(..300)),
                100..130 => format!("OBJECT IDLETIME {key}"),
                _ => fill_in(rng.choice(&commands[1..]).unwrap(), key, rng.usize(..LEN), serial),
            };
            assert_eq!(call(&mut moved, &line), call(&mut still, &line), "seed {seed}: {line}");
            if step(&mut moved, &mut cursor, witness, rng.usize(1..100)).is_ok() {
                (cursor, walks) = (DefragCursor::default(), walks + 1);
            }
            moved.now += 100;
            still.now += 100;
        }
        assert!(walks > 0, "seed {seed}: no walk has ended");
        assert_eq!(moved.take_log(), still.take_log(), "seed {seed}");
        assert_eq!(contents(&mut moved, &keys), contents(&mut still, &keys), "seed {seed}");
    }
}

#[test]
fn a_snapshot_is_the_same_though_blocks_move_meanwhile() {
    const LEN: usize = 1500;
    let (rng, mut engine) = (&mut Rng::with_seed(0), engine());
    let mut keys = populate(&mut engine, LEN);
    // Commands do not restore all of a stream's counters.
    keys.retain(|(_, commands)| !commands[0].starts_with('X'));
    let expected = contents(&mut engine, &keys);
    let (deliver, arrivals) = mpsc::channel();
    let deliver = move |saved| deliver.send(saved).unwrap();
    let encoding = Encoding::COMMANDS.with_big_value_size(4096);
    let sink = SnapshotSink::new(encoding, &Settings::default(), deliver);
    engine.with_context(|ctx| ctx.global().begin_snapshot(&sink));

    let (mut serial, mut cursor) = (3 * LEN, DefragCursor::default());
    let mut write_and_move = |engine: &mut TestEngine| {
        for _ in 0..10 {
            let (key, commands) = rng.choice(&keys).unwrap();
            let pattern = rng.choice(&commands[1..]).unwrap();
            serial += 1;
            call(engine, &fill_in(pattern, key, rng.usize(..LEN), serial));
        }
        if step(engine, &mut cursor, &mut Witness { moves: true, blocks: Vec::new() }, 5000).is_ok()
        {
            cursor = DefragCursor::default();
        }
    };
    let (mut log, mut is_walked, mut pieces) = (Vec::<u8>::new(), false, 0);
    while !is_walked {
        write_and_move(&mut engine);
        engine.with_context(|ctx| is_walked = ctx.snapshot_step(0));
        for saved in arrivals.try_iter() {
            let mut key = match saved {
                Saved::Records(chunk) => {
                    log.extend(&chunk.bytes);
                    continue;
                }
                Saved::BigKey(key) => key,
            };
            let mut is_complete = false;
            while !is_complete {
                write_and_move(&mut engine);
                engine.with_context(|ctx| {
                    let piece = ctx.next_piece_within(&mut key, 1);
                    (is_complete, pieces) = (piece.keys == 1, pieces + 1);
                    log.extend(&piece.bytes);
                });
            }
        }
    }
    assert!(pieces > 50, "{pieces}");

    let mut restored = self::engine();
    let mut rest = &log[..];
    while !rest.is_empty() {
        let command = Reply::read(&mut rest).unwrap();
        let args = command.items().iter().map(|arg| match arg {
            Reply::Bulk(bytes) => &bytes[..],
            _ => panic!("{command}"),
        });
        restored.call(&Vec::from_iter(args), Protocol::Resp2);
    }
    assert_eq!(contents(&mut restored, &keys), expected);
}

#[test]
fn a_walk_meets_each_block_of_every_type_once_and_in_bounded_steps() {
    const BUDGET: usize = 20;
    let mut engine = engine();
    populate(&mut engine, 1500);
    let walk = |engine: &mut TestEngine| {
        let (cursor, blocks) = (&mut DefragCursor::default(), Vec::new());
        let mut witness = Witness { moves: false, blocks };
        let mut progress = Err(Paused);
        while progress.is_err() {
            let before = witness.blocks.len();
            progress = step(engine, cursor, &mut witness, BUDGET);
            // A bucket's keys are not parted.
            assert!(witness.blocks.len() - before < BUDGET + 200);
        }
        let sizes = BTreeMap::from_iter(witness.blocks.iter().copied());
        assert_eq!(sizes.len(), witness.blocks.len(), "a block was met twice");
        sizes.into_values().map(block_size).sum::<usize>()
    };
    for (index, commands) in TYPES.iter().enumerate() {
        let key = format!("big:{index}");
        let usage = call(&mut engine, &format!("MEMORY USAGE {key} SAMPLES 0"));
        let usage: usize = usage.trim_matches([':', '\r', '\n']).parse().unwrap();
        let before = walk(&mut engine);
        call(&mut engine, &format!("DEL {key}"));
        let met = before - walk(&mut engine);
        assert!(met > usage * 9 / 10, "{met} of {usage} bytes of {}", commands[1]);
    }
}
