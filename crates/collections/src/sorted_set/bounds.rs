//! Where a range begins, and which way it goes.

use std::ops::Range;

/// The order in which to visit ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// Up to `count` of `ranks`, after skipping `offset` of them in this direction.
    #[inline]
    pub fn window(self, ranks: Range<usize>, offset: usize, count: usize) -> Range<usize> {
        let near = offset.min(ranks.len());
        let far = near + count.min(ranks.len() - near);
        match self {
            Self::Ascending => ranks.start + near..ranks.start + far,
            Self::Descending => ranks.end - far..ranks.end - near,
        }
    }

    #[inline]
    pub(super) fn is_descending(self) -> bool {
        self == Self::Descending
    }
}

/// A place between scores. It is known by the least score above it, if there is one.
#[derive(Clone, Copy)]
pub struct Cut(pub(super) Option<f64>);

impl Cut {
    #[inline]
    pub fn before(score: f64) -> Self {
        Self(Some(score))
    }

    #[inline]
    pub fn after(score: f64) -> Self {
        Self((score < f64::INFINITY).then(|| score.next_up()))
    }
}
