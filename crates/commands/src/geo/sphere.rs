//! Distances on a spherical Earth, in metres.
//!
//! Stored distances show every bit of a result, so the order of operations here is part of the
//! behaviour.

use std::f64::consts::PI;

/// The radius that Redis's distances assume.
pub(super) const EARTH_RADIUS: f64 = 6_372_797.560_856;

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
        2.0 * EARTH_RADIUS * haversine.sqrt().asin()
    }

    pub(super) fn north_south_distance_to(self, other: Self) -> f64 {
        EARTH_RADIUS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}
