//! Counts a search's work, so that it pauses and times out on time.

use crate::{Pace, Stopped};

/// A unit of work is a few nanoseconds: reading a posting, say.
const WORK_BETWEEN_CALLS: usize = 32 * 1024;

pub struct Meter<'a> {
    pace: Pace<'a>,
    work: usize,
}

impl<'a> Meter<'a> {
    pub fn new(pace: Pace<'a>) -> Self {
        Self { pace, work: 0 }
    }

    #[inline]
    pub fn charge(&mut self, work: usize) -> Result<(), Stopped> {
        self.work += work;
        if self.work < WORK_BETWEEN_CALLS {
            return Ok(());
        }
        self.work = 0;
        (self.pace)().continue_value().ok_or(Stopped)
    }

    /// For work that is counted elsewhere.
    pub(crate) fn pace(&mut self) -> Pace<'_> {
        self.pace
    }
}
