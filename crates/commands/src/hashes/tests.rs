use slotwise_engine::testing::TestEngine;

/// An engine whose hash `h` has `count` fields that last until 1,000,010, and one that stays.
fn with_expiring_fields(count: usize) -> TestEngine {
    let mut engine = crate::tests::engine();
    let pairs: String = (0..count).map(|index| format!(" f{index} 1")).collect();
    engine.run(&format!("HSETEX h PX 10 FIELDS {count}{pairs}"));
    engine.run("HSET h stays 1");
    engine.take_log();
    engine
}

#[test]
fn writes_are_propagated_in_a_form_that_needs_no_clock() {
    for (command, log) in [
        ("HEXPIRE h 5 NX FIELDS 3 f0 stays nope", &["HPEXPIREAT h 1005000 FIELDS 1 stays"][..]),
        ("HEXPIRE h 5 NX FIELDS 1 f0", &[]),
        ("HPEXPIREAT h 1000000 FIELDS 2 f0 nope", &["HDEL h f0"]),
        ("HPERSIST h FIELDS 2 f0 stays", &["HPERSIST h FIELDS 1 f0"]),
        ("HGETEX h FIELDS 1 f0", &[]),
        ("HGETEX h FIELDS 1 f0 PX 7", &["HPEXPIREAT h 1000007 FIELDS 1 f0"]),
        ("HGETEX h PERSIST FIELDS 1 f0", &["HPERSIST h FIELDS 1 f0"]),
        ("HGETDEL h FIELDS 2 f0 stays", &["HDEL h f0 stays"]),
        ("HSETEX h FXX EX 1 FIELDS 1 f0 2", &["HSETEX h PXAT 1001000 FIELDS 1 f0 2"]),
        ("HSETEX h KEEPTTL FIELDS 1 f0 2", &["HSETEX h KEEPTTL FIELDS 1 f0 2"]),
        ("HSETEX h EX 0 FIELDS 2 f0 2 new 3", &["HDEL h f0", "HDEL h new"]),
        ("HSETEX h FNX FIELDS 1 f0 2", &[]),
        ("HINCRBYFLOAT h f0 0.5", &["HSETEX h KEEPTTL FIELDS 1 f0 1.5"]),
    ] {
        let mut engine = with_expiring_fields(1);
        engine.run(command);
        assert_eq!(engine.take_log(), log, "{command}");
    }
}

#[test]
fn a_field_lasts_through_the_millisecond_of_its_expiry() {
    let mut engine = with_expiring_fields(1);
    engine.now += 10;
    engine.cron();
    assert_eq!(engine.run("HGET h f0"), "$1 1");
    engine.now += 1;
    assert_eq!(engine.run("HGET h f0"), "$-1");
    assert_eq!(engine.take_log(), ["HDEL h f0"]);
}

#[test]
fn an_expiry_is_propagated_ahead_of_the_write_that_met_it() {
    let mut engine = with_expiring_fields(1);
    engine.now += 11;
    assert_eq!(engine.run("HINCRBY h f0 5"), ":5");
    assert_eq!(engine.take_log(), ["HDEL h f0", "HINCRBY h f0 5"]);
}

#[test]
fn no_command_meets_an_expired_field_however_many_are_due() {
    for count in [8, 5000] {
        for (command, reply) in [
            ("HMGET h f0 f1 f2 stays", "*4 $-1 $-1 $-1 $1 1"),
            ("HSET h f0 2 f1 2 f2 2", ":3"),
            ("HDEL h f0 f1 f2", ":0"),
            ("HEXPIRE h 10 FIELDS 3 f0 f1 f2", "*3 :-2 :-2 :-2"),
            ("HTTL h FIELDS 3 f0 f1 f2", "*3 :-2 :-2 :-2"),
            ("HSETEX h FNX FIELDS 3 f0 2 f1 2 f2 2", ":1"),
            ("HKEYS h", "*1 $5 stays"),
            ("HRANDFIELD h", "$5 stays"),
            ("HSCAN h 0 COUNT 100000 NOVALUES", "*2 $1 0 *1 $5 stays"),
        ] {
            let mut engine = with_expiring_fields(count);
            engine.now += 11;
            assert_eq!(engine.run(command), reply, "{command} on {count} fields");
        }
    }
}

#[test]
fn one_command_leaves_most_of_a_mass_expiry_to_the_background() {
    let mut engine = with_expiring_fields(10_000);
    engine.now += 11;
    assert_eq!(engine.run("HGET h stays"), "$1 1");
    let early = engine.take_log().len();
    assert!(early < 5000, "{early} fields were removed at once");
    engine.cron();
    assert_eq!(early + engine.take_log().len(), 10_000);
    assert_eq!(engine.run("HLEN h"), ":1");
}

#[test]
fn background_expiry_follows_a_deadline_that_moves() {
    for value in ["small".into(), "large".repeat(20)] {
        let mut engine = crate::tests::engine();
        engine.run(&format!("HSETEX h PX 100 FIELDS 2 a {value} b 2"));
        engine.run("HPEXPIRE h 10 FIELDS 1 a");
        engine.run("HPEXPIRE h 200 FIELDS 1 b");
        engine.take_log();
        for (wait, log) in [(11, &["HDEL h a"][..]), (100, &[]), (100, &["HDEL h b"])] {
            engine.now += wait;
            engine.cron();
            assert_eq!(engine.take_log(), log);
        }
        assert_eq!(engine.run("GET h"), "$-1", "the key goes with its last field");
    }
}

#[test]
fn too_many_repeated_picks_are_refused() {
    let mut engine = with_expiring_fields(1);
    assert!(
        engine
            .run("HRANDFIELD h -16777217 WITHVALUES")
            .starts_with("-ERR value is out of range, a negative")
    );
    assert_eq!(engine.run("HRANDFIELD nope -16777217"), "*0");
}
