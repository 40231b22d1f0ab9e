//! Entries that are delivered too often move to a dead-letter stream, here on another shard.

use slotwise_testing::{Client, Reply, Server, wait_until};

use crate::helpers::files::assert_error;
use crate::memory::usage::{number, servers};
use crate::start;

const RULE: &[&str] = &["--stream-dead-letter", "jobs*", "2", ":dead"];

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&Vec::from_iter(line.split(' ')))
}

/// Makes `jobs` a stream of three entries, which are pending for `ann` after so many deliveries.
fn prepare(client: &mut Client, deliveries: [u8; 3]) {
    run(client, "FLUSHALL");
    run(client, "XGROUP CREATE jobs g $ MKSTREAM");
    for (id, count) in (1..).zip(deliveries) {
        run(client, &format!("XADD jobs {id} task t{id}"));
        run(client, "XREADGROUP GROUP g ann STREAMS jobs >");
        run(client, &format!("XCLAIM jobs g ann 0 {id} RETRYCOUNT {count} JUSTID"));
    }
}

/// The names and values of each dead letter, with spaces between.
fn dead_letters(client: &mut Client) -> Vec<String> {
    let text =
        |entry: &Reply| Vec::from_iter(entry.items()[1].items().iter().map(Reply::text)).join(" ");
    run(client, "XRANGE jobs:dead - +").items().iter().map(text).collect()
}

fn letter(id: u8, deliveries: u8) -> String {
    let origin = format!("dead-letter-id {id}-0 dead-letter-group g dead-letter-consumer ann");
    format!("task t{id} {origin} dead-letter-deliveries {deliveries}")
}

fn pending(client: &mut Client) -> Vec<String> {
    let reply = run(client, "XPENDING jobs g - + 9");
    reply.items().iter().map(|it| it.items()[0].text().into()).collect()
}

#[test]
fn each_way_of_redelivering_moves_the_entry_instead_and_the_log_repeats_that() {
    let script = "return(redis.call('XAUTOCLAIM',KEYS[1],'g','bob',0,0))";
    let roaming = script.replace("KEYS[1]", "'jo'..'bs'");
    for (mut server, shards) in servers(&[RULE, &["--appendonly", "yes"]].concat()) {
        for command in [
            "XCLAIM jobs g bob 0 1 2 3",
            "XCLAIM jobs g bob 0 1 2 1 3 FORCE",
            "XAUTOCLAIM jobs g bob 0 0",
            "XREADGROUP GROUP g ann COUNT 1 STREAMS jobs 0",
            "XREADGROUP GROUP g bob COUNT 1 CLAIM 0 STREAMS jobs >",
            &format!("EVAL {script} 1 jobs"),
            &format!("EVAL {roaming} 0"),
        ] {
            let client = &mut server.client();
            prepare(client, [2, 3, 1]);
            let reply = run(client, command).to_string();
            assert!(
                reply.contains("t3") && !reply.contains("t1") && !reply.contains("t2"),
                "{reply}"
            );
            assert_eq!(dead_letters(client), [letter(1, 2), letter(2, 3)], "{command} at {shards}");
            assert_eq!(pending(client), ["3-0"]);
            assert_eq!(run(client, "XLEN jobs").integer(), 3);
        }
        let client = &mut server.client();
        assert_eq!(number(client, "stream_dead_letters"), 14);
        let before = run(client, "XRANGE jobs:dead - +");
        // A stricter rule shows that the replay itself moves nothing.
        server
            .restart(&["--appendonly", "yes", "--stream-dead-letter", "*", "1", ":dead"])
            .unwrap();
        let client = &mut server.client();
        assert_eq!(run(client, "XRANGE jobs:dead - +"), before);
        assert_eq!(pending(client), ["3-0"]);
    }
}

#[test]
fn a_fatal_release_moves_the_entry_at_once() {
    for (server, _) in servers(RULE) {
        let client = &mut server.client();
        prepare(client, [1, 1, 1]);
        run(client, "XDEL jobs 2");
        assert_eq!(run(client, "XNACK jobs g FAIL IDS 1 3").integer(), 1);
        assert_eq!(run(client, "XNACK jobs g FATAL IDS 4 1 2 9 1 FORCE").integer(), 2);
        assert_eq!(
            (dead_letters(client), pending(client)),
            (vec![letter(1, 1)], vec!["2-0".into(), "3-0".into()])
        );
    }
}

#[test]
fn what_delivers_nothing_moves_nothing() {
    let server = start(RULE);
    let client = &mut server.client();
    prepare(client, [2, 2, 2]);
    run(client, "XDEL jobs 3");
    for command in [
        "XCLAIM jobs g bob 0 1 JUSTID",
        "XAUTOCLAIM jobs g bob 0 0 COUNT 2 JUSTID",
        "XCLAIM jobs g bob 999999 1 2",
        "XAUTOCLAIM jobs g bob 999999 0 COUNT 1",
        "XREADGROUP GROUP g bob STREAMS jobs >",
        "XREADGROUP GROUP g cy STREAMS jobs 0",
    ] {
        assert!(!matches!(run(client, command), Reply::Error(_)), "{command}");
    }
    assert_eq!(run(client, "EXISTS jobs:dead").integer(), 0);
    assert_eq!(pending(client), ["1-0", "2-0"]);
}

#[test]
fn a_dead_letter_stream_matches_no_rule() {
    let server = start(RULE);
    let client = &mut server.client();
    prepare(client, [2, 1, 1]);
    run(client, "XCLAIM jobs g bob 0 1");
    run(client, "XGROUP CREATE jobs:dead g 0");
    run(client, "XREADGROUP GROUP g ann STREAMS jobs:dead >");
    for _ in 0..4 {
        assert!(
            run(client, "XREADGROUP GROUP g ann STREAMS jobs:dead 0").to_string().contains("t1")
        );
    }
    assert_eq!(run(client, "DBSIZE").integer(), 2);
}

#[test]
fn an_entry_is_delivered_as_ever_while_its_dead_letter_stream_cannot_take_it() {
    let server = start(RULE);
    let client = &mut server.client();
    for obstacle in
        ["SET jobs:dead x", "XADD jobs:dead 18446744073709551615-18446744073709551615 a b"]
    {
        prepare(client, [2, 1, 1]);
        run(client, obstacle);
        assert_eq!(run(client, "XCLAIM jobs g bob 0 1").items().len(), 1);
        assert_eq!(pending(client).len(), 3);
    }
    assert_eq!(number(client, "stream_dead_letter_errors"), 2);
    assert_eq!(number(client, "stream_dead_letters"), 0);
}

fn block(server: &Server, line: &str, blocked: usize) -> Client {
    let mut client = server.client();
    client.send(&Vec::from_iter(line.split(' ')));
    server.client().wait_for_blocked(blocked);
    client
}

#[test]
fn a_blocked_consumer_follows_a_rule_that_was_set_meanwhile_and_wakes_a_reader() {
    for (server, _) in servers(&[]) {
        let client = &mut server.client();
        prepare(client, [2, 2, 2]);
        let mut consumer =
            block(&server, "XREADGROUP GROUP g bob BLOCK 0 CLAIM 999999 STREAMS jobs >", 1);
        let mut reader = block(&server, "XREAD BLOCK 0 STREAMS a jobs:dead $ $", 2);
        assert_eq!(
            client.call(&["CONFIG", "SET", "stream-dead-letter", "jobs 2 :dead"]),
            Reply::ok()
        );
        run(client, "XNACK jobs g FAIL IDS 1 1");
        assert!(reader.read().to_string().contains("t1"));
        wait_until("the entry is acknowledged", || pending(client).len() == 2);
        run(client, "XADD jobs 4 task t4");
        let reply = consumer.read().to_string();
        assert!(reply.contains("t4") && !reply.contains("t1"), "{reply}");
    }
}

#[test]
fn a_consumer_needs_no_permission_for_the_dead_letter_stream() {
    let server = start(RULE);
    let client = &mut server.client();
    prepare(client, [2, 1, 1]);
    run(client, "ACL SETUSER worker on nopass ~jobs +xclaim +xlen");
    let worker = &mut server.client();
    run(worker, "AUTH worker any");
    assert_eq!(run(worker, "XCLAIM jobs g bob 0 1").items().len(), 0);
    assert_error(run(worker, "XLEN jobs:dead"), "NOPERM");
    assert_eq!(dead_letters(client), [letter(1, 2)]);
}

#[test]
fn lines_add_rules_and_config_set_replaces_them() {
    let server = start(&[RULE, &["--stream-dead-letter", "mail:*", "5", ".failed"]].concat());
    let client = &mut server.client();
    let rules = |client: &mut Client| {
        run(client, "CONFIG GET stream-dead-letter").items()[1].text().to_owned()
    };
    for bad in ["a 1", "a 0 :dead", "a b :dead"] {
        assert_error(
            client.call(&["CONFIG", "SET", "stream-dead-letter", bad]),
            "ERR CONFIG SET failed",
        );
    }
    assert_eq!(rules(client), "jobs* 2 :dead mail:* 5 .failed");
    client.call(&["CONFIG", "SET", "stream-dead-letter", ""]);
    assert_eq!(rules(client), "");
}
