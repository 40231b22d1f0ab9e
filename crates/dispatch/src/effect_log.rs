//! The order of effects, which agrees with the order on every shard.
//!
//! A group whose effects have a consumer is *sequenced*: each inbox gives it that inbox's next
//! number. When its parts are back it submits an [`Entry`], which is released once it is next on all
//! its shards. So an entry waits only for entries that share a shard with it. The group's replies
//! are part of the entry: they leave after its writes are propagated, and in order with the messages
//! that subscribers get.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ahash::HashMap;
use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use crate::entry::Entry;
use crate::part::Number;

/// `S` is the sink, which is kept under the lock that orders releases.
pub(crate) struct EffectLog<S> {
    /// By shard, how many numbers have been released. They change only under the lock.
    released: Box<[CachePadded<AtomicU64>]>,
    /// The unreleased entries of groups that [publish](crate::part::Group::publishes).
    publishing: CachePadded<AtomicUsize>,
    state: CachePadded<Mutex<State<S>>>,
}

pub(crate) struct State<S> {
    /// The entries that have come before their turn, each by a number that it waits for.
    early: HashMap<Number, Submission>,
    sink: S,
}

/// The entry of a sequenced group, on its way through the log.
pub(crate) struct Submission {
    pub(crate) numbers: Vec<Number>,
    pub(crate) publishes: bool,
    pub(crate) entry: Entry,
}

impl<S> EffectLog<S> {
    pub(crate) fn new(shard_count: usize, sink: S) -> Self {
        Self {
            released: (0..shard_count).map(|_| CachePadded::default()).collect(),
            publishing: CachePadded::default(),
            state: Mutex::new(State { early: HashMap::default(), sink }).into(),
        }
    }

    /// Call this under the group's inbox locks.
    pub(crate) fn expect_publishing(&self) {
        self.publishing.fetch_add(1, Relaxed);
    }

    /// Whether a group that would get the number `next` must be sequenced even if it has no effects.
    /// Otherwise its reply could show a write before that write's message has been sent.
    #[inline]
    pub(crate) fn could_be_overtaken(&self, next: Number) -> bool {
        self.publishing.load(Acquire) > 0 && !self.is_next(next)
    }

    fn is_next(&self, Number { shard, count }: Number) -> bool {
        self.released[shard].load(Acquire) == count
    }

    /// No entry is released while the result lives.
    pub(crate) fn hold(&self) -> MutexGuard<'_, State<S>> {
        self.state.lock()
    }

    /// Empties `offered`. Every number that an inbox has given out must be submitted.
    pub(crate) fn submit(
        &self,
        offered: &mut Vec<Submission>,
        mut release: impl FnMut(&mut S, Entry),
    ) {
        let State { early, sink } = &mut *self.state.lock();
        offered.reverse();
        while let Some(submission) = offered.pop() {
            if let Some(&awaited) = submission.numbers.iter().find(|&&number| !self.is_next(number))
            {
                early.insert(awaited, submission);
                continue;
            }
            release(sink, submission.entry);
            for Number { shard, count } in submission.numbers {
                self.released[shard].store(count + 1, Release);
                offered.extend(early.remove(&Number { shard, count: count + 1 }));
            }
            if submission.publishes {
                self.publishing.fetch_sub(1, Release);
            }
        }
    }
}
