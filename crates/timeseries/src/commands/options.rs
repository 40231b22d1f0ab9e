//! The options of the commands that create or alter a series.

use slotwise_config::Settings;
use slotwise_engine::{Error, Outcome, float};
use slotwise_resp::parse_integer;

use super::words::{Words, WriteWords, is, refusal, unparsable};
use crate::labels::Labels;
use crate::samples::{Encoding, Samples, Time};
use crate::series::{DuplicatePolicy, History, Role, Series, Tolerance};

/// Whether a write's key is taken for one of its options as well.
pub(super) fn is_option(key: &[u8]) -> bool {
    const NAMES: [&str; 8] = [
        "LABELS",
        "RETENTION",
        "CHUNK_SIZE",
        "ENCODING",
        "DUPLICATE_POLICY",
        "IGNORE",
        "ON_DUPLICATE",
        "TIMESTAMP",
    ];
    NAMES.iter().any(|name| is(key, name))
}

pub(super) struct Options {
    labels: Option<Labels>,
    retention: Option<Time>,
    chunk_size: Option<usize>,
    encoding: Encoding,
    duplicates: Option<DuplicatePolicy>,
    tolerance: Option<Tolerance>,
}

impl Options {
    /// The order decides which of several errors is reported.
    pub(super) fn parse(write: &WriteWords) -> Outcome<Self> {
        let words = write.options();
        Ok(Self {
            labels: write.labels().map(Labels::parse).transpose()?,
            retention: match words.integer("RETENTION")? {
                Some(..0) => return Err(Error::new("TSDB: Couldn't parse RETENTION")),
                retention => retention,
            },
            chunk_size: words.integer("CHUNK_SIZE")?.map(chunk_size).transpose()?,
            encoding: encoding(words)?,
            duplicates: policy(words, "DUPLICATE_POLICY")?,
            tolerance: words.after("IGNORE").map(tolerance).transpose()?,
        })
    }

    pub(super) fn create(self, settings: &Settings) -> Series {
        let chunk_size = self.chunk_size.unwrap_or(settings.ts_chunk_size_bytes);
        Series {
            history: History {
                samples: Samples::new(self.encoding, chunk_size),
                retention: self.retention.unwrap_or(settings.ts_retention_policy),
            },
            duplicates: self.duplicates.or(Some(settings.ts_duplicate_policy)),
            tolerance: self.tolerance.unwrap_or(Tolerance {
                time: settings.ts_ignore_max_time_diff,
                value: settings.ts_ignore_max_val_diff,
            }),
            labels: self.labels.unwrap_or_default(),
            role: Role::Alone,
        }
    }

    /// The encoding stays as it is.
    pub(super) fn alter(self, series: &mut Series) {
        if let Some(labels) = self.labels {
            series.labels = labels;
        }
        if let Some(retention) = self.retention {
            series.set_retention(retention);
        }
        let samples = &mut series.history.samples;
        samples.chunk_size = self.chunk_size.unwrap_or(samples.chunk_size);
        series.duplicates = self.duplicates.or(series.duplicates);
        series.tolerance = self.tolerance.unwrap_or(series.tolerance);
    }
}

/// The options that create a series like this one, whatever the settings are.
pub(super) fn spelled_out(series: &Series) -> Vec<Vec<u8>> {
    let (History { samples, retention }, Tolerance { time, value }) =
        (&series.history, series.tolerance);
    let options = format!(
        "RETENTION {retention} ENCODING {} CHUNK_SIZE {} DUPLICATE_POLICY {} IGNORE {time} {value:e} \
         LABELS",
        samples.encoding().name(),
        samples.chunk_size,
        series.duplicates.unwrap_or(DuplicatePolicy::Block).name(),
    );
    let labels = series.labels.iter().flat_map(<[_; 2]>::from);
    options.split(' ').map(str::as_bytes).chain(labels).map(Vec::from).collect()
}

#[inline]
pub(super) fn policy(words: Words, option: &str) -> Outcome<Option<DuplicatePolicy>> {
    let Some(rest) = words.after(option) else { return Ok(None) };
    let name = rest.first().ok_or_else(|| unparsable("DUPLICATE_POLICY"))?;
    DuplicatePolicy::parse(name).map(Some).ok_or_else(|| refusal("Unknown DUPLICATE_POLICY"))
}

fn chunk_size(size: i64) -> Outcome<usize> {
    let size = usize::try_from(size).ok().filter(|&size| Samples::is_chunk_size(size));
    size.ok_or_else(|| {
        refusal("CHUNK_SIZE value must be a multiple of 8 in the range [48 .. 1048576]")
    })
}

fn encoding(words: Words) -> Outcome<Encoding> {
    match words.value("ENCODING")? {
        Some(name) => Encoding::parse(name).ok_or_else(|| refusal("unknown ENCODING parameter")),
        // Older clients leave out the keyword.
        None if words.has("UNCOMPRESSED") && !words.has("COMPRESSED") => Ok(Encoding::Uncompressed),
        None => Ok(Encoding::Compressed),
    }
}

fn tolerance(words: &[&[u8]]) -> Outcome<Tolerance> {
    let parsed = words.first_chunk().and_then(|[time, value]| {
        Some(Tolerance { time: parse_integer(time)?, value: float(value).ok()? })
    });
    match parsed.ok_or_else(|| unparsable("IGNORE"))? {
        it if it.time < 0 || it.value < 0.0 => Err(refusal("IGNORE arguments cannot be negative")),
        it => Ok(it),
    }
}
