//! Scripts make a read-modify-write atomic. The same work done by GET and SET shows that the
//! clients really do get in each other's way.

use std::ops::Range;
use std::time::Instant;

use slotwise_testing::{Client, Reply, Server, cmd};

use crate::helpers::concurrency::concurrently;
use crate::start;

const CLIENTS: usize = 20;
const ATTEMPTS_EACH: usize = 500;
const ATTEMPTS: usize = CLIENTS * ATTEMPTS_EACH;

const INCREMENT: &str = "return redis.call('SET', KEYS[1], redis.call('GET', KEYS[1]) + 1)";

fn counter(client: &mut Client) -> usize {
    client.call(&["GET", "counter"]).text().parse().unwrap()
}

/// The counter after all attempts, at least half of which must have overlapped another.
fn count_with(server: &Server, increment: impl Fn(&mut Client) -> Reply + Sync) -> usize {
    server.client().call(&["SET", "counter", "0"]);
    let spans = concurrently(server, CLIENTS, |_, client| {
        let attempt = |_| {
            let start = Instant::now();
            assert_eq!(increment(client), Reply::ok());
            start..Instant::now()
        };
        (0..ATTEMPTS_EACH).map(attempt).collect::<Vec<_>>()
    });
    let overlapped = count_overlapping(spans.concat());
    assert!(overlapped * 2 >= ATTEMPTS, "only {overlapped} attempts overlapped");
    counter(&mut server.client())
}

fn count_overlapping(mut spans: Vec<Range<Instant>>) -> usize {
    spans.sort_by_key(|span| span.start);
    let mut latest_end = spans[0].start;
    let mut count = 0;
    for (index, span) in spans.iter().enumerate() {
        let meets_next = spans.get(index + 1).is_some_and(|next| next.start < span.end);
        count += usize::from(span.start < latest_end || meets_next);
        latest_end = latest_end.max(span.end);
    }
    count
}

#[test]
fn get_then_set_loses_updates() {
    let count = count_with(&start(&[]), |client| {
        let next = counter(client) + 1;
        client.call(cmd!["SET", "counter", next])
    });
    assert!(count < ATTEMPTS, "no update was lost");
}

#[test]
fn eval_loses_none() {
    let increment = |client: &mut Client| client.call(&["EVAL", INCREMENT, "1", "counter"]);
    assert_eq!(count_with(&start(&[]), increment), ATTEMPTS);
}

#[test]
fn fcall_loses_none() {
    let server = start(&[]);
    let library = format!(
        "#!lua name=counters\nredis.register_function('increment', function(KEYS) {INCREMENT} end)"
    );
    let loaded = server.client().call(&["FUNCTION", "LOAD", &library]);
    assert_eq!(loaded, Reply::bulk("counters"));
    let increment = |client: &mut Client| client.call(&["FCALL", "increment", "1", "counter"]);
    assert_eq!(count_with(&server, increment), ATTEMPTS);
}
