//! Resident memory follows the data, since active defragmentation empties sparse pages.

use std::fs;
use std::ops::Range;

use slotwise_testing::{Client, Reply, Server, cmd, encode, wait_until};

use super::usage::number;
use crate::helpers::files::wait_for_info;
use crate::start;

const MB: usize = 1 << 20;
const SHARDS: [&str; 2] = ["1", "16"];
/// Only the pace differs from the defaults, for the sake of a slow machine.
const HURRY: [&str; 4] = ["--active-defrag-cycle-min", "99", "--active-defrag-cycle-max", "99"];

/// Sends `pattern` for each number, with the number for `#`, and for `@` a value of `size` bytes
/// that begins with the number.
fn repeat(client: &mut Client, pattern: &str, numbers: impl Iterator<Item = usize>, size: usize) {
    for batch in Vec::from_iter(numbers).chunks((100_000 / (size + 100)).max(1)) {
        let mut pipeline = Vec::new();
        for &number in batch {
            let word = |word: &str| match word {
                "@" => value(number, size),
                _ => word.replace('#', &number.to_string()),
            };
            encode(&Vec::from_iter(pattern.split(' ').map(word)), &mut pipeline);
        }
        client.write(&pipeline).unwrap();
        for reply in batch.iter().map(|_| client.read()) {
            assert!(!matches!(reply, Reply::Error(_)), "{pattern}: {reply}");
        }
    }
}

fn value(number: usize, size: usize) -> String {
    let digits = number.to_string();
    let padding = "x".repeat(size - digits.len());
    digits + &padding
}

fn nine_in_ten(numbers: Range<usize>) -> impl Iterator<Item = usize> {
    numbers.filter(|number| number % 10 != 0)
}

fn switch(client: &mut Client, is_on: bool) {
    let reply = client.call(&["CONFIG", "SET", "activedefrag", if is_on { "yes" } else { "no" }]);
    assert_eq!(reply, Reply::ok());
}

/// A server, and what it took while it was empty.
struct Measured {
    server: Server,
    client: Client,
    empty_used: usize,
    empty_resident: usize,
}

impl Measured {
    fn start(shards: &str, args: &[&str]) -> Self {
        let server = start(&[&["--shards", shards, "--save", ""], &HURRY[..], args].concat());
        let mut client = server.client();
        // The code that runs commands, and each thread's stack, are part of an empty server.
        repeat(&mut client, "SET key:# @", 0..1000, 10);
        repeat(&mut client, "DEL key:#", 0..1000, 10);
        let empty_used = number(&mut client, "used_memory");
        let empty_resident = number(&mut client, "used_memory_rss");
        Self { server, client, empty_used, empty_resident }
    }

    fn is_within_bound(&mut self) -> bool {
        let data = number(&mut self.client, "used_memory").saturating_sub(self.empty_used);
        number(&mut self.client, "used_memory_rss") <= data * 13 / 10 + self.empty_resident
    }

    #[track_caller]
    fn settle(&mut self) {
        // It may take several passes, and the patience is for each.
        let mut is_settled = false;
        while !is_settled {
            let resident = number(&mut self.client, "used_memory_rss");
            wait_until("resident memory falls towards 1.3 times the data", || {
                is_settled = self.is_within_bound();
                is_settled || number(&mut self.client, "used_memory_rss") + MB < resident
            });
        }
        assert!(number(&mut self.client, "active_defrag_hits") > 0);
        wait_for_info(&mut self.client, "active_defrag_running", "0");
    }
}

#[test]
fn resident_memory_follows_the_deletion_of_nine_keys_in_ten() {
    const KEYS: usize = 45_000;
    for shards in SHARDS {
        let mut measured = Measured::start(shards, &[]);
        let client = &mut measured.client;
        repeat(client, "SET key:# @", 0..KEYS, 6000);
        repeat(client, "DEL key:#", nine_in_ten(0..KEYS), 0);
        measured.settle();
        for number in (0..KEYS).step_by(370) {
            let reply = measured.client.call(&["GET", &format!("key:{number}")]);
            assert_eq!(reply.text(), value(number, 6000));
        }
    }
}

#[test]
fn resident_memory_follows_value_sizes_that_drift_under_the_limit() {
    for shards in SHARDS {
        let limit = ["--maxmemory", "64mb", "--maxmemory-policy", "allkeys-random"];
        let mut measured = Measured::start(shards, &limit);
        for size in [3000, 5000, 9000, 14_000, 20_000] {
            repeat(&mut measured.client, &format!("SET {size}:# @"), 0..48 * MB / size, size);
        }
        measured.settle();
        assert!(number(&mut measured.client, "used_memory") > 56 * MB, "the cache stays full");
    }
}

#[test]
fn resident_memory_follows_the_deletion_of_most_members_of_big_collections() {
    const MEMBERS: usize = 4000;
    let kinds = [
        ("HSET hash # @", "HDEL hash #", 10_000),
        ("SADD set @", "SREM set @", 2000),
        ("ZADD zset # @", "ZREM zset @", 2000),
        ("ARSET array # @", "ARDEL array #", 10_000),
        ("XADD stream 1-# f @", "XDEL stream 1-#", 10_000),
    ];
    for shards in SHARDS {
        let mut measured = Measured::start(shards, &["--activedefrag", "no"]);
        let client = &mut measured.client;
        for (add, _, size) in kinds {
            repeat(client, add, 0..MEMBERS, size);
        }
        for (_, remove, size) in kinds {
            repeat(client, remove, (0..MEMBERS).filter(|number| number % 4 != 0), size);
        }
        assert!(!measured.is_within_bound());
        switch(&mut measured.client, true);
        measured.settle();
        let reply = measured.client.call(&["HGET", "hash", "72"]);
        assert_eq!(reply.text(), value(72, 10_000));
    }
}

#[test]
fn moving_is_no_write_for_watchers_the_log_replicas_and_snapshots() {
    const KEYS: usize = 10_000;
    let holds_the_data = |server: &Server| {
        let client = &mut server.client();
        assert_eq!(client.call(&["DBSIZE"]).integer() as usize, KEYS / 10);
        for number in (0..KEYS).step_by(10) {
            assert_eq!(client.call(&["GET", &format!("key:{number}")]).text(), value(number, 2000));
        }
    };
    for shards in SHARDS {
        let args =
            ["--appendonly", "yes", "--activedefrag", "no", "--repl-diskless-sync-delay", "0"];
        let Measured { mut server, mut client, .. } = Measured::start(shards, &args);
        let (client, port) = (&mut client, server.port().to_string());
        let mut replica = Measured::start(shards, &["--activedefrag", "no"]);
        replica.client.call(&["REPLICAOF", "127.0.0.1", &port]);
        wait_for_info(&mut replica.client, "master_link_status", "up");
        repeat(client, "SET key:# @", 0..KEYS, 2000);
        repeat(client, "DEL key:#", nine_in_ten(0..KEYS), 0);
        assert_eq!(client.call(&["WAIT", "1", "0"]), Reply::Integer(1));
        repeat(client, "WATCH key:#", (0..KEYS).step_by(10), 0);
        let log = server.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
        let log_len = fs::metadata(&log).unwrap().len() as usize;

        switch(client, true);
        switch(&mut replica.client, true);
        wait_until("keys have moved, with snapshots running", || {
            client.call(&["BGSAVE"]);
            [&mut *client, &mut replica.client]
                .into_iter()
                .all(|client| number(client, "active_defrag_key_hits") > KEYS / 40)
        });
        wait_for_info(client, "rdb_bgsave_in_progress", "0");
        assert!(!fs::read_to_string(log).unwrap()[log_len..].contains("key:"));
        client.call(&["MULTI"]);
        assert_eq!(client.call(&["EXEC"]).items(), []);

        holds_the_data(&server);
        holds_the_data(&replica.server);
        for appendonly in ["yes", "no"] {
            server.restart(&["--shards", shards, "--appendonly", appendonly]).unwrap();
            wait_for_info(&mut server.client(), "loading", "0");
            holds_the_data(&server);
        }
    }
}

#[test]
fn nothing_moves_without_waste_or_against_the_settings() {
    let Measured { server: _server, mut client, .. } =
        Measured::start("2", &["--activedefrag", "no"]);
    // This server shows how long defragmentation takes to begin.
    let mut control = Measured::start("2", &[]);
    let mut unfragmented = Measured::start("1", &[]);
    repeat(&mut unfragmented.client, "SET key:# @", 0..20_000, 2000);
    let client = &mut client;
    repeat(client, "SET key:# @", 0..5000, 2000);
    repeat(client, "DEL key:#", nine_in_ten(0..5000), 0);
    for obstacle in [
        &["activedefrag", "no"][..],
        &["activedefrag", "yes", "active-defrag-ignore-bytes", "100mb"],
    ] {
        assert_eq!(client.call(&[&["CONFIG", "SET"], obstacle].concat()), Reply::ok());
        let control = &mut control.client;
        control.call(&["FLUSHALL"]);
        control.call(&["CONFIG", "RESETSTAT"]);
        repeat(control, "SET key:# @", 0..5000, 2000);
        repeat(control, "DEL key:#", nine_in_ten(0..5000), 0);
        wait_until("the control has moved keys", || number(control, "active_defrag_hits") > 0);
        assert_eq!(number(client, "total_active_defrag_time"), 0, "{obstacle:?}");
    }
    assert_eq!(number(&mut unfragmented.client, "active_defrag_hits"), 0);
    let refusal = client.call(cmd!["CONFIG", "SET", "active-defrag-ignore-bytes", 0]);
    assert!(refusal.to_string().contains("between 1 and 9223372036854775807"), "{refusal}");
    client.call(&["CONFIG", "SET", "active-defrag-ignore-bytes", "1mb"]);
    wait_until("keys have moved", || number(client, "active_defrag_key_hits") > 0);
    switch(client, false);
    wait_for_info(client, "active_defrag_running", "0");
    client.call(&["CONFIG", "RESETSTAT"]);
    assert_eq!(number(client, "active_defrag_hits"), 0);
}
