//! The index of a GEO field.
//!
//! A point is rounded to the middle of a cell, under a metre wide, in the grid of Redis's geohashes.
//! The index sorts cells by their band of latitude, and within a band from west to east. So a
//! circle's bounding box is one range in each band that it crosses.

use std::f64::consts::FRAC_PI_2;
use std::ops::RangeInclusive;

use crate::meter::Meter;
use crate::store::{Bits, HeapSize, Lists, Sorted};
use crate::{DocId, Pace, Raw, Rejection, Stopped};

/// In metres, as in Redis's GEO commands.
const EARTH_RADIUS: f64 = 6_372_797.560_856;
const CELLS: u32 = 1 << 26;
/// How many rows of cells make a band, which is then 2.3 km wide.
const BAND: u32 = 1 << 13;
const MAX_TEXT_LEN: usize = 128;
/// The work of a search in the sorted list, or of one distance.
const WORK: usize = 16;

/// A coordinate's degrees, which reach as far below zero as above.
#[derive(Clone, Copy)]
struct Axis(f64);

const LONGITUDE: Axis = Axis(180.0);
const LATITUDE: Axis = Axis(85.051_128_78);

impl Axis {
    /// Degrees beyond the axis get the index of its end.
    fn index(self, degrees: f64) -> u32 {
        (((degrees + self.0) / (2.0 * self.0) * f64::from(CELLS)) as u32).min(CELLS - 1)
    }

    fn middle(self, index: u32) -> f64 {
        (f64::from(index) + 0.5) / f64::from(CELLS) * (2.0 * self.0) - self.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Cell {
    column: u32,
    row: u32,
}

impl HeapSize for Cell {}

impl Cell {
    const NONE: Self = Self { column: CELLS, row: CELLS };

    /// From a longitude and a latitude, with a comma or a space between them.
    fn parse(value: &Raw) -> Result<Self, Rejection> {
        let invalid = || Rejection::new("Invalid geo string");
        let Raw::Text(text) = value else { return Err(invalid()) };
        if text.len() > MAX_TEXT_LEN {
            return Err(Rejection::new(format!(
                "Geo string cannot be longer than {MAX_TEXT_LEN} bytes"
            )));
        }
        let text = str::from_utf8(text).map_err(|_| invalid())?.trim();
        let (longitude, latitude) =
            text.split_once(',').or_else(|| text.split_once(' ')).ok_or_else(invalid)?;
        let number = |text: &str| text.trim().parse::<f64>().map_err(|_| invalid());
        let (longitude, latitude) = (number(longitude)?, number(latitude)?);
        if longitude.abs() <= LONGITUDE.0 && latitude.abs() <= LATITUDE.0 {
            Ok(Self { column: LONGITUDE.index(longitude), row: LATITUDE.index(latitude) })
        } else {
            Err(Rejection::new(format!("Invalid geo coordinates: {longitude:.6}, {latitude:.6}")))
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    cell: Cell,
    doc: DocId,
}

impl Entry {
    fn place(&self) -> (u32, u32) {
        (self.cell.row / BAND, self.cell.column)
    }

    fn is_before(&self, other: &Self) -> bool {
        (self.place(), self.cell.row, self.doc) < (other.place(), other.cell.row, other.doc)
    }
}

/// A document's points. The default has none.
#[derive(Default)]
pub(crate) struct Points(Vec<Cell>);

pub(crate) struct GeoIndex {
    entries: Sorted<Entry>,
    cells: Lists<Cell>,
}

impl GeoIndex {
    pub(crate) fn new() -> Self {
        Self { entries: Sorted::default(), cells: Lists::new(Cell::NONE) }
    }

    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Points, Rejection> {
        values.iter().map(Cell::parse).collect::<Result<_, _>>().map(Points)
    }

    /// Replaces the document's points, if they have changed.
    pub(crate) fn put(&mut self, doc: DocId, Points(cells): Points) {
        if self.cells.get(doc).eq(cells.iter().copied()) {
            return;
        }
        for entry in self.cells.get(doc).map(|cell| Entry { cell, doc }) {
            self.entries.remove(|other| other.is_before(&entry));
        }
        for entry in cells.iter().map(|&cell| Entry { cell, doc }) {
            self.entries.insert(entry, |other| other.is_before(&entry));
        }
        self.cells.set(doc, &cells);
    }

    /// The document need not be there.
    pub(crate) fn remove(&mut self, doc: DocId) {
        self.put(doc, Points::default());
    }

    /// How many points there are.
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.entries.heap_size() + self.cells.heap_size()
    }

    /// The documents with a point in the circle.
    pub(crate) fn within(
        &self,
        longitude: f64,
        latitude: f64,
        meters: f64,
        pace: Pace,
    ) -> Result<Bits, Stopped> {
        let circle = Circle::new(longitude, latitude, meters);
        let (rows, columns) = (circle.rows(), circle.columns());
        let (mut docs, mut meter) = (Bits::default(), Meter::new(pace));
        for band in rows.start() / BAND..=rows.end() / BAND {
            for columns in &columns {
                let start = self.entries.find(|it| it.place() < (band, *columns.start()));
                let end = self.entries.find_from(start, |it| it.place() <= (band, *columns.end()));
                for entries in self.entries.between(start, end) {
                    meter.charge(WORK * (1 + entries.len()))?;
                    let inside = entries
                        .iter()
                        .filter(|it| rows.contains(&it.cell.row) && circle.contains(it.cell));
                    inside.for_each(|entry| docs.insert(entry.doc));
                }
            }
        }
        Ok(docs)
    }
}

/// All its angles are in radians.
struct Circle {
    longitude: f64,
    latitude: f64,
    radius: f64,
    latitude_cosine: f64,
    radius_haversine: f64,
}

fn haversine(angle: f64) -> f64 {
    (angle / 2.0).sin().powi(2)
}

impl Circle {
    fn new(longitude: f64, latitude: f64, meters: f64) -> Self {
        let (longitude, latitude, radius) =
            (longitude.to_radians(), latitude.to_radians(), meters / EARTH_RADIUS);
        let radius_haversine =
            if radius / 2.0 < FRAC_PI_2 { haversine(radius) } else { f64::INFINITY };
        Self { longitude, latitude, radius, latitude_cosine: latitude.cos(), radius_haversine }
    }

    fn contains(&self, cell: Cell) -> bool {
        let (longitude, latitude) =
            (LONGITUDE.middle(cell.column).to_radians(), LATITUDE.middle(cell.row).to_radians());
        let across = self.latitude_cosine * latitude.cos() * haversine(longitude - self.longitude);
        haversine(latitude - self.latitude) + across <= self.radius_haversine
    }

    fn rows(&self) -> RangeInclusive<u32> {
        let row = |latitude: f64| LATITUDE.index(latitude.to_degrees());
        row(self.latitude - self.radius)..=row(self.latitude + self.radius)
    }

    /// There are two ranges if the circle crosses the antimeridian.
    fn columns(&self) -> Vec<RangeInclusive<u32>> {
        if self.latitude.abs() + self.radius >= FRAC_PI_2 {
            return vec![0..=CELLS];
        }
        let reach = (self.radius.sin() / self.latitude_cosine).min(1.0).asin();
        let (west, east) =
            ((self.longitude - reach).to_degrees(), (self.longitude + reach).to_degrees());
        let turns = [-360.0, 0.0, 360.0].map(|turn| (west + turn, east + turn));
        let on_the_map =
            turns.into_iter().filter(|&(west, east)| west <= LONGITUDE.0 && east >= -LONGITUDE.0);
        on_the_map.map(|(west, east)| LONGITUDE.index(west)..=LONGITUDE.index(east)).collect()
    }
}
