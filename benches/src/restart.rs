//! The loading table: how long a server takes to come back from its own snapshot.

use anyhow::{Context, Result, ensure};

use crate::load::Fill;
use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::template::{Number, Operation};
use crate::{report, wire};

const KEYS: u64 = 10_000_000;
const ROUNDS: usize = 3;

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let keys = options.keys.unwrap_or(KEYS);
    let caption = format!(
        "Seconds from starting a server to its first PONG, with a snapshot of {keys} 12-byte keys with 16-byte \
         values, medians of {ROUNDS} rounds. The ratio is the faster peer's over Slotwise's."
    );
    report::table(
        &caption,
        &["Shards", "Slotwise", "Redis", "Valkey", "Ratio (quartiles)", "Goal"],
    );
    for &shards in &options.shards {
        let mut servers = lineup.start(shards)?;
        for server in &mut servers {
            save_and_stop(server, keys).context(server.name)?;
        }
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for (server, times) in servers.iter_mut().zip(&mut times) {
                times.push(time_loading(lineup, server, shards, keys).context(server.name)?);
            }
        }
        let [ours, redis, valkey] = &times;
        let ratio = Quartiles::against_faster([redis, valkey], ours);
        let mut row = vec![shards.to_string()];
        row.extend(times.iter().map(|times| format!("{:.2}", Quartiles::of(times).median)));
        row.extend([ratio.to_string(), report::verdict(1.0, ratio.median >= 1.0)]);
        report::row(&row);
    }
    Ok(())
}

fn save_and_stop(server: &mut Server, keys: u64) -> Result<()> {
    let set = Operation {
        commands: &["SET key:{0} value-0-{0}"],
        numbers: vec![Number::cycle(8, keys)].leak(),
    };
    Fill(set, keys).run(server.address)?;
    wire::call(server.address, &["SAVE"])?;
    server.stop();
    Ok(())
}

fn time_loading(lineup: &Lineup, server: &mut Server, shards: usize, keys: u64) -> Result<f64> {
    let took = lineup.start_again(server, shards, wire::PATIENCE)?;
    ensure!(wire::call(server.address, &["DBSIZE"])? == keys.to_string(), "keys are missing");
    server.stop();
    Ok(took.as_secs_f64())
}
