//! Finding the nodes nearest to a query.
//!
//! A search mostly waits for memory. So it first lists a node's unvisited links, and then measures
//! their vectors while the next ones are being prefetched.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slotwise_collections::prefetch;

use crate::visited::Visited;
use crate::{Id, Index, Metric};

/// How many nodes a search keeps on the upper levels. With one, it may descend into the wrong cluster.
const DESCENT_EF: usize = 4;
const NODES_PER_STEP: Id = 32;
const CACHE_LINE: usize = 64;
/// How many bytes of vectors are prefetched ahead of the vector that is being measured.
const PREFETCH_WINDOW: usize = 4096;

/// A node and its distance from a query. Neighbours sort by distance, and then by ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbor(u64);

impl Neighbor {
    const FARTHEST: Self = Self(u64::MAX);
    const SIGN: u32 = 1 << 31;

    /// Packs both into one integer, with the distance's bits changed to sort as an unsigned number.
    #[inline]
    pub(crate) fn new(id: Id, distance: f32) -> Self {
        let bits = distance.to_bits();
        let key = if bits & Self::SIGN == 0 { bits | Self::SIGN } else { !bits };
        Self(u64::from(key) << 32 | u64::from(id))
    }

    #[inline]
    pub fn id(self) -> Id {
        self.0 as Id
    }

    #[inline]
    pub fn distance(self) -> f32 {
        let key = (self.0 >> 32) as u32;
        f32::from_bits(if key & Self::SIGN == 0 { !key } else { key & !Self::SIGN })
    }
}

/// The nearest nodes so far, up to a number.
struct Nearest {
    heap: BinaryHeap<Neighbor>,
    capacity: usize,
    /// Only a node that is nearer than this can enter.
    bound: Neighbor,
}

impl Nearest {
    fn new(capacity: usize) -> Self {
        Self { heap: BinaryHeap::with_capacity(capacity), capacity, bound: Neighbor::FARTHEST }
    }

    /// `neighbor` must be within the bound.
    #[inline]
    fn add(&mut self, neighbor: Neighbor) {
        if self.heap.len() < self.capacity {
            self.heap.push(neighbor);
        } else if let Some(mut farthest) = self.heap.peek_mut() {
            *farthest = neighbor;
        }
        if self.heap.len() == self.capacity {
            self.bound = self.heap.peek().copied().unwrap_or(Neighbor(0));
        }
    }

    fn into_sorted(self) -> Vec<Neighbor> {
        let mut neighbors = self.heap.into_vec();
        neighbors.sort_unstable();
        neighbors
    }
}

/// The caller's say in a search. A closure is a guide that only accepts or rejects.
pub trait Guide<T> {
    /// Whether the node with this item may be among the results.
    fn accepts(&mut self, id: Id, item: &T) -> bool;

    /// Follows the measuring of a node's links, or of about as many nodes in a scan. A long search
    /// can let other work run here.
    fn step(&mut self) {}

    /// Whether a search of the graph should end now, with what it has found.
    fn gives_up(&self) -> bool {
        false
    }
}

impl<T, F: FnMut(Id, &T) -> bool> Guide<T> for F {
    fn accepts(&mut self, id: Id, item: &T) -> bool {
        self(id, item)
    }
}

/// Accepts every node.
pub struct Everything;

impl<T> Guide<T> for Everything {
    fn accepts(&mut self, _: Id, _: &T) -> bool {
        true
    }
}

impl<M: Metric, T> Index<M, T> {
    /// Up to `ef` nodes near `query` that `guide` accepts, the nearest first. A larger `ef` misses
    /// fewer of the nearest. The search gives up once it has followed the links of `effort` nodes.
    pub fn search(
        &self,
        query: &[u8],
        ef: usize,
        effort: usize,
        guide: impl Guide<T>,
    ) -> Vec<Neighbor> {
        match self.graph.entry() {
            Some(entry) if ef.min(effort) < self.len() => {
                self.search_level(query, &self.descend(query, entry, 0), 0, ef, effort, guide)
            }
            _ => self.scan(query, ef, guide),
        }
    }

    /// Exactly the `count` nearest nodes that `guide` accepts, found by measuring all nodes.
    pub fn scan(&self, query: &[u8], count: usize, mut guide: impl Guide<T>) -> Vec<Neighbor> {
        let mut nearest = Nearest::new(count.min(self.len()));
        for id in self.ids() {
            let neighbor = self.measure(query, id);
            if neighbor < nearest.bound && guide.accepts(id, self.item(id)) {
                nearest.add(neighbor);
            }
            if id.is_multiple_of(NODES_PER_STEP) {
                guide.step();
            }
        }
        nearest.into_sorted()
    }

    /// Walks down from `entry`, and returns the nodes near `query` at which to begin on `level`.
    pub(crate) fn descend(&self, query: &[u8], entry: Id, level: usize) -> Vec<Neighbor> {
        let mut nearest = vec![self.measure(query, entry)];
        for level in (level + 1..=self.level(entry)).rev() {
            nearest = self.search_level(query, &nearest, level, DESCENT_EF, usize::MAX, Everything);
        }
        nearest
    }

    /// Always follows the links of the nearest node whose links it has not followed, until that node
    /// is farther than `ef` accepted ones. `starts` has no node twice.
    pub(crate) fn search_level(
        &self,
        query: &[u8],
        starts: &[Neighbor],
        level: usize,
        ef: usize,
        effort: usize,
        mut guide: impl Guide<T>,
    ) -> Vec<Neighbor> {
        let mut nearest = Nearest::new(ef.min(self.len()));
        let mut visited = Visited::new(self.len(), nearest.capacity * self.capacity(level));
        let mut candidates = BinaryHeap::with_capacity(4 * nearest.capacity);
        for &start in starts {
            visited.visit(&[start.id()]);
            candidates.push(Reverse(start));
            if start < nearest.bound && guide.accepts(start.id(), self.item(start.id())) {
                nearest.add(start);
            }
        }
        for _ in 0..effort {
            let Some(Reverse(candidate)) = candidates.pop().filter(|it| it.0 <= nearest.bound)
            else {
                break;
            };
            if let Some(Reverse(next)) = candidates.peek() {
                prefetch_all(self.links(next.id(), level));
            }
            let fresh = visited.visit(self.links(candidate.id(), level));
            self.measure_each(query, fresh, |neighbor| {
                if neighbor < nearest.bound {
                    self.graph.prefetch_node(neighbor.id());
                    candidates.push(Reverse(neighbor));
                    if guide.accepts(neighbor.id(), self.item(neighbor.id())) {
                        nearest.add(neighbor);
                    }
                }
            });
            guide.step();
            if guide.gives_up() {
                break;
            }
        }
        nearest.into_sorted()
    }

    #[inline]
    fn measure(&self, query: &[u8], id: Id) -> Neighbor {
        Neighbor::new(id, self.metric.distance(query, self.vector(id)))
    }

    #[inline]
    pub(crate) fn measure_each(&self, query: &[u8], ids: &[Id], mut visit: impl FnMut(Neighbor)) {
        let (first, later) = ids.split_at(PREFETCH_WINDOW.div_ceil(query.len()).min(ids.len()));
        first.iter().for_each(|&id| prefetch_all(self.vector(id)));
        let mut later = later.iter();
        for &id in ids {
            if let Some(&ahead) = later.next() {
                prefetch_all(self.vector(ahead));
            }
            visit(self.measure(query, id));
        }
    }
}

#[inline]
fn prefetch_all<T>(items: &[T]) {
    let start = items.as_ptr().cast::<u8>();
    let misalignment = start.addr() % CACHE_LINE;
    for offset in (0..misalignment + size_of_val(items)).step_by(CACHE_LINE) {
        prefetch(start.wrapping_add(offset));
    }
}
