//! Moving slots between two nodes of one kind, key by key and atomically.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::node::{self, Kind, Node, SLOTS, wait_until};
use crate::load::Fill;
use crate::options::Options;
use crate::server::Lineup;
use crate::stats::Quartiles;
use crate::{report, rounds};

const MOST_ROUNDS: usize = 7;
/// The slots that a round moves key by key, and atomically.
const FEW: usize = 100;
const MANY: usize = 2000;
/// As many keys as `redis-cli --cluster` gives one MIGRATE.
const BATCH: &str = "10";

struct Round {
    /// The median over the slots, from the first GETKEYSINSLOT to the one that finds no key.
    drain_millis: f64,
    micros_per_key: f64,
    atomic_micros_per_key: f64,
}

struct Pair {
    nodes: [Node; 2],
    /// The first slot that the source still has.
    next: usize,
}

pub(super) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let (data, shards) = (super::data(options), options.shards_or(&[2])[0]);
    let count = options.rounds.min(MOST_ROUNDS);
    let caption = format!(
        "Moving slots off a node with {} keys, {}, medians of {count} rounds. The ratio is Redis's time \
         over Slotwise's.",
        data.1,
        report::shards(shards),
    );
    report::table(&caption, &["Measure", "Slotwise", "Redis", "Ratio (quartiles)", "Goal"]);
    let [ours, redis] = Kind::BOTH.map(|kind| Pair::start(lineup, kind, shards, data));
    let mut pairs = [ours?, redis?];
    let results = rounds::alternate(count, |index, _| pairs[index].round(data.1))?;
    let row = |name: &str, goal: Option<f64>, figure: fn(&Round) -> f64| {
        let [ours, redis] = rounds::figures(&results, figure);
        let ratio = Quartiles::of_ratios(&redis, &ours);
        let [ours, redis] = [ours, redis].map(|it| format!("{:.2}", Quartiles::of(&it).median));
        let verdict = goal.map(|goal| report::verdict(goal, ratio.median >= goal));
        report::row(&[name.into(), ours, redis, ratio.to_string(), verdict.unwrap_or_default()]);
    };
    row("Draining one slot, ms", None, |round| round.drain_millis);
    row("Key by key, µs per key", Some(1.0), |round| round.micros_per_key);
    row("Atomic migration, µs per key", Some(1.0), |round| round.atomic_micros_per_key);
    Ok(())
}

impl Pair {
    fn start(lineup: &Lineup, kind: Kind, shards: usize, data: Fill) -> Result<Self> {
        let start = || Node::start(lineup, kind, shards, &["--repl-diskless-sync-delay", "0"]);
        let mut nodes = [start()?, start()?];
        node::form(&mut nodes, &[SLOTS, SLOTS])?;
        data.run(nodes[0].server.address)?;
        Ok(Pair { nodes, next: 0 })
    }

    fn round(&mut self, keys: u64) -> Result<Round> {
        let mut drains = Vec::new();
        let micros_per_key = self.time(keys, |pair| {
            (0..FEW).try_for_each(|_| pair.move_key_by_key().map(|millis| drains.push(millis)))
        })?;
        let atomic_micros_per_key = self.time(keys, Self::move_atomically)?;
        let drain_millis = Quartiles::of(&drains).median;
        Ok(Round { drain_millis, micros_per_key, atomic_micros_per_key })
    }

    /// Microseconds for each key that `moving` takes to the destination.
    fn time(&mut self, keys: u64, moving: impl FnOnce(&mut Self) -> Result<()>) -> Result<f64> {
        let (before, started) = (self.nodes[1].key_count()?, Instant::now());
        moving(self)?;
        let elapsed = started.elapsed();
        let [source, destination] = &mut self.nodes;
        let after = destination.key_count()?;
        ensure!(after > before, "no key has moved");
        wait_until("each key is on one node", || Ok(source.key_count()? + after == keys))?;
        source.server.wait_until_idle()?;
        Ok(elapsed.as_secs_f64() * 1e6 / (after - before) as f64)
    }

    /// Takes the steps of `redis-cli --cluster reshard` for one slot. Returns how long it took to drain.
    fn move_key_by_key(&mut self) -> Result<f64> {
        let ([source, destination], slot) = (&mut self.nodes, self.next.to_string());
        let (from, to) = (source.id.clone(), destination.id.clone());
        destination.call(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from])?;
        source.call(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to])?;
        let started = Instant::now();
        loop {
            let keys = source.call(&["CLUSTER", "GETKEYSINSLOT", &slot, BATCH])?;
            if keys.is_empty() {
                break;
            }
            let mut migrate = vec!["MIGRATE", "127.0.0.1", &destination.port, "", "0", "60000"];
            migrate.extend(["KEYS"].into_iter().chain(keys.iter().map(String::as_str)));
            source.call(&migrate)?;
        }
        let drained = started.elapsed();
        for node in [destination, source] {
            node.call(&["CLUSTER", "SETSLOT", &slot, "NODE", &to])?;
        }
        self.next += 1;
        Ok(drained.as_secs_f64() * 1e3)
    }

    /// Ends when the source knows that the slots have left.
    fn move_atomically(&mut self) -> Result<()> {
        let [source, destination] = &mut self.nodes;
        let [first, last] = [self.next, self.next + MANY - 1].map(|slot| slot.to_string());
        destination.call(&["CLUSTER", "MIGRATION", "IMPORT", &first, &last])?;
        self.next += MANY;
        let slots = format!(" 0-{last}");
        wait_until("the slots have moved", || {
            Ok(source.line_on(&destination.id)?.ends_with(&slots))
        })
    }
}
