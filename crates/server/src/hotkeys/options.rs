//! The arguments of HOTKEYS START.

use std::time::Duration;

use slotwise_engine::{Args, Error, Outcome, SLOTS, keyword};
use slotwise_resp::parse_integer;

const MAX_COUNT: usize = 64;
const MAX_SECONDS: usize = 1_000_000;
const MAX_SAMPLE_RATIO: usize = i32::MAX as usize;

pub(super) struct Options {
    pub(super) tracks_cpu: bool,
    pub(super) tracks_net: bool,
    /// How many keys a report lists for each metric.
    pub(super) count: usize,
    pub(super) duration: Option<Duration>,
    /// One use of a key in this many is ranked.
    pub(super) sample_ratio: usize,
    /// In ascending order. `None` for all slots.
    pub(super) slots: Option<Vec<usize>>,
}

impl Options {
    pub(super) fn parse(args: Args, is_cluster: bool) -> Outcome<Self> {
        let (metrics, mut rest) = match args {
            [option, count, rest @ ..] if *keyword(option) == *b"METRICS" => {
                let count = up_to(2, count, "ERR METRICS count must be > 0 and <= 2")?;
                rest.split_at_checked(count).ok_or(Error::new(
                    "ERR METRICS count does not match number of metric types provided",
                ))?
            }
            _ => return Err(Error::new("ERR METRICS parameter is required")),
        };
        let mut options = Self {
            tracks_cpu: has_metric(metrics, "CPU")?,
            tracks_net: has_metric(metrics, "NET")?,
            count: 10,
            duration: None,
            sample_ratio: 1,
            slots: None,
        };
        // As in Redis, an unknown metric passes beside a known one.
        if !options.tracks_cpu && !options.tracks_net {
            return Err(Error::new("ERR METRICS no valid metrics passed. Supported: CPU|NET"));
        }
        while let [option, value, tail @ ..] = rest {
            rest = tail;
            match &*keyword(option) {
                b"COUNT" => {
                    options.count = up_to(MAX_COUNT, value, "ERR COUNT must be between 1 and 64")?;
                }
                b"DURATION" => {
                    let error = "ERR DURATION must be between 1 and 1000000";
                    let seconds = up_to(MAX_SECONDS, value, error)?;
                    options.duration = Some(Duration::from_secs(seconds as u64));
                }
                b"SAMPLE" => {
                    let error = "ERR SAMPLE ratio must be positive";
                    options.sample_ratio = up_to(MAX_SAMPLE_RATIO, value, error)?;
                }
                b"SLOTS" if !is_cluster => {
                    return Err(Error::new(
                        "ERR SLOTS parameter cannot be used in non-cluster mode",
                    ));
                }
                b"SLOTS" if options.slots.is_some() => {
                    return Err(Error::new("ERR SLOTS parameter already specified"));
                }
                b"SLOTS" => {
                    let count = up_to(SLOTS, value, "ERR SLOTS count must be between 1 and 16384")?;
                    let too_few = Error::new("ERR not enough slot numbers provided");
                    let (slots, tail) = rest.split_at_checked(count).ok_or(too_few)?;
                    (options.slots, rest) = (Some(parse_slots(slots)?), tail);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if rest.is_empty() { Ok(options) } else { Err(Error::SYNTAX) }
    }
}

/// A number from 1 to `max`.
fn up_to(max: usize, arg: &[u8], error: &'static str) -> Outcome<usize> {
    parse_index(arg).filter(|number| (1..=max).contains(number)).ok_or(Error::new(error))
}

pub(super) fn parse_index(arg: &[u8]) -> Option<usize> {
    parse_integer(arg)?.try_into().ok()
}

fn has_metric(metrics: Args, name: &str) -> Outcome<bool> {
    match metrics.iter().filter(|metric| metric.eq_ignore_ascii_case(name.as_bytes())).count() {
        0 => Ok(false),
        1 => Ok(true),
        _ => Err(format!("ERR METRICS {name} defined more than once!").into()),
    }
}

fn parse_slots(args: Args) -> Outcome<Vec<usize>> {
    let mut is_selected = vec![false; SLOTS];
    for arg in args {
        let entry = parse_index(arg).and_then(|slot| is_selected.get_mut(slot));
        if std::mem::replace(entry.ok_or(Error::new("ERR Invalid or out of range slot"))?, true) {
            return Err(Error::new("ERR duplicate slot number"));
        }
    }
    Ok((0..SLOTS).filter(|&slot| is_selected[slot]).collect())
}
