//! The area that a search covers, and the cells to read for it.
//!
//! A search reads the cell around its centre and up to eight neighbours, in a grid coarse enough
//! for those to cover the area. Unsorted results come in the order of these cells, and `ANY` keeps
//! the first ones, so both the choice of grid and the order of neighbours show in replies.

use std::ops::Range;

use super::grid::{Cell, FINEST};
use super::polygon::Polygon;
use super::sphere::{EARTH_RADIUS, MARGIN, Point, Screen, degrees};

/// Half the width of a Mercator map, in metres.
const HALF_MAP_WIDTH: f64 = 20_037_726.37;

/// The cells to read, as steps to the east and to the north.
const NEIGHBOURHOOD: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// Lengths are in metres.
pub(super) enum Shape {
    Circle { radius: f64 },
    Box { half_width: f64, half_height: f64 },
    Polygon(Polygon),
}

pub(super) struct Area<'a> {
    pub(super) centre: Point,
    pub(super) shape: &'a Shape,
}

impl Area<'_> {
    /// A quick test to come before [`distance_within`](Self::distance_within), if the shape has one.
    pub(super) fn screen(&self) -> Option<Screen> {
        match *self.shape {
            Shape::Circle { radius } => Some(Screen::for_circle(self.centre, radius)),
            Shape::Box { half_width, half_height } => {
                Some(Screen::for_box(self.centre, half_width, half_height))
            }
            Shape::Polygon(_) => None,
        }
    }

    /// How far `point` is from the centre, if it lies within the area.
    pub(super) fn distance_within(&self, point: Point) -> Option<f64> {
        match *self.shape {
            Shape::Circle { radius } => {
                let distance = self.centre.distance_to(point);
                if distance > radius { None } else { Some(distance) }
            }
            Shape::Box { half_width, half_height } => {
                let abreast = Point { longitude: self.centre.longitude, ..point };
                let outside = point.north_south_distance_to(self.centre) > half_height
                    || (point.parallel_distance_to(abreast) * MARGIN >= half_width
                        && point.distance_to(abreast) > half_width);
                (!outside).then(|| self.centre.distance_to(point))
            }
            Shape::Polygon(ref polygon) => {
                polygon.contains(point).then(|| self.centre.distance_to(point))
            }
        }
    }

    /// The cells in which points of the area may lie.
    pub(super) fn cells(&self) -> impl Iterator<Item = Cell> {
        let (longitudes, latitudes) = self.bounds();
        let mut bits = self.estimate_grid();
        let mut home = Cell::around(self.centre, bits);
        let falls_short = home.moved(0, 1).latitudes().end < latitudes.end
            || home.moved(0, -1).latitudes().start > latitudes.start
            || home.moved(1, 0).longitudes().end < longitudes.end
            || home.moved(-1, 0).longitudes().start > longitudes.start;
        if falls_short && bits > 1 {
            bits -= 1;
            home = Cell::around(self.centre, bits);
        }

        let mut previous = None;
        NEIGHBOURHOOD
            .into_iter()
            .filter(move |&(east, north)| {
                bits == 1
                    || !(stops_short(&longitudes, home.longitudes(), east)
                        || stops_short(&latitudes, home.latitudes(), north))
            })
            .map(move |(east, north)| home.moved(east, north))
            // In the coarsest grid, opposite neighbours are the same cell.
            .filter(move |&cell| previous.replace(cell) != Some(cell))
    }

    /// The longitudes and latitudes that the area spans.
    fn bounds(&self) -> (Range<f64>, Range<f64>) {
        let (half_width, half_height) = match *self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { half_width, half_height } => (half_width, half_height),
            Shape::Polygon(ref polygon) => return polygon.bounds(),
        };
        let Point { longitude, latitude } = self.centre;
        let rise = degrees(half_height / EARTH_RADIUS);
        // The edge nearer the pole spans the most degrees.
        let poleward = latitude + if latitude < 0.0 { -rise } else { rise };
        let reach = degrees(half_width / EARTH_RADIUS / poleward.to_radians().cos());
        (longitude - reach..longitude + reach, latitude - rise..latitude + rise)
    }

    /// The bits per coordinate of a grid whose cells are about as wide as the area.
    fn estimate_grid(&self) -> u32 {
        let mut reach = match *self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { half_width, half_height } => {
                (half_width * half_width + half_height * half_height).sqrt()
            }
            Shape::Polygon(ref polygon) => polygon.reach(self.centre),
        };
        if reach == 0.0 {
            return FINEST;
        }
        let mut doublings = 0u32;
        while reach < HALF_MAP_WIDTH {
            reach *= 2.0;
            doublings += 1;
        }
        // Cells narrow towards the poles.
        let latitude = self.centre.latitude.abs();
        let margin = 1 + u32::from(latitude > 66.0) + u32::from(latitude > 80.0);
        doublings.saturating_sub(margin).clamp(1, FINEST)
    }
}

/// Whether, along one axis, `area` ends within `cell` on the side that `step` points to.
fn stops_short(area: &Range<f64>, cell: Range<f64>, step: i32) -> bool {
    (step < 0 && cell.start < area.start) || (step > 0 && cell.end > area.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_screen_excludes_most_points_outside_and_none_inside() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut outside, mut excluded) = (0, 0);
        for _ in 0..50_000 {
            let mut around = |middle: f64, reach: f64| middle + (rng.f64() * 2.0 - 1.0) * reach;
            let centre = Point { longitude: around(0.0, 180.0), latitude: around(0.0, 85.0) };
            let size = 10_f64.powf(around(3.5, 4.0));
            let reach = 2.0 * degrees(size / EARTH_RADIUS);
            let point = Point {
                longitude: (around(centre.longitude, reach) + 180.0).rem_euclid(360.0) - 180.0,
                latitude: around(centre.latitude, reach).clamp(-85.05, 85.05),
            };
            for shape in [
                Shape::Circle { radius: size },
                Shape::Circle { radius: centre.distance_to(point) },
                Shape::Box { half_width: size, half_height: 3.0 * size },
            ] {
                let area = Area { centre, shape: &shape };
                let is_excluded = area.screen().unwrap().excludes(point);
                let is_outside = area.distance_within(point).is_none();
                assert!(is_outside || !is_excluded);
                outside += usize::from(is_outside);
                excluded += usize::from(is_excluded);
            }
        }
        assert!(excluded * 4 > outside * 3, "{excluded} of {outside}");
    }
}
