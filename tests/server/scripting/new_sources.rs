//! How a source becomes known: with no shard but those of its keys, and in the order of the commands.

use slotwise_testing::{Client, Reply, cmd, wait_until};

use crate::{KEYS, start};

fn source(number: usize) -> String {
    format!("redis.call('INCR', KEYS[1]) return {number}")
}

/// Computes the digest without making the source known.
fn digest(client: &mut Client, source: &str) -> String {
    client.call(&["EVAL", "return redis.sha1hex(ARGV[1])", "0", source]).text().to_owned()
}

fn transaction(client: &mut Client, commands: &[&[&str]]) -> Vec<Reply> {
    let mut replies = client.pipeline(&[&[&["MULTI"][..]], commands, &[&["EXEC"]]].concat());
    replies.pop().unwrap().items().to_vec()
}

#[test]
fn a_busy_shard_delays_no_new_source_for_another() {
    let server = start(&["--busy-reply-threshold", "0"]);
    let (mut spinner, mut clients) = (server.client(), KEYS.map(|_| server.client()));
    let spin = "redis.log(redis.LOG_WARNING, 'spinning') while true do end";
    spinner.send(&["EVAL", spin, "1", "a"]);
    wait_until("the script runs", || server.output().contains("spinning"));

    let mut numbers = 0..;
    for client in &mut clients {
        // With four shards, each of these keys is on one of those that `a` is not on.
        for (key, number) in ["b", "c", "d"].into_iter().zip(&mut numbers) {
            assert_eq!(client.call(&["EVAL", &source(number), "1", key]).integer(), number as i64);
            let reading = format!("return #redis.call('GET', KEYS[1]) > 0 and {number}");
            assert_eq!(client.call(&["EVAL_RO", &reading, "1", key]).integer(), number as i64);
            let loaded = client.call(&["SCRIPT", "LOAD", &format!("return {number}")]);
            assert_eq!(client.call(&["SCRIPT", "EXISTS", loaded.text()]).items()[0].integer(), 1);
            assert_eq!(client.call(&["EVALSHA", loaded.text(), "1", key]).integer(), number as i64);
        }
    }
    wait_until("the kill is accepted", || clients[0].call(&["SCRIPT", "KILL"]) == Reply::ok());
    assert!(spinner.read().to_string().contains("Script killed"));
}

#[test]
fn pipelines_and_transactions_see_scripts_come_and_go_in_order() {
    let server = start(&[]);
    let mut client = server.client();
    let mut numbers = 0..;
    for send in [|client: &mut Client, all: &[&[&str]]| client.pipeline(all), transaction] {
        for (key, other) in KEYS.into_iter().zip(KEYS.into_iter().rev()) {
            for script in
                ["? E ?", "E ? E", "E S", "S E S", "? L ?", "S L S", "L F ? S", "E F S E S ?"]
            {
                let number = numbers.next().unwrap();
                let source = source(number);
                let digest = digest(&mut client, &source);
                let mut is_known = false;
                let steps = script.split(' ').map(|step| {
                    is_known = matches!(step, "E" | "L") || (is_known && step != "F");
                    match step {
                        "E" => (vec!["EVAL", &source, "1", key], number.to_string()),
                        "L" => (vec!["SCRIPT", "LOAD", &source], format!("\"{digest}\"")),
                        "F" => (vec!["SCRIPT", "FLUSH"], "+OK".to_owned()),
                        "?" => {
                            (vec!["SCRIPT", "EXISTS", &digest], format!("[{}]", u8::from(is_known)))
                        }
                        _ if is_known => (vec!["EVALSHA", &digest, "1", other], number.to_string()),
                        _ => (vec!["EVALSHA", &digest, "1", other], "-\"NOSCRIPT".to_owned()),
                    }
                });
                let (commands, expected): (Vec<_>, Vec<_>) = steps.unzip();
                let commands: Vec<_> = commands.iter().map(Vec::as_slice).collect();
                let replies = send(&mut client, &commands);
                assert_eq!(replies.len(), expected.len());
                for (reply, expected) in replies.iter().zip(expected) {
                    assert!(reply.to_string().starts_with(&expected), "{script} on {key}: {reply}");
                }
            }
        }
    }
}

#[test]
fn a_source_that_is_planned_but_not_run_stays_unknown() {
    let server = start(&[]);
    let mut client = server.client();
    let sources = ["return KEYS[1] +", "return 1", "#!lua flags=nonsense\nreturn 2", "return 3"];
    let digests = sources.map(|source| digest(&mut client, source));
    for (source, key_count) in [(sources[0], 1), (sources[1], 2), (sources[2], 1)] {
        assert!(matches!(client.call(cmd!["EVAL", source, key_count, "a"]), Reply::Error(_)));
    }
    assert!(matches!(client.call(&["SCRIPT", "LOAD", sources[0]]), Reply::Error(_)));
    client.pipeline(&[&["WATCH", "b"][..], &["SET", "b", "1"], &["MULTI"]]);
    client.call(&["EVAL", sources[3], "1", "a"]);
    assert_eq!(client.call(&["EXEC"]).to_string(), "nil-array");

    for digest in &digests {
        assert_eq!(client.call(&["SCRIPT", "EXISTS", digest]).items()[0].integer(), 0);
        assert!(client.call(&["EVALSHA", digest, "1", "a"]).to_string().contains("NOSCRIPT"));
    }
    assert_eq!(client.info("number_of_cached_scripts").unwrap(), "1");
}
