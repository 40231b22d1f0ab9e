//! Distances on a spherical Earth, in metres.
//!
//! Stored distances show every bit of a result, so the order of operations here is part of the
//! behaviour.

use std::f64::consts::PI;

/// The radius that Redis's distances assume.
pub(super) const EARTH_RADIUS: f64 = 6_372_797.560_856;

/// A factor by which estimates allow for rounding, with much to spare.
pub(super) const MARGIN: f64 = 1.000_001;

/// Unlike `f64::to_degrees`, which multiplies, this rounds as Redis does.
pub(super) fn degrees(radians: f64) -> f64 {
    radians / (PI / 180.0)
}

/// A place, in degrees.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) longitude: f64,
    pub(super) latitude: f64,
}

impl Point {
    /// The great-circle distance, by the haversine formula.
    pub(super) fn distance_to(self, other: Self) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.north_south_distance_to(other);
        }
        let along = half_sine(self.latitude, other.latitude);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let haversine = along * along + narrowing * across * across;
        // Rounding can take opposite points a little beyond the arcsine's domain.
        2.0 * EARTH_RADIUS * haversine.sqrt().min(1.0).asin()
    }

    /// The way along this point's parallel, which is a cheap upper bound of the distance to a point on it.
    pub(super) fn parallel_distance_to(self, other: Self) -> f64 {
        let angle = (other.longitude.to_radians() - self.longitude.to_radians()).abs();
        EARTH_RADIUS * self.latitude.to_radians().cos() * angle
    }

    pub(super) fn north_south_distance_to(self, other: Self) -> f64 {
        EARTH_RADIUS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}

/// Rules out most points that lie outside an area, by a lower bound of the haversine that needs no
/// trigonometry.
#[derive(Clone, Copy)]
pub(super) struct Screen {
    centre: Point,
    /// What the squared half sines of the differences in latitude and in longitude count for.
    weights: (f64, f64),
    max_haversine: f64,
}

impl Screen {
    pub(super) fn for_circle(centre: Point, radius: f64) -> Self {
        let narrowing = centre.latitude.to_radians().cos() * least_cosine(centre, radius);
        Self::new(centre, (1.0, narrowing), radius)
    }

    /// Looks only at the width, which is measured at each point's own latitude.
    pub(super) fn for_box(centre: Point, half_width: f64, half_height: f64) -> Self {
        Self::new(centre, (0.0, least_cosine(centre, half_height).powi(2)), half_width)
    }

    fn new(centre: Point, weights: (f64, f64), distance: f64) -> Self {
        Self { centre, weights, max_haversine: (distance / EARTH_RADIUS / 2.0).powi(2) * MARGIN }
    }

    pub(super) fn excludes(&self, point: Point) -> bool {
        let low_square = |from: f64, to: f64| {
            let half = ((to.to_radians() - from.to_radians()) / 2.0).abs();
            (half - half.powi(3) * (1.0 / 6.0)).max(0.0).powi(2)
        };
        let along = self.weights.0 * low_square(self.centre.latitude, point.latitude);
        let across = self.weights.1 * low_square(self.centre.longitude, point.longitude);
        along + across > self.max_haversine
    }
}

/// The least cosine of the latitudes within `distance` of `centre`.
fn least_cosine(centre: Point, distance: f64) -> f64 {
    (centre.latitude.abs().to_radians() + distance / EARTH_RADIUS).min(PI / 2.0).cos()
}
