//! What replies cannot show: what is propagated, and the passing of time.

use slotwise_engine::testing::TestEngine;

/// A stream `s` of entries 1 to 5, and a group `g` that has read none.
fn engine_with_group() -> TestEngine {
    let mut engine = crate::tests::engine();
    (1..=5).for_each(|id| _ = engine.run(&format!("XADD s {id} n {id}")));
    engine.run("XGROUP CREATE s g 0");
    engine.take_log();
    engine
}

#[track_caller]
fn assert_propagates(engine: &mut TestEngine, command: &str, expected: &[&str]) {
    let reply = engine.run(command);
    assert!(!reply.starts_with('-'), "{reply}");
    assert_eq!(engine.take_log(), expected);
}

#[test]
fn additions_are_propagated_with_their_id_and_what_trimming_left() {
    let engine = &mut engine_with_group();
    assert_propagates(engine, "XADD s MAXLEN ~ 1 * a b", &["XADD s 1000000-0 a b"]);
    assert_propagates(
        engine,
        "XADD s IDMP p i MINID 3 * a b",
        &["XADD s 1000000-1 a b", "XIDMPRECORD s p i 1000000-1", "XTRIM s MAXLEN 5 KEEPREF"],
    );
    assert_propagates(engine, "XADD s IDMP p i * a b", &[]);
    engine.run("XGROUP SETID s g 4");
    engine.take_log();
    assert_propagates(engine, "XTRIM s MAXLEN ~ 0 ACKED", &["XTRIM s MINID 4-1 ACKED"]);
    assert_propagates(engine, "XTRIM s MAXLEN ~ 0 LIMIT 9", &["XTRIM s MAXLEN 0 KEEPREF"]);
}

#[test]
fn deliveries_are_propagated_as_forced_claims() {
    let engine = &mut engine_with_group();
    assert_propagates(
        engine,
        "XREADGROUP GROUP g ann COUNT 2 STREAMS s >",
        &[
            "XGROUP CREATECONSUMER s g ann",
            "XCLAIM s g ann 0 1-0 2-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID",
            "XGROUP SETID s g 2-0 ENTRIESREAD 2",
        ],
    );
    assert_propagates(
        engine,
        "XREADGROUP GROUP g ann NOACK STREAMS s >",
        &["XGROUP SETID s g 5-0 ENTRIESREAD 5"],
    );
    assert_propagates(engine, "XREADGROUP GROUP g ann STREAMS s >", &[]);
    assert_propagates(
        engine,
        "XCLAIM s g ann 0 2 IDLE 7",
        &["XCLAIM s g ann 0 2-0 TIME 999993 RETRYCOUNT 2 FORCE JUSTID"],
    );
    assert_propagates(engine, "XDEL s 1", &["XDEL s 1"]);
    assert_propagates(engine, "XAUTOCLAIM s g ann 8 -", &["XACK s g 1-0"]);
}

/// All of XINFO STREAM FULL but what no AOF has: where blocks end, when consumers last called, and
/// how many additions were refused as duplicates.
fn propagated_state(engine: &mut TestEngine) -> String {
    const UNLOGGED: [&str; 5] =
        ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time", "iids-duplicates"];
    let info = engine.run("XINFO STREAM s FULL COUNT 0");
    let words: Vec<_> = info.split(' ').collect();
    let propagated = words.windows(2).filter(|pair| !UNLOGGED.contains(&pair[0]));
    propagated.map(|pair| pair[1]).collect::<Vec<_>>().join(" ")
}

#[test]
fn replaying_the_aof_at_another_time_gives_the_same_stream() {
    // `#` is a digit, `%` a group, and `@` an ID of about now.
    let templates = [
        "XADD s * n #",
        "XADD s * n #",
        "XADD s IDMP p# # MAXLEN ~ 2# * n #",
        "XADD s IDMPAUTO p MINID @ ACKED * n #",
        "XCFGSET s IDMP-DURATION 1 IDMP-MAXSIZE #",
        "XSETID s @ ENTRIESADDED ##",
        "XSETID s @ MAXDELETEDID @",
        "XTRIM s MAXLEN # ACKED",
        "XTRIM s MAXLEN 1# DELREF",
        "XTRIM s MINID @",
        "XDELEX s DELREF IDS 2 @ @",
        "XDELEX s ACKED IDS 2 @ @",
        "XDEL s @",
        "XGROUP CREATE s % @ ENTRIESREAD ###",
        "XGROUP SETID s % @ ENTRIESREAD ##",
        "XGROUP SETID s % $",
        "XGROUP DESTROY s h",
        "XGROUP CREATECONSUMER s % c#",
        "XGROUP DELCONSUMER s % c#",
        "XREADGROUP GROUP % c# COUNT 2 CLAIM 2# STREAMS s >",
        "XREADGROUP GROUP % c# COUNT # STREAMS s >",
        "XREADGROUP GROUP % c# NOACK STREAMS s >",
        "XREADGROUP GROUP % c# STREAMS s 0",
        "XCLAIM s % c# # @ @ IDLE # FORCE LASTID @",
        "XCLAIM s % c# 0 @ @ TIME 9999999 RETRYCOUNT # JUSTID",
        "XAUTOCLAIM s % c# 1# @ COUNT 2",
        "XNACK s % SILENT IDS 2 @ @",
        "XNACK s % FATAL IDS 2 @ @ FORCE",
        "XACKDEL s % ACKED IDS 2 @ @",
        "XACKDEL s % DELREF IDS 2 @ @",
        "XACK s % @ @ @",
    ];
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut primary, mut replica) = (engine_with_group(), engine_with_group());
        // The replica's clock is behind, or the AOF is read a while later.
        let lag = [-70, 0, 50][seed as usize % 3];
        for _ in 0..30 {
            for _ in 0..10 {
                primary.now += if rng.u8(..100) == 0 { 1000 } else { 1 };
                let template = templates[rng.usize(..templates.len())];
                let fill = |letter| match letter {
                    '#' => rng.u8(1..10).to_string(),
                    '%' => String::from(rng.char('g'..='h')),
                    '@' => (primary.now - rng.u64(..20)).to_string(),
                    _ => String::from(letter),
                };
                let command: String = template.chars().map(fill).collect();
                let reply = primary.run(&command);
                assert!(!reply.starts_with("-ERR syntax"), "{command}");
            }
            replica.now = primary.now.saturating_add_signed(lag);
            primary.take_log().iter().for_each(|command| replica.replay(command));
            primary.now = primary.now.max(replica.now);
            replica.now = primary.now;
            assert_eq!(
                propagated_state(&mut replica),
                propagated_state(&mut primary),
                "seed {seed}"
            );
        }
        let claim_all = "XREADGROUP GROUP g z CLAIM 0 STREAMS s >";
        assert_eq!(replica.run(claim_all), primary.run(claim_all), "seed {seed}");
    }
}

#[test]
fn a_replayed_token_lasts_no_longer_than_its_window() {
    for (delay, expected) in [(99_999, "$9 1000000-0"), (100_000, "$9 1100000-0")] {
        let (mut primary, mut successor) = (crate::tests::engine(), crate::tests::engine());
        primary.run("XADD s IDMP p i * a b");
        successor.now += delay;
        primary.take_log().iter().for_each(|command| successor.replay(command));
        assert_eq!(successor.run("XADD s IDMP p i * a b"), expected);
    }
}

#[test]
fn a_replica_forgets_producers_that_have_fallen_silent() {
    let (mut primary, mut replica) = (crate::tests::engine(), crate::tests::engine());
    for producer in 0..200 {
        primary.now += 100_000;
        replica.now = primary.now;
        primary.run(&format!("XADD s IDMP p{producer} i MAXLEN 0 * a b"));
        primary.take_log().iter().for_each(|command| replica.replay(command));
    }
    assert!(replica.run("MEMORY USAGE s")[1..].parse::<usize>().unwrap() < 2000);
}

#[test]
fn tokens_expire_in_the_background() {
    let mut engine = crate::tests::engine();
    let first = engine.run("XADD s IDMP p i * a b");
    engine.now += 99_999;
    engine.cron();
    assert_eq!(engine.run("XADD s IDMP p i * a b"), first);
    let held = engine.run("MEMORY USAGE s");
    engine.now += 2;
    engine.cron();
    assert_ne!(engine.run("MEMORY USAGE s"), held);
    assert!(engine.run("XINFO STREAM s").contains("pids-tracked :0 $12 iids-tracked :0"));
    assert_eq!(engine.run("XADD s IDMP p i * a b"), "$9 1100001-0");
}

#[test]
fn only_a_read_with_block_holds_up_its_pipeline() {
    let commands = slotwise_engine::CommandTable::new([&super::FAMILY]);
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
