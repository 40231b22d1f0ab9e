//! The polygons of Valkey's `GEOSEARCHSTORE ... BYPOLYGON`, which its replicas must repeat.
//!
//! Edges are straight lines in longitude and latitude. Stored distances show every bit of the
//! centre, so the order of operations is part of the behaviour.

use std::ops::Range;

use super::sphere::{Point, degrees};

pub(super) struct Polygon {
    vertices: Vec<Point>,
}

impl Polygon {
    /// `None` for fewer than three vertices.
    pub(super) fn new(vertices: Vec<Point>) -> Option<Self> {
        (vertices.len() >= 3).then_some(Self { vertices })
    }

    /// The place above the vertices' mean position in space.
    pub(super) fn centre(&self) -> Point {
        let (mut x, mut y, mut z) = (0.0, 0.0, 0.0);
        for vertex in &self.vertices {
            let (longitude, latitude) =
                (vertex.longitude.to_radians(), vertex.latitude.to_radians());
            x += latitude.cos() * longitude.cos();
            y += latitude.cos() * longitude.sin();
            z += latitude.sin();
        }
        let from_axis = f64::sqrt(x * x + y * y);
        Point { longitude: degrees(y.atan2(x)), latitude: degrees(z.atan2(from_axis)) }
    }

    /// Whether a line from `point` to the east crosses an odd number of edges.
    pub(super) fn contains(&self, point: Point) -> bool {
        let previous = self.vertices.iter().cycle().skip(self.vertices.len() - 1);
        let crossed = self.vertices.iter().zip(previous).filter(|(from, to)| {
            let (run, rise) = (to.longitude - from.longitude, to.latitude - from.latitude);
            (from.latitude > point.latitude) != (to.latitude > point.latitude)
                && point.longitude < run * (point.latitude - from.latitude) / rise + from.longitude
        });
        crossed.count() % 2 == 1
    }

    /// The longitudes and latitudes that the polygon spans.
    pub(super) fn bounds(&self) -> (Range<f64>, Range<f64>) {
        let span = |coordinate: fn(&Point) -> f64| {
            let values = || self.vertices.iter().map(coordinate);
            values().fold(f64::INFINITY, f64::min)..values().fold(f64::NEG_INFINITY, f64::max)
        };
        (span(|vertex| vertex.longitude), span(|vertex| vertex.latitude))
    }

    /// The distance from `centre` to the farthest corner of the bounds.
    pub(super) fn reach(&self, centre: Point) -> f64 {
        let (longitudes, latitudes) = self.bounds();
        let corners = [longitudes.start, longitudes.end].into_iter().flat_map(|longitude| {
            [latitudes.start, latitudes.end].map(|latitude| Point { longitude, latitude })
        });
        corners.map(|corner| centre.distance_to(corner)).fold(0.0, f64::max)
    }
}
