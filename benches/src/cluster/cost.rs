//! A node that owns every slot, against the same server outside cluster mode.

use anyhow::{Context, Result};

use crate::load::Fill;
use crate::options::Options;
use crate::report;
use crate::rounds::{self, Contestant};
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::workloads::{STRINGS, WORKLOADS};

const GOAL: f64 = 1.05;

pub(super) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let data = super::data(options);
    let get = WORKLOADS.iter().find(|it| it.name == "get").context("no workload is named get")?;
    let caption =
        format!("Slotwise with {} keys. The ratio is cluster mode's over the other.", data.1);
    report::table(&caption, &["Measure", "Cluster mode", "Without", "Ratio", "Goal"]);
    for &shards in &options.shards {
        let member = &super::start_lone_node(lineup, shards)?;
        let plain = &lineup.start_slotwise(shards, &[])?;
        let row = |name: &str, [with, without]: [f64; 2], ratio: String, is_met: bool| {
            let name = format!("{name}, {}", report::shards(shards));
            let verdict = report::verdict(GOAL, is_met);
            report::row(&[name, format!("{with:.1}"), format!("{without:.1}"), ratio, verdict]);
        };

        let bytes = [bytes_per_key(member, data)?, bytes_per_key(plain, data)?];
        let ratio = bytes[0] / bytes[1];
        row("Bytes per key", bytes, format!("{ratio:.2}"), ratio <= GOAL);

        let contestants = [member, plain].map(|server| -> Result<Contestant> {
            let mut load = get.connect(server.address)?;
            load.allow_misses(data.1 < STRINGS.1);
            Ok(Contestant { server, load: Box::new(load) })
        });
        let [with, without] = contestants;
        let nanos = rounds::measure([with?, without?], options)?;
        let ratio = Quartiles::of_ratios(&nanos[0], &nanos[1]);
        let medians = nanos.each_ref().map(|rounds| Quartiles::of(rounds).median);
        row("CPU per GET, ns", medians, ratio.to_string(), ratio.median <= GOAL);
    }
    Ok(())
}

/// All of the server's memory counts, since cluster mode has a fixed cost too.
fn bytes_per_key(server: &Server, data: Fill) -> Result<f64> {
    data.run(server.address)?;
    Ok(server.resident_bytes()? as f64 / data.1 as f64)
}
