//! The limits on what a write adds to a document.

use slotwise_engine::{Error, Outcome};

use crate::value::{BYTES_PER_WEIGHT, Json, MAX_DEPTH};

/// What a write may add beyond the one copy that it was sent. `maxmemory` is checked only between
/// commands, and a large value times many matches would exhaust any machine within one.
const MAX_COPIED_WEIGHT: usize = (512 << 20) / BYTES_PER_WEIGHT;

/// Values that a write copies to each of its matches.
#[derive(Default)]
pub(super) struct Growth {
    depth: usize,
    weight: usize,
    /// The weight that the copies so far have added.
    added: usize,
}

impl Growth {
    pub(super) fn of(values: &[Json]) -> Self {
        Self {
            depth: values.iter().map(Json::depth).max().unwrap_or(0),
            weight: values.iter().map(Json::weight).sum(),
            added: 0,
        }
    }

    /// Goes on to other values of the same write. The copies so far still count, except the first
    /// copy.
    pub(super) fn turn_to(&mut self, values: &[Json]) {
        *self = Self { added: self.added.saturating_sub(self.weight), ..Self::of(values) };
    }

    /// Checks one more copy, which is to lie inside `level` containers.
    pub(super) fn admit(&mut self, level: usize) -> Outcome {
        if level + self.depth > MAX_DEPTH {
            return Err(Error::new("ERR recursion limit exceeded"));
        }
        if self.added > MAX_COPIED_WEIGHT {
            return Err(Error::new("ERR the copies of the value would take more than 512 MiB"));
        }
        self.added += self.weight;
        Ok(())
    }
}
