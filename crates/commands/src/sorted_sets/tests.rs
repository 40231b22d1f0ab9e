//! What transcripts cannot show: what is propagated, and limits that Redis does not have.

use slotwise_engine::testing::TestEngine;

fn engine_with_jobs() -> TestEngine {
    let mut engine = crate::tests::engine();
    engine.run("ZADD jobs 1 a 2 b 3 c 4 d 5 e");
    engine.take_log();
    engine
}

#[test]
fn pops_from_several_keys_are_propagated_as_plain_pops() {
    let mut engine = engine_with_jobs();
    engine.run("BZPOPMIN none jobs 0");
    engine.run("BZPOPMAX jobs 0");
    engine.run("ZMPOP 2 none jobs MAX");
    engine.run("BZMPOP 0 2 none jobs MIN COUNT 9");
    assert_eq!(
        engine.take_log(),
        ["ZPOPMIN jobs 1", "ZPOPMAX jobs 1", "ZPOPMAX jobs 1", "ZPOPMIN jobs 2"]
    );
}

#[test]
fn other_writes_are_propagated_as_called() {
    let mut engine = engine_with_jobs();
    let writes = [
        "ZINCRBY jobs 0.1 a",
        "ZPOPMIN jobs",
        "ZUNIONSTORE copy 1 jobs",
        "ZRANGESTORE copy jobs 9 9",
        "GEOADD map 1 2 a",
        "GEORADIUS map 1 2 3 km STORE near",
        "ZREMRANGEBYRANK jobs 0 -1",
    ];
    for write in writes {
        engine.run(write);
    }
    assert_eq!(engine.take_log(), writes);
}

#[test]
fn writes_that_change_nothing_are_not_propagated() {
    let mut engine = engine_with_jobs();
    for (write, reply) in [
        ("ZADD jobs 1 a", ":0"),
        ("ZADD none XX 1 a", ":0"),
        ("ZINCRBY jobs 0 a", "$1 1"),
        ("ZREM jobs z", ":0"),
        ("ZPOPMIN jobs 0", "*0"),
        ("BZPOPMIN none 0", "*-1"),
        ("ZREMRANGEBYSCORE jobs 8 9", ":0"),
        ("ZINTERSTORE copy 2 jobs none", ":0"),
    ] {
        assert_eq!(engine.run(write), reply, "{write}");
    }
    assert_eq!(engine.take_log(), [""; 0]);
}

#[test]
fn an_endless_sample_is_refused() {
    let reply = engine_with_jobs().run("ZRANDMEMBER jobs -9223372036854775807");
    assert!(reply.contains("a negative count is limited"), "{reply}");
}
