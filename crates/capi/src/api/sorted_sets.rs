//! Keys that hold sorted sets.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr;

use slotwise_engine::float;
use slotwise_resp::DoubleText;

use super::keys::{Key, Kind};
use super::strings::Str;
use crate::ffi::{Handle, Out, Status};

exports! {
    ZsetAdd = add,
    ZsetIncrby = increment,
    ZsetRem = remove,
    ZsetScore = score,
    ZsetFirstInScoreRange = first_by_score,
    ZsetLastInScoreRange = last_by_score,
    ZsetFirstInLexRange = first_by_name,
    ZsetLastInLexRange = last_by_name,
    ZsetRangeCurrentElement = current,
    ZsetRangeNext = next,
    ZsetRangePrev = previous,
    ZsetRangeEndReached = has_ended,
    ZsetRangeStop = stop,
}

const ONLY_EXISTING: c_int = 1;
const ONLY_NEW: c_int = 1 << 1;
const ADDED: c_int = 1 << 2;
const UPDATED: c_int = 1 << 3;
const SKIPPED: c_int = 1 << 4;
const ONLY_GREATER: c_int = 1 << 5;
const ONLY_LESS: c_int = 1 << 6;

/// A walk through some ranks.
pub(super) struct Cursor {
    ranks: Range<i64>,
    at: i64,
    has_ended: bool,
}

fn score_of(key: &Key, member: &[u8]) -> Option<f64> {
    float(key.call("ZSCORE", &[member])?.string()?).ok()
}

/// Sets a member's score. `flags` bring the conditions, and take back what happened. Gives the
/// score unless the update is skipped.
fn update(
    key: &Key,
    member: &Str,
    flags: Option<&mut c_int>,
    new_score: impl FnOnce(f64) -> f64,
) -> Result<Option<f64>, ()> {
    let key = key.writable_as(Kind::SortedSet).ok_or(())?;
    let mut unwanted = 0;
    let flags = flags.unwrap_or(&mut unwanted);
    let conditions = std::mem::take(flags);
    let old = score_of(key, &member.bytes());
    let new = Some(new_score(old.unwrap_or(0.0))).filter(|new| !new.is_nan()).ok_or(())?;
    let unmet = old.map_or(ONLY_EXISTING, |old| {
        ONLY_NEW
            | if new <= old { ONLY_GREATER } else { 0 }
            | if new >= old { ONLY_LESS } else { 0 }
    });
    if conditions & unmet != 0 {
        *flags = SKIPPED;
        return Ok(None);
    }
    key.call("ZADD", &[DoubleText::new(new).as_ref(), &member.bytes()]).ok_or(())?;
    *flags = old.map_or(ADDED, |old| if old == new { 0 } else { UPDATED });
    Ok(Some(new))
}

extern "C" fn add(
    key: Handle<Key>,
    score: f64,
    member: Handle<Str>,
    flags: Option<&mut c_int>,
) -> Status {
    Status::of(|| update(&key, &member, flags, |_| score).ok().map(drop))
}

extern "C" fn increment(
    key: Handle<Key>,
    amount: f64,
    member: Handle<Str>,
    flags: Option<&mut c_int>,
    score: Out<f64>,
) -> Status {
    Status::of(|| {
        if let Some(new) = update(&key, &member, flags, |old| old + amount).ok()? {
            score.set(new);
        }
        Some(())
    })
}

extern "C" fn remove(key: Handle<Key>, member: Handle<Str>, was_there: Out<c_int>) -> Status {
    Status::of(|| {
        let count = key.writable_as(Kind::SortedSet)?.integer("ZREM", &[&member.bytes()])?;
        was_there.set((count > 0).into());
        Some(())
    })
}

extern "C" fn score(key: Handle<Key>, member: Handle<Str>, score: Out<f64>) -> Status {
    Status::of(|| score_of(sorted_set(&key)?, &member.bytes()).map(|found| score.set(found)))
}

fn sorted_set(key: &Key) -> Option<&Key> {
    (key.kind() == Kind::SortedSet).then_some(key)
}

/// `count` is the command that counts between two bounds, and `top` the bound above all members.
fn start(key: &Key, count: &str, [min, max, top]: [&[u8]; 3], is_forward: bool) -> Status {
    Status::of(|| {
        let len = sorted_set(key)?.integer(count, &[min, max])?;
        let first = key.integer("ZCARD", &[])? - key.integer(count, &[min, top])?;
        let at = if is_forward { first } else { first + len - 1 };
        *key.cursor.lock() = Some(Cursor { ranks: first..first + len, at, has_ended: len == 0 });
        Some(())
    })
}

fn by_score(key: &Key, min: (f64, c_int), max: (f64, c_int), is_forward: bool) -> Status {
    let bound = |(score, is_open): (f64, c_int)| {
        [if is_open == 0 { &b""[..] } else { b"(" }, DoubleText::new(score).as_ref()].concat()
    };
    start(key, "ZCOUNT", [&bound(min), &bound(max), b"+inf"], is_forward)
}

extern "C" fn first_by_score(
    key: Handle<Key>,
    min: f64,
    max: f64,
    skips_min: c_int,
    skips_max: c_int,
) -> Status {
    by_score(&key, (min, skips_min), (max, skips_max), true)
}

extern "C" fn last_by_score(
    key: Handle<Key>,
    min: f64,
    max: f64,
    skips_min: c_int,
    skips_max: c_int,
) -> Status {
    by_score(&key, (min, skips_min), (max, skips_max), false)
}

extern "C" fn first_by_name(key: Handle<Key>, min: Handle<Str>, max: Handle<Str>) -> Status {
    start(&key, "ZLEXCOUNT", [&min.bytes(), &max.bytes(), b"+"], true)
}

extern "C" fn last_by_name(key: Handle<Key>, min: Handle<Str>, max: Handle<Str>) -> Status {
    start(&key, "ZLEXCOUNT", [&min.bytes(), &max.bytes(), b"+"], false)
}

extern "C" fn current(key: Handle<Key>, score: Out<f64>) -> *const Str {
    let find = || {
        let cursor = key.cursor.lock();
        let rank = cursor.as_ref().filter(|cursor| !cursor.ranks.is_empty())?.at.to_string();
        let reply = key.call("ZRANGE", &[rank.as_bytes(), rank.as_bytes(), b"WITHSCORES"])?;
        let [member, found] = reply.elements() else {
            return None;
        };
        score.set(float(found.string()?).ok()?);
        Some(key.give(member.string()))
    };
    find().unwrap_or(ptr::null())
}

/// At the end of the range the cursor stays on the last member.
fn step(key: &Key, by: i64) -> c_int {
    let has_moved = key.cursor.lock().as_mut().is_some_and(|cursor| {
        let can_move = cursor.ranks.contains(&(cursor.at + by));
        cursor.at += if can_move { by } else { 0 };
        cursor.has_ended |= !can_move;
        can_move
    });
    has_moved.into()
}

extern "C" fn next(key: Handle<Key>) -> c_int {
    step(&key, 1)
}

extern "C" fn previous(key: Handle<Key>) -> c_int {
    step(&key, -1)
}

extern "C" fn has_ended(key: Handle<Key>) -> c_int {
    key.cursor.lock().as_ref().is_none_or(|cursor| cursor.has_ended).into()
}

extern "C" fn stop(key: Handle<Key>) {
    *key.cursor.lock() = None;
}
