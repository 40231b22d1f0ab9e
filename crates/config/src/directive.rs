//! The settings as a configuration file names them.

use std::fmt;

use super::foreign::{IGNORED, LIMITED, REFUSED_DIRECTIVES, UNLISTED};
use super::{SETTINGS, Setting, Settings};

/// How alike, from 0 to 1, an unknown name must be to a known one for that to be suggested.
const MIN_LIKENESS: f64 = 0.5;

/// What becomes of a directive's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Only the value that describes Slotwise is accepted.
    Limited,
    /// The value is remembered, and has no effect.
    Ignored,
}

/// Why a directive is refused. No error quotes a value, since a value may be a secret.
#[derive(Debug, PartialEq, Eq)]
pub enum SettingError {
    Unknown { nearest: Option<&'static str> },
    Invalid(String),
}

impl fmt::Display for SettingError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown { nearest: None } => out.write_str("unknown directive"),
            Self::Unknown { nearest: Some(name) } => {
                write!(out, "unknown directive; did you mean {name:?}?")
            }
            Self::Invalid(reason) => out.write_str(reason),
        }
    }
}

impl std::error::Error for SettingError {}

impl Setting {
    /// The settings that CONFIG knows.
    pub fn listed() -> impl Iterator<Item = &'static Self> {
        SETTINGS.iter().chain(LIMITED).chain(IGNORED)
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        Self::listed().chain(UNLISTED)
    }

    pub fn is_named(&self, name: &[u8]) -> bool {
        self.names.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name))
    }

    /// Finds a setting by any of its names, in any letter case.
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        Self::all().find(|setting| setting.is_named(name))
    }

    /// The setting for a directive, or why there is none.
    pub fn for_directive(name: &str) -> Result<&'static Self, SettingError> {
        Self::named(name.as_bytes()).ok_or_else(|| {
            let name = name.to_ascii_lowercase();
            match REFUSED_DIRECTIVES.iter().find(|(refused, _)| *refused == name) {
                Some((_, reason)) => SettingError::Invalid((*reason).into()),
                None => SettingError::Unknown { nearest: nearest(&name) },
            }
        })
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// Whether a directive may give this setting several values.
    pub fn is_list(&self) -> bool {
        (self.is_list)()
    }

    /// The text that would restore this setting's value.
    pub fn value(&self, settings: &Settings) -> Vec<u8> {
        (self.show_exactly)(settings)
    }
}

fn nearest(name: &str) -> Option<&'static str> {
    Setting::all()
        .flat_map(|setting| setting.names)
        .chain(&["include", "loadmodule", "rename-command", "user"])
        .chain(REFUSED_DIRECTIVES.iter().map(|(name, _)| name))
        .map(|known| (strsim::normalized_damerau_levenshtein(name, known), *known))
        .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

impl Settings {
    /// Applies a directive from the configuration file or the command line.
    pub fn set(&mut self, name: &str, value: impl AsRef<[u8]>) -> Result<(), SettingError> {
        (Setting::for_directive(name)?.parse)(self, value.as_ref()).map_err(SettingError::Invalid)
    }

    /// Each honoured setting's name, value and summary.
    pub fn describe(&self) -> impl Iterator<Item = (&'static str, String, &'static str)> {
        SETTINGS.iter().map(|setting| {
            (setting.name(), String::from_utf8_lossy(&(setting.show)(self)).into(), setting.summary)
        })
    }
}
