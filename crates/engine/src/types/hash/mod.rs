//! The hash, as a value. Each of its fields may expire.

pub mod access;

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::{Map, MapForm, MapLimits};

use crate::Context;
use crate::keyspace::{OnDeadline, SizeBin, SizedType, Value};

/// The latest Unix time in milliseconds at which a field can expire.
pub const MAX_EXPIRY: u64 = (1 << 46) - 1;

impl Value for Map {
    fn prefetch(&self) {
        Self::prefetch(self);
    }

    fn type_name(&self) -> &'static str {
        "hash"
    }

    fn encoding(&self) -> &'static str {
        match self.form() {
            MapForm::Packed => "listpack",
            MapForm::PackedExpiring => "listpackex",
            MapForm::Table => "hashtable",
        }
    }

    fn size_bin(&self) -> Option<SizeBin> {
        Some(SizedType::Hash.bin(self.len()))
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn memory_usage(&self, samples: usize) -> usize {
        self.heap_size(samples)
    }

    fn free_effort(&self) -> usize {
        if self.form() == MapForm::Table { self.len() } else { 1 }
    }

    fn deadline(&self) -> Option<(u64, OnDeadline)> {
        self.earliest_expiry().map(|at| (at, access::expire_in_background as OnDeadline))
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        Self::defrag(self, defrag)
    }
}

pub fn limits(ctx: &Context) -> MapLimits {
    let settings = ctx.settings();
    MapLimits {
        fields: settings.hash_max_listpack_entries,
        bytes: settings.hash_max_listpack_value,
    }
}
