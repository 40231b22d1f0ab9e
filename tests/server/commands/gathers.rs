//! Commands that read every shard without holding them all answer as one shard would.

use std::collections::{BTreeMap, BTreeSet};

use slotwise_testing::{Client, Reply, Server, cmd};

use crate::binary;

fn start(shards: usize, args: &[&str]) -> Server {
    Server::start(binary(), &[&["--shards", &shards.to_string()], args].concat()).unwrap()
}

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&line.split(' ').collect::<Vec<_>>())
}

/// Runs a command by itself, in a transaction, and in a script that holds another shard already.
fn run_each_way(client: &mut Client, line: &str) -> [Reply; 3] {
    let alone = run(client, line);
    for queued in ["MULTI", "EXISTS a", line] {
        run(client, queued);
    }
    let in_transaction = run(client, "EXEC").items()[1].clone();
    let source = "redis.call('EXISTS', 'b') return redis.pcall(unpack(ARGV))";
    let call: Vec<_> = ["EVAL", source, "1", "a"].into_iter().chain(line.split(' ')).collect();
    [alone, in_transaction, client.call(&call)]
}

fn fill(client: &mut Client, prefix: &str, len: usize) -> BTreeSet<String> {
    let keys: BTreeSet<_> = (0..len).map(|number| format!("{prefix}{number}")).collect();
    let pairs = keys.iter().flat_map(|key| [key.as_str(), ""]);
    client.call(&["MSET"].into_iter().chain(pairs).collect::<Vec<_>>());
    keys
}

fn names(reply: &Reply) -> BTreeSet<String> {
    reply.items().iter().map(|key| key.text().to_owned()).collect()
}

#[test]
fn scan_takes_few_calls_however_many_shards_there_are() {
    let server = start(64, &[]);
    let client = &mut server.client();
    for (prefix, len, count, most_calls) in
        [("", 10, 10, 1), ("{one}", 900, 1000, 1), ("", 30, 10, 6), ("", 2000, 500, 8)]
    {
        run(client, "FLUSHALL");
        let keys = fill(client, prefix, len);
        let (mut cursor, mut seen, mut calls) = ("0".to_owned(), Vec::new(), 0);
        while calls == 0 || cursor != "0" {
            let [page, others @ ..] = run_each_way(client, &format!("SCAN {cursor} COUNT {count}"));
            assert_eq!(others, [page.clone(), page.clone()]);
            cursor = page.items()[0].text().to_owned();
            seen.extend(names(&page.items()[1]));
            calls += 1;
        }
        seen.sort();
        assert_eq!(seen, Vec::from_iter(keys));
        assert!(calls <= most_calls, "{calls} calls for {len} keys");
    }
}

#[test]
fn keys_and_a_scan_within_a_shard_work_in_transactions_and_scripts() {
    let server = start(4, &[]);
    let client = &mut server.client();
    let keys = fill(client, "key", 1000);
    run_each_way(client, "KEYS k*").iter().for_each(|reply| assert_eq!(names(reply), keys));
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    while seen.is_empty() || cursor != "0" {
        let [page, others @ ..] = run_each_way(client, &format!("SCAN {cursor} COUNT 50"));
        assert_eq!(others, [page.clone(), page.clone()]);
        cursor = page.items()[0].text().to_owned();
        seen.extend(names(&page.items()[1]));
    }
    assert_eq!(seen, keys);
}

#[test]
fn randomkey_favours_no_key_when_shards_differ_in_size() {
    let server = start(4, &[]);
    let client = &mut server.client();
    assert_eq!(run(client, "RANDOMKEY"), run(client, "GET none"));
    let keys = &fill(client, "{a}", 16) | &fill(client, "", 4);
    let mut draws = BTreeMap::<_, usize>::new();
    for reply in client.pipeline(&[&["RANDOMKEY"][..]; 3000]) {
        *draws.entry(reply.text().to_owned()).or_default() += 1;
    }
    assert!(draws.keys().eq(&keys));
    // The mean is 150, and the standard deviation 12.
    assert!(draws.values().all(|count| (75..=225).contains(count)), "{draws:?}");
    assert!(run_each_way(client, "RANDOMKEY").iter().all(|reply| keys.contains(reply.text())));
}

#[test]
fn a_gathered_reply_keeps_to_the_output_limit() {
    let server = start(4, &[]);
    let (mut admin, mut client) = (server.client(), server.client());
    fill(&mut admin, &"k".repeat(100), 1000);
    admin.call(&["CONFIG", "SET", "client-output-buffer-limit", "normal 20000 0 0"]);
    client.send(&["KEYS", "*"]);
    assert!(client.try_read().is_err());
    assert_eq!(admin.info("client_output_buffer_limit_disconnections").unwrap(), "1");
}

/// Gives each of `lines` to a server with one shard and to one with 16, and compares the replies.
/// Returns the global stops that the lines cause when they run by themselves.
fn compare(clients: &mut [Client; 2], lines: &[&str]) -> usize {
    let stops = |client: &mut Client| -> usize {
        client.info("dispatch_global_stops").unwrap().parse().unwrap()
    };
    let before = stops(&mut clients[1]);
    lines.iter().for_each(|line| _ = run(&mut clients[1], line));
    let made = stops(&mut clients[1]) - before;
    for line in lines {
        let [one, many] = clients.each_mut().map(|client| run_each_way(client, line));
        assert_eq!(one, many, "{line}");
    }
    made
}

#[test]
fn keys_by_slot_are_found_as_on_one_shard() {
    let servers = [1, 16].map(|shards| start(shards, &["--cluster-enabled", "emulated"]));
    let mut clients = servers.each_ref().map(Server::client);
    for client in &mut clients {
        fill(client, "", 200);
        fill(client, "{b}", 7);
        client.call(cmd!["SET", "{c}", 1]);
        assert_eq!(run(client, "CLUSTER COUNTKEYSINSLOT 3300").integer(), 7);
    }
    let lines = [
        "CLUSTER COUNTKEYSINSLOT 3300",
        "CLUSTER COUNTKEYSINSLOT 16384",
        "CLUSTER GETKEYSINSLOT 7365 5",
        "CLUSTER GETKEYSINSLOT x 5",
        "CLUSTER SLOT-STATS SLOTSRANGE 3000 4000",
        "CLUSTER SLOT-STATS SLOTSRANGE 2 1",
        "CLUSTER SLOT-STATS ORDERBY key-count LIMIT 20",
        "CLUSTER SLOT-STATS ORDERBY key-count LIMIT 20 ASC",
    ];
    assert_eq!(compare(&mut clients, &lines), 0);
}

#[cfg(feature = "timeseries")]
#[test]
fn time_series_are_found_by_label_as_on_one_shard() {
    let servers = [1, 16].map(|shards| start(shards, &[]));
    let mut clients = servers.each_ref().map(Server::client);
    let write = |clients: &mut [Client; 2], line: &str| {
        for reply in clients.each_mut().map(|client| run(client, line)) {
            assert!(!matches!(reply, Reply::Error(_)), "{line}: {reply}");
        }
    };
    for series in 0..20 {
        write(&mut clients, &format!("TS.CREATE s{series} LABELS all 1 group {}", series % 3));
        for time in [series, 50, 150_000] {
            // Sums of these depend on the order in which they are taken.
            let value = 0.1 * 7_f64.powi(series);
            write(&mut clients, &format!("TS.ADD s{series} {time} {value}"));
        }
    }
    write(&mut clients, "TS.CREATE {s1}:sums LABELS all 1");
    write(&mut clients, "TS.CREATERULE s1 {s1}:sums AGGREGATION sum 10");
    write(&mut clients, "TS.ADD s1 150001 5");
    // No shard has too many empty buckets by itself.
    let too_empty = "TS.MRANGE - + AGGREGATION sum 1 EMPTY FILTER all=1";
    let latest = ["TS.MGET LATEST FILTER all=1", "TS.MRANGE - + LATEST FILTER all=1"];
    let lines = [
        "TS.QUERYINDEX all=1 group!=1",
        "TS.QUERYINDEX group!=1",
        "TS.MGET WITHLABELS FILTER group=(0,2)",
        "TS.MRANGE - + SELECTED_LABELS group none FILTER all=1",
        "TS.MREVRANGE - + COUNT 2 AGGREGATION min,max 40 FILTER all=1",
        "TS.MRANGE - + WITHLABELS FILTER all=1 GROUPBY group REDUCE sum",
        "TS.MREVRANGE 0 99 AGGREGATION avg 20 EMPTY FILTER all=1 GROUPBY all REDUCE avg",
    ];
    assert_eq!(compare(&mut clients, &[&lines[..], &latest].concat()), 0);
    assert!(run(&mut clients[1], too_empty).to_string().contains("EMPTY would report"));

    write(&mut clients, "TS.CREATE elsewhere LABELS all 1");
    write(&mut clients, "TS.CREATERULE s2 elsewhere AGGREGATION sum 10");
    write(&mut clients, "TS.ADD s2 150001 5");
    assert_eq!(compare(&mut clients, &lines[2..4]), 0);
    assert_eq!(compare(&mut clients, &latest), latest.len());

    write(&mut clients, "ACL SETUSER default resetkeys ~s? ~a ~b");
    assert!(run(&mut clients[1], too_empty).to_string().contains("read permission"));
}
