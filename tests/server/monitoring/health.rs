//! /healthz, /readyz, and the limits of the HTTP server behind them.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use slotwise_testing::{Reply, Server};

use super::admin::Watched;
use crate::helpers::files::dump;
use crate::{binary, start};

/// What the server sends before it closes the connection, which it may do with a reset.
fn read_to_close(mut socket: TcpStream) -> String {
    let mut text = String::new();
    if let Err(error) = socket.read_to_string(&mut text) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    text
}

#[test]
fn a_loading_server_is_alive_but_not_ready() {
    let mut watched = Watched::start(&[]);
    let mut pipe = watched.restart_loading();
    watched.wait_for_readiness(503, "loading");
    pipe.write_all(b"REDIS0014\xff\0\0\0\0\0\0\0\0").unwrap();
    drop(pipe);
    watched.wait_for_readiness(200, "ready");
}

#[test]
fn a_busy_or_stopping_server_is_not_ready_unless_it_has_to_stay_up() {
    let watched = Watched::start(&["--save", "3600 1", "--busy-reply-threshold", "1"]);
    // A folder in the snapshot's place makes the last save fail.
    fs::create_dir(dump(&watched.server)).unwrap();
    let _script = watched.start_endless_script();
    watched.wait_for_readiness(503, "busy");
    assert_eq!(watched.get("/livez"), (503, "busy\n".into()));
    watched.server.signal("TERM");
    watched.wait_for_readiness(503, "stopping");
    assert_eq!(watched.server.client().call(&["SCRIPT", "KILL"]), Reply::ok());
    watched.wait_for_readiness(200, "ready");
    assert_eq!(watched.get("/livez").0, 200);
}

#[test]
fn a_replica_is_ready_from_its_first_sync_on() {
    let mut primary = start(&["--requirepass", "secret", "--repl-diskless-sync-delay", "0"]);
    let replica = Watched::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    replica.wait_for_readiness(503, "syncing");
    replica.server.client().call(&["CONFIG", "SET", "masterauth", "secret"]);
    replica.wait_for_readiness(200, "ready");
    primary.kill();
    replica.expect(&[("replication_link_up", 0), ("ready", 1)]);
}

#[test]
fn a_replica_that_cannot_apply_a_write_is_not_ready_until_it_has_a_new_copy() {
    let primary = start(&["--repl-diskless-sync-delay", "0"]);
    let port = primary.port().to_string();
    let replica = Watched::start(&["--databases", "1", "--replicaof", "127.0.0.1", &port]);
    replica.wait_for_readiness(200, "ready");
    replica.expect(&[("replication_divergences_total", 0)]);
    // The replica then waits for its full sync for as long as this test wants.
    primary.client().call(&["CONFIG", "SET", "repl-diskless-sync-delay", "1000"]);
    primary.client().call(&["EVAL", "redis.call('SELECT', 1) redis.call('SET', 'a', 1)", "0"]);
    replica.wait_for_readiness(503, "diverged");

    primary.client().call(&["FLUSHALL"]);
    primary.client().call(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    replica.wait_for_readiness(200, "ready");
    replica.expect(&[("replication_divergences_total", 1)]);
}

#[test]
fn other_requests_are_refused() {
    let watched = Watched::start(&[]);
    assert_eq!(watched.get("/healthz?verbose").0, 200);
    assert_eq!(watched.request("HEAD /readyz HTTP/1.0\r\n\r\n"), (200, String::new()));
    assert_eq!(watched.get("/").0, 404);
    assert_eq!(
        watched.request("POST /healthz HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n").0,
        405
    );
    assert_eq!(watched.request("*1\r\n$4\r\nPING\r\n").0, 400);

    let mut socket = watched.connect();
    write!(socket, "GET /healthz HTTP/1.1\r\nCookie: ").unwrap();
    // The server may close the connection before all of it is written.
    _ = socket.write_all(&[b'x'; 40_000]);
    assert!(read_to_close(socket).starts_with("HTTP/1.1 431"));
}

#[test]
fn idle_connections_give_way_to_new_ones() {
    let watched = Watched::start(&[]);
    let mut idle: Vec<_> = (0..100).map(|_| watched.connect()).collect();
    assert_eq!(watched.get("/healthz").0, 200);
    let ask = |mut socket: TcpStream| {
        _ = socket.write_all(b"GET /healthz HTTP/1.1\r\n\r\n");
        read_to_close(socket)
    };
    assert!(ask(idle.pop().unwrap()).starts_with("HTTP/1.1 200"));
    assert!(idle.into_iter().take(60).all(|socket| ask(socket).is_empty()));
}

#[test]
fn a_port_that_is_taken_fails_the_start() {
    let other = start(&[]);
    let port = other.port().to_string();
    let error = Server::start(binary(), &["--metrics-port", &port]).err().unwrap();
    assert!(error.0.contains(&format!("cannot listen on 127.0.0.1:{port}")), "{error}");
}
