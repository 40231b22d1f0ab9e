//! Searches that are made ahead of their commands, in lockstep.
//!
//! A search of a large set is a chain of cache misses: the index, the member's record, each level of
//! the skip list, the members of a range. Several searches take each link together, so that the
//! misses overlap. Each leaves a [`Hint`], which spares its command the search.

#[cfg(test)]
mod tests;

use super::arena::Handle;
use super::index::Hash;
use super::indexed::{Indexed, READ_AHEAD};
use super::skip_list::{Descent, Entry, Goal, Reads, Route};
use super::{Cut, Direction, Form, SortedSet};
use crate::{Backlog, Probe};

/// A smaller set takes under 10 MB. While it is in use, its misses cost less than searching ahead does.
const MIN_LEN: usize = if cfg!(test) { 1 } else { 200_000 };

/// What a command is going to look for.
#[derive(Clone, Copy)]
pub enum Search<'a> {
    Member(&'a [u8], Purpose),
    /// Two cuts, the lower first, and `count` members from one towards the other.
    Scores {
        cuts: [Cut; 2],
        direction: Direction,
        count: usize,
    },
}

/// What a command is going to do with a member.
#[derive(Clone, Copy)]
pub enum Purpose {
    Rank,
    Remove,
    SetScore(f64),
    AddToScore(f64),
}

/// Where a [`Search`] ended. A set checks a hint before use, so a stale or foreign one only costs time.
#[derive(Clone, Copy)]
pub struct Hint {
    pub(super) handle: Handle,
    /// To a member's old and new place, or to a range's lower and upper bound.
    pub(super) routes: [Route; 2],
}

impl Hint {
    pub const NONE: Self = Self { handle: Handle::NONE, routes: [Route::NONE; 2] };
}

/// A search that waits in a [`Probe`] for its companions.
pub(crate) struct Pending<'a> {
    set: &'a Indexed,
    search: Search<'a>,
    /// The [`Probe::lookup`] that asked for it.
    lookup: usize,
    hash: Hash,
    handle: Handle,
    /// Which of the hint's routes have a descent.
    descends: [bool; 2],
}

impl SortedSet {
    /// Leaves the probe the search that `search` gives, if any. False if the set is too small for that to pay.
    #[inline]
    pub fn search_ahead<'a>(
        &'a self,
        probe: &mut Probe<'a>,
        search: impl FnOnce() -> Option<Search<'a>>,
    ) -> bool {
        match &self.0 {
            Form::Indexed(set) if set.len() >= MIN_LEN => {
                let (lookup, hash, handle) = (probe.lookup, Hash::MIN, Handle::NONE);
                if let Some(search) = search() {
                    probe.defer(Pending {
                        set,
                        search,
                        lookup,
                        hash,
                        handle,
                        descends: [false; 2],
                    });
                }
                true
            }
            _ => false,
        }
    }
}

/// Makes the searches, and shows `found` each one's lookup and hint.
pub(crate) fn run_searches(
    searches: &mut [Pending],
    backlog: &mut Backlog,
    mut found: impl FnMut(usize, Hint),
) {
    find_members(searches);
    let mut descents = Vec::with_capacity(2 * searches.len());
    for pending in searches.iter_mut() {
        pending.begin_descents(&mut descents);
    }
    Descent::finish_all(&mut descents);
    let mut descents = descents.iter();
    for &mut Pending { lookup, handle, descends, .. } in searches {
        let mut route = |side: usize| {
            let descent = descends[side].then(|| descents.next())??;
            descent.load_later(lookup, backlog);
            Some(descent.route())
        };
        let routes = [route(0).unwrap_or(Route::NONE), route(1).unwrap_or(Route::NONE)];
        found(lookup, Hint { handle, routes });
    }
}

/// Gives each search for a member the handle that is stored under its hash, and starts loading the record.
fn find_members(searches: &mut [Pending]) {
    let is_for_member = |pending: &&mut Pending| matches!(pending.search, Search::Member(..));
    for pending in searches.iter_mut() {
        if let Search::Member(member, _) = pending.search {
            pending.hash = pending.set.hash(member);
            pending.set.index.prefetch_segment(pending.hash);
        }
    }
    searches.iter_mut().filter(is_for_member).for_each(|it| it.set.index.prefetch(it.hash));
    for pending in searches.iter_mut().filter(is_for_member) {
        let (index, hash) = (&pending.set.index, pending.hash);
        pending.handle = match index.window(hash).glance(hash) {
            (Handle::NONE, false) => index.find(hash, Some).unwrap_or(Handle::NONE),
            (handle, _) => handle,
        };
    }
    for pending in searches.iter().filter(|pending| pending.handle != Handle::NONE) {
        pending.set.arena.prefetch(pending.handle);
    }
}

impl<'a> Pending<'a> {
    #[inline]
    fn begin_descents(&mut self, descents: &mut Vec<Descent<'a>>) {
        let (Indexed { order, arena, .. }, handle) = (self.set, self.handle);
        let mut begin = |side: usize, goal, reads| {
            self.descends[side] = true;
            descents.push(Descent::new(order, arena, goal, reads));
        };
        match self.search {
            Search::Member(_, purpose) => {
                let old = (handle != Handle::NONE).then(|| arena.get(handle).1);
                if let Some(score) = old {
                    let is_read = matches!(purpose, Purpose::Rank);
                    let reads = if is_read { Reads::Handles } else { Reads::Run };
                    begin(0, Goal::Entry(Entry { score, handle }), reads);
                }
                let score = match purpose {
                    Purpose::Rank | Purpose::Remove => return,
                    Purpose::SetScore(score) => score,
                    Purpose::AddToScore(increment) => old.unwrap_or(0.0) + increment,
                };
                let goal = old.map_or(Goal::Score(score), |_| Goal::Entry(Entry { score, handle }));
                begin(1, goal, Reads::Run);
            }
            Search::Scores { cuts, direction, count } => {
                for (side, cut) in cuts.into_iter().enumerate() {
                    // Either end of a set needs no search, and is in the cache if it is used much.
                    if let Some(bound) = cut.0.filter(|bound| bound.is_finite()) {
                        let is_start = count > 0 && side == usize::from(direction.is_descending());
                        let members = Reads::Members(direction, count.min(READ_AHEAD) as u8);
                        begin(
                            side,
                            Goal::Score(bound),
                            if is_start { members } else { Reads::Run },
                        );
                    }
                }
            }
        }
    }
}
