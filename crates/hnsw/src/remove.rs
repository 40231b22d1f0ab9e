//! Removing a node, and linking its neighbours to each other in its place.

use crate::{Id, Index, Metric, Neighbor};

/// How many of the other neighbours each neighbour is paired with. This keeps the work linear where
/// nodes have thousands of links.
const MAX_PARTNERS: usize = 48;

impl<M: Metric, T> Index<M, T> {
    /// Removes a node and returns its item. The last node takes the removed node's ID.
    pub fn swap_remove(&mut self, id: Id) -> T {
        for level in 0..=self.level(id) {
            let orphans = self.graph.isolate(id, level);
            self.bridge(&orphans, level);
            for orphan in orphans {
                if self.links(orphan, level).len() < self.graph.min_links() {
                    self.reconnect(orphan, level);
                }
            }
        }
        self.graph.swap_remove(id);
        self.vectors.swap_remove(id);
        self.items.swap_remove(id).remove(0)
    }

    /// Adds the shortest links that keep `orphans` connected, and then the shortest that make up for
    /// the link which each orphan has lost.
    fn bridge(&mut self, orphans: &[Id], level: usize) {
        let mut groups = Groups::new(orphans.len());
        let mut pairs = Vec::new();
        for (a, &orphan) in orphans.iter().enumerate() {
            for (b, &other) in orphans.iter().enumerate().skip(a + 1).take(MAX_PARTNERS) {
                if self.graph.are_linked(orphan, other, level) {
                    groups.join(a, b);
                } else {
                    pairs.push((Neighbor::new(b as Id, self.distance_between(orphan, other)), a));
                }
            }
        }
        pairs.sort_unstable();
        let mut pairs: Vec<_> = pairs.into_iter().map(|(b, a)| [a, b.id() as usize]).collect();

        let mut has_gained = vec![false; orphans.len()];
        pairs.retain(|&[a, b]| {
            let has_room = |end: usize| self.graph.has_spare_room(orphans[end], level);
            let is_bridge = has_room(a) && has_room(b) && groups.join(a, b);
            if is_bridge {
                self.graph.link(orphans[a], orphans[b], level);
                (has_gained[a], has_gained[b]) = (true, true);
            }
            !is_bridge
        });
        for [a, b] in pairs {
            let wants = |end: usize| !has_gained[end] && self.graph.has_room(orphans[end], level);
            if wants(a) && wants(b) {
                self.graph.link(orphans[a], orphans[b], level);
                (has_gained[a], has_gained[b]) = (true, true);
            }
        }
    }

    /// Finds more links for a node that has few left, by a search around it.
    fn reconnect(&mut self, id: Id, level: usize) {
        let (start, ef) = ([Neighbor::new(id, 0.0)], self.graph.capacity(0));
        let others = |other, _: &T| other != id;
        let nearest = self.search_level(self.vector(id), &start, level, ef, usize::MAX, others);
        self.connect(id, &nearest, level);
    }
}

/// Disjoint sets of numbers, as a forest of parents.
struct Groups(Vec<usize>);

impl Groups {
    fn new(len: usize) -> Self {
        Self((0..len).collect())
    }

    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Merges the groups of two members, and says whether the groups were separate.
    fn join(&mut self, a: usize, b: usize) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a] = b;
        a != b
    }
}
