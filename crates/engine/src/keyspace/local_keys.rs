//! The keys that a writable replica's own clients have written. The primary sends no DEL for them,
//! so the replica expires these keys, and no others, by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::HashMap;

/// Each key has a time at which to look at it: its deadline, or `None` if it has just been written.
#[derive(Default)]
pub(crate) struct LocalKeys {
    deadlines: HashMap<Arc<[u8]>, Option<u64>>,
    queue: BTreeSet<(Option<u64>, Arc<[u8]>)>,
}

impl LocalKeys {
    pub(crate) fn insert(&mut self, key: Arc<[u8]>, deadline: Option<u64>) {
        if let Some(old) = self.deadlines.insert(Arc::clone(&key), deadline) {
            self.queue.remove(&(old, Arc::clone(&key)));
        }
        self.queue.insert((deadline, key));
    }

    /// Takes out a key that has just been written, or whose deadline is before `now`.
    pub(crate) fn pop_due(&mut self, now: u64) -> Option<(Option<u64>, Arc<[u8]>)> {
        self.queue.first().filter(|(deadline, _)| *deadline < Some(now))?;
        let (deadline, key) = self.queue.pop_first()?;
        self.deadlines.remove(&key);
        Some((deadline, key))
    }
}
