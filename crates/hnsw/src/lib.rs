//! An index of vectors that finds those nearest to a query, approximately: a hierarchical navigable
//! small world (HNSW), after Malkov and Yashunin.
//!
//! Every vector is a node of level 0, linked to a few of its neighbours. A sample of each level's
//! nodes is also on the level above. A search descends from the top level to a node near the query,
//! and then follows links on level 0 for as long as they lead to nearer nodes.
//!
//! The index departs from the paper in three ways:
//!
//! - **Links are mutual.** So a node knows all the links to it, and can be removed for good.
//! - **IDs are dense.** The last node takes the ID of a removed one, so memory follows the size.
//! - **Nothing is left to chance or to the machine.** The caller gives each node's seed, and the
//!   [`kernels`] round alike everywhere. The same changes give the same graph, also after
//!   [`Restoring`] it.

mod graph;
mod insert;
pub mod kernels;
mod remove;
mod restore;
mod rows;
mod search;
#[cfg(test)]
mod tests;
mod visited;

use graph::Graph;
pub use restore::{BrokenGraph, Restoring};
pub use rows::Rows;
pub use search::{Everything, Guide, Neighbor};
use slotwise_collections::defrag::{Defrag, Progress};

/// A node's position, from zero to the index's length.
pub type Id = u32;

pub const MAX_LEN: usize = Id::MAX as usize;

/// The highest level that a node can reach.
pub const MAX_LEVEL: usize = 16;

/// How vectors are encoded and compared. To the index, a vector is only bytes.
pub trait Metric {
    /// The bytes in each vector.
    fn vector_size(&self) -> usize;

    /// The same in both directions, about zero between equal vectors, and never NaN.
    fn distance(&self, a: &[u8], b: &[u8]) -> f32;
}

/// Vectors under the metric `M`, each with an item `T`.
#[derive(Clone)]
pub struct Index<M, T> {
    metric: M,
    vectors: Rows<u8>,
    items: Rows<T>,
    graph: Graph,
}

impl<M: Metric, T> Index<M, T> {
    /// A node has room for `m` links on each upper level, and for twice as many on level 0.
    pub fn new(metric: M, m: usize) -> Self {
        let vectors = Rows::new(metric.vector_size());
        Self { metric, vectors, items: Rows::new(1), graph: Graph::new(m) }
    }

    pub fn metric(&self) -> &M {
        &self.metric
    }

    pub fn m(&self) -> usize {
        self.graph.m()
    }

    /// How many links a node has room for on a level. A few nodes may have more.
    pub fn capacity(&self, level: usize) -> usize {
        self.graph.capacity(level)
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.len() as Id
    }

    #[inline]
    pub fn vector(&self, id: Id) -> &[u8] {
        self.vectors.row(id)
    }

    #[inline]
    pub fn item(&self, id: Id) -> &T {
        &self.items.row(id)[0]
    }

    pub fn item_mut(&mut self, id: Id) -> &mut T {
        &mut self.items.row_mut(id)[0]
    }

    /// The highest level that the node is on.
    pub fn level(&self, id: Id) -> usize {
        self.graph.level(id)
    }

    pub fn top_level(&self) -> usize {
        self.graph.entry().map_or(0, |entry| self.level(entry))
    }

    pub fn links(&self, id: Id, level: usize) -> &[Id] {
        self.graph.links(id, level)
    }

    #[inline]
    pub fn distance_between(&self, a: Id, b: Id) -> f32 {
        self.metric.distance(self.vector(a), self.vector(b))
    }

    /// The bytes that the index points to. Those of links and items are judged by a sample.
    pub fn heap_size(&self, heap_size_of_item: impl Fn(&T) -> usize) -> usize {
        const SAMPLES: usize = 1024;
        let sample = self.ids().step_by(self.len().div_ceil(SAMPLES).max(1));
        let sizes =
            sample.map(|id| self.graph.heap_size_of_node(id) + heap_size_of_item(self.item(id)));
        slotwise_collections::extrapolate(sizes, self.len(), SAMPLES)
            + self.vectors.heap_size()
            + self.items.heap_size()
            + self.graph.heap_size()
    }

    pub fn defrag(
        &mut self,
        defrag: &mut Defrag,
        mut defrag_item: impl FnMut(&mut Defrag, &mut T),
    ) -> Progress {
        defrag.in_turn(&mut [
            &mut |defrag| self.vectors.defrag(defrag),
            &mut |defrag| self.items.defrag_with(defrag, &mut defrag_item),
            &mut |defrag| self.graph.defrag(defrag),
        ])
    }
}
