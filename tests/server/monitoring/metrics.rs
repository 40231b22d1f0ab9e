//! The figures of /metrics. What Prometheus makes of them is in tests/interop/test_prometheus.py.

use std::fs;
use std::io::Write;

use slotwise_testing::{Reply, cmd};

use super::admin::{Scrape, Watched};
use crate::KEYS;
use crate::helpers::files::{assert_error, dump, fill};

#[test]
fn commands_errors_and_keys_are_counted() {
    let watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    for key in KEYS {
        client.pipeline(&[&["SET", key, "1"][..], &["GeT", key], &["GET", "missing"]]);
    }
    client.pipeline(&[
        &["LPUSH", "a", "x"][..],
        &["GET"],
        &["CONFIG", "GET", "port"],
        &["EVAL", "return redis.call('INCR', KEYS[1])", "1", "a"],
        &["EVAL", "return redis.call('INCR', 'undeclared')", "0"],
        &["EVAL", "return redis.call('INCR', 'undeclared')", "0"],
        &["SELECT", "3"],
        &["SET", "lasting", "1", "EX", "1000"],
        &["SET", "fleeting", "1", "PX", "1"],
    ]);
    let scrape = watched.expect(&[
        (r#"commands_total{cmd="get"}"#, 16),
        (r#"commands_total{cmd="incr"}"#, 3),
        (r#"commands_total{cmd="select"}"#, 1),
        (r#"commands_total{cmd="config|get"}"#, 1),
        (r#"commands_failed_total{cmd="lpush"}"#, 1),
        (r#"commands_rejected_total{cmd="get"}"#, 1),
        (r#"errors_total{code="WRONGTYPE"}"#, 1),
        (r#"errors_total{code="ERR"}"#, 1),
        (r#"script_runs_total{proven="true"}"#, 1),
        (r#"script_runs_total{proven="false"}"#, 2),
        (r#"keys{db="0"}"#, 9),
        (r#"keys{db="3"}"#, 1),
        (r#"keys_expiring{db="3"}"#, 1),
        ("keys_expired_total", 1),
        ("keyspace_hits_total", 8),
        ("keyspace_misses_total", 8),
        ("ready", 1),
    ]);
    assert_eq!(scrape.sum("shard_keys"), 10.0);

    client.pipeline(&[&["FLUSHALL"][..], &["CONFIG", "RESETSTAT"]]);
    let scrape = watched.expect(&[(r#"keys{db="0"}"#, 0), ("keyspace_hits_total", 0)]);
    assert_eq!(scrape.family("keys").len(), 1);
}

#[test]
fn invented_error_codes_are_escaped_and_bounded() {
    let watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    let codes = ["A\\\"B".into(), "other".into()].into_iter();
    for code in codes.chain((0..298).map(|number| format!("E{number}"))) {
        client.call(&["EVAL", "return {err = ARGV[1] .. ' text'}", "1", "a", &code]);
    }
    let scrape = watched.scrape_until("all count", |scrape| scrape.sum("errors_total") == 300.0);
    assert_eq!(scrape.0[r#"errors_total{code="A%5C\"B"}"#], 1.0);
    assert!(scrape.family("errors_total").len() <= 128 + 1);
}

#[test]
fn a_histogram_has_each_call_in_its_bucket() {
    let watched = Watched::start(&["--enable-debug-command", "yes"]);
    let client = &mut watched.server.client();
    for _ in 0..2 {
        assert_eq!(client.call(&["DEBUG", "SLEEP", "0.06"]), Reply::ok());
    }
    let scrape = watched.expect(&[
        (r#"command_duration_seconds_bucket{cmd="debug",le="0.05"}"#, 0),
        (r#"command_duration_seconds_bucket{cmd="debug",le="5"}"#, 2),
        (r#"command_duration_seconds_bucket{cmd="debug",le="+Inf"}"#, 2),
        (r#"command_duration_seconds_count{cmd="debug"}"#, 2),
        (r#"commands_slow_total{cmd="debug"}"#, 2),
    ]);
    let exact = scrape.0[r#"command_seconds_total{cmd="debug"}"#];
    let sum = scrape.0[r#"command_duration_seconds_sum{cmd="debug"}"#];
    assert!(exact >= 0.11 && (sum / exact - 1.0).abs() < 0.06, "{sum} against {exact}");
}

#[test]
fn a_hot_shard_and_loans_show() {
    let watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    client.pipeline(&[&["INCR", "a"][..]; 5000]);
    let is_current = |scrape: &Scrape| scrape.sum("shard_sample_age_seconds") < 0.5;
    let before = watched.scrape_until("every shard answers", is_current);
    let hot = r#"shard="3""#;
    assert_eq!(before.family("shard_commands_total")[hot], 5000.0);
    assert!(before.family("shard_busy_seconds_total")[hot] > 0.0);
    assert_eq!(before.family("shard_busy_seconds_total")[r#"shard="1""#], 0.0);

    client.call(&["EVAL", "return redis.call('DBSIZE')", "0"]);
    let after = watched.scrape_until("every shard answers", is_current);
    // One loan of each shard for the script, and none for the scrapes.
    assert_eq!(after.sum("shard_loans_total"), before.sum("shard_loans_total") + 4.0);
    assert!(after.sum("shard_loan_seconds_total") > before.sum("shard_loan_seconds_total"));
    assert_eq!(after.sum("shard_busy_seconds_total"), before.sum("shard_busy_seconds_total"));
}

#[test]
fn clients_memory_and_eviction_show() {
    let watched = Watched::start(&["--maxmemory-policy", "allkeys-lru"]);
    let (client, waiter) = (&mut watched.server.client(), &mut watched.server.client());
    waiter.send(&["BLPOP", "a", "b", "c", "0"]);
    fill(client, 20_000);
    let scrape = watched.expect(&[("clients_connected", 2), ("clients_blocked", 1)]);
    assert!(scrape.0["network_received_bytes_total"] > 400_000.0);
    assert!(scrape.0["memory_used_bytes"] > 400_000.0);

    client.call(cmd!["CONFIG", "SET", "maxmemory", 1]);
    assert_error(client.call(&["SET", "a", "1"]), "OOM");
    watched.expect(&[
        ("memory_limit_bytes", 1),
        (r#"memory_policy_info{policy="allkeys-lru"}"#, 1),
        ("keys_evicted_total", 20_000),
    ]);
}

#[test]
fn saves_and_their_failures_show() {
    let watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    fill(client, 10);
    fs::create_dir(dump(&watched.server)).unwrap();
    client.call(&["BGSAVE"]);
    watched.expect(&[
        ("snapshot_failing", 1),
        ("snapshot_in_progress", 0),
        ("snapshot_unsaved_changes", 10),
    ]);
    fs::remove_dir(dump(&watched.server)).unwrap();
    assert_eq!(client.call(&["SAVE"]), Reply::ok());
    watched.expect(&[
        ("snapshot_failing", 0),
        ("snapshot_unsaved_changes", 0),
        ("snapshots_started_total", 2),
    ]);
    client.call(&["CONFIG", "SET", "appendonly", "yes"]);
    watched.expect(&[("aof_enabled", 1), ("aof_rewrites_started_total", 1)]);
    watched.scrape_until("the log has a size", |scrape| scrape.0["aof_size_bytes"] > 0.0);
}

#[test]
fn a_scrape_during_a_long_script_has_the_previous_figures_and_their_age() {
    let watched = Watched::start(&["--busy-reply-threshold", "1"]);
    fill(&mut watched.server.client(), 100);
    watched.expect(&[(r#"keys{db="0"}"#, 100)]);
    let _script = watched.start_endless_script();
    let scrape = watched.expect(&[(r#"keys{db="0"}"#, 100), ("script_busy", 1)]);
    assert!(scrape.family("shard_sample_age_seconds").values().all(|&age| age >= 0.5));

    // The jobs of that scrape are still waiting, and later scrapes add none.
    let depth = watched.scrape().sum("shard_queue_depth");
    assert!(depth >= 8.0);
    std::thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| watched.scrape())));
    assert!(watched.scrape().sum("shard_queue_depth") < depth + 16.0);

    assert_eq!(watched.server.client().call(&["SCRIPT", "KILL"]), Reply::ok());
    watched.expect(&[(r#"commands_failed_total{cmd="eval"}"#, 1), ("script_busy", 0)]);
}

#[test]
fn a_scrape_during_a_load_shows_the_keys_so_far() {
    let mut watched = Watched::start(&[]);
    let mut pipe = watched.restart_loading();
    let records = (0..40_000).flat_map(|number| format!("\0\x05{number:05}\x01v").into_bytes());
    pipe.write_all(&b"REDIS0014".iter().copied().chain(records).collect::<Vec<_>>()).unwrap();
    watched.scrape_until("keys arrive", |scrape| scrape.sum("keys") > 0.0);
    watched.expect(&[("loading", 1), ("ready", 0)]);
}

#[test]
fn a_replica_that_stands_still_shows_as_lag_and_its_series_end_with_it() {
    let primary = Watched::start(&["--repl-diskless-sync-delay", "0"]);
    let mut replica =
        Watched::start(&["--replicaof", "127.0.0.1", &primary.server.port().to_string()]);
    let labels = format!(r#"{{replica="127.0.0.1:{}"}}"#, replica.server.port());
    let lag = &format!("replication_replica_lag_bytes{labels}");
    let silence = &format!("replication_replica_silence_seconds{labels}");
    replica.expect(&[("replication_is_replica", 1), ("replication_link_up", 1)]);
    primary.expect(&[
        ("replication_is_replica", 0),
        (r#"replication_replicas{state="online"}"#, 1),
        (r#"replication_syncs_total{kind="full"}"#, 1),
        (lag, 0),
    ]);

    replica.server.signal("STOP");
    primary.scrape_until("the replica is silent", |scrape| scrape.0[silence] >= 2.0);
    primary.server.client().call(&["SET", "a", &"x".repeat(10_000)]);
    primary.scrape_until("the replica lags", |scrape| scrape.0[lag] > 10_000.0);
    replica.server.signal("CONT");
    primary.expect(&[(lag, 0)]);
    replica.server.kill();
    assert!(!primary.expect(&[(r#"replication_replicas{state="online"}"#, 0)]).0.contains_key(lag));
}

#[test]
fn the_names_that_replicas_announce_give_distinct_series() {
    let primary = Watched::start(&["--repl-diskless-sync-delay", "0"]);
    let follow = ["--replicaof", "127.0.0.1", &primary.server.port().to_string()];
    let _replicas = [r#"a"}"#, r#"a\"}"#].map(|host| {
        let announce = ["--replica-announce-ip", host, "--replica-announce-port", "1"];
        crate::start(&[follow.as_slice(), &announce].concat())
    });
    let scrape = primary.expect(&[(r#"replication_replicas{state="online"}"#, 2)]);
    let labels = Vec::from_iter(scrape.family("replication_replica_lag_bytes").into_keys());
    assert_eq!(labels, [r#"replica="a%5C\"}:1""#, r#"replica="a\"}:1""#]);
}
