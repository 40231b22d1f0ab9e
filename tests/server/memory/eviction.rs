//! `maxmemory`: which keys each policy evicts, and what is refused when none can be.

use std::ops::Range;

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use super::usage::{data_size, fill, number, set_limit};
use crate::helpers::files::wait_for_info;
use crate::persistence::append_only::{LOGGING, wait_for_rewrite};
use crate::start;

const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'.";
const KB: usize = 1024;
const GROUP: usize = 200;
const VALUE_SIZE: usize = 8 * KB;

fn keys(prefix: &str, numbers: Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(move |number| format!("{prefix}:{number}"))
}

fn on_group(client: &mut Client, command: &str, prefix: &str) -> Reply {
    let command: Vec<_> = [command.to_owned()].into_iter().chain(keys(prefix, 0..GROUP)).collect();
    client.call(&command)
}

fn survivors(client: &mut Client, prefix: &str) -> usize {
    on_group(client, "EXISTS", prefix).integer() as usize
}

/// Creates a group of keys, each with RESTORE's `option`.
fn restore(client: &mut Client, prefix: &str, ttl: &str, option: [&str; 2]) {
    client.call(&["SET", "model", &"x".repeat(VALUE_SIZE)]);
    let Reply::Bulk(payload) = client.call(&["DUMP", "model"]) else {
        panic!("DUMP gives a string")
    };
    client.call(&["DEL", "model"]);
    let [option, value] = option.map(str::as_bytes);
    for key in keys(prefix, 0..GROUP) {
        let command = [b"RESTORE", key.as_bytes(), ttl.as_bytes(), &payload, option, value];
        assert_eq!(client.call(&command), Reply::ok());
    }
}

/// Lowers the limit by half a group, and waits for it to hold.
fn squeeze(client: &mut Client) {
    let limit = data_size(client) - GROUP / 2 * VALUE_SIZE;
    set_limit(client, limit);
    assert_eq!(client.call(&["SET", "last", "1"]), Reply::ok());
}

#[track_caller]
fn assert_error(reply: Reply, start: &str) {
    assert!(
        matches!(&reply, Reply::Error(text) if text.starts_with(start.as_bytes())),
        "{reply:?}"
    );
}

#[test]
fn each_policy_chooses_its_victims() {
    let (idle, fresh) = (["IDLETIME", "100000"], ["IDLETIME", "0"]);
    let (rare, frequent) = (["FREQ", "3"], ["FREQ", "100"]);
    for (policy, weak, strong) in [
        ("allkeys-lru", idle, fresh),
        ("allkeys-lrm", idle, fresh),
        ("allkeys-lfu", rare, frequent),
        ("allkeys-random", idle, fresh),
        ("volatile-lru", idle, fresh),
        ("volatile-lrm", idle, fresh),
        ("volatile-lfu", rare, frequent),
        ("volatile-random", idle, fresh),
        ("volatile-ttl", fresh, idle),
    ] {
        let server = start(&["--maxmemory-policy", policy, "--maxmemory-samples", "10"]);
        let client = &mut server.client();
        restore(client, "weak", "1000000", weak);
        restore(client, "strong", "2000000", strong);
        restore(client, "lasting", "0", weak);
        squeeze(client);
        let lost = ["weak", "strong", "lasting"].map(|group| GROUP - survivors(client, group));
        let [weak, strong, lasting] = lost;
        assert!(weak > 0 && (GROUP / 3..GROUP).contains(&lost.iter().sum()), "{policy}: {lost:?}");
        assert_eq!(strong > 0, policy.ends_with("random"), "{policy}: {lost:?}");
        assert_eq!(lasting > 0, policy.starts_with("allkeys"), "{policy}: {lost:?}");
    }
}

#[test]
fn hot_keys_stay_after_a_switch_of_policy() {
    for (first, second, cold) in [
        ("allkeys-lru", "allkeys-lfu", ["IDLETIME", "0"]),
        ("allkeys-lfu", "allkeys-lru", ["FREQ", "5"]),
    ] {
        let server = start(&["--maxmemory-policy", first, "--maxmemory-samples", "20"]);
        let client = &mut server.client();
        let heat = |client: &mut Client| (0..50).for_each(|_| _ = on_group(client, "TOUCH", "hot"));
        for group in ["cold", "colder", "hot"] {
            restore(client, group, "0", cold);
        }
        heat(client);
        client.call(&["CONFIG", "SET", "maxmemory-policy", second]);
        if second == "allkeys-lfu" {
            assert!(client.call(&["OBJECT", "FREQ", "cold:0"]).integer() <= 5);
            heat(client);
        } else {
            assert!(client.call(&["OBJECT", "IDLETIME", "hot:0"]).integer() < 150);
        }
        squeeze(client);
        assert_eq!(survivors(client, "hot"), GROUP, "{first} to {second}");
    }
}

#[test]
fn idle_times_and_counters_outlast_restarts_and_reach_replicas() {
    for (policy, field, value, expected) in [
        ("allkeys-lru", "IDLETIME", "2000", 2000..2100),
        ("volatile-lrm", "IDLETIME", "900000", 900_000..902_200),
        ("allkeys-lfu", "FREQ", "100", 98..101),
    ] {
        let assert_kept = |server: &Server, route: &str| {
            let found = server.client().call(&["OBJECT", field, "key:0"]).integer();
            assert!(expected.contains(&found), "{found} under {policy}, by {route}");
        };
        let policy = ["--maxmemory-policy", policy, "--repl-diskless-sync-delay", "0"];
        let mut server = start(&[&policy, LOGGING].concat());
        let client = &mut server.client();
        restore(client, "key", "1000000", [field, value]);

        let port = server.port().to_string();
        let replica = start(&[&policy[..], &["--replicaof", "127.0.0.1", &port]].concat());
        wait_for_info(&mut replica.client(), "master_link_status", "up");
        assert_kept(&replica, "a full sync");

        client.call(&["SAVE"]);
        client.call(&["BGREWRITEAOF"]);
        wait_for_rewrite(client);
        for (route, options) in [("the log", LOGGING), ("the snapshot", &[])] {
            server.kill();
            server.restart(&[&policy, options].concat()).unwrap();
            assert_kept(&server, route);
        }
    }
}

#[test]
fn a_read_protects_a_key_under_lru_and_only_a_write_under_lrm() {
    for (policy, reads_protect) in [("allkeys-lru", true), ("allkeys-lrm", false)] {
        let server = start(&["--maxmemory-policy", policy, "--maxmemory-samples", "20"]);
        let client = &mut server.client();
        for (group, idle) in [("idle", "1000"), ("read", "2000"), ("written", "3000")] {
            restore(client, group, "0", ["IDLETIME", idle]);
        }
        for (read, written) in keys("read", 0..GROUP).zip(keys("written", 0..GROUP)) {
            client.pipeline(&[&["STRLEN", &read], &["SETRANGE", &written, "0", "y"]]);
        }
        squeeze(client);
        assert_eq!(survivors(client, "written"), GROUP);
        assert_eq!(survivors(client, "read") == GROUP, reads_protect);
    }
}

#[test]
fn old_keys_go_first_even_if_one_shard_has_them_all() {
    let server = start(&["--maxmemory-policy", "allkeys-lru", "--maxmemory-samples", "20"]);
    let client = &mut server.client();
    restore(client, "{a}old", "0", ["IDLETIME", "1000"]);
    restore(client, "{a}older", "0", ["IDLETIME", "2000"]);
    let limit = data_size(client);
    set_limit(client, limit);
    for key in keys("{b}new", 0..GROUP) {
        assert_eq!(client.call(&["SET", &key, &"x".repeat(VALUE_SIZE)]), Reply::ok());
    }
    assert_eq!(survivors(client, "{b}new"), GROUP);
    assert!(survivors(client, "{a}older") < survivors(client, "{a}old"));
    assert!(data_size(client) < limit + 128 * KB);
}

#[test]
fn eviction_notifies_breaks_watches_and_is_logged() {
    let args = ["--shards", "4", "--appendonly", "yes", "--maxmemory-policy", "volatile-lru"];
    let mut server = start(&args);
    let [client, watcher, subscriber] = &mut [(); 3].map(|()| server.client());
    client.call(&["CONFIG", "SET", "notify-keyspace-events", "Ee"]);
    subscriber.call(&["SUBSCRIBE", "__keyevent@0__:evicted"]);
    fill(client, "lasting", 5000, 1);
    client.call(&["SET", "victim", "1", "EX", "1000"]);
    watcher.call(&["WATCH", "victim"]);
    set_limit(client, 1);
    assert_eq!(subscriber.read().items()[2].text(), "victim");
    assert_error(client.call(&["SET", "a", "1"]), OOM);
    assert_eq!(number(client, "evicted_keys"), 1);
    let replies = watcher.pipeline(&[&["MULTI"], &["PING"], &["EXEC"]]);
    assert!(!matches!(replies[2], Reply::Array(_)), "{replies:?}");

    // No limit applies to loading.
    server.restart(&["--appendonly", "yes", "--maxmemory", "1"]).unwrap();
    let client = &mut server.client();
    assert_eq!(client.call(&["DBSIZE"]).integer(), 5000);
}

#[test]
fn a_snapshot_keeps_the_keys_that_are_evicted_while_it_runs() {
    let mut server = start(&["--maxmemory-policy", "allkeys-random", "--rdbcompression", "no"]);
    let client = &mut server.client();
    fill(client, "key", 4000, 4 * KB);
    client.pipeline(&[&["BGSAVE"][..], &["CONFIG", "SET", "maxmemory", "10mb"]]);
    assert_eq!(client.call(&["SET", "last", "1"]), Reply::ok());
    wait_until("the snapshot is saved", || number(client, "rdb_bgsave_in_progress") == 0);
    assert!((500..2500).contains(&client.call(&["DBSIZE"]).integer()));
    server.kill();
    server.restart(&["--shards", "4"]).unwrap();
    assert_eq!(server.client().call(&["DBSIZE"]).integer(), 4000);
}

#[test]
fn deleted_data_makes_room_at_once() {
    let server = start(&[]);
    let client = &mut server.client();
    fill(client, "key", 30_000, 200);
    let used = data_size(client);
    set_limit(client, used - 2048 * KB);
    assert_error(client.call(&["SET", "a", "1"]), OOM);
    assert_eq!(client.call(&["FLUSHALL"]), Reply::ok());
    assert_eq!(client.call(&["SET", "a", "1"]), Reply::ok());
}

#[test]
fn a_full_server_refuses_only_what_could_add_to_it() {
    let server = start(&[]);
    let [client, admin] = &mut [(); 2].map(|()| server.client());
    client.call(&["SET", "a", "1"]);
    client.pipeline(&[&["MULTI"][..], &["DEL", "a"], &["SET", "b", "1"]]);
    set_limit(admin, 1);
    assert_error(
        client.call(&["EXEC"]),
        &format!("EXECABORT Transaction discarded because of: {OOM}"),
    );
    for queued in [&["SET", "b", "1"], &["EVAL", "#!lua\nreturn 1", "0"]] {
        client.call(&["MULTI"]);
        assert_error(client.call(queued), OOM);
        assert_error(client.call(&["EXEC"]), "EXECABORT Transaction discarded because of previous");
    }
    let replies = client.pipeline(&[
        &["GET", "a"][..],
        &["MSET", "b", "1", "c", "1"],
        &["DEL", "a", "b", "c"],
    ]);
    assert_eq!((replies[0].text(), replies[2].integer()), ("1", 1));
    assert_error(replies[1].clone(), OOM);
    set_limit(admin, 0);
    assert_eq!(client.call(&["SET", "a", "1"]), Reply::ok());
}

#[test]
fn scripts_on_a_full_server_follow_their_flags_or_their_first_write() {
    const SET: &str = "redis.call('SET', KEYS[1], 1) return 1";
    let server = start(&[]);
    let client = &mut server.client();
    let library = "#!lua name=l\nredis.register_function('plain', function() return 1 end)";
    client.call(&["FUNCTION", "LOAD", library]);
    set_limit(client, 1);
    assert_error(client.call(&["FCALL", "plain", "0"]), OOM);
    for (script, runs) in [
        ("return 1".to_owned(), true),
        (SET.to_owned(), false),
        (format!("redis.call('DEL', KEYS[1]) {SET}"), true),
        ("#!lua\nreturn 1".to_owned(), false),
        ("#!lua flags=no-writes\nreturn 1".to_owned(), true),
        (format!("#!lua flags=allow-oom\n{SET}"), true),
    ] {
        let digest = client.call(&["SCRIPT", "LOAD", &script]);
        for command in [cmd!["EVAL", script, 1, "a"], cmd!["EVALSHA", digest.text(), 1, "a"]] {
            match client.call(command) {
                reply if runs => assert_eq!(reply.integer(), 1),
                reply => assert_error(reply, OOM),
            }
        }
    }
}
