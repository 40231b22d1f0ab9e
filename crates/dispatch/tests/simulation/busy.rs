//! What waits for a script is answered with BUSY at the threshold, and is then never run.

use fastrand::Rng;

use crate::scripts::{BUSY, is_expected_to_be_slow, script};
use crate::world::World;

/// The script's client, and two more on the same worker.
const NEIGHBOURS: usize = 3;

#[test]
fn runs_that_wait_for_a_script_are_refused_while_it_still_runs() {
    for seed in crate::seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let (shards, kind) = (rng.usize(3..=5), ["PROVEN", "ROAM"][rng.usize(..2)]);
        let (home, logs_writes, mut placed) = (rng.usize(..shards), rng.bool(), 0);
        let world = &mut World::new(shards, 12, logs_writes, || {
            placed += 1;
            if placed <= NEIGHBOURS { home } else { rng.usize(..shards) }
        });
        let first = rng.usize(..shards);
        let [key, other] = [first, (first + 1) % shards].map(|shard| world.key_on(shard, ""));
        let commands = [
            script(kind, &[&key], &["until late", "overrun", "until end"]),
            // Beside a proven script, these two are in its own part, and in a loan that has a shard.
            format!("SET {key} 1"),
            format!("MSETNX {key} 1 {other} 1"),
            // These are queued.
            format!("APPEND {key} 1"),
            format!("MULTI\nSET {key} 1\nEXEC"),
            script("PROVEN", &[&key], &[format!("SET {key} 1")]),
            // These are deferred.
            format!("MSET {key} 1 {other} 1"),
            "SUBSCRIBE m".into(),
            "CONFIG SET hash-max-listpack-value 7".into(),
            script("ROAM", &[&key], &[format!("SET {other} 1")]),
            format!("BLPOP {key} {other} 0"),
        ];
        // Such a script is queued after the batches of its tick, which would then not wait for it.
        let goes_last = kind == "ROAM" || is_expected_to_be_slow(&[commands[0].as_bytes()]);
        for (client, command) in commands.iter().enumerate() {
            world.send_line(client, command);
            if goes_last || client + 1 >= NEIGHBOURS {
                world.run_beside_scripts();
            }
        }
        // WATCH is allowed while the server is busy, so it gets its own reply then.
        let watcher = commands.len();
        world.send_line(watcher, &format!("WATCH {key}"));
        world.run_beside_scripts();
        let (others, is_refused) =
            (1..commands.len(), |world: &World, client| world.output(client).contains(BUSY));
        assert!(!others.clone().any(|client| is_refused(world, client)), "seed {seed}");

        world.signal("late");
        world.run_beside_scripts();
        for client in others.clone() {
            assert!(is_refused(world, client), "seed {seed}: {} waits", commands[client]);
        }
        assert_eq!([0, watcher].map(|client| world.output(client)), ["", "+OK\r\n"], "seed {seed}");

        world.outputs.iter_mut().for_each(Vec::clear);
        world.signal("end");
        world.settle();
        assert_eq!(world.output(0), "*0\r\n", "seed {seed}");
        for client in others {
            world.ask(client, "DBSIZE\nPUBLISH m hello");
            assert_eq!(world.output(client), ":0\r\n:0\r\n", "seed {seed}: {}", commands[client]);
        }
        assert!(world.log.lock().unwrap().bytes.is_empty(), "seed {seed}");
    }
}
