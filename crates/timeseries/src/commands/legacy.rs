//! Replaying a log of Slotwise 0.1.0, which took some writes otherwise than Redis does.

use slotwise_engine::{Args, Context, float};

use super::words::is;
use crate::samples::{Order, Span};
use crate::series::{DuplicatePolicy, History, Series, Tolerance};

#[inline]
pub(super) fn is_loading(ctx: &Context) -> bool {
    ctx.status().is_loading_legacy_log
}

/// It took spellings such as `.5` and `+1`.
pub(super) fn parse_value(word: &[u8]) -> Option<f64> {
    float(word).ok().filter(|value| value.is_finite())
}

/// Parts the words after a write's fixed arguments into options and labels. It looked for no option
/// in the key or among the labels, but a few options in capitals ended the labels.
#[cold]
pub(super) fn part<'a>(words: Args<'a>) -> (Vec<&'a [u8]>, Option<Args<'a>>) {
    let Some(start) = words.iter().position(|word| is(word, "LABELS")) else {
        return (words.to_vec(), None);
    };
    let rest = &words[start + 1..];
    let is_option = |at: &usize| {
        matches!(rest[*at], b"DUPLICATE_POLICY" | b"ON_DUPLICATE" | b"IGNORE" | b"CHUNK_SIZE")
    };
    let (labels, later) =
        rest.split_at((0..rest.len()).step_by(2).find(is_option).unwrap_or(rest.len()));
    ([&words[..start], later].concat(), Some(labels))
}

/// Gives the part of `span` from its first sample to its last. TS.DEL took no other bucket out of a
/// compaction, and brought back no lingering sample.
#[cold]
pub(super) fn prepare_removal(history: &mut History, span: Span) -> Span {
    history.purge();
    let end = |order| history.range(span, order).next().map(|sample| sample.time);
    end(Order::Forward).zip(end(Order::Reverse)).map_or(span, |(from, to)| Span { from, to })
}

/// Runs `add` on a series. IGNORE applied only under the series' own policy LAST, and to no compaction.
#[cold]
pub(super) fn adding<T>(series: &mut Series, add: impl FnOnce(&mut Series) -> T) -> T {
    let tolerance = series.tolerance;
    if series.duplicates != Some(DuplicatePolicy::Last) || series.source().is_some() {
        series.tolerance = Tolerance { time: -1, ..tolerance };
    }
    let added = add(series);
    series.tolerance = tolerance;
    added
}
