//! What the threads spend on agreeing with each other, counted per operation.

use anyhow::{Context, Result};

use crate::jobs::{BullMq, JOBS_PER_ROUND, WARM_UP_ROUNDS};
use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::workloads::{WORKLOADS, Workload};
use crate::{report, wire};

/// The name of the load of `jobs`, whose operation is a job.
pub(crate) const BULLMQ: &str = "bullmq";
const USUAL: [&str; 7] =
    ["get1", "get", "mget", "set-everysec", "everysec1", "evict1", "undeclared1"];
const COUNTERS: [&str; 3] = ["dispatch_inbox_locks", "dispatch_messages", "dispatch_wakeups"];
/// Batches per connection.
const BATCHES: u64 = 200;

const FEW_SHARDS: usize = 8;
const MANY_SHARDS: usize = 64;
/// The most that a count of an unpipelined workload may grow from few shards to many.
const MAX_GROWTH: f64 = 2.0;

/// Each of [`COUNTERS`], per operation.
type Counts = [f64; 3];

pub(crate) fn count(lineup: &Lineup, options: &Options) -> Result<()> {
    let caption = format!(
        "Counts per operation. Without pipelines, the goal is that none is more than {MAX_GROWTH} \
         times as high at {MANY_SHARDS} shards as at {FEW_SHARDS}. That factor is in brackets."
    );
    report::table(&caption, &["Workload", "Shards", "Inbox locks", "Messages", "Wake-ups", "Goal"]);
    for workload in WORKLOADS {
        let is_usual = options.names.is_empty() && USUAL.contains(&workload.name);
        if is_usual || options.asks_for(workload.name) {
            print_rows(workload.name, workload.pipeline == 1, options, |shards| {
                per_operation(workload, &lineup.start_slotwise(shards, workload.settings)?)
            })?;
        }
    }
    if options.includes(BULLMQ) {
        print_rows(BULLMQ, true, options, |shards| per_job(&lineup.start_slotwise(shards, &[])?))?;
    }
    Ok(())
}

fn print_rows(
    name: &'static str,
    has_goal: bool,
    options: &Options,
    count_at: impl Fn(usize) -> Result<Counts>,
) -> Result<()> {
    let mut shard_counts = options.shards_or(&[2, FEW_SHARDS, MANY_SHARDS]);
    shard_counts.sort_unstable();
    let mut at_few = None;
    for shards in shard_counts {
        let counts = count_at(shards).context(name)?;
        let reference = at_few.filter(|_| has_goal && shards == MANY_SHARDS);
        report::row(
            &[vec![name.to_owned(), shards.to_string()], cells(counts, reference)].concat(),
        );
        if shards == FEW_SHARDS {
            at_few = Some(counts);
        }
    }
    Ok(())
}

/// The counts and, if there is a `reference`, how they have grown from it and the verdict on that.
fn cells(counts: Counts, reference: Option<Counts>) -> Vec<String> {
    let mut cells: Vec<_> = counts.iter().map(|count| format!("{count:.3}")).collect();
    let Some(reference) = reference else {
        cells.push(String::new());
        return cells;
    };
    let mut is_met = true;
    for ((cell, count), before) in cells.iter_mut().zip(counts).zip(reference) {
        is_met &= count <= MAX_GROWTH * before;
        if before > 0.0 {
            *cell += &format!(" ({:.1}×)", count / before);
        }
    }
    cells.push(report::verdict(MAX_GROWTH, is_met));
    cells
}

fn per_operation(workload: &Workload, server: &Server) -> Result<Counts> {
    workload.preload(server.address)?;
    let mut load = workload.connect(server.address)?;
    let operations = BATCHES * load.window();
    count_during(server, operations, || load.run(operations, fastrand::u64(..)))
}

fn per_job(server: &Server) -> Result<Counts> {
    let mut bullmq = BullMq::start()?;
    let mut round = || bullmq.run(server).map(drop);
    (0..WARM_UP_ROUNDS).try_for_each(|_| round())?;
    count_during(server, JOBS_PER_ROUND.into(), round)
}

fn count_during(
    server: &Server,
    operations: u64,
    work: impl FnOnce() -> Result<()>,
) -> Result<Counts> {
    wire::call(server.address, &["CONFIG", "RESETSTAT"])?;
    work()?;
    let [locks, messages, wake_ups] = COUNTERS.map(|counter| -> Result<f64> {
        Ok(server.info(counter)?.parse::<f64>()? / operations as f64)
    });
    Ok([locks?, messages?, wake_ups?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_count_that_more_than_doubles_misses_the_goal() {
        let reference = Some([2.0, 0.5, 0.0]);
        let met = ["4.000 (2.0×)", "0.250 (0.5×)", "0.000", "2, met"];
        assert_eq!(cells([4.0, 0.25, 0.0], reference), met);
        for counts in [[4.1, 0.5, 0.0], [2.0, 1.1, 0.0], [2.0, 0.5, 0.1]] {
            assert_eq!(cells(counts, reference)[3], "2, missed");
        }
    }
}
