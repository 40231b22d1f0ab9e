//! The array, as a value.

use slotwise_collections::array::{Array, ArrayLimits, Content};
use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_resp::DoubleText;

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

/// Redis stores a decimal as a double if that prints the same and has two bits to spare, and then
/// computes with the double. The last digits of a result show the difference.
pub fn stored_double(text: &[u8]) -> Option<f64> {
    const MAX_LEN: usize = 32;
    let is_plain = text.len() <= MAX_LEN && text.contains(&b'.') && !text.contains(&b'e');
    let double = str::from_utf8(is_plain.then_some(text)?).ok()?.parse().ok()?;
    is_stored_as(Content::Text(text), double).then_some(double)
}

/// Whether a `decimal` that reads as `double` is a [stored double](stored_double).
pub fn is_stored_as(decimal: Content, double: f64) -> bool {
    double.to_bits().is_multiple_of(4)
        && decimal.with_text(|text| DoubleText::new(double).as_ref() == text)
}
