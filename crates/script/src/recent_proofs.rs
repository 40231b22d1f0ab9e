//! The verdicts on the latest new sources, so that each source is proven once.
//!
//! A call is routed by its proof, but the script becomes known only when the call runs, which may be
//! on another thread or never. So the verdict waits here, where no command can see it. Sources are
//! not kept, and a verdict that has been dropped is just proven again.

use std::mem;

use ahash::HashMap;
use parking_lot::Mutex;

use crate::digest::Digest;
use crate::scope::Scope;

/// At least this many verdicts are kept, and at most twice as many.
const CAPACITY: usize = 2048;

/// The newer verdicts, and the older ones.
#[derive(Default)]
pub(crate) struct RecentProofs(Mutex<[HashMap<Digest, Scope>; 2]>);

impl RecentProofs {
    pub(crate) fn get_or_prove(&self, digest: Digest, prove: impl FnOnce() -> Scope) -> Scope {
        if let Some(scope) = self.0.lock().iter().find_map(|verdicts| verdicts.get(&digest)) {
            return scope.clone();
        }
        let scope = prove();
        let [newer, older] = &mut *self.0.lock();
        if newer.len() == CAPACITY {
            *older = mem::take(newer);
        }
        newer.insert(digest, scope.clone());
        scope
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_sources_are_spared_a_second_proof() {
        let proofs = RecentProofs::default();
        let needs_proof = |source: usize| {
            let mut is_proven_now = false;
            proofs.get_or_prove(Digest::of(&source.to_le_bytes()), || {
                is_proven_now = true;
                Scope::Proven(Default::default())
            });
            is_proven_now
        };
        let count = 2 * CAPACITY + 1;
        assert!((0..count).all(needs_proof));
        assert!(!(count - CAPACITY..count).any(needs_proof));
        assert!(needs_proof(0));
    }
}
