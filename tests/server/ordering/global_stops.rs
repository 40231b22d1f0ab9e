//! Normal running never holds every shard at once, as INFO's counters show.

use slotwise_testing::{Client, Reply, cmd, wait_until};

use super::{LOG, NO_LOG, run, send_all, start, start_replica, tag};
use crate::memory::usage::{data_size, number, set_limit};

const SHARDS: usize = 16;

/// What clients, pools and monitors send. Each line is one connection's, which then closes.
const ROUTINE: &[&str] = &[
    "HELLO 3 AUTH default any SETNAME pool; CLIENT SETINFO LIB-NAME test; SELECT 1; QUIT",
    "AUTH default any; CLIENT SETNAME pool; CLIENT GETNAME; CLIENT ID; CLIENT INFO",
    "CLIENT NO-EVICT ON; CLIENT NO-TOUCH ON; CLIENT REPLY ON; RESET",
    "PING; ECHO hello; TIME",
    "COMMAND COUNT; COMMAND INFO get; COMMAND DOCS get; COMMAND GETKEYS GET a",
    "SET a 1 EX 100; GET a; MSET a 1 b 2; MGET a b; RENAME a c; DEL b c",
    "WATCH a b; MULTI; INCR a; INCR b; EXEC",
    "WATCH a b; UNWATCH",
    "WATCH a b; RESET",
    "WATCH a b",
    "BLPOP x y 0.001; RPUSH x 1; BLMOVE x y LEFT LEFT 0; DEL y",
    "SUBSCRIBE news; PING; UNSUBSCRIBE",
    "PSUBSCRIBE news:*; PUNSUBSCRIBE",
    "SSUBSCRIBE news; SUNSUBSCRIBE",
    "SUBSCRIBE news; RESET",
    "SUBSCRIBE news",
    "PUBLISH news 1; SPUBLISH news 1",
    "PUBSUB CHANNELS; PUBSUB NUMSUB news; PUBSUB NUMPAT; PUBSUB SHARDCHANNELS",
    "SCRIPT LOAD return(1); SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db",
    "EVAL return(redis.call('INCR',KEYS[1])) 1 a",
    "EVAL return(redis.call('INCR',ARGV[1])) 0 a",
    "MULTI; EVAL return(redis.call('INCR',ARGV[1])) 0 a; INCR b; EXEC",
    "FUNCTION LIST; FUNCTION STATS",
    "SET a 1; WAIT 1 1",
    "SET a 1; WAITAOF 0 1 1",
    "SCAN 0; SCAN 0 MATCH a* COUNT 1000",
    "KEYS *",
    "DBSIZE",
    "INFO; INFO everything",
    "ROLE",
    "LASTSAVE",
    "CONFIG GET *",
    "CLIENT LIST",
    "SLOWLOG GET; SLOWLOG LEN",
    "LATENCY LATEST; LATENCY HISTORY command; LATENCY HISTOGRAM",
    "MEMORY USAGE a; MEMORY STATS",
    "ACL WHOAMI; ACL LOG",
    "MODULE LIST",
];

fn global_stops(client: &mut Client) -> usize {
    number(client, "dispatch_global_stops")
}

/// One figure of INFO shards, for each shard.
fn by_shard(client: &mut Client, name: &str) -> Vec<usize> {
    let info = run(client, "INFO shards");
    let figures = info.text().split([':', ',', '\r']).filter_map(|pair| pair.split_once('='));
    figures.filter(|(found, _)| *found == name).map(|(_, value)| value.parse().unwrap()).collect()
}

#[test]
fn what_clients_pools_and_monitors_send_stops_nothing() {
    for log in [NO_LOG, LOG] {
        let server = start(SHARDS, &[log]);
        let _replica = (log == LOG).then(|| start_replica(1, &server));
        let observer = &mut server.client();
        let mut before = global_stops(observer);
        let stops = |lines: &&&str| {
            let mut client = server.client();
            let id = run(&mut client, "CLIENT ID");
            for line in lines.split("; ") {
                let reply = run(&mut client, line);
                assert!(!matches!(reply, Reply::Error(_)), "{line}: {reply}");
            }
            drop(client);
            let listing = format!("CLIENT LIST ID {id}");
            wait_until("the client is gone", || run(observer, &listing).text().is_empty());
            let after = global_stops(observer);
            std::mem::replace(&mut before, after) != after
        };
        let culprits: Vec<_> = ROUTINE.iter().filter(stops).collect();
        assert!(culprits.is_empty(), "{culprits:#?}");

        run(observer, "FLUSHALL");
        assert_eq!(global_stops(observer), before + 1);
    }
}

#[test]
fn an_unproven_script_borrows_only_the_shards_that_it_touches() {
    let source = "for _, key in ipairs(ARGV) do redis.call('INCR', key) end return #ARGV";
    for log in [NO_LOG, LOG] {
        let server = start(SHARDS, &[log]);
        let client = &mut server.client();
        let stops = global_stops(client);
        for touched in [&[5][..], &[3, 7, 12], &[15, 0], &[9, 8, 9, 2]] {
            let mut expected = by_shard(client, "loans");
            assert_eq!(expected.len(), SHARDS);
            let keys: Vec<_> = touched.iter().copied().map(tag).collect();
            let command = [cmd!["EVAL", source, 1, keys[0]], &keys[..]].concat();
            assert_eq!(client.call(&command).integer() as usize, touched.len());
            (0..SHARDS)
                .filter(|shard| touched.contains(shard))
                .for_each(|shard| expected[shard] += 1);
            assert_eq!(by_shard(client, "loans"), expected, "{touched:?}");
        }
        assert_eq!(global_stops(client), stops);
    }
}

/// Creates keys with RESTORE's `option`, a few at a time.
fn restore(
    client: &mut Client,
    keys: impl Iterator<Item = String>,
    payload: &[u8],
    option: [&str; 2],
) {
    let [option, value] = option.map(str::as_bytes);
    for keys in keys.collect::<Vec<_>>().chunks(10) {
        let commands =
            keys.iter().map(|key| vec![b"RESTORE", key.as_bytes(), b"0", payload, option, value]);
        send_all(client, &commands.collect::<Vec<_>>());
        keys.iter().for_each(|_| assert_eq!(client.read(), Reply::ok()));
    }
}

#[test]
fn eviction_stops_nothing_and_spares_hot_keys_when_one_shard_has_nearly_all() {
    const VALUE_SIZE: usize = 4000;
    const ROOM: usize = 1000;
    const HOT_PER_SHARD: usize = 3;
    for (policy, cold, hot, log) in [
        ("allkeys-lru", ["IDLETIME", "10000"], ["IDLETIME", "0"], NO_LOG),
        ("allkeys-lfu", ["FREQ", "3"], ["FREQ", "100"], LOG),
    ] {
        let server = start(SHARDS, &[&["--maxmemory-policy", policy], log]);
        let client = &mut server.client();
        client.call(&["SET", "model", &"x".repeat(VALUE_SIZE)]);
        let Reply::Bulk(payload) = run(client, "DUMP model") else { panic!("DUMP gives a string") };
        run(client, "DEL model");
        let limit = data_size(client) + ROOM * VALUE_SIZE;
        set_limit(client, limit);
        let stops = global_stops(client);

        let crowded = tag(0);
        let mut cold_keys = (0..usize::MAX).map(|number| format!("{crowded}{number}"));
        let hot_keys = (1..SHARDS)
            .map(tag)
            .flat_map(|tag| (0..HOT_PER_SHARD).map(move |number| format!("{tag}{number}")));
        restore(client, cold_keys.by_ref().take(ROOM / 2), &payload, cold);
        restore(client, hot_keys, &payload, hot);
        restore(client, cold_keys.take(3 * ROOM), &payload, cold);

        wait_until("memory is under the limit", || data_size(client) <= limit);
        let keys = by_shard(client, "keys");
        assert_eq!(keys[1..], [HOT_PER_SHARD; SHARDS - 1], "{policy}");
        assert!((ROOM / 2..ROOM).contains(&keys[0]), "{policy}: {keys:?}");
        assert_eq!(global_stops(client), stops, "{policy}");
    }
}
