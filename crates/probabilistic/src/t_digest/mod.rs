//! A t-digest as a key's value, and how primary, replicas and logs agree on when it merges.
//!
//! In Redis, a query or a save merges the buffer, which shapes all later estimates, yet is not
//! propagated. Here such a read only caches the merged centroids. A client's next write adopts them,
//! and first propagates the merge. A replayed write drops the cache, since the server that wrote the
//! log decides when to merge. Merging twice is the same as merging once, so the propagated merge also
//! suits a replica that has loaded the digest merged.

mod centroids;
mod commands;
mod estimates;
mod sort;
mod stored;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use centroids::Centroids;
pub(crate) use commands::FAMILY;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

pub(crate) static TYPE: Type = Type::new("TDIS-TYPE", 0, &TDigest::load).propagating_copies_whole();

struct TDigest {
    /// The state that the log has led to.
    logged: Centroids,
    /// `logged` with its buffer merged, once a read has needed that.
    merged: OnceCell<Box<Centroids>>,
    /// Whether the last write came from a file, a log or a primary. Other servers may then hold the
    /// digest merged or not, and the primary may yet add to the buffer.
    is_inherited: bool,
}

impl TDigest {
    fn new(logged: Centroids, is_inherited: bool) -> Self {
        Self { logged, merged: OnceCell::new(), is_inherited }
    }

    /// The state that Redis would be in.
    fn current(&self) -> &Centroids {
        self.merged.get().map_or(&self.logged, Box::as_ref)
    }

    fn merged(&self) -> &Centroids {
        if !self.logged.has_buffer() {
            return &self.logged;
        }
        self.merged.get_or_init(|| Box::new(self.logged.to_merged()))
    }

    /// Readies `logged` for a write, and says whether a merge must be propagated before that write.
    fn prepare_write(&mut self, is_replayed: bool) -> bool {
        let merged = self.merged.take();
        let was_inherited = std::mem::replace(&mut self.is_inherited, is_replayed);
        let merges = !is_replayed && (merged.is_some() || was_inherited);
        match merged {
            Some(merged) if merges => self.logged = *merged,
            None if merges => self.logged.merge_buffer(),
            _ => {}
        }
        merges
    }

    fn load(input: &mut Input) -> Result<Self, Malformed> {
        Ok(Self::new(Centroids::load(input)?, true))
    }
}

/// A copy starts merged, since a replica may have loaded the original so.
impl Clone for TDigest {
    fn clone(&self) -> Self {
        Self::new(self.logged.to_merged(), self.is_inherited)
    }
}

impl Value for TDigest {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        if self.is_inherited && !out.is_dump() && self.logged.can_save_buffer() {
            self.logged.save_with_buffer(out);
        } else {
            self.merged().save(out);
        }
    }

    fn memory_usage(&self) -> usize {
        let merged = self.merged.get().map(|it| size_of::<Centroids>() + it.memory_usage());
        self.logged.memory_usage() + merged.unwrap_or(0)
    }

    fn free_effort(&self) -> usize {
        self.memory_usage() >> 16
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.logged.nodes);
        if let Some(merged) = self.merged.get_mut() {
            defrag.boxed(merged);
            defrag.vec(&mut merged.nodes);
        }
        Ok(())
    }
}
