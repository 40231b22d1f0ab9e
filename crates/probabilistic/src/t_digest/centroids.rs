//! Dunning's merging digest: centroids in order of their means, followed by a buffer of new ones.
//!
//! Each formula keeps Redis's order of operations, since another order would round differently.

use std::f64::consts::TAU;

use super::sort::sort_by_mean;

/// Redis holds the capacity in 32 bits.
pub(super) const MAX_COMPRESSION: i64 = (i32::MAX as i64 - 10) / 6;

/// Observations that are known only by their mean and their number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Centroid {
    pub(super) mean: f64,
    pub(super) weight: i64,
}

/// The total weight would pass `i64::MAX`.
#[derive(Debug)]
pub(super) struct Overflow;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Centroids {
    pub(super) compression: i64,
    pub(super) min: f64,
    pub(super) max: f64,
    /// The merged centroids, and then the buffer.
    pub(super) nodes: Vec<Centroid>,
    pub(super) merged_len: usize,
    pub(super) merged_weight: i64,
    pub(super) buffered_weight: i64,
    /// How often the buffer has been merged.
    pub(super) merges: i64,
}

impl Centroids {
    /// `None` unless the compression is from 1 to [`MAX_COMPRESSION`].
    pub(super) fn new(compression: i64) -> Option<Self> {
        (1..=MAX_COMPRESSION).contains(&compression).then(|| Self::empty(compression))
    }

    fn empty(compression: i64) -> Self {
        Self {
            compression,
            min: f64::MAX,
            max: f64::MIN,
            nodes: Vec::new(),
            merged_len: 0,
            merged_weight: 0,
            buffered_weight: 0,
            merges: 0,
        }
    }

    pub(super) fn emptied(&self) -> Self {
        Self::empty(self.compression)
    }

    pub(super) fn capacity(&self) -> i64 {
        6 * self.compression + 10
    }

    pub(super) fn observations(&self) -> i64 {
        self.merged_weight + self.buffered_weight
    }

    /// Whether a merge would change anything. As in Redis, a sole observation is never merged.
    pub(super) fn has_buffer(&self) -> bool {
        self.nodes.len() > self.merged_len && self.observations() > 1
    }

    pub(super) fn add(&mut self, centroid: Centroid) -> Result<(), Overflow> {
        if self.nodes.len() as i64 >= self.capacity() - 1 {
            self.merge_buffer();
        }
        self.observations().checked_add(centroid.weight).ok_or(Overflow)?;
        if centroid.mean < self.min {
            self.min = centroid.mean;
        }
        if centroid.mean > self.max {
            self.max = centroid.mean;
        }
        self.nodes.push(centroid);
        self.buffered_weight += centroid.weight;
        Ok(())
    }

    /// Adds another digest's centroids. As in Redis, their means stand for its extremes.
    pub(super) fn absorb(&mut self, other: &Self) -> Result<(), Overflow> {
        self.merge_buffer();
        other.nodes.iter().try_for_each(|&centroid| self.add(centroid))
    }

    pub(super) fn to_merged(&self) -> Self {
        let mut merged = self.clone();
        merged.merge_buffer();
        merged.nodes.shrink_to_fit();
        merged
    }

    /// Joins neighbours while their weight stays below a limit that shrinks towards both ends.
    pub(super) fn merge_buffer(&mut self) {
        if !self.has_buffer() {
            return;
        }
        sort_by_mean(&mut self.nodes);
        let total = self.merged_weight as f64 + self.buffered_weight as f64;
        let scale = self.compression as f64 / (TAU * total * total.ln());
        let mut weight_below = 0.0;
        self.nodes.dedup_by(|next, last| {
            let joint = last.weight as f64 + next.weight as f64;
            let fits_at = |quantile: f64| joint * scale <= quantile * (1.0 - quantile);
            let joins = fits_at(weight_below / total) && fits_at((weight_below + joint) / total);
            if joins {
                last.weight = last.weight.saturating_add(next.weight);
                last.mean += (next.mean - last.mean) * next.weight as f64 / last.weight as f64;
            } else {
                weight_below += last.weight as f64;
            }
            joins
        });
        self.merged_len = self.nodes.len();
        (self.merged_weight, self.buffered_weight) = (total as i64, 0);
        self.merges = self.merges.wrapping_add(1);
    }

    pub(super) fn memory_usage(&self) -> usize {
        self.nodes.capacity() * size_of::<Centroid>()
    }
}
