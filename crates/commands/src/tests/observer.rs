//! An observer's view, and the term index, equal the keyspace after any mix of changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use slotwise_config::Settings;
use slotwise_engine::keyspace::{Item, Observer};
use slotwise_engine::rdb::{Batch, Expired, Frame, Framer, Writer};
use slotwise_engine::testing::rdb;
use slotwise_engine::types::stream::Stream;
use slotwise_engine::{
    Caller, CommandTable, Context, ContextInit, DispatchContext, Effects, FAMILIES, Heap, Info,
    Platform, Server, Shard, SharedState,
};
use slotwise_resp::Reply;

const DATABASES: u16 = 3;

type View = BTreeMap<Vec<u8>, String>;

/// Keeps a description of each key with a prefix.
struct Mirror {
    prefix: &'static str,
    view: View,
    is_backfilled: bool,
}

impl Mirror {
    fn new(prefix: &'static str) -> Self {
        Self { prefix, view: View::new(), is_backfilled: false }
    }
}

impl Observer for Mirror {
    fn covers(&self, item: &Item) -> bool {
        item.key().starts_with(self.prefix.as_bytes())
    }

    fn written(&mut self, item: &Item) {
        self.view.insert(item.key().into(), describe(item));
    }

    fn removed(&mut self, item: &Item) {
        let was_known = self.view.remove(item.key()).is_some();
        assert!(was_known || !self.is_backfilled);
    }

    fn emptied(&self) -> Box<dyn Observer> {
        Box::new(Self { is_backfilled: self.is_backfilled, ..Self::new(self.prefix) })
    }

    fn backfilled(&mut self) {
        assert!(!std::mem::replace(&mut self.is_backfilled, true));
    }
}

/// The value in its stored form, and the expiry.
fn describe(item: &Item) -> String {
    let (mut bytes, settings) = (Vec::new(), Settings::default());
    item.value().expect("strings are not observed").save(&mut Writer::new(&mut bytes, &settings));
    format!("{:?} {}", item.expiry(), bytes.escape_ascii())
}

/// A process that uses as much memory as the test says.
struct Memory(Arc<AtomicUsize>);

impl Heap for Memory {
    fn data(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Platform for Memory {
    fn dispose(&self, _: Box<dyn Send>) {}
    fn report(&self, _: &mut Info) {}
    fn reconfigure(&self, _: &Settings) {}
    fn heap(&self) -> &dyn Heap {
        self
    }
}

fn run(ctx: &mut Context, line: &str) {
    let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
    let command = ctx.server().commands().resolve(&args).ok().expect(line);
    ctx.call(command, &args, &mut Reply::default());
}

fn select(ctx: &mut Context, db: u16) {
    ctx.set_caller(Caller { db, ..ctx.caller() });
}

fn random_key(rng: &mut Rng) -> String {
    format!("{}{}", ["a", "ab", "c"][rng.usize(..3)], rng.u8(..4))
}

fn random_command(rng: &mut Rng) -> String {
    let (key, other, n) = (random_key(rng), random_key(rng), rng.u8(..3));
    let (db, ttl) = (rng.u16(..DATABASES), rng.u8(1..40));
    match rng.u8(..24) {
        0..4 => format!("HSET {key} f{n} {ttl}"),
        4 => format!("HDEL {key} f{n}"),
        5 | 6 => format!("HPEXPIRE {key} {ttl} FIELDS 1 f{n}"),
        7 => format!("HGETALL {key}"),
        8 => format!("SET {key} {}", "v".repeat(1 + 200 * usize::from(n))),
        9 => format!("DEL {key} {other}"),
        10 => format!("PEXPIRE {key} {ttl}"),
        11 => format!("PERSIST {key}"),
        12 => format!("RENAME {key} {other}"),
        13 => format!("MOVE {key} {db}"),
        14 => format!("COPY {key} {other} DB {db} REPLACE"),
        15 => format!("RPUSH {key} {ttl}"),
        16 => format!("LMOVE {key} {other} LEFT RIGHT"),
        17 => format!("SORT {key} STORE {other}"),
        18 => format!("XADD {key} IDMP p {ttl} * f v"),
        19 => format!("XGROUP CREATE {key} g{n} 0 MKSTREAM"),
        20 => format!("XGROUP DESTROY {key} g{n}"),
        21 => format!("XREADGROUP GROUP g{n} c STREAMS {key} >"),
        22 => format!("SWAPDB {db} {n}"),
        _ => ["FLUSHDB", "FLUSHALL"].get(rng.usize(..8)).unwrap_or(&"DBSIZE").to_string(),
    }
}

/// Loads a hash from a snapshot's record, unless its key exists.
fn load(ctx: &mut Context, key: &str, db: u16) {
    let record = [&[0xfe, db as u8, 4, key.len() as u8], key.as_bytes(), b"\x01\x01f\x01v"];
    let (file, mut framer, mut batch) =
        (rdb::file(&record.concat()), Framer::default(), Batch::default());
    let mut rest = &file[..];
    while !rest.is_empty() {
        if let Frame::Record(record) = framer.next(&mut rest).unwrap() {
            batch.push(&record);
        }
    }
    let exists = ctx.key_tables().any(|table| table.get(key.as_bytes()).is_some());
    assert_eq!(batch.load(ctx, Expired::Keep).is_ok(), !exists);
}

/// Returns how many keys were compared.
fn check(ctx: &mut Context, what: &str) -> usize {
    let mut compared = 0;
    for db in 0..DATABASES {
        select(ctx, db);
        let items: Vec<_> = ctx.key_tables().flat_map(|table| table.iter()).collect();
        let has_groups = |item: &Item| item.get::<Stream>().is_ok_and(|it| !it.groups.is_empty());
        let streams = items.iter().filter(|item| has_groups(item)).count();
        assert_eq!(ctx.count_filed_under(b"groups"), streams, "{what}");

        let prefixes: BTreeSet<_> = ctx.observers::<Mirror>().map(|it| it.prefix).collect();
        assert!(prefixes.contains("ab"), "{what}");
        for prefix in prefixes {
            let mirrors = || ctx.observers::<Mirror>().filter(|it| it.prefix == prefix);
            if mirrors().all(|mirror| mirror.is_backfilled) {
                let expected: View = (items.iter())
                    .filter(|it| it.key().starts_with(prefix.as_bytes()) && it.as_string().is_err())
                    .map(|item| (item.key().into(), describe(item)))
                    .collect();
                let view: View = mirrors().flat_map(|mirror| mirror.view.clone()).collect();
                assert_eq!(view, expected, "{what}");
                compared += view.len();
            }
        }
    }
    compared
}

#[test]
fn observers_see_every_change() {
    for (seed, shard_count) in [1, 4, 16].into_iter().cycle().take(6).enumerate() {
        let (mut rng, used) = (Rng::with_seed(seed as u64), Arc::new(AtomicUsize::new(0)));
        let mut settings = Settings::default();
        (settings.shards, settings.databases) = (shard_count, DATABASES);
        let commands = CommandTable::new(FAMILIES.iter().chain(crate::FAMILIES).copied());
        let server =
            Server::new(commands, SharedState::new(settings), Box::new(Memory(used.clone())));
        let mut shards: Vec<_> = (0..shard_count).map(|index| Shard::new(index, &server)).collect();
        let (mut now, mut compared, mut evicted) = (1_000_000, 0, 0);
        for step in 0..1500 {
            now += if rng.u8(..100) == 0 { 200_000 } else { rng.u64(..3) };
            let (shared, mut effects) = (server.shared(), Effects::default());
            let ctx = &mut DispatchContext::new(ContextInit {
                server: &server,
                shards: &mut shards,
                shared: &shared,
                micros: now * 1000,
                seed: rng.u64(..),
                effects: &mut effects,
                logs_writes: true,
                scheduler: None,
            });
            if step == 0 {
                run(ctx, "CONFIG SET maxmemory 1000 maxmemory-policy allkeys-random");
                for db in 0..DATABASES {
                    select(ctx, db);
                    ctx.global().attach_observers(|| Mirror::new("ab"));
                }
            }
            let (db, line) = (rng.u16(..DATABASES), random_command(&mut rng));
            select(ctx, db);
            match rng.u8(..40) {
                0..4 => (0..shard_count).for_each(|shard| _ = ctx.cron(shard)),
                4 => {
                    let before = ctx.key_count();
                    ctx.evict(rng.usize(..shard_count), 1);
                    evicted += before - ctx.key_count();
                }
                5 => load(ctx, &random_key(&mut rng), db),
                6 => {
                    ctx.global().detach_observers(|mirror: &Mirror| mirror.prefix == "a");
                    assert_eq!(ctx.observers::<Mirror>().count(), shard_count);
                    ctx.global().attach_observers(|| Mirror::new("a"));
                }
                _ => run(ctx, &line),
            }
            compared += check(ctx, &format!("seed {seed}, step {step}, perhaps {line}"));
        }
        assert!(compared > 5000 && evicted > 10, "{compared} compared, {evicted} evicted");
    }
}

#[test]
fn a_backfill_goes_in_steps_and_misses_no_write_between_them() {
    const KEYS: usize = 2000;
    let mut engine = super::engine();
    (0..KEYS).for_each(|key| _ = engine.run(&format!("HSET a{key} f 0")));
    engine.with_context(|ctx| {
        ctx.global().attach_observers(|| Mirror::new("a"));
        let (mut rng, mut steps) = (Rng::with_seed(1), 0);
        while ctx.cron(0) {
            steps += 1;
            for _ in 0..50 {
                run(ctx, &format!("HSET a{} f {steps}", rng.usize(..2 * KEYS)));
                run(ctx, &format!("DEL a{}", rng.usize(..2 * KEYS)));
            }
        }
        let mirror = ctx.observers::<Mirror>().next().unwrap();
        let hashes = ctx.key_tables().flat_map(|table| table.iter());
        assert!(steps > 5 && mirror.is_backfilled);
        assert_eq!(mirror.view, hashes.map(|item| (item.key().into(), describe(item))).collect());
    });
}
