//! Building an index from a stored graph, which is not trusted.

use crate::{Id, Index, MAX_LEVEL, Metric};

/// Why stored links make no graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BrokenGraph(pub &'static str);

/// An index whose nodes have no links yet.
pub struct Restoring<M, T>(Index<M, T>);

impl<M: Metric, T> Restoring<M, T> {
    pub fn new(metric: M, m: usize) -> Self {
        Self(Index::new(metric, m))
    }

    /// Adds a node under the next ID.
    ///
    /// # Panics
    /// If the vector has the wrong size.
    pub fn push(&mut self, vector: &[u8], item: T) {
        self.0.vectors.push(vector.iter().copied());
        self.0.items.push([item]);
    }

    /// `links_of` gives each node's links, on each of its levels from 0 up.
    pub fn finish(
        self,
        mut links_of: impl FnMut(Id) -> Result<Vec<Vec<Id>>, BrokenGraph>,
    ) -> Result<Index<M, T>, BrokenGraph> {
        let mut index = self.0;
        for id in index.ids() {
            let mut levels = links_of(id)?;
            if !(1..=MAX_LEVEL + 1).contains(&levels.len()) {
                return Err(BrokenGraph("a node's level is out of range"));
            }
            index.graph.push(levels.remove(0), levels.into());
        }
        (0..=index.top_level()).try_for_each(|level| index.check_links(level))?;
        Ok(index)
    }
}

impl<M: Metric, T> Index<M, T> {
    /// Checks that each link is there once from each of two different ends. Both ends are then nodes
    /// of this level.
    pub(crate) fn check_links(&self, level: usize) -> Result<(), BrokenGraph> {
        let (mut upward, mut downward) = (Vec::new(), Vec::new());
        for id in self.ids().filter(|&id| self.level(id) >= level) {
            for &link in self.links(id, level) {
                let side = if id < link { &mut upward } else { &mut downward };
                side.push(u64::from(id.min(link)) << 32 | u64::from(id.max(link)));
            }
        }
        upward.sort_unstable();
        downward.sort_unstable();
        let is_sound = upward == downward && upward.is_sorted_by(|a, b| a < b);
        is_sound.then_some(()).ok_or(BrokenGraph("a link is repeated or is not mutual"))
    }
}
