//! Reaching a hash, with its expired fields out of the way.
//!
//! A command that finds fields due first removes the due fields that it needs, and a bounded number
//! of others. That is a write of its own, as if background expiry had just run, so handlers never
//! meet an expired field that they asked for. A hash with nothing due costs one lookup. Where
//! nothing may be removed, as on a replica, a read is given a copy of what it needs.

use std::borrow::Cow;

use slotwise_collections::{Field, Map, MapLimits};
use slotwise_config::Events;

use crate::keyspace::Item;
use crate::{Args, Context, Outcome};

/// Steps of the search for expired fields ahead of a command: enough to clear any hash of a few hundred fields.
const COMMAND_BUDGET: usize = 1024;

/// The fields that a command is about to use.
#[derive(Clone, Copy)]
pub enum Needs<'a> {
    Names(Args<'a>),
    Pairs(&'a [[&'a [u8]; 2]]),
    /// This many different fields, picked at random.
    Any(usize),
    All,
}

impl Needs<'_> {
    /// For commands that skip expired fields themselves.
    pub const NOTHING: Self = Self::Names(&[]);
}

/// Like a key, a field still exists during the millisecond of its expiry.
#[inline]
pub fn is_expired(field: Field, now: u64) -> bool {
    field.expiry.is_some_and(|expiry| expiry < now)
}

#[inline]
fn may_hold_expired(map: &Map, now: u64) -> bool {
    map.earliest_expiry().is_some_and(|expiry| expiry < now)
}

#[inline]
fn has_deadline(map: &Map) -> bool {
    map.earliest_expiry().is_some()
}

/// Looks a key up for a write that will check its type before its other arguments.
pub fn peek<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<Option<&'c Map>> {
    ctx.peek(key).map(Item::get).transpose()
}

/// Calls `read` with the hash at `key`, which is empty if the key is missing.
#[inline]
pub fn reading<T>(
    ctx: &mut Context,
    key: &[u8],
    needs: Needs,
    read: impl FnOnce(&Map) -> T,
) -> Outcome<T> {
    let mut map = ctx.get::<Map>(key)?;
    let is_stale = |map: &&Map| map.earliest_expiry().is_some_and(|at| at < ctx.expiry_clock());
    if let Some(stale) = map.filter(is_stale) {
        if !ctx.removes_expired() {
            return Ok(read(&without_expired(ctx, stale, needs)));
        }
        remove_expired(ctx, key, needs, &mut { COMMAND_BUDGET });
        map = peek(ctx, key)?;
    }
    Ok(read(map.unwrap_or(&Map::default())))
}

/// Calls `edit` with the hash at `key`, if there is one.
#[inline]
pub fn editing<T>(
    ctx: &mut Context,
    key: &[u8],
    needs: Needs,
    edit: impl FnOnce(&mut Map) -> T,
) -> Outcome<Option<T>> {
    let now = ctx.expiry_clock_bound();
    let mut map = ctx.get_mut::<Map>(key)?;
    if map.as_ref().is_some_and(|map| may_hold_expired(map, now)) {
        remove_expired(ctx, key, needs, &mut { COMMAND_BUDGET });
        map = ctx.get_mut(key)?;
    }
    let Some(map) = map else { return Ok(None) };
    let (had, result, has) = (has_deadline(map), edit(map), has_deadline(map));
    ctx.recount_subexpiry(key, had, has);
    Ok(Some(result))
}

/// Calls `write` with the hash at `key`, creating it if need be.
#[inline]
pub fn writing<T>(
    ctx: &mut Context,
    key: &[u8],
    needs: Needs,
    write: impl FnOnce(&mut Map) -> T,
) -> Outcome<T> {
    let now = ctx.expiry_clock_bound();
    let mut map = ctx.get_or_insert_with(key, Map::default)?;
    if may_hold_expired(map, now) {
        remove_expired(ctx, key, needs, &mut { COMMAND_BUDGET });
        map = ctx.get_or_insert_with(key, Map::default)?;
    }
    let (had, result, has) = (has_deadline(map), write(map), has_deadline(map));
    ctx.recount_subexpiry(key, had, has);
    Ok(result)
}

/// Reports a write to the fields with these `names`, as `count` changes, and deletes the hash if
/// that left it `empty`.
#[inline]
pub fn changed(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    names: impl IntoIterator<Item: AsRef<[u8]>>,
    count: usize,
    empty: bool,
) {
    ctx.changed_subkeys(key, Events::HASH, event, names, count);
    if empty {
        ctx.delete_emptied(key);
    }
}

/// Whether the log or a notification will need the names of the fields that change.
#[inline]
pub fn needs_names(ctx: &Context) -> bool {
    ctx.logs_writes() || ctx.notifies_subkeys(Events::HASH)
}

pub(crate) fn expire_in_background(ctx: &mut Context, key: &[u8], budget: &mut usize) {
    remove_expired(ctx, key, Needs::NOTHING, budget);
}

/// What a read would see if the expired fields that it needs could be removed.
#[cold]
fn without_expired<'m>(ctx: &Context, map: &'m Map, needs: Needs) -> Cow<'m, Map> {
    let (now, mut live) = (ctx.expiry_clock(), Map::default());
    let keep = |field: Field| {
        if !is_expired(field, now) {
            live.insert(field, MapLimits { fields: 0, bytes: 0 });
        }
    };
    match needs {
        Needs::Names([]) => return Cow::Borrowed(map),
        Needs::Names(names) => names.iter().filter_map(|name| map.get(name)).for_each(keep),
        Needs::Pairs(pairs) => pairs.iter().filter_map(|[name, _]| map.get(name)).for_each(keep),
        Needs::Any(count) => {
            let sample = map.sample(count, &mut ctx.rng());
            if sample.iter().any(|&field| is_expired(field, now)) {
                return without_expired(ctx, map, Needs::All);
            }
            sample.into_iter().for_each(keep);
        }
        Needs::All => {
            live = map.clone();
            live.remove_due(now - 1, &mut { usize::MAX }, |_| {});
        }
    }
    Cow::Owned(live)
}

#[cold]
fn remove_expired(ctx: &mut Context, key: &[u8], needs: Needs, budget: &mut usize) {
    let (now, gathers) = (ctx.expiry_clock(), needs_names(ctx));
    let Ok(Some(map)) = ctx.get_mut::<Map>(key) else {
        return;
    };
    let (before, had) = (map.len(), has_deadline(map));
    let mut gone = Vec::new();
    let mut note = |name: &[u8]| gone.extend(gathers.then(|| name.to_vec()));

    let mut remove_if_expired = |name: &[u8]| {
        if map.get(name).is_some_and(|field| is_expired(field, now)) {
            map.remove(name);
            note(name);
        }
    };
    match needs {
        Needs::Names(names) => names.iter().for_each(|name| remove_if_expired(name)),
        Needs::Pairs(pairs) => pairs.iter().for_each(|[name, _]| remove_if_expired(name)),
        Needs::Any(_) | Needs::All => *budget = usize::MAX,
    }
    map.remove_due(now - 1, budget, note);

    let (left, has) = (map.len(), has_deadline(map));
    ctx.recount_subexpiry(key, had, has);
    if left < before {
        ctx.count_expired_subkeys(key, before - left);
        ctx.as_expiry(|ctx| {
            changed(ctx, key, "hexpired", &gone, 1, left == 0);
            ctx.log_as(|log| gone.iter().for_each(|name| log.command(&[b"HDEL", key, name])));
        });
    }
}
