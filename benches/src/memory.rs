//! The memory table: how much a fresh server's resident memory grows per item stored.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::load::{Fill, Load};
use crate::options::Options;
use crate::report;
use crate::server::{Lineup, Server};
use crate::shapes::{ITEMS, SHAPES, Shape};
use crate::template::Template;

/// With several connections, a shard's work is done by several threads, as in production.
const CONNECTIONS: usize = 4;
const PIPELINE: usize = 50;
/// The time from the last write to the reading.
const SETTLING_TIME: Duration = Duration::from_millis(300);

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let shards = options.shards_or(&[2])[0];
    let caption = format!(
        "Growth of resident memory in bytes per item, at a million items, {}. \
         The share is Slotwise's over the leaner peer's.",
        report::shards(shards),
    );
    report::table(&caption, &["Shape", "Slotwise", "Redis", "Valkey", "Share", "Goal"]);
    for shape in SHAPES.iter().filter(|shape| options.includes(shape.name)) {
        let [ours, redis, valkey] = lineup
            .start(shards)?
            .map(|server| bytes_per_item(shape, &server).context(server.name).context(shape.name));
        let (ours, redis, valkey) = (ours?, redis?, valkey?);
        let share = ours / redis.min(valkey);

        let mut row = vec![shape.description.to_owned()];
        row.extend([ours, redis, valkey].map(|bytes| format!("{bytes:.1}")));
        row.extend([format!("{share:.2}"), report::verdict(shape.goal, share <= shape.goal)]);
        report::row(&row);
    }
    Ok(())
}

fn bytes_per_item(shape: &Shape, server: &Server) -> Result<f64> {
    shape.setup.iter().try_for_each(|fill| fill.run(server.address))?;
    let before = server.resident_bytes()?;
    let Fill(operation, count) = shape.items;
    let template = Template::new(operation, "");
    let mut load = Load::connect(server.address, template, CONNECTIONS, PIPELINE)?;
    load.run(count, 0)?;
    sleep(SETTLING_TIME);
    Ok((server.resident_bytes()? as f64 - before as f64) / ITEMS as f64)
}
