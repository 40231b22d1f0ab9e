//! `maxmemory`, with values whose sizes are exactly what the simulated heap counts.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use fastrand::Rng;
use slotwise_engine::module::{Input, Malformed, Output, Type, Value};
use slotwise_engine::{Acl, Args, Command, Context, Family, Flags, KeyFlags, KeySpec, Outcome};
use slotwise_resp::Reply;

use crate::scripts::script;
use crate::world::World;

const LIMIT: usize = 400_000;
const BIG: usize = 20_000;
const SMALL: usize = 100;
const CLIENTS: usize = 4;

const GROWS: Flags = Flags::WRITE.union(Flags::DENYOOM);
const KEY: &[KeySpec] = &[KeySpec::at(1, KeyFlags::RW)];
static FAMILY: Family = Family::new("ballast", Acl::empty(), COMMANDS).state::<Scale>();
static COMMANDS: &[Command] = &[
    Command::new("big", 2, GROWS, store::<BIG>).keys(KEY),
    Command::new("small", 2, GROWS.union(Flags::FAST), store::<SMALL>).keys(KEY),
];

#[derive(Default)]
struct Scale {
    used: OnceLock<Arc<AtomicUsize>>,
    peak: AtomicUsize,
}

/// Never copied, which would count it wrongly.
#[derive(Clone)]
struct Ballast {
    size: usize,
    used: Arc<AtomicUsize>,
}

fn store<const SIZE: usize>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let scale = ctx.server().state::<Scale>();
    let used = Arc::clone(scale.used.get().unwrap());
    scale.peak.fetch_max(used.fetch_add(SIZE, Relaxed) + SIZE, Relaxed);
    ctx.value_or_insert_with(args[1], || Ballast { size: SIZE, used })?;
    ctx.value_changed(args[1], "store");
    reply.status(args[1]);
    Ok(())
}

impl Drop for Ballast {
    fn drop(&mut self) {
        self.used.fetch_sub(self.size, Relaxed);
    }
}

impl Value for Ballast {
    fn value_type(&self) -> &'static Type {
        static TYPE: Type = Type::new("ballast--", 1, &Ballast::load);
        &TYPE
    }

    fn save(&self, _: &mut Output) {}

    /// Eviction adds the key's own bytes to this, which the simulated heap does not count.
    fn memory_usage(&self) -> usize {
        self.size - 67
    }

    fn free_effort(&self) -> usize {
        0
    }
}

impl Ballast {
    fn load(_: &mut Input) -> Result<Self, Malformed> {
        unreachable!("ballast is never saved")
    }
}

/// A unit, and the new keys that it stores.
fn unit(rng: &mut Rng, name: &str) -> (String, Vec<String>) {
    let [a, b, c] = ["a", "b", "c"].map(|letter| format!("{name}{letter}"));
    match rng.u8(..7) {
        0 => (format!("MULTI\nSMALL {a}\nSMALL {b}\nSMALL {c}\nEXEC"), vec![a, b, c]),
        1 => (format!("MULTI\nSMALL {a}\nEXISTS {c}\nBIG {b}\nEXEC"), vec![a, b]),
        2 => (format!("MULTI\nBIG {a}\nRENAME {a} {b}\nEXEC"), vec![b]),
        3 => (format!("SMALL {a}"), vec![a]),
        _ => (format!("BIG {a}"), vec![a]),
    }
}

/// Has each client send one long pipeline, and returns each unit's keys.
fn flood(world: &mut World, shards: usize, rng: &mut Rng) -> Vec<Vec<String>> {
    let mut units = Vec::new();
    for client in 0..CLIENTS {
        let (requests, keys): (Vec<_>, Vec<_>) =
            (0..40).map(|index| unit(rng, &format!("k{client}-{index}"))).unzip();
        let roams = script("ROAM", &[], &["EXISTS a", "pause", "EXISTS b"]);
        world.send_line(client, &[requests.join("\n"), roams, "ECHO end".into()].join("\n"));
        units.extend(keys);
    }
    let workers: Vec<_> = (0..shards * 3).map(|_| rng.usize(..shards)).chain(0..shards).collect();
    for _ in 0..100_000 {
        if (0..CLIENTS).all(|client| world.outputs[client].ends_with(b"end\r\n")) {
            world.settle();
            return units;
        }
        world.millis += u64::from(rng.u8(..10) == 0);
        world.tick_one_of(&workers, rng);
    }
    panic!("a client is stuck")
}

fn world(policy: &str, rng: &mut Rng) -> (World, usize) {
    let shards = [1, 2, 4, 16][rng.usize(..4)];
    let mut world = World::with_families(&[&FAMILY], shards, CLIENTS, true, || rng.usize(..shards));
    let used = Arc::clone(&world.used_memory);
    world.shards.server().state::<Scale>().used.get_or_init(|| used);
    world.ask(0, &format!("CONFIG SET maxmemory {LIMIT} maxmemory-policy {policy}"));
    (world, shards)
}

fn peak(world: &World) -> usize {
    world.shards.server().state::<Scale>().peak.load(Relaxed)
}

fn stored_keys(world: &mut World) -> BTreeSet<String> {
    world.ask(0, "KEYS *").lines().filter(|line| line.starts_with('k')).map(Into::into).collect()
}

fn logged_keys(world: &World) -> BTreeSet<String> {
    let (log, mut keys) = (world.log.lock().unwrap(), BTreeSet::new());
    for command in log.entries.iter().flat_map(|entry| log.commands(entry)) {
        if ["DEL", "RENAME"].contains(&&*command[0]) {
            assert!(keys.remove(&command[1]), "{command:?} comes too early");
        }
        if ["BIG", "SMALL", "RENAME"].contains(&&*command[0]) {
            keys.insert(command.last().unwrap().clone());
        }
    }
    keys
}

#[test]
fn units_are_refused_whole_once_the_limit_is_passed_and_no_sooner() {
    for seed in crate::seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let (mut world, shards) = world(["noeviction", "volatile-lru"][rng.usize(..2)], rng);
        let units = flood(&mut world, shards, rng);
        let bound = LIMIT + shards * (BIG + SMALL);
        assert!((LIMIT + 1..=bound).contains(&peak(&world)), "seed {seed}: {}", peak(&world));
        let keys = stored_keys(&mut world);
        for unit in units {
            let stored = unit.iter().filter(|key| keys.contains(*key)).count();
            assert!(stored == 0 || stored == unit.len(), "seed {seed}: {stored} of {unit:?}");
        }
        assert_eq!(keys, logged_keys(&world), "seed {seed}");
    }
}

#[test]
fn a_cache_takes_every_write_and_stays_full_but_within_a_unit_a_shard_of_its_limit() {
    for seed in crate::seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let (mut world, shards) = world(["allkeys-lru", "allkeys-random"][rng.usize(..2)], rng);
        flood(&mut world, shards, rng);
        assert!((0..CLIENTS).all(|client| !world.output(client).contains("\n-")), "seed {seed}");
        let slack = shards * (BIG + 3 * SMALL);
        assert!(peak(&world) <= LIMIT + slack, "seed {seed}: {} at {shards}", peak(&world));
        let used = world.used_memory.load(Relaxed);
        let least = LIMIT.saturating_sub(slack + 2 * BIG).max(LIMIT / 4);
        assert!((least..=LIMIT).contains(&used), "seed {seed}: {used} at {shards}");
        assert_eq!(stored_keys(&mut world), logged_keys(&world), "seed {seed}");
    }
}

#[test]
fn a_shard_that_fills_between_two_crons_loses_its_keys_before_hot_ones_elsewhere() {
    for seed in crate::seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::with_families(&[&FAMILY], 2, 1, true, || rng.usize(..2));
        let used = Arc::clone(&world.used_memory);
        world.shards.server().state::<Scale>().used.get_or_init(|| used);
        world.ask(0, &format!("CONFIG SET maxmemory {LIMIT} maxmemory-policy allkeys-lfu"));
        let hot = ["a", "b", "c"].map(|name| world.key_on(1, name));
        for key in &hot {
            world.ask(0, &format!("SMALL {key}"));
            world.ask(0, &format!("TOUCH {key}"));
        }
        world.millis += 200;
        world.settle();
        for index in 0..2 * LIMIT / BIG {
            let key = world.key_on(0, &format!("cold{index}-"));
            world.ask(0, &format!("BIG {key}"));
        }
        let kept = world.ask(0, &format!("EXISTS {}", hot.join(" ")));
        assert_eq!(kept.trim_end(), ":3", "seed {seed}");
    }
}
