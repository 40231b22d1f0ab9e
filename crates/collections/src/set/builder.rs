//! Building a set from all its members, as loading does.

use super::{Members, Set, SetLimits};
use crate::batch::{Gathered, Repeated};

/// Gathers the first members and builds the set of them in one go. Later ones are inserted.
pub struct SetBuilder {
    limits: SetLimits,
    /// Empty while members are being gathered.
    set: Set,
    gathered: Option<Gathered<()>>,
}

impl SetBuilder {
    /// The number of `members` may be wrong.
    pub fn new(members: usize, limits: SetLimits) -> Self {
        Self { limits, set: Set::default(), gathered: Some(Gathered::new(members)) }
    }

    /// A member that comes twice may be noticed only later.
    #[inline]
    pub fn add(&mut self, member: &[u8]) -> Result<(), Repeated> {
        if self.gathered.as_mut().is_some_and(|gathered| gathered.push(member, ())) {
            return Ok(());
        }
        self.build()?;
        self.set.insert(member, self.limits).then_some(()).ok_or(Repeated)
    }

    pub fn finish(mut self) -> Result<Set, Repeated> {
        self.build().map(|()| self.set)
    }

    fn build(&mut self) -> Result<(), Repeated> {
        if let Some(gathered) = self.gathered.take() {
            let entries = gathered.distinct()?;
            self.set = Members::of(entries.iter().map(|entry| entry.0)).into_set(self.limits);
        }
        Ok(())
    }
}
