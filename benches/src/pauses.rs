//! The pauses table: the most CPU time that a server spends between two replies to one client.
//!
//! The client shares one core with the server. So the server is off the core whenever the client
//! reads its threads' clocks, which is the only time that the kernel has them up to date.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::load::{Fill, Load};
use crate::options::Options;
use crate::os::ThreadClock;
use crate::server::{Lineup, Server};
use crate::template::{Number, Operation, Template};
use crate::{report, wire};

const GOAL_MILLIS: f64 = 5.0;
const KEYS: u64 = 20_000_000;
/// The commands sent at once, whose own time is part of every figure.
const PIPELINE: u64 = 100;
/// How long the watch goes on once the data is gone, while its memory returns to the system.
const AFTERMATH: Duration = Duration::from_secs(2);

pub(crate) struct Event {
    pub(crate) name: &'static str,
    description: &'static str,
    /// The number of keys is divided by this, for the event's own number of items.
    divisor: u64,
    longest_pause: fn(&Server, u64) -> Result<Duration>,
}

pub(crate) const EVENTS: &[Event] = &[
    Event { name: "grow", description: "the key table grows", divisor: 1, longest_pause: grow },
    Event {
        name: "expire",
        description: "keys expire at once",
        divisor: 20,
        longest_pause: expire,
    },
    Event {
        name: "defrag",
        description: "defragmentation after nine keys in ten are deleted",
        divisor: 4,
        longest_pause: defragment,
    },
    Event {
        name: "hash",
        description: "UNLINK of a hash",
        divisor: 2,
        longest_pause: |server, len| unlink(server, &["HSET huge field:{0} value-0-{0}"], len),
    },
    Event {
        name: "zset",
        description: "UNLINK of a sorted set",
        divisor: 2,
        longest_pause: |server, len| unlink(server, &["ZADD huge {0} player:{0}"], len),
    },
    Event {
        name: "stream",
        description: "UNLINK of a stream",
        divisor: 2,
        longest_pause: |server, len| unlink(server, &["XADD huge * kind click user u{0}"], len),
    },
    Event {
        name: "string",
        description: "UNLINK of a string, made of 40-byte pieces",
        divisor: 2,
        longest_pause: |server, len| unlink(server, &["APPEND huge {0}{0}{0}{0}{0}"], len),
    },
];

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let shards = options.shards[0];
    let caption = format!(
        "The longest pause, in ms of CPU of a thread that serves clients, {}.",
        report::shards(shards),
    );
    report::table(&caption, &["Event", "Items", "Slotwise", "Redis", "Valkey", "Goal"]);
    for event in EVENTS.iter().filter(|event| options.includes(event.name)) {
        let items = options.keys.unwrap_or(KEYS).div_ceil(event.divisor);
        let [ours, redis, valkey] = lineup.start_on_one_core(shards)?.map(|server| {
            (event.longest_pause)(&server, items).context(server.name).context(event.name)
        });
        let millis = [ours?, redis?, valkey?].map(|pause| pause.as_secs_f64() * 1000.0);

        let mut row = vec![event.description.to_owned(), items.to_string()];
        row.extend(millis.map(|millis| format!("{millis:.1}")));
        row.push(report::verdict(GOAL_MILLIS, millis[0] <= GOAL_MILLIS));
        report::row(&row);
    }
    Ok(())
}

const SET: &[&str] = &["SET key:{0} value-0-{0}"];

fn numbered(commands: &'static [&'static str], count: u64) -> Operation {
    Operation { commands, numbers: vec![Number::cycle(8, count)].leak() }
}

fn grow(server: &Server, keys: u64) -> Result<Duration> {
    let mut watch = Watch::start(server, numbered(SET, keys))?;
    (0..keys.div_ceil(PIPELINE)).try_for_each(|_| watch.send_batch())?;
    Ok(watch.longest)
}

fn expire(server: &Server, keys: u64) -> Result<Duration> {
    let started = Instant::now();
    Fill(numbered(SET, keys), keys).run(server.address)?;
    // The second pass is about as long as the first, and must end before the keys do.
    let due = SystemTime::UNIX_EPOCH.elapsed()? + 3 * started.elapsed() + Duration::from_secs(1);
    let numbers =
        vec![Number::cycle(8, keys), Number::cycle(13, 1).starting_at(due.as_millis() as u64)];
    let expiries = Operation { commands: &["PEXPIREAT key:{0} {1}"], numbers: numbers.leak() };
    Fill(expiries, keys).run(server.address)?;
    let count = || anyhow::Ok(wire::call(server.address, &["DBSIZE"])?.parse::<u64>()?);
    ensure!(count()? == keys, "keys expired before all had their expiry");

    let mut watch = Watch::start(server, numbered(&["EXISTS other:{0}"], keys))?;
    watch.outlast(|| Ok(count()? == 0))
}

fn defragment(server: &Server, keys: u64) -> Result<Duration> {
    const SET_TEN: &[&str] = &["MSET key:{0}0 value-{0} key:{0}1 value-{0} key:{0}2 value-{0} \
        key:{0}3 value-{0} key:{0}4 value-{0} key:{0}5 value-{0} key:{0}6 value-{0} \
        key:{0}7 value-{0} key:{0}8 value-{0} key:{0}9 value-{0}"];
    const DEL_NINE: &[&str] =
        &["DEL key:{0}1 key:{0}2 key:{0}3 key:{0}4 key:{0}5 key:{0}6 key:{0}7 key:{0}8 key:{0}9"];
    let configure = |name, value| wire::call(server.address, &["CONFIG", "SET", name, value]);
    configure("activedefrag", "no")?;
    for commands in [SET_TEN, DEL_NINE] {
        let tens = keys.div_ceil(10);
        Fill(numbered(commands, tens), tens).run(server.address)?;
    }
    let mut watch = Watch::start(server, numbered(&["EXISTS other:{0}"], keys))?;
    configure("active-defrag-ignore-bytes", "2mb")?;
    configure("activedefrag", "yes")?;
    let started = Instant::now();
    watch.outlast(|| {
        let info = wire::call(server.address, &["INFO"])?;
        let has_begun = !info.contains("active_defrag_hits:0");
        ensure!(has_begun || started.elapsed().as_secs() < 60, "nothing was defragmented");
        Ok(has_begun && info.contains("active_defrag_running:0"))
    })
}

fn unlink(server: &Server, fill: &'static [&'static str], items: u64) -> Result<Duration> {
    Fill(numbered(fill, items), items).run(server.address)?;
    // Writes, since an allocator may leave work for the next allocation.
    let mut watch = Watch::start(server, numbered(SET, items))?;
    ensure!(wire::call(server.address, &["UNLINK", "huge"])? == "1", "the value is missing");
    watch.outlast(|| {
        let info = wire::call(server.address, &["INFO", "memory"])?;
        Ok(info.contains("lazyfree_pending_objects:0"))
    })
}

/// A client that is never idle, so that all of the server's time lies between two of its replies.
struct Watch {
    load: Load,
    /// Each with its last reading.
    clocks: Vec<(ThreadClock, Duration)>,
    longest: Duration,
}

impl Watch {
    fn start(server: &Server, operation: Operation) -> Result<Self> {
        let load =
            Load::connect(server.address, Template::new(operation, ""), 1, PIPELINE as usize)?;
        let read = |clock: ThreadClock| clock.read().map(|reading| (clock, reading));
        let clocks = server.serving_clocks()?.into_iter().map(read).collect::<Result<_>>()?;
        Ok(Self { load, clocks, longest: Duration::ZERO })
    }

    fn send_batch(&mut self) -> Result<()> {
        self.load.run(PIPELINE, 0)?;
        self.note_reply()
    }

    fn note_reply(&mut self) -> Result<()> {
        for (clock, last) in &mut self.clocks {
            let reading = clock.read()?;
            self.longest = self.longest.max(reading - std::mem::replace(last, reading));
        }
        Ok(())
    }

    /// The longest pause until the [`AFTERMATH`] of `is_over` has passed.
    fn outlast(&mut self, is_over: impl Fn() -> Result<bool>) -> Result<Duration> {
        const BATCHES_PER_LOOK: usize = 500;
        let mut over_since: Option<Instant> = None;
        while over_since.is_none_or(|since| since.elapsed() < AFTERMATH) {
            self.note_reply()?;
            (0..BATCHES_PER_LOOK).try_for_each(|_| self.send_batch())?;
            if over_since.is_none() {
                over_since = is_over()?.then(Instant::now);
            }
        }
        Ok(self.longest)
    }
}
