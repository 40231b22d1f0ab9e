//! The sorted set, as a value.

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::sorted_set::{Full, PackLimits, SortedSet};

use crate::keyspace::{SizeBin, SizedType, Value};
use crate::{Context, Error};

pub const TYPE_NAME: &str = "zset";

/// About how much of a large set one allocation holds.
const BYTES_PER_ALLOCATION: usize = 2048;

impl Value for SortedSet {
    fn prefetch(&self) {
        Self::prefetch(self);
    }

    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn encoding(&self) -> &'static str {
        if self.is_packed() { "listpack" } else { "skiplist" }
    }

    fn size_bin(&self) -> Option<SizeBin> {
        Some(SizedType::SortedSet.bin(self.len()))
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn memory_usage(&self, _: usize) -> usize {
        self.heap_size()
    }

    fn free_effort(&self) -> usize {
        self.heap_size() / BYTES_PER_ALLOCATION
    }

    fn is_often_replaced(&self) -> bool {
        true
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        Self::defrag(self, defrag)
    }
}

impl From<Full> for Error {
    fn from(_: Full) -> Self {
        Self::new("ERR sorted set exceeds the maximum allowed size")
    }
}

pub fn pack_limits(ctx: &Context) -> PackLimits {
    let settings = ctx.settings();
    PackLimits {
        members: settings.zset_max_listpack_entries,
        member_len: settings.zset_max_listpack_value,
    }
}
