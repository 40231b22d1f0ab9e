//! Documents that a partition has, but that must not match for now.

use std::sync::Arc;

use super::Window;
use crate::meter::Meter;
use crate::store::Mask;
use crate::{Partition, Stopped};

/// Says by its key whether a document is left out.
pub type Exclusion = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

impl Partition {
    /// Holds for all searches until the next call. The documents still count in the statistics.
    pub fn exclude(&mut self, exclusion: Option<Exclusion>) {
        self.exclusion = exclusion;
    }

    #[inline]
    pub(super) fn drop_excluded(
        &self,
        window: Window,
        matches: &mut Mask,
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        let Some(is_excluded) = &self.exclusion else { return Ok(()) };
        let all = std::mem::replace(matches, Mask::EMPTY);
        matches.add_filtered(&all, |slot| !is_excluded(self.key(window.doc(slot))));
        meter.charge(16 * all.len())
    }
}
