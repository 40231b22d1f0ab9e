//! The append-only log of a running server: switching, rewriting, crashing and stopping.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io, thread};

use slotwise_testing::{Client, Reply, Server, cmd, encode, wait_until};

use crate::helpers::files::{assert_error, fill, wait_for_info};
use crate::{KEYS, start};

pub(crate) const LOGGING: &[&str] = &["--appendonly", "yes"];

pub(crate) fn log_file(server: &Server, suffix: &str) -> PathBuf {
    server.dir().join(format!("appendonlydir/appendonly.aof.{suffix}"))
}

fn file_names(server: &Server) -> Vec<String> {
    let entries = fs::read_dir(server.dir().join("appendonlydir")).unwrap();
    let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = entries.map(name).collect();
    names.sort();
    names
}

pub(crate) fn wait_for_rewrite(client: &mut Client) {
    wait_for_info(client, "aof_rewrite_in_progress", "0");
    assert_eq!(client.info("aof_last_bgrewrite_status").unwrap(), "ok");
}

fn number(client: &mut Client, key: &str) -> i64 {
    client.call(&["INCRBY", key, "0"]).integer()
}

/// Adds one to a counter on every shard at once until the server dies. Returns the last count
/// that was acknowledged.
fn count_until_killed(mut client: Client, writer: usize, mut count: i64) -> i64 {
    let keys = KEYS.map(|key| format!("{{{key}}}{writer}"));
    let mut transaction = Vec::new();
    encode(&["MULTI"], &mut transaction);
    keys.iter().for_each(|key| encode(&["INCR", key], &mut transaction));
    encode(&["EXEC"], &mut transaction);
    let mut script = Vec::new();
    let body = "for _, key in ipairs(KEYS) do redis.call('INCR', key) end";
    encode(&[&cmd!["EVAL", body, keys.len()][..], &keys].concat(), &mut script);
    loop {
        let (request, replies) =
            if count % 2 == 0 { (&transaction, keys.len() + 2) } else { (&script, 1) };
        let outcome = client.write(request).and_then(|()| {
            (0..replies).try_for_each(|_| {
                client.try_read().map(|reply| assert!(!matches!(reply, Reply::Error(_)), "{reply}"))
            })
        });
        if outcome.is_err() {
            return count;
        }
        count += 1;
    }
}

#[test]
fn kills_lose_no_acknowledged_write_and_split_no_transaction() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut server = start(LOGGING);
    // Enough that a rewrite takes a while.
    fill(&mut server.client(), 5000);
    let mut counts = [0; 4];
    for round in 0..12 {
        let mut operator = server.client();
        let (policy, preamble) =
            (["always", "everysec", "no"][round % 3], ["yes", "no"][round / 2 % 2]);
        operator.call(&["CONFIG", "SET", "appendfsync", policy, "aof-use-rdb-preamble", preamble]);
        let clients = counts.map(|count| (server.client(), count));
        let acknowledged: Vec<_> = thread::scope(|scope| {
            let writers: Vec<_> = (clients.into_iter().enumerate())
                .map(|(writer, (client, count))| {
                    scope.spawn(move || count_until_killed(client, writer, count))
                })
                .collect();
            wait_until("the writers have begun", || number(&mut operator, "{a}0") > counts[0] + 10);
            if round % 4 > 0 {
                operator.call(&["BGREWRITEAOF"]);
            }
            if round % 4 == 3 {
                wait_for_rewrite(&mut operator);
            }
            thread::sleep(Duration::from_micros(rng.u64(..20_000)));
            server.kill();
            writers.into_iter().map(|writer| writer.join().unwrap()).collect()
        });

        let shards = rng.usize(1..=5).to_string();
        server.restart(&[LOGGING, &["--shards", &shards]].concat()).unwrap();
        let client = &mut server.client();
        for (writer, acknowledged) in acknowledged.into_iter().enumerate() {
            let found = KEYS.map(|key| number(client, &format!("{{{key}}}{writer}")));
            assert_eq!(found, [found[0]; KEYS.len()], "round {round}");
            assert!(
                (0..=1).contains(&(found[0] - acknowledged)),
                "round {round}: {found:?}, not {acknowledged}"
            );
            counts[writer] = found[0];
        }
        assert_eq!(client.call(&["DBSIZE"]).integer(), 5000 + 4 * KEYS.len() as i64);
    }
}

#[test]
fn a_woken_client_is_answered_only_once_its_pop_is_logged() {
    let mut server = start(LOGGING);
    let (mut waiter, mut feeder) = (server.client(), server.client());
    waiter.send(&["BLMOVE", "a", "b", "LEFT", "LEFT", "0"]);
    feeder.wait_for_blocked(1);
    feeder.send(&["RPUSH", "a", "job"]);
    assert_eq!(waiter.read(), Reply::bulk("job"));
    server.restart(LOGGING).unwrap();
    assert_eq!(server.client().call(&["EXISTS", "a"]).integer(), 0);
    assert_eq!(server.client().call(&["LPOP", "b"]), Reply::bulk("job"));
}

#[test]
fn a_transaction_that_switches_the_log_is_kept_whole() {
    let mut server = start(&[]);
    let switch = |client: &mut Client, value| {
        client.pipeline(&[
            &["MULTI"],
            &["INCR", "a"],
            &["CONFIG", "SET", "appendonly", value],
            &["INCR", "b"],
            &["EXEC"],
        ])
    };
    let client = &mut server.client();
    switch(client, "yes");
    assert_eq!(client.call(&["WAITAOF", "1", "0", "0"]).to_string(), "[1, 0]");
    client.pipeline(&[&["MULTI"], &["INCR", "a"], &["BGREWRITEAOF"], &["INCR", "b"], &["EXEC"]]);
    wait_for_rewrite(client);
    switch(client, "no");
    client.call(&["MSET", "a", "100", "b", "100"]);
    server.restart(LOGGING).unwrap();
    assert_eq!(server.client().call(&["MGET", "a", "b"]).to_string(), r#"["3", "3"]"#);
}

#[test]
fn switching_on_replaces_an_outdated_log() {
    let mut server = start(LOGGING);
    server.client().call(&["SET", "old", "1"]);
    server.restart(&["--appendonly", "no"]).unwrap();
    let client = &mut server.client();
    client.pipeline(&[&["SET", "new", "1"], &["CONFIG", "SET", "appendonly", "yes"]]);
    wait_for_rewrite(client);
    assert_eq!(
        file_names(&server),
        ["2.base.rdb", "2.incr.aof", "manifest"].map(|name| format!("appendonly.aof.{name}"))
    );
    server.restart(LOGGING).unwrap();
    assert_eq!(server.client().call(&["KEYS", "*"]).to_string(), r#"["new"]"#);
}

#[test]
fn a_rewrite_with_the_log_off_leaves_just_a_base() {
    let mut server = start(&["--aof-use-rdb-preamble", "no"]);
    let client = &mut server.client();
    client.pipeline(&[&["SET", "a", "1"], &["BGREWRITEAOF"]]);
    wait_for_rewrite(client);
    assert_eq!(file_names(&server), ["appendonly.aof.1.base.aof", "appendonly.aof.manifest"]);
    for expected in 2..4 {
        server.restart(LOGGING).unwrap();
        assert_eq!(server.client().call(&["INCR", "a"]).integer(), expected);
    }
}

#[test]
fn a_log_that_has_grown_is_rewritten() {
    let mut server = start(&[LOGGING, &["--auto-aof-rewrite-min-size", "10kb"]].concat());
    let client = &mut server.client();
    let size =
        |client: &mut Client| client.info("aof_current_size").unwrap().parse::<u64>().unwrap();
    client.pipeline(&[&["INCR", "a"][..]; 400]);
    assert_eq!(client.info("aof_rewrites").unwrap(), "0");
    let on_disk =
        ["1.base.rdb", "1.incr.aof"].map(|name| log_file(&server, name).metadata().unwrap().len());
    assert_eq!(size(client), on_disk.iter().sum());
    client.pipeline(&[&["INCR", "a"][..]; 100]);
    wait_until("the log has shrunk", || size(client) < 5000);
    server.restart(LOGGING).unwrap();
    assert_eq!(number(&mut server.client(), "a"), 500);
}

#[test]
fn a_failed_rewrite_leaves_the_old_log_in_use() {
    let mut server = start(LOGGING);
    fs::create_dir(server.dir().join("appendonlydir/temp-appendonly.aof.base")).unwrap();
    let client = &mut server.client();
    client.pipeline(&[&["INCR", "a"][..], &["BGREWRITEAOF"]]);
    wait_for_info(client, "aof_last_bgrewrite_status", "err");
    assert_eq!(client.call(&["INCR", "a"]).integer(), 2);
    server.restart(LOGGING).unwrap();
    assert_eq!(number(&mut server.client(), "a"), 2);
}

#[test]
fn only_force_stops_a_server_whose_first_rewrite_is_missing() {
    let mut server = start(&[]);
    fs::write(server.dir().join("appendonlydir"), "in the way").unwrap();
    let client = &mut server.client();
    client.call(&["CONFIG", "SET", "appendonly", "yes"]);
    wait_for_info(client, "aof_last_bgrewrite_status", "err");
    assert_eq!(client.call(&["WAITAOF", "1", "0", "10"]).to_string(), "[0, 0]");
    assert_error(client.call(&["SHUTDOWN"]), "ERR Errors trying to SHUTDOWN");

    let mut waiter = server.client();
    waiter.send(&["WAITAOF", "1", "0", "0"]);
    client.wait_for_blocked(1);
    client.call(&["CONFIG", "SET", "appendonly", "no"]);
    assert_error(waiter.read(), "ERR WAITAOF cannot be used");

    client.call(&["CONFIG", "SET", "appendonly", "yes"]);
    client.send(&["SHUTDOWN", "FORCE"]);
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_clean_stop_during_a_rewrite_keeps_everything() {
    let mut server = start(&[LOGGING, &["--appendfsync", "no"]].concat());
    let client = &mut server.client();
    fill(client, 5000);
    client.pipeline(&[&["BGREWRITEAOF"][..], &["SET", "last", "1"]]);
    server.signal("TERM");
    assert!(server.wait_for_exit().success());
    server.restart(LOGGING).unwrap();
    assert_eq!(server.client().call(&["DBSIZE"]).integer(), 5001);
}

#[test]
fn writes_in_the_same_packet_as_shutdown_are_logged() {
    let mut server = start(LOGGING);
    let mut client = server.client();
    client.write(b"MSETNX a 1 b 1 c 1 d 1\r\nSHUTDOWN\r\n").unwrap();
    assert!(server.wait_for_exit().success());
    server.restart(LOGGING).unwrap();
    assert_eq!(server.client().call(&["DBSIZE"]).integer(), 4);
}

#[test]
fn a_stop_that_an_incomplete_log_refuses_still_saves() {
    let mut server = start(&[]);
    fs::write(server.dir().join("appendonlydir"), "in the way").unwrap();
    let client = &mut server.client();
    client.call(&["SET", "a", "1"]);
    client.call(&["CONFIG", "SET", "appendonly", "yes"]);
    assert_error(client.call(&["SHUTDOWN", "SAVE"]), "ERR Errors trying to SHUTDOWN");
    server.restart(&["--appendonly", "no"]).unwrap();
    assert_eq!(server.client().call(&["GET", "a"]), Reply::bulk("1"));
}

#[test]
fn a_start_removes_the_mark_of_a_log_that_was_beginning() {
    let mut server = start(LOGGING);
    server.client().call(&["SET", "a", "1"]);
    let mark = server.dir().join("appendonlydir/temp-appendonly.aof.beginning");
    fs::write(&mark, "").unwrap();
    server.restart(LOGGING).unwrap();
    assert_eq!(server.client().call(&["GET", "a"]), Reply::bulk("1"));
    assert!(!mark.exists());
}
