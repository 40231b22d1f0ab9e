//! MIGRATE, to a second server and to a socket that the test answers by hand.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use slotwise_testing::{Client, PATIENCE, Reply, Server, cmd};

use crate::{KEYS, start};

fn source() -> (Server, Client) {
    let server = start(&[]);
    let mut client = server.client();
    for key in KEYS {
        client.call(&["SET", key, key]);
    }
    (server, client)
}

fn migrate(port: u16, rest: &str) -> Vec<String> {
    let line = format!("MIGRATE 127.0.0.1 {port} {rest}");
    line.split(' ').map(String::from).collect()
}

fn error(text: &str) -> String {
    format!("-{text:?}")
}

/// Sends MIGRATE, and returns the connection that it makes, once the request has begun to arrive.
fn intercept(client: &mut Client, rest: &str) -> TcpStream {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    client.send(&migrate(listener.local_addr().unwrap().port(), rest));
    accept(&listener)
}

fn accept(listener: &TcpListener) -> TcpStream {
    let (mut stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    assert!(!request(&mut stream).is_empty());
    stream
}

/// Empty if the connection has been closed.
fn request(stream: &mut TcpStream) -> String {
    let mut bytes = [0; 4096];
    let len = stream.read(&mut bytes).unwrap_or(0);
    bytes[..len].escape_ascii().to_string()
}

fn accept_key(stream: &mut TcpStream, client: &mut Client) {
    stream.write_all(b"+OK\r\n+OK\r\n").unwrap();
    assert_eq!(client.read(), Reply::ok());
}

/// The source has a connection to the listener in its cache, whose other end is returned.
fn connected(client: &mut Client) -> (TcpListener, u16, TcpStream) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    client.send(&migrate(port, "a 0 20000 COPY"));
    let mut stream = accept(&listener);
    accept_key(&mut stream, client);
    assert_eq!(client.info("migrate_cached_sockets").unwrap(), "1");
    (listener, port, stream)
}

#[test]
fn keys_of_all_shards_move_with_their_expiry() {
    let ((_source, mut client), target) = (source(), start(&[]));
    client.call(&["EXPIRE", "a", "1000"]);
    let command = migrate(target.port(), &format!(" 3 20000 KEYS missing {}", KEYS.join(" ")));
    assert_eq!(client.call(&command), Reply::ok());
    assert_eq!(client.call(&["DBSIZE"]).integer(), 0);
    assert_eq!(client.call(&command), Reply::status("NOKEY"));

    let mut target = target.client();
    target.call(&["SELECT", "3"]);
    for key in KEYS {
        assert_eq!(target.call(&["GET", key]).text(), key);
    }
    assert!((900..=1000).contains(&target.call(&["TTL", "a"]).integer()));
    assert_eq!(target.call(&["TTL", "b"]).integer(), -1);
}

#[test]
fn only_accepted_keys_are_deleted() {
    let ((_source, mut client), target) = (source(), start(&[]));
    assert_eq!(client.call(&migrate(target.port(), "a 0 20000 COPY")), Reply::ok());
    assert_eq!(
        client.call(&migrate(target.port(), " 0 20000 KEYS a b")).to_string(),
        error("ERR Target instance replied with error: BUSYKEY Target key name already exists.")
    );
    assert_eq!(client.call(cmd!["MGET", "a", "b"]).to_string(), r#"["a", nil]"#);
    assert_eq!(
        client.call(&migrate(target.port(), "c 99 20000")).to_string(),
        error("ERR Target instance replied with error: ERR DB index is out of range")
    );
    assert_eq!(client.call(&migrate(target.port(), "a 0 20000 REPLACE")), Reply::ok());
    assert_eq!(client.call(cmd!["MGET", "a", "c"]).to_string(), r#"[nil, "c"]"#);
}

#[test]
fn the_log_repeats_the_deletion_and_not_the_transfer() {
    let args = ["--appendonly", "yes"];
    let (mut source, target) = (start(&args), start(&[]));
    let mut client = source.client();
    client.call(&["MSET", "a", "moved", "b", "copied"]);
    client.call(&migrate(target.port(), "a 0 20000"));
    client.call(&migrate(target.port(), "b 0 20000 COPY"));
    assert_eq!(target.client().call(&["DEL", "a", "b"]).integer(), 2);

    source.restart(&args).unwrap();
    assert_eq!(source.client().call(&["MGET", "a", "b"]).to_string(), r#"[nil, "copied"]"#);
    assert_eq!(target.client().call(&["DBSIZE"]).integer(), 0);
}

#[test]
fn a_broken_connection_keeps_the_keys_not_yet_accepted() {
    let (_source, mut client) = source();
    intercept(&mut client, " 0 20000 KEYS a b").write_all(b"+OK\r\n+OK\r\n+O").unwrap();
    assert_eq!(
        client.read().to_string(),
        error("IOERR error or timeout reading to target instance")
    );
    assert_eq!(client.call(cmd!["MGET", "a", "b"]).to_string(), r#"[nil, "b"]"#);
}

#[test]
fn a_reply_that_is_no_status_keeps_the_key() {
    let (_source, mut client) = source();
    let huge = i64::MAX;
    for line in [":1", "$-1", "*1", &format!("*{huge}"), &format!("${huge}"), "HTTP/1.1 400"] {
        let mut stream = intercept(&mut client, "a 0 20000");
        stream.write_all(format!("+OK\r\n{line}\r\n").as_bytes()).unwrap();
        assert_eq!(
            client.read().to_string(),
            error(&format!("ERR Target instance replied with error: {line}"))
        );
        assert_eq!(client.call(&["GET", "a"]).text(), "a");
    }
}

#[test]
fn a_silent_target_times_out() {
    let (_source, mut client) = source();
    let _stream = intercept(&mut client, "a 0 50");
    assert_eq!(
        client.read().to_string(),
        error("IOERR error or timeout reading to target instance")
    );
    assert_eq!(client.call(&["GET", "a"]).text(), "a");
}

#[test]
fn a_write_waits_until_its_key_has_gone() {
    let (source, mut client) = source();
    let mut writer = source.client();
    let mut stream = intercept(&mut client, "a 0 20000");
    writer.send(&["APPEND", "a", "new"]);
    assert!(writer.is_silent_for(Duration::from_millis(50)));
    stream.write_all(b"+OK\r\n+OK\r\n").unwrap();
    assert_eq!(client.read(), Reply::ok());
    assert_eq!(writer.read().integer(), 3);
}

#[test]
fn a_cluster_node_asks_on_the_connection_that_it_has() {
    for (mode, command) in [("no", r"RESTORE\r"), ("emulated", r"RESTORE-ASKING\r")] {
        let source = start(&["--cluster-enabled", mode]);
        let client = &mut source.client();
        client.call(&["SET", "a", "a"]);
        let (_listener, port, mut stream) = connected(client);
        client.send(&migrate(port, "a 0 20000"));
        assert!(request(&mut stream).contains(command));
        accept_key(&mut stream, client);
    }
}

#[test]
fn a_kept_connection_that_fails_is_replaced_once() {
    let (_source, mut client) = source();
    let (listener, port, mut stream) = connected(&mut client);
    client.send(&migrate(port, "a 0 20000"));
    request(&mut stream);
    drop(stream);
    let mut stream = accept(&listener);
    accept_key(&mut stream, &mut client);

    client.send(&migrate(port, "b 0 20000"));
    request(&mut stream);
    drop(stream);
    drop(accept(&listener));
    assert!(client.read().to_string().contains("IOERR"));
    assert_eq!(client.call(cmd!["MGET", "a", "b"]).to_string(), r#"[nil, "b"]"#);
    assert_eq!(client.info("migrate_cached_sockets").unwrap(), "0");
}

#[test]
fn late_and_surplus_replies_are_never_taken_for_those_of_another_call() {
    let (_source, mut client) = source();
    for (replies, timeout) in [("+OK\r\n", 50), (&"+OK\r\n".repeat(4), 20_000)] {
        let (_listener, port, mut stream) = connected(&mut client);
        client.send(&migrate(port, &format!("a 0 {timeout} COPY")));
        request(&mut stream);
        stream.write_all(replies.as_bytes()).unwrap();
        client.read();
        assert_eq!(client.info("migrate_cached_sockets").unwrap(), "0");
    }
    let (listener, port, mut stream) = connected(&mut client);
    stream.write_all(b"+OK\r\n+OK\r\n").unwrap();
    client.send(&migrate(port, "a 0 20000"));
    accept_key(&mut accept(&listener), &mut client);
}

#[test]
fn every_thread_serves_the_other_shards_while_a_key_is_on_its_way() {
    let (source, mut client) = source();
    let mut others: Vec<_> = (0..8).map(|_| source.client()).collect();
    let (_listener, port, mut stream) = connected(&mut client);
    let command = migrate(port, "a 0 20000 COPY");
    let script = ["EVAL", "return redis.call(unpack(ARGV))", "1", "a"].map(String::from);
    for command in [command.clone(), [&script[..], &command].concat()] {
        client.send(&command);
        request(&mut stream);
        for other in &mut others {
            assert_eq!(other.call(&["SET", "b", "on another shard"]), Reply::ok());
        }
        accept_key(&mut stream, &mut client);
    }
}

#[test]
fn no_thread_spins_while_it_waits() {
    let (_source, mut client) = source();
    let ticks =
        |client: &mut Client| client.info("eventloop_cycles").unwrap().parse::<u64>().unwrap();
    let before = ticks(&mut client);
    let _stream = intercept(&mut client, "a 0 200");
    client.read();
    assert!(ticks(&mut client) - before < 500);
}
