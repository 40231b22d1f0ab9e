//! The indexes of GEO and GEOSHAPE fields.

use slotwise_search_query::query::Relation;

use crate::store::Bits;
use crate::{DocId, Pace, Raw, Rejection, Stopped};

/// A document's points. The default has none.
#[derive(Default)]
pub(crate) struct Points(Vec<u64>);

pub(crate) struct GeoIndex {}

impl GeoIndex {
    pub(crate) fn new() -> Self { todo!() }
    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Points, Rejection> { todo!() }
    /// Replaces the document's points, if they have changed.
    pub(crate) fn put(&mut self, doc: DocId, points: Points) { todo!() }
    /// The document need not be there.
    pub(crate) fn remove(&mut self, doc: DocId) { todo!() }
    /// How many points there are.
    pub(crate) fn len(&self) -> usize { todo!() }
    pub(crate) fn heap_size(&self) -> usize { todo!() }
    /// The documents with a point in the circle.
    pub(crate) fn within(&self, longitude: f64, latitude: f64, meters: f64, pace: Pace) -> Result<Bits, Stopped> { todo!() }
}

/// A valid point or polygon.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shape {}

impl Shape {
    /// Reads a query's well-known text, once for each plan. An error is the text of the reply.
    pub(crate) fn of_query(text: &str, is_spherical: bool) -> Result<Self, String> { todo!() }
}

pub(crate) struct ShapeIndex {}

impl ShapeIndex {
    pub(crate) fn new(is_spherical: bool) -> Self { todo!() }
    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Option<Shape>, Rejection> { todo!() }
    /// Replaces the document's shape, if it has changed.
    pub(crate) fn put(&mut self, doc: DocId, shape: Option<Shape>) { todo!() }
    /// The document need not be there.
    pub(crate) fn remove(&mut self, doc: DocId) { todo!() }
    pub(crate) fn heap_size(&self) -> usize { todo!() }
    /// The documents whose shape has that relation to `shape`.
    pub(crate) fn matching(&self, relation: Relation, shape: &Shape, pace: Pace) -> Result<Bits, Stopped> { todo!() }
}
