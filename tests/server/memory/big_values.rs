//! Big strings, which requests, keys, the log and replies share.

use slotwise_testing::{Client, Reply, Server, cmd, encode, wait_until};

use super::usage::{data_size, number, servers, set_limit};
use crate::helpers::files::wait_for_info;
use crate::start;

const MB: usize = 1 << 20;

/// Bytes in which every misplaced piece shows.
fn value(seed: usize, len: usize) -> Vec<u8> {
    let pattern: Vec<_> = (0..1021).map(|index: usize| (index * index + seed) as u8).collect();
    let mut value = pattern.repeat(len / pattern.len() + 1);
    value.truncate(len);
    value
}

#[track_caller]
fn assert_is(reply: &Reply, expected: &[u8]) {
    assert!(matches!(reply, Reply::Bulk(bytes) if bytes == expected));
}

#[cfg(target_os = "linux")]
pub(super) fn peak_resident(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

#[test]
#[cfg(target_os = "linux")]
fn a_big_value_is_in_memory_once_from_the_socket_to_the_log_and_back() {
    const SIZE: usize = 60 * MB;
    let big = value(0, SIZE);
    for (server, shards) in servers(&["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"])
    {
        let client = &mut server.client();
        client.call(&["SET", "first", "1"]);
        let before = peak_resident(&server);
        assert_eq!(client.call(&[b"SET", &b"big"[..], &big, b"EX", b"1000"]), Reply::ok());
        for reply in client.pipeline(&[&["GET", "big"][..], &["GETRANGE", "big", "0", "-1"]]) {
            assert_is(&reply, &big);
        }
        let growth = peak_resident(&server) - before;
        assert!(growth < SIZE * 4 / 3, "{growth} at {shards} shards");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_reply_with_a_small_part_of_a_value_keeps_no_copy_of_the_rest() {
    const SIZE: usize = 20 * MB;
    for (server, shards) in servers(&[]) {
        let client = &mut server.client();
        client.call(&[b"SET", &b"big"[..], &value(0, SIZE)]);
        let before = peak_resident(&server);
        let read_and_edit = [&["GETRANGE", "big", "1", "300000"][..], &["SETBIT", "big", "0", "1"]];
        let replies = client.pipeline(&read_and_edit.repeat(10));
        assert_is(&replies[18], &value(0, 300_001)[1..]);
        let growth = peak_resident(&server) - before;
        assert!(growth < 3 * SIZE, "{growth} at {shards} shards");
    }
}

#[test]
fn a_short_append_adds_little_data_to_a_big_value() {
    const SIZE: usize = 16 * MB;
    let server = start(&[]);
    let client = &mut server.client();
    client.call(cmd!["SETRANGE", "big", SIZE - 1, "x"]);
    assert_eq!(client.call(&["APPEND", "big", "y"]).integer() as usize, SIZE + 1);
    let size = client.call(&["MEMORY", "USAGE", "big"]).integer() as usize;
    assert!(size < SIZE + SIZE / 4, "{size}");
}

fn wait_for_output(operator: &mut Client, bytes: usize) {
    wait_until("the replies wait", || {
        let list = operator.call(&["CLIENT", "LIST"]);
        let mut sizes = list.text().split(' ').filter_map(|field| field.strip_prefix("omem="));
        sizes.any(|size| size.parse::<usize>().unwrap() > bytes)
    });
}

#[test]
fn unsent_replies_refer_to_the_value_and_keep_it_as_it_was() {
    let big = value(1, 5 * MB);
    for (server, _) in servers(&["--maxmemory-policy", "allkeys-lru"]) {
        let [operator, reader] = &mut [(); 2].map(|()| server.client());
        let empty = data_size(operator);
        operator.call(&[b"SET", &b"big"[..], &big]);
        set_limit(operator, empty + 7 * MB);
        let before = number(operator, "used_memory");
        let mut pipeline = Vec::new();
        (0..16).for_each(|_| encode(&["GET", "big"], &mut pipeline));
        reader.write(&pipeline).unwrap();
        wait_for_output(operator, 40 * MB);
        assert!(number(operator, "used_memory") < before + MB);

        // The old bytes are now a buffer.
        operator.call(&["SETRANGE", "big", "0", "new"]);
        assert_eq!(operator.call(&["SET", "a", "1"]), Reply::ok());
        assert_eq!(operator.call(&["GETRANGE", "big", "0", "2"]).text(), "new");
        operator.call(&["DEL", "big"]);
        wait_until("the value is no data", || data_size(operator) < empty + 2 * MB);
        (0..16).for_each(|_| assert_is(&reader.read(), &big));
        wait_until("the value is freed", || number(operator, "used_memory") < before - 3 * MB);
        assert_eq!(number(operator, "evicted_keys"), 0);
    }
}

#[test]
fn big_and_small_values_keep_their_order_on_every_path() {
    let [a, b, c] = [(1, 2 * MB), (2, MB + 1), (3, 300_000)].map(|(seed, len)| value(seed, len));
    let writes: [&[&[u8]]; 12] = [
        &[b"SET", b"small", b"1"],
        &[b"SET", b"a", &a],
        &[b"MSET", b"b", &b, b"tiny", b"2", b"c", &c],
        &[b"MULTI"],
        &[b"SET", b"d", &b],
        &[b"RPUSH", b"list", &a, b"x", &c],
        &[b"RENAME", b"d", b"e"],
        &[b"EXEC"],
        &[b"MULTI"],
        &[b"SET", b"f", &a],
        &[b"APPEND", b"f", &c],
        &[b"EXEC"],
    ];
    let check = |server: &Server| {
        let client = &mut server.client();
        let strings = client.call(&["MGET", "a", "small", "none", "b", "c", "list", "e", "f"]);
        let [small, joined] = [b"1".to_vec(), [&a[..], &c].concat()];
        let expected =
            [Some(&a), Some(&small), None, Some(&b), Some(&c), None, Some(&b), Some(&joined)];
        for (reply, expected) in strings.items().iter().zip(expected) {
            match expected {
                Some(bytes) => assert_is(reply, bytes),
                None => assert!(!matches!(reply, Reply::Bulk(_))),
            }
        }
        let list = client.call(&["LRANGE", "list", "0", "-1"]);
        list.items().iter().zip([&a[..], b"x", &c]).for_each(|(reply, it)| assert_is(reply, it));
        assert_is(&client.call(&["EVAL", "return redis.call('GET', 'a')", "0"]), &a);
        assert_eq!((strings.items().len(), list.items().len()), (8, 3));
    };
    for (mut server, _) in servers(&["--appendonly", "yes", "--repl-diskless-sync-delay", "0"]) {
        let replica = start(&["--replicaof", "127.0.0.1", &server.port().to_string()]);
        wait_for_info(&mut replica.client(), "master_link_status", "up");
        let [client, subscriber] = &mut [(); 2].map(|()| server.client());
        subscriber.call(&["SUBSCRIBE", "news"]);
        client.pipeline(&writes);
        client.call(&[b"PUBLISH", &b"news"[..], &a]);
        assert_is(&subscriber.read().items()[2], &a);
        assert_eq!(client.call(cmd!["WAIT", 1, 0]).integer(), 1);
        check(&server);
        check(&replica);
        server.restart(&["--appendonly", "yes"]).unwrap();
        check(&server);
    }
}

#[test]
fn the_backlog_keeps_no_more_of_a_big_request_than_its_own_size() {
    let element = value(4, 400_000);
    let push: Vec<&[u8]> = [&b"RPUSH"[..], b"list"].into_iter().chain([&element[..]; 60]).collect();
    for (server, _) in servers(&["--repl-diskless-sync-delay", "0"]) {
        let replica = start(&["--replicaof", "127.0.0.1", &server.port().to_string()]);
        wait_for_info(&mut replica.client(), "master_link_status", "up");
        let client = &mut server.client();
        let before = number(client, "used_memory");
        client.pipeline(&[&push, &[b"DEL", b"list"]]);
        wait_until("the request is freed", || number(client, "used_memory") < before + 8 * MB);
    }
}

/// A request's head must not push a value of a round size into the allocator's next size class.
#[test]
fn a_value_of_a_round_size_takes_no_more_than_that() {
    const COUNT: usize = 100;
    let server = start(&[]);
    let client = &mut server.client();
    for size in [32 * 1024, 48 * 1024] {
        let (before, value) = (data_size(client), value(0, size));
        for index in 0..COUNT {
            let key = format!("{size}:{index}");
            assert_eq!(client.call(&[b"SET", key.as_bytes(), &value]), Reply::ok());
        }
        let each = (data_size(client) - before) / COUNT;
        assert!(each < size + size / 10, "{each} bytes for {size}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn naming_one_set_many_times_in_a_union_takes_little_memory() {
    let server = start(&[]);
    let client = &mut server.client();
    let members = (0..512).map(|member| member.to_string());
    client.call(&Vec::from_iter(["SADD", "k"].map(String::from).into_iter().chain(members)));
    let before = peak_resident(&server);
    let union = [&["ZUNIONSTORE", "all", "2000"][..], &["k"; 2000]].concat();
    assert_eq!(client.call(&union), Reply::Integer(512));
    let growth = peak_resident(&server) - before;
    assert!(growth < 12 * MB, "{growth}");
}

#[test]
#[cfg(feature = "json")]
fn an_overwritten_document_is_freed_on_another_thread() {
    let server = start(&[]);
    let client = &mut server.client();
    client.call(&["JSON.SET", "doc", "$", &format!("[{}]", ["{}"; 2000].join(","))]);
    client.call(&["SET", "doc", "small"]);
    wait_for_info(client, "lazyfreed_objects", "1");
}
