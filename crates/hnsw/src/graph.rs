//! The links between nodes, which are always mutual. Nothing here knows of distances.

use std::iter;

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::{block_size, prefetch};

use crate::Id;
use crate::rows::{Rows, heap_size_of};

/// A list of links grows by this many, since most lists stay well below their capacity.
const GROWTH: usize = 8;

#[derive(Clone)]
pub(crate) struct Graph {
    nodes: Rows<Node>,
    /// Where searches begin: the lowest ID on the top level.
    entry: Option<Id>,
    m: usize,
}

#[derive(Clone)]
struct Node {
    base: Vec<Id>,
    /// The links on level 1 and above.
    upper: Box<[Vec<Id>]>,
}

impl Graph {
    pub(crate) fn new(m: usize) -> Self {
        Self { nodes: Rows::new(1), entry: None, m }
    }

    pub(crate) fn m(&self) -> usize {
        self.m
    }

    pub(crate) fn entry(&self) -> Option<Id> {
        self.entry
    }

    #[inline]
    fn node(&self, id: Id) -> &Node {
        &self.nodes.row(id)[0]
    }

    pub(crate) fn level(&self, id: Id) -> usize {
        self.node(id).upper.len()
    }

    #[inline]
    pub(crate) fn links(&self, id: Id, level: usize) -> &[Id] {
        let node = self.node(id);
        if level == 0 { &node.base } else { &node.upper[level - 1] }
    }

    fn links_mut(&mut self, id: Id, level: usize) -> &mut Vec<Id> {
        let node = &mut self.nodes.row_mut(id)[0];
        if level == 0 { &mut node.base } else { &mut node.upper[level - 1] }
    }

    /// Prefetches what [`links`](Self::links) reads to find the node's lists.
    #[inline]
    pub(crate) fn prefetch_node(&self, id: Id) {
        prefetch(self.node(id));
    }

    /// How many links a node may have before a new link must replace one.
    pub(crate) fn capacity(&self, level: usize) -> usize {
        if level == 0 { 2 * self.m } else { self.m }
    }

    pub(crate) fn has_room(&self, id: Id, level: usize) -> bool {
        self.links(id, level).len() < self.capacity(level)
    }

    /// Whether the node can take a link without which a part of the graph would be cut off.
    pub(crate) fn has_spare_room(&self, id: Id, level: usize) -> bool {
        self.links(id, level).len() < self.capacity(level) * 3 / 2
    }

    /// A node with fewer links than this is hard to find.
    pub(crate) fn min_links(&self) -> usize {
        self.m / 2
    }

    pub(crate) fn are_linked(&self, a: Id, b: Id, level: usize) -> bool {
        self.links(a, level).contains(&b)
    }

    pub(crate) fn link(&mut self, a: Id, b: Id, level: usize) {
        debug_assert!(a != b && !self.are_linked(a, b, level));
        for (from, to) in [(a, b), (b, a)] {
            let links = self.links_mut(from, level);
            if links.len() == links.capacity() {
                links.reserve_exact(GROWTH - links.len() % GROWTH);
            }
            links.push(to);
        }
    }

    pub(crate) fn unlink(&mut self, a: Id, b: Id, level: usize) {
        for (from, to) in [(a, b), (b, a)] {
            self.links_mut(from, level).retain(|&link| link != to);
        }
    }

    /// Removes all of a node's links on a level, and returns their other ends.
    pub(crate) fn isolate(&mut self, id: Id, level: usize) -> Vec<Id> {
        let neighbors = std::mem::take(self.links_mut(id, level));
        for &neighbor in &neighbors {
            self.links_mut(neighbor, level).retain(|&link| link != id);
        }
        neighbors
    }

    /// Adds a node with these links on level 0 and above. The caller makes the links mutual.
    pub(crate) fn push(&mut self, base: Vec<Id>, upper: Box<[Vec<Id>]>) -> Id {
        let id = self.nodes.len() as Id;
        self.nodes.push([Node { base, upper }]);
        self.offer_entry(id);
        id
    }

    /// Removes a node that has no links. The last node takes its ID.
    pub(crate) fn swap_remove(&mut self, id: Id) {
        self.nodes.swap_remove(id);
        let last = self.nodes.len() as Id;
        if id != last {
            self.rename(last, id);
        }
        if self.entry == Some(id) {
            self.entry = None;
            (0..last).for_each(|id| self.offer_entry(id));
        } else if self.entry == Some(last) {
            self.entry = Some(id);
        } else if id != last {
            self.offer_entry(id);
        }
    }

    /// Mends the links to a node that has moved from the ID `old` to `new`.
    fn rename(&mut self, old: Id, new: Id) {
        for level in 0..=self.level(new) {
            for neighbor in self.links(new, level).to_vec() {
                let links = self.links_mut(neighbor, level);
                *links.iter_mut().find(|link| **link == old).expect("links are mutual") = new;
            }
        }
    }

    fn offer_entry(&mut self, id: Id) {
        let rank = |id| (self.level(id), std::cmp::Reverse(id));
        if self.entry.is_none_or(|entry| rank(id) > rank(entry)) {
            self.entry = Some(id);
        }
    }

    /// Without the nodes' own allocations.
    pub(crate) fn heap_size(&self) -> usize {
        self.nodes.heap_size()
    }

    pub(crate) fn heap_size_of_node(&self, id: Id) -> usize {
        let Node { base, upper } = self.node(id);
        let lists = iter::once(base).chain(upper).map(heap_size_of);
        block_size(size_of_val(&**upper)) + lists.sum::<usize>()
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.nodes.defrag_with(defrag, |defrag, Node { base, upper }| {
            defrag.vec(base);
            defrag.slice(upper);
            upper.iter_mut().for_each(|links| defrag.vec(links));
        })
    }
}
