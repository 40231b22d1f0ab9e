//! Evaluating a plan on one partition.
//!
//! The plan's steps are bound to the partition's data as a tree of matchers. That tree is asked where its next match
//! might be, and then which documents match in the whole window around it: some thousands at once, as a mask of bits.
//! Scores are added up a term at a time over the same window. So the inner loops are short and run over arrays, and
//! the cost of walking the tree is shared by all the matches of a window.

mod bind;
mod exclusion;
mod explain;
mod filter;
mod matcher;
mod proximity;
mod score;
mod search;
mod top;

pub use exclusion::Exclusion;

use crate::DocId;
use crate::store::PAGE;

/// The documents from `start` up to `end`, which are all in one page.
#[derive(Debug, Clone, Copy, Default)]
struct Window {
    start: DocId,
    end: DocId,
}

impl Window {
    /// `span` divides a page.
    fn around(doc: DocId, span: usize) -> Self {
        let start = doc - doc % span as DocId;
        Self { start, end: start + span as DocId }
    }

    fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    fn page(self) -> usize {
        self.start as usize / PAGE
    }

    /// The document in a slot of the window's page.
    #[inline]
    fn doc(self, slot: usize) -> DocId {
        (self.page() * PAGE + slot) as DocId
    }
}
