//! Adding and removing samples. As in Redis, a sample's keyspace event is sent even if the sample
//! is refused or ignored.

use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, float};
use slotwise_resp::{Reply, parse_integer};

use super::numbers::parse_value;
use super::words::{WriteWords, refusal};
use super::{WRONG_TYPE, arguments, compaction, creation, existing, existing_mut, legacy, options};
use crate::samples::{Sample, Time};
use crate::series::{Added, DuplicatePolicy, Series};

const NOT_A_SERIES: Error = Error::new("ERR TSDB: the key is not a TSDB key");
/// Stands for the server's time.
const NOW: &[u8] = b"*";

/// The time to answer with, and whether the sample was stored.
struct Written {
    time: Time,
    is_stored: bool,
    /// Whether `ts-duplicate-policy` had a say in storing it. A replica may have another setting.
    follows_setting: bool,
}

pub(super) fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let written = add_or_create(ctx, args);
    let is_stored = written.as_ref().is_ok_and(|it| it.is_stored);
    ctx.changed_elements(args[1], Events::MODULE, "ts.add", is_stored.into());
    reply.integer(written?.time);
    Ok(())
}

#[inline]
fn add_or_create(ctx: &mut Context, args: Args) -> Outcome<Written> {
    let (key, words) = (args[1], WriteWords::new(ctx, "ts.add", args, 4));
    let sample = sample(ctx, args[2], args[3])?;
    let policy = || options::policy(words.options(), "ON_DUPLICATE");
    let (written, is_new) = match store(ctx, key, sample, policy)? {
        Some(written) => (written, false),
        None => {
            creation::create_for_write(ctx, key, &words)?;
            (store(ctx, key, sample, || Ok(None))?.ok_or(NOT_A_SERIES)?, true)
        }
    };
    if written.is_stored && (is_new || args[2] == NOW || written.follows_setting) {
        let options = match is_new && creation::is_spelled_out(key) {
            true => &[],
            false if written.follows_setting => &setting_as_option(ctx)[..],
            false => &args[4..],
        };
        ctx.log_as(|log| {
            let mut time = itoa::Buffer::new();
            log.joined(&[args[0], key, time.format(sample.time).as_bytes(), args[3]], options);
        });
    }
    Ok(written)
}

pub(super) fn madd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (triples, []) = args[1..].as_chunks() else { return Err(Error::wrong_arity("ts.madd")) };
    let (mut unstored, mut following_setting) = (Vec::new(), Vec::new());
    reply.array(triples.len());
    for (index, &[key, time, value]) in triples.iter().enumerate() {
        let written = sample(ctx, time, value)
            .and_then(|sample| store(ctx, key, sample, || Ok(None))?.ok_or(NOT_A_SERIES));
        match written {
            Ok(Written { follows_setting: true, .. }) => following_setting.push(index),
            Ok(Written { is_stored: true, .. }) => {}
            _ => unstored.push(index),
        }
        match written {
            Ok(written) => reply.integer(written.time),
            Err(error) => reply.error(error),
        }
    }
    ctx.count_changes(triples.len() - unstored.len());
    triples.iter().for_each(|[key, ..]| ctx.changed_elements(key, Events::MODULE, "ts.add", 0));

    let uses_clock = triples.iter().any(|[_, time, _]| *time == NOW);
    let is_repeatable = !uses_clock && unstored.is_empty() && following_setting.is_empty();
    if unstored.len() < triples.len() && !is_repeatable {
        let (mut now, option) = (itoa::Buffer::new(), setting_as_option(ctx));
        let now = now.format(if uses_clock { ctx.now() } else { 0 }).as_bytes();
        ctx.log_as(|log| {
            let stored = (0..).zip(triples).filter(|(at, _)| unstored.binary_search(at).is_err());
            let pinned = stored.map(|(at, &[key, time, value])| {
                (at, [key, if time == NOW { now } else { time }, value])
            });
            if following_setting.is_empty() {
                return log.joined(&args[..1], &Vec::from_iter(pinned.flat_map(|(_, it)| it)));
            }
            // Only TS.ADD takes a policy.
            for (at, [key, time, value]) in pinned {
                match following_setting.binary_search(&at) {
                    Ok(_) => log.joined(&[b"TS.ADD", key, time, value], &option),
                    Err(_) => log.command(&[args[0], key, time, value]),
                }
            }
        });
    }
    Ok(())
}

/// The option of TS.ADD that has the effect of `ts-duplicate-policy`.
fn setting_as_option(ctx: &Context) -> [&'static [u8]; 2] {
    [b"ON_DUPLICATE", ctx.settings().ts_duplicate_policy.name().as_bytes()]
}

/// `command` is also the name of the event.
pub(super) fn increment(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
    sign: f64,
    command: &'static str,
) -> Outcome {
    let (key, words) = (args[1], WriteWords::new(ctx, command, args, 3));
    let series = ctx.peek_value::<Series>(key).map_err(|_| WRONG_TYPE)?;
    let (is_new, last) = (series.is_none(), series.and_then(|series| series.history.last()));
    let amount = float(args[2]).map_err(|_| refusal("invalid increase/decrease value"))?;
    let timestamp =
        words.options().after("TIMESTAMP").map_or(NOW, |it| it.first().copied().unwrap_or(b""));
    let time = time(ctx, timestamp)?;
    let base = match last {
        Some(last) if last.time > time => {
            return Err(Error::new(
                "TSDB: timestamp must be equal to or higher than the maximum existing timestamp",
            ));
        }
        Some(last) if !last.is_number() => {
            return Err(refusal("cannot increment/decrement NaN value"));
        }
        last => last.map_or(0.0, |last| last.value),
    };
    if is_new {
        creation::create_for_write(ctx, key, &words)?;
    }
    let sample = Sample { time, value: base + sign * amount };
    let written =
        store(ctx, key, sample, || Ok(Some(DuplicatePolicy::Last)))?.ok_or(NOT_A_SERIES)?;
    ctx.changed_elements(key, Events::GENERIC, command, written.is_stored.into());
    if written.is_stored && (is_new || timestamp == NOW) {
        let options = if is_new && !creation::is_spelled_out(key) { &args[3..] } else { &[] };
        ctx.log_as(|log| {
            let mut digits = itoa::Buffer::new();
            let time = digits.format(time).as_bytes();
            log.joined(&[args[0], key, args[2], b"TIMESTAMP", time], options);
        });
    }
    reply.integer(written.time);
    Ok(())
}

pub(super) fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut span) = (args[1], arguments::span(args[2], args[3])?);
    let series = existing(ctx, key)?;
    compaction::live_rules(ctx, key, series)
        .try_for_each(|rule| series.check_removal(span, rule))?;
    if legacy::is_loading(ctx) {
        span = legacy::prepare_removal(&mut existing_mut(ctx, key)?.history, span);
    }
    // Even with no sample to remove, the rules sum up some buckets anew.
    let (count, edits) = existing_mut(ctx, key)?.remove(span);
    compaction::deliver(ctx, key, edits);
    ctx.value_changed(key, "ts.del");
    reply.count(count);
    Ok(())
}

/// Adds a sample to a series and its compactions. `None` if the key does not exist. `policy` may
/// overrule the series' own.
#[inline]
fn store(
    ctx: &mut Context,
    key: &[u8],
    sample: Sample,
    policy: impl FnOnce() -> Outcome<Option<DuplicatePolicy>>,
) -> Outcome<Option<Written>> {
    let (default, is_legacy) = (ctx.settings().ts_duplicate_policy, legacy::is_loading(ctx));
    let Some(series) = ctx.value_mut::<Series>(key).map_err(|_| NOT_A_SERIES)? else {
        return Ok(None);
    };
    let chosen = policy()?.or(series.duplicates);
    let follows_setting =
        chosen.is_none() && series.consults_policy(sample) && creation::is_spelled_out(key);
    let policy = chosen.unwrap_or(default);
    let added = match is_legacy {
        true => legacy::adding(series, |series| series.add(sample, policy)),
        false => series.add(sample, policy),
    };
    Ok(Some(match added? {
        Added::Ignored(time) => Written { time, is_stored: false, follows_setting: false },
        Added::Stored(edits) => {
            if !edits.is_empty() {
                compaction::deliver(ctx, key, edits);
            }
            Written { time: sample.time, is_stored: true, follows_setting }
        }
    }))
}

#[inline]
fn sample(ctx: &Context, timestamp: &[u8], word: &[u8]) -> Outcome<Sample> {
    let value =
        parse_value(word).or_else(|| legacy::parse_value(word).filter(|_| legacy::is_loading(ctx)));
    let value = value.ok_or_else(|| refusal("invalid value"))?;
    Ok(Sample { time: time(ctx, timestamp)?, value })
}

#[inline]
fn time(ctx: &Context, word: &[u8]) -> Outcome<Time> {
    match parse_integer(word) {
        Some(time @ 0..) => Ok(time),
        Some(_) => Err(refusal("invalid timestamp, must be a nonnegative integer")),
        None if word == NOW => Ok(ctx.now().cast_signed()),
        None => Err(refusal("invalid timestamp")),
    }
}
