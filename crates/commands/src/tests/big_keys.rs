//! A key that is saved in steps, among random commands, is saved as it was at the start.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use slotwise_engine::rdb::{Expired, Frame, Framer, Limits, Source};
use slotwise_engine::testing::TestEngine;
use slotwise_engine::testing::rdb::{file, fixture, load, save, string};
use slotwise_engine::{Caller, Chunk, Encoding, Saved, SnapshotSink};
use slotwise_resp::{Parser, Protocol};
use slotwise_spill::testing::SimulatedDisk;

/// Commands on the key `k`. `#` stands for a number up to [`RANGE`], `%` for one up to 9, `$` for
/// a string, and `ALL` for every `#`.
struct Type {
    /// The first is also the one that fills a key.
    writes: &'static [&'static str],
    reads: &'static [&'static str],
}

const RANGE: usize = 600;
const KEYS: [&str; 3] = ["a", "b", "c"];

/// What can happen to a key of any type.
const MOVES: &[&str] = &[
    "DEL k",
    "UNLINK k",
    "SET k x",
    "RENAME k a",
    "RENAME k b",
    "RENAME k c",
    "MOVE k 0",
    "MOVE k 1",
    "COPY k a REPLACE",
    "DUMP k",
    "PEXPIRE k %",
    "PERSIST k",
    "SELECT 0",
    "SELECT 1",
    "SWAPDB 0 1",
    "FLUSHDB",
];

fn spell(template: &str, key: &str, rng: &mut Rng) -> String {
    let words = template.split(' ').map(|word| if word == "k" { key } else { word });
    let letters = Vec::from_iter(words).join(" ");
    let spell_letter = |letter| match letter {
        '#' => rng.usize(1..=RANGE).to_string(),
        '%' => rng.u8(1..=9).to_string(),
        '$' => rng.u16(..100).to_string().repeat(rng.usize(1..30)),
        _ => String::from(letter),
    };
    letters.chars().map(spell_letter).collect()
}

fn save_at_once(engine: &mut TestEngine, encoding: Encoding, write: &mut dyn FnMut(&Chunk)) {
    let save = |chunk: &Chunk| {
        write(chunk);
        Ok(())
    };
    engine.with_context(|ctx| ctx.global().save_all(encoding, save).unwrap());
}

/// Sends the snapshot's chunks to `write`, a little at a time and with `between` in between.
/// Returns how many pieces of big keys there were.
pub(super) fn save_in_steps(
    engine: &mut TestEngine,
    encoding: Encoding,
    is_abandoned: bool,
    mut between: impl FnMut(&mut TestEngine),
    mut write: impl FnMut(Chunk),
) -> usize {
    let (sender, arrivals) = mpsc::channel();
    engine.with_context(|ctx| {
        let deliver = move |saved| sender.send(saved).unwrap();
        let sink = SnapshotSink::new(encoding.with_big_value_size(0), ctx.settings(), deliver);
        ctx.global().begin_snapshot(&sink);
        if is_abandoned {
            // Only what has been frozen by then has steps to take.
            ctx.snapshot_step(0);
            sink.abandon();
        }
    });
    let (mut is_walked, mut big_keys, mut pieces) = (false, VecDeque::new(), 0);
    while !is_walked {
        between(engine);
        engine.with_context(|ctx| is_walked = ctx.snapshot_step(0));
        loop {
            for saved in arrivals.try_iter() {
                match saved {
                    Saved::Records(chunk) => write(chunk),
                    Saved::BigKey(key) => big_keys.push_back(key),
                }
            }
            let Some(mut key) = big_keys.pop_front() else { break };
            let mut is_complete = false;
            while !is_complete {
                between(engine);
                engine.with_context(|ctx| {
                    let piece = ctx.next_piece_within(&mut key, 1);
                    (is_complete, pieces) = (piece.keys == 1, pieces + 1);
                    write(piece);
                });
            }
        }
    }
    pieces
}

/// Loads what `produce` gives, in the RDB format or as commands.
fn rebuilt(is_rdb: bool, produce: impl FnOnce(&mut dyn FnMut(&Chunk))) -> TestEngine {
    let (mut copy, mut bytes, mut selected) = (super::engine(), Vec::new(), None);
    produce(&mut |chunk| {
        match selected.replace(chunk.db) == Some(chunk.db) {
            true => {}
            false if is_rdb => bytes.extend([0xfe, chunk.db as u8]),
            false => bytes.extend(format!("*2\r\n$6\r\nSELECT\r\n$1\r\n{}\r\n", chunk.db).bytes()),
        }
        bytes.extend(&chunk.bytes);
    });
    if is_rdb {
        load(&mut copy, &file(&bytes), Expired::Keep).unwrap();
        return copy;
    }
    let (mut rest, mut db) = (&bytes[..], 0);
    while !rest.is_empty() {
        let mut args = Vec::new();
        let len = Parser::default().parse(rest, usize::MAX, &mut args).unwrap().unwrap().len;
        match args[..] {
            [b"SELECT", [digit]] => db = u16::from(digit - b'0'),
            _ => assert!(!call_in(&mut copy, db, &args).starts_with(b"-")),
        }
        rest = &rest[len..];
    }
    copy
}

fn call_in(engine: &mut TestEngine, db: u16, args: &[&[u8]]) -> Vec<u8> {
    let mut reply = slotwise_resp::Reply::new(Protocol::Resp2);
    engine.with_context(|ctx| {
        let command = ctx.server().commands().resolve(args).ok().unwrap();
        let ctx = &mut **ctx;
        ctx.set_caller(Caller { db, ..ctx.caller() });
        ctx.call(command, args, &mut reply);
    });
    reply.into_bytes()
}

pub(super) fn run_in(engine: &mut TestEngine, db: u16, line: &str) -> Vec<u8> {
    call_in(engine, db, &Vec::from_iter(line.split(' ').map(str::as_bytes)))
}

fn check(kind: Type) {
    check_on(super::engine, kind);
}

fn check_on(new_engine: fn() -> TestEngine, Type { writes, reads }: Type) {
    let state = |engine: &mut TestEngine| {
        let (all, rng) =
            (Vec::from_iter((1..=RANGE).map(|n| n.to_string())).join(" "), &mut Rng::new());
        let mut replies = Vec::new();
        for (db, key) in [0, 1].into_iter().flat_map(|db| KEYS.map(|key| (db, key))) {
            for read in ["TYPE k", "PEXPIRETIME k"].iter().chain(reads) {
                replies.push(run_in(engine, db, &spell(read, key, rng).replace("ALL", &all)));
            }
        }
        replies
    };
    let mut pieces = 0;
    for seed in 0..4 {
        let (rng, mut engine) = (&mut Rng::with_seed(seed), new_engine());
        engine.run("CONFIG SET hash-max-listpack-entries 0 list-max-listpack-size 20");
        let is_rdb = seed % 2 == 0;
        let encoding = if is_rdb { Encoding::RDB } else { Encoding::COMMANDS };
        // Later rounds show that earlier ones, abandoned or not, leave nothing behind.
        for round in 0..3 {
            engine.run("DEL a");
            for step in 0..3 * RANGE {
                let write = if step % 3 == 2 { rng.choice(writes).unwrap() } else { &writes[0] };
                engine.run(&spell(write, KEYS[usize::from(rng.u8(..4) == 0)], rng));
            }
            engine.run("PEXPIRE b 99999");
            engine.take_log();
            let mut expected = rebuilt(is_rdb, |write| save_at_once(&mut engine, encoding, write));
            if round == 0 {
                let in_pieces = encoding.with_big_value_size(0);
                let mut saved =
                    rebuilt(is_rdb, |write| save_at_once(&mut engine, in_pieces, write));
                assert!(state(&mut saved) == state(&mut expected), "seed {seed}");
            }
            let (mut db, moves_in_100) = (0, [0, 2, 20][round]);
            let stir = |engine: &mut TestEngine| {
                for _ in 0..rng.usize(..20) {
                    let choices = if rng.u8(..100) < moves_in_100 { MOVES } else { writes };
                    match spell(rng.choice(choices).unwrap(), rng.choice(KEYS).unwrap(), rng) {
                        line if line.starts_with("SELECT") => db = u16::from(line.ends_with('1')),
                        line => drop(run_in(engine, db, &line)),
                    }
                }
                if rng.u8(..20) == 0 {
                    save_at_once(engine, encoding.with_big_value_size(0), &mut |_| {});
                }
                engine.now += 1;
                engine.with_context(|ctx| ctx.server().spill().work());
                engine.cron();
            };
            if seed % 4 < 2 && round == 1 {
                save_in_steps(&mut engine, encoding, true, stir, drop);
                continue;
            }
            let mut saved = rebuilt(is_rdb, |write| {
                pieces += save_in_steps(&mut engine, encoding, false, stir, |chunk| write(&chunk));
            });
            assert!(state(&mut saved) == state(&mut expected), "seed {seed}, round {round}");
        }
    }
    assert!(pieces > 40, "{pieces}");
}

#[test]
fn a_list() {
    check(Type {
        writes: &[
            "RPUSH k $",
            "LPUSH k $ $",
            "LPOP k %",
            "RPOP k",
            "LSET k # $",
            "LINSERT k AFTER $ $",
            "LREM k 0 $",
            "LTRIM k % -%",
            "LMOVE k b LEFT RIGHT",
        ],
        reads: &["LRANGE k 0 -1"],
    });
}

#[test]
fn a_set() {
    check(Type {
        writes: &["SADD k m#", "SADD k #", "SREM k m#", "SPOP k", "SMOVE k b m#"],
        reads: &["SORT k ALPHA"],
    });
}

#[test]
fn a_sorted_set() {
    check(Type {
        writes: &[
            "ZADD k % m#",
            "ZINCRBY k -% m#",
            "ZINCRBY k % m#",
            "ZREM k m#",
            "ZPOPMIN k",
            "ZPOPMAX k",
            "ZREMRANGEBYRANK k 30% 30%",
        ],
        reads: &["ZRANGE k 0 -1 WITHSCORES"],
    });
}

#[test]
fn a_hash() {
    check(Type {
        writes: &[
            "HSET k # $",
            "HINCRBY k # 1",
            "HDEL k #",
            "HSETEX k PX % FIELDS 1 # $",
            "HPEXPIRE k #0 FIELDS 1 #",
            "HPERSIST k FIELDS 1 #",
            "HGETDEL k FIELDS 1 #",
        ],
        reads: &["HLEN k", "HMGET k ALL", "HPEXPIRETIME k FIELDS 600 ALL"],
    });
}

#[test]
fn an_array() {
    check(Type {
        writes: &[
            "ARSET k # $",
            "ARSET k #000 $",
            "ARINSERT k $",
            "ARDEL k #",
            "ARDELRANGE k 10% 11%",
            "ARSEEK k #",
        ],
        reads: &["ARSCAN k 0 1000000", "ARNEXT k"],
    });
    check(Type {
        writes: &["ARRING k 600 $", "ARRING k 60% $"],
        reads: &["ARSCAN k 0 1000", "ARNEXT k"],
    });
}

const STREAM: Type = Type {
    writes: &[
        "XADD k 1-* f $",
        "XIDMPRECORD k p% t# 1-#",
        "XDEL k 1-#",
        "XTRIM k MAXLEN 50%",
        "XGROUP CREATE k g% 0",
        "XGROUP DESTROY k g%",
        "XGROUP DELCONSUMER k g% c%",
        "XREADGROUP GROUP g% c% COUNT # STREAMS k >",
        "XGROUP CREATE k g% 0",
        "XACK k g% 1-# 1-#",
        "XCLAIM k g% c% 0 1-# 1-# IDLE #",
        "XNACK k g% FAIL IDS 2 1-# 1-#",
        "XDELEX k DELREF IDS 1 1-#",
    ],
    reads: &["XINFO STREAM k FULL COUNT 0", "DUMP k"],
};

#[test]
fn a_stream() {
    check(STREAM);
}

fn engine_with_disk(disk: &SimulatedDisk) -> TestEngine {
    let mut engine = super::engine();
    engine.with_context(|ctx| ctx.server().spill().attach(Arc::new(disk.clone())));
    assert_eq!(engine.run("CONFIG SET stream-max-memory 1 stream-node-max-entries 10"), "+OK");
    engine
}

#[test]
fn a_stream_on_disk() {
    check_on(|| engine_with_disk(&SimulatedDisk::new(0)), STREAM);
}

#[test]
fn a_page_that_cannot_be_read_fails_a_save_and_spares_the_next() {
    for seed in 0..20 {
        let (disk, is_rdb) = (SimulatedDisk::new(seed), seed % 2 == 0);
        let encoding = if is_rdb { Encoding::RDB } else { Encoding::COMMANDS };
        let engine = &mut engine_with_disk(&disk);
        (1..=300).for_each(|n| drop(engine.run(&format!("XADD k 1-{n} f {n}"))));
        let expected = engine.run("XRANGE k - +");
        engine.with_context(|ctx| ctx.server().spill().work());
        for read_failures in [0.05, 1.0, 0.0] {
            disk.state().read_failures = read_failures;
            let (mut chunks, mut has_failed) = (Vec::new(), false);
            if seed % 4 < 2 {
                save_in_steps(engine, encoding, false, |_| {}, |chunk| chunks.push(chunk));
                has_failed = chunks.iter().any(|chunk| chunk.failure.is_some());
            } else {
                let keep = |chunk: &Chunk| {
                    chunks.push(Chunk::new(chunk.db));
                    chunks.last_mut().unwrap().bytes.clone_from(&chunk.bytes);
                    Ok(())
                };
                engine.with_context(|ctx| {
                    has_failed = ctx.global().save_all(encoding, keep).is_err()
                });
            }
            assert!(read_failures == 0.05 || has_failed == (read_failures == 1.0), "seed {seed}");
            if !has_failed {
                let mut copy = rebuilt(is_rdb, |write| chunks.iter().for_each(write));
                assert_eq!(copy.run("XRANGE k - +"), expected, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_string() {
    for (encoding, is_noise) in
        [Encoding::RDB, Encoding::COMMANDS].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (mut engine, rng) = (super::engine(), &mut Rng::with_seed(1));
        let value = Vec::from_iter(
            (0..300_000).map(|_| if is_noise { rng.u8(..) } else { b'a' + rng.u8(..2) }),
        );
        engine.call(&[b"SET", b"k", &value], Protocol::Resp2);
        let mut chunks = Vec::new();
        let edit = |engine: &mut TestEngine| drop(engine.run(&spell("SETRANGE k #00 $", "k", rng)));
        save_in_steps(&mut engine, encoding, false, edit, |chunk| chunks.push(chunk));
        let sizes = Vec::from_iter(chunks.iter().map(|chunk| chunk.bytes.len()));
        let is_rdb = !chunks[0].bytes.starts_with(b"*");
        assert!(sizes.iter().all(|&size| size < 20_000));
        assert_eq!(sizes.iter().sum::<usize>() < value.len(), is_rdb && !is_noise);
        let mut saved = rebuilt(is_rdb, |write| chunks.iter().for_each(write));
        assert!(run_in(&mut saved, 0, "GET k") == [b"$300000\r\n", &value[..], b"\r\n"].concat());
    }
}

/// A file of which no more is known than has been asked for.
struct Trickle<'a> {
    rest: &'a [u8],
    known: usize,
}

impl Source for Trickle<'_> {
    fn unread(&self) -> &[u8] {
        &self.rest[..self.known]
    }

    fn consume(&mut self, len: usize) {
        (self.rest, self.known) = (&self.rest[len..], self.known - len);
    }

    fn fetch(&mut self) -> bool {
        let before = self.known;
        self.known = (2 * before + 1).min(self.rest.len());
        self.known > before
    }
}

/// Loads every record of a core type as a big one, and gives their keys.
fn load_as_big(engine: &mut TestEngine, file: &[u8]) -> Vec<Vec<u8>> {
    let (mut framer, mut keys) = (Framer::default(), Vec::new());
    engine.with_context(|ctx| {
        while let rest @ [_, ..] = &file[framer.offset() as usize..] {
            let (offset, mut source) = (framer.offset(), Trickle { rest, known: 0 });
            let record = loop {
                let record =
                    framer.next_big(&mut source, &Limits::of(ctx), ctx.expiry_clock()).unwrap();
                if framer.offset() > offset || !source.fetch() {
                    break record;
                }
            };
            if let Some(record) = record {
                keys.push(record.key().to_vec());
                record.load(ctx, Expired::Keep).unwrap();
            } else {
                assert!(!matches!(framer.next(&mut { rest }).unwrap(), Frame::Record(_)));
            }
        }
    });
    keys
}

#[test]
fn every_layout_loads_in_parts_as_it_does_whole() {
    let mut strings = super::engine();
    let rng = &mut Rng::with_seed(2);
    (0..3000)
        .for_each(|_| drop(strings.call(&[b"APPEND", b"k", &string(rng, 1000)], Protocol::Resp2)));
    let files = ["redis-6.2.rdb", "redis-8.6.rdb", "redis-8.8.rdb", "valkey-9.1.rdb"].map(fixture);
    for file in files.into_iter().chain([save(&mut strings)]) {
        let (mut whole, mut in_parts) = (super::engine(), super::engine());
        let loaded = load(&mut whole, &file, Expired::Keep).unwrap();
        let keys = load_as_big(&mut in_parts, &file);
        assert_eq!(keys.len() as u64, loaded.keys);
        for key in keys {
            // The order of a hash table's fields differs from one table to the next.
            let [expected, found] = [&mut whole, &mut in_parts].map(|engine| {
                engine.run("CONFIG SET rdbcompression no");
                let mut dump = engine.call(&[b"DUMP", &key], Protocol::Resp2);
                dump.truncate(dump.len().saturating_sub(10));
                dump.sort_unstable();
                dump
            });
            assert!(expected == found, "{}", key.escape_ascii());
        }
    }
}
