//! The reference pages, which are generated from the tables of commands, settings and metrics.
//!
//! Each page is written by hand down to its marker. `UPDATE_DOCS=1 cargo test --test server
//! reference` rewrites the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use slotwise_config::{REFUSED_DIRECTIVES, Setting, Settings, Support};
use slotwise_engine::metrics::{DESCRIPTIONS, Kind};
use slotwise_testing::{Client, Reply};

use crate::start;

const MARKER: &str =
    "<!-- The rest of this page is generated: see tests/server/reference.rs. -->\n";
/// Every command and subcommand of Redis 8.8. An interop test checks this against Redis.
const REDIS_COMMANDS: &str = include_str!("../../crates/engine/src/access/redis_commands.txt");

/// A command's entry in COMMAND DOCS, or one of its arguments.
#[derive(Clone)]
struct Entry(BTreeMap<String, Reply>);

impl Entry {
    fn new(reply: &Reply) -> Self {
        let (pairs, _) = reply.items().as_chunks();
        let fields = pairs.iter();
        Self(fields.map(|[name, value]| (name.text().to_owned(), value.clone())).collect())
    }

    fn text(&self, field: &str) -> &str {
        self.0.get(field).map_or("", Reply::text)
    }

    fn list(&self, field: &str) -> &[Reply] {
        self.0.get(field).map_or(&[], Reply::items)
    }

    /// The heading that a command is listed under.
    fn heading(&self) -> String {
        match self.text("module") {
            "" => format!("Group `{}`", self.text("group")),
            module => format!("Module `{module}`"),
        }
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.list("flags").contains(&Reply::status(flag))
    }

    fn arguments(&self) -> impl Iterator<Item = Self> {
        self.list("arguments").iter().map(Self::new)
    }

    /// An argument, in the notation that the page explains.
    fn syntax(&self) -> String {
        let (token, optional) = (self.text("token"), self.has_flag("optional"));
        let parts: Vec<_> = self.arguments().map(|part| part.syntax()).collect();
        let value = match self.text("type") {
            "pure-token" if token.is_empty() => "\"\"".to_owned(),
            "pure-token" => String::new(),
            "block" => parts.join(" "),
            "oneof" if optional && token.is_empty() => parts.join(" | "),
            "oneof" => format!("<{}>", parts.join(" | ")),
            _ => self.text("display_text").to_owned(),
        };
        let once = format!("{token} {value}").trim().to_owned();
        let repeats_whole = token.is_empty() || self.has_flag("multiple_token");
        match (optional, self.has_flag("multiple"), repeats_whole) {
            (false, false, _) => once,
            (true, false, _) => format!("[{once}]"),
            (false, true, true) => format!("{once} [{once} ...]"),
            (true, true, true) => format!("[{once} ...]"),
            (false, true, false) => format!("{once} [{value} ...]"),
            (true, true, false) => format!("[{once} [{value} ...]]"),
        }
    }

    /// The fewest words that a command's arguments, or an argument, can be.
    fn fewest_words(&self) -> usize {
        let parts = self.arguments().map(|part| part.fewest_words());
        let value = match self.text("type") {
            _ if self.has_flag("optional") => return 0,
            "pure-token" => 0,
            "oneof" => parts.min().unwrap(),
            "block" | "" => parts.sum(),
            _ => 1,
        };
        usize::from(self.0.contains_key("token")) + value
    }
}

/// Every command and subcommand, by name.
fn documented(client: &mut Client) -> BTreeMap<String, Entry> {
    let mut found = BTreeMap::new();
    let mut tables = vec![client.call(&["COMMAND", "DOCS"])];
    while let Some(table) = tables.pop() {
        for (name, entry) in Entry::new(&table).0 {
            let entry = Entry::new(&entry);
            tables.extend(entry.0.get("subcommands").cloned());
            found.insert(name, entry);
        }
    }
    found
}

/// Redis's commands that are not among `ours`, without the subcommands of those that are missing whole.
fn missing(ours: &BTreeMap<String, Entry>) -> impl Iterator<Item = &'static str> {
    // The commands of vector sets have their names in upper case.
    let has = |name: &str| ours.contains_key(name) || ours.contains_key(&name.to_uppercase());
    REDIS_COMMANDS.lines().filter(move |name| {
        let container = name.split_once('|').map(|(container, _)| container);
        !has(name) && container.is_none_or(has)
    })
}

fn spelled(name: &str) -> String {
    name.to_uppercase().replace('|', " ")
}

fn row(cells: &[&str]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

#[track_caller]
fn check_page(name: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
    let page = fs::read_to_string(&path).unwrap();
    let (written, rest) = page.split_once(MARKER).expect("the page has its marker");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, [written, MARKER, generated].concat()).unwrap();
    } else {
        assert!(rest == generated, "docs/{name} is stale: run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn the_command_page_is_current() {
    let commands = documented(&mut start(&[]).client());
    let missing: Vec<_> = missing(&commands).map(|name| format!("`{}`", spelled(name))).collect();
    let lines: Vec<_> = missing.chunks(6).map(|line| line.join(", ")).collect();
    let missing = if lines.is_empty() { "None".to_owned() } else { lines.join(",\n") };
    let mut page = format!("\n## Missing\n\n{missing}.\n");

    for heading in commands.values().map(Entry::heading).collect::<BTreeSet<_>>() {
        page += &format!("\n## {heading}\n\n| Command | What it does |\n|---|---|\n");
        for (name, entry) in commands.iter().filter(|(_, entry)| entry.heading() == heading) {
            let arguments = entry.arguments().map(|argument| format!(" {}", argument.syntax()));
            let call = format!("`{}{}`", spelled(name), arguments.collect::<String>());
            let is_redis =
                entry.0.contains_key("module") || REDIS_COMMANDS.lines().any(|known| known == name);
            let note = if is_redis { "" } else { " Not in Redis." };
            page += &row(&[&call, &[entry.text("summary"), note].concat()]);
        }
    }
    check_page("commands.md", &page);
}

#[test]
fn the_settings_page_is_current() {
    let server = start(&[]);
    let mut client = server.client();
    let mut page = "\n| Setting | Default | CONFIG SET | Meaning |\n|---|---|---|---|\n".to_owned();
    for (name, value, summary) in Settings::default().describe() {
        let current = client.call(&["CONFIG", "GET", name]);
        let is_fixed =
            client.call(&["CONFIG", "SET", name, current.items()[1].text()]) != Reply::ok();
        let default = match (name, &*value) {
            ("shards", _) => "one per CPU".to_owned(),
            (_, "") => "empty".to_owned(),
            _ => format!("`{value}`"),
        };
        let changes = if is_fixed { "no" } else { "yes" };
        page += &row(&[&format!("`{name}`"), &default, changes, summary]);
    }
    let with = |support| Setting::all().filter(move |setting| setting.support == support);
    page +=
        "\n## Directives with one accepted value\n\n| Directive | Value | Why |\n|---|---|---|\n";
    for setting in with(Support::Limited) {
        let value = match &*String::from_utf8(setting.value(&Settings::default())).unwrap() {
            "" => "empty".to_owned(),
            value => format!("`{value}`"),
        };
        page += &row(&[&format!("`{}`", setting.name()), &value, setting.summary]);
    }
    page += "\n## Refused directives\n\n| Directive | Why |\n|---|---|\n";
    for (name, reason) in REFUSED_DIRECTIVES {
        page += &row(&[&format!("`{name}`"), reason]);
    }
    page += "\n## Directives without effect\n\n| Why | Directives |\n|---|---|\n";
    let ignored: Vec<_> = with(Support::Ignored).collect();
    for group in ignored.chunk_by(|a, b| a.summary == b.summary) {
        let names: Vec<_> = group.iter().map(|setting| format!("`{}`", setting.name())).collect();
        page += &row(&[group[0].summary, &names.join(", ")]);
    }
    check_page("configuration.md", &page);
}

#[test]
fn the_metrics_page_is_current() {
    let mut page = "\n| Metric | Type | Meaning |\n|---|---|---|\n".to_owned();
    for metric in DESCRIPTIONS {
        let name = format!("`{}{{{}}}`", metric.name, metric.labels.join(", ")).replace("{}", "");
        let kind = match metric.kind {
            Kind::Counter | Kind::Timer => "counter",
            Kind::Gauge => "gauge",
            Kind::Histogram => "histogram",
        };
        page += &row(&[&name, kind, metric.help]);
    }
    check_page("metrics.md", &page);
}

#[test]
fn no_directive_is_classified_twice() {
    let refused = REFUSED_DIRECTIVES.iter().map(|(name, _)| name);
    let mut seen = BTreeSet::new();
    for name in Setting::all().flat_map(|setting| setting.names).chain(refused) {
        assert!(seen.insert(name), "{name}");
    }
}

#[test]
fn every_syntax_line_parses_into_arguments_that_fit_the_arity() {
    let server = start(&[]);
    let mut client = server.client();
    for (name, entry) in documented(&mut client) {
        assert!(!entry.text("summary").is_empty(), "{name} has no summary");
        let arity = client.call(&["COMMAND", "INFO", &name]).items()[0].items()[1].integer();
        let fewest = (name.split('|').count() + entry.fewest_words()) as i64;
        let is_container = entry.0.contains_key("subcommands");
        assert!(
            is_container || fewest == arity || (arity < 0 && fewest >= -arity),
            "{name} has arity {arity}, but its shortest call has {fewest} words"
        );
    }
}
