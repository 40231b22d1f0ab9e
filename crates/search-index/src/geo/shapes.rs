//! The index of a GEOSHAPE field: an R-tree of bounding boxes, and the shapes for the exact test.

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{Envelope, RTree, RTreeNode};
use slotwise_search_query::query::Relation;

use super::ring::Point;
use super::shape::Shape;
use super::sphere::TURN;
use crate::meter::Meter;
use crate::store::{Bits, Column};
use crate::{DocId, Pace, Raw, Rejection, Stopped};

/// The work of taking a document from the tree.
const ENTRY_WORK: usize = 16;

type Entry = GeomWithData<Rectangle<Point>, DocId>;

pub(crate) struct ShapeIndex {
    is_spherical: bool,
    tree: RTree<Entry>,
    shapes: Column<Option<Shape>>,
    docs: Bits,
}

impl ShapeIndex {
    pub(crate) fn new(is_spherical: bool) -> Self {
        Self { is_spherical, tree: RTree::new(), shapes: Column::default(), docs: Bits::default() }
    }

    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Option<Shape>, Rejection> {
        let shape = match values {
            [] => return Ok(None),
            [Raw::Text(text)] => Shape::parse(text, self.is_spherical),
            _ => Err("the value must be one string of well-known text".into()),
        };
        shape
            .map(Some)
            .map_err(|reason| Rejection::new(format!("Error indexing geoshape: {reason}")))
    }

    /// Replaces the document's shape, if it has changed.
    pub(crate) fn put(&mut self, doc: DocId, shape: Option<Shape>) {
        let entry = |shape: &Shape| Entry::new(shape.bounds().into(), doc);
        let old = self.shapes.get(doc);
        if *old == shape {
            return;
        }
        if let Some(old) = old {
            self.tree.remove(&entry(old));
            self.docs.remove(doc);
        }
        if let Some(shape) = &shape {
            self.tree.insert(entry(shape));
            self.docs.insert(doc);
        }
        self.shapes.set(doc, shape);
    }

    /// The document need not be there.
    pub(crate) fn remove(&mut self, doc: DocId) {
        self.put(doc, None);
    }

    /// That of the tree is an estimate, for nodes that are half full.
    pub(crate) fn heap_size(&self) -> usize {
        2 * self.tree.size() * size_of::<RTreeNode<Entry>>()
            + self.shapes.heap_size()
            + self.docs.heap_size()
    }

    /// The documents whose shape has that relation to `shape`.
    pub(crate) fn matching(
        &self,
        relation: Relation,
        shape: &Shape,
        pace: Pace,
    ) -> Result<Bits, Stopped> {
        let mut meter = Meter::new(pace);
        let mut docs =
            if relation == Relation::Disjoint { self.docs.clone() } else { Bits::default() };
        self.collect(relation, shape, &mut docs, &mut meter)?;
        if self.is_spherical {
            // Either shape may reach beyond the antimeridian.
            if shape.bounds().upper()[0] >= TURN / 2.0 {
                self.collect(relation, &shape.moved(-TURN), &mut docs, &mut meter)?;
            }
            if shape.bounds().lower()[0] + TURN <= self.tree.root().envelope().upper()[0] {
                self.collect(relation, &shape.moved(TURN), &mut docs, &mut meter)?;
            }
        }
        Ok(docs)
    }

    /// Adds the matches to `docs`. For `Disjoint`, it removes the others.
    fn collect(
        &self,
        relation: Relation,
        shape: &Shape,
        docs: &mut Bits,
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        let bounds = shape.bounds();
        for &Entry { data: doc, .. } in self.tree.locate_in_envelope_intersecting(bounds) {
            meter.charge(ENTRY_WORK)?;
            let Some(theirs) = self.shapes.get(doc) else { continue };
            let holds = match relation {
                Relation::Within => {
                    bounds.contains_envelope(&theirs.bounds()) && theirs.is_within(shape, meter)?
                }
                Relation::Contains => {
                    theirs.bounds().contains_envelope(&bounds) && shape.is_within(theirs, meter)?
                }
                Relation::Intersects | Relation::Disjoint => theirs.intersects(shape, meter)?,
            };
            match relation {
                Relation::Disjoint if holds => docs.remove(doc),
                _ if holds => docs.insert(doc),
                _ => {}
            }
        }
        Ok(())
    }
}
