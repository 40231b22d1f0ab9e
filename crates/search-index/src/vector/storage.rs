//! A field's vectors by dense ID, with or without a graph.

use slotwise_hnsw::{Id, Index, Rows};
use slotwise_search_query::schema::Algorithm;

use super::codec::Codec;
use crate::DocId;

/// With fewer links a graph falls apart.
const MIN_M: usize = 4;

/// Whose vector an ID stands for.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) doc: DocId,
    /// Among the document's vectors.
    pub(super) position: u32,
}

pub(super) enum Storage {
    Flat { vectors: Rows<u8>, owners: Rows<Owner> },
    Graph(Graph),
}

pub(super) struct Graph {
    pub(super) index: Index<Codec, Owner>,
    pub(super) ef_runtime: usize,
    pub(super) epsilon: f64,
    ef_construction: usize,
    /// How many vectors were ever added, which seeds the next one's level.
    insertions: u64,
}

impl Storage {
    pub(super) fn new(codec: Codec, algorithm: &Algorithm) -> Self {
        let graph = |m: usize, ef_construction, ef_runtime, epsilon| {
            let index = Index::new(codec, m.max(MIN_M));
            Self::Graph(Graph { index, ef_runtime, epsilon, ef_construction, insertions: 0 })
        };
        match *algorithm {
            Algorithm::Flat => {
                Self::Flat { vectors: Rows::new(codec.size()), owners: Rows::new(1) }
            }
            Algorithm::Hnsw { m, ef_construction, ef_runtime, epsilon } => {
                graph(m, ef_construction, ef_runtime, epsilon)
            }
            // Level 0 has twice M links.
            Algorithm::Vamana {
                graph_degree, construction_window, search_window, epsilon, ..
            } => graph(graph_degree / 2, construction_window, search_window, epsilon),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Flat { owners, .. } => owners.len(),
            Self::Graph(graph) => graph.index.len(),
        }
    }

    #[inline]
    pub(super) fn vector(&self, id: Id) -> &[u8] {
        match self {
            Self::Flat { vectors, .. } => vectors.row(id),
            Self::Graph(graph) => graph.index.vector(id),
        }
    }

    #[inline]
    pub(super) fn owner(&self, id: Id) -> Owner {
        match self {
            Self::Flat { owners, .. } => owners.row(id)[0],
            Self::Graph(graph) => *graph.index.item(id),
        }
    }

    pub(super) fn push(&mut self, vector: &[u8], owner: Owner) -> Id {
        match self {
            Self::Flat { vectors, owners } => {
                vectors.push(vector.iter().copied());
                owners.push([owner]);
                (owners.len() - 1) as Id
            }
            Self::Graph(graph) => {
                graph.insertions += 1;
                graph.index.insert(vector, owner, graph.ef_construction, graph.insertions)
            }
        }
    }

    /// Removes a vector. The last one takes its ID, and the owner of that one is returned.
    pub(super) fn swap_remove(&mut self, id: Id) -> Option<Owner> {
        match self {
            Self::Flat { vectors, owners } => {
                vectors.swap_remove(id);
                owners.swap_remove(id);
            }
            Self::Graph(graph) => _ = graph.index.swap_remove(id),
        }
        ((id as usize) < self.len()).then(|| self.owner(id))
    }

    pub(super) fn heap_size(&self) -> usize {
        match self {
            Self::Flat { vectors, owners } => vectors.heap_size() + owners.heap_size(),
            Self::Graph(graph) => graph.index.heap_size(|_| 0),
        }
    }
}
