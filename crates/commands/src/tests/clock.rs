//! A roaming script makes all shards wait once it has asked for the time, so a command asks only
//! where the time matters.

use std::cell::Cell;
use std::task::Waker;

use slotwise_engine::testing::TestEngine;
use slotwise_engine::{AclContext, Args, Position, Scheduler, Shard};
use slotwise_resp::{Protocol, Reply, take_line};

use super::engine;

struct CountingScheduler {
    micros: u64,
    fixes: Cell<usize>,
}

impl Scheduler for CountingScheduler {
    fn pause(&self, _: Position) {}

    fn sleep(&self, _: Position) {}

    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }

    fn roams(&self) -> bool {
        true
    }

    fn borrow(&self, _: usize) -> Box<Shard> {
        unreachable!("the only shard is held")
    }

    fn fix_time(&self) -> u64 {
        self.fixes.update(|fixes| fixes + 1);
        self.micros
    }
}

/// Runs a command as a roaming script does, and gives its reply and how often it fixed the time.
fn roam(engine: &mut TestEngine, args: Args) -> (String, usize) {
    let scheduler = CountingScheduler { micros: engine.now * 1000, fixes: Cell::new(0) };
    let mut reply = Reply::default();
    engine.with_scheduler(Some(&scheduler), |ctx| {
        let command = ctx.server().commands().resolve(args).ok().unwrap();
        ctx.authorize(command, args, AclContext::Script).unwrap();
        ctx.call(command, args, &mut reply);
    });
    let reply = reply.as_bytes().escape_ascii().to_string();
    assert!(!reply.starts_with('-'), "{reply}");
    (reply, scheduler.fixes.get())
}

fn words(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}

#[test]
fn commands_without_expiries_leave_the_time_open() {
    let lines = "HSET h f 1; HSETNX h g 1; HSETEX h FIELDS 1 e 1; HGET h f; HINCRBY h f 1; HSCAN h 0; \
        HGETALL h; HDEL h g; SET s 1; SET s 2 NX; SET s 3 GET; SET s 4 KEEPTTL; GETSET s 5; GETEX s; \
        GETEX s PERSIST; INCREX s; MSETEX 1 s 1; TTL s; PERSIST s; KEYS *; SCAN 0; RANDOMKEY; \
        RPUSH l h h h h; SORT l BY *->f GET *->f; BLPOP l 1; BLMOVE l m LEFT LEFT 1; \
        BLMPOP 1 1 l LEFT; BLPOP none 1; ZADD z 1 a; BZPOPMIN z 1; XADD x 1-1 f v; XADD x 2-* f v; \
        XRANGE x - +; XREAD STREAMS x 0; XREAD BLOCK 5 STREAMS x $; XTRIM x MAXLEN 1; \
        RENAME s t; COPY t s; DEL t; SWAPDB 0 1; FLUSHDB; FLUSHALL";
    let mut engine = engine();
    for line in lines.split("; ") {
        assert_eq!(roam(&mut engine, &words(line)).1, 0, "{line}");
    }
}

#[test]
fn restore_without_a_ttl_leaves_the_time_open() {
    let mut engine = engine();
    for write in ["SET k v", "HSET k f v", "XADD k 1-1 f v"] {
        engine.run(write);
        let dumped = engine.call(&words("DUMP k"), Protocol::Resp2);
        let mut payload = dumped.strip_suffix(b"\r\n").unwrap();
        take_line(&mut payload);
        engine.run("DEL k");
        assert_eq!(roam(&mut engine, &[b"RESTORE", b"k", b"0", payload]).1, 0, "{write}");
        assert_eq!(roam(&mut engine, &[b"RESTORE", b"k", b"9", payload, b"REPLACE"]).1, 1);
        engine.run("DEL k");
    }
}

#[test]
fn commands_that_meet_an_expiry_fix_the_time() {
    let mut engine = engine();
    for line in ["SET s 1 EX 9", "GET s", "KEYS *", "XADD x * f v", "HSETEX h PX 9 FIELDS 1 f 7"] {
        assert_eq!(roam(&mut engine, &words(line)).1, 1, "{line}");
    }
    assert_eq!(roam(&mut engine, &words("HINCRBY h f 1")), (r":8\r\n".into(), 1));
    engine.now += 10;
    assert_eq!(roam(&mut engine, &words("HINCRBY h f 1")), (r":1\r\n".into(), 1));
}
