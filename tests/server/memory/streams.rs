//! Streams that outgrow `stream-max-memory`, with real files.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use slotwise_testing::{Client, Reply, Server, cmd, encode, wait_until};

use super::usage::{data_size, number, servers, set_limit};
use crate::helpers::files::{assert_error, wait_for_info};
use crate::start;

const MB: usize = 1 << 20;
const VALUE_SIZE: usize = 2000;
const ENTRIES_PER_MB: usize = MB / VALUE_SIZE;
/// Compressing and summing would be most of a debug build's work.
const PLAIN: &[&str] = &["--rdbcompression", "no", "--rdbchecksum", "no"];

/// Noise, so that the files are as big as the entries.
fn value(number: usize) -> Vec<u8> {
    let mut bytes = vec![0; VALUE_SIZE];
    fastrand::Rng::with_seed(number as u64).fill(&mut bytes);
    bytes
}

fn try_add(client: &mut Client, key: &str, numbers: Range<usize>) -> Vec<Reply> {
    let mut request = Vec::new();
    for number in numbers.clone() {
        let id = format!("1-{number}");
        encode(&[b"XADD", key.as_bytes(), id.as_bytes(), b"f", &value(number)], &mut request);
    }
    client.write(&request).unwrap();
    numbers.map(|_| client.read()).collect()
}

fn add(client: &mut Client, key: &str, numbers: Range<usize>) {
    let replies = try_add(client, key, numbers);
    assert!(replies.iter().all(|reply| reply.text().starts_with("1-")));
}

/// Reads a stream through a new group, and expects these entries.
fn consume(client: &mut Client, key: &str, mut numbers: Range<usize>) {
    assert_eq!(client.call(&["XGROUP", "CREATE", key, "check", "0"]), Reply::ok());
    while !numbers.is_empty() {
        let reply = client.call(cmd![
            "XREADGROUP",
            "GROUP",
            "check",
            "c",
            "COUNT",
            50,
            "NOACK",
            "STREAMS",
            key,
            ">"
        ]);
        for entry in reply.items()[0].items()[1].items() {
            assert!(entry.items()[1].items()[1] == Reply::bulk(value(numbers.next().unwrap())));
        }
    }
    client.call(&["XGROUP", "DESTROY", key, "check"]);
}

fn files(server: &Server) -> Vec<PathBuf> {
    let paths =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let is_spill = |path: &PathBuf| path.to_string_lossy().contains("stream-spill-");
    paths(server.dir().into()).filter(is_spill).flat_map(paths).collect()
}

#[test]
fn a_backlog_stays_on_disk_through_saves_restarts_and_a_full_sync() {
    const NUMBERS: Range<usize> = 0..32 * ENTRIES_PER_MB;
    let limits = "--stream-max-memory 4mb --maxmemory 16mb --repl-diskless-sync-delay 0";
    let args = [PLAIN, &Vec::from_iter(limits.split(' '))].concat();
    let assert_bounded = |client: &mut Client| {
        assert!(number(client, "used_memory_peak") < 24 * MB);
        wait_until("the entries keep to the limit", || number(client, "stream_memory") <= 4 * MB);
    };
    for (mut server, shards) in servers(&args) {
        let client = &mut server.client();
        NUMBERS
            .step_by(ENTRIES_PER_MB)
            .for_each(|first| add(client, "s", first..first + ENTRIES_PER_MB));
        consume(client, "s", NUMBERS);
        assert_eq!(number(client, "stream_disk_reads_in_place"), 0, "at {shards} shards");
        client.call(&["BGSAVE"]);
        assert_eq!(client.call(&["RENAME", "s", "renamed"]), Reply::ok());
        wait_for_info(client, "rdb_bgsave_in_progress", "0");
        assert_eq!(number(client, "stream_disk_reads_in_place"), 0, "at {shards} shards");
        assert_bounded(client);

        let port = server.port().to_string();
        let replica = start(&[&args[..], &["--replicaof", "127.0.0.1", &port]].concat());
        wait_for_info(&mut replica.client(), "master_link_status", "up");
        assert_eq!(replica.client().call(&["XLEN", "renamed"]).integer() as usize, NUMBERS.end);
        [client, &mut replica.client()].into_iter().for_each(assert_bounded);

        let left_over = files(&server);
        server.restart(&args).unwrap();
        assert!(!left_over.is_empty() && !left_over.iter().any(|file| file.exists()));
        let client = &mut server.client();
        consume(client, "s", NUMBERS);
        assert_bounded(client);

        client.call(&["XTRIM", "s", "MAXLEN", "1"]);
        wait_for_info(client, "stream_disk", "0");
        assert_eq!(files(&server), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_new_limit_reaches_streams_that_nobody_writes_to() {
    let server = start(&[]);
    let client = &mut server.client();
    (0..200).for_each(|stream| add(client, &format!("s{stream}"), 0..20));
    let before = data_size(client);
    client.call(&["CONFIG", "SET", "stream-max-memory", "2mb"]);
    wait_until("the entries have left memory", || data_size(client) < before - 5 * MB);
    client.call(&["CONFIG", "SET", "stream-max-memory", "0"]);
    (0..200).for_each(|stream| consume(client, &format!("s{stream}"), 0..20));
}

#[test]
fn scattered_deletions_evict_no_key_and_an_idle_poll_reads_no_page() {
    let server = start(&["--stream-max-memory", "1mb", "--maxmemory-policy", "allkeys-lru"]);
    let client = &mut server.client();
    add(client, "s", 0..4000);
    client.call(&["XGROUP", "CREATE", "s", "g", "0"]);
    client.call(&["XREADGROUP", "GROUP", "g", "c", "COUNT", "1000", "STREAMS", "s", ">"]);
    wait_until("the entries keep to the limit", || number(client, "stream_memory") <= MB);
    let reads = number(client, "stream_disk_reads");
    client.call(&["XAUTOCLAIM", "s", "g", "c", "99999999", "1-1"]);
    assert_eq!(number(client, "stream_disk_reads"), reads);

    let limit = data_size(client) + 3 * MB;
    set_limit(client, limit);
    let ids = (0..4000).step_by(40).map(|number| format!("1-{number}"));
    let command = Vec::from_iter(["XDEL".into(), "s".into()].into_iter().chain(ids));
    assert_eq!(client.call(&command).integer(), 100);
    assert_eq!(client.call(&["SET", "other", "value"]), Reply::ok());
    assert_eq!(number(client, "evicted_keys"), 0);
}

#[test]
fn past_the_limit_on_disk_entries_stay_in_memory_until_that_is_full() {
    let server =
        start(&["--stream-max-memory", "1mb", "--stream-max-disk", "4mb", "--maxmemory", "12mb"]);
    let client = &mut server.client();
    let is_refused = |first: &usize| matches!(try_add(client, "s", *first..first + 20).pop(), Some(Reply::Error(text)) if text.starts_with(b"OOM"));
    (0..20 * ENTRIES_PER_MB).step_by(20).find(is_refused).expect("memory fills up");
    assert_eq!(number(client, "stream_disk_full"), 1);
    assert!(
        files(&server).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 4 << 20
    );

    client.call(&["CONFIG", "SET", "stream-max-disk", "0"]);
    wait_until("the entries keep to the limit", || number(client, "stream_memory") <= MB);
    assert_eq!(number(client, "stream_disk_full"), 0);
    let len = client.call(&["XLEN", "s"]).integer() as usize;
    consume(client, "s", 0..len);
}

#[test]
fn damaged_files_fail_reads_and_saves_until_their_entries_are_trimmed() {
    let server = start(&["--stream-max-memory", "1", "--save", ""]);
    let client = &mut server.client();
    add(client, "s", 0..500);
    wait_until("the entries are on disk", || number(client, "stream_memory") < 100_000);
    for file in files(&server) {
        let bytes = fs::read(&file).unwrap();
        fs::write(file, Vec::from_iter(bytes.iter().map(|byte| byte ^ 1))).unwrap();
    }
    let script = "return redis.call('XRANGE', KEYS[1], '-', '+')";
    for command in [
        &["XRANGE", "s", "-", "+"][..],
        &["XDEL", "s", "1-7"],
        &["DUMP", "s"],
        &["EVAL", script, "1", "s"],
    ] {
        assert_error(client.call(command), "IOERR stream entries cannot be read from disk");
    }
    assert!(number(client, "stream_disk_read_errors") >= 4);
    assert_error(client.call(&["SAVE"]), "ERR");
    client.call(&["BGSAVE"]);
    wait_for_info(client, "rdb_last_bgsave_status", "err");
    assert!(!server.dir().join("dump.rdb").exists());

    assert_eq!(client.call(&["XTRIM", "s", "MAXLEN", "1"]).integer(), 499);
    assert_eq!(client.call(&["SAVE"]), Reply::ok());
}
