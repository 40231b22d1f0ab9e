//! Prefetching for commands that have yet to run.
//!
//! In an indexed set, a member is two cache misses away: its slot in the index, and its record. In a huge
//! set, a command that also needs the skip list has its whole [search](super::searches) made ahead.

use super::arena::Handle;
use super::index::Hash;
use super::{Form, SortedSet};
use crate::Probe;

impl SortedSet {
    /// Starts loading what any use of a small set reads.
    pub fn prefetch(&self) {
        if let Form::Packed(set) = &self.0 {
            set.prefetch();
        }
    }

    /// Takes the probe's stage of looking `members` up, and says whether another stage is needed.
    #[inline]
    pub fn prefetch_members<'m>(
        &self,
        members: impl Iterator<Item = &'m [u8]>,
        probe: &mut Probe,
    ) -> bool {
        let Form::Indexed(set) = &self.0 else {
            self.prefetch();
            return false;
        };
        let advance = |probe: &mut Probe, bits| {
            let hash = Hash::new(bits as u32).unwrap_or(Hash::MIN);
            let window = set.index.window(hash);
            let lines = match probe.stage {
                0 => window.lines(),
                _ => match window.glance(hash).0 {
                    Handle::NONE => return,
                    handle => set.arena.lines(handle),
                },
            };
            lines.into_iter().for_each(|line| probe.load(line));
        };
        probe.each_hash(members, |member| set.hash(member).get().into(), advance);
        true
    }
}
