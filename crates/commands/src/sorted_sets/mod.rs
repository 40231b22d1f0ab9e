//! Sorted sets.
//!
//! - `add`, `members`: writing and reading members by name.
//! - `bounds`, `ranges`: every kind of range becomes a range of ranks, to be counted, read, stored
//!   or removed.
//! - `pop`: taking from either end, at once or after a wait.
//! - `algebra`, `inputs`: union, intersection and difference.
//! - `sample`: random members, and scans.
//! - `prefetch`: loading what a command will need.

mod add;
mod algebra;
mod bounds;
mod effort;
mod inputs;
mod members;
mod pop;
pub(crate) mod prefetch;
mod ranges;
mod sample;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use add::{Conditions, add};
use slotwise_collections::sorted_set::SortedSet;
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::types::sorted_set::{TYPE_NAME, pack_limits};
use slotwise_engine::{Acl, Context, Family, Outcome};
use slotwise_resp::Reply;

pub(crate) static FAMILY: Family = Family::new("sorted-set", Acl::SORTEDSET, table::COMMANDS);

/// Puts a command's result in place of whatever `key` held, and replies with its size.
pub(crate) fn store(ctx: &mut Context, key: &[u8], set: SortedSet, event: &str, reply: &mut Reply) {
    reply.count(set.len());
    if set.is_empty() {
        ctx.delete(key);
    } else {
        ctx.entry(key).set(Item::object(key, set, None));
        ctx.changed(key, Events::SORTED_SET, event);
    }
}

/// Shows `choose` the set at `key`, and removes the ranks that it returns. Gives their number, or
/// `None` if there is no such key.
#[inline]
fn remove_ranks(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    choose: impl FnOnce(&SortedSet) -> Range<usize>,
) -> Outcome<Option<usize>> {
    let Some(set) = ctx.get_mut::<SortedSet>(key)? else {
        return Ok(None);
    };
    let ranks = choose(set);
    let removed = ranks.len();
    if removed > 0 {
        // A set that loses everything is dropped whole, which can be left to another thread.
        let emptied = removed == set.len();
        if !emptied {
            set.remove_range(ranks);
        }
        ctx.shrank(key, Events::SORTED_SET, event, removed, emptied);
    }
    Ok(Some(removed))
}

/// How a reply lists members.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Members,
    /// Each member followed by its score.
    Flat,
    /// An array of member and score for each.
    Pairs,
}

impl Listing {
    /// What WITHSCORES, or its absence, asks for.
    fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Members,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }

    #[inline]
    fn write<'m>(self, entries: impl ExactSizeIterator<Item = (&'m [u8], f64)>, reply: &mut Reply) {
        reply.array(entries.len() * self.width());
        entries.for_each(|entry| self.write_entry(entry, reply));
    }

    /// The items that each member adds to the reply's array.
    fn width(self) -> usize {
        if self == Self::Flat { 2 } else { 1 }
    }

    #[inline]
    fn write_entry(self, (member, score): (&[u8], f64), reply: &mut Reply) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(member);
        if self != Self::Members {
            reply.double(score);
        }
    }
}

fn write_score(score: Option<f64>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}
