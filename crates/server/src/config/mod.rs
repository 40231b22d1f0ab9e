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

use anyhow::{Result, anyhow, bail, ensure};
pub(crate) use apply::apply;
pub(crate) use draft::BYTE_ORDER_MARK;
use draft::Draft;
use slotwise_config::{MAX_SHARDS, Settings};
use slotwise_engine::CommandTable;

use crate::problems::Problems;

pub(crate) enum Invocation {
    Help,
    Version,
    Serve(Box<Settings>, Option<ConfigFile>),
    /// The files of `--check`, and the arguments that follow them.
    Check(Vec<PathBuf>, Overrides),
}

/// The directives that come after the configuration file.
pub(crate) struct Overrides {
    reads_stdin: bool,
    options: Vec<Vec<u8>>,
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
    let (reads_stdin, args) = match &args[..] {
        [dash, rest @ ..] | [rest @ .., dash] if dash == b"-" => (true, rest),
        all => (false, all),
    };
    let (mut files, mut options) = split_files(args, usize::MAX);
    let is_check = options.first().is_some_and(|option| option == b"--check");
    if is_check {
        let later;
        (later, options) = split_files(&options[1..], usize::MAX);
        files.extend(later);
        let overrides = Overrides { reads_stdin, options: options.into() };
        ensure!(!files.is_empty() || reads_stdin || !options.is_empty(), "--check needs a file");
        return Ok(Invocation::Check(files, overrides));
    }
    let (mut files, options) = split_files(args, 1);
    let (path, overrides) = (files.pop(), Overrides { reads_stdin, options: options.into() });
    let settings = Problems::first_of(|problems| settings(path.as_deref(), &overrides, problems))?;
    let file = path.map(|path| ConfigFile { path: origin().join(path), origin: origin() });
    Ok(Invocation::Serve(Box::new(settings), file))
}

/// Takes up to `most` arguments that come before the first option.
fn split_files(args: &[Vec<u8>], most: usize) -> (Vec<PathBuf>, &[Vec<u8>]) {
    let files = args.iter().take(most).take_while(|arg| !arg.starts_with(b"--"));
    let files: Vec<_> = files.map(|arg| OsStr::from_bytes(arg).into()).collect();
    let rest = &args[files.len()..];
    (files, rest)
}

/// A server may be started from a folder that is gone, if its paths are absolute.
fn origin() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

/// The settings of all directives that are valid.
pub(crate) fn settings(
    file: Option<&Path>,
    overrides: &Overrides,
    problems: &mut Problems,
) -> Settings {
    let origin = origin();
    let mut draft = Draft::new(&origin);
    if let Some(path) = file {
        draft.apply_file(path, problems);
    }
    if overrides.reads_stdin {
        problems.within("standard input".into(), |problems| {
            let mut text = Vec::new();
            std::io::stdin().read_to_end(&mut text)?;
            draft.apply_text(&text, problems)
        });
    }
    problems.within("command line".into(), |it| apply_options(&mut draft, &overrides.options, it));
    draft.finish()
}

fn apply_options(
    draft: &mut Draft,
    mut options: &[Vec<u8>],
    problems: &mut Problems,
) -> Result<()> {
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
        let outcome = match values {
            [] if is_whole_line => draft.apply_line(name, problems),
            [] if is_save => draft.apply(name, &[Vec::new()], problems),
            _ => draft.apply(name, values, problems),
        };
        problems.note(outcome);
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
pub(crate) fn rename(commands: &mut CommandTable, settings: &Settings, problems: &mut Problems) {
    for ([name, new_name], number) in settings.renames.iter().zip(1..) {
        let outcome = commands.rename(name, new_name);
        problems
            .note(outcome.map_err(|reason| anyhow!("rename-command number {number}: {reason}")));
    }
}

pub(crate) fn notice_ignored(names: impl Iterator<Item = &'static str>) {
    let directives = names.collect::<Vec<_>>().join(" ");
    if !directives.is_empty() {
        tracing::info!(directives, "Accepted directives that have no effect here");
    }
}

pub(crate) fn usage() -> String {
    let mut text = "Usage: slotwise [FILE] [--directive value ...] [-]\n       \
        slotwise --check FILE... [--directive value ...] [-]\n       slotwise --help | --version\n\n\
        FILE holds one directive a line, as redis.conf does, and `-` reads more from standard input.\n\
        Later values win, but save points add up.\n\n\
        --check lists everything that would stop a start, and exits with 1 if there is anything. It binds no port and\n\
        changes no file. Each FILE is a configuration, an ACL file, an RDB file, or an AOF's file, manifest or folder.\n\n\
        Directives, with their defaults:\n"
        .to_owned();
    for (name, value, summary) in defaults().describe() {
        _ = writeln!(text, "  --{name} {value:?}\n      {summary}");
    }
    text
}
