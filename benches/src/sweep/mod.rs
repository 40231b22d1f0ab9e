//! The sweep: every ordinary data command, on small and large values, listed from the worst ratio up.

mod table;

use std::fs;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};

pub(crate) use self::table::{Case, Section, parse};
use crate::options::Options;
use crate::report;
use crate::rounds::{self, Contestant};
use crate::server::{self, Lineup, Server};
use crate::standing::Standing;

const GOAL: f64 = 2.0;

/// The sections, with only the cases that `options` names, or with all if it names none.
pub(crate) fn chosen(options: &Options) -> Result<Vec<Section>> {
    let read = |path| fs::read_to_string(path).context("cannot read the file of --cases");
    let own = options.cases.as_ref().map(read).transpose()?;
    let mut sections = parse(own.as_deref().unwrap_or(table::CASES))?;
    for name in &options.names {
        let has = |s: &Section| s.cases.iter().any(|case| selects(name, &s.family, &case.name));
        ensure!(sections.iter().any(has), "no workload, case or family is called '{name}'");
    }
    for Section { family, cases, .. } in &mut sections {
        let is_named = |case: &Case| options.names.iter().any(|n| selects(n, family, &case.name));
        cases.retain(|case| options.names.is_empty() || is_named(case));
    }
    sections.retain(|section| !section.cases.is_empty());
    Ok(sections)
}

/// `lrange-all/large` is selected by `lists`, `lrange` or `lrange-all`, each with or without `/large`.
fn selects(word: &str, family: &str, case: &str) -> bool {
    let (name, size) = case.split_once('/').unwrap_or((case, ""));
    let (word, wanted_size) = word.split_once('/').unwrap_or((word, size));
    let command = name.split('-').next().unwrap_or(name);
    size == wanted_size && [family, name, command].contains(&word)
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let sections = chosen(options)?;
    let mut failures = 0;
    for &shards in &options.shards {
        let servers = lineup.start_contestants(shards, options.with_peers, &[])?;
        let mut results = Vec::new();
        for section in &sections {
            let servers = able(servers.iter(), |server| section.suits(server.address));
            server::on_each(servers.iter().copied(), |server| section.preload(server.address))
                .with_context(|| format!("the data for {}", section.cases[0].name))?;
            for case in &section.cases {
                if io::stderr().is_terminal() {
                    eprint!("{:40}\r", case.name);
                }
                match measure(section, case, &servers, options) {
                    Ok(standing) => results.push((section, case, standing)),
                    Err(error) => {
                        eprintln!("{} is void: {error:#}", case.name);
                        failures += 1;
                    }
                }
            }
        }
        print_table(shards, results, options);
    }
    ensure!(failures == 0, "{failures} cases are void");
    Ok(())
}

/// Valkey lacks some of Redis's commands. Any other server must have them all.
fn able<'a>(
    servers: impl Iterator<Item = &'a Server>,
    suits: impl Fn(&Server) -> bool,
) -> Vec<&'a Server> {
    servers.filter(|server| server.name != "Valkey" || suits(server)).collect()
}

fn measure(
    section: &Section,
    case: &Case,
    servers: &[&Server],
    options: &Options,
) -> Result<Standing> {
    let servers = able(servers.iter().copied(), |server| case.suits(server.address));
    let mut contestants = Vec::new();
    for server in servers {
        let load = section.connect(case, server.address).context(server.name)?;
        contestants.push(Contestant { server, load: Box::new(load) });
    }
    // A pipeline on every connection would take seconds for the slowest commands.
    let costs = rounds::measure_in_steps(&mut contestants, case.pipeline as u64, options)?;
    Ok(Standing::new(&contestants, costs))
}

fn print_table(shards: usize, mut results: Vec<(&Section, &Case, Standing)>, options: &Options) {
    let figure = |standing: &Standing| standing.ratio().or(standing.gain()).map(|q| q.median);
    results.sort_by(|a, b| figure(&a.2).unwrap_or(0.0).total_cmp(&figure(&b.2).unwrap_or(0.0)));
    Standing::begin_table(&["Case", "Family"], shards, options);
    for (section, case, standing) in &results {
        let names = vec![case.name.clone(), section.family.clone()];
        report::row(&[names, standing.cells(Some(GOAL))].concat());
    }
    if options.with_peers {
        let ratios = || results.iter().filter_map(|(_, _, standing)| standing.ratio());
        let [slower, short] = [1.0, GOAL].map(|bar| ratios().filter(|q| q.median < bar).count());
        println!("\nOf {} cases, {short} are below {GOAL}, and {slower} below 1.", results.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_is_selected_by_family_command_or_name() {
        let selected = |word| selects(word, "lists", "lrange-all/large");
        for word in ["lists", "lists/large", "lrange", "lrange/large", "lrange-all"] {
            assert!(selected(word), "{word}");
        }
        for word in ["list", "lists/small", "lrange-", "all", "large"] {
            assert!(!selected(word), "{word}");
        }
    }
}
