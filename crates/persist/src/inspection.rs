//! What sets a check's loading apart from a start's: it goes on after a flaw, and forgets the values.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::{Context as _, Error, Result, anyhow};
use parking_lot::Mutex;
use slotwise_engine::Context;
use slotwise_engine::rdb::{BigRecord, Damage, Expired, Loaded};

/// How many kinds of flaw are listed for one file.
const MAX_KINDS: usize = 100;
/// How much of a key is quoted.
const MAX_QUOTED: usize = 64;

/// Why files are read.
#[derive(Clone)]
pub(crate) enum Intent {
    Serving,
    Checking(Arc<Inspection>),
}

impl Intent {
    pub(crate) fn inspection(&self) -> Option<&Arc<Inspection>> {
        match self {
            Self::Serving => None,
            Self::Checking(inspection) => Some(inspection),
        }
    }

    pub(crate) fn keeps_keys(&self) -> bool {
        self.inspection().is_none_or(|inspection| inspection.keeps_keys)
    }

    /// Meets a flaw that leaves the rest of the file readable. A start fails, and a check goes on.
    pub(crate) fn pass_over<E: Flaw>(&self, flaw: E) -> Result<(), E> {
        let Some(inspection) = self.inspection() else { return Err(flaw) };
        inspection.tally(flaw.reason(), || flaw.to_string());
        Ok(())
    }

    /// Ends the work on the file that `context` names. After a failure, a check goes on with `None`.
    pub(crate) fn conclude<T>(&self, outcome: Result<T>, context: String) -> Result<Option<T>> {
        let Some(inspection) = self.inspection() else { return outcome.map(Some).context(context) };
        let (value, failure) = match outcome {
            Ok(value) => (Some(value), None),
            Err(error) => (None, Some(error)),
        };
        let tallies = std::mem::take(&mut *inspection.tallies.lock());
        let problems = tallies.into_iter().map(Tally::into_error).chain(failure);
        inspection.problems.lock().extend(problems.map(|error| error.context(context.clone())));
        Ok(value)
    }
}

/// Something wrong at one place in a file.
pub(crate) trait Flaw: Display {
    /// What is wrong, without the place.
    fn reason(&self) -> &str;
}

impl Flaw for Damage {
    fn reason(&self) -> &str {
        &self.reason
    }
}

impl Flaw for crate::aof::Damage {
    fn reason(&self) -> &str {
        &self.reason
    }
}

/// The state of a check of one snapshot or one AOF.
pub(crate) struct Inspection {
    keeps_keys: bool,
    /// A digest of each key that was dropped, to find a key that occurs twice. With 96 bits, no
    /// two of a billion keys are likely to be mistaken for each other.
    seen: Mutex<HashSet<[u32; 3]>>,
    hasher: RandomState,
    /// The flaws of the file that is being read.
    tallies: Mutex<Vec<Tally>>,
    problems: Mutex<Vec<Error>>,
}

/// The flaws that have one reason.
struct Tally {
    reason: String,
    first: String,
    count: u64,
}

impl Tally {
    fn into_error(self) -> Error {
        match self.count - 1 {
            0 => anyhow!(self.first),
            more => anyhow!("{} (and {more} more like it)", self.first),
        }
    }
}

impl Inspection {
    pub(crate) fn new(keeps_keys: bool) -> Arc<Self> {
        Arc::new(Self {
            keeps_keys,
            seen: Mutex::default(),
            hasher: RandomState::new(),
            tallies: Mutex::default(),
            problems: Mutex::default(),
        })
    }

    pub(crate) fn take_problems(&self) -> Vec<Error> {
        std::mem::take(&mut self.problems.lock())
    }

    /// Loads or drops a key, or notes why a start would refuse it. Returns how many keys that makes.
    pub(crate) fn examine(
        &self,
        ctx: &mut Context,
        key: &[u8],
        record: Result<BigRecord, Damage>,
        expired: Expired,
    ) -> u64 {
        let loaded = record.and_then(|record| match self.keeps_keys {
            true => record.load(ctx, expired),
            false => record.discard(ctx, expired, |db, key| self.is_new(db, key)),
        });
        match loaded {
            Ok(Loaded { keys, .. }) => keys,
            Err(damage) => {
                self.tally(&damage.reason, || {
                    let key = key[..key.len().min(MAX_QUOTED)].escape_ascii().to_string();
                    format!("{damage}, in key \"{}\"", ctx.settings().loggable(&key))
                });
                0
            }
        }
    }

    fn is_new(&self, db: u16, key: &[u8]) -> bool {
        let digest = std::array::from_fn(|part| self.hasher.hash_one((part, db, key)) as u32);
        self.seen.lock().insert(digest)
    }

    fn tally(&self, reason: &str, describe: impl FnOnce() -> String) {
        let mut tallies = self.tallies.lock();
        if let Some(tally) = tallies.iter_mut().find(|tally| tally.reason == reason) {
            tally.count += 1;
        } else if let Some(others) = tallies.get_mut(MAX_KINDS) {
            others.count += 1;
        } else {
            let mut first = describe();
            if tallies.len() == MAX_KINDS {
                first.insert_str(0, "problems of further kinds, starting with: ");
            }
            tallies.push(Tally { reason: reason.into(), first, count: 1 });
        }
    }
}
