//! INFO's counters, SLOWLOG and LATENCY.

use slotwise_testing::{Client, Reply, wait_until};

use crate::helpers::concurrency::concurrently;
use crate::{KEYS, start};

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&line.split(' ').collect::<Vec<_>>())
}

/// A number within a field of INFO such as `cmdstat_get:calls=1,usec=2`.
#[track_caller]
fn figure(client: &mut Client, field: &str, name: &str) -> f64 {
    let line = client.info(field).expect(field);
    let mut pairs = line.split(',').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(key, _)| *key == name).expect(name);
    value.parse().unwrap()
}

#[track_caller]
fn number(client: &mut Client, field: &str) -> f64 {
    client.info(field).expect(field).parse().unwrap()
}

fn words(entry: &Reply) -> String {
    let words: Vec<_> = entry.items()[3].items().iter().map(Reply::text).collect();
    words.join(" ")
}

#[test]
fn sections_come_in_redis_s_order() {
    let server = start(&[]);
    let client = &mut server.client();
    let mut titles = |line| {
        let info = run(client, line);
        let titles = info.text().lines().filter_map(|it| it.strip_prefix("# "));
        titles.collect::<Vec<_>>().join(" ")
    };
    let all = "Server Clients Memory Persistence Threads Stats Replication CPU Hotkeys Modules \
               Commandstats Errorstats Latencystats Cluster Keyspace Keysizes Shards Streams";
    let all = all.to_owned() + if cfg!(feature = "search") { " Search" } else { "" };
    let default = all.replace("Commandstats Errorstats Latencystats", "Errorstats");
    assert_eq!(titles("INFO all"), all);
    assert_eq!(titles("INFO default commandstats LATENCYSTATS"), all);
    assert_eq!(titles("INFO"), default);
    assert_eq!(titles("INFO keyspace cpu nonsense"), "CPU Keyspace");
}

#[test]
fn each_call_counts_once_although_runs_are_split_and_planned_again() {
    const ROUNDS: usize = 100;
    let server = start(&[]);
    run(&mut server.client(), "CONFIG RESETSTAT");
    let mget = [&["MGET"], &KEYS[..]].concat();
    concurrently(&server, 4, |index, client| {
        for _ in 0..ROUNDS {
            match index {
                0 => _ = run(client, "CONFIG SET slowlog-max-len 100"),
                _ => {
                    let get = ["GET", "a"];
                    client.pipeline(&[&get, &get, &["GET"], &["MULTI"], &mget, &["EXEC"], &mget]);
                }
            }
        }
    });
    let (client, each) = (&mut server.client(), 3.0 * ROUNDS as f64);
    assert_eq!(number(client, "total_commands_processed"), 6.0 * each + ROUNDS as f64 + 1.0);
    for (command, calls) in [("get", 2.0), ("mget", 2.0), ("multi", 1.0), ("exec", 1.0)] {
        let counted = figure(client, &format!("cmdstat_{command}"), "calls");
        assert_eq!(counted, calls * each, "{command}");
    }
    assert_eq!(figure(client, "cmdstat_get", "rejected_calls"), each);
    assert_eq!(figure(client, "errorstat_ERR", "count"), each);
    assert!(figure(client, "cmdstat_get", "usec") > 0.0);

    let histograms = run(client, "LATENCY HISTOGRAM GET");
    let [_, calls, _, buckets] = histograms.items()[1].items() else { panic!("{histograms}") };
    assert_eq!(calls.integer() as f64, 2.0 * each);
    assert_eq!(buckets.items().last(), Some(calls));
}

#[test]
fn resetstat_clears_the_counters_but_not_the_gauges() {
    let server = start(&[]);
    let client = &mut server.client();
    for line in ["SET a 1", "GET a", "SELECT 0", "NONSENSE", "LPOP a"] {
        run(client, line);
    }
    assert_eq!(number(client, "total_error_replies"), 2.0);
    assert_eq!(run(client, "CONFIG RESETSTAT"), Reply::ok());
    assert_eq!(number(client, "total_commands_processed"), 1.0);
    for field in ["total_error_replies", "keyspace_hits", "total_connections_received"] {
        assert_eq!(number(client, field), 0.0, "{field}");
    }
    for field in ["cmdstat_get", "cmdstat_select", "errorstat_ERR"] {
        assert_eq!(client.info(field), None);
    }
    assert_eq!(number(client, "connected_clients"), 1.0);
}

#[test]
fn invented_error_codes_are_bounded() {
    let server = start(&[]);
    let client = &mut server.client();
    for code in 0..200 {
        client.call(&["EVAL", "return {err=ARGV[1]}", "0", &format!("E:{code} x")]);
    }
    let info = run(client, "INFO errorstats");
    assert_eq!(info.text().matches("errorstat_E_").count(), 128);
    assert_eq!(number(client, "total_error_replies"), 200.0);
}

#[test]
fn calls_from_scripts_count_although_few_are_timed() {
    let server = start(&[]);
    let client = &mut server.client();
    let script = "for _ = 1, 25 do redis.call('INCR', KEYS[1]) end";
    for total in [25, 50] {
        client.call(&["EVAL", script, "1", "a"]);
        assert_eq!(figure(client, "cmdstat_incr", "calls"), total as f64);
        let histograms = run(client, "LATENCY HISTOGRAM INCR");
        let [_, calls, _, buckets] = histograms.items()[1].items() else { panic!("{histograms}") };
        assert_eq!(calls.integer(), total);
        assert_eq!(buckets.items().last().unwrap().integer(), total);
    }
}

#[test]
fn shards_report_their_keys_and_loans() {
    let server = start(&[]);
    let client = &mut server.client();
    KEYS.iter().for_each(|key| _ = client.call(&["SET", key, "1"]));
    let mut sum = |name| {
        let shards = (0..4).map(|shard| figure(client, &format!("shard_{shard}"), name));
        shards.inspect(|&value| assert!(value > 0.0)).sum::<f64>()
    };
    assert_eq!(sum("keys"), 8.0);
    assert!(sum("commands") >= 8.0);
    assert!(sum("loans") >= 4.0 && sum("loan_usec") > 0.0);
}

#[test]
fn rates_and_processor_time_follow_the_load() {
    let server = start(&[]);
    let client = &mut server.client();
    for field in [
        "instantaneous_ops_per_sec",
        "instantaneous_input_kbps",
        "instantaneous_output_kbps",
        "used_cpu_user",
    ] {
        wait_until(field, || number(client, field) > 0.0);
    }
}

#[test]
fn a_slow_call_is_reported_everywhere_with_its_time() {
    let server = start(&["--enable-debug-command", "local", "--latency-monitor-threshold", "40"]);
    let client = &mut server.client();
    run(client, "CLIENT SETNAME sleeper");
    assert_eq!(run(client, "DEBUG SLEEP 0.05"), Reply::ok());

    let log = run(client, "SLOWLOG GET 1");
    let entry = &log.items()[0];
    assert_eq!(words(entry), "DEBUG SLEEP 0.05");
    let micros = entry.items()[2].integer();
    assert!((49_000..5_000_000).contains(&micros), "{micros}");
    assert!(entry.items()[4].text().starts_with("127.0.0.1:"));
    assert_eq!(entry.items()[5].text(), "sleeper");

    assert_eq!(figure(client, "cmdstat_debug", "usec"), micros as f64);
    assert_eq!(figure(client, "cmdstat_debug", "slowlog_count"), 1.0);
    let median = figure(client, "latency_percentiles_usec_debug", "p50");
    assert!((1.0..1.07).contains(&(median / micros as f64)), "{median}");

    let history = run(client, "LATENCY HISTORY command");
    assert!(history.items()[0].items()[1].integer() >= micros / 1000);
    assert_eq!(run(client, "LATENCY LATEST").items()[0].items()[0].text(), "command");
    let graph = run(client, "LATENCY GRAPH command");
    assert!(graph.text().starts_with("command - high ") && graph.text().contains("ms ####"));
    assert!(run(client, "LATENCY DOCTOR").text().starts_with("command:"));
    assert_eq!(run(client, "LATENCY RESET command"), Reply::Integer(1));
}

#[test]
fn a_low_threshold_logs_each_call_whole_and_without_secrets() {
    let server = start(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "4"]);
    let client = &mut server.client();
    client.pipeline(&[
        &["GET", "{a}1"][..],
        &["GET", "{a}2"],
        &["GET", "{a}3"],
        &["MGET", "a", "b", "c"],
        &["AUTH", "user", "hunter2"],
    ]);
    let log = run(client, "SLOWLOG GET -1");
    let logged: Vec<_> = log.items().iter().map(words).collect();
    assert_eq!(logged, ["AUTH (redacted) (redacted)", "MGET a b c", "GET {a}3", "GET {a}2"]);
}

#[test]
fn debug_is_refused_by_default() {
    let reply = run(&mut start(&[]).client(), "DEBUG SLEEP 0");
    assert!(reply.to_string().contains("DEBUG command not allowed"));
}

#[test]
fn debug_can_stop_active_expiry() {
    let server = start(&["--shards", "1", "--enable-debug-command", "yes"]);
    let client = &mut server.client();
    run(client, "DEBUG SET-ACTIVE-EXPIRE 0");
    run(client, "SET a 1 PX 1");
    // Rates are sampled by the same rounds that would have removed the key.
    run(client, "CONFIG RESETSTAT");
    wait_until("two rounds have passed", || number(client, "instantaneous_ops_per_sec") > 0.0);
    assert_eq!(run(client, "DBSIZE"), Reply::Integer(1));
    run(client, "DEBUG SET-ACTIVE-EXPIRE 1");
    wait_until("the key is gone", || run(client, "DBSIZE").integer() == 0);
}
