//! Starting from an append-only log, sound or not.

use std::fs;
use std::path::Path;

use slotwise_testing::{Reply, Server, encode};

use super::append_only::{LOGGING, log_file};
use crate::helpers::files::dump;
use crate::start;

fn commands(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        encode(&line.split(' ').collect::<Vec<_>>(), &mut bytes);
    }
    bytes
}

/// A stopped server whose incremental file has these bytes.
fn with_log(bytes: &[u8]) -> Server {
    let mut server = start(LOGGING);
    server.kill();
    fs::write(log_file(&server, "1.incr.aof"), bytes).unwrap();
    server
}

#[track_caller]
fn ask(server: &Server, line: &str) -> String {
    server.client().call(&line.split(' ').collect::<Vec<_>>()).to_string()
}

#[track_caller]
fn assert_refused(server: &mut Server, args: &[&str], reason: &str) {
    let files = |server: &Server| {
        let entries = fs::read_dir(server.dir().join("appendonlydir")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        paths
            .map(|path| (fs::read(&path).unwrap(), path))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let before = files(server);
    let output = server.restart(&[LOGGING, args].concat()).unwrap_err().0;
    assert!(output.contains(reason), "{output}");
    assert_eq!(server.wait_for_exit().code(), Some(1));
    assert_eq!(files(server), before);
}

#[test]
fn a_torn_tail_is_cut_back_to_the_last_whole_transaction() {
    let whole = commands(&["SET a 1"]);
    let transaction = commands(&["MULTI", "SET a 2", "SET b 2", "EXEC"]);
    for kept in [3, transaction.len() - commands(&["EXEC"]).len(), transaction.len() - 1] {
        let mut server = with_log(&[&whole, &transaction[..kept]].concat());
        let reason = format!("1.incr.aof: at offset {}", whole.len());
        assert_refused(&mut server, &["--aof-load-truncated", "no"], &reason);

        server.restart(LOGGING).unwrap();
        assert!(server.output().contains("WARN The log's tail is torn"));
        assert_eq!(fs::read(log_file(&server, "1.incr.aof")).unwrap(), whole);
        assert_eq!(ask(&server, "SET c 3"), "+OK");
        server.restart(LOGGING).unwrap();
        assert_eq!(ask(&server, "MGET a b c"), r#"["1", nil, "3"]"#);
    }
}

#[test]
fn other_damage_refuses_the_start() {
    let good = commands(&["SET a 1"]);
    for (bad, reason) in [
        (b"junk\r\n".to_vec(), "expected a command"),
        (b"*1\r\n$4000000000\r\nx\r\n".to_vec(), "a length runs over"),
        (commands(&["GRAPH.DELETE a"]), "unknown command 'GRAPH.DELETE'"),
        (commands(&["SET a"]), "wrong number of arguments"),
        (commands(&["SHUTDOWN"]), "'shutdown' has no place in a log"),
        (commands(&["SELECT 16"]), "a database is beyond"),
    ] {
        let mut server = with_log(&[&good[..], &bad, &good].concat());
        assert_refused(
            &mut server,
            &[],
            &format!("1.incr.aof: at offset {}: {reason}", good.len()),
        );
    }
}

#[test]
fn a_tail_of_zeros_is_cut_back() {
    let whole = commands(&["SET a 1"]);
    for torn in ["", "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$4\r\n2"] {
        let mut server = with_log(&[&whole, torn.as_bytes(), &[0; 4096]].concat());
        let reason = format!("1.incr.aof: at offset {}", whole.len());
        assert_refused(&mut server, &["--aof-load-truncated", "no"], &reason);
        assert_refused(&mut server, &["--aof-load-corrupt-tail-max-size", "4095"], &reason);

        server.restart(LOGGING).unwrap();
        assert!(server.output().contains("WARN The log's tail is zeros"));
        assert_eq!(fs::read(log_file(&server, "1.incr.aof")).unwrap(), whole);
        assert_eq!(ask(&server, "GET a"), r#""1""#);
    }
}

#[test]
fn a_corrupt_tail_is_cut_back_only_within_its_limit() {
    let whole = commands(&["SET a 1"]);
    let tail = [&commands(&["MULTI", "SET a 2"])[..], b"junk", &commands(&["EXEC"])].concat();
    let mut server = with_log(&[&whole[..], &tail].concat());
    let [too_few, enough] = [tail.len() - 1, tail.len()].map(|bytes| bytes.to_string());
    let advice = format!("aof-load-corrupt-tail-max-size {enough} would cut");
    assert_refused(&mut server, &[], &advice);
    assert_refused(&mut server, &["--aof-load-corrupt-tail-max-size", &too_few], &advice);

    server.restart(&[LOGGING, &["--aof-load-corrupt-tail-max-size", &enough]].concat()).unwrap();
    assert!(server.output().contains("WARN The log's tail is corrupt"));
    assert_eq!(fs::read(log_file(&server, "1.incr.aof")).unwrap(), whole);
    assert_eq!(ask(&server, "GET a"), r#""1""#);
}

#[test]
fn a_failing_command_is_skipped_unless_that_is_refused() {
    let mut server = with_log(&commands(&["SET a 1", "MULTI", "LPUSH a x", "INCR a", "EXEC"]));
    let reason = "1.incr.aof: at offset 42: a command fails with \"WRONGTYPE";
    assert_refused(&mut server, &["--aof-load-errors", "refuse"], reason);
    server.restart(LOGGING).unwrap();
    assert!(server.output().contains("Skipping a command that fails offset=42"));
    assert_eq!(ask(&server, "GET a"), r#""2""#);
}

#[test]
fn a_log_from_which_a_script_has_kept_a_write_loads() {
    let script = "redis.set_repl(redis.REPL_NONE) redis.call('SET', KEYS[1], 1) \
                  redis.set_repl(redis.REPL_ALL) return redis.call('RENAME', KEYS[1], KEYS[2])";
    let mut server = start(LOGGING);
    assert_eq!(server.client().call(&["EVAL", script, "2", "a", "b"]), Reply::ok());
    assert_eq!(ask(&server, "SET c 1"), "+OK");
    server.kill();
    server.restart(LOGGING).unwrap();
    assert_eq!(ask(&server, "MGET a b c"), r#"[nil, nil, "1"]"#);
}

#[test]
fn a_damaged_folder_refuses_the_start() {
    let mut server = start(&[LOGGING, &["--aof-use-rdb-preamble", "no"]].concat());
    server.kill();
    let [base, increment, manifest] =
        ["1.base.aof", "1.incr.aof", "manifest"].map(|name| log_file(&server, name));
    fs::write(&base, "*3\r\n$3\r\nSET").unwrap();
    assert_refused(&mut server, &[], "1.base.aof: at offset 0");
    fs::remove_file(increment).unwrap();
    assert_refused(&mut server, &[], "1.incr.aof: No such file");
    fs::write(&manifest, "file x\n").unwrap();
    assert_refused(&mut server, &[], "manifest: at offset 0");
    fs::remove_file(manifest).unwrap();
    assert_refused(&mut server, &[], "manifest: it is missing");
}

#[test]
fn an_emptied_snapshot_is_no_base() {
    let mut server = with_log(&[]);
    fs::write(log_file(&server, "1.base.rdb"), "").unwrap();
    assert_refused(&mut server, &[], "1.base.rdb: at offset 0");
}

#[test]
fn a_base_is_not_cut_back_even_if_nothing_follows_it() {
    let mut server = with_log(&[]);
    let manifest = "file appendonly.aof.1.base.aof seq 1 type b\n";
    fs::write(log_file(&server, "manifest"), manifest).unwrap();
    fs::write(log_file(&server, "1.base.aof"), "*3\r\n$3\r\nSET").unwrap();
    assert_refused(&mut server, &[], "1.base.aof: at offset 0");
}

#[test]
fn nothing_expires_or_blocks_during_a_replay() {
    let mut server = with_log(&commands(&[
        "SET a 1 PXAT 5",
        "INCR a",
        "PERSIST a",
        "RPUSH b x",
        "PEXPIREAT b 5",
        "RPUSH b y",
        "HSET c f 1 g 1",
        "HPEXPIREAT c 5 FIELDS 2 f g",
        "HINCRBY c f 1",
        "HPERSIST c FIELDS 1 f",
        "HSETEX d PXAT 5 FIELDS 1 f 1",
        "HINCRBY d f 1",
        "HPERSIST d FIELDS 1 f",
        "BLPOP missing 0",
        "SET e 1",
    ]));
    server.restart(LOGGING).unwrap();
    assert_eq!(ask(&server, "MGET a e"), r#"["2", "1"]"#);
    assert_eq!(ask(&server, "EXISTS b"), "0");
    assert_eq!(ask(&server, "HGETALL c"), r#"["f", "2"]"#);
    assert_eq!(ask(&server, "HGETALL d"), r#"["f", "2"]"#);

    // The expiries are logged now, so a later write does not meet the old value.
    assert_eq!(ask(&server, "SET b new NX"), "+OK");
    assert_eq!(ask(&server, "HSETNX c g new"), "1");
    server.restart(LOGGING).unwrap();
    assert_eq!(ask(&server, "GET b"), r#""new""#);
    assert_eq!(ask(&server, "HGET c g"), r#""new""#);
}

#[test]
fn a_replay_is_not_bound_by_the_limits_for_clients() {
    let big = format!("SET a {}", "x".repeat(2 << 20));
    let mut server = with_log(&commands(&[&big, "APPEND a y", "GETSET a 1"]));
    let limits = [
        "--proto-max-bulk-len 1mb",
        "--client-query-buffer-limit 1mb",
        "--client-output-buffer-limit normal 1kb 0 0",
    ];
    server.restart(&[LOGGING, &limits].concat()).unwrap();
    assert_eq!(ask(&server, "GET a"), r#""1""#);
}

#[test]
fn redis_forms_of_stream_writes_are_for_logs_only() {
    let (labelled, trim) = ("XADD s IDMP p t 99999999999999-1 f v", "XTRIM s MAXLEN = 2 LIMIT 1");
    let mut server = with_log(&commands(&[
        "XADD s 1 f v",
        "XADD s 2 f v",
        "XADD s 3 f v",
        labelled,
        "XADD s IDMP p t * f v",
        trim,
    ]));
    server.restart(LOGGING).unwrap();
    assert_eq!(ask(&server, "XADD s IDMP p t * f v"), r#""99999999999999-1""#);
    assert_eq!(ask(&server, "XLEN s"), "2");
    for command in [labelled, trim] {
        assert!(ask(&server, command).contains("ERR syntax error"));
    }
}

#[test]
fn the_last_of_a_repeated_expiry_counts_as_redis_logs_it() {
    let mut server = with_log(&commands(&["MSETEX 1 a 1 PX 5 PXAT 99999999999999"]));
    server.restart(LOGGING).unwrap();
    assert_eq!(ask(&server, "PEXPIRETIME a"), "99999999999999");
}

#[test]
fn a_single_file_with_a_preamble_is_moved_into_the_folder() {
    let mut server = start(&[]);
    server.client().pipeline(&[&["SET", "a", "1"][..], &["SAVE"]]);
    let rest = commands(&["INCR a", r"EVAL return(redis.call('INCR','a')) 0"]);
    let file = [&fs::read(dump(&server)).unwrap(), &b"#TS:1\r\n"[..], &rest].concat();
    fs::write(server.dir().join("appendonly.aof"), &file).unwrap();
    for expected in ["4", "5"] {
        server.restart(LOGGING).unwrap();
        assert_eq!(ask(&server, "INCR a"), expected);
    }
    assert!(!server.dir().join("appendonly.aof").exists());
    assert_eq!(fs::read(server.dir().join("appendonlydir/appendonly.aof")).unwrap(), file);
}

#[test]
fn the_snapshot_is_loaded_only_if_there_is_no_log() {
    let mut server = start(&[]);
    server.client().pipeline(&[&["SET", "a", "1"][..], &["SAVE"]]);
    let named = [LOGGING, &["--appenddirname", "the log", "--appendfilename", "my data"]].concat();
    for expected in 2..4 {
        server.restart(&named).unwrap();
        assert_eq!(server.client().call(&["INCR", "a"]), Reply::Integer(expected));
    }
    assert!(server.dir().join("the log/my data.manifest").exists());
}

#[test]
fn the_logs_of_earlier_releases_load() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/aof");
    let folders =
        fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path().join("appendonlydir"));
    let folders: Vec<_> = folders.filter(|folder| folder.is_dir()).collect();
    assert!(folders.len() >= 2);
    for folder in folders {
        let mut server = start(&[]);
        let copy = server.dir().join("appendonlydir");
        fs::create_dir(&copy).unwrap();
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
        server.restart(LOGGING).unwrap();
        let client = &mut server.client();
        assert_eq!(client.call(&["FCALL", "greet", "0"]), Reply::bulk("hello"));
        let keys = client.call(&["DBSIZE"]);
        for db in ["0", "1"] {
            client.call(&["SELECT", db]);
            assert_eq!(client.call(&["DBSIZE"]), keys);
            assert_eq!(client.call(&["XPENDING", "stream", "workers"]).items()[0].integer(), 5);
        }
    }
}
