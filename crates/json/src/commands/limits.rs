//! The limits on what a write adds to a document.

use slotwise_engine::{Error, Outcome};

use crate::Origin;
use crate::value::{BYTES_PER_WEIGHT, Json};

/// What a write may add beyond the one copy that it was sent. `maxmemory` is checked only between
/// commands, and a large value times many matches would exhaust any machine within one.
const MAX_COPIED_WEIGHT: usize = (512 << 20) / BYTES_PER_WEIGHT;

pub(super) const TOO_DEEP: Error = Error::new("ERR recursion limit exceeded");

/// Counts the copies that one write makes of its values.
pub(super) struct Copies {
    weight_left: usize,
}

impl Copies {
    pub(super) fn new(origin: Origin) -> Self {
        Self { weight_left: if origin == Origin::Client { MAX_COPIED_WEIGHT } else { usize::MAX } }
    }

    /// Checks that `values` may go to so many matches.
    pub(super) fn admit(&mut self, values: &[Json], matches: usize) -> Outcome {
        if matches > 1 {
            let weight = values.iter().map(Json::weight).sum::<usize>().saturating_mul(matches - 1);
            let too_many = Error::new("ERR the copies of the value would take more than 512 MiB");
            self.weight_left = self.weight_left.checked_sub(weight).ok_or(too_many)?;
        }
        Ok(())
    }
}
