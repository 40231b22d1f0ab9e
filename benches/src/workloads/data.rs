//! The data and the scripts of the speed workloads.

use crate::load::Fill;
use crate::template::{Number, Operation};

pub(super) const fn operation(
    commands: &'static [&'static str],
    numbers: &'static [Number],
) -> Operation {
    Operation { commands, numbers }
}

const KEYS: u64 = 1_000_000;
const COUNTERS: u64 = 100_000;
const USERS: u64 = 10_000;
const STREAMS: u64 = 16;

pub(super) const KEY: Number = Number::random(8, KEYS);
pub(super) const VALUE: Number = Number::random(8, 100_000_000);
pub const SCORE: Number = Number::random(9, 900_000_000).starting_at(100_000_000);
pub(super) const COUNTER: Number = Number::random(8, COUNTERS);
pub(super) const STREAM: Number = Number::random(2, STREAMS);
const EACH_STREAM: Number = Number::cycle(2, STREAMS);
/// Looks like a time in milliseconds, but ticks once per operation, so that a window holds the
/// same members on a fast server as on a slow one.
pub const CLOCK: Number = Number::cycle(13, 1 << 40).starting_at(1_700_000_000_000);

pub const STRINGS: Fill =
    Fill(operation(&["SET key:{0} value-0-{0}"], &[Number::cycle(8, KEYS)]), KEYS);
pub const LEADERBOARD: Fill =
    Fill(operation(&["ZADD board {0} player:{1}"], &[SCORE, Number::cycle(8, KEYS)]), KEYS);
pub(super) const ZEROS: Fill =
    Fill(operation(&["SET key:{0} 0"], &[Number::cycle(8, COUNTERS)]), COUNTERS);

pub(super) const XADD: &str = "XADD stream:{0} MAXLEN ~ 100000 * kind click user u{1}";
/// At their limit from the start, so that every round pays for trimming.
pub(super) const FULL_STREAMS: Fill =
    Fill(operation(&[XADD], &[EACH_STREAM, KEY]), STREAMS * 100_000);
pub(super) const GROUPS: Fill =
    Fill(operation(&["XGROUP CREATE stream:{0} workers $"], &[EACH_STREAM]), STREAMS);
pub(super) const NO_STREAMS: Fill = Fill(operation(&["DEL stream:{0}"], &[EACH_STREAM]), STREAMS);

pub(super) const CACHE_SET: &str = "SET key:{0} {text:200} EX 3600";
/// More than fits, so that every round pays for eviction.
pub(super) const FULL_CACHE: Fill = Fill(operation(&[CACHE_SET], &[KEY]), KEYS / 4);

pub(super) const JOBS: Fill =
    Fill(operation(&["HSET job:{0} id 0"], &[Number::cycle(8, COUNTERS)]), COUNTERS);
pub(super) const USER: Number = Number::random(8, USERS);
pub(super) const WINDOWS: Fill = Fill(
    operation(
        &["ZADD user:{0} {1} {1}"],
        &[Number::cycle(8, USERS), CLOCK.starting_at(1_700_000_000_000 - 10 * USERS)],
    ),
    10 * USERS,
);

/// Keys with values of one size.
pub(super) struct Values {
    pub(super) fill: Fill,
    pub(super) get: Operation,
    pub(super) set: Operation,
}

macro_rules! values {
    ($keys:literal of $bytes:literal) => {{
        const SET: &[&str] = &[concat!("SET key:{0} {text:", $bytes, "}")];
        const KEY: &[Number] = &[Number::random(8, $keys)];
        Values {
            fill: Fill(operation(SET, &[Number::cycle(8, $keys)]), $keys),
            get: operation(&["GET key:{0}"], KEY),
            set: operation(SET, KEY),
        }
    }};
}

pub(super) const VALUES_4K: Values = values!(50_000 of 4096);
pub(super) const VALUES_100K: Values = values!(2000 of 102400);
pub(super) const VALUES_1M: Values = values!(200 of 1048576);

const COLLECTIONS: u64 = 1000;
pub(super) const COLLECTION: Number = Number::random(4, COLLECTIONS);
const EACH_COLLECTION: Number = Number::cycle(4, COLLECTIONS);
const MEMBER: Number = Number::random(4, 1000);
/// 400 draws from 1000 members leave about 330.
pub(super) const SETS: Fill =
    Fill(operation(&["SADD set:{0} member:{1}"], &[EACH_COLLECTION, MEMBER]), 400 * COLLECTIONS);
/// 223 draws leave about 200.
pub(super) const SORTED_SETS: Fill = Fill(
    operation(&["ZADD zset:{0} {2} member:{1}"], &[EACH_COLLECTION, MEMBER, SCORE]),
    223 * COLLECTIONS,
);

pub(super) const ARITHMETIC: &str = "\
local sum = 0
for i = 1, 300 do sum = (sum + i * i) % 1000003 end
return sum";

pub const INCREMENT: &str = "\
local value = tonumber(redis.call('GET', KEYS[1])) + 1
redis.call('SET', KEYS[1], value)
return value";

/// With 10,000 users and a window of 100,000 ticks, a set holds ten members on average.
pub(super) const LIMITER: &str = "\
local now, window, limit = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - window)
if redis.call('ZCARD', KEYS[1]) >= limit then return 0 end
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('PEXPIRE', KEYS[1], window)
return 1";

pub(super) const UNDECLARED: &str = "\
local id = redis.call('INCR', KEYS[1])
redis.call('HSET', 'job:' .. ARGV[1], 'id', id)
return id";
