//! The speed workloads and their goals. Those with the same settings and data are neighbours.

use super::data::*;
use super::{Clients, Workload};

const GET: Workload = Workload {
    name: "get",
    settings: &[],
    data: &[STRINGS],
    script: None,
    operation: operation(&["GET key:{0}"], &[KEY]),
    pipeline: 32,
    clients: Clients::Plain,
    goals: &[(1, 4.0), (2, 3.2)],
};

pub const SET: Workload = Workload {
    name: "set",
    operation: operation(&["SET key:{0} value-1-{1}"], &[KEY, VALUE]),
    goals: &[(1, 4.5), (2, 3.8)],
    ..GET
};

pub const UNPIPELINED: [Workload; 2] =
    [Workload { pipeline: 1, ..GET }, Workload { pipeline: 1, ..SET }];

/// Rewrites are off because the peers' run in a child, whose CPU time is not counted.
const fn logged(fsync: &'static str) -> [&'static str; 6] {
    ["--appendonly", "yes", "--appendfsync", fsync, "--auto-aof-rewrite-percentage", "0"]
}

const SET_EVERYSEC: Workload = Workload {
    name: "set-everysec",
    settings: &logged("everysec"),
    goals: &[(1, 2.0), (2, 2.0)],
    ..SET
};

const EVICT: Workload = Workload {
    name: "evict",
    settings: &["--maxmemory", "40mb", "--maxmemory-policy", "allkeys-lru"],
    data: &[FULL_CACHE],
    operation: operation(&[CACHE_SET, "GET key:{1}"], &[KEY, KEY]),
    goals: &[(1, 2.5), (2, 2.2)],
    ..GET
};

const GET_4K: Workload = Workload {
    name: "get4k",
    data: &[VALUES_4K.fill],
    operation: VALUES_4K.get,
    pipeline: 8,
    goals: &[(1, 1.3), (2, 1.3)],
    ..GET
};

/// Where the kernel does most of the work, the goal is to be no slower.
const KERNEL_BOUND: Workload = Workload { pipeline: 1, goals: &[(1, 1.0), (2, 1.0)], ..GET };
const GET_100K: Workload = Workload {
    name: "get100k",
    data: &[VALUES_100K.fill],
    operation: VALUES_100K.get,
    ..KERNEL_BOUND
};
const GET_1M: Workload =
    Workload { name: "get1m", data: &[VALUES_1M.fill], operation: VALUES_1M.get, ..KERNEL_BOUND };

const ZRANK: Workload = Workload {
    name: "zrank",
    data: &[LEADERBOARD],
    operation: operation(&["ZRANK board player:{0}"], &[KEY]),
    goals: &[(1, 5.0)],
    ..GET
};

pub const EVAL: Workload = Workload {
    name: "eval",
    data: &[ZEROS],
    script: Some(INCREMENT),
    operation: operation(&["EVALSHA {script} 1 key:{0}"], &[COUNTER]),
    goals: &[(1, 4.5), (2, 4.0)],
    ..GET
};

const EVAL_UNDECLARED: Workload = Workload {
    name: "undeclared",
    data: &[ZEROS, JOBS],
    script: Some(UNDECLARED),
    operation: operation(&["EVALSHA {script} 1 key:{0} {1}"], &[COUNTER, COUNTER]),
    goals: &[],
    ..GET
};

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "get1", pipeline: 1, goals: &[(1, 1.4), (2, 1.05)], ..GET },
    GET,
    Workload {
        name: "mget",
        operation: operation(
            &[
                "MGET key:{0} key:{1} key:{2} key:{3} key:{4} key:{5} key:{6} key:{7} key:{8} key:{9}",
            ],
            &[KEY; 10],
        ),
        pipeline: 8,
        goals: &[(1, 3.5), (2, 2.5)],
        ..GET
    },
    SET,
    Workload {
        name: "multi",
        operation: operation(
            &["MULTI", "SET key:{0} value-1-{2}", "SET key:{1} value-2-{2}", "EXEC"],
            &[KEY, KEY, VALUE],
        ),
        goals: &[(1, 3.5), (2, 3.0)],
        ..GET
    },
    Workload { name: "info", operation: operation(&["INFO"], &[]), ..KERNEL_BOUND },
    Workload { name: "connect", clients: Clients::ShortLived, ..KERNEL_BOUND },
    Workload { name: "tls", clients: Clients::Tls, goals: &[(1, 2.0), (2, 2.0)], ..GET },
    Workload { name: "tls1", clients: Clients::Tls, ..KERNEL_BOUND },
    Workload {
        name: "clients10k",
        settings: &["--maxclients", "10100"],
        data: &[ZEROS],
        operation: operation(&["GET key:{0}"], &[COUNTER]),
        clients: Clients::Many(10_000),
        ..KERNEL_BOUND
    },
    Workload {
        name: "notify",
        settings: &["--notify-keyspace-events", "KEA"],
        goals: &[(1, 2.5), (2, 2.2)],
        ..SET
    },
    SET_EVERYSEC,
    Workload { name: "everysec1", pipeline: 1, goals: &[(1, 1.35), (2, 1.05)], ..SET_EVERYSEC },
    Workload {
        name: "always",
        settings: &logged("always"),
        pipeline: 1,
        goals: &[(1, 1.1), (2, 1.1)],
        ..SET
    },
    EVICT,
    Workload { name: "evict1", pipeline: 1, goals: &[(1, 1.4), (2, 1.15)], ..EVICT },
    GET_4K,
    Workload { name: "set4k", operation: VALUES_4K.set, goals: &[(1, 1.7), (2, 1.5)], ..GET_4K },
    GET_100K,
    Workload { name: "set100k", operation: VALUES_100K.set, ..GET_100K },
    GET_1M,
    Workload { name: "set1m", operation: VALUES_1M.set, ..GET_1M },
    ZRANK,
    Workload {
        name: "zrange",
        operation: operation(&["ZRANGE board {0} +inf BYSCORE LIMIT 0 10 WITHSCORES"], &[SCORE]),
        ..ZRANK
    },
    Workload {
        name: "zadd",
        operation: operation(&["ZADD board {0} player:{1}"], &[SCORE, KEY]),
        goals: &[(1, 6.0)],
        ..ZRANK
    },
    Workload {
        name: "zunion",
        data: &[SORTED_SETS],
        operation: operation(&["ZUNIONSTORE union:{0} 2 zset:{0} zset:{1}"], &[COLLECTION; 2]),
        pipeline: 2,
        goals: &[(1, 3.0), (2, 3.0)],
        ..GET
    },
    Workload {
        name: "sinter",
        data: &[SETS],
        operation: operation(&["SINTERCARD 2 set:{0} set:{1}"], &[COLLECTION; 2]),
        pipeline: 4,
        goals: &[(1, 2.0), (2, 2.0)],
        ..GET
    },
    Workload {
        name: "xadd",
        data: &[FULL_STREAMS],
        operation: operation(&[XADD], &[STREAM, KEY]),
        goals: &[(1, 4.5)],
        ..GET
    },
    Workload {
        name: "xgroup",
        data: &[NO_STREAMS, FULL_STREAMS, GROUPS],
        operation: operation(
            &[XADD, "XREADGROUP GROUP workers worker COUNT 1 STREAMS stream:{0} >"],
            &[STREAM, KEY],
        ),
        goals: &[(1, 6.0)],
        ..GET
    },
    Workload {
        name: "publish",
        data: &[],
        operation: operation(&["PUBLISH news {text:100}"], &[]),
        pipeline: 4,
        clients: Clients::Subscribers("news"),
        goals: &[(1, 2.0), (2, 2.0)],
        ..GET
    },
    Workload {
        name: "workers",
        data: &[],
        operation: operation(&["LPUSH jobs job:{0}"], &[VALUE]),
        clients: Clients::Workers("BRPOP jobs 0"),
        ..KERNEL_BOUND
    },
    EVAL,
    Workload { name: "luacompute", script: Some(ARITHMETIC), goals: &[(1, 1.7), (2, 1.7)], ..EVAL },
    Workload {
        name: "limiter",
        data: &[WINDOWS],
        script: Some(LIMITER),
        operation: operation(&["EVALSHA {script} 1 user:{0} {1} 100000 100"], &[USER, CLOCK]),
        goals: &[(1, 5.0)],
        ..GET
    },
    EVAL_UNDECLARED,
    Workload { name: "undeclared1", pipeline: 1, goals: &[(2, 1.5)], ..EVAL_UNDECLARED },
];
