//! KNN and range queries.
//!
//! A scan measures every vector that may match, and is exact. A walk through the graph measures
//! far fewer, unless the index is small, the filter is narrow, or much of the index is wanted. So a
//! walk is tried only where it should be quicker, and gives way to a scan once it has cost as much.

use std::cmp::Ordering;

use slotwise_hnsw::{Guide, Id, Neighbor};
use slotwise_search_query::query::Nearest;

use super::storage::{Graph, Owner, Storage};
use super::{Among, Near, VectorIndex};
use crate::meter::Meter;
use crate::{DocId, Pace, Stopped};

/// Following one node's links takes about as long as scanning this many vectors.
const STEP_COST: usize = 32;
/// A range is taken to be complete when a walk has found this many vectors beyond it.
const RANGE_MARGIN: usize = 16;
/// By how much `ef` grows when a walk has found too little.
const EF_GROWTH: usize = 4;

impl Among<'_> {
    #[inline]
    fn has(self, doc: DocId) -> bool {
        match self {
            Self::All => true,
            Self::Only(docs) => docs.contains(doc),
            Self::Except(docs) => !docs.contains(doc),
        }
    }
}

impl VectorIndex {
    /// The K nearest documents, the nearest first. `break_tie` orders those at the same distance.
    pub(crate) fn nearest(
        &self,
        query: &Nearest,
        among: Among,
        break_tie: &dyn Fn(DocId, DocId) -> Ordering,
        pace: Pace,
    ) -> Result<Vec<Near>, Stopped> {
        let count = query.count.min(self.documents);
        let search = Search::new(self, &query.target.vector, among, pace);
        let Some(mut search) = search.filter(|_| count > 0) else { return Ok(Vec::new()) };
        let order = |a: &Near, b: &Near| {
            a.distance.total_cmp(&b.distance).then_with(|| break_tie(a.doc, b.doc))
        };

        let mut walked = None;
        if let (Storage::Graph(graph), false) = (&self.storage, query.is_exhaustive) {
            let ef = query.ef_runtime.unwrap_or(graph.ef_runtime).max(count);
            walked = search.walk(graph, ef, |found| found.len() >= count)?;
        }
        let mut found = match walked {
            Some(found) => found,
            None => search.scan_for_nearest(count, order)?,
        };
        found.sort_unstable_by(order);
        found.truncate(count);
        Ok(found)
    }

    /// The documents within `radius` of `vector`, in the order of their numbers.
    pub(crate) fn within(
        &self,
        vector: &[u8],
        radius: f64,
        epsilon: Option<f64>,
        pace: Pace,
    ) -> Result<Vec<Near>, Stopped> {
        let Some(mut search) = Search::new(self, vector, Among::All, pace) else {
            return Ok(Vec::new());
        };
        let radius = self.codec.round(radius);
        let mut walked = None;
        if let Storage::Graph(graph) = &self.storage {
            let reach = radius * (1.0 + epsilon.unwrap_or(graph.epsilon));
            let is_enough = |found: &[Near]| {
                found.iter().filter(|it| it.distance > reach).count() >= RANGE_MARGIN
            };
            walked = search.walk(graph, 2 * RANGE_MARGIN, is_enough)?;
        }
        let mut found = Vec::new();
        let keep = |near: Near| found.extend((near.distance <= radius).then_some(near));
        match walked {
            Some(walked) => walked.into_iter().for_each(keep),
            None => search.scan(keep)?,
        }
        found.sort_unstable_by_key(|it| it.doc);
        Ok(found)
    }
}

struct Search<'a> {
    index: &'a VectorIndex,
    query: Vec<u8>,
    among: Among<'a>,
    meter: Meter<'a>,
    /// The work of measuring one vector.
    work: usize,
    /// How many more nodes' links the walks may follow.
    steps_left: usize,
    outcome: Result<(), Stopped>,
}

impl<'a> Search<'a> {
    /// A blob of the wrong size is near to nothing.
    fn new(index: &'a VectorIndex, blob: &[u8], among: Among<'a>, pace: Pace<'a>) -> Option<Self> {
        let query = index.codec.encode_query(blob)?;
        let work = 4 + query.len() / 64;
        Some(Self {
            index,
            query,
            among,
            meter: Meter::new(pace),
            work,
            steps_left: 0,
            outcome: Ok(()),
        })
    }

    /// Walks with a growing `ef` until it has found enough documents, or a scan is the better way.
    fn walk(
        &mut self,
        graph: &Graph,
        mut ef: usize,
        is_enough: impl Fn(&[Near]) -> bool,
    ) -> Result<Option<Vec<Near>>, Stopped> {
        let (len, documents) = (graph.index.len(), self.index.documents.max(1));
        let share = match self.among {
            Among::All => 1.0,
            Among::Only(docs) => (docs.len() as f64 / documents as f64).min(1.0),
            Among::Except(docs) => 1.0 - (docs.len() as f64 / documents as f64).min(1.0),
        };
        self.steps_left = (len as f64 * share) as usize / STEP_COST;
        let query = self.query.clone();
        // A walk follows the links of about `ef` nodes that pass the filter, and of the others among them.
        while (ef as f64) < self.steps_left as f64 * share {
            let neighbors = graph.index.search(&query, ef, usize::MAX, &mut *self);
            self.outcome?;
            if self.steps_left == 0 {
                break;
            }
            let found = self.documents_of(&neighbors)?;
            if is_enough(&found) {
                return Ok(Some(found));
            }
            ef *= EF_GROWTH;
        }
        Ok(None)
    }

    fn documents_of(&mut self, neighbors: &[Neighbor]) -> Result<Vec<Near>, Stopped> {
        let VectorIndex { codec, storage, documents, .. } = self.index;
        let near = |it: &Neighbor| Near {
            doc: storage.owner(it.id()).doc,
            distance: it.distance().into(),
        };
        let mut found = Vec::from_iter(neighbors.iter().map(near));
        if storage.len() == *documents && codec.is_single_precision() {
            return Ok(found);
        }
        found.sort_unstable_by_key(|it| it.doc);
        found.dedup_by_key(|it| it.doc);
        found.iter().filter_map(|it| self.measure(it.doc).transpose()).collect()
    }

    /// The `count` first documents in `order`, and some others.
    fn scan_for_nearest(
        &mut self,
        count: usize,
        order: impl Fn(&Near, &Near) -> Ordering,
    ) -> Result<Vec<Near>, Stopped> {
        let (mut found, mut bound) = (Vec::new(), f64::INFINITY);
        self.scan(|near| {
            if near.distance <= bound {
                found.push(near);
                if found.len() >= 2 * count {
                    bound = found.select_nth_unstable_by(count - 1, &order).1.distance;
                    found.truncate(count);
                }
            }
        })?;
        Ok(found)
    }

    /// Visits each document that may match, once.
    fn scan(&mut self, mut visit: impl FnMut(Near)) -> Result<(), Stopped> {
        let VectorIndex { codec, storage, documents, .. } = self.index;
        if let Among::Only(docs) = self.among {
            for doc in docs.iter() {
                self.measure(doc)?.into_iter().for_each(&mut visit);
            }
            return Ok(());
        }
        for id in 0..storage.len() as Id {
            let Owner { doc, position } = storage.owner(id);
            if position > 0 || !self.among.has(doc) {
                self.meter.charge(1)?;
            } else if storage.len() == *documents {
                self.meter.charge(self.work)?;
                visit(Near { doc, distance: codec.measure(&self.query, storage.vector(id)) });
            } else {
                self.measure(doc)?.into_iter().for_each(&mut visit);
            }
        }
        Ok(())
    }

    #[inline]
    fn measure(&mut self, doc: DocId) -> Result<Option<Near>, Stopped> {
        let VectorIndex { codec, storage, ids, .. } = self.index;
        self.meter.charge(1)?;
        let mut nearest = None;
        for id in ids.get(doc) {
            self.meter.charge(self.work)?;
            let distance = codec.measure(&self.query, storage.vector(id));
            nearest = Some(distance.min(nearest.unwrap_or(distance)));
        }
        Ok(nearest.map(|distance| Near { doc, distance }))
    }
}

impl Guide<Owner> for &mut Search<'_> {
    #[inline]
    fn accepts(&mut self, _: Id, owner: &Owner) -> bool {
        // With no filter, the owner is not fetched from memory.
        matches!(self.among, Among::All) || self.among.has(owner.doc)
    }

    #[inline]
    fn step(&mut self) {
        self.steps_left -= 1;
        self.outcome = self.meter.charge(STEP_COST * self.work);
    }

    #[inline]
    fn gives_up(&self) -> bool {
        self.steps_left == 0 || self.outcome.is_err()
    }
}
