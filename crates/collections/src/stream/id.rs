//! Entry IDs.

/// An entry's place in its stream: a time, and a sequence number within that millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub ms: u64,
    pub seq: u64,
}

impl Id {
    pub const MIN: Id = Id::new(0, 0);
    pub const MAX: Id = Id::new(u64::MAX, u64::MAX);

    pub const fn new(ms: u64, seq: u64) -> Id {
        Id { ms, seq }
    }

    /// The smallest ID above this one.
    pub fn successor(self) -> Option<Id> {
        self.ordinal().checked_add(1).map(Id::from_ordinal)
    }

    /// The greatest ID below this one.
    pub fn predecessor(self) -> Option<Id> {
        self.ordinal().checked_sub(1).map(Id::from_ordinal)
    }

    pub(super) fn ordinal(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }

    pub(super) fn from_ordinal(ordinal: u128) -> Id {
        Id::new((ordinal >> 64) as u64, ordinal as u64)
    }
}
