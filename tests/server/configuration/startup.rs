//! Starting and stopping: the command line, the file, the log, and the reasons for not starting.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use slotwise_testing::{Reply, Server, wait_until};
use tempfile::TempDir;

use crate::{binary, start};

fn setting(server: &Server, name: &str) -> Reply {
    server.client().call(&["CONFIG", "GET", name])
}

fn pair(name: &str, value: &str) -> Reply {
    Reply::Array(vec![Reply::Bulk(name.into()), Reply::Bulk(value.into())])
}

/// The one line with which the server refuses to start.
#[track_caller]
fn refusal(args: &[&str]) -> String {
    let dir = TempDir::new().unwrap();
    let output = Command::new(binary()).args(args).current_dir(&dir).output().unwrap();
    let reason = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), reason.lines().count()), (Some(1), 1), "{reason}");
    reason.trim_end().to_owned()
}

#[test]
fn later_values_win_and_a_file_reads_the_same_however_it_was_saved() {
    let clean = "# A comment with an \"open quote\ndatabases 3\nloglevel warning\n\ndatabases \"5\"\nshards 2\n";
    let messy = format!("\u{feff}{}", clean.to_uppercase().replace('\n', " \r\n\t"));
    for text in [clean, &messy] {
        let dir = TempDir::new().unwrap();
        let file = dir.path().join("slotwise.conf");
        fs::write(&file, text).unwrap();
        let args = [file.to_str().unwrap(), "--shards", "3", "--proto-max-bulk-len 2mb"];
        let server = Server::start(binary(), &args).unwrap();
        for (name, value) in [
            ("databases", "5"),
            ("loglevel", "warning"),
            ("shards", "3"),
            ("proto-max-bulk-len", "2097152"),
        ] {
            assert_eq!(setting(&server, name), pair(name, value));
        }
    }
}

#[test]
fn the_shipped_file_starts_a_server_with_a_shard_for_each_cpu() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/slotwise.conf");
    let server = Server::start(binary(), &[file, "--metrics-port", "0"]).unwrap();
    let cpus = std::thread::available_parallelism().unwrap().get().min(128);
    assert_eq!(setting(&server, "shards"), pair("shards", &cpus.to_string()));
}

#[test]
fn help_and_version_are_printed() {
    let printed = |flag| {
        String::from_utf8(Command::new(binary()).arg(flag).output().unwrap().stdout).unwrap()
    };
    assert!(
        printed("--help").contains("--port \"6379\"")
            && printed("--help").contains("--bind \"127.0.0.1\"")
    );
    let versions = concat!("slotwise ", env!("CARGO_PKG_VERSION"), " v=8.8.0 ");
    assert!(printed("--version").starts_with(versions));
}

#[test]
fn a_failed_start_gives_its_reason_in_one_line() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("bad.conf");
    fs::write(&file, "port 7000\n\nprot 7000\n").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (args, reason) in [
        (
            &[file.to_str().unwrap()][..],
            "bad.conf: line 3: \"prot\": unknown directive; did you mean \"port\"?",
        ),
        (&["missing.conf"], "cannot read missing.conf"),
        (&["--port", "many"], "\"port\": argument couldn't be parsed into an integer"),
        (&["--shards", "0"], "\"shards\": argument must be between 1 and 128"),
        (&["--requirepas", "secret"], "\"requirepas\": unknown directive"),
        (&["--dir", "no\nwhere"], "cannot use dir \"no\\nwhere\""),
        (&["--logfile", "nowhere/log"], "cannot open logfile"),
        (&["--port", &port], "Address already in use"),
    ] {
        let line = refusal(args);
        assert!(line.contains(reason), "{line}");
    }
}

#[test]
fn a_taken_metrics_port_is_blamed_on_its_usual_owner() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let line = refusal(&["--port", "0", "--unixsocket", "socket", "--metrics-port", &port]);
    let reason = format!("metrics-port {port} is taken, perhaps by redis_exporter");
    assert!(line.contains(&reason), "{line}");
}

#[test]
fn the_log_announces_readiness_in_the_words_of_redis_and_follows_a_rotation() {
    let mut server = start(&["--logfile", "slotwise.log"]);
    let [current, rotated] = ["slotwise.log", "slotwise.log.1"].map(|name| server.dir().join(name));
    let has = |path, text| fs::read_to_string(path).unwrap().contains(text);
    wait_until("the start is logged", || has(&current, "* Ready to accept connections"));

    fs::rename(&current, &rotated).unwrap();
    server.signal("TERM");
    assert!(server.wait_for_exit().success());
    assert!(has(&current, "SIGTERM") && !has(&rotated, "SIGTERM"));
}

#[test]
fn sigterm_stops_the_server_cleanly_with_clients_connected() {
    let mut server = start(&["--logfile", "slotwise.log"]);
    let mut waiter = server.client();
    waiter.send(&["BZPOPMIN", "a", "b", "0"]);
    server.client().wait_for_blocked(1);
    let log_path = server.dir().join("slotwise.log");
    let log = || fs::read_to_string(&log_path).unwrap();
    wait_until("the start is logged", || log().contains("shards=4"));

    server.signal("TERM");
    assert!(server.wait_for_exit().success());
    assert!(waiter.is_closed());
    assert!(log().contains("SIGTERM"), "{}", log());
}

#[test]
#[cfg(all(target_os = "linux", feature = "uring"))]
fn a_denied_io_uring_is_a_clear_error() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    const IO_URING_SETUP: i64 = 425;
    const EPERM: u32 = 1;
    // A filter binds this thread and its children only, and denies the call as a container would.
    let denied = std::thread::spawn(|| {
        let rules = [(IO_URING_SETUP, Vec::new())].into();
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(EPERM), arch)
                .unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        assert!(Server::start(binary(), &["--io-backend", "epoll"]).is_ok());
        assert!(Server::start(binary(), &["--io-backend", "tokio"]).is_ok());
        Server::start(binary(), &["--io-backend", "uring"]).err()
    });
    let reason = denied.join().unwrap().expect("the server cannot start").0;
    assert!(
        reason.contains("io_uring is not available") && reason.lines().count() == 1,
        "{reason}"
    );
}

#[test]
fn a_claimed_length_reserves_no_memory() {
    let server = start(&[]);
    let mut observer = server.client();
    let mut figure = |name| observer.info(name).unwrap().parse::<usize>().unwrap();
    let (memory, received) = (figure("used_memory"), figure("total_net_input_bytes"));
    let claim = [&b"*2000000000\r\n$500000000\r\n"[..], &[b'x'; 100_000]].concat();
    let mut claimant = server.client();
    claimant.write(&claim).unwrap();
    wait_until("the claim is read", || figure("total_net_input_bytes") > received + claim.len());
    assert!(figure("used_memory") < memory + 2_000_000);
}
