//! The command line and the configuration file, read as redis-server reads them.

mod apply;
mod draft;
mod rewrite;

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::io::Read;
use std::num::NonZero;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
pub(crate) use apply::apply;
pub(crate) use draft::BYTE_ORDER_MARK;
use draft::Draft;
use slotwise_config::{MAX_SHARDS, Settings};
use slotwise_engine::CommandTable;

pub(crate) enum Invocation {
    Help,
    Version,
    Serve(Box<Settings>, Option<ConfigFile>),
}

/// The file that the server was started with.
pub(crate) struct ConfigFile {
    /// An absolute path.
    pub(crate) path: PathBuf,
    /// The working directory at the start, which relative paths in the file go by.
    origin: PathBuf,
}

pub(crate) fn read(args: impl Iterator<Item = OsString>) -> Result<Invocation> {
    let args: Vec<_> = args.map(OsString::into_vec).collect();
    let is_given = |flags: [&str; 2]| flags.iter().any(|&flag| args.contains(&flag.into()));
    if is_given(["--help", "-h"]) {
        return Ok(Invocation::Help);
    }
    if is_given(["--version", "-v"]) {
        return Ok(Invocation::Version);
    }
    let (reads_stdin, mut options) = match &args[..] {
        [dash, rest @ ..] | [rest @ .., dash] if dash == b"-" => (true, rest),
        all => (false, all),
    };
    // A server may be started from a folder that is gone, if its paths are absolute.
    let origin = std::env::current_dir().unwrap_or_default();
    let mut draft = Draft::new(&origin);
    let mut file = None;
    if let [path, rest @ ..] = options
        && !path.starts_with(b"--")
    {
        let path = Path::new(OsStr::from_bytes(path));
        draft.apply_file(path)?;
        let path = origin.join(path);
        file = Some(ConfigFile { path, origin: origin.clone() });
        options = rest;
    }
    if reads_stdin {
        let mut text = Vec::new();
        std::io::stdin().read_to_end(&mut text)?;
        draft.apply_text(&text).context("standard input")?;
    }
    apply_options(&mut draft, options).context("command line")?;
    Ok(Invocation::Serve(Box::new(draft.settings), file))
}

fn apply_options(draft: &mut Draft, mut options: &[Vec<u8>]) -> Result<()> {
    while let [option, rest @ ..] = options {
        let Some(name) = option.strip_prefix(b"--") else {
            bail!("after the file, a --directive must come before any value");
        };
        // Container manifests often give a directive and its value as one argument.
        let is_whole_line = name.contains(&b' ');
        let is_save = name.eq_ignore_ascii_case(b"save");
        // A first value, such as a password, may itself start with dashes. Only `--save` needs none.
        let certain = usize::from(!is_whole_line && !is_save).min(rest.len());
        let more = rest[certain..].iter().take_while(|arg| !arg.starts_with(b"--"));
        let values;
        (values, options) = rest.split_at(certain + more.count());
        match values {
            [] if is_whole_line => draft.apply_line(name)?,
            [] if is_save => draft.apply(name, &[Vec::new()])?,
            _ => draft.apply(name, values)?,
        }
    }
    Ok(())
}

fn defaults() -> Settings {
    let mut settings = Settings::default();
    // The count heeds the cgroup's CPU quota and the affinity mask.
    settings.shards = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_SHARDS);
    settings
}

/// Applies the `rename-command` lines. An error counts the lines, since a new name is a secret.
pub(crate) fn rename(mut commands: CommandTable, settings: &Settings) -> Result<CommandTable> {
    for ([name, new_name], number) in settings.renames.iter().zip(1..) {
        (commands.rename(name, new_name))
            .map_err(|reason| anyhow!("rename-command number {number}: {reason}"))?;
    }
    Ok(commands)
}

pub(crate) fn notice_ignored(names: impl Iterator<Item = &'static str>) {
    let directives = names.collect::<Vec<_>>().join(" ");
    if !directives.is_empty() {
        tracing::info!(directives, "Accepted directives that have no effect here");
    }
}

pub(crate) fn usage() -> String {
    let mut text = "Usage: slotwise [FILE] [--directive value ...] [-]\n       slotwise --help | --version\n\n\
        FILE holds one directive a line, as redis.conf does, and `-` reads more from standard input.\n\
        Later values win, but save points add up.\n\nDirectives, with their defaults:\n"
        .to_owned();
    for (name, value, summary) in defaults().describe() {
        _ = writeln!(text, "  --{name} {value:?}\n      {summary}");
    }
    text
}
