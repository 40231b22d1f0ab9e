//! The settings that say when snapshots are saved, and where.

use bitflags::bitflags;

use super::syntax::Syntax;

/// A snapshot is due once the last snapshot is `seconds` old, if there have been `changes` changes
/// since.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

pub(super) fn default_points() -> Vec<SavePoint> {
    [(3600, 1), (300, 100), (60, 10_000)]
        .map(|(seconds, changes)| SavePoint { seconds, changes })
        .into()
}

/// Pairs of seconds and changes.
pub(super) struct Points;

impl Syntax<Vec<SavePoint>> for Points {
    fn is_list(&self) -> bool {
        true
    }

    fn parse(&self, text: &str, value: &mut Vec<SavePoint>) -> Result<(), String> {
        let words: Vec<_> = text.split(' ').filter(|_| !text.is_empty()).collect();
        let point = |pair: &[&str]| {
            Some(SavePoint {
                seconds: pair[0].parse().ok().filter(|&seconds| seconds > 0)?,
                changes: pair.get(1)?.parse().ok()?,
            })
        };
        let points: Option<_> = words.chunks(2).map(point).collect();
        *value = points.ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn show(&self, value: &Vec<SavePoint>) -> String {
        let pairs = value.iter().map(|point| format!("{} {}", point.seconds, point.changes));
        pairs.collect::<Vec<_>>().join(" ")
    }
}

/// The name of a file in the working directory, for the setting that is given.
pub(super) struct FileName(pub(super) &'static str);

impl Syntax<String> for FileName {
    fn parse(&self, text: &str, value: &mut String) -> Result<(), String> {
        if text.contains(['/', '\\']) {
            let kind = if self.0.ends_with("dirname") { "dirname" } else { "filename" };
            return Err(format!("{} can't be a path, just a {kind}", self.0));
        }
        text.clone_into(value);
        Ok(())
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }
}

bitflags! {
    /// The options of SHUTDOWN, which a signal can stand for.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Shutdown: u8 {
        const SAVE = 1;
        const NOSAVE = 1 << 1;
        /// Does not wait for replicas.
        const NOW = 1 << 2;
        /// Stops even if the data cannot be saved.
        const FORCE = 1 << 3;
    }
}

impl Shutdown {
    pub fn named(word: &[u8]) -> Option<Self> {
        Self::all()
            .iter_names()
            .find_map(|(name, option)| word.eq_ignore_ascii_case(name.as_bytes()).then_some(option))
    }

    pub fn is_contradictory(self) -> bool {
        self.contains(Self::SAVE | Self::NOSAVE)
    }
}

pub(super) struct ShutdownWords;

impl Syntax<Shutdown> for ShutdownWords {
    fn is_list(&self) -> bool {
        true
    }

    fn parse(&self, text: &str, value: &mut Shutdown) -> Result<(), String> {
        let words = text.split(' ').filter(|word| !word.eq_ignore_ascii_case("default"));
        let options: Option<Shutdown> =
            words.map(|word| Shutdown::named(word.as_bytes())).collect();
        let options = options
            .ok_or("argument(s) must be one of the following: default, save, nosave, now, force")?;
        if options.is_contradictory() {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        *value = options;
        Ok(())
    }

    fn show(&self, value: &Shutdown) -> String {
        if value.is_empty() {
            return "default".into();
        }
        let words: Vec<_> = value.iter_names().map(|(name, _)| name).collect();
        words.join(" ").to_lowercase()
    }
}
