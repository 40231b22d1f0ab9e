//! A client that caches what it reads, and drops what it is told to, never keeps a stale value.

use std::collections::{HashMap, VecDeque};

use fastrand::Rng;

use crate::seeds;
use crate::world::World;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const READERS: usize = 3;
const CLIENTS: usize = 6;

/// What a reader has cached after all of `output`, which answers a GET of each of `asked`.
fn cache<'a>(output: &'a str, mut asked: VecDeque<&'a str>) -> HashMap<&'a str, &'a str> {
    let mut cache = HashMap::new();
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        if line == ">2" {
            match lines.nth(2).unwrap().strip_prefix('*') {
                None => cache.clear(),
                Some(count) => (0..count.parse().unwrap())
                    .for_each(|_| _ = cache.remove(lines.nth(1).unwrap())),
            }
        } else {
            let value = if line == "_" { line } else { lines.next().unwrap() };
            cache.insert(asked.pop_front().unwrap(), value);
        }
    }
    assert!(asked.is_empty());
    cache
}

#[test]
fn caches_are_never_left_stale() {
    let mut cached = 0;
    for seed in seeds(150) {
        let rng = &mut Rng::with_seed(seed);
        let shards = rng.usize(1..=4);
        let mut world = World::new(shards, CLIENTS, false, || rng.usize(..shards));
        world.ask(
            READERS,
            &format!("CONFIG SET tracking-table-max-keys {}", rng.choice([0, 3]).unwrap()),
        );
        for reader in 0..READERS {
            world.ask(reader, "HELLO 3");
            world.ask(reader, ["CLIENT TRACKING ON BCAST", "CLIENT TRACKING ON"][reader.min(1)]);
            world.outputs[reader].clear();
        }
        let mut asked = vec![VecDeque::new(); READERS];
        for step in 0..rng.usize(..80) {
            let (client, [key, other]) =
                (rng.usize(..CLIENTS), [(); 2].map(|()| rng.choice(KEYS).unwrap()));
            let command = match rng.u8(..12) {
                _ if client < READERS => {
                    asked[client].push_back(key);
                    format!("GET {key}")
                }
                0 => "FLUSHALL".into(),
                1 => format!("DEL {key} {other}"),
                2 | 3 => format!("RENAME {key} {other}"),
                4 | 5 => format!("MSET {key} {step} {other} {step}"),
                6 | 7 => format!("SET {key} {step} PX 5"),
                _ => format!("SET {key} {step}"),
            };
            world.send(client, format!("{command}\n").as_bytes());
            world.millis += rng.u64(..3);
            (0..rng.u8(..3)).for_each(|_| world.tick_any(rng));
        }
        world.settle();
        world.millis += 1000;
        world.settle();
        for (reader, asked) in asked.into_iter().enumerate() {
            let output = String::from_utf8(world.outputs[reader].clone()).unwrap();
            for (key, value) in cache(&output, asked) {
                let actual = world.ask(READERS, &format!("GET {key}"));
                assert_eq!(value, actual.lines().nth(1).unwrap_or("_"), "seed {seed}, key {key}");
                cached += 1;
            }
        }
    }
    assert!(cached > 100, "the readers cache too little to show anything");
}
