//! The array, as a value.

use slotwise_collections::array::{Array, ArrayLimits};
use slotwise_collections::defrag::{Defrag, Progress};

use crate::Context;
use crate::keyspace::Value;

impl Value for Array {
    fn prefetch(&self) {
        Self::prefetch(self);
    }

    fn type_name(&self) -> &'static str {
        "array"
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn memory_usage(&self, samples: usize) -> usize {
        self.heap_size(samples)
    }

    fn free_effort(&self) -> usize {
        // The second term is for a few huge elements, whose cost is their pages.
        self.count() + self.element_heap_size() / (64 * 1024)
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        Self::defrag(self, defrag)
    }
}

#[inline]
pub fn limits(ctx: &Context) -> ArrayLimits {
    ArrayLimits {
        sparse_up_to: ctx.settings().array_sparse_kmax,
        dense_down_to: ctx.settings().array_sparse_kmin,
    }
}
