//! Commands that wait for a script get BUSY when it passes `busy-reply-threshold`.

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use super::{
    LOG, NO_LOG, PROVEN, Spinner, UNPROVEN, on_every_thread, run, send_all, start, tag, words,
};
use crate::helpers::files::assert_error;

/// DBSIZE takes every shard.
const HOLDING_ALL: &str = "redis.call('DBSIZE')";

/// Pipelines that need the busy shard, which has the keys that begin with `@`. Those that begin
/// with `%` are on another.
const PIPELINES: &[&[&str]] = &[
    &["GET @kept"],
    &["SET @new 1"],
    &["INCR @kept", "INCR %kept", "PING"],
    &["MGET @kept %kept"],
    &["MSET %new 1 @new 1"],
    &["DEL %kept @kept"],
    &["RENAME %kept @new"],
    &["MSETNX @new 1 %new 1"],
    &["INFO"],
    &["DBSIZE"],
    &["SCAN 0"],
    &["KEYS *"],
    &["SUBSCRIBE news"],
    &["FLUSHALL"],
    &["CONFIG SET maxmemory 1"],
    &["EVAL return(redis.call('INCR',KEYS[1])) 1 @kept"],
    &["EVAL return(redis.call('INCR',ARGV[1])) 1 @kept %kept"],
    &["BLPOP @list 0"],
    &["BLPOP %list @list 0"],
    &["BLMOVE %list @list LEFT LEFT 0"],
    &["XREAD BLOCK 0 STREAMS @stream %stream 0 0"],
];

/// What comes before an EXEC.
const TRANSACTIONS: &[&[&str]] = &[
    &["MULTI", "INCR @kept"],
    &["MULTI", "INCR %kept", "INCR @kept"],
    &["WATCH @kept", "MULTI", "INCR %kept"],
    &["WATCH @kept %kept", "MULTI", "INCR @kept"],
];

fn named(line: &str) -> String {
    line.replace('@', &tag(0)).replace('%', &tag(1))
}

fn wait_until_busy(client: &mut Client) {
    wait_until("the server is busy", || run(client, "PING") != Reply::status("PONG"));
}

/// False if the threshold has passed before all commands were queued, so that little has been shown.
fn queue_and_kill(server: &Server, threads: &mut [Client], script: &str) -> bool {
    let mut clients: Vec<_> = PIPELINES.iter().map(|_| server.client()).collect();
    let mut transactions: Vec<_> = TRANSACTIONS.iter().map(|_| server.client()).collect();
    for (client, queued) in transactions.iter_mut().zip(TRANSACTIONS) {
        queued.iter().for_each(|line| _ = run(client, &named(line)));
    }

    let spinner = Spinner::start(server, threads, script);
    for (client, pipeline) in clients.iter_mut().zip(PIPELINES) {
        let lines: Vec<_> = pipeline.iter().map(|line| named(line)).collect();
        send_all(client, &lines.iter().map(|line| words(line)).collect::<Vec<_>>());
    }
    transactions.iter_mut().for_each(|client| client.send(&["EXEC"]));
    threads.iter_mut().for_each(|client| client.send(&["PING"]));
    let pings: Vec<_> = threads.iter_mut().map(Client::read).collect();

    for (client, pipeline) in clients.iter_mut().zip(PIPELINES) {
        for line in *pipeline {
            let reply = client.try_read().expect(line).to_string();
            assert!(reply.starts_with("-\"BUSY"), "{line} behind {script}: {reply}");
        }
    }
    for client in &mut transactions {
        assert_error(client.read(), "EXECABORT Transaction discarded because of: BUSY");
    }

    clients.append(&mut transactions);
    clients.iter_mut().for_each(|client| client.send(&["SCRIPT", "KILL"]));
    let mut kills: Vec<_> = clients.iter_mut().map(Client::read).collect();
    assert!(kills.extract_if(.., |reply| *reply == Reply::ok()).count() > 0);
    kills.into_iter().for_each(|reply| assert_error(reply, "NOTBUSY"));
    spinner.assert_killed();

    for client in &mut clients {
        assert_eq!(run(client, &named("MGET @kept %kept")).to_string(), r#"["1", "1"]"#);
    }
    let client = &mut threads[0];
    assert_eq!(run(client, "DBSIZE").integer(), 2);
    for field in ["blocked_clients", "pubsub_channels", "total_watched_keys", "maxmemory"] {
        assert_eq!(client.info(field).unwrap(), "0", "{field}");
    }
    pings.iter().all(|reply| *reply == Reply::status("PONG"))
}

fn queued_commands_get_busy(shards: usize, log: &[&str]) {
    let server = start(shards, &[log]);
    let mut threads = on_every_thread(&server, shards);
    run(&mut threads[0], &named("MSET @kept 1 %kept 1"));
    for script in [PROVEN, UNPROVEN, HOLDING_ALL] {
        let was_in_time = [100, 400, 1600, 6400].into_iter().any(|threshold| {
            threads[0].call(cmd!["CONFIG", "SET", "busy-reply-threshold", threshold]);
            queue_and_kill(&server, &mut threads, script)
        });
        assert!(was_in_time, "PING is not answered beside {script}");
    }
}

#[test]
fn queued_commands_get_busy_with_one_shard() {
    queued_commands_get_busy(1, NO_LOG);
}

#[test]
fn queued_commands_get_busy_with_four_shards() {
    queued_commands_get_busy(4, NO_LOG);
}

#[test]
fn queued_commands_get_busy_with_sixteen_shards() {
    queued_commands_get_busy(16, NO_LOG);
}

#[test]
fn queued_commands_get_busy_with_the_log_on() {
    queued_commands_get_busy(4, LOG);
}

#[test]
fn watches_begin_and_end_while_the_server_is_busy() {
    // What a client sends meanwhile, and whether it then still watches the keys that it did before.
    let endings = [
        (&["WATCH @new"][..], true),
        (&["UNWATCH"], false),
        (&["RESET"], false),
        (&["MULTI", "DISCARD"], false),
    ];
    for (shards, log, script) in [(1, NO_LOG, PROVEN), (4, LOG, PROVEN), (16, NO_LOG, HOLDING_ALL)]
    {
        let server = start(shards, &[&["--busy-reply-threshold", "5"], log]);
        let (mut threads, mut client) = (on_every_thread(&server, shards), server.client());
        for (lines, keeps_old) in endings {
            for (written, breaks) in
                [("@old", keeps_old), ("@new", true), ("%both", true), ("@other", false)]
            {
                run(&mut client, &named("WATCH @old %both"));
                let spinner = Spinner::start(&server, &mut threads, script);
                wait_until_busy(&mut client);
                for line in lines.iter().chain(&["WATCH @new %both"]) {
                    assert!(matches!(run(&mut client, &named(line)), Reply::Status(_)), "{line}");
                }
                spinner.kill(&mut client);

                run(&mut threads[0], &named(&format!("INCR {written}")));
                let replies = client.pipeline(&[&["MULTI"], &["EXEC"]]);
                assert_eq!(replies[1] == Reply::NilArray, breaks, "{written} after {lines:?}");
                assert_eq!(client.info("total_watched_keys").unwrap(), "0");
            }
        }
    }
}

#[test]
fn a_watch_misses_no_write_after_a_busy_script_that_has_stopped_the_clock() {
    let server = start(4, &[&["--busy-reply-threshold", "5"]]);
    let (mut threads, mut client) = (on_every_thread(&server, 4), server.client());
    let spinner = Spinner::start(&server, &mut threads, &format!("{UNPROVEN} redis.call('TIME')"));
    wait_until_busy(&mut client);
    assert_eq!(run(&mut client, &named("WATCH @key %key")), Reply::ok());
    spinner.kill(&mut client);
    run(&mut threads[0], &named("INCR %key"));
    assert_eq!(client.pipeline(&[&["MULTI"], &["EXEC"]])[1], Reply::NilArray);
    assert_eq!(client.info("total_watched_keys").unwrap(), "0");
}

#[test]
fn the_commands_around_a_script_in_its_own_pipeline_run_once() {
    for (shards, script) in [(1, PROVEN), (4, PROVEN), (4, UNPROVEN)] {
        let server = start(shards, &[&["--busy-reply-threshold", "20"]]);
        let (mut client, mut killer) = (server.client(), server.client());
        let (key, source) = (named("@count"), format!("{script} while true do end"));
        let increment = vec!["INCR", &key];
        send_all(&mut client, &[increment.clone(), vec!["EVAL", &source, "1", &key], increment]);
        wait_until_busy(&mut killer);
        assert_eq!(run(&mut killer, "SCRIPT KILL"), Reply::ok());
        assert_eq!(client.read().integer(), 1);
        assert_error(client.read(), "ERR Script killed");
        assert_eq!(client.read().integer(), 2);
    }
}

#[test]
fn a_ping_is_answered_while_a_script_holds_every_shard() {
    for (shards, log) in [(1, NO_LOG), (4, NO_LOG), (4, LOG), (16, NO_LOG)] {
        let server = start(shards, &[&["--busy-reply-threshold", "0"], log]);
        let mut clients = on_every_thread(&server, shards);
        let spinner = Spinner::start(&server, &mut clients, HOLDING_ALL);
        clients.push(server.client());
        for client in &mut clients {
            assert_eq!(run(client, "PING"), Reply::status("PONG"));
        }
        spinner.kill(&mut clients[0]);
    }
}
