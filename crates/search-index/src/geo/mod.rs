//! The indexes of GEO and GEOSHAPE fields.

mod points;
mod ring;
mod shape;
mod shapes;
mod sphere;
#[cfg(test)]
mod tests;
mod wkt;

pub(crate) use points::{GeoIndex, Points};
pub(crate) use shape::Shape;
pub(crate) use shapes::ShapeIndex;
