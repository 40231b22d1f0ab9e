//! Adding a node, and choosing its links.

use crate::{Everything, Id, Index, MAX_LEN, MAX_LEVEL, Metric, Neighbor};

/// One node in two to this power is also on the next level.
const LEVEL_BITS: u32 = 4;
/// How many times nearer a link must be to a node to cover it. A margin keeps a few more links,
/// which find more neighbours than the same time spent on a larger `ef`.
const COVER_MARGIN: f32 = 1.1;
/// How many of a full node's longest links are examined for one to drop.
const MAX_DROPPABLE: usize = 32;

impl<M: Metric, T> Index<M, T> {
    /// Adds a node under the next ID, linked to some of the `ef` nearest nodes that a search finds.
    /// `seed` decides the node's level, and should differ from node to node.
    ///
    /// # Panics
    /// If the vector has the wrong size, or the index has [`MAX_LEN`] nodes.
    pub fn insert(&mut self, vector: &[u8], item: T, ef: usize, seed: u64) -> Id {
        assert!(self.len() < MAX_LEN);
        let (entry, level) = (self.graph.entry(), level_for(seed));
        self.vectors.push(vector.iter().copied());
        self.items.push([item]);
        let id = self.graph.push(Vec::new(), vec![Vec::new(); level].into());
        let Some(entry) = entry else { return id };

        let mut nearest = self.descend(vector, entry, level);
        for level in (0..=level.min(self.level(entry))).rev() {
            // With fewer candidates than links, no choice would be left.
            let ef = ef.max(self.m());
            nearest = self.search_level(vector, &nearest, level, ef, usize::MAX, Everything);
            self.connect(id, &nearest, level);
        }
        id
    }

    /// Links a node to some of `candidates`, which are other nodes, sorted by their distance from it.
    pub(crate) fn connect(&mut self, id: Id, candidates: &[Neighbor], level: usize) {
        let degree = |index: &Self| index.links(id, level).len();
        // The rest of the room is for the nodes that come later.
        let wanted = self.capacity(level) * 3 / 4;
        for &candidate in candidates {
            if degree(self) < wanted && !self.is_covered(id, candidate, level) {
                self.try_link(id, candidate, level);
            }
        }
        for &candidate in candidates {
            if degree(self) < self.graph.min_links() {
                self.try_link(id, candidate, level);
            }
        }
        // Where all candidates are full, the node goes into the middle of a link.
        if let (0, Some(nearest)) = (degree(self), candidates.first().map(|it| it.id())) {
            let beyond = self.links(nearest, level)[0];
            self.graph.unlink(nearest, beyond, level);
            self.graph.link(id, nearest, level);
            self.graph.link(id, beyond, level);
        }
    }

    /// Whether one of the node's links is clearly nearer to `other` than the node is, so that a search
    /// gets to `other` through that link. Skipping such nodes spreads the links in all directions.
    fn is_covered(&self, id: Id, other: Neighbor, level: usize) -> bool {
        let vector = self.vector(other.id());
        self.links(id, level).iter().map(|&link| self.vector(link)).any(|linked| {
            self.metric.distance(linked, vector) * COVER_MARGIN < other.distance()
                || linked == vector
        })
    }

    /// Links a node to `candidate`, unless the candidate is full and has no link to give up.
    fn try_link(&mut self, id: Id, candidate: Neighbor, level: usize) {
        let other = candidate.id();
        if self.graph.are_linked(id, other, level) {
            return;
        }
        if !self.graph.has_room(other, level) {
            let newcomer = Neighbor::new(id, candidate.distance());
            let Some(dropped) = self.link_to_drop(other, newcomer, level) else { return };
            self.graph.unlink(other, dropped, level);
        }
        self.graph.link(id, other, level);
    }

    /// The link that a full node gives up for `newcomer`: the longest one that has a detour, or else
    /// the longest of all. No node is left with too few links.
    fn link_to_drop(&self, id: Id, newcomer: Neighbor, level: usize) -> Option<Id> {
        let links = self.links(id, level);
        let mut by_length = Vec::with_capacity(links.len());
        self.measure_each(self.vector(id), links, |link| by_length.push(link));
        by_length.sort_unstable();
        let mut droppable = (by_length.into_iter().rev())
            .filter(|link| self.links(link.id(), level).len() > self.graph.min_links())
            .take(MAX_DROPPABLE);

        let has_detour = |link: &Neighbor| {
            self.links(link.id(), level).iter().any(|&via| {
                links.contains(&via) && self.distance_between(via, link.id()) <= link.distance()
            })
        };
        // Equal vectors must not push out the links that lead away from them.
        let yields = |link: &Neighbor| {
            link.distance() > newcomer.distance() && self.vector(id) != self.vector(newcomer.id())
        };
        let dropped = droppable.clone().find(has_detour);
        dropped.or_else(|| droppable.next().filter(yields)).map(Neighbor::id)
    }
}

fn level_for(seed: u64) -> usize {
    // SplitMix64, spelled out because a graph must not change with a library's version.
    let mut bits = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (((bits ^ bits >> 31).leading_zeros() / LEVEL_BITS) as usize).min(MAX_LEVEL)
}
