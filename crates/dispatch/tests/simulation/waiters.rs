//! Waiters whose keys span shards: each element goes to exactly one of them, in order of arrival,
//! and nobody waits beside a full list.

use fastrand::Rng;

use crate::world::World;

const LISTS: [&str; 4] = ["p", "q", "r", "s"];
const WAITERS: usize = 6;
const FEEDERS: [usize; 2] = [WAITERS, WAITERS + 1];

fn world(rng: &mut Rng) -> World {
    let shards = rng.usize(2..=6);
    World::new(shards, WAITERS + FEEDERS.len(), rng.bool(), || rng.usize(..shards))
}

fn elements(output: &[u8]) -> Vec<usize> {
    String::from_utf8_lossy(output)
        .lines()
        .filter_map(|line| line.strip_prefix('e')?.parse().ok())
        .collect()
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
fn a_pop_that_queues_behind_an_owed_key_still_prefers_its_keys_in_order() {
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
