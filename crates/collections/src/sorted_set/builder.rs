//! Building a sorted set from all its members, as loading does.

use super::{Full, PackLimits, SortedSet, sort};
use crate::batch::{Gathered, Repeated};

#[derive(Debug, PartialEq, Eq)]
pub enum BuildError {
    Repeated,
    Full,
}

/// Gathers the first members and builds the set of them in one go. Later ones are inserted.
pub struct SortedSetBuilder {
    limits: PackLimits,
    /// Empty while members are being gathered.
    set: SortedSet,
    gathered: Option<Gathered<f64>>,
}

impl SortedSetBuilder {
    /// The number of `members` may be wrong.
    pub fn new(members: usize, limits: PackLimits) -> Self {
        Self { limits, set: SortedSet::default(), gathered: Some(Gathered::new(members)) }
    }

    /// A member that comes twice may be noticed only later.
    #[inline]
    pub fn add(&mut self, member: &[u8], score: f64) -> Result<(), BuildError> {
        if self.gathered.as_mut().is_some_and(|gathered| gathered.push(member, score)) {
            return Ok(());
        }
        self.build()?;
        let before = self.set.len();
        self.set.update(member, self.limits, |_| Some(score)).map_err(|Full| BuildError::Full)?;
        (self.set.len() > before).then_some(()).ok_or(BuildError::Repeated)
    }

    pub fn finish(mut self) -> Result<SortedSet, BuildError> {
        self.build().map(|()| self.set)
    }

    fn build(&mut self) -> Result<(), BuildError> {
        if let Some(gathered) = self.gathered.take() {
            let entries = sort(gathered.distinct().map_err(|Repeated| BuildError::Repeated)?);
            self.set = SortedSet::from_sorted(&entries, self.limits).or(Err(BuildError::Full))?;
        }
        Ok(())
    }
}
