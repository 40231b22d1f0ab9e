//! The command line and the configuration file, read as redis-server reads them.

use std::ffi::OsString;
use std::fmt::Write;
use std::num::NonZero;

use anyhow::{Context, Result, anyhow, bail};
use slotwise_engine::{MAX_SHARDS, Settings};
use slotwise_resp::split_words;

pub(crate) enum Invocation {
    Help,
    Version,
    Serve(Box<Settings>),
}

/// The settings, while directives are being applied.
struct Draft {
    settings: Settings,
    has_save_points: bool,
}

pub(crate) fn read(args: impl Iterator<Item = OsString>) -> Result<Invocation> {
    let args = args.map(|arg| {
        arg.into_string()
            .map_err(|arg| anyhow!("argument {arg:?} is not UTF-8"))
    });
    let args = args.collect::<Result<Vec<_>>>()?;
    let is_given = |flags: [&str; 2]| args.iter().any(|arg| flags.contains(&arg.as_str()));
    if is_given(["--help", "-h"]) {
        return Ok(Invocation::Help);
    }
    if is_given(["--version", "-v"]) {
        return Ok(Invocation::Version);
    }
    let mut draft = Draft {
        settings: defaults(),
        has_save_points: false,
    };
    let mut options = &args[..];
    if let [path, rest @ ..] = options
        && !path.starts_with("--")
    {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
        apply_file(&mut draft, &text).with_context(|| path.clone())?;
        options = rest;
    }
    for option in options.chunk_by(|_, next| !next.starts_with("--")) {
        let Some(name) = option[0].strip_prefix("--") else {
            bail!("expected a --directive, but found {:?}", option[0]);
        };
        // Container manifests often give a directive and its value as one argument.
        let applied = if name.contains(' ') && option.len() == 1 {
            apply_line(&mut draft, name)
        } else {
            apply(&mut draft, name, &option[1..])
        };
        applied.context("command line")?;
    }
    Ok(Invocation::Serve(Box::new(draft.settings)))
}

fn defaults() -> Settings {
    let mut settings = Settings::default();
    // This heeds the cgroup's CPU quota and the affinity mask.
    settings.shards = std::thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(MAX_SHARDS);
    settings
}

fn apply_file(draft: &mut Draft, text: &str) -> Result<()> {
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        if !line.trim_start().starts_with('#') {
            apply_line(draft, line).with_context(|| format!("line {number}"))?;
        }
    }
    Ok(())
}

fn apply_line(draft: &mut Draft, line: &str) -> Result<()> {
    let words = split_words(line.as_bytes()).context("unbalanced quotes")?;
    match words
        .into_iter()
        .map(String::from_utf8)
        .collect::<Result<Vec<_>, _>>()?
        .split_first()
    {
        Some((name, [])) => bail!("{name:?}: a value is missing"),
        Some((name, values)) => apply(draft, name, values),
        None => Ok(()),
    }
}

fn apply(draft: &mut Draft, name: &str, values: &[String]) -> Result<()> {
    let Draft {
        settings,
        has_save_points,
    } = draft;
    let value = values.join(" ");
    // The first `save` replaces the defaults, and later ones add to it unless they are empty.
    let adds_points = name.eq_ignore_ascii_case("save")
        && std::mem::replace(has_save_points, true)
        && !value.is_empty();
    let earlier = if adds_points {
        std::mem::take(&mut settings.save)
    } else {
        Vec::new()
    };
    settings
        .set(name, &value)
        .map_err(|error| anyhow!("{name:?}: {error}"))?;
    settings.save.splice(..0, earlier);
    Ok(())
}

pub(crate) fn usage() -> String {
    let mut text = "Usage: slotwise [FILE] [--directive value ...]\n       slotwise --help | --version\n\n\
        FILE holds one directive a line, as redis.conf does. Later values win, but save points add up.\n\nDirectives, with their defaults:\n"
        .to_owned();
    for (name, value, summary) in defaults().describe() {
        _ = writeln!(text, "  --{name} {value:?}\n      {summary}");
    }
    text
}
