//! The commands on one shard. `tests/interop/test_time_series.py` has the rest.

mod model;
mod stored;

use slotwise_engine::testing::TestEngine;

fn engine_after(lines: &[&str]) -> TestEngine {
    let mut engine = TestEngine::new(slotwise_commands::FAMILIES, &[&crate::MODULE]);
    for line in lines {
        let reply = engine.run(line);
        assert!(!reply.contains("-ERR"), "{line}: {reply}");
    }
    engine
}

/// A range's reply as `time=value,value time=value`.
fn rows(engine: &mut TestEngine, line: &str) -> String {
    let reply = engine.run(line);
    assert!(reply.starts_with('*'), "{line}: {reply}");
    let rows = reply.split(" :").skip(1).map(|row| {
        let values: Vec<_> = row.split(' ').filter_map(|word| word.strip_prefix('+')).collect();
        format!("{}={}", row.split(' ').next().unwrap(), values.join(","))
    });
    rows.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_clock_is_logged_as_a_number_and_only_changes_are_logged() {
    let mut engine = engine_after(&["TS.CREATE b DUPLICATE_POLICY LAST IGNORE 5 5"]);
    engine.take_log();
    for (line, logged) in [
        (
            "TS.ADD a * 1.5 LABELS x *",
            "TS.CREATE a RETENTION 0 ENCODING compressed CHUNK_SIZE 4096 DUPLICATE_POLICY block \
             IGNORE 0 0e0 LABELS x *;TS.ADD a 1000001 1.5",
        ),
        ("TS.MADD a * 2 b 7 1 c * 3", "TS.MADD a 1000002 2 b 7 1"),
        ("TS.INCRBY a 2", "TS.INCRBY a 2 TIMESTAMP 1000003"),
        ("TS.DECRBY a 1 TIMESTAMP *", "TS.DECRBY a 1 TIMESTAMP 1000004"),
        ("TS.DEL a 0 1000001", "TS.DEL a 0 1000001"),
        ("TS.ADD b 8 2", ""),
        ("TS.MADD c * 1", ""),
        ("TS.ADD a 1000002 9", ""),
        ("TS.ADD retention 5 1", "TS.ADD retention 5 1"),
    ] {
        engine.now += 1;
        engine.run(line);
        assert_eq!(engine.take_log().join(";"), logged);
    }
    assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "1000002=2 1000003=4 1000004=3");
    assert_eq!(engine.run("TS.DECRBY a 1 TIMESTAMP 1000005 TIMESTAMP *"), ":1000005");
}

#[test]
fn the_setting_for_duplicates_is_logged_where_it_has_a_say() {
    let with_policy = |policy: &str| {
        let mut engine = engine_after(&[
            "CONFIG SET ts-compaction-policy sum:10m:0",
            &format!("CONFIG SET ts-duplicate-policy {policy}"),
        ]);
        // Its compaction has no policy of its own.
        engine.run("TS.ADD a 1 1");
        engine.run("TS.ALTER a_SUM_10 IGNORE 5 9");
        engine.take_log();
        engine
    };
    let (mut primary, mut log) = (with_policy("sum"), Vec::new());
    for (line, logged) in [
        ("TS.ADD a_SUM_10 10 1", "TS.ADD a_SUM_10 10 1"),
        ("TS.ADD a_SUM_10 10 2", "TS.ADD a_SUM_10 10 2 ON_DUPLICATE sum"),
        ("TS.ADD a_SUM_10 15 2", "TS.ADD a_SUM_10 15 2 ON_DUPLICATE sum"),
        ("TS.ADD a_SUM_10 15 7 ON_DUPLICATE MAX", "TS.ADD a_SUM_10 15 7 ON_DUPLICATE MAX"),
        ("TS.MADD a_SUM_10 21 1 a 2 1", "TS.MADD a_SUM_10 21 1 a 2 1"),
        (
            "TS.MADD a_SUM_10 30 1 none 1 1 a_SUM_10 30 4",
            "TS.MADD a_SUM_10 30 1;TS.ADD a_SUM_10 30 4 ON_DUPLICATE sum",
        ),
    ] {
        primary.run(line);
        let commands = primary.take_log();
        assert_eq!(commands.join(";"), logged);
        log.extend(commands);
    }
    for policy in ["sum", "block", "last"] {
        let mut replica = with_policy(policy);
        log.iter().for_each(|line| replica.replay(line));
        assert_eq!(rows(&mut replica, "TS.RANGE a_SUM_10 - +"), "10=3 15=7 21=1 30=5", "{policy}");
    }
}

#[test]
fn a_log_of_0_1_0_leaves_a_compaction_all_its_samples() {
    let mut engine = engine_after(&[]);
    engine.with_context(|ctx| ctx.global().change_status(|it| it.is_loading_legacy_log = true));
    for line in [
        "TS.CREATE a",
        "TS.ADD b 10 7 DUPLICATE_POLICY LAST IGNORE 100 100",
        "TS.CREATERULE a b AGGREGATION sum 10",
        "TS.MADD a 31 1 a 41 2 a 51 3 a 61 4",
        "TS.DEL a 0 39",
    ] {
        engine.replay(line);
    }
    assert_eq!(rows(&mut engine, "TS.RANGE b - +"), "10=7 40=2 50=3");
}

#[test]
fn expired_samples_linger_in_their_chunk() {
    let mut engine = engine_after(&["TS.ADD a 1 1 RETENTION 10", "TS.MADD a 5 2 a 12 3 a 15 4"]);
    assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "5=2 12=3 15=4");
    assert!(engine.run("TS.INFO a").contains("totalSamples :3"));
    assert_eq!(engine.run("TS.ADD a 4 0"), "-ERR TSDB: Timestamp is older than retention");
    assert_eq!(engine.run("TS.DEL a 12 +"), ":2");
    assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "1=1 5=2");
    engine.run("TS.ADD a 16 5");
    assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "16=5");
    engine.run("TS.ALTER a RETENTION 0");
    assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "1=1 5=2 16=5");
}

#[test]
fn values_are_spelled_as_in_redis() {
    let mut engine = engine_after(&[]);
    for (time, (given, shown)) in (1..).zip([
        ("0.1", "1E-1"),
        ("-0.00123", "-1.23E-3"),
        ("1.5e-7", "1.5E-7"),
        ("-0", "-0"),
        ("1E+3", "1000"),
        ("1125899906842624.25", "1125899906842624.2"),
        ("9999999999999998", "9999999999999998"),
        ("1e16", "1E16"),
        ("12345678901234567", "12345678901234568"),
        ("123456789012345678", "1.2345678901234568E17"),
        ("-NAN", "NaN"),
    ]) {
        engine.run(&format!("TS.ADD a {time} {given}"));
        assert_eq!(engine.run("TS.GET a"), format!("*2 :{time} +{shown}"));
    }
    for word in ["+1", ".5", "5.", "5.e1", "01", "-", "1e", "0x10", "1e999", "inf"] {
        assert_eq!(engine.run(&format!("TS.ADD a 99 {word}")), "-ERR TSDB: invalid value");
    }
}

/// Redis 8.8 has these wrong.
#[test]
fn direction_and_gaps_do_not_change_first_and_last() {
    let mut engine = engine_after(&["TS.ADD a 1 1", "TS.MADD a 2 2 a 31 3 a 32 4"]);
    let query = "a 0 + AGGREGATION first,last 10 EMPTY";
    assert_eq!(
        rows(&mut engine, &format!("TS.REVRANGE {query}")),
        "30=3,4 20=NaN,2 10=NaN,2 0=1,2"
    );
    assert_eq!(rows(&mut engine, "TS.RANGE a 10 29 AGGREGATION last 10 EMPTY"), "10=2 20=2");
}

#[test]
fn a_late_bucket_can_be_the_last_of_a_compaction() {
    let mut engine = engine_after(&[
        "TS.CREATE a",
        "TS.CREATE b",
        "TS.CREATERULE a b AGGREGATION sum 10",
        "TS.MADD a 1 1 a 41 2 a 25 3",
    ]);
    assert_eq!(engine.run("TS.GET b"), "*2 :20 +3");
}

#[test]
fn retention_frees_chunks() {
    let mut engine = engine_after(&["TS.CREATE a RETENTION 10 CHUNK_SIZE 128 UNCOMPRESSED"]);
    (0..500).for_each(|time| _ = engine.run(&format!("TS.ADD a {time} 1")));
    assert!(engine.run("TS.INFO a").contains("chunkCount :3"));
}

#[test]
fn a_bucket_may_outlast_the_retention_of_its_source() {
    let mut engine = engine_after(&[
        "TS.ADD a 0 1000 RETENTION 5",
        "TS.CREATE sums",
        "TS.CREATERULE a sums AGGREGATION sum 100",
    ]);
    (1..=110).for_each(|time| _ = engine.run(&format!("TS.ADD a {time} 1")));
    assert_eq!(rows(&mut engine, "TS.RANGE sums - + LATEST"), "0=99 100=11");
    assert!(engine.run("TS.DEL a 108 109").contains("beyond the series retention"));
    engine.run("DEL sums");
    assert_eq!(engine.run("TS.DEL a 108 109"), ":2");
}

#[test]
fn a_weighted_average_follows_the_line_between_samples() {
    let mut engine = engine_after(&["TS.ADD a 5 0", "TS.MADD a 15 10 a 18 nan a 45 40"]);
    let all = "TS.RANGE a - + AGGREGATION twa,last,countnan 10 EMPTY";
    let expected = "0=2.5,0,0 10=10,10,1 20=20,10,0 30=30,10,0 40=37.5,40,0";
    assert_eq!(rows(&mut engine, all), expected);
    assert_eq!(rows(&mut engine, "TS.RANGE a 12 24 AGGREGATION twa 10 EMPTY"), "10=11 20=17");
}

#[test]
fn empty_buckets_are_bounded() {
    let max = i64::MAX;
    let mut engine = engine_after(&["TS.ADD a 0 1 LABELS x y", &format!("TS.ADD a {max} 2")]);
    let grouped = "FILTER x=y GROUPBY x REDUCE sum";
    for (query, rest) in [("RANGE a", ""), ("REVRANGE a", ""), ("MRANGE", grouped)] {
        let reply = engine.run(&format!("TS.{query} - + AGGREGATION twa 1 EMPTY {rest}"));
        assert!(reply.starts_with("-ERR TSDB: EMPTY would report more than"), "{reply}");
    }
    assert_eq!(rows(&mut engine, "TS.RANGE a - + AGGREGATION sum 1 EMPTY COUNT 2"), "0=1 1=0");
}

#[test]
fn extreme_times_and_durations_overflow_nothing() {
    const EDGES: [i64; 6] = [0, 1, 2, i64::MAX / 2 + 1, i64::MAX - 1, i64::MAX];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut edge = || EDGES[rng.usize(..EDGES.len())];
    for round in 0..300 {
        let (duration, align) = (edge().max(1), edge());
        let mut engine = engine_after(&[
            &format!("TS.CREATE a DUPLICATE_POLICY LAST IGNORE {} 0 RETENTION {}", edge(), edge()),
            "TS.CREATE b",
            &format!("TS.CREATERULE a b AGGREGATION twa {duration} {align}"),
        ]);
        (0..4).for_each(|value| _ = engine.run(&format!("TS.ADD a {} {value}e307", edge())));
        let (from, to, name) = (edge(), edge(), ["RANGE", "REVRANGE"][round % 2]);
        for key in ["a", "b"] {
            let options =
                format!("ALIGN {align} AGGREGATION twa {duration} BUCKETTIMESTAMP + EMPTY");
            let found =
                rows(&mut engine, &format!("TS.{name} {key} {from} {to} LATEST COUNT 3 {options}"));
            assert!(found.split_whitespace().all(|row| !row.starts_with('-')), "{found}");
        }
        engine.run(&format!("TS.DEL a {from} {to}"));
    }
}

#[test]
fn bad_arguments_are_refused_and_change_nothing() {
    let mut engine = engine_after(&[
        "TS.ADD a 5 nan",
        "TS.CREATE b",
        "TS.CREATE c",
        "TS.CREATERULE a b AGGREGATION max 5",
        "SET text 1",
    ]);
    engine.take_log();
    for (line, error) in [
        ("TS.CREATE text", "key already exists"),
        ("TS.CREATE n RETENTION -1", "Couldn't parse RETENTION"),
        ("TS.CREATE n CHUNK_SIZE 50", "multiple of 8"),
        ("TS.CREATE n ENCODING zip", "unknown ENCODING"),
        ("TS.CREATE n IGNORE 1 -1", "cannot be negative"),
        ("TS.CREATE n DUPLICATE_POLICY", "parse DUPLICATE_POLICY"),
        ("TS.CREATE n LABELS x 1,2", "Couldn't parse LABELS"),
        ("TS.ADD n 1 1 LABELS x (", "Couldn't parse LABELS"),
        ("TS.ALTER a RETENTION 1 LABELS x (", "Couldn't parse LABELS"),
        ("TS.ALTER n", "does not exist"),
        ("TS.ALTER a ENCODING zip", "unknown ENCODING"),
        ("TS.ADD n -1 1", "nonnegative"),
        ("TS.ADD n 1 inf", "invalid value"),
        ("TS.ADD text 1 1", "not a TSDB key"),
        ("TS.ADD a 5 1", "BLOCK"),
        ("TS.ADD a 5 1 ON_DUPLICATE SUM", "NaN"),
        ("TS.MADD a 1 1 a", "wrong number"),
        ("TS.INCRBY n nan", "invalid increase"),
        ("TS.INCRBY n 1 TIMESTAMP", "invalid timestamp"),
        ("TS.INCRBY a 1 TIMESTAMP 4", "equal to or higher"),
        ("TS.INCRBY a 1", "NaN"),
        ("TS.GET text", "WRONGTYPE"),
        ("TS.RANGE a + -", "wrong fromTimestamp"),
        ("TS.RANGE a - + COUNT 0", "Invalid COUNT"),
        ("TS.RANGE a - + ALIGN 1", "only be used with AGGREGATION"),
        ("TS.RANGE a - + ALIGN - AGGREGATION max 1", "explicit start"),
        ("TS.RANGE a - + AGGREGATION max, 1", "Empty aggregation"),
        ("TS.RANGE a - + AGGREGATION max 0", "greater than zero"),
        ("TS.RANGE a - + FILTER_BY_TS", "FILTER_BY_TS"),
        ("TS.RANGE a - + FILTER_BY_VALUE nan 1", "MIN"),
        ("TS.MRANGE - + WITHLABELS", "missing FILTER"),
        ("TS.MRANGE - + FILTER x=1 GROUPBY x REDUCE twa", "Invalid reducer"),
        ("TS.MRANGE - + AGGREGATION min,max 1 FILTER x=1 GROUPBY x REDUCE sum", "multiple"),
        ("TS.MGET WITHLABELS SELECTED_LABELS x FILTER x=1", "together"),
        ("TS.QUERYINDEX x!=1 y=", "at least one matcher"),
        ("TS.QUERYINDEX x=(1,", "failed parsing"),
        ("TS.CREATERULE c c AGGREGATION max 5", "should be different"),
        ("TS.CREATERULE c n AGGREGATION max 5", "does not exist"),
        ("TS.CREATERULE b c AGGREGATION max 5", "already has a source rule"),
        ("TS.CREATERULE c a AGGREGATION max 5", "already has a dst rule"),
        ("TS.CREATERULE c b AGGREGATION max 5", "already has a src rule"),
        ("TS.DELETERULE a c", "rule does not exist"),
    ] {
        let reply = engine.run(line);
        assert!(reply.starts_with('-') && reply.contains(error), "{line}: {reply}");
    }
    assert_eq!((engine.take_log(), engine.run("DBSIZE")), (vec![], ":4".into()));
}
