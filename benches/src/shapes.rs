//! The shapes of data whose memory is measured.

use crate::load::Fill;
use crate::template::{Number, Operation};
use crate::workloads::{CLOCK, LEADERBOARD, STRINGS};

pub const ITEMS: u64 = 1_000_000;

pub struct Shape {
    pub name: &'static str,
    pub description: &'static str,
    /// Stored first, and not counted.
    pub setup: &'static [Fill],
    pub items: Fill,
    /// The largest share of the leaner peer's memory that Slotwise should need.
    pub goal: f64,
}

const fn items(commands: &'static [&'static str], numbers: &'static [Number]) -> Fill {
    Fill(Operation { commands, numbers }, ITEMS)
}

const GROUPS: u64 = ITEMS / 10;
const ENTRIES: Fill = items(&["XADD events * kind click user u{0}"], &[Number::random(6, ITEMS)]);

pub const SHAPES: &[Shape] = &[
    Shape {
        name: "strings",
        description: "12-byte key, 16-byte value",
        setup: &[],
        items: STRINGS,
        goal: 0.65,
    },
    Shape {
        name: "expiring",
        description: "the same with an expiry",
        setup: &[],
        items: items(&["SET key:{0} value-0-{0} EX 3600"], &[Number::cycle(8, ITEMS)]),
        goal: 0.55,
    },
    Shape {
        name: "hashes",
        description: "hashes of 10 fields, grown side by side",
        setup: &[],
        items: items(
            &["HSET key:{0} field:{1} value-0-{0}"],
            &[Number::cycle(8, GROUPS), Number::cycle(1, 10).every(GROUPS)],
        ),
        goal: 0.6,
    },
    Shape {
        name: "zset",
        description: "one sorted set",
        setup: &[],
        items: LEADERBOARD,
        goal: 0.65,
    },
    Shape {
        name: "windows",
        description: "sorted sets of 10 members (rate-limit windows)",
        setup: &[],
        items: items(
            &["ZADD key:{0} {1} {1}-{2}", "EXPIRE key:{0} 3600"],
            &[Number::cycle(8, GROUPS).every(10), CLOCK, Number::cycle(8, ITEMS)],
        ),
        goal: 0.8,
    },
    Shape {
        name: "stream",
        description: "stream entries of two short fields",
        setup: &[],
        items: ENTRIES,
        goal: 0.85,
    },
    Shape {
        name: "pending",
        description: "pending entries of a consumer group",
        setup: &[
            ENTRIES,
            Fill(Operation { commands: &["XGROUP CREATE events workers 0"], numbers: &[] }, 1),
        ],
        items: items(&["XREADGROUP GROUP workers worker COUNT 1 STREAMS events >"], &[]),
        goal: 0.55,
    },
];
