//! Bounds on the time and the memory that an aggregation takes.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};

/// Is called about once for each millisecond of work, and may stop it.
pub type Pace<'a> = &'a mut dyn FnMut() -> ControlFlow<()>;

/// A unit of work is about one step for one row.
const WORK_PER_PACE: usize = 1024;
pub(crate) const BYTES_PER_WORK: usize = 64;

/// Shards tell each other of their memory in amounts of this size.
const GRAIN: isize = 1 << 20;

/// The memory that all the runs of a pipeline may hold between them.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    held: AtomicIsize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, held: AtomicIsize::new(0) }
    }
}

pub(crate) struct Meter<'a> {
    budget: &'a Budget,
    pace: Pace<'a>,
    work: usize,
    /// Bytes that the budget does not know of yet.
    held: isize,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(budget: &'a Budget, pace: Pace<'a>) -> Self {
        Self { budget, pace, work: 0, held: 0 }
    }

    #[inline]
    pub(crate) fn work(&mut self, units: usize) -> Result<()> {
        self.work += units;
        if self.work >= WORK_PER_PACE {
            self.work = 0;
            if (self.pace)().is_break() {
                return Err(Error::Stopped);
            }
        }
        Ok(())
    }

    /// Counts a unit of work that cannot be given up, such as a comparison in a sort.
    #[inline]
    pub(crate) fn tick(&mut self) {
        _ = self.work(1);
    }

    pub(crate) fn hold(&mut self, bytes: usize) -> Result<()> {
        self.held += bytes as isize;
        if self.held >= GRAIN {
            let more = std::mem::take(&mut self.held);
            let all = self.budget.held.fetch_add(more, Relaxed) + more;
            if all.max(0) as usize > self.budget.limit {
                let megabytes = self.budget.limit >> 20;
                return Err(Error::limit(format_args!(
                    "The aggregation needs more than {megabytes} MB of memory"
                )));
            }
        }
        self.work(bytes / BYTES_PER_WORK)
    }

    pub(crate) fn release(&mut self, bytes: usize) {
        self.held -= bytes as isize;
        if self.held <= -GRAIN {
            self.budget.held.fetch_add(std::mem::take(&mut self.held), Relaxed);
        }
    }
}
