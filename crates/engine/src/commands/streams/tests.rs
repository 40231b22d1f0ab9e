//! What replies cannot show: the write log, and the passing of time.

use crate::testing::TestEngine;

/// A stream `s` of entries 1 to 5, and a group `g` that has read none.
fn engine_with_group() -> TestEngine {
    let mut engine = TestEngine::new();
    (1..=5).for_each(|id| _ = engine.run(&format!("XADD s {id} n {id}")));
    engine.run("XGROUP CREATE s g 0");
    engine.take_log();
    engine
}

#[track_caller]
fn assert_logs(engine: &mut TestEngine, command: &str, expected: &[&str]) {
    let reply = engine.run(command);
    assert!(!reply.starts_with('-'), "{reply}");
    assert_eq!(engine.take_log(), expected);
}

#[test]
fn additions_are_logged_with_their_id_and_what_trimming_left() {
    let engine = &mut engine_with_group();
    assert_logs(engine, "XADD s MAXLEN ~ 1 * a b", &["XADD s 1000000-0 a b"]);
    assert_logs(
        engine,
        "XADD s IDMP p i MINID 3 * a b",
        &["XADD s 1000000-1 a b", "XIDMPRECORD s p i 1000000-1", "XTRIM s MAXLEN 5 KEEPREF"],
    );
    assert_logs(engine, "XADD s IDMP p i * a b", &[]);
    engine.run("XGROUP SETID s g 4");
    engine.take_log();
    assert_logs(engine, "XTRIM s MAXLEN ~ 0 ACKED", &["XTRIM s MINID 4-1 ACKED"]);
    assert_logs(engine, "XTRIM s MAXLEN ~ 0 LIMIT 9", &["XTRIM s MAXLEN 0 KEEPREF"]);
}

#[test]
fn deliveries_are_logged_as_forced_claims() {
    let engine = &mut engine_with_group();
    assert_logs(
        engine,
        "XREADGROUP GROUP g ann COUNT 2 STREAMS s >",
        &[
            "XGROUP CREATECONSUMER s g ann",
            "XCLAIM s g ann 0 1-0 2-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID",
            "XGROUP SETID s g 2-0 ENTRIESREAD 2",
        ],
    );
    assert_logs(
        engine,
        "XREADGROUP GROUP g ann NOACK STREAMS s >",
        &["XGROUP SETID s g 5-0 ENTRIESREAD 5"],
    );
    assert_logs(engine, "XREADGROUP GROUP g ann STREAMS s >", &[]);
    assert_logs(
        engine,
        "XCLAIM s g ann 0 2 IDLE 7",
        &["XCLAIM s g ann 0 2-0 TIME 999993 RETRYCOUNT 2 FORCE JUSTID"],
    );
    assert_logs(engine, "XDEL s 1", &["XDEL s 1"]);
    assert_logs(engine, "XAUTOCLAIM s g ann 8 -", &["XACK s g 1-0"]);
}

#[test]
fn replaying_the_log_later_gives_the_same_stream() {
    let templates = [
        "XADD s * n #",
        "XADD s * n #",
        "XADD s IDMP p # MAXLEN ~ 2# * n #",
        "XTRIM s MAXLEN # ACKED",
        "XTRIM s MAXLEN 1# DELREF",
        "XDELEX s DELREF IDS 2 @ @",
        "XDEL s @",
        "XREADGROUP GROUP g c# COUNT 2 CLAIM 2# STREAMS s >",
        "XREADGROUP GROUP g c# STREAMS s 0",
        "XCLAIM s g c# # @ @ IDLE # FORCE LASTID @",
        "XAUTOCLAIM s g c# 1# @ COUNT 2",
        "XNACK s g SILENT IDS 2 @ @",
        "XACKDEL s g ACKED IDS 2 @ @",
        "XACK s g @ @ @",
    ];
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut original, mut replica) = (engine_with_group(), engine_with_group());
        for _ in 0..300 {
            original.now += 1;
            let template = templates[rng.usize(..templates.len())];
            let fill = |letter| match letter {
                '#' => rng.u8(..10).to_string(),
                '@' => (original.now - rng.u64(..30)).to_string(),
                _ => String::from(letter),
            };
            let command: String = template.chars().map(fill).collect();
            assert!(!original.run(&command).starts_with('-'), "{command}");
        }
        original.now += 50;
        replica.now = original.now;
        for command in original.take_log() {
            assert!(!replica.run(&command).starts_with('-'), "{command}");
        }
        for view in [
            "XRANGE s - +",
            "XINFO GROUPS s",
            "XPENDING s g - + 999",
            "XREADGROUP GROUP g z CLAIM 0 STREAMS s >",
        ] {
            assert_eq!(replica.run(view), original.run(view), "seed {seed}");
        }
    }
}

#[test]
fn tokens_expire_in_the_background() {
    let mut engine = TestEngine::new();
    let first = engine.run("XADD s IDMP p i * a b");
    engine.now += 99_999;
    engine.upkeep();
    assert_eq!(engine.run("XADD s IDMP p i * a b"), first);
    engine.now += 2;
    engine.upkeep();
    assert!(engine.run("XINFO STREAM s").contains("pids-tracked :0 $12 iids-tracked :0"));
    assert_eq!(engine.run("XADD s IDMP p i * a b"), "$9 1100001-0");
}

#[test]
fn only_a_read_with_block_holds_up_its_pipeline() {
    let commands = crate::CommandTable::new([&super::FAMILY]);
    for (line, may_block) in [
        ("XREAD STREAMS s $", false),
        ("XREAD block 0 STREAMS s $", true),
        ("XREADGROUP GROUP g c COUNT 1 STREAMS s >", false),
        ("XREADGROUP GROUP g c BLOCK 0 STREAMS s >", true),
    ] {
        let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        let command = commands.get(args[0]).unwrap();
        assert_eq!(command.may_block(&args), may_block, "{line}");
    }
}
