//! `slotwise --check`: it lists every problem, agrees with a start, and touches nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use slotwise_testing::{Reply, Server};
use tempfile::TempDir;

use crate::{binary, start};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures");
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const BASE: &str = "appendonlydir/base";
const INCREMENT: &str = "appendonlydir/increment";
const BOTH_PARTS: &[u8] = b"file base seq 1 type b\nfile increment seq 1 type i\n";

type Files<'a> = &'a [(&'a str, &'a [u8])];

fn write(dir: &Path, files: Files) {
    for (name, bytes) in files {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Every file and folder below `dir`.
fn contents(dir: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(path).ok());
    }
    found
}

/// The problems that a check in `dir` lists. The check must leave the folder as it was.
#[track_caller]
fn check(dir: &Path, args: &[&str]) -> Vec<String> {
    let before = contents(dir);
    let output =
        Command::new(binary()).arg("--check").args(args).current_dir(dir).output().unwrap();
    assert!(contents(dir) == before, "the check has changed a file");
    let report = String::from_utf8(output.stdout).unwrap();
    let mut lines: Vec<_> = report.lines().map(str::to_owned).collect();
    let verdict = lines.pop().unwrap_or_default();
    assert!(verdict.starts_with("Found "), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(i32::from(!lines.is_empty())), "{report}");
    lines
}

#[track_caller]
fn assert_lists(files: Files, args: &[&str], expected: &[&str]) {
    let dir = TempDir::new().unwrap();
    write(dir.path(), files);
    let lines = check(dir.path(), args);
    let is_as_expected = lines.len() == expected.len()
        && lines.iter().zip(expected).all(|(line, part)| line.contains(part));
    assert!(is_as_expected, "{args:?}: {lines:#?}");
}

/// Checks the files, starts `server` on them, and returns whether it starts. A failed start's
/// reason must be among the check's.
#[track_caller]
fn assert_agreement(server: &mut Server, directives: &str, files: Files) -> bool {
    server.kill();
    let dir = server.dir().to_owned();
    fs::remove_dir_all(&dir).unwrap();
    let config = format!("dir {}\nshards 1\n{directives}", dir.display());
    write(&dir, &[&[("test.conf", config.as_bytes())], files].concat());
    let config = dir.join("test.conf").display().to_string();
    let problems = check(&dir, &[&config, "--port", &server.port().to_string()]);
    match server.restart(&[config]) {
        Ok(()) => assert_eq!(problems, [""; 0], "{directives}"),
        Err(error) => {
            let (_, reason) = error.0.trim_end().rsplit_once("slotwise: ").expect(&error.0);
            assert!(problems.iter().any(|it| it.starts_with(reason)), "{reason}: {problems:#?}");
        }
    }
    problems.is_empty()
}

/// A snapshot with no checksum.
fn snapshot(records: &[&[u8]]) -> Vec<u8> {
    [b"REDIS0011", &records.concat()[..], b"\xff", &[0; 8]].concat()
}

fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn string(key: &str) -> Vec<u8> {
    [&[0], &short(key)[..], &short("value")].concat()
}

/// A key of the module type `AAAAAAAAA`.
fn foreign(key: &str) -> Vec<u8> {
    [&[7], &short(key)[..], &[0, 0]].concat()
}

fn select(db: u8) -> [u8; 2] {
    [0xfe, db]
}

fn log(commands: &[&str]) -> Vec<u8> {
    let encode = |command: &&str| {
        let args = command.split(' ').map(|arg| format!("${}\r\n{arg}\r\n", arg.len()));
        format!("*{}\r\n{}", args.clone().count(), args.collect::<String>())
    };
    commands.iter().map(encode).collect::<String>().into()
}

#[test]
fn every_problem_of_a_configuration_and_of_the_files_that_it_names_is_listed() {
    let config = "prot 1\ninclude more.conf\ninclude missing.conf\nsentinel a\nsentinel b\n\
        logfile nowhere/log\ntls-port 6379\ntls-cert-file no.crt\ntls-key-file no.key\n\
        tls-ca-cert-file no.ca\nrename-command nosuch x\nrename-command get set\n\
        loadmodule ./one.so\nloadmodule ./two.so\naclfile users\n";
    assert_lists(
        &[
            ("redis.conf", config.as_bytes()),
            ("more.conf", b"databases 2\nmaxmemory lots\n"),
            ("users", b"user a +nosuch\nuser b on\nusr c\n"),
            ("dump.rdb", &snapshot(&[&select(2), &string("far")])),
        ],
        &["redis.conf", "--timeout", "soon"],
        &[
            "redis.conf: line 1: \"prot\": unknown directive",
            "more.conf: line 2: \"maxmemory\"",
            "redis.conf: line 3: cannot read",
            "line 4: \"sentinel\": Sentinel mode is not supported (and 1 more like it)",
            "command line: \"timeout\"",
            "cannot open logfile",
            "cannot read tls-cert-file",
            "cannot read tls-key-file",
            "cannot read tls-ca-cert-file",
            "cannot listen on 127.0.0.1:6379",
            "rename-command number 1",
            "rename-command number 2",
            "one.so",
            "two.so",
            "users:1: Error in applying operation '+nosuch'",
            "users:3 should start with user",
            "dump.rdb: database 2 is beyond the `databases` setting at offset 16, in key \"far\"",
        ],
    );
}

#[test]
fn a_snapshot_is_read_past_bad_keys_and_like_problems_are_summed_up() {
    let many: Vec<_> = (0..20_000).flat_map(|number| foreign(&format!("m{number}"))).collect();
    let library = [&[0xf5], &short("no library")[..]].concat();
    let mut file =
        snapshot(&[&library, &string("a"), &many, &string("a"), &select(1), &string("a")]);
    file.truncate(file.len() - 9);
    assert_lists(
        &[("backup", &file)],
        &["backup"],
        &[
            "a function library does not load",
            "module type 'AAAAAAAAA' at offset 35, in key \"m0\" (and 19999 more like it)",
            "a key occurs twice",
            "the file ends too early",
        ],
    );
}

#[test]
fn a_log_is_read_past_bad_commands_and_files_however_it_is_named() {
    let mut commands = vec!["SET a 1", "SELECT 16", "MULTI", "GET a", "EXEC"];
    // More than is read at once.
    commands.extend(["NOSUCH.ADD key value"; 10_000]);
    let (base, increment) = (snapshot(&[&foreign("m")]), log(&commands));
    let files: Files = &[(MANIFEST, BOTH_PARTS), (BASE, &base), (INCREMENT, &increment)];
    let problems = [
        "base: unsupported module type",
        "increment: at offset 27: a database is beyond",
        "increment: at offset 66: 'get' has no place in a log",
        "increment: at offset 100: unknown command 'NOSUCH.ADD' (and 9999 more like it)",
    ];
    for args in [&["appendonlydir"][..], &[MANIFEST], &["--appendonly", "yes"], &[BASE, INCREMENT]]
    {
        assert_lists(files, args, &problems);
    }
    assert_lists(&files[..1], &[MANIFEST], &["base: No such file", "increment: No such file"]);
    assert_lists(&files[1..], &["appendonlydir"], &["holds no manifest"]);
}

#[test]
fn a_configuration_governs_the_files_that_are_given_with_it() {
    let files: Files = &[
        ("config", b"databases 32\nrename-command set put\naof-load-errors refuse\n"),
        ("dump.rdb", b"not the file that is asked about"),
        ("far.rdb", &snapshot(&[&select(20), &string("a")])),
        ("failing.aof", &log(&["put a x", "INCR a", "INCR a", "LPUSH a b"])),
        ("users", b"# Ours\nuser a on +nosuch\n"),
    ];
    assert_lists(files, &["far.rdb"], &["database 20 is beyond"]);
    assert_lists(files, &["far.rdb", "config", "far.rdb"], &[]);
    assert_lists(files, &["failing.aof"], &["unknown command 'put'"]);
    assert_lists(files, &["config", "failing.aof"], &["(and 1 more like it)", "WRONGTYPE"]);
    assert_lists(files, &["users"], &["users:2: Error in applying operation '+nosuch'"]);
    assert_lists(files, &["missing.rdb"], &["cannot read missing.rdb"]);
}

#[test]
fn a_check_passes_beside_the_server_whose_ports_and_files_it_is_given() {
    let args = ["--appendonly", "yes", "--unixsocket", "socket", "--pidfile", "pid"];
    let server = start(&[&args[..], &["--loglevel", "nothing"]].concat());
    assert_eq!(server.client().call(&["SET", "a", "1"]), Reply::ok());
    let port = server.port().to_string();
    let more = ["--port", &port, "--logfile", "log", "--daemonize", "yes"];
    assert_eq!(check(server.dir(), &[&args[..], &more].concat()), [""; 0]);
    assert_eq!(server.client().call(&["INCR", "a"]), Reply::Integer(2));
}

#[test]
fn a_check_and_a_start_agree_on_configurations() {
    let mut server = start(&[]);
    let same_port = format!("metrics-port 0\ntls-port {}", server.port());
    let (bus_port, _lock) = slotwise_testing::claim_port().unwrap();
    let member = |more: &str| format!("cluster-enabled yes\ncluster-port {bus_port}\n{more}");
    for (directives, starts) in [
        ("hz 20\nlogfile log\npidfile nowhere/pid\nunixsocket socket\nappendonly yes", true),
        ("cluster-enabled emulated\nuser a on >b +get", true),
        ("cluster-enabled emulated\ncluster-config-file test.conf", false),
        ("cluster-enabled emulated\ncluster-config-file nowhere/nodes.conf", false),
        (&member(""), true),
        (&member("cluster-config-file test.conf"), false),
        (&member("cluster-config-file nowhere/nodes.conf"), false),
        (&member("tls-cluster yes"), false),
        (&member(&format!("cluster-port {}", server.port())), false),
        ("include test.conf", false),
        ("maxmemory 1 gb", false),
        ("logfile .", false),
        ("unixsocket nowhere/socket", false),
        ("unixsocket test.conf", false),
        ("bind 127.0.0.1 127.0.0.1", false),
        ("bind \"\"", false),
        (&same_port, false),
        ("rename-command nosuch \"\"", false),
        ("loadmodule ./nosuch.so", false),
        ("user a +nosuch", false),
        ("aclfile nosuch", false),
        ("requirepass-file test.conf", false),
    ] {
        assert_eq!(assert_agreement(&mut server, directives, &[]), starts, "{directives}");
    }
}

#[test]
fn a_check_and_a_start_agree_on_stored_data() {
    let mut server = start(&[]);
    let whole = log(&["SET a x", "INCR a"]);
    let torn = &whole[..whole.len() - 3];
    let expired = [&[0xfc, 1, 0, 0, 0, 0, 0, 0, 0], &foreign("old")[..]].concat();
    let big = [&b"\x00\x03big\x80\x00\x30\x00\x00"[..], &vec![b'x'; 3 << 20]].concat();
    let cases: &[(&str, Files, bool)] = &[
        ("", &[("dump.rdb", &snapshot(&[&expired, &big]))], true),
        ("", &[("dump.rdb", &snapshot(&[&big, &big]))], false),
        ("", &[("dump.rdb", b"")], false),
        (
            "cluster-enabled emulated",
            &[("dump.rdb", &snapshot(&[&select(1), &string("a")]))],
            false,
        ),
        ("appendonly yes", &[("dump.rdb", &snapshot(&[&foreign("m")]))], false),
        ("appendonly yes", &[("dump.rdb", b""), ("appendonly.aof", torn)], true),
        ("appendonly yes", &[("appendonly.aof", &snapshot(&[&expired]))], false),
        ("appendonly yes\naof-load-truncated no", &[("appendonly.aof", torn)], false),
        ("appendonly yes\naof-load-errors refuse", &[("appendonly.aof", &whole)], false),
        ("appendonly yes", &[(MANIFEST, BOTH_PARTS), (BASE, &whole), (INCREMENT, torn)], true),
        ("appendonly yes", &[(MANIFEST, BOTH_PARTS), (BASE, torn), (INCREMENT, &whole)], false),
        ("appendonly yes", &[(MANIFEST, BOTH_PARTS), (BASE, &whole)], false),
        ("appendonly yes", &[(MANIFEST, b"file\n")], false),
        ("appendonly yes", &[("appendonlydir/appendonly.aof.1.base.aof", &whole)], false),
    ];
    for (number, (directives, files, starts)) in cases.iter().enumerate() {
        assert_eq!(assert_agreement(&mut server, directives, files), *starts, "case {number}");
    }
}

#[test]
fn a_check_keeps_streams_in_memory_without_a_warning() {
    let (dir, add) = (TempDir::new().unwrap(), format!("XADD s * f {}", "x".repeat(100_000)));
    write(dir.path(), &[("big.aof", &log(&[add.as_str(); 200]))]);
    let args = "--check big.aof --aof-load-errors refuse --stream-max-memory 1mb".split(' ');
    let output = Command::new(binary()).args(args).current_dir(&dir).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("Stream entries"), "{log}");
    assert_eq!(contents(dir.path()).len(), 1);
}

#[test]
fn a_check_and_a_start_agree_on_damaged_files() {
    let (mut server, mut random) = (start(&[]), fastrand::Rng::with_seed(1));
    let commands = "aof/slotwise-0.1.0-commands/appendonlydir/appendonly.aof.2.base.aof";
    for (directives, name, fixture) in [
        ("rdbchecksum no", "dump.rdb", "rdb/redis-8.8.rdb"),
        ("appendonly yes", "appendonly.aof", commands),
        ("appendonly yes\naof-load-errors refuse", "appendonly.aof", commands),
    ] {
        let sound = fs::read(Path::new(FIXTURES).join(fixture)).unwrap();
        assert!(assert_agreement(&mut server, directives, &[(name, &sound)]));
        let mut refusals = 0;
        for _ in 0..10 {
            let mut damaged = sound.clone();
            for _ in 0..random.usize(1..4) {
                damaged[random.usize(..sound.len())] ^= 1 << random.u8(..8);
            }
            refusals +=
                usize::from(!assert_agreement(&mut server, directives, &[(name, &damaged)]));
        }
        assert!(refusals > 0, "{fixture}");
    }
}
