//! `geodistance`.

use super::functions::Call;
use crate::Value;
use crate::error::Result;
use crate::number;

/// In meters, as in Redis's GEO commands.
const EARTH_RADIUS: f64 = 6_372_797.560_856;

/// A longitude and a latitude, in degrees.
type Point = (f64, f64);

/// Each point is one argument, `"lon,lat"`, or two. Gives meters to two decimals, or NaN.
pub(super) fn distance(call: &Call) -> Result<Value> {
    let (from, to) = match call.arguments {
        [from, to] => (spelled(from), spelled(to)),
        [x, y, to] if x.to_number().is_some() => (pair(x, y), spelled(to)),
        [from, x, y] => (spelled(from), pair(x, y)),
        [from_x, from_y, x, y] => (pair(from_x, from_y), pair(x, y)),
        _ => (None, None),
    };
    let meters = from.zip(to).map_or(f64::NAN, |(from, to)| haversine(from, to));
    Ok(Value::Number((meters * 100.0).round() / 100.0))
}

fn pair(longitude: &Value, latitude: &Value) -> Option<Point> {
    longitude.to_number().zip(latitude.to_number())
}

fn spelled(value: &Value) -> Option<Point> {
    let text = value.as_text()?;
    let comma = text.iter().position(|byte| b", ".contains(byte))?;
    number::parse(&text[..comma]).zip(number::parse(text[comma + 1..].trim_ascii()))
}

fn haversine(from: Point, to: Point) -> f64 {
    let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
    let cosines = from.1.to_radians().cos() * to.1.to_radians().cos();
    let chord = half_sine(from.1, to.1).powi(2) + cosines * half_sine(from.0, to.0).powi(2);
    2.0 * EARTH_RADIUS * chord.clamp(0.0, 1.0).sqrt().asin()
}
