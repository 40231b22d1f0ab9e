//! The snapshot table: what a background save costs while clients keep writing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::load::{Fill, Load};
use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::template::{Number, Operation, Template};
use crate::workloads::{CONNECTIONS, SCORE};
use crate::{report, wire};

/// The most extra memory, in percent.
const MEMORY_GOAL: f64 = 5.0;
const PIPELINE: usize = 32;
const TIMED_SNAPSHOTS: usize = 3;

/// What the server holds, and the commands on it. Each function is given the number of an item.
pub(crate) struct Dataset {
    pub(crate) name: &'static str,
    items: u64,
    description: &'static str,
    write: fn(Number) -> Operation,
    read: &'static [&'static str],
}

pub(crate) const DATASETS: [Dataset; 2] = [
    Dataset {
        name: "values",
        items: 4_000_000,
        description: "values of 100 bytes",
        write: set,
        read: &["GET key:{0}"],
    },
    Dataset {
        name: "leaderboard",
        items: 5_000_000,
        description: "members of one sorted set",
        write: |member| Operation {
            commands: &["ZADD board {0} player:{1}"],
            numbers: vec![SCORE, member].leak(),
        },
        read: &["ZSCORE board player:{0}"],
    },
];

/// A value is 100 random digits, which compress as little as most real data.
fn set(key: Number) -> Operation {
    let digits = |width: u32| Number::random(width as usize, 10_u64.pow(width));
    let numbers = [key].into_iter().chain([18, 18, 18, 18, 18, 10].map(digits));
    let commands = &["SET key:{0} {1}{2}{3}{4}{5}{6}"];
    Operation { commands, numbers: numbers.collect::<Vec<_>>().leak() }
}

struct Cost {
    extra_percent: f64,
    slowest_millis: f64,
    seconds: f64,
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let shards = options.shards_or(&[2])[0];
    for dataset in DATASETS.iter().filter(|dataset| options.includes(dataset.name)) {
        let items = options.keys.unwrap_or(dataset.items);
        let caption = format!(
            "BGSAVE of {items} {} under constant writes, {}. Times are medians of \
             {TIMED_SNAPSHOTS} saves.",
            dataset.description,
            report::shards(shards),
        );
        report::table(&caption, &["Measure", "Slotwise", "Redis", "Valkey", "Goal"]);
        let [ours, redis, valkey] =
            lineup.start(shards)?.map(|server| cost(&server, dataset, items).context(server.name));
        let costs = [ours?, redis?, valkey?];
        let row = |name: &str, measure: fn(&Cost) -> f64, goal: Option<f64>| {
            let figures = costs.each_ref().map(measure);
            let mut row = vec![name.to_owned()];
            row.extend(figures.map(|figure| format!("{figure:.1}")));
            row.push(goal.map_or_else(String::new, |goal| {
                report::verdict((goal * 10.0).round() / 10.0, figures[0] <= goal)
            }));
            report::row(&row);
        };
        row("Extra memory, %", |cost| cost.extra_percent, Some(MEMORY_GOAL));
        row("Slowest reply, ms", |cost| cost.slowest_millis, Some(costs[1].slowest_millis));
        row("Duration, s", |cost| cost.seconds, None);
    }
    Ok(())
}

fn cost(server: &Server, dataset: &Dataset, items: u64) -> Result<Cost> {
    Fill((dataset.write)(Number::cycle(8, items)), items).run(server.address)?;
    let item = Number::random(8, items);
    let write = Template::new((dataset.write)(item), "");
    let mut writes = Load::connect(server.address, write, CONNECTIONS, PIPELINE)?;
    writes.run(10 * writes.window(), 0)?;

    // Reading a process's page tables can stall it, so memory and replies get saves of their own.
    let before = server.settled_family_bytes()? as f64;
    let (peak, _) = peak_while_saving(server, &mut writes, || {
        sleep(Duration::from_millis(20));
        Ok(server.family_bytes()? as f64)
    })?;

    let read = Operation { commands: dataset.read, numbers: vec![item].leak() };
    let mut probe = Load::connect(server.address, Template::new(read, ""), 1, 1)?;
    let mut time_a_reply = || {
        sleep(Duration::from_micros(500));
        let sent = Instant::now();
        probe.run(1, fastrand::u64(..))?;
        Ok(sent.elapsed().as_secs_f64() * 1000.0)
    };
    let (slowest, seconds): (Vec<_>, Vec<_>) = (0..TIMED_SNAPSHOTS)
        .map(|_| peak_while_saving(server, &mut writes, &mut time_a_reply))
        .collect::<Result<_>>()?;
    Ok(Cost {
        extra_percent: 100.0 * (peak - before) / before,
        slowest_millis: Quartiles::of(&slowest).median,
        seconds: Quartiles::of(&seconds).median,
    })
}

/// The largest result of `sample`, called over and over during one save, and the seconds that it took.
fn peak_while_saving(
    server: &Server,
    writes: &mut Load,
    mut sample: impl FnMut() -> Result<f64> + Send,
) -> Result<(f64, f64)> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            while !is_over.load(Relaxed) {
                writes.run(20 * writes.window(), fastrand::u64(..))?;
            }
            anyhow::Ok(())
        });
        let sampler = scope.spawn(|| {
            let mut peak = sample()?;
            while !is_over.load(Relaxed) {
                peak = peak.max(sample()?);
            }
            anyhow::Ok(peak)
        });
        let seconds = save(server);
        is_over.store(true, Relaxed);
        writer.join().expect("the writer does not panic")?;
        Ok((sampler.join().expect("the sampler does not panic")?, seconds?))
    })
}

fn save(server: &Server) -> Result<f64> {
    const POLL: Duration = Duration::from_millis(50);
    // The writes are in full flow before the save starts.
    sleep(POLL);
    let started = Instant::now();
    wire::call(server.address, &["BGSAVE"])?;
    loop {
        let info = wire::call(server.address, &["INFO", "persistence"])?;
        if info.contains("rdb_bgsave_in_progress:0") {
            ensure!(info.contains("rdb_last_bgsave_status:ok"), "the save failed");
            return Ok(started.elapsed().as_secs_f64());
        }
        sleep(POLL);
    }
}
