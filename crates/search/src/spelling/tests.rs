use slotwise_engine::module::Moment;
use slotwise_engine::rdb::{load_module_state, recreate_module_states, save_module_states};
use slotwise_engine::testing::TestEngine;
use slotwise_resp::{Protocol, Reply};

fn engine() -> TestEngine {
    TestEngine::new(slotwise_commands::FAMILIES, &[&crate::MODULE])
}

/// The reply without the lengths of its strings.
fn run(engine: &mut TestEngine, line: &str) -> String {
    let reply = engine.run(line);
    Vec::from_iter(reply.split(' ').filter(|word| !word.starts_with('$') || *word == "$-1"))
        .join(" ")
}

#[test]
fn suggestions_rank_by_score_edits_and_length() {
    let engine = &mut engine();
    for line in ["Hello 4 PAYLOAD p", "help 1", "helicopter 3", "hall 9", "hel 1", "other 1"] {
        engine.run(&format!("FT.SUGADD s {line}"));
    }
    assert_eq!(run(engine, "FT.SUGGET s HEL"), "*4 hel Hello helicopter help");
    assert_eq!(run(engine, "FT.SUGGET s hel FUZZY"), "*5 hel Hello helicopter hall help");
    assert_eq!(run(engine, "FT.SUGGET s hel TRIM"), "*1 hel");
    assert_eq!(run(engine, "FT.SUGGET s Hello WITHSCORES"), "*2 Hello 2147483648");
    assert_eq!(run(engine, "FT.SUGGET s h MAX 1 WITHSCORES"), "*2 hall 4.5");
    assert_eq!(run(engine, "FT.SUGADD s Hello 20 INCR"), ":6");
    assert_eq!(run(engine, "FT.SUGGET s '' MAX 2 WITHPAYLOADS"), "*4 Hello p hall $-1");
    assert_eq!(run(engine, "FT.SUGGET none h"), "*0");
    assert_eq!(
        run(engine, "FT.SUGGET s h LEAST"),
        "-SEARCH_PARSE_ARGS Unrecognized argument: LEAST"
    );
}

#[test]
fn only_changes_to_suggestions_are_logged() {
    let engine = &mut engine();
    assert_eq!(engine.run("FT.SUGADD s word nan"), "-ERR invalid score");
    assert_eq!(engine.run("FT.SUGADD s word 0"), ":0");
    assert_eq!(engine.run("FT.SUGADD s word 1"), ":1");
    assert_eq!(engine.run("TYPE s"), "+trietype0");
    assert_eq!(engine.run("FT.SUGDEL s Word"), ":0");
    assert_eq!(engine.run("FT.SUGDEL s word"), ":1");
    assert_eq!(engine.run("EXISTS s"), ":0");
    assert_eq!(engine.take_log(), ["FT.SUGADD s word 1", "FT.SUGDEL s word"]);
    engine.run("FT.SUGADD s word inf");
    assert!(engine.run("FT.SUGADD s word -inf INCR").ends_with("not a number (NaN)"));
    engine.run("SET s text");
    assert!(engine.run("FT.SUGLEN s").starts_with("-WRONGTYPE"));
}

#[test]
fn a_copy_of_suggestions_is_logged_whole_since_redis_cannot_copy_them() {
    let engine = &mut engine();
    engine.run("FT.SUGADD s word 1");
    assert_eq!(engine.run("COPY s copy"), ":1");
    assert!(engine.take_log()[1].starts_with("RESTORE copy "));
}

#[test]
fn suggestions_are_stored_in_redis_form() {
    let engine = &mut engine();
    engine.run("FT.SUGADD s Ab 2 PAYLOAD p");
    let reply = engine.call(&[b"DUMP", b"s"], Protocol::Resp2);
    let dump =
        reply.splitn(2, |&byte| byte == b'\n').nth(1).unwrap().strip_suffix(b"\r\n").unwrap();
    let items = b"\x02\x01\x05\x03Ab\0\x04\0\0\0\0\0\0\0\x40\x05\x02p\0\x02\0\0";
    assert_eq!(&dump[10..dump.len() - 10], items);
    assert_eq!(engine.call(&[b"RESTORE", b"copy", b"0", dump], Protocol::Resp2), b"+OK\r\n");
    assert_eq!(run(engine, "FT.SUGGET copy ab WITHSCORES WITHPAYLOADS"), "*3 Ab 2 p");
}

#[test]
fn dictionaries_are_sets_that_a_flush_drops() {
    let engine = &mut engine();
    assert_eq!(engine.run("FT.DICTADD d b a B a"), ":3");
    assert_eq!(engine.run("FT.DICTDEL d a z"), ":1");
    assert_eq!(engine.run("FT.DICTDEL none a"), ":0");
    assert_eq!(run(engine, "FT.DICTDUMP d"), "*2 B b");
    assert_eq!(engine.take_log(), ["FT.DICTADD d b a B a", "FT.DICTDEL d a z"]);

    let (mut state, mut commands) = (Vec::new(), Reply::default());
    engine.with_context(|ctx| {
        save_module_states(ctx, Moment::AfterKeys, &mut state);
        recreate_module_states(ctx.server(), &mut commands);
    });
    assert_eq!(
        commands.as_bytes(),
        b"*4\r\n$10\r\nFT.DICTADD\r\n$1\r\nd\r\n$1\r\nb\r\n$1\r\nB\r\n"
    );
    engine.run("FLUSHALL");
    assert_eq!(engine.run("FT.DICTDUMP d"), "*0");
    engine.with_context(|ctx| load_module_state(ctx, &state[1..], 0).unwrap());
    assert_eq!(run(engine, "FT.DICTDUMP d"), "*2 B b");
}

#[test]
fn a_check_suggests_the_commonest_near_words() {
    let engine = &mut engine();
    engine.run("FT.CREATE i SCHEMA title TEXT body TEXT");
    engine.run("HSET 1 title 'word cord' body ward");
    engine.run("HSET 2 body ward");
    engine.run("FT.DICTADD d Wyrm wyrd");
    assert_eq!(
        run(engine, "FT.SPELLCHECK i 'word wyrd'"),
        "*1 *3 +TERM wyrd *2 *2 1 ward *2 0.5 word"
    );
    assert_eq!(
        run(engine, "FT.SPELLCHECK i @title:wyrd DISTANCE 2"),
        "*1 *3 +TERM wyrd *2 *2 0.5 cord *2 0.5 word"
    );
    assert_eq!(
        run(engine, "FT.SPELLCHECK i wyrn TERMS INCLUDE d"),
        "*1 *3 +TERM wyrn *2 *2 0 Wyrm *2 0 wyrd"
    );
    assert_eq!(run(engine, "FT.SPELLCHECK i 'wyrm zzz' TERMS EXCLUDE d"), "*1 *3 +TERM zzz *0");
    assert_eq!(run(engine, "FT.SPELLCHECK i x TERMS EXCLUDE none"), "-Dict does not exist: none");
    assert_eq!(
        engine.call(&[b"FT.SPELLCHECK", b"i", b"cort"], Protocol::Resp3),
        b"%1\r\n+results\r\n%1\r\n$4\r\ncort\r\n*1\r\n%1\r\n$4\r\ncord\r\n,0.5\r\n"
    );
}

#[test]
fn an_explanation_shows_what_words_stand_for() {
    let engine = &mut engine();
    engine.run("FT.CREATE i SCHEMA title TEXT plain TEXT NOSTEM");
    assert_eq!(
        engine.run("FT.EXPLAINCLI i Running LIMIT 0 10"),
        "*6 +UNION { +  running +  +run(expanded) +  run(expanded) +} +"
    );
    assert_eq!(engine.run("FT.EXPLAINCLI i @plain:running"), "*2 +@plain:running +");
    assert_eq!(run(engine, "FT.EXPLAIN i $p PARAMS 2 p running DIALECT 2 VERBATIM"), "running");
}
