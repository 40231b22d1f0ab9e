//! Reads the table of cases, and turns its lines into templates.

use std::net::SocketAddr;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use crate::load::Load;
use crate::template::{Number, Template};
use crate::wire;
use crate::workloads::CONNECTIONS;

pub(super) const CASES: &str = include_str!("cases.txt");

const PIPELINE: usize = 32;
/// For a case whose work or whose bytes grow with a large value.
const WHOLE_PIPELINE: usize = 8;
const FILL_PIPELINE: usize = 500;
/// Items are numbered from here, since Redis takes no integer with a leading zero.
const FIRST_ITEM: u64 = 10_000;
const MAX_ITEMS: u64 = 30_000;

/// Data of one size, and the cases that run on it.
pub(crate) struct Section {
    pub(crate) family: String,
    pub(crate) size: String,
    keys: u64,
    /// The items in a collection, or the bytes in a string.
    items: u64,
    fills: Vec<String>,
    pub(crate) cases: Vec<Case>,
}

pub(crate) struct Case {
    /// Such as `lrange-all/large`.
    pub(crate) name: String,
    /// Commands between semicolons.
    pub(crate) line: String,
    pub(crate) pipeline: usize,
    allows_misses: bool,
}

pub(crate) fn parse(text: &str) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    // A heading begins a section for each of its sizes, and the lines below it go to them all.
    let mut open = 0;
    for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
        let mut read = || {
            if let Some(heading) = line.strip_prefix('[') {
                open = sections.len();
                sections.extend(parse_heading(heading)?);
            } else if !line.is_empty() && !line.starts_with('#') {
                ensure!(open < sections.len(), "a heading must come first");
                sections[open..].iter_mut().try_for_each(|section| section.add(line))?;
            }
            Ok(())
        };
        read().with_context(|| format!("line {number} of the cases"))?;
    }
    Ok(sections)
}

fn parse_heading(heading: &str) -> Result<Vec<Section>> {
    const FORM: &str = "a heading has the form `[family] small 5000x10 large 100x1000`";
    let (family, sizes) = heading.split_once(']').context(FORM)?;
    let words: Vec<_> = sizes.split_whitespace().collect();
    let (sizes @ [_, ..], []) = words.as_chunks() else { bail!(FORM) };
    let section = |&[size, shape]: &[&str; 2]| {
        let (keys, items) = shape.split_once('x').context(FORM)?;
        let (keys, items) = (keys.parse().context(FORM)?, items.parse().context(FORM)?);
        ensure!(
            (CONNECTIONS as u64..=10_000_000).contains(&keys) && (1..=MAX_ITEMS).contains(&items),
            "there must be {CONNECTIONS} to 10000000 keys, of 1 to {MAX_ITEMS} items"
        );
        let (family, size) = (family.to_owned(), size.to_owned());
        Ok(Section { family, size, keys, items, fills: Vec::new(), cases: Vec::new() })
    };
    sizes.iter().map(section).collect()
}

impl Section {
    fn add(&mut self, line: &str) -> Result<()> {
        if let Some(fill) = line.strip_prefix("> ") {
            self.fills.push(fill.to_owned());
            return Ok(());
        }
        let (line, tags) = line.split_once(" | ").unwrap_or((line, ""));
        let mut name = command_names(line).next().unwrap_or_default().to_lowercase();
        let (mut pipeline, mut allows_misses) = (PIPELINE, false);
        for tag in tags.split_whitespace() {
            match tag {
                "small" | "large" if tag != self.size => return Ok(()),
                "whole" if self.size == "large" => pipeline = WHOLE_PIPELINE,
                "small" | "large" | "whole" => {}
                "misses" => allows_misses = true,
                _ => name = tag.strip_prefix('=').with_context(|| format!("no tag {tag}"))?.into(),
            }
        }
        let name = format!("{name}/{}", self.size);
        self.cases.push(Case { name, line: line.to_owned(), pipeline, allows_misses });
        Ok(())
    }

    /// Whether the server has the commands that make the data.
    pub(crate) fn suits(&self, address: SocketAddr) -> bool {
        self.fills.iter().all(|fill| has_commands(address, fill))
    }

    /// Replaces all that the server holds.
    pub(crate) fn preload(&self, address: SocketAddr) -> Result<()> {
        wire::call(address, &["FLUSHALL", "SYNC"])?;
        for fill in &self.fills {
            let has = |names: [&str; 2]| names.iter().any(|name| fill.contains(name));
            let keys = if has(["{key}", "{dest}"]) { self.keys } else { 1 };
            let items = if has(["{i}", "{r}"]) { self.items } else { 1 };
            let key = Number::cycle(8, keys).every(items);
            let template = self.template(fill, key, self.item().every(1), &[]);
            Load::connect(address, template, 1, FILL_PIPELINE)?.run(keys * items, 0)?;
        }
        Ok(())
    }

    pub(crate) fn connect(&self, case: &Case, address: SocketAddr) -> Result<Load> {
        let mut key = Number::random(8, self.keys);
        // Another connection must not find a key between a command and the one that restores it.
        if case.line.contains(';') {
            key = key.shared_out(CONNECTIONS);
        }
        let mut dump = Vec::new();
        if case.line.contains("{dump}") {
            dump = wire::call_for_bytes(address, &["DUMP", "key:00000000"])?;
        }
        let template = self.template(&case.line, key, self.item(), &dump);
        let mut load = Load::connect(address, template, CONNECTIONS, case.pipeline)?;
        load.allow_misses(case.allows_misses);
        Ok(load)
    }

    fn item(&self) -> Number {
        Number::random(5, self.items).starting_at(FIRST_ITEM)
    }

    fn template(&self, line: &str, key: Number, item: Number, dump: &[u8]) -> Template {
        let any_key = Number::random(8, self.keys);
        let any_number = Number::random(8, 90_000_000).starting_at(10_000_000);
        let digits = (self.items - 1).checked_ilog10().unwrap_or(0);
        let least_index = if digits == 0 { 0 } else { 10u64.pow(digits) };
        let index = Number::random(digits as usize + 1, self.items - least_index);
        // Nanoseconds pass faster than operations, so this is above every earlier case's numbers.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let numbers = [
            ("{key}", "key:", key),
            ("{key2}", "key:", any_key),
            ("{key3}", "key:", any_key),
            ("{i}", "", item),
            ("{i2}", "", self.item()),
            ("{r}", "", Number::random(5, 3 * self.items).starting_at(FIRST_ITEM)),
            ("{index}", "", index.starting_at(least_index)),
            ("{n}", "", any_number),
            ("{n2}", "", any_number),
            ("{serial}", "", Number::cycle(19, 1 << 40).starting_at(now)),
        ];
        // Any eight digits are also two small FLOAT32s.
        let vector_part = |part| format!("{{{}}}", numbers.len() + part);
        let mut line = line
            .replace("{dest}", "dest:{0}")
            .replace("{first}", &FIRST_ITEM.to_string())
            .replace("{last}", &(FIRST_ITEM + self.items - 1).to_string())
            .replace("{items}", &self.items.to_string())
            .replace("{value}", &format!("{{text:{}}}", self.items))
            .replace("{vector}", &(0..8).map(vector_part).collect::<String>().repeat(8))
            .replace("{newline}", "\n")
            .replace("{dump}", "{script}");
        for (place, (name, prefix, _)) in numbers.iter().enumerate() {
            line = line.replace(name, &format!("{prefix}{{{place}}}"));
        }
        let numbers = numbers.iter().map(|&(_, _, number)| number).chain([any_number; 8]);
        let commands: Vec<_> = line.split(';').map(str::trim).collect();
        Template::from_parts(&commands, &numbers.collect::<Vec<_>>(), dump)
    }
}

impl Case {
    pub(crate) fn suits(&self, address: SocketAddr) -> bool {
        has_commands(address, &self.line)
    }
}

fn command_names(line: &str) -> impl Iterator<Item = &str> {
    line.split(';').filter_map(|command| command.split_whitespace().next())
}

/// Sends each name alone. A server that has the command only objects to the lack of arguments.
fn has_commands(address: SocketAddr, line: &str) -> bool {
    let is_unknown = |error: anyhow::Error| error.to_string().contains("unknown command");
    !command_names(line).any(|name| wire::call(address, &[name]).is_err_and(is_unknown))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The groups of docs/commands.md whose commands work on no key's data.
    const OTHER_GROUPS: [&str; 6] =
        ["cluster", "connection", "pubsub", "scripting", "server", "transactions"];
    /// Each with the reason.
    const LEFT_OUT: [(&str, &str); 12] = [
        ("MIGRATE", "needs a second server; `cluster resharding` times it"),
        ("OBJECT", "only has subcommands"),
        ("OBJECT FREQ", "is refused under default settings"),
        ("OBJECT HELP", "prints a fixed text"),
        ("PFDEBUG", "is for debugging"),
        ("PFSELFTEST", "is for debugging"),
        ("WAIT", "waits for replicas"),
        ("WAITAOF", "waits for the disk"),
        ("XGROUP", "only has subcommands"),
        ("XGROUP HELP", "prints a fixed text"),
        ("XINFO", "only has subcommands"),
        ("XINFO HELP", "prints a fixed text"),
    ];

    fn data_commands() -> Vec<String> {
        let page = include_str!("../../../docs/commands.md");
        let groups = page.split("\n## ").filter_map(|part| part.strip_prefix("Group `"));
        let is_data = |group: &&str| !OTHER_GROUPS.iter().any(|other| group.starts_with(other));
        let rows = groups.filter(is_data).flat_map(str::lines);
        let name = |syntax: &str| {
            let words: Vec<_> = syntax.split('`').next().unwrap().split(' ').collect();
            let has_subcommands = ["OBJECT", "XGROUP", "XINFO"].contains(&words[0]);
            words[..words.len().min(1 + usize::from(has_subcommands))].join(" ")
        };
        rows.filter_map(|row| row.strip_prefix("| `")).map(name).collect()
    }

    #[test]
    fn every_data_command_has_a_case_or_a_reason_to_have_none() {
        let sections = parse(CASES).unwrap();
        let has_case = |command: &String| {
            let name = command.to_lowercase().replace(' ', "-") + "/";
            let mut cases = sections.iter().flat_map(|section| &section.cases);
            cases.any(|case| case.name.starts_with(&name) && case.line.contains(command))
        };
        let mut without: Vec<_> = data_commands().into_iter().filter(|c| !has_case(c)).collect();
        without.sort();
        assert_eq!(without, LEFT_OUT.map(|(command, _)| command));
    }

    #[test]
    fn names_are_unique_and_every_placeholder_is_known() {
        let mut names = BTreeSet::new();
        for section in parse(CASES).unwrap() {
            let cases = section.cases.iter();
            cases
                .clone()
                .for_each(|case| assert!(names.insert(case.name.clone()), "{}", case.name));
            for line in cases.map(|case| &case.line).chain(&section.fills) {
                let template = section.template(line, section.item(), section.item(), b"");
                assert!(!template.bytes.contains(&b'{'), "{line}");
            }
        }
    }

    #[test]
    fn mistakes_are_refused_with_their_line() {
        for text in ["\nGET a", "\n[a] small", "\n[a] small 1x1", "[a] small 50x1\nGET a | fast"] {
            assert_eq!(parse(text).err().unwrap().to_string(), "line 2 of the cases", "{text}");
        }
    }
}
