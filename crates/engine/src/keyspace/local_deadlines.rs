//! The deadlines that a writable replica's own clients have set. The primary sends no DEL for them,
//! so the replica meets these deadlines, and no others, by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::HashMap;

use super::{Item, Value};

/// What a deadline belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Expiring {
    Key,
    /// Parts of a value, such as a hash's fields. The deadline is that of the earliest part.
    Parts,
}

impl Expiring {
    pub(crate) fn deadline_in(self, item: &Item) -> Option<u64> {
        match self {
            Self::Key => item.expiry(),
            Self::Parts => item.value().and_then(Value::deadline).map(|(at, _)| at),
        }
    }
}

type Subject = (Arc<[u8]>, Expiring);

#[derive(Default)]
pub(crate) struct LocalDeadlines {
    deadlines: HashMap<Subject, u64>,
    queue: BTreeSet<(u64, Subject)>,
}

impl LocalDeadlines {
    pub(super) fn set(&mut self, key: &[u8], what: Expiring, deadline: Option<u64>) {
        let subject = (Arc::from(key), what);
        if let Some(old) = self.deadlines.remove(&subject) {
            self.queue.remove(&(old, subject.clone()));
        }
        if let Some(deadline) = deadline {
            self.deadlines.insert(subject.clone(), deadline);
            self.queue.insert((deadline, subject));
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.deadlines.len()
    }

    /// Takes out a deadline that is before `now`.
    pub(crate) fn pop_due(&mut self, now: u64) -> Option<(u64, Subject)> {
        self.queue.first().filter(|(deadline, _)| *deadline < now)?;
        self.queue.pop_first().inspect(|(_, subject)| _ = self.deadlines.remove(subject))
    }
}
