//! Saving: what a snapshot holds, when one is written, and what happens if that fails.

use std::fs;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use crate::helpers::concurrency::concurrently;
use crate::helpers::files::{assert_error, assert_no_temporary_file, dump, fill, wait_for_info};
use crate::{KEYS, binary, start};

/// A save point that no test reaches.
const SAVING: &[&str] = &["--save", "3600 1"];

fn bgsave(client: &mut Client) {
    assert_eq!(client.call(&["BGSAVE"]), Reply::status("Background saving started"));
    wait_for_info(client, "rdb_bgsave_in_progress", "0");
}

/// Crashes the server, and connects to one that has loaded its file.
#[track_caller]
fn reloaded(server: &mut Server) -> Client {
    server.restart(&["--shards", "3"]).unwrap();
    server.client()
}

fn key_count(client: &mut Client) -> i64 {
    client.call(&["DBSIZE"]).integer()
}

/// Nothing can be renamed onto a folder, whoever runs the test.
fn obstruct(server: &Server) {
    fs::create_dir(dump(server)).unwrap();
}

#[test]
fn the_cut_is_fixed_when_bgsave_replies() {
    let mut server = start(&[]);
    let client = &mut server.client();
    fill(client, 20_000);
    client.pipeline(&[
        &["BGSAVE"][..],
        &["SET", "key:1", "later"],
        &["RENAME", "key:2", "renamed"],
        &["SWAPDB", "0", "1"],
        &["SELECT", "1"],
        &["INCR", "key:3"],
        &["FLUSHDB"],
    ]);
    wait_for_info(client, "rdb_bgsave_in_progress", "0");
    assert_ne!(client.info("rdb_changes_since_last_save").unwrap(), "0");

    let client = &mut reloaded(&mut server);
    assert_eq!(client.call(&["MGET", "key:1", "key:2", "key:3"]).to_string(), r#"["1", "2", "3"]"#);
    assert_eq!(key_count(client), 20_000);
}

#[test]
fn no_snapshot_has_half_a_transfer() {
    const ACCOUNTS: usize = 5000;
    const SNAPSHOTS: i64 = 4;
    let server = start(&[]);
    fill(&mut server.client(), ACCOUNTS);
    let saved = AtomicI64::new(0);
    let files = concurrently(&server, 4, |number, client| {
        let (random, mut files) = (&mut fastrand::Rng::with_seed(number as u64), Vec::new());
        while saved.load(Relaxed) < SNAPSHOTS {
            if number == 0 {
                bgsave(client);
                files.push(fs::read(dump(&server)).unwrap());
                saved.fetch_add(1, Relaxed);
            }
            let [from, to] = [(); 2].map(|()| format!("key:{}", random.usize(..ACCOUNTS)));
            client.pipeline(&[
                &["MULTI"][..],
                &["DECRBY", &from, "7"],
                &["INCRBY", &to, "7"],
                &["EXEC"],
            ]);
        }
        files
    });
    assert_ne!(files[0].first(), files[0].last());

    let mut checker = start(&[]);
    let accounts = (0..ACCOUNTS).map(|number| format!("key:{number}"));
    let read_all: Vec<_> = ["MGET".to_owned()].into_iter().chain(accounts).collect();
    for file in &files[0] {
        fs::write(dump(&checker), file).unwrap();
        let balances = reloaded(&mut checker).call(&read_all);
        let total: i64 =
            balances.items().iter().map(|balance| balance.text().parse::<i64>().unwrap()).sum();
        assert_eq!(total, (0..ACCOUNTS as i64).sum());
    }
}

#[test]
fn bgsave_in_a_transaction_waits_for_its_end() {
    let mut server = start(&[]);
    let client = &mut server.client();
    let replies = client.pipeline(&[
        &["MULTI"][..],
        &["SET", "a", "1"],
        &["BGSAVE"],
        &["SET", "b", "2"],
        &["EXEC"],
    ]);
    assert_eq!(replies[4].items()[1], Reply::status("Background saving scheduled"));
    wait_for_info(client, "rdb_changes_since_last_save", "0");
    assert_eq!(key_count(&mut reloaded(&mut server)), 2);
}

#[test]
fn a_save_point_needs_its_time_and_its_changes() {
    let mut server = start(&["--save", "3600", "1", "--save", "1 3", "--dbfilename", "other.rdb"]);
    let client = &mut server.client();
    assert_eq!(client.call(&["CONFIG", "GET", "save"]).items()[1].text(), "3600 1 1 3");
    let started = client.call(&["LASTSAVE"]).integer();
    fill(client, 2);
    wait_until("the point's time is well past", || {
        client.call(&["TIME"]).items()[0].text().parse::<i64>().unwrap() > started + 2
    });
    assert_eq!(client.info("rdb_changes_since_last_save").unwrap(), "2");
    client.call(&["SET", "third", "1"]);
    wait_for_info(client, "rdb_changes_since_last_save", "0");
    assert!(client.call(&["LASTSAVE"]).integer() > started);

    server.restart(&["--dbfilename", "other.rdb"]).unwrap();
    assert_eq!(key_count(&mut server.client()), 3);
    assert!(!dump(&server).exists());
}

#[test]
fn save_directives_replace_the_default_and_then_add_up() {
    let mut server = start(&[]);
    let file = server.dir().join("saving.conf");
    fs::write(&file, "save 10 1\nsave 20 2\n").unwrap();
    for (options, points) in [
        (&["--save", "30 3"][..], "10 1 20 2 30 3"),
        (&["--save", "", "--save", "30", "3"], "30 3"),
        (&["--save"], ""),
    ] {
        server.restart(&[&[file.to_str().unwrap()], options].concat()).unwrap();
        assert_eq!(server.client().call(&["CONFIG", "GET", "save"]).items()[1].text(), points);
    }
    let help = std::process::Command::new(binary()).arg("--help").output().unwrap();
    assert!(String::from_utf8_lossy(&help.stdout).contains("--save \"3600 1 300 100 60 10000\""));
}

#[test]
fn flushall_overrules_a_background_save() {
    for (points, keys_left) in [("3600 1", 0), ("", 1)] {
        // With one shard, the pipeline is over before the walk gets its first turn.
        let mut server = start(&["--shards", "1", "--save", points]);
        let client = &mut server.client();
        fill(client, 1);
        assert_eq!(client.call(&["SAVE"]), Reply::ok());
        fill(client, 10_000);
        let replies = client.pipeline(&[&["BGSAVE"], &["BGSAVE"], &["SAVE"], &["FLUSHALL"]]);
        for refused in &replies[1..3] {
            assert_error(refused.clone(), "ERR Background save already in progress");
        }
        wait_for_info(client, "rdb_bgsave_in_progress", "0");
        assert_eq!(client.info("rdb_last_bgsave_status").unwrap(), "ok");
        assert_no_temporary_file(&server);
        assert_eq!(key_count(&mut reloaded(&mut server)), keys_left);
    }
}

#[test]
fn a_failed_background_save_stops_writes_until_a_save_succeeds() {
    const REFUSED: &str = "MISCONF Redis is configured to save RDB snapshots";
    let server = start(SAVING);
    let (client, queuer) = (&mut server.client(), &mut server.client());
    queuer.pipeline(&[&["MULTI"][..], &["SET", "a", "queued"]]);
    obstruct(&server);
    assert_eq!(client.call(&["SAVE"]), Reply::Error("ERR".into()));
    assert_eq!(client.call(&["SET", "a", "1"]), Reply::ok());

    bgsave(client);
    assert_eq!(client.info("rdb_last_bgsave_status").unwrap(), "err");
    assert!(server.output().contains("Is a directory"));
    assert_no_temporary_file(&server);
    for command in [
        &["SET", "a", "2"][..],
        &["MSET", "a", "2", "b", "2"],
        &["PING"],
        &["EVAL", "return redis.call('SET', KEYS[1], 2)", "1", "a"],
        &["EVAL", "#!lua\nreturn 1", "0"],
    ] {
        assert_error(client.call(command), REFUSED);
    }
    assert_error(
        queuer.call(&["EXEC"]),
        &format!("EXECABORT Transaction discarded because of: {REFUSED}"),
    );
    for command in [
        &["GET", "a"][..],
        &["EVAL", "return redis.call('GET', 'a')", "0"],
        &["EVAL", "#!lua flags=no-writes\nreturn '1'", "0"],
    ] {
        assert_eq!(client.call(command), Reply::bulk("1"));
    }
    for (setting, lenient, strict) in
        [("stop-writes-on-bgsave-error", "no", "yes"), ("save", "", "3600 1")]
    {
        client.call(&["CONFIG", "SET", setting, lenient]);
        assert_eq!(client.call(&["SET", "b", "1"]), Reply::ok());
        client.call(&["CONFIG", "SET", setting, strict]);
        assert_error(client.call(&["SET", "b", "2"]), REFUSED);
    }

    fs::remove_dir(dump(&server)).unwrap();
    bgsave(client);
    assert_eq!(client.call(&["SET", "a", "3"]), Reply::ok());
}

#[test]
fn every_acknowledged_write_survives_sigterm() {
    let mut server = start(SAVING);
    fill(&mut server.client(), 5000);
    let acknowledged = concurrently(&server, KEYS.len(), |number, client| {
        let (request, mut last) = (format!("INCR {}\r\n", KEYS[number]), 0);
        while let Ok(reply) = client.write(request.as_bytes()).and_then(|()| client.try_read()) {
            last = reply.integer();
            if (number, last) == (0, 200) {
                server.signal("TERM");
            }
        }
        last
    });
    assert!(server.wait_for_exit().success());
    let client = &mut reloaded(&mut server);
    for (key, last) in KEYS.into_iter().zip(acknowledged) {
        let saved = client.call(cmd!["INCRBY", key, 0]).integer();
        assert!((last..=last + 1).contains(&saved), "{key}: {saved} after {last}");
    }
}

#[test]
fn shutdown_saves_as_its_options_and_the_save_points_say() {
    for (points, options, is_saved) in [
        ("3600 1", "default", true),
        ("3600 1", "nosave", false),
        ("3600 1", "now force", true),
        ("", "default", false),
        ("", "save", true),
    ] {
        for signal in [None, Some("TERM"), Some("INT")] {
            let mut server = start(&["--save", points]);
            let client = &mut server.client();
            fill(client, 1);
            if let Some(signal) = signal {
                client.call(&["CONFIG", "SET", &format!("shutdown-on-sig{signal}"), options]);
                server.signal(signal);
            } else {
                client
                    .write(format!("SHUTDOWN {}\n", options.replace("default", "")).as_bytes())
                    .unwrap();
            }
            assert!(client.is_closed() && server.wait_for_exit().success());
            assert_eq!(dump(&server).exists(), is_saved, "{points:?} {options} {signal:?}");
        }
    }
}

#[test]
fn shutdown_overrules_a_background_save() {
    let mut server = start(SAVING);
    let client = &mut server.client();
    fill(client, 20_000);
    client.write(b"BGSAVE\nSET last 1\nSHUTDOWN\n").unwrap();
    assert!(server.wait_for_exit().success());
    assert_no_temporary_file(&server);
    assert_eq!(key_count(&mut reloaded(&mut server)), 20_001);
}

#[test]
fn a_server_that_cannot_save_stays_up_unless_forced() {
    let mut server = start(SAVING);
    let client = &mut server.client();
    obstruct(&server);
    server.signal("TERM");
    wait_until("the signal has failed", || server.output().contains("Staying up"));
    assert_error(client.call(&["SHUTDOWN"]), "ERR Errors trying to SHUTDOWN. Check logs.");
    assert_eq!(client.call(&["SET", "a", "1"]), Reply::ok());
    client.send(&["SHUTDOWN", "FORCE"]);
    assert!(server.wait_for_exit().success());
}

#[test]
fn only_shutdown_nosave_gets_past_an_endless_script() {
    let mut server = start(&["--save", "3600 1", "--busy-reply-threshold", "5"]);
    let (spinner, client) = (&mut server.client(), &mut server.client());
    spinner.send(&["EVAL", "redis.call('SET', 'half', 'done') while true do end", "0"]);
    wait_until("the server is busy", || client.call(&["SELECT", "0"]) != Reply::ok());
    assert_error(client.call(&["SHUTDOWN"]), "BUSY");
    client.send(&["SHUTDOWN", "NOSAVE"]);
    assert!(server.wait_for_exit().success());
    assert!(!dump(&server).exists());
}
