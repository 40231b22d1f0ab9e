use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};

use super::*;
use crate::template::Number;

/// Runs `test` with three connections to a server that gives `reply` to each one-word command,
/// and returns the words that it received, sorted.
fn words_sent(reply: &'static str, test: impl FnOnce(Load)) -> Vec<String> {
    const OPERATION: Operation =
        Operation { commands: &["{0}"], numbers: &[Number::cycle(3, 1000)] };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let template = Template::new(OPERATION, "");
    let load = Load::connect(listener.local_addr().unwrap(), template, 3, 8).unwrap();
    let serve = |socket: std::net::TcpStream| {
        let lines = BufReader::new(&socket).lines().map_while(Result::ok);
        let words = lines.skip(2).step_by(3);
        words.take_while(|_| (&socket).write_all(reply.as_bytes()).is_ok()).collect::<Vec<_>>()
    };
    let sockets = listener.incoming().take(3).map(Result::unwrap);
    let threads: Vec<_> = sockets.map(|socket| thread::spawn(move || serve(socket))).collect();
    test(load);
    let mut words: Vec<_> = threads.into_iter().flat_map(|t| t.join().unwrap()).collect();
    words.sort();
    words
}

#[test]
fn every_operation_is_sent_once_across_runs() {
    let words = words_sent("+OK\r\n", |mut load| {
        assert_eq!(load.window(), 24);
        load.run(5, 0).unwrap();
        load.run(95, 0).unwrap();
    });
    assert_eq!(words, (0..100).map(|n| format!("{n:03}")).collect::<Vec<_>>());
}

#[test]
fn a_timed_run_counts_what_it_sent() {
    let mut count = 0;
    let words = words_sent("+OK\r\n", |mut load| {
        count += load.run_for(Duration::from_millis(5), 0).unwrap();
        count += load.run_for(Duration::ZERO, 0).unwrap();
    });
    assert_eq!(words.len() as u64, count);
}

#[test]
fn a_paced_run_keeps_to_its_schedule() {
    let words = words_sent("+OK\r\n", |mut load| {
        let started = Instant::now();
        assert_eq!(load.run_paced(11, Duration::from_millis(2), 0).unwrap().len(), 11);
        assert!(started.elapsed() >= Duration::from_millis(20));
    });
    assert_eq!(words.len(), 11);
}

#[test]
fn a_stall_counts_against_operations_that_it_kept_from_being_sent() {
    const STALL: Duration = Duration::from_millis(50);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let template = Template::new(Operation { commands: &["PING"], numbers: &[] }, "");
    let mut load = Load::connect(listener.local_addr().unwrap(), template, 1, 1).unwrap();
    let (socket, _) = listener.accept().unwrap();
    thread::spawn(move || {
        let requests = BufReader::new(&socket).lines().map_while(Result::ok).step_by(3);
        for (n, _) in requests.enumerate() {
            thread::sleep(if n == 0 { STALL } else { Duration::ZERO });
            (&socket).write_all(b"+PONG\r\n").unwrap();
        }
    });
    let latencies = load.run_paced(10, STALL / 20, 0).unwrap();
    assert!(latencies.iter().all(|&latency| latency > STALL / 2), "{latencies:?}");
}

#[test]
fn an_error_reply_voids_the_run() {
    words_sent("-ERR no\r\n", |mut load| {
        assert_eq!(load.run(100, 0).unwrap_err().to_string(), "the server replied -ERR no");
    });
}
