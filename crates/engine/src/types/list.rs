//! The list, as a value.

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::list::{BlockLimit, List};

use crate::Context;
use crate::keyspace::{SizeBin, SizedType, Value};

pub const TYPE_NAME: &str = "list";

impl Value for List {
    fn prefetch(&self) {
        Self::prefetch(self);
    }

    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn encoding(&self) -> &'static str {
        if self.is_packed() { "listpack" } else { "quicklist" }
    }

    fn size_bin(&self) -> Option<SizeBin> {
        Some(SizedType::List.bin(self.len()))
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn memory_usage(&self, _: usize) -> usize {
        self.heap_size()
    }

    fn free_effort(&self) -> usize {
        // The second term is for a few huge elements, whose cost is their pages.
        self.block_count() + self.heap_size() / (64 * 1024)
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        Self::defrag(self, defrag)
    }
}

/// What `list-max-listpack-size` means for a block.
#[inline]
pub fn block_limit(ctx: &Context) -> BlockLimit {
    match ctx.settings().list_max_listpack_size {
        class @ ..0 => {
            BlockLimit { elements: usize::MAX, bytes: 2048 << class.unsigned_abs().min(5) }
        }
        elements => BlockLimit { elements: elements.max(1) as usize, bytes: 8192 },
    }
}
