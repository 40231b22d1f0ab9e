//! The writes that wait for replicas are held once. Neither they nor those that wait for the append-only
//! log are taken for data.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use slotwise_testing::{Reply, cmd, encode, wait_until};

use super::stalled::{KEYS, MB, Stall, Stalled, VALUE_SIZE, listed};
use super::usage::{fill, number, set_limit};
use crate::start;

fn assert_stream_is_held_once_and_is_not_data(stall: Stall) {
    for shards in ["1", "16"] {
        let mut stalled = Stalled::new(shards, 2, stall);
        // Under `noeviction`, a write fails if anything else counts as data.
        stalled.configure("maxmemory", stalled.used_before + 8 * MB);
        for _ in 0..2 {
            fill(&mut stalled.client, "key", KEYS, VALUE_SIZE - 1);
        }
        // A socket that seemed full may yet have taken a little.
        let (least, stream) = (KEYS * VALUE_SIZE, stalled.number("master_repl_offset"));
        let grown = stalled.number("used_memory").saturating_sub(stalled.used_before);
        let [total, backlog, replicas] =
            ["total_replication_buffers", "replication_backlog", "clients_slaves"]
                .map(|name| stalled.number(&format!("mem_{name}")));
        assert!(grown < total + 14 * MB, "{grown} with {total} at {shards} shards");
        assert_eq!(backlog, MB);
        let held = if stall == Stall::BeforeSync { MB..2 * MB } else { least..stream + MB };
        assert!(held.contains(&total) && held.contains(&(backlog + replicas)), "{total}");
        assert!(stalled.number("mem_not_counted_for_evict") + MB >= replicas);
        for field in ["omem", "tot-mem"] {
            let sizes = listed(&mut stalled.client, field);
            let is_real = |&size: &usize| (least..stream + 4 * MB).contains(&size);
            assert!(sizes.len() == 2 && (replicas < MB || sizes.iter().all(is_real)), "{sizes:?}");
        }

        stalled.assert_replicas_catch_up();
        wait_until("the stream is freed", || {
            stalled.number("mem_total_replication_buffers") < 2 * MB
                && listed(&mut stalled.client, "omem") == [0, 0]
        });
    }
}

#[test]
fn replicas_that_stall_online_share_the_stream() {
    assert_stream_is_held_once_and_is_not_data(Stall::Online);
}

#[test]
fn replicas_that_stall_in_a_diskless_sync_share_the_stream() {
    assert_stream_is_held_once_and_is_not_data(Stall::InDisklessSync);
}

#[test]
fn replicas_that_stall_in_a_sync_through_a_file_share_the_stream() {
    assert_stream_is_held_once_and_is_not_data(Stall::InDiskSync);
}

#[test]
fn replicas_that_wait_for_a_sync_need_none_of_the_stream() {
    assert_stream_is_held_once_and_is_not_data(Stall::BeforeSync);
}

#[test]
fn big_values_that_only_a_stalled_replica_needs_evict_nothing() {
    for shards in ["1", "16"] {
        let mut stalled = Stalled::new(shards, 1, Stall::Online);
        stalled.configure("maxmemory-policy", "allkeys-lru");
        stalled.configure("maxmemory", stalled.used_before + 10 * MB);
        let value = "x".repeat(2 * MB);
        for _ in 0..20 {
            assert_eq!(stalled.client.call(&["SET", "big", &value]), Reply::ok());
        }
        assert!(stalled.number("mem_clients_slaves") > 20 * MB);
        assert_eq!(stalled.number("evicted_keys"), 0);
        stalled.assert_replicas_catch_up();
    }
}

#[test]
fn the_output_limit_cuts_off_stalled_replicas_and_frees_their_stream() {
    let cases = [
        ("1", Stall::Online, "replica 4mb 0 0"),
        ("16", Stall::Online, "replica 0 4mb 0"),
        ("1", Stall::InDiskSync, "replica 0 4mb 0"),
        ("16", Stall::InDisklessSync, "replica 4mb 0 0"),
    ];
    for (shards, stall, limit) in cases {
        let mut stalled = Stalled::new(shards, 2, stall);
        stalled.configure("client-output-buffer-limit", limit);
        fill(&mut stalled.client, "key", KEYS, VALUE_SIZE);
        wait_until("the replicas are cut off", || {
            stalled.number("client_output_buffer_limit_disconnections") == 2
                && stalled.number("used_memory") < stalled.used_before + 8 * MB
        });
        assert_eq!(stalled.number("connected_slaves"), 0);
        assert!(stalled.number("mem_total_replication_buffers") < 2 * MB);
    }
}

#[test]
fn partial_resyncs_copy_nothing() {
    for shards in ["1", "16"] {
        let server = start(&["--shards", shards, "--repl-backlog-size", "64mb"]);
        let client = &mut server.client();
        let request = |line: &str| {
            let mut link = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
            write!(link, "{line}\r\n").unwrap();
            BufReader::new(link)
        };
        // The first replica starts the backlog.
        request("PSYNC ? -1").read_line(&mut String::new()).unwrap();
        wait_until("it has left", || number(client, "connected_slaves") == 0);
        client.call(&["SET", "first", "1"]);
        let (id, offset) =
            (client.info("master_replid").unwrap(), number(client, "master_repl_offset"));
        let mut missed = Vec::new();
        for number in 0..300 {
            let command = cmd!["SET", "key", number.to_string().repeat(number * 100)];
            encode(command, &mut missed);
            client.call(command);
        }

        let before = number(client, "used_memory");
        let links = [(); 4].map(|()| request(&format!("PSYNC {id} {}", offset + 1)));
        wait_until("the resyncs", || {
            number(client, "total_net_repl_output_bytes") >= 4 * missed.len()
        });
        assert!(number(client, "used_memory") < before + 2 * MB);
        for mut link in links {
            let mut received = vec![0; "+CONTINUE\r\n".len() + missed.len()];
            link.read_exact(&mut received).unwrap();
            assert!(received.strip_prefix(b"+CONTINUE\r\n") == Some(&missed));
        }
    }
}

#[test]
fn a_replica_evicts_nothing_for_a_transaction_that_it_has_yet_to_receive_whole() {
    for shards in ["1", "16"] {
        let args = "--replica-ignore-maxmemory no --maxmemory-policy allkeys-lru --shards";
        let replica = start(&args.split(' ').chain([shards]).collect::<Vec<_>>());
        let (mut link, client) = (crate::replication::lead(&replica), &mut replica.client());
        let (mut stream, value) = (Vec::new(), "x".repeat(VALUE_SIZE));
        (0..100).for_each(|key| encode(cmd!["SET", key, value], &mut stream));
        link.write_all(&stream).unwrap();
        wait_until("the keys", || client.call(&["DBSIZE"]) == Reply::Integer(100));
        let used = number(client, "used_memory");
        set_limit(client, used + 4 * MB);

        encode(&["MULTI"], &mut stream);
        (0..KEYS).for_each(|_| encode(&["SET", "0", &value], &mut stream));
        link.write_all(&stream).unwrap();
        wait_until("the buffer", || number(client, "used_memory") > used + 16 * MB);
        link.write_all(b"SET last 1\r\nEXEC\r\n").unwrap();
        wait_until("the transaction", || client.call(&["EXISTS", "last"]).integer() == 1);
        assert_eq!(number(client, "evicted_keys"), 0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn writes_that_the_append_only_log_cannot_take_yet_evict_nothing() {
    use super::stalled::{fill_disk, start_with_disk_to_fill};
    for shards in ["1", "16"] {
        let args =
            "--appendonly yes --busy-reply-threshold 0 --maxmemory-policy allkeys-lru --shards";
        let server = start_with_disk_to_fill(&args.split(' ').chain([shards]).collect::<Vec<_>>());
        let [writer, client] = &mut [(); 2].map(|()| server.client());
        fill(client, "key", 100, VALUE_SIZE);
        let used = number(client, "used_memory");
        set_limit(client, used + 4 * MB);
        fill_disk(&server, 2 * MB as u64);
        let script = "for _ = 1, ARGV[2] do redis.call('SET', KEYS[1], ARGV[1]) end";
        writer.send(cmd!["EVAL", script, 1, "key:0", "x".repeat(VALUE_SIZE), KEYS]);
        wait_until("the write fails", || number(client, "aof_buffer_length") > 16 * MB);
        assert!(number(client, "mem_not_counted_for_evict") > 16 * MB);

        fill_disk(&server, rlimit::INFINITY);
        assert_eq!(writer.read(), Reply::Nil);
        assert_eq!(number(client, "evicted_keys"), 0);
    }
}
