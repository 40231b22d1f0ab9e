//! The values of `maxmemory-policy`.

use Criterion::{Chance, Expiry, Frequency, LastChange, LastUse};
use Policy::{AllKeys, NoEviction, Volatile};

use super::syntax::Choice;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    NoEviction,
    AllKeys(Criterion),
    /// Only keys with an expiry.
    Volatile(Criterion),
}

/// What victims are chosen by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    LastUse,
    LastChange,
    Frequency,
    Expiry,
    Chance,
}

pub(super) const POLICIES: Choice<Policy> = Choice(&[
    ("volatile-lru", Volatile(LastUse)),
    ("volatile-lfu", Volatile(Frequency)),
    ("volatile-random", Volatile(Chance)),
    ("volatile-ttl", Volatile(Expiry)),
    ("volatile-lrm", Volatile(LastChange)),
    ("allkeys-lru", AllKeys(LastUse)),
    ("allkeys-lfu", AllKeys(Frequency)),
    ("allkeys-random", AllKeys(Chance)),
    ("allkeys-lrm", AllKeys(LastChange)),
    ("noeviction", NoEviction),
]);

impl Policy {
    #[inline]
    pub fn criterion(self) -> Option<Criterion> {
        match self {
            NoEviction => None,
            AllKeys(criterion) | Volatile(criterion) => Some(criterion),
        }
    }

    pub fn name(self) -> String {
        super::Syntax::show(&POLICIES, &self)
    }
}

impl super::Settings {
    pub fn may_evict(&self) -> bool {
        self.maxmemory_policy != NoEviction
    }
}
