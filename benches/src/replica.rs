//! The replica table: how closely a replica follows a Redis primary under the `set` workload.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::workloads::SET;
use crate::{report, wire};

/// A replica that falls behind is measured, not cut off.
const PRIMARY_SETTINGS: &[&str] =
    &["--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 0 0 0"];
const SAMPLE_PERIOD: Duration = Duration::from_millis(10);

struct Following {
    writes_per_second: f64,
    largest_lag: u64,
    final_lag: u64,
    catching_up: Duration,
    cpu_nanos_per_write: f64,
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    for &shards in &options.shards {
        let caption = format!(
            "A replica of Redis during {} seconds of `set`, {}.",
            options.duration.as_secs(),
            report::shards(shards),
        );
        report::table(&caption, &["Measure", "Slotwise", "Redis"]);
        let [ours, redis] = [true, false].map(|is_slotwise| {
            let (primary, replica) = lineup.start_pair(is_slotwise, shards, PRIMARY_SETTINGS)?;
            follow(&primary, &replica, options.duration).context(replica.name)
        });
        let results = [ours?, redis?];
        let row = |name: &str, measure: fn(&Following) -> f64| {
            let figures = results.iter().map(|result| format!("{:.0}", measure(result)));
            report::row(&[name.to_owned()].into_iter().chain(figures).collect::<Vec<_>>());
        };
        row("The primary's writes a second", |result| result.writes_per_second);
        row("Largest lag, bytes", |result| result.largest_lag as f64);
        row("Lag after the last write, bytes", |result| result.final_lag as f64);
        row("Time to catch up, ms", |result| result.catching_up.as_secs_f64() * 1000.0);
        row("The replica's CPU per write, ns", |result| result.cpu_nanos_per_write);
    }
    Ok(())
}

fn follow(primary: &Server, replica: &Server, duration: Duration) -> Result<Following> {
    SET.preload(primary.address)?;
    wire::call(replica.address, &["REPLICAOF", "127.0.0.1", &primary.address.port().to_string()])?;
    wait_until(|| Ok(replica.info("master_link_status")? == "up"))?;
    let mut load = SET.connect(primary.address)?;
    // The stream starts to flow only a moment after the link is up.
    load.run(load.window(), 0)?;
    wait_until(|| Ok(lag(primary, replica)? == 0))?;

    let (cpu_before, started, is_over) =
        (replica.cpu_time()?, Instant::now(), AtomicBool::new(false));
    let mut writes = 0;
    let mut write = || {
        let step = 20 * load.window();
        while started.elapsed() < duration {
            load.run(step, fastrand::u64(..))?;
            writes += step;
        }
        anyhow::Ok((Instant::now(), lag(primary, replica)?))
    };
    let (ending, largest_lag) = thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut largest = 0;
            while !is_over.load(Relaxed) {
                largest = lag(primary, replica)?.max(largest);
                sleep(SAMPLE_PERIOD);
            }
            anyhow::Ok(largest)
        });
        let ending = write().and_then(|(ended, final_lag)| {
            wait_until(|| Ok(lag(primary, replica)? == 0))?;
            Ok((ended, final_lag, ended.elapsed()))
        });
        is_over.store(true, Relaxed);
        (ending, sampler.join().expect("the sampler does not panic"))
    });
    let (ended, final_lag, catching_up) = ending?;
    let cpu = replica.cpu_time()? - cpu_before;

    let [sent, received] = [primary, replica].map(|server| wire::call(server.address, &["DBSIZE"]));
    ensure!(sent? == received?, "keys are missing");
    ensure!(primary.info("sync_full")? == "1", "the link broke");
    Ok(Following {
        writes_per_second: writes as f64 / (ended - started).as_secs_f64(),
        largest_lag: largest_lag?.max(final_lag),
        final_lag,
        catching_up,
        cpu_nanos_per_write: cpu.as_nanos() as f64 / writes as f64,
    })
}

/// The replica is asked first, so the time between the two questions counts against it.
fn lag(primary: &Server, replica: &Server) -> Result<u64> {
    let applied: u64 = replica.info("slave_repl_offset")?.parse()?;
    Ok(primary.info("master_repl_offset")?.parse::<u64>()?.saturating_sub(applied))
}

fn wait_until(condition: impl Fn() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        ensure!(started.elapsed() < wire::PATIENCE, "the replica did not catch up");
        sleep(Duration::from_millis(1));
    }
    Ok(())
}
