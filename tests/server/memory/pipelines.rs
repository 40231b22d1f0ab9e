//! `maxmemory` holds within a pipeline, and only data counts towards it.

use std::process::Command;
use std::time::Duration;

use slotwise_testing::{Client, Reply, cmd, encode, wait_until};

use super::usage::{data_size, fill, number, servers, set_limit};
use crate::start;

const MB: usize = 1 << 20;
const LIMIT: usize = 30 * MB;
const VALUE_SIZE: usize = MB;

/// Ways in which a short request adds a value. `#` is a new number each time, and `@` the value's last bit.
const UNITS: [&[&[&str]]; 5] = [
    &[&["SETBIT", "key:#", "@", "1"]],
    &[&["COPY", "model", "key:#"]],
    &[&["MULTI"], &["SET", "beside:#", "1"], &["SETBIT", "key:#", "@", "1"], &["EXEC"]],
    &[&["EVAL", "return redis.call('SETBIT', KEYS[1], ARGV[1], 1)", "1", "key:#", "@"]],
    &[&["MULTI"], &["CMS.INITBYDIM", "key:#", "250000", "1"], &["EXEC"]],
];

/// Sends the unit 80 times in one write.
fn send_flood(client: &mut Client, unit: &[&[&str]]) {
    let (last_bit, mut pipeline) = ((VALUE_SIZE * 8 - 1).to_string(), Vec::new());
    for number in 0..80 {
        for command in unit {
            let fill_in =
                |word: &&str| word.replace('#', &number.to_string()).replace('@', &last_bit);
            encode(&command.iter().map(fill_in).collect::<Vec<_>>(), &mut pipeline);
        }
    }
    client.write(&pipeline).unwrap();
}

/// Returns the numbers of the units that were refused.
fn flood(client: &mut Client, unit: &[&[&str]]) -> Vec<usize> {
    send_flood(client, unit);
    let is_refused = |_: &usize| {
        let replies: Vec<_> = unit.iter().map(|_| client.read().to_string()).collect();
        replies.concat().contains("OOM command not allowed")
    };
    (0..80).filter(is_refused).collect()
}

#[test]
fn a_pipeline_is_refused_from_where_it_passes_the_limit() {
    for (server, shards) in servers(&[]) {
        let client = &mut server.client();
        for unit in UNITS {
            client.pipeline(&[&["CONFIG", "SET", "maxmemory", "0"][..], &["FLUSHALL"]]);
            client.call(cmd!["SETRANGE", "model", VALUE_SIZE - 1, "x"]);
            set_limit(client, LIMIT);
            let refused = flood(client, unit);
            let size = data_size(client);
            let range = LIMIT - MB..LIMIT + shards * VALUE_SIZE + MB;
            assert!(range.contains(&size), "{unit:?}: {size} at {shards} shards");
            for number in 0..80 {
                let keys = cmd!["EXISTS", format!("key:{number}"), format!("beside:{number}")];
                assert_eq!(client.call(keys).integer() == 0, refused.contains(&number), "{unit:?}");
            }
        }
    }
}

#[test]
fn a_cache_evicts_in_the_middle_of_a_pipeline() {
    const SET_AND_MEASURE: &str = "local info = redis.call('INFO', 'memory')
        redis.call('SETRANGE', KEYS[1], ARGV[1], 'x')
        return info:match('used_memory:(%d+)') - info:match('not_counted_for_evict:(%d+)')";
    let args = ["--maxmemory", "30mb", "--maxmemory-policy", "allkeys-lru", "--appendonly", "yes"];
    for (mut server, shards) in servers(&args) {
        let client = &mut server.client();
        for unit in [UNITS[0], UNITS[2], UNITS[3]] {
            client.call(&["FLUSHALL"]);
            assert_eq!(flood(client, unit), [], "{unit:?}");
        }
        let peak = number(client, "used_memory_peak") - number(client, "mem_not_counted_for_evict");
        assert!(peak < LIMIT + (shards + 8) * VALUE_SIZE, "{peak} at {shards} shards");
        let mut pipeline = Vec::new();
        (0..80).for_each(|key| encode(cmd!["EVAL", SET_AND_MEASURE, 1, key, MB], &mut pipeline));
        client.write(&pipeline).unwrap();
        assert!((0..80).all(|_| (client.read().integer() as usize) < LIMIT + MB));

        // The log has each eviction in its place.
        set_limit(client, 0);
        let keys = client.call(&["DBSIZE"]);
        server.restart(&["--appendonly", "yes"]).unwrap();
        assert_eq!(server.client().call(&["DBSIZE"]), keys);
    }
}

#[test]
fn a_pipeline_waits_for_flushed_tables_that_a_save_keeps() {
    for policy in ["noeviction", "allkeys-lru"] {
        // Compressed, the tables would be small enough for the flush to save them by itself.
        let args = ["--maxmemory", "40mb", "--maxmemory-policy", policy, "--rdbcompression", "no"];
        for (server, shards) in servers(&args) {
            let [operator, client] = &mut [(); 2].map(|()| server.client());
            fill(operator, "kept", 200, 100);
            operator.call(&["SELECT", "1"]);
            fill(operator, "flushed", 3000, 8000);
            // The save waits for someone to read its file.
            let file = server.dir().join(format!("temp-bgsave-{}.rdb", server.pid()));
            assert!(Command::new("mkfifo").arg(file).status().unwrap().success());
            operator.pipeline(&[&["BGSAVE"], &["FLUSHDB"]]);
            send_flood(client, UNITS[0]);
            wait_until("the limit is reached", || data_size(operator) > 39 * MB);
            assert!(data_size(operator) < 41 * MB + shards * VALUE_SIZE, "{policy} at {shards}");
            assert_eq!(number(operator, "evicted_keys"), 0);
        }
    }
}

#[test]
fn a_deletion_makes_room_for_the_next_command_of_its_pipeline() {
    for (server, _) in servers(&["--maxmemory", "30mb"]) {
        let client = &mut server.client();
        for deletion in ["DEL", "UNLINK"] {
            client.call(cmd!["SETRANGE", "big", LIMIT, "x"]);
            let replies = client.pipeline(&[&[deletion, "big"][..], &["SET", "a", "1"]]);
            assert_eq!(replies, [Reply::Integer(1), Reply::ok()]);
        }
    }
}

#[test]
fn buffers_cause_no_evictions() {
    let value = "x".repeat(100_000);
    for (server, _) in servers(&["--maxmemory-policy", "allkeys-lru", "--appendonly", "yes"]) {
        let [operator, reader, queuer, talker] = &mut [(); 4].map(|()| server.client());
        fill(operator, "key", 2000, 1000);
        operator.call(&["SET", "value", &value]);
        let limit = data_size(operator) + 3 * MB;
        set_limit(operator, limit);

        queuer.call(&["MULTI"]);
        for _ in 0..200 {
            reader.send(&["GET", "value"]);
            queuer.call(&["SET", "value", &value]);
        }
        talker
            .write(format!("*2\r\n$4\r\nECHO\r\n$9000000\r\n{}", value.repeat(80)).as_bytes())
            .unwrap();
        let script = "local held = string.rep('x', 2^23) return redis.call('SET', 'a', #held)";
        assert_eq!(operator.call(&["EVAL", script, "0"]), Reply::ok());
        wait_until("the buffers fill", || number(operator, "used_memory") > limit + 25 * MB);
        assert_eq!(queuer.call(&["EXEC"]).items().len(), 200);
        assert_eq!(operator.call(&["SET", "b", "1"]), Reply::ok());
        assert_eq!(number(operator, "evicted_keys"), 0);
    }
}

#[test]
fn a_cache_of_big_collections_loses_no_more_of_them_than_it_must() {
    let element = "x".repeat(1000);
    let push: Vec<_> = ["RPUSH", "model"].into_iter().chain([&*element; 2000]).collect();
    for (server, shards) in servers(&["--maxmemory", "30mb", "--maxmemory-policy", "volatile-ttl"])
    {
        let client = &mut server.client();
        client.call(&push);
        let copy: &[&[&str]] = &[&["COPY", "model", "key:#"], &["EXPIRE", "key:#", "1000#"]];
        flood(client, copy);
        wait_until("the victims are freed", || number(client, "lazyfree_pending_objects") == 0);
        let keys = client.call(&["DBSIZE"]).integer();
        assert!(keys >= 8, "{keys} of the 14 keys that fit, at {shards} shards");
    }
}

#[test]
fn what_a_read_needs_while_it_runs_causes_no_evictions() {
    let server = start(&["--shards", "16", "--maxmemory-policy", "allkeys-lru"]);
    let [reader, operator] = &mut [(); 2].map(|()| server.client());
    let members = (0..60_000).map(|number| format!("member:{number:020}"));
    reader.call(&["SADD".into(), "set".into()].into_iter().chain(members).collect::<Vec<String>>());
    fill(operator, "key", 2000, 100);
    let limit = data_size(operator) + MB;
    set_limit(operator, limit);
    for read in
        [&["SUNION", "set", "{set}none"][..], &["SORT_RO", "set", "ALPHA", "LIMIT", "0", "1"]]
    {
        reader.send(read);
        while reader.is_silent_for(Duration::from_millis(1)) {
            assert_eq!(operator.call(&["SET", "key:0", "1"]), Reply::ok());
        }
        assert!(!reader.read().items().is_empty());
    }
    assert_eq!(number(operator, "evicted_keys"), 0);
}

#[test]
fn what_a_pipeline_of_gathers_has_found_causes_no_evictions() {
    let server = start(&["--shards", "4", "--maxmemory-policy", "allkeys-lru"]);
    let client = &mut server.client();
    fill(client, "key", 4000, 1);
    let limit = data_size(client) + MB;
    set_limit(client, limit);
    let mut pair = Vec::new();
    encode(&["KEYS", "*"], &mut pair);
    encode(&["SET", "key:0", "1"], &mut pair);
    client.write(&pair.repeat(40)).unwrap();
    for _ in 0..40 {
        assert_eq!((client.read().items().len(), client.read()), (4000, Reply::ok()));
    }
    assert_eq!(number(client, "evicted_keys"), 0);
}
