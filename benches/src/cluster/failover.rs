//! The time from a primary's death to the first write that its replica accepts.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::node::{self, Kind, Node, SLOTS, wait_until};
use crate::options::Options;
use crate::server::Lineup;
use crate::stats::Quartiles;
use crate::{report, rounds};

const MOST_ROUNDS: usize = 11;
const NODE_TIMEOUT_MILLIS: u64 = 1000;
/// The key is in the first third of the slots.
const WRITE: &[&str] = &["INCR", "b"];

pub(super) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let (count, shards) = (options.rounds.min(MOST_ROUNDS), options.shards_or(&[2])[0]);
    let caption = format!(
        "Failover among three primaries with a node timeout of {NODE_TIMEOUT_MILLIS} ms, medians of \
         {count} rounds. The ratio is Redis's time over Slotwise's."
    );
    report::table(&caption, &["Measure", "Slotwise", "Redis", "Ratio (quartiles)", "Goal"]);
    let [ours, redis] =
        rounds::alternate(count, |index, seed| fail_over(lineup, Kind::BOTH[index], shards, seed))?;
    let ratio = Quartiles::of_ratios(&redis, &ours);
    report::row(&[
        "From kill -9 to the next write, ms".into(),
        report::median(&ours),
        report::median(&redis),
        ratio.to_string(),
        report::verdict(1.0, ratio.median >= 1.0),
    ]);
    Ok(())
}

fn fail_over(lineup: &Lineup, kind: Kind, shards: usize, seed: u64) -> Result<f64> {
    let timeout = NODE_TIMEOUT_MILLIS.to_string();
    let settings = ["--cluster-node-timeout", &timeout, "--repl-diskless-sync-delay", "0"];
    let start = || Node::start(lineup, kind, shards, &settings);
    let mut nodes = [start()?, start()?, start()?, start()?];
    node::form(&mut nodes, &[SLOTS / 3, 2 * SLOTS / 3, SLOTS, SLOTS])?;
    let [primary, voters @ .., replica] = &mut nodes;
    replica.call(&["CLUSTER", "REPLICATE", &primary.id])?;
    primary.call(WRITE)?;
    wait_until("the replica has the key", || Ok(replica.key_count().is_ok_and(|keys| keys == 1)))?;
    for voter in voters {
        wait_until("the replica is known", || {
            Ok(voter.line_on(&replica.id)?.contains(&primary.id))
        })?;
    }
    // The death may fall anywhere between two pings.
    sleep(Duration::from_millis(seed % (NODE_TIMEOUT_MILLIS / 2)));

    let started = Instant::now();
    primary.server.stop();
    wait_until("the replica accepts a write", || Ok(replica.call(WRITE).is_ok()))?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}
