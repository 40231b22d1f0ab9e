//! Which calls go to a deputy. Too few hold up other connections, and too many waste threads.

use std::cell::Cell;
use std::task::Waker;

use slotwise_engine::testing::TestEngine;
use slotwise_engine::{Position, Scheduler, Shard};
use slotwise_resp::Reply;

use super::ticking::Ticking;

const BIG: usize = 17_000;

#[derive(Default)]
struct Host {
    pauses: Cell<usize>,
    deputies: Cell<usize>,
}

impl Scheduler for Host {
    fn pause(&self, _: Position) {
        self.pauses.update(|pauses| pauses + 1);
    }

    fn sleep(&self, _: Position) {
        self.deputies.update(|deputies| deputies + 1);
    }

    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }

    fn roams(&self) -> bool {
        false
    }

    fn borrow(&self, _: usize) -> Box<Shard> {
        unreachable!("nothing roams")
    }

    fn fix_time(&self) -> u64 {
        unreachable!("nothing roams")
    }

    fn delegates(&self) -> bool {
        true
    }
}

fn engine() -> TestEngine {
    TestEngine::on(Ticking::by(100_000), crate::FAMILIES, &[])
}

fn run_on_host(engine: &mut TestEngine, line: &str, times: usize) -> Host {
    let (host, args) = (Host::default(), Vec::from_iter(line.split(' ').map(str::as_bytes)));
    engine.with_scheduler(Some(&host), |ctx| {
        let command = ctx.server().commands().resolve(&args).ok().unwrap();
        for _ in 0..times {
            let mut reply = Reply::default();
            ctx.call(command, &args, &mut reply);
            assert!(!reply.as_bytes().starts_with(b"-"), "{line}");
        }
    });
    host
}

fn numbers(count: usize, copies: usize) -> String {
    (0..count).map(|number| format!(" {number}").repeat(copies)).collect()
}

#[test]
fn a_call_goes_to_a_deputy_only_if_it_covers_much_of_a_big_value() {
    let engine = &mut engine();
    for (start, copies) in [("SADD s", 1), ("RPUSH l", 1), ("ZADD z", 2), ("HSET h", 2)] {
        engine.run(&format!("{start}{}", numbers(BIG, copies)));
    }
    engine.run(&format!("ZADD z{}", numbers(2 * BIG, 2)));
    engine.run("SADD few 1 2 3");
    engine.run("SETRANGE text 2000 x");
    (1..=BIG).for_each(|ms| _ = engine.run(&format!("XADD x {ms}-0 f v")));
    engine.run("XGROUP CREATE x current 16990");
    engine.run("XGROUP CREATE x behind 0");

    let light = "SMEMBERS few; SMEMBERS none; SINTER s few; SINTERSTORE out s few; SSCAN s 0; \
        SRANDMEMBER s 5; SRANDMEMBER few 100000; SPOP s; LRANGE l 0 99; LRANGE l -10 -1; LINDEX l 5; \
        LMOVE l l LEFT RIGHT; LPOP l 2; LTRIM l 1 -1; ZRANGE z 0 9; ZREVRANGE z 0 9 WITHSCORES; \
        ZRANGEBYSCORE z 5 50; ZRANGEBYSCORE z -inf +inf LIMIT 0 10; ZRANGE z 50 5 BYSCORE REV; \
        ZREMRANGEBYSCORE z 0 3; ZPOPMIN z; HSCAN h 0 COUNT 100; XRANGE x - + COUNT 10; \
        XREAD STREAMS x 16990; XREAD STREAMS x $; XRANGE x 500 600; XREVRANGE x + 16000; \
        XREADGROUP GROUP current c STREAMS x >; \
        XREAD COUNT 10 STREAMS x 0; XINFO STREAM x; XTRIM x MAXLEN 1000000; GETRANGE text 0 9; \
        KEYS *; SCAN 0; RENAME h h; OBJECT ENCODING s";
    let heavy = "SMEMBERS s; SUNIONSTORE out s few; SINTER s s; SSCAN s 0 COUNT 100000; \
        SRANDMEMBER few -40000; LRANGE l 0 -1; LPOS l none; SORT l LIMIT 0 1; ZRANGE z 0 -1; \
        ZRANGE z +inf -inf BYSCORE REV; ZREVRANGEBYSCORE z +inf 0 LIMIT 0 -1; HGETALL h; COPY h i; \
        XREADGROUP GROUP behind c NOACK STREAMS x >; \
        XRANGE x - +; XREAD COUNT 0 STREAMS x 0; LCS text text LEN; ZREMRANGEBYSCORE z 0 +inf; \
        LPOP l 100000";
    for (lines, deputies) in [(light, 0), (heavy, 1)] {
        for line in lines.split("; ") {
            assert_eq!(run_on_host(engine, line, 1).deputies.get(), deputies, "{line}");
        }
    }
    let many_keys = format!("MSET{}", numbers(2 * BIG, 2));
    for (line, deputies) in [(&*many_keys, 1), ("KEYS none*", 1), ("SCAN 0 COUNT 100", 0)] {
        assert_eq!(run_on_host(engine, line, 1).deputies.get(), deputies, "{line:.20}");
    }
}

#[test]
fn a_long_row_of_lighter_calls_pauses() {
    let engine = &mut engine();
    engine.run(&format!("RPUSH l{}", numbers(3000, 1)));
    assert_eq!(run_on_host(engine, "LPOS l 0", 5).pauses.get(), 0);
    let host = run_on_host(engine, "LPOS l 0", 50);
    assert_eq!((host.pauses.get(), host.deputies.get()), (4, 0));
}
