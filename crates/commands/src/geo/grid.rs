//! Geohashes: the world as a grid of cells, numbered so that a cell's points are a range of scores.
//!
//! A cell's number interleaves the bits of its column and row. A point's score is the number of its
//! cell in the finest grid, 52 bits, which a double holds exactly; the top bits of that are the
//! number of the cell around it in any coarser grid.

use std::ops::Range;

use super::sphere::Point;

/// Bits per coordinate in the finest grid.
pub(super) const FINEST: u32 = 26;

/// A coordinate's values, which reach as far below zero as above.
#[derive(Clone, Copy)]
struct Axis(f64);

const LONGITUDE: Axis = Axis(180.0);
/// Scores cover the latitudes of a square Mercator map.
const LATITUDE: Axis = Axis(85.051_128_78);
/// Standard geohash strings cover all latitudes.
const FULL_LATITUDE: Axis = Axis(90.0);

impl Axis {
    /// The very end of the axis gets an index of its own, one past the grid.
    fn index(self, degrees: f64, bits: u32) -> u32 {
        ((degrees + self.0) / (2.0 * self.0) * f64::from(1 << bits)) as u32
    }

    fn extent(self, index: u32, bits: u32) -> Range<f64> {
        let edge = |index: f64| index / f64::from(1 << bits) * (2.0 * self.0) - self.0;
        edge(f64::from(index))..edge(f64::from(index) + 1.0)
    }

    fn middle(self, index: u32) -> f64 {
        let Range { start, end } = self.extent(index, FINEST);
        ((start + end) / 2.0).clamp(-self.0, self.0)
    }
}

/// Whether `point` can be given a score.
pub(super) fn covers(point: Point) -> bool {
    point.longitude.abs() <= LONGITUDE.0 && point.latitude.abs() <= LATITUDE.0
}

pub(super) fn score_of(point: Point) -> f64 {
    Cell::around(point, FINEST).number() as f64
}

/// The middle of the cell that `score` names. Any sorted set can be read this way, so a score that
/// names no cell still gives a point on the map.
pub(super) fn point_of(score: f64) -> Point {
    const BEYOND_WORDS: f64 = (1_u128 << u64::BITS) as f64;
    let number = match score {
        ..0.0 => score as i64 as u64,
        ..BEYOND_WORDS => score as u64,
        _ => 0,
    };
    Point {
        longitude: LONGITUDE.middle(gather_even_bits(number >> 1)),
        latitude: LATITUDE.middle(gather_even_bits(number)),
    }
}

/// The standard geohash of `point`. Scores have too few bits for its last digit, which is zero.
pub(super) fn geohash(point: Point) -> [u8; 11] {
    const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
    let cell =
        Cell { row: FULL_LATITUDE.index(point.latitude, FINEST), ..Cell::around(point, FINEST) };
    std::array::from_fn(|place| {
        let shift = (2 * FINEST).checked_sub(5 * (place as u32 + 1));
        DIGITS[shift.map_or(0, |shift| (cell.number() >> shift) as usize % 32)]
    })
}

/// A cell of the grid with `bits` bits per coordinate.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Cell {
    column: u32,
    row: u32,
    bits: u32,
}

impl Cell {
    pub(super) fn around(point: Point, bits: u32) -> Self {
        Self {
            column: LONGITUDE.index(point.longitude, bits),
            row: LATITUDE.index(point.latitude, bits),
            bits,
        }
    }

    /// The cell so many steps to the east and north. The grid wraps around at every edge.
    pub(super) fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by: i32| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.bits),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    pub(super) fn longitudes(self) -> Range<f64> {
        LONGITUDE.extent(self.column, self.bits)
    }

    pub(super) fn latitudes(self) -> Range<f64> {
        LATITUDE.extent(self.row, self.bits)
    }

    /// The scores of the points in this cell.
    pub(super) fn scores(self) -> Range<f64> {
        let first_score = |number: u64| (number << (2 * (FINEST - self.bits))) as f64;
        first_score(self.number())..first_score(self.number() + 1)
    }

    fn number(self) -> u64 {
        spread_to_even_bits(self.column) << 1 | spread_to_even_bits(self.row)
    }
}

/// Entry `n` keeps every other group of `1 << n` bits.
const GROUP_MASKS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

fn spread_to_even_bits(value: u32) -> u64 {
    (0..5).rev().fold(u64::from(value), |bits, n| (bits | bits << (1 << n)) & GROUP_MASKS[n])
}

fn gather_even_bits(value: u64) -> u32 {
    (0..5).fold(value & GROUP_MASKS[0], |bits, n| (bits | bits >> (1 << n)) & GROUP_MASKS[n + 1])
        as u32
}
