//! The settings, while directives are being applied.
//!
//! Errors name the file, the line and the directive, but no value, which may be a secret.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use slotwise_config::{Setting, Settings};
use slotwise_resp::split_words;

use crate::loadmodule::built_in::Library;
use crate::problems::Problems;

const MAX_INCLUDE_DEPTH: usize = 16;
/// Files that each include the next one twice would otherwise be read 2^16 times.
const MAX_INCLUDES: usize = 4096;
pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Draft<'a> {
    pub(super) settings: Settings,
    origin: &'a Path,
    /// The settings that have had a directive.
    named: HashSet<&'static str>,
    depth: usize,
    includes: usize,
}

impl<'a> Draft<'a> {
    pub(super) fn new(origin: &'a Path) -> Self {
        Self { settings: super::defaults(), origin, named: HashSet::new(), depth: 0, includes: 0 }
    }

    pub(super) fn finish(self) -> Settings {
        let mut settings = self.settings;
        // Which RediSearch a relative path names depends on the last `dir`.
        let search = settings.built_in_modules.get("search");
        if search.is_some_and(|words| Library::at(&words[0], &settings).is_none()) {
            settings.loadmodule.extend(settings.built_in_modules.remove("search"));
        }
        settings
    }

    /// The working directory that the directives so far ask for.
    pub(super) fn dir(&self) -> PathBuf {
        self.origin.join(&self.settings.dir).components().collect()
    }

    pub(super) fn apply_file(&mut self, path: &Path, problems: &mut Problems) {
        let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        if let Some(text) = problems.note(text) {
            problems.within(path.display().to_string(), |it| self.apply_text(&text, it));
        }
    }

    /// A bad line goes to `problems`, and the lines after it still apply.
    pub(super) fn apply_text(&mut self, text: &[u8], problems: &mut Problems) -> Result<()> {
        ensure!(!text.contains(&0), "this is not UTF-8 text: it has zero bytes, as UTF-16 does");
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
            problems.within(format!("line {number}"), |it| self.apply_line(line, it));
        }
        Ok(())
    }

    pub(super) fn apply_line(&mut self, line: &[u8], problems: &mut Problems) -> Result<()> {
        match words(line)?.split_first() {
            Some((name, values)) => self.apply(name, values, problems),
            None => Ok(()),
        }
    }

    /// The `problems` are for those of included files.
    pub(super) fn apply(
        &mut self,
        name: &[u8],
        values: &[Vec<u8>],
        problems: &mut Problems,
    ) -> Result<()> {
        let name = String::from_utf8_lossy(name);
        // In `requirepass=secret`, the name runs on into the value.
        let is_name_part = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if let Some((start, _)) = name.split_once(|c| !is_name_part(c)) {
            bail!("{start:?}: expected a directive's name, then a space, then its values");
        }
        match (&*name.to_ascii_lowercase(), values) {
            ("include", [pattern]) => {
                let pattern = str::from_utf8(pattern).context("a path is not UTF-8")?;
                return self.include(pattern, problems);
            }
            ("include", _) => Err(anyhow!("takes one path or pattern")),
            ("loadmodule", []) => Err(anyhow!("takes a path, and then the module's arguments")),
            ("loadmodule", _) => self.add_module(values.to_vec()),
            ("rename-command", [name, new_name]) => {
                self.settings.renames.push([name.clone(), new_name.clone()]);
                Ok(())
            }
            ("rename-command", _) => Err(anyhow!("takes a command, and its new name or \"\"")),
            ("user", _) => {
                self.settings.user_lines.push(values.to_vec());
                Ok(())
            }
            (name, _) => self.set(name, values),
        }
        .with_context(|| format!("{name:?}"))
    }

    /// As in Redis, a directive beats a module's argument, whichever comes first.
    fn add_module(&mut self, words: Vec<Vec<u8>>) -> Result<()> {
        if let Some(library) = Library::at(&words[0], &self.settings) {
            return library.load(&mut self.settings, words, |name| !self.named.contains(name));
        }
        self.settings.loadmodule.push(words);
        Ok(())
    }

    fn set(&mut self, name: &str, values: &[Vec<u8>]) -> Result<()> {
        let setting = Setting::for_directive(name)?;
        ensure!(!values.is_empty(), "a value is missing");
        ensure!(
            values.len() == 1 || setting.is_list(),
            "takes one value, but has {}; quote a value with spaces, and give a comment its own line",
            values.len()
        );
        let mut value = values.join(&b' ');
        // The first line of these replaces the default, and later ones add to it unless they are empty.
        let is_repeated = !self.named.insert(setting.name());
        if matches!(name, "save" | "stream-dead-letter") && is_repeated && !value.is_empty() {
            value = [setting.value(&self.settings), value].join(&b' ').trim_ascii_start().into();
        }
        Ok(self.settings.set(name, &value)?)
    }

    /// As in Redis, a relative path starts from the `dir` given so far, and a pattern may match nothing.
    fn include(&mut self, pattern: &str, problems: &mut Problems) -> Result<()> {
        ensure!(
            self.depth < MAX_INCLUDE_DEPTH,
            "includes are nested more than {MAX_INCLUDE_DEPTH} deep; does a file include itself?"
        );
        let paths = if pattern.contains(['*', '?', '[']) {
            let folder = glob::Pattern::escape(&self.dir().to_string_lossy());
            let options = glob::MatchOptions {
                require_literal_leading_dot: true,
                ..glob::MatchOptions::new()
            };
            let pattern = Path::new(&folder).join(pattern);
            glob::glob_with(&pattern.to_string_lossy(), options)?.collect::<Result<_, _>>()?
        } else {
            vec![self.dir().join(pattern)]
        };
        self.includes += paths.len();
        ensure!(self.includes <= MAX_INCLUDES, "more than {MAX_INCLUDES} files are included");
        self.depth += 1;
        paths.iter().for_each(|path| self.apply_file(path, problems));
        self.depth -= 1;
        Ok(())
    }
}

/// A line's directive and values. A comment has none, and may be in any encoding.
pub(super) fn words(line: &[u8]) -> Result<Vec<Vec<u8>>> {
    let line = line.trim_ascii();
    // The comment would swallow every line that follows it.
    ensure!(!line.contains(&b'\r'), "lines must end with LF or CRLF, not with CR alone");
    if line.starts_with(b"#") {
        return Ok(Vec::new());
    }
    split_words(line).context("unbalanced quotes")
}
