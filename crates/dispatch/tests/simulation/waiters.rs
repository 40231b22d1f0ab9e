//! Waiters whose keys span shards: each element goes to exactly one of them, in order of arrival,
//! and nobody waits beside a full list.

use fastrand::Rng;

use crate::scripts::script;
use crate::world::{World, shard_count};

const LISTS: [&str; 4] = ["p", "q", "r", "s"];
const WAITERS: usize = 6;
const FEEDERS: [usize; 2] = [WAITERS, WAITERS + 1];

fn world(rng: &mut Rng) -> World {
    let shards = shard_count(rng);
    World::new(shards, WAITERS + FEEDERS.len(), rng.bool(), || rng.usize(..shards))
}

fn elements(output: &[u8]) -> Vec<usize> {
    String::from_utf8_lossy(output)
        .lines()
        .filter_map(|line| line.strip_prefix('e')?.parse().ok())
        .collect()
}

/// Leaves records of more kinds of wait for `list` than planning will follow, so that writes roam.
pub(crate) fn crowd(world: &mut World, client: usize, list: &str) {
    for kind in 0..17 {
        world.ask(client, &format!("BLMOVE {list} to{kind} LEFT LEFT 0.001"));
        world.millis += 2;
        world.settle();
    }
}

fn stir(world: &mut World, rng: &mut Rng) {
    for _ in 0..rng.usize(..4) {
        world.millis += rng.u64(..2);
        world.tick_any(rng);
    }
}

#[test]
fn each_element_reaches_one_waiter_whatever_times_out() {
    for seed in crate::seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let world = &mut world(rng);
        let mut pushed = 0;
        for _ in 0..60 {
            let [list, other] = [(); 2].map(|()| LISTS[rng.usize(..LISTS.len())]);
            let (feeder, timeout) =
                (FEEDERS[rng.usize(..2)], ["0.001", "0.01", "1"][rng.usize(..3)]);
            let (client, command) = match rng.u8(..8) {
                0 | 1 => (feeder, format!("RPUSH {list} e{pushed}")),
                2 => (
                    feeder,
                    format!("MULTI\nRPUSH {list} e{pushed}\nSLOWMOVE {list} {other}\nEXEC"),
                ),
                3 => (feeder, format!("RENAMENX {list} {other}")),
                // The first waiter only ever moves, so what it is told is not what it has taken.
                4 => (0, format!("BLMOVE {list} {other} LEFT RIGHT {timeout}")),
                _ => (rng.usize(1..WAITERS), format!("BLPOP {list} {other} {timeout}")),
            };
            pushed += usize::from(command.contains("RPUSH"));
            world.send(client, format!("{command}\n").as_bytes());
            stir(world, rng);
        }
        while !world.ask(FEEDERS[0], "INFO clients").contains("blocked_clients:0\r") {
            world.millis += 2000;
            world.settle();
        }
        let mut found: Vec<_> =
            world.outputs[1..WAITERS].iter().flat_map(|output| elements(output)).collect();
        for list in LISTS {
            found
                .extend(elements(world.ask(FEEDERS[0], &format!("LRANGE {list} 0 -1")).as_bytes()));
        }
        found.sort_unstable();
        assert_eq!(found, (0..pushed).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn waiters_are_served_in_order_of_arrival_and_those_who_left_are_passed_over() {
    for seed in crate::seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let world = &mut world(rng);
        let (leaver, latecomer) = (rng.usize(..WAITERS - 1), WAITERS - 1);
        for waiter in 0..latecomer {
            assert_eq!(
                world.ask(waiter, &format!("BLPOP {} p 0", LISTS[rng.usize(..LISTS.len())])),
                ""
            );
        }
        world.hang_up(leaver);
        world.settle();
        let arrives_at = rng.usize(..WAITERS - 1);
        for element in 0..WAITERS - 1 {
            world.send(FEEDERS[0], format!("RPUSH p e{element}\n").as_bytes());
            if element == arrives_at {
                world.send(latecomer, b"BLPOP p 0\n");
            }
            stir(world, rng);
        }
        world.settle();
        let served: Vec<_> =
            world.outputs[..WAITERS].iter().map(|output| elements(output)).collect();
        let expected = |waiter: usize| {
            if waiter == leaver { vec![] } else { vec![waiter - usize::from(waiter > leaver)] }
        };
        assert_eq!(served, (0..WAITERS).map(expected).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn a_feeder_is_answered_only_when_a_chain_of_waiters_is_ahead_of_its_next_command() {
    for seed in crate::seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let world = &mut world(rng);
        for (waiter, command) in
            ["BLPOP s a 0", "BLMOVE r s LEFT LEFT 0", "BLMOVE q r LEFT LEFT 0", "BRPOPLPUSH p q 0"]
                .iter()
                .enumerate()
        {
            assert_eq!(world.ask(waiter, command), "");
        }
        world.send(FEEDERS[0], b"RPUSH p e7\n");
        while world.outputs[FEEDERS[0]].is_empty() {
            world.tick_any(rng);
        }
        world.send(FEEDERS[1], b"EXISTS p q r s\n");
        stir(world, rng);
        world.settle();
        assert_eq!(
            (&world.outputs[FEEDERS[1]][..], elements(&world.outputs[0])),
            (&b":0\r\n"[..], vec![7]),
            "seed {seed}"
        );
    }
}

#[test]
fn a_pop_right_behind_a_push_that_wakes_another_client_still_prefers_its_keys_in_order() {
    for seed in crate::seeds(50) {
        let rng = &mut Rng::with_seed(seed);
        for (push, expected) in [("RPUSH p e1 e2", 2), ("RPUSH p e1", 3)] {
            let world = &mut world(rng);
            assert_eq!(world.ask(0, "BLPOP p q r s 0"), "");
            world.ask(1, "RPUSH {p}low e3");
            let replies = world.ask(1, &format!("{push}\nBLPOP p {{p}}low 0"));
            assert_eq!(
                (elements(&world.outputs[0]), elements(replies.as_bytes())),
                (vec![1], vec![expected]),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_pipeline_cannot_take_back_what_it_has_given_a_waiter() {
    let chain = ["BLMOVE p q LEFT LEFT 0", "BLMOVE q r LEFT LEFT 0", "BLPOP s r 0"];
    let roaming_push = script("ROAM", &["p"], &["LPUSH p e1"]);
    let cases: [(&[&str], &str); 8] = [
        (&["BRPOP q p 0"], "LPUSH p e1\nLPUSH p e2\nLTRIM p 0 0"),
        (&["BLMOVE p q RIGHT LEFT 0"], "LPUSH p e1\nRPOP p"),
        (&["BLPOP q p 0"], "LPUSH p e1\nDEL p"),
        (&["XREAD BLOCK 0 STREAMS q p $ $"], "XADD p MAXLEN 1 1 f e1\nXADD p MAXLEN 1 2 f e2"),
        (&["BLPOP p q 0", "BLPOP q r 0", "BLPOP p 0"], "LPUSH p e1\nLPUSH q e2\nLPUSH p e3"),
        (&chain, "LPUSH p e1\nEXISTS p q r"),
        (&chain[..2], "LPUSH p e1\nLLEN q"),
        (&chain, &format!("{roaming_push}\nRPOP p")),
    ];
    for (seed, (waits, pipeline)) in crate::seeds(48).zip(cases.iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let (shards, is_crowded) = (shard_count(rng), rng.u8(..3) == 0);
        let mut outputs = |shards| {
            let mut world = World::new(shards, 4, rng.bool(), || rng.usize(..shards));
            if is_crowded {
                crowd(&mut world, 3, "p");
            }
            for (waiter, command) in waits.iter().enumerate() {
                assert_eq!(world.ask(waiter, command), "");
            }
            world.ask(3, pipeline);
            (0..4).map(|client| world.output(client)).collect::<Vec<_>>()
        };
        assert_eq!(outputs(shards), outputs(1), "seed {seed}");
    }
}

#[test]
fn a_write_that_was_planned_before_a_waiter_came_serves_it_in_the_same_step() {
    for seed in crate::seeds(10) {
        let rng = &mut Rng::with_seed(seed);
        let world = &mut World::new(3, 3, rng.bool(), || rng.usize(..3));
        let [stalled, list, other] = [0, 1, 2].map(|shard| world.key_on(shard, ""));
        // The script defers the pipeline, so the waiter comes between its planning and its queueing.
        for (client, command) in [
            script("PROVEN", &[&stalled], &["until end"]),
            format!("LPUSH {list} e1\nDEL {list}\nGET {stalled}"),
            format!("BLPOP {other} {list} 0"),
        ]
        .iter()
        .enumerate()
        {
            world.send_line(client, command);
            world.run_beside_scripts();
        }
        world.signal("end");
        world.settle();
        assert_eq!(elements(&world.outputs[2]), [1], "seed {seed}");
        assert_eq!(world.output(1), ":1\r\n:0\r\n$-1\r\n", "seed {seed}");
    }
}

#[test]
fn a_late_timeout_does_not_end_the_next_wait() {
    for logs_writes in [false, true] {
        let mut workers = 0..2;
        let world = &mut World::new(2, 2, logs_writes, || workers.next().unwrap());
        let [list, stalled] = [0, 1].map(|shard| world.key_on(shard, ""));
        assert_eq!(world.ask(0, &format!("BLPOP {list} {stalled}list 0.005\nBLPOP {list}2 0")), "");
        // The waiter is served, and a script begins, before the waiter's worker has another tick.
        for command in [format!("RPUSH {list} e1"), script("PROVEN", &[&stalled], &["until end"])] {
            world.send_line(1, &command);
            world.tick(1);
        }
        // The script defers the timeout, but not the second wait.
        world.millis += 10;
        world.run_beside_scripts();
        world.signal("end");
        world.settle();
        world.ask(1, &format!("RPUSH {list}2 e2"));
        assert_eq!(elements(&world.outputs[0]), [1, 2]);
    }
}

#[test]
fn swapping_databases_makes_no_missing_key_ready_ahead_of_its_push() {
    for seed in crate::seeds(20) {
        let world = &mut world(&mut Rng::with_seed(seed));
        for (waiter, wait) in
            ["BLMOVE p r LEFT LEFT 0", "BLMOVE q r LEFT LEFT 0", "BLPOP r 0"].iter().enumerate()
        {
            assert_eq!(world.ask(waiter, wait), "");
        }
        world.ask(FEEDERS[0], "MULTI\nSWAPDB 0 1\nRPUSH q e1\nRPUSH p e2\nEXEC");
        assert_eq!(elements(&world.outputs[2]), [2], "seed {seed}");
    }
}
