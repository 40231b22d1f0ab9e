//! Recognising an entry that its producer sends twice.
//!
//! A producer labels each entry with a token (Redis's "idempotent ID"). A token is forgotten when
//! its entry's ID is older than the window's duration, or when its producer has too many newer ones.
//!
//! Forgetting is never logged. A primary does it in the background, and every server does it when it
//! uses a stream's tokens, so that none outlasts its window on a replica or after a restart.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use ahash::HashMap;
use slotwise_collections::stream::Id;

use super::Stream;
use crate::Context;
use crate::keyspace::Value;

/// The milliseconds for which a new producer's tokens are kept, however old their entries are.
const GRACE: u64 = 1000;
/// The budget of the expiry that each new token pays for.
const EXPIRY_PER_TOKEN: usize = 4;

/// For how many seconds tokens are kept, and how many for each producer.
#[derive(Clone, Copy, PartialEq)]
pub struct Window {
    pub seconds: u32,
    pub size: u32,
}

impl Window {
    pub const MAX: Window = Window { seconds: 86_400, size: 10_000 };

    pub(crate) fn deadline(self, id: Id) -> u64 {
        id.ms.saturating_add(u64::from(self.seconds) * 1000)
    }
}

#[derive(Clone, Default)]
pub struct Tokens {
    producers: HashMap<Arc<[u8]>, Producer>,
    /// Each producer once, under a time before which none of its tokens expires.
    schedule: BinaryHeap<Reverse<(u64, Arc<[u8]>)>>,
    len: usize,
    /// How many tokens were added over the stream's whole life.
    pub added: u64,
    pub duplicates: u64,
}

#[derive(Clone, Default)]
struct Producer {
    ids: HashMap<Arc<[u8]>, Id>,
    oldest_first: VecDeque<Arc<[u8]>>,
    /// The end of the producer's [`GRACE`].
    kept_until: u64,
}

impl Producer {
    fn oldest(&self) -> Option<Id> {
        self.oldest_first.front().map(|token| self.ids[token])
    }

    fn forget_oldest(&mut self) {
        if let Some(token) = self.oldest_first.pop_front() {
            self.ids.remove(&token);
        }
    }
}

impl Tokens {
    /// Forgets every token, but keeps the counts of added and duplicate entries.
    pub fn forget_all(&mut self) {
        *self = Self { added: self.added, duplicates: self.duplicates, ..Self::default() };
    }

    pub fn count(&self) -> usize {
        self.len
    }

    pub(crate) fn memory_usage(&self, samples: usize) -> usize {
        // Each token has its reference counts, and a place in its producer's map and queue.
        const OVERHEAD: usize = size_of::<([usize; 2], [Arc<[u8]>; 2], Id)>();
        let tokens = self.producers.values().flat_map(|producer| &producer.oldest_first);
        size_of::<Self>()
            + self.producers.len() * size_of::<(Arc<[u8]>, Producer)>()
            + slotwise_collections::extrapolate(
                tokens.map(|token| OVERHEAD + token.len()),
                self.len,
                samples,
            )
    }

    pub fn producer_count(&self) -> usize {
        self.producers.len()
    }

    pub(crate) fn get(&self, producer: &[u8], token: &[u8]) -> Option<Id> {
        self.producers.get(producer)?.ids.get(token).copied()
    }

    /// The entry that a token still stands for.
    pub fn recall(
        &mut self,
        producer: &[u8],
        token: &[u8],
        window: Window,
        now: u64,
    ) -> Option<Id> {
        self.expire_of(producer, now, window);
        self.get(producer, token)
    }

    /// The producers in order of name, each with its tokens from the oldest on.
    pub(crate) fn by_producer(
        &self,
    ) -> impl Iterator<Item = (&[u8], impl ExactSizeIterator<Item = (&[u8], Id)>)> {
        let mut producers: Vec<_> = self.producers.iter().collect();
        producers.sort_unstable_by_key(|&(name, _)| name);
        producers.into_iter().map(|(name, producer)| {
            let tokens = producer.oldest_first.iter();
            (&**name, tokens.map(|token| (&**token, producer.ids[token])))
        })
    }

    /// Remembers a token. Replaying a log outruns expiry, and so meets tokens that are still known.
    pub(crate) fn insert(
        &mut self,
        producer: &[u8],
        token: &[u8],
        id: Id,
        window: Window,
        now: u64,
    ) {
        let producer = match self.producers.get_mut(producer) {
            Some(known) => known,
            None => {
                let name = Arc::<[u8]>::from(producer);
                let kept_until = now + GRACE;
                self.schedule.push(Reverse((window.deadline(id).max(kept_until), name.clone())));
                self.producers.entry(name).or_insert(Producer { kept_until, ..Producer::default() })
            }
        };
        // Tokens go oldest first, so all up to this token had expired when the token was used
        // again.
        while producer.ids.contains_key(token) {
            producer.forget_oldest();
            self.len -= 1;
        }
        if producer.ids.len() < window.size as usize {
            self.len += 1;
        } else {
            producer.forget_oldest();
        }
        let token = Arc::<[u8]>::from(token);
        producer.ids.insert(token.clone(), id);
        producer.oldest_first.push_back(token);
        self.added = self.added.wrapping_add(1);
    }

    /// When expiry may next have something to do.
    pub(crate) fn next_deadline(&self) -> Option<u64> {
        self.schedule.peek().map(|Reverse((deadline, _))| *deadline)
    }

    /// Forgets the tokens that are due, a whole producer's at a time, for one unit of `budget` each.
    fn expire(&mut self, now: u64, window: Window, budget: &mut usize) {
        while *budget > 0
            && self.next_deadline().is_some_and(|deadline| deadline <= now)
            && let Some(Reverse((_, name))) = self.schedule.pop()
        {
            *budget = budget.saturating_sub(1 + self.expire_of(&name, now, window));
            match self.producers.get(&name).and_then(Producer::oldest) {
                Some(id) => self.schedule.push(Reverse((window.deadline(id), name))),
                None => drop(self.producers.remove(&name)),
            }
        }
    }

    /// Forgets one producer's expired tokens, and counts them.
    fn expire_of(&mut self, producer: &[u8], now: u64, window: Window) -> usize {
        let Some(producer) = self.producers.get_mut(producer) else {
            return 0;
        };
        if now < producer.kept_until {
            return 0;
        }
        let mut expired = 0;
        while producer.oldest().is_some_and(|id| window.deadline(id) <= now) {
            producer.forget_oldest();
            expired += 1;
        }
        self.len -= expired;
        expired
    }
}

impl Stream {
    /// Remembers a command's token, and forgets a few that are due. `expiry_clock` is zero in a
    /// replay, where a token gets no [`GRACE`].
    pub fn remember(&mut self, producer: &[u8], token: &[u8], id: Id, now: u64, expiry_clock: u64) {
        let tokens = self.tokens.get_or_insert_default();
        tokens.expire(now, self.window, &mut { EXPIRY_PER_TOKEN });
        tokens.insert(producer, token, id, self.window, expiry_clock);
    }
}

/// Forgets all of a stream's tokens that are due, for a command that is about to count them.
pub fn expire_all_tokens(ctx: &mut Context, key: &[u8]) {
    let deadline = ctx.inspect(key).and_then(|item| item.get::<Stream>().ok()?.deadline());
    if deadline.is_some_and(|(at, _)| at <= ctx.now()) {
        ctx.untouched(|ctx| expire_tokens(ctx, key, &mut { usize::MAX }));
    }
}

pub(crate) fn expire_tokens(ctx: &mut Context, key: &[u8], budget: &mut usize) {
    let now = ctx.now();
    if let Ok(Some(Stream { tokens: Some(tokens), window, .. })) = ctx.get_mut(key) {
        tokens.expire(now, *window, budget);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_go_by_age_and_by_number() {
        let window = Window { seconds: 1, size: 2 };
        let mut tokens = Tokens::default();
        tokens.insert(b"p", b"1", Id::new(100, 0), window, 0);
        tokens.insert(b"q", b"1", Id::new(200, 0), window, 0);
        tokens.insert(b"p", b"2", Id::new(300, 0), window, 0);
        tokens.insert(b"p", b"3", Id::new(400, 0), window, 0);
        assert_eq!(tokens.get(b"p", b"1"), None);

        for (now, producers, len) in [(1199, 2, 3), (1200, 1, 2), (1300, 1, 1), (1400, 0, 0)] {
            tokens.expire(now, window, &mut { usize::MAX });
            assert_eq!((tokens.producer_count(), tokens.count()), (producers, len), "at {now}");
        }
        assert_eq!((tokens.added, tokens.next_deadline()), (4, None));
    }
}
