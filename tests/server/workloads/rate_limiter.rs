//! A sliding-window limiter. Callers pass the time, so the test does not race with a clock.

use slotwise_testing::{Server, cmd};

use crate::helpers::concurrency::concurrently;
use crate::start;

const QUOTA: i64 = 100;
const WINDOW: u64 = 60_000;
const CLIENTS: usize = 10;

const LIMITER: &str = "
    local now, window, quota = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
    redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
    if redis.call('ZCARD', KEYS[1]) >= quota then
        return 0
    end
    redis.call('ZADD', KEYS[1], now, ARGV[4])
    redis.call('PEXPIRE', KEYS[1], window * 10)
    return 1
";

/// How many of `requests`, made by several clients at the time `now`, are admitted.
fn admitted(server: &Server, user: &str, now: u64, requests: usize) -> i64 {
    let sha = server.client().call(&["SCRIPT", "LOAD", LIMITER]);
    let counts = concurrently(server, CLIENTS, |number, client| {
        let request = |serial| {
            let id = format!("{now}:{number}:{serial}");
            let verdict = client.call(cmd!["EVALSHA", sha.text(), 1, user, now, WINDOW, QUOTA, id]);
            verdict.integer()
        };
        (0..requests / CLIENTS).map(request).sum::<i64>()
    });
    counts.into_iter().sum()
}

#[test]
fn admits_exactly_its_quota() {
    let server = start(&[]);
    let start = 1_767_225_600_000;
    assert_eq!(admitted(&server, "user:1", start, 30), 30);
    assert_eq!(admitted(&server, "user:1", start + WINDOW / 2, 300), QUOTA - 30);
    assert_eq!(admitted(&server, "user:1", start + WINDOW - 1, 300), 0);
    assert_eq!(admitted(&server, "user:2", start + WINDOW - 1, 300), QUOTA);
    // Only the first burst has left the window, and then both.
    assert_eq!(admitted(&server, "user:1", start + WINDOW, 300), 30);
    assert_eq!(admitted(&server, "user:1", start + WINDOW * 2, 300), QUOTA);
}
