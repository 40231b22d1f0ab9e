//! The same Lua code called three ways: by its text, by its digest, and as a function.

use anyhow::{Context, Result};

use crate::load::Load;
use crate::options::Options;
use crate::rounds::{self, Contestant};
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::template::{Operation, Template};
use crate::workloads::{CONNECTIONS, EVAL, INCREMENT};
use crate::{report, wire};

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let shards = options.shards[0];
    let caption = format!(
        "Server CPU per call of the `eval` workload's script in ns, {}, medians of {} pairs of \
         batches. The ratio is the script's over the function's.",
        report::shards(shards),
        options.rounds,
    );
    report::table(&caption, &["Server", "Command", "Script", "FCALL", "Ratio (quartiles)"]);
    let servers = lineup.start(shards)?;
    servers.iter().try_for_each(|server| compare_on(server, options).context(server.name))
}

fn compare_on(server: &Server, options: &Options) -> Result<()> {
    let library = format!(
        "#!lua name=bench\nredis.register_function('increment', function(KEYS, ARGV) {INCREMENT} end)"
    );
    wire::call(server.address, &["FUNCTION", "LOAD", &library])?;
    let digest = wire::call(server.address, &["SCRIPT", "LOAD", INCREMENT])?;
    EVAL.preload(server.address)?;

    let enter = |commands, script: &str| -> Result<Contestant> {
        let template = Template::new(Operation { commands, ..EVAL.operation }, script);
        let load = Load::connect(server.address, template, CONNECTIONS, EVAL.pipeline)?;
        Ok(Contestant { server, load: Box::new(load) })
    };
    for (name, by_script) in [
        ("EVAL", enter(&["EVAL {script} 1 key:{0}"], INCREMENT)?),
        ("EVALSHA", enter(&["EVALSHA {script} 1 key:{0}"], &digest)?),
    ] {
        let by_function = enter(&["FCALL increment 1 key:{0}"], "")?;
        let [script, function] = rounds::measure([by_script, by_function], options)?;
        report::row(&[
            server.name.to_owned(),
            name.to_owned(),
            format!("{:.0}", Quartiles::of(&script).median),
            format!("{:.0}", Quartiles::of(&function).median),
            Quartiles::of_ratios(&script, &function).to_string(),
        ]);
    }
    Ok(())
}
