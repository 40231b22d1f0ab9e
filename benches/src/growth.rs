//! The growth table: what an item and an operation cost once a structure is ten times as large.

use anyhow::{Context, Result};

use crate::load::{Fill, Load};
use crate::options::Options;
use crate::report;
use crate::rounds::{self, Contestant};
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::template::{Number, Operation, Template};
use crate::workloads::{CONNECTIONS, SCORE};

const ITEMS: u64 = 10_000_000;
const PIPELINE: usize = 32;
/// A table is a fifth emptier just after it has grown.
const BYTES_GOAL: f64 = 1.1;
/// A logarithm grows by 1.17, and the data leaves the processor's caches. A square root would be 3.2.
const TIME_GOAL: f64 = 2.0;

/// In a command, `{0}` is an item's number and `{1}` a random score.
type Command = &'static str;

pub(crate) struct Structure {
    pub(crate) name: &'static str,
    /// Stores what must be there before that many items, and is not counted.
    setup: fn(u64) -> Vec<Fill>,
    add: Command,
    /// On random items. None changes their number.
    operations: &'static [Command],
}

const XADD: Command = "XADD events {0}-1 kind click user u{0}";

pub(crate) const STRUCTURES: &[Structure] = &[
    Structure {
        name: "keys",
        setup: |_| Vec::new(),
        add: "SET key:{0} value-0-{0}",
        operations: &["GET key:{0}", "SET key:{0} value-1{1}"],
    },
    Structure {
        name: "expiring",
        setup: |_| Vec::new(),
        add: "SET key:{0} value-0-{0} EX 3600",
        operations: &["EXPIRE key:{0} 3600"],
    },
    Structure {
        name: "hash",
        setup: |_| Vec::new(),
        add: "HSET hash field:{0} value-0-{0}",
        operations: &["HGET hash field:{0}"],
    },
    Structure {
        name: "set",
        setup: |_| Vec::new(),
        add: "SADD set player:{0}",
        operations: &["SISMEMBER set player:{0}"],
    },
    Structure {
        name: "zset",
        setup: |_| Vec::new(),
        add: "ZADD board {1} player:{0}",
        operations: &[
            "ZADD board {1} player:{0}",
            "ZRANK board player:{0}",
            "ZRANGE board {1} +inf BYSCORE LIMIT 0 10 WITHSCORES",
        ],
    },
    Structure {
        name: "stream",
        setup: |_| Vec::new(),
        add: XADD,
        operations: &["XRANGE events {0} + COUNT 1"],
    },
    Structure {
        name: "pending",
        setup: |items| vec![fill(XADD, items), fill("XGROUP CREATE events workers 0", 1)],
        add: "XREADGROUP GROUP workers worker COUNT 1 STREAMS events >",
        operations: &[
            "XPENDING events workers {0} + 1",
            "XCLAIM events workers other 0 {0}-1 JUSTID",
        ],
    },
];

fn operation(command: Command, item: Number) -> Operation {
    Operation { commands: vec![command].leak(), numbers: vec![item, SCORE].leak() }
}

fn fill(command: Command, items: u64) -> Fill {
    Fill(operation(command, Number::cycle(8, items)), items)
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let (shards, large) = (options.shards[0], options.keys.unwrap_or(ITEMS));
    let sizes = [large.div_ceil(10), large];
    let caption = format!(
        "Slotwise's resident bytes per item and CPU per operation in ns, at two sizes, {}. \
         Operations are medians of {} rounds.",
        report::shards(shards),
        options.rounds,
    );
    let [small, large] = sizes.map(|items| format!("{items} items"));
    report::table(&caption, &["Measure", &small, &large, "Ratio", "Goal"]);
    for structure in STRUCTURES.iter().filter(|structure| options.includes(structure.name)) {
        let servers = [lineup.start_slotwise(shards, &[])?, lineup.start_slotwise(shards, &[])?];
        let sides = [0, 1].map(|side| (&servers[side], sizes[side]));
        compare_one(structure, sides, options).context(structure.name)?;
    }
    Ok(())
}

fn compare_one(structure: &Structure, sides: [(&Server, u64); 2], options: &Options) -> Result<()> {
    let row = |measure: &str, [small, large]: [f64; 2], ratio: f64, goal: f64| {
        report::row(&[
            format!("{}: {measure}", structure.name),
            format!("{small:.1}"),
            format!("{large:.1}"),
            format!("{ratio:.2}"),
            report::verdict(goal, ratio <= goal),
        ]);
    };
    let [small, large] = sides.map(|(server, items)| build(structure, server, items));
    let (small, large) = (small?, large?);
    row("bytes", [small.bytes, large.bytes], large.bytes / small.bytes, BYTES_GOAL);
    row("adding an item", [small.nanos, large.nanos], large.nanos / small.nanos, TIME_GOAL);

    for command in structure.operations {
        let [small, large] = sides.map(|(server, items)| {
            let template = Template::new(operation(command, Number::random(8, items)), "");
            let load = Load::connect(server.address, template, CONNECTIONS, PIPELINE)?;
            anyhow::Ok(Contestant { server, load: Box::new(load) })
        });
        let costs = rounds::measure([small?, large?], options)?;
        let medians = costs.each_ref().map(|cost| Quartiles::of(cost).median);
        let name = command.split_once(' ').map_or(*command, |(name, _)| name);
        row(name, medians, Quartiles::of_ratios(&costs[1], &costs[0]).median, TIME_GOAL);
    }
    Ok(())
}

struct PerItem {
    bytes: f64,
    nanos: f64,
}

fn build(structure: &Structure, server: &Server, items: u64) -> Result<PerItem> {
    (structure.setup)(items).into_iter().try_for_each(|fill| fill.run(server.address))?;
    let (bytes, time) = (server.resident_bytes()?, server.cpu_time()?);
    fill(structure.add, items).run(server.address)?;
    Ok(PerItem {
        nanos: (server.cpu_time()? - time).as_nanos() as f64 / items as f64,
        bytes: (server.resident_bytes()? as f64 - bytes as f64) / items as f64,
    })
}
