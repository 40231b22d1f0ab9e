//! The speed workloads and their goals.

use std::net::SocketAddr;

use anyhow::Result;

use crate::load::{Fill, Load};
use crate::template::{Number, Operation, Template};
use crate::wire;

pub const CONNECTIONS: usize = 50;

pub struct Workload {
    pub name: &'static str,
    /// Arguments for all servers.
    pub settings: &'static [&'static str],
    pub data: &'static [Fill],
    /// Loaded beforehand; its digest takes the place of `{script}`.
    pub script: Option<&'static str>,
    pub operation: Operation,
    /// Operations, not commands, that a connection sends at once.
    pub pipeline: usize,
    /// Shard counts, each with the least ratio to the faster peer that Slotwise should reach.
    goals: &'static [(usize, f64)],
}

impl Workload {
    pub fn goal(&self, shards: usize) -> Option<f64> {
        self.goals.iter().find(|&&(count, _)| count == shards).map(|&(_, goal)| goal)
    }

    /// Whether to run it unasked. Beyond two shards there are no goals, and the choice is as for two.
    pub fn is_usual_at(&self, shards: usize) -> bool {
        self.goal(shards.min(2)).is_some()
    }

    /// Whether keys are evicted, so that a GET may find none.
    pub fn evicts(&self) -> bool {
        self.settings.contains(&"--maxmemory-policy")
    }

    pub fn preload(&self, address: SocketAddr) -> Result<()> {
        self.data.iter().try_for_each(|fill| fill.run(address))
    }

    pub fn connect(&self, address: SocketAddr) -> Result<Load> {
        let digest = self.script.map(|script| wire::call(address, &["SCRIPT", "LOAD", script]));
        let template = Template::new(self.operation, &digest.transpose()?.unwrap_or_default());
        let mut load = Load::connect(address, template, CONNECTIONS, self.pipeline)?;
        load.allow_misses(self.evicts());
        Ok(load)
    }
}

const fn operation(commands: &'static [&'static str], numbers: &'static [Number]) -> Operation {
    Operation { commands, numbers }
}

const KEYS: u64 = 1_000_000;
const COUNTERS: u64 = 100_000;
const USERS: u64 = 10_000;
const STREAMS: u64 = 16;

const KEY: Number = Number::random(8, KEYS);
const VALUE: Number = Number::random(8, 100_000_000);
pub const SCORE: Number = Number::random(9, 900_000_000).starting_at(100_000_000);
const COUNTER: Number = Number::random(8, COUNTERS);
const STREAM: Number = Number::random(2, STREAMS);
const EACH_STREAM: Number = Number::cycle(2, STREAMS);
/// Looks like a time in milliseconds, but ticks once per operation, so that a window holds the
/// same members on a fast server as on a slow one.
pub const CLOCK: Number = Number::cycle(13, 1 << 40).starting_at(1_700_000_000_000);

pub const STRINGS: Fill =
    Fill(operation(&["SET key:{0} value-0-{0}"], &[Number::cycle(8, KEYS)]), KEYS);
pub const LEADERBOARD: Fill =
    Fill(operation(&["ZADD board {0} player:{1}"], &[SCORE, Number::cycle(8, KEYS)]), KEYS);
const ZEROS: Fill = Fill(operation(&["SET key:{0} 0"], &[Number::cycle(8, COUNTERS)]), COUNTERS);

const XADD: &str = "XADD stream:{0} MAXLEN ~ 100000 * kind click user u{1}";
/// At their limit from the start, so that every round pays for trimming.
const FULL_STREAMS: Fill = Fill(operation(&[XADD], &[EACH_STREAM, KEY]), STREAMS * 100_000);
const GROUPS: Fill =
    Fill(operation(&["XGROUP CREATE stream:{0} workers $"], &[EACH_STREAM]), STREAMS);
const NO_STREAMS: Fill = Fill(operation(&["DEL stream:{0}"], &[EACH_STREAM]), STREAMS);

/// The value has 200 bytes.
const CACHE_SET: &str = "SET key:{0} \
    vvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv\
    vvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv\
    vvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv\
    vvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv EX 3600";
/// More than fits, so that every round pays for eviction.
const FULL_CACHE: Fill = Fill(operation(&[CACHE_SET], &[KEY]), KEYS / 4);

pub const INCREMENT: &str = "\
local value = tonumber(redis.call('GET', KEYS[1])) + 1
redis.call('SET', KEYS[1], value)
return value";

/// With 10,000 users and a window of 100,000 ticks, a set holds ten members on average.
const LIMITER: &str = "\
local now, window, limit = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - window)
if redis.call('ZCARD', KEYS[1]) >= limit then return 0 end
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('PEXPIRE', KEYS[1], window)
return 1";

const UNDECLARED: &str = "\
local id = redis.call('INCR', KEYS[1])
redis.call('HSET', 'job:' .. ARGV[1], 'id', id)
return id";

const GET: Workload = Workload {
    name: "get",
    settings: &[],
    data: &[STRINGS],
    script: None,
    operation: operation(&["GET key:{0}"], &[KEY]),
    pipeline: 32,
    goals: &[(1, 2.2), (2, 1.6)],
};

pub const SET: Workload = Workload {
    name: "set",
    operation: operation(&["SET key:{0} value-1-{1}"], &[KEY, VALUE]),
    goals: &[(1, 2.5), (2, 1.8)],
    ..GET
};

pub const UNPIPELINED: [Workload; 2] =
    [Workload { pipeline: 1, ..GET }, Workload { pipeline: 1, ..SET }];

const SET_EVERYSEC: Workload = Workload {
    name: "set-everysec",
    // Rewrites are off because the peers' run in a child, whose CPU time is not counted.
    settings: &[
        "--appendonly",
        "yes",
        "--appendfsync",
        "everysec",
        "--auto-aof-rewrite-percentage",
        "0",
    ],
    goals: &[(1, 1.3), (2, 1.3)],
    ..SET
};

const EVICT: Workload = Workload {
    name: "evict",
    settings: &["--maxmemory", "40mb", "--maxmemory-policy", "allkeys-lru"],
    data: &[FULL_CACHE],
    script: None,
    operation: operation(&[CACHE_SET, "GET key:{1}"], &[KEY, KEY]),
    pipeline: 32,
    goals: &[(1, 2.5), (2, 2.2)],
};

const ZADD: Workload = Workload {
    name: "zadd",
    settings: &[],
    data: &[LEADERBOARD],
    script: None,
    operation: operation(&["ZADD board {0} player:{1}"], &[SCORE, KEY]),
    pipeline: 32,
    goals: &[(1, 3.5)],
};

pub const EVAL: Workload = Workload {
    name: "eval",
    settings: &[],
    data: &[ZEROS],
    script: Some(INCREMENT),
    operation: operation(&["EVALSHA {script} 1 key:{0}"], &[COUNTER]),
    pipeline: 32,
    goals: &[(1, 2.5), (2, 2.0)],
};

const EVAL_UNDECLARED: Workload = Workload {
    name: "undeclared",
    settings: &[],
    data: &[
        ZEROS,
        Fill(operation(&["HSET job:{0} id 0"], &[Number::cycle(8, COUNTERS)]), COUNTERS),
    ],
    script: Some(UNDECLARED),
    operation: operation(&["EVALSHA {script} 1 key:{0} {1}"], &[COUNTER, COUNTER]),
    pipeline: 32,
    goals: &[],
};

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "get1", pipeline: 1, goals: &[(1, 1.2), (2, 1.0)], ..GET },
    GET,
    SET,
    SET_EVERYSEC,
    Workload { name: "everysec1", pipeline: 1, goals: &[(1, 1.35), (2, 1.05)], ..SET_EVERYSEC },
    EVICT,
    Workload { name: "evict1", pipeline: 1, goals: &[(1, 1.4), (2, 1.15)], ..EVICT },
    Workload {
        name: "mget",
        operation: operation(
            &[
                "MGET key:{0} key:{1} key:{2} key:{3} key:{4} key:{5} key:{6} key:{7} key:{8} key:{9}",
            ],
            &[KEY; 10],
        ),
        pipeline: 8,
        goals: &[(1, 2.0), (2, 1.6)],
        ..GET
    },
    Workload {
        name: "multi",
        operation: operation(
            &["MULTI", "SET key:{0} value-1-{2}", "SET key:{1} value-2-{2}", "EXEC"],
            &[KEY, KEY, VALUE],
        ),
        goals: &[(1, 2.0), (2, 1.5)],
        ..GET
    },
    ZADD,
    Workload { name: "zrank", operation: operation(&["ZRANK board player:{0}"], &[KEY]), ..ZADD },
    Workload {
        name: "zrange",
        operation: operation(&["ZRANGE board {0} +inf BYSCORE LIMIT 0 10 WITHSCORES"], &[SCORE]),
        ..ZADD
    },
    Workload {
        name: "xadd",
        settings: &[],
        data: &[FULL_STREAMS],
        script: None,
        operation: operation(&[XADD], &[STREAM, KEY]),
        pipeline: 32,
        goals: &[(1, 2.5)],
    },
    Workload {
        name: "xgroup",
        settings: &[],
        data: &[NO_STREAMS, FULL_STREAMS, GROUPS],
        script: None,
        operation: operation(
            &[XADD, "XREADGROUP GROUP workers worker COUNT 1 STREAMS stream:{0} >"],
            &[STREAM, KEY],
        ),
        pipeline: 32,
        goals: &[(1, 2.5)],
    },
    EVAL,
    Workload {
        name: "limiter",
        settings: &[],
        data: &[Fill(
            operation(
                &["ZADD user:{0} {1} {1}"],
                &[Number::cycle(8, USERS), CLOCK.starting_at(1_700_000_000_000 - 10 * USERS)],
            ),
            10 * USERS,
        )],
        script: Some(LIMITER),
        operation: operation(
            &["EVALSHA {script} 1 user:{0} {1} 100000 100"],
            &[Number::random(8, USERS), CLOCK],
        ),
        pipeline: 32,
        goals: &[(1, 2.2)],
    },
    EVAL_UNDECLARED,
    Workload { name: "undeclared1", pipeline: 1, goals: &[(2, 0.9)], ..EVAL_UNDECLARED },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shapes::SHAPES;

    #[test]
    fn only_the_eviction_workloads_may_miss() {
        let evicting = WORKLOADS.iter().filter(|workload| workload.evicts());
        assert!(evicting.map(|workload| workload.name).eq(["evict", "evict1"]));
    }

    #[test]
    fn every_placeholder_is_filled() {
        let shapes = SHAPES.iter().flat_map(|shape| shape.setup.iter().chain([&shape.items]));
        let fills = WORKLOADS.iter().flat_map(|workload| workload.data).chain(shapes);
        let measured = WORKLOADS.iter().map(|workload| workload.operation);
        for operation in fills.map(|fill| fill.0).chain(measured) {
            let template = Template::new(operation, "digest");
            let mut request = template.bytes.clone();
            template.fill(&mut request, 0, &mut fastrand::Rng::with_seed(0));
            let is_text = |byte: &u8| matches!(byte, b'!'..=b'z' | b'~' | b'\r' | b'\n');
            assert!(request.iter().all(is_text), "{}", request.escape_ascii());
        }
    }
}
