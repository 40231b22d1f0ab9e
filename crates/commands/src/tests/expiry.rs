//! Expiry of keys: its commands, and its pace in the background.

use slotwise_engine::testing::{EXPIRY_BUDGET, STEPS_PER_DEADLINE, TestEngine};
use slotwise_engine::{Encoding, SnapshotSink};

/// More deadlines than one round could see to by itself.
const BURST: usize = 2 * EXPIRY_BUDGET;

fn write_keys(engine: &mut TestEngine, prefix: usize, keys: usize, write: &str) {
    for index in 0..keys {
        engine.run(&write.replace("KEY", &format!("{prefix}:{index}")));
    }
}

fn hsetex(fields: usize) -> String {
    let pairs: String = (0..fields).map(|field| format!(" f{field} v")).collect();
    format!("HSETEX KEY PX 1 FIELDS {fields}{pairs}")
}

fn one_round(engine: &mut TestEngine) {
    engine.now += 2;
    engine.with_context(|ctx| _ = ctx.cron(0));
}

#[test]
fn expiry_keeps_up_with_more_writes_than_a_round_removes() {
    let hashes = [1, 20, 1000].map(|fields| (hsetex(fields), BURST / fields));
    for (write, keys) in hashes.into_iter().chain([("SET KEY v PX 1".into(), BURST)]) {
        let mut engine = crate::tests::engine();
        for burst in 0..6 {
            write_keys(&mut engine, burst, keys, &write);
            one_round(&mut engine);
            let left: usize = engine.run("DBSIZE")[1..].parse().unwrap();
            assert!(left <= keys, "{left} left after burst {burst} of {keys} keys");
        }
    }
}

#[test]
fn a_round_grows_only_with_the_deadlines_set_just_before_it() {
    const WRITES: usize = 1000;
    let mut engine = crate::tests::engine();
    engine.run("HSET other field v");
    engine.run(&hsetex(10 * EXPIRY_BUDGET));
    let hexpire = format!("HEXPIRE other 100 FIELDS 1001 field{}", " missing".repeat(1000));
    let rounds = [
        ("SET KEY v", WRITES, 0),
        ("SET KEY v EX 100", WRITES, WRITES),
        ("SET KEY v", WRITES, 0),
        (&hexpire, 1, 2),
    ];
    for (round, (write, times, deadlines)) in rounds.into_iter().enumerate() {
        write_keys(&mut engine, round, times, write);
        engine.take_log();
        one_round(&mut engine);
        let removed = engine.take_log().len();
        let most = EXPIRY_BUDGET + deadlines * STEPS_PER_DEADLINE;
        assert!((most / 2..=most).contains(&removed), "{removed} in round {round}");
    }
}

#[test]
fn a_round_pays_for_what_it_makes_a_snapshot_save() {
    const KEYS: usize = 10;
    // More than a round's worth of bytes, even when compressed.
    let mut rng = fastrand::Rng::with_seed(1);
    let value: String = (0..1 << 20).map(|_| rng.digit(36)).collect();
    for write in ["SET KEY VALUE PX 1", "HSETEX KEY PX 1 FIELDS 1 f VALUE"] {
        let mut engine = crate::tests::engine();
        write_keys(&mut engine, 0, KEYS, &write.replace("VALUE", &value));
        engine.with_context(|ctx| {
            let sink = SnapshotSink::new(Encoding::RDB, ctx.settings(), drop);
            ctx.global().begin_snapshot(&sink)
        });
        for left in (0..KEYS).rev() {
            one_round(&mut engine);
            assert_eq!(engine.run("DBSIZE"), format!(":{left}"), "{write}");
        }
    }
}

#[test]
fn expiries_are_propagated_as_absolute_times_and_removals_as_deletions() {
    let mut engine = crate::tests::engine();
    engine.run("MSET met 1 unmet 1 past 1");
    engine.take_log();
    for line in ["EXPIRE met 2", "PEXPIRE unmet 2000", "EXPIRE past -1", "EXPIRE missing 1"] {
        engine.run(line);
    }
    assert_eq!(engine.take_log(), ["PEXPIREAT met 1002000", "PEXPIREAT unmet 1002000", "DEL past"]);

    engine.now += 2000;
    engine.cron();
    assert_eq!(engine.run("PTTL met"), ":0", "a key lives through its last millisecond");
    engine.now += 1;
    assert_eq!(engine.run("GET met"), "$-1");
    assert_eq!((engine.take_log(), engine.run("DBSIZE")), (vec!["DEL met".into()], ":1".into()));
    engine.cron();
    assert_eq!((engine.take_log(), engine.run("DBSIZE")), (vec!["DEL unmet".into()], ":0".into()));
}
