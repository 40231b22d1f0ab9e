//! The settings of time series, and the words that they share with the TS commands.

use super::Settings;
use super::syntax::Syntax;

/// Declares an enum whose variants clients know by name, and files by number.
macro_rules! named {
    ($(#[$doc:meta])* enum $name:ident { $($variant:ident = $code:literal $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($variant = $code,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// In lower case.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }

            pub fn parse(name: &[u8]) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| name.eq_ignore_ascii_case(it.name().as_bytes()))
            }

            pub fn numbered(code: u64) -> Option<Self> {
                Self::ALL.iter().copied().find(|&it| it as u64 == code)
            }
        }
    };
}

named! {
    enum Aggregator {
        Min = 1 "min",
        Max = 2 "max",
        Sum = 3 "sum",
        Avg = 4 "avg",
        Count = 5 "count",
        First = 6 "first",
        Last = 7 "last",
        Range = 8 "range",
        StdPopulation = 9 "std.p",
        StdSample = 10 "std.s",
        VarPopulation = 11 "var.p",
        VarSample = 12 "var.s",
        Twa = 13 "twa",
        CountNan = 14 "countnan",
        CountAll = 15 "countall",
    }
}

named! {
    /// What becomes of a second value for one time.
    enum DuplicatePolicy {
        Block = 1 "block",
        Last = 2 "last",
        First = 3 "first",
        Min = 4 "min",
        Max = 5 "max",
        Sum = 6 "sum",
    }
}

named! {
    enum Encoding {
        Uncompressed = 1 "uncompressed",
        Compressed = 2 "compressed",
    }
}

/// One of the compactions that a series gets when a write creates it. Times are in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DefaultCompaction {
    pub aggregator: Aggregator,
    pub duration: i64,
    pub retention: i64,
    pub alignment: i64,
}

const UNITS: [(char, i64); 5] =
    [('d', 86_400_000), ('h', 3_600_000), ('M', 60_000), ('s', 1000), ('m', 1)];

impl DefaultCompaction {
    /// `aggregator:duration:retention[:alignment]`.
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':').filter(|part| !part.is_empty());
        let aggregator = Aggregator::parse(parts.next()?.as_bytes())?;
        let (duration, retention, alignment) =
            match parts.map(parse_time).collect::<Option<Vec<_>>>()?[..] {
                [duration, retention] => (duration, retention, 0),
                [duration, retention, alignment] => (duration, retention, alignment),
                _ => return None,
            };
        (duration > 0).then_some(Self { aggregator, duration, retention, alignment })
    }

    fn show(&self) -> String {
        let times = [self.duration, self.retention, self.alignment].map(show_time);
        let shown = if self.alignment == 0 { &times[..2] } else { &times };
        format!("{}:{}", self.aggregator.name(), shown.join(":"))
    }
}

/// Only zero needs no unit.
fn parse_time(text: &str) -> Option<i64> {
    let with_unit = |&(letter, unit)| Some((text.strip_suffix(letter)?, unit));
    let (digits, unit) = UNITS.iter().find_map(with_unit).unwrap_or((text, 0));
    let count: i64 = digits.parse().ok().filter(|_| digits.as_bytes()[0].is_ascii_digit())?;
    count.checked_mul(unit).filter(|_| count == 0 || unit > 0)
}

fn show_time(time: i64) -> String {
    let (letter, unit) = UNITS.into_iter().find(|(_, unit)| time % unit == 0).unwrap_or(('m', 1));
    format!("{}{letter}", time / unit)
}

impl Settings {
    /// Whether a write that creates a key may create further keys, and link them to it.
    #[inline]
    pub fn links_new_keys(&self) -> bool {
        !self.ts_compaction_policy.is_empty()
    }
}

pub(super) struct CompactionPolicy;

impl Syntax<Vec<DefaultCompaction>> for CompactionPolicy {
    fn parse(&self, text: &str, value: &mut Vec<DefaultCompaction>) -> Result<(), String> {
        let parts = text.split(';').filter(|part| !part.is_empty());
        let compactions: Option<_> = parts.map(DefaultCompaction::parse).collect();
        *value = compactions.ok_or_else(|| format!("Invalid compaction policy: {text}"))?;
        Ok(())
    }

    fn show(&self, value: &Vec<DefaultCompaction>) -> String {
        value.iter().map(DefaultCompaction::show).collect::<Vec<_>>().join(";")
    }
}

pub(super) struct PolicyName;

impl Syntax<DuplicatePolicy> for PolicyName {
    fn parse(&self, text: &str, value: &mut DuplicatePolicy) -> Result<(), String> {
        *value = DuplicatePolicy::parse(text.as_bytes())
            .ok_or_else(|| format!("Invalid duplicate policy: {text}"))?;
        Ok(())
    }

    fn show(&self, value: &DuplicatePolicy) -> String {
        value.name().into()
    }
}

pub(super) struct EncodingName;

impl Syntax<Encoding> for EncodingName {
    fn parse(&self, text: &str, value: &mut Encoding) -> Result<(), String> {
        *value =
            Encoding::parse(text.as_bytes()).ok_or_else(|| format!("Invalid encoding: {text}"))?;
        Ok(())
    }

    fn show(&self, value: &Encoding) -> String {
        value.name().into()
    }
}

pub(super) struct ValueDifference;

impl Syntax<f64> for ValueDifference {
    fn parse(&self, text: &str, value: &mut f64) -> Result<(), String> {
        const INVALID: &str = "Invalid value for `ts-ignore-max-val-diff`";
        let number = text.parse().ok().filter(|number: &f64| !number.is_nan()).ok_or(INVALID)?;
        let max = f64::MAX;
        if !(0.0..=max).contains(&number) {
            return Err(format!("{INVALID}. Value must be in the range [0.000000 .. {max:.6}]"));
        }
        *value = number;
        Ok(())
    }

    fn show(&self, value: &f64) -> String {
        format!("{value:.6}")
    }

    fn show_exactly(&self, value: &f64) -> String {
        value.to_string()
    }
}

pub(super) fn check_chunk_size(settings: &Settings) -> Result<(), String> {
    if !settings.ts_chunk_size_bytes.is_multiple_of(8) {
        let reason = "TSDB: CHUNK_SIZE value must be a multiple of 8 in the range [48 .. 1048576]";
        return Err(reason.into());
    }
    Ok(())
}
