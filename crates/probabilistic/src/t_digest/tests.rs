//! Replies and centroids are checked against Redis's recordings. These tests cover what no recording
//! can: accuracy, damaged values, and that our own servers stay in step.

use fastrand::Rng;
use slotwise_engine::rdb::Expired;
use slotwise_engine::testing::{TestEngine, rdb};
use slotwise_resp::Protocol;

use super::centroids::{Centroid, Centroids};
use super::sort::sort_within;

fn engine() -> TestEngine {
    TestEngine::new(slotwise_commands::FAMILIES, &[&crate::MODULE])
}

/// A server that has loaded a snapshot of `source`'s key `k`.
fn loaded_from(source: &mut TestEngine) -> TestEngine {
    let mut copy = engine();
    rdb::load(&mut copy, &rdb::save(source), Expired::Keep).unwrap();
    copy
}

fn dump(engine: &mut TestEngine) -> Vec<u8> {
    engine.call(&[b"DUMP", b"k"], Protocol::Resp2)
}

#[test]
fn estimates_are_close_and_closest_at_the_ends() {
    const COUNT: u32 = 20_000;
    let mut values = Vec::from_iter(0..COUNT);
    Rng::with_seed(1).shuffle(&mut values);
    let mut digest = Centroids::new(100).unwrap();
    for value in values {
        digest.add(Centroid { mean: value.into(), weight: 1 }).unwrap();
    }
    digest.merge_buffer();
    assert!(digest.nodes.len() <= 100);
    for (fraction, error) in [(0.001, 0.0003), (0.1, 0.005), (0.5, 0.01), (0.999, 0.0003)] {
        assert!((digest.quantile(fraction) / f64::from(COUNT) - fraction).abs() < error);
        assert!((digest.cdf(fraction * f64::from(COUNT)) - fraction).abs() < error);
    }
}

#[test]
fn sorting_finishes_whenever_its_comparisons_run_out() {
    let mut rng = Rng::with_seed(1);
    for comparisons in [0, 300, 2000, usize::MAX] {
        let draw = |weight| Centroid { mean: rng.u8(..20).into(), weight };
        let original = Vec::from_iter((0..200).map(draw));
        let mut nodes = original.clone();
        sort_within(&mut nodes, comparisons);
        assert!(nodes.is_sorted_by_key(|node| node.mean));
        nodes.sort_by_key(|node| node.weight);
        assert_eq!(nodes, original);
    }
}

#[test]
fn a_merge_is_propagated_with_the_next_addition() {
    let mut engine = engine();
    for command in ["TDIGEST.CREATE k", "TDIGEST.ADD k 1 2", "TDIGEST.ADD k 3", "TDIGEST.CDF k 1"] {
        engine.run(command);
    }
    assert_eq!(engine.take_log(), ["TDIGEST.CREATE k", "TDIGEST.ADD k 1 2", "TDIGEST.ADD k 3"]);
    engine.run("TDIGEST.ADD k 4");
    engine.run("TDIGEST.ADD k 5");
    assert_eq!(engine.take_log(), ["TDIGEST.QUANTILE k 0", "TDIGEST.ADD k 4", "TDIGEST.ADD k 5"]);
}

#[test]
fn servers_stay_in_step_through_queries_saves_restarts_and_failovers() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        // The first server is the primary.
        let mut servers = [engine(), engine(), engine()];
        let write = |servers: &mut [TestEngine; 3], command: &str| {
            let [primary, replicas @ ..] = servers;
            assert!(!primary.run(command).starts_with('-'), "{command}");
            let log = primary.take_log();
            for replica in replicas {
                log.iter().for_each(|line| replica.replay(line));
                assert_eq!(replica.take_log(), log);
            }
        };
        write(&mut servers, "TDIGEST.CREATE k COMPRESSION 10");
        for _ in 0..60 {
            let (any, replica) = (rng.usize(..3), rng.usize(1..3));
            match rng.u8(..16) {
                0 => _ = servers[any].run("TDIGEST.QUANTILE k 0.5"),
                1 => _ = dump(&mut servers[any]),
                2..=4 => servers[replica] = loaded_from(&mut servers[any]),
                5 => servers.swap(0, replica),
                6 => write(&mut servers, "TDIGEST.MERGE k 1 k"),
                7 => {
                    // A copy travels as a RESTORE, whose payload a line of text cannot hold.
                    let [primary, replicas @ ..] = &mut servers;
                    primary.run("COPY k c");
                    primary.run("RENAME c k");
                    assert!(primary.take_log()[0].starts_with("RESTORE c 0 "));
                    let reply = dump(primary);
                    let start = reply.iter().position(|&byte| byte == b'\n').unwrap() + 1;
                    let payload = &reply[start..reply.len() - 2];
                    for replica in replicas {
                        replica
                            .call(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"], Protocol::Resp2);
                        replica.take_log();
                    }
                }
                _ => {
                    let values: Vec<_> = (0..8).map(|_| rng.u8(..30).to_string()).collect();
                    write(&mut servers, &format!("TDIGEST.ADD k {}", values.join(" ")));
                }
            }
        }
        let [primary, first, second] = servers.each_mut().map(dump);
        assert!(primary == first && primary == second, "seed {seed}");
    }
}

#[test]
fn a_sole_observation_survives_a_snapshot() {
    let mut original = engine();
    original.run("TDIGEST.CREATE k");
    original.run("TDIGEST.ADD k 7");
    let mut copy = loaded_from(&mut loaded_from(&mut original));
    copy.run("TDIGEST.ADD k 9");
    assert_eq!(copy.run("TDIGEST.QUANTILE k 0 1"), "*2 $1 7 $1 9");
    assert_eq!(copy.run("TDIGEST.TRIMMED_MEAN k 0 1"), "$1 8");
}

#[test]
fn a_weight_that_would_overflow_changes_nothing() {
    let mut engine = engine();
    engine.run("TDIGEST.CREATE k");
    engine.run("TDIGEST.ADD k 1 2");
    (1..62).for_each(|_| assert_eq!(engine.run("TDIGEST.MERGE k 1 k"), "+OK"));
    let before = dump(&mut engine);
    assert_eq!(engine.run("TDIGEST.MERGE k 1 k"), "-ERR T-Digest: overflow detected");
    assert_eq!(dump(&mut engine), before);
    assert_eq!(dump(&mut loaded_from(&mut engine)), before);
}

#[test]
fn a_damaged_value_is_refused_or_works() {
    const ROUNDS: usize = 1500;
    const USES: [&str; 8] = [
        "TDIGEST.QUANTILE k 0 0.3 0.9 1",
        "TDIGEST.RANK k -1 1 2.5 9",
        "TDIGEST.BYREVRANK k 1 5",
        "TDIGEST.TRIMMED_MEAN k 0.1 0.9",
        "TDIGEST.ADD k 1e308 -1e308",
        "TDIGEST.INFO k",
        "TDIGEST.MERGE k 2 k k",
        "TDIGEST.CDF k 0",
    ];
    let (mut rng, mut engine, mut accepted) = (Rng::with_seed(1), engine(), 0);
    engine.replay("TDIGEST.CREATE k COMPRESSION 1");
    engine.replay("TDIGEST.ADD k 1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8");
    let original = rdb::save(&mut engine);
    // The value lies between the key and the file's footer.
    let start = original.windows(3).position(|it| it == b"\x07\x01k").unwrap() + 3;
    for _ in 0..ROUNDS {
        let mut value = original[start..original.len() - 9].to_vec();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(9..value.len());
            value[at] = [0, 1, 0x43, 0x7f, 0xff, rng.u8(..)][rng.usize(..6)];
        }
        // A checksum of zero is not checked.
        let payload = [&[7], &value[..], &[12, 0], &[0; 8]].concat();
        if engine.call(&[b"RESTORE", b"k", b"0", &payload, b"REPLACE"], Protocol::Resp2)[0] == b'+'
        {
            accepted += 1;
            USES.iter().for_each(|command| _ = engine.run(command));
            assert_eq!(dump(&mut loaded_from(&mut engine)), dump(&mut engine));
        }
        engine.take_log();
    }
    assert!((1..ROUNDS).contains(&accepted), "{accepted} were accepted");
}
