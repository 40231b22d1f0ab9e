//! Draws a spherical shape on the plane of longitudes and latitudes, where the flat predicates apply.
//!
//! An edge is the shorter arc of a great circle, which on that plane is a curve. It is cut into
//! straight pieces that stay within a metre of the arc for each 100 km of their length. A shape's
//! west end lies from -180 up to 180, and one that crosses the antimeridian goes on beyond 180.

use super::ring::Point;
use super::wkt::{MAX_VERTICES, Outline, too_many_vertices};

pub(super) const TURN: f64 = 360.0;
const POLE: f64 = 90.0;
const TOLERANCE: f64 = 1e-5;
/// How often an edge may be halved.
const MAX_DEPTH: u32 = 8;

pub(super) fn flatten(outline: Outline) -> Result<Outline, String> {
    let rings = match outline {
        Outline::Point(point) => return Ok(Outline::Point(normalized(point)?)),
        Outline::Polygon(rings) => rings,
    };
    let (mut flat, mut west, mut room) = (Vec::new(), None, MAX_VERTICES);
    for ring in rings {
        let mut ring = ring.into_iter().map(normalized).collect::<Result<Vec<_>, _>>()?;
        unwrap(&mut ring, &mut west)?;
        let mut vertices = Vec::new();
        for (at, &from) in ring.iter().enumerate() {
            trace(from, ring[(at + 1) % ring.len()], &mut vertices);
            if vertices.len() > room {
                return Err(too_many_vertices());
            }
        }
        room -= vertices.len();
        flat.push(vertices);
    }
    Ok(Outline::Polygon(flat))
}

fn normalized([x, y]: Point) -> Result<Point, String> {
    if x.abs() > TURN || y.abs() > POLE {
        return Err(format!(
            "{x} {y} is not a longitude and a latitude; other coordinates need a FLAT field"
        ));
    }
    Ok([x - TURN * (x / TURN + 0.5).floor(), y])
}

/// Adds whole turns to longitudes, so that no edge jumps across the map. The first ring sets
/// `shell_west`, and the others are moved to the east of it.
fn unwrap(ring: &mut [Point], shell_west: &mut Option<f64>) -> Result<(), String> {
    let crossing = |from: f64, to: f64| {
        f64::from(i8::from(from - to > TURN / 2.0) - i8::from(to - from > TURN / 2.0))
    };
    let mut turns = vec![0.0];
    for (at, from) in ring.iter().enumerate() {
        turns.push(turns[at] + crossing(from[0], ring[(at + 1) % ring.len()][0]));
    }
    let longitudes = ring.iter().zip(&turns).map(|(point, turns)| point[0] + TURN * turns);
    let west = longitudes.clone().fold(f64::INFINITY, f64::min);
    if turns[ring.len()] != 0.0 || longitudes.fold(west, f64::max) > west + TURN {
        return Err("a polygon that goes around a pole is not supported".into());
    }
    let excess = ((west - shell_west.unwrap_or(-TURN / 2.0)) / TURN).floor();
    shell_west.get_or_insert(west - TURN * excess);
    ring.iter_mut().zip(turns).for_each(|(point, turns)| point[0] += TURN * (turns - excess));
    Ok(())
}

/// Appends the vertices of an edge, without its end. On the plane a pole is a line, which an edge
/// meets at the longitude of its other end.
fn trace(from: Point, to: Point, out: &mut Vec<Point>) {
    match (from[1].abs() == POLE, to[1].abs() == POLE) {
        (false, false) => bisect(from, to, MAX_DEPTH, out),
        (true, false) => out.push([to[0], from[1]]),
        (true, true) if from[1] == to[1] => {}
        (_, true) => out.extend([from, [from[0], to[1]]]),
    }
}

/// Gives the same vertices in both directions, so that neighbours still share their border.
fn bisect(from: Point, to: Point, depth: u32, out: &mut Vec<Point>) {
    let (width, height) = ((to[0] - from[0]).abs(), (to[1] - from[1]).abs());
    let tangents = from[1].to_radians().tan() + to[1].to_radians().tan();
    let latitude = tangents.atan2(2.0 * (width / 2.0).to_radians().cos()).to_degrees();
    let bulge = (latitude - (from[1] + to[1]) / 2.0).abs();
    // An arc across the equator is S-shaped, so its middle says little.
    let is_wavy = from[1] * to[1] < 0.0 && width > 1.0;
    if depth > 0
        && (is_wavy
            || bulge * width > TOLERANCE * (width * width + height * height)
                && width + height > TOLERANCE)
    {
        let middle = [(from[0] + to[0]) / 2.0, latitude];
        bisect(from, middle, depth - 1, out);
        bisect(middle, to, depth - 1, out);
    } else {
        out.push(from);
    }
}
