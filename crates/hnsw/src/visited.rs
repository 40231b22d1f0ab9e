//! The nodes that a search has come across.

use ahash::HashSet;

use crate::Id;

/// Clearing this many bits takes about as long as one insertion into a hash set.
const BITS_PER_INSERTION: usize = 2048;

pub(crate) struct Visited {
    marks: Marks,
    fresh: Vec<Id>,
}

enum Marks {
    /// A bit for each node of the index.
    Dense(Vec<u64>),
    /// For a search that sees a tiny share of the index.
    Sparse(HashSet<Id>),
}

impl Visited {
    /// For a search that visits about `expected` of `len` nodes.
    pub(crate) fn new(len: usize, expected: usize) -> Self {
        let marks = if len / BITS_PER_INSERTION <= expected {
            Marks::Dense(vec![0; len.div_ceil(64)])
        } else {
            Marks::Sparse(HashSet::with_capacity_and_hasher(expected, Default::default()))
        };
        Self { marks, fresh: Vec::new() }
    }

    /// Marks the nodes, and returns those that had no mark.
    #[inline]
    pub(crate) fn visit(&mut self, ids: &[Id]) -> &[Id] {
        match &mut self.marks {
            Marks::Dense(words) => select(ids, &mut self.fresh, |id| {
                let (word, bit) = (&mut words[id as usize / 64], 1 << (id % 64));
                std::mem::replace(word, *word | bit) & bit == 0
            }),
            Marks::Sparse(set) => select(ids, &mut self.fresh, |id| set.insert(id)),
        }
    }
}

/// Copies the IDs that pass `test` to `out`, with no branch to mispredict.
#[inline]
fn select<'a>(ids: &[Id], out: &'a mut Vec<Id>, mut test: impl FnMut(Id) -> bool) -> &'a [Id] {
    if out.len() < ids.len() {
        out.resize(ids.len(), 0);
    }
    let mut count = 0;
    for &id in ids {
        out[count] = id;
        count += usize::from(test(id));
    }
    &out[..count]
}
