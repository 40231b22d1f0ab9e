//! Points and polygons, and their relations as the OGC's simple features define them.

use std::ops::ControlFlow;

use slotwise_collections::block_size;

use super::ring::{Bounds, Location, Meeting, Point, Ring};
use super::sphere;
use super::wkt::{self, Outline};
use crate::Stopped;
use crate::meter::Meter;
use crate::store::HeapSize;

/// How often checking a polygon may call its pace, which comes to some tenths of a second. Only
/// thousands of long edges that lie side by side take more.
const MAX_VALIDATION_PACES: usize = 4096;

/// A valid point or polygon.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shape(Form);

#[derive(Debug, Clone, PartialEq)]
enum Form {
    Point(Point),
    Polygon(Box<Polygon>),
}

#[derive(Debug, Clone, PartialEq)]
struct Polygon {
    shell: Ring,
    holes: Box<[Ring]>,
}

impl HeapSize for Option<Shape> {
    fn heap_size(&self) -> usize {
        let Some(Shape(Form::Polygon(polygon))) = self else { return 0 };
        let rings = polygon.holes.iter().chain([&polygon.shell]).map(Ring::heap_size);
        block_size(size_of::<Polygon>())
            + block_size(size_of_val(&*polygon.holes))
            + rings.sum::<usize>()
    }
}

impl Shape {
    /// Reads a query's well-known text. An error is the text of the reply.
    pub(crate) fn of_query(text: &str, is_spherical: bool) -> Result<Self, String> {
        Self::parse(text.as_bytes(), is_spherical)
            .map_err(|reason| format!("SEARCH_VALUE_BAD Error querying geoshape index: {reason}"))
    }

    pub(super) fn parse(text: &[u8], is_spherical: bool) -> Result<Self, String> {
        let outline = wkt::parse(text)?;
        Ok(Self(match if is_spherical { sphere::flatten(outline)? } else { outline } {
            Outline::Point(point) => Form::Point(point),
            Outline::Polygon(rings) => Form::Polygon(
                Polygon::new(rings).map_err(|flaw| format!("invalid geometry: {flaw}"))?.into(),
            ),
        }))
    }

    pub(super) fn bounds(&self) -> Bounds {
        match &self.0 {
            Form::Point(point) => Bounds::from_point(*point),
            Form::Polygon(polygon) => polygon.shell.bounds,
        }
    }

    /// The same shape, `distance` further east.
    pub(super) fn moved(&self, distance: f64) -> Self {
        Self(match &self.0 {
            Form::Point([x, y]) => Form::Point([x + distance, *y]),
            Form::Polygon(polygon) => {
                let holes = polygon.holes.iter().map(|hole| hole.moved(distance)).collect();
                Form::Polygon(Polygon { shell: polygon.shell.moved(distance), holes }.into())
            }
        })
    }

    /// A point on a polygon's boundary is not within it. As in Redis, nothing is within a point.
    pub(super) fn is_within(&self, other: &Self, meter: &mut Meter) -> Result<bool, Stopped> {
        match (&self.0, &other.0) {
            (_, Form::Point(_)) => Ok(false),
            (Form::Point(point), Form::Polygon(other)) => {
                Ok(other.locate(*point, meter)? == Location::Inside)
            }
            (Form::Polygon(polygon), Form::Polygon(other)) => polygon.is_within(other, meter),
        }
    }

    /// Shapes that only touch intersect too.
    pub(super) fn intersects(&self, other: &Self, meter: &mut Meter) -> Result<bool, Stopped> {
        match (&self.0, &other.0) {
            (Form::Point(point), Form::Point(other)) => Ok(point == other),
            (Form::Point(point), Form::Polygon(polygon))
            | (Form::Polygon(polygon), Form::Point(point)) => {
                Ok(polygon.locate(*point, meter)? != Location::Outside)
            }
            (Form::Polygon(polygon), Form::Polygon(other)) => polygon.intersects(other, meter),
        }
    }
}

impl Polygon {
    fn new(rings: Vec<Vec<Point>>) -> Result<Self, &'static str> {
        const TOO_FEW: &str = "a ring has fewer than three different points";
        let mut rings = rings.into_iter().map(Ring::new);
        let shell = rings.next().flatten().ok_or(TOO_FEW)?;
        let polygon = Self { shell, holes: rings.collect::<Option<_>>().ok_or(TOO_FEW)? };
        let mut paces = 0..MAX_VALIDATION_PACES;
        let mut pace =
            || paces.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
        match polygon.flaw(&mut Meter::new(&mut pace)) {
            Ok(None) => Ok(polygon),
            Ok(Some(flaw)) => Err(flaw),
            Err(Stopped) => Err("the polygon is too intricate to check"),
        }
    }

    fn flaw(&self, meter: &mut Meter) -> Result<Option<&'static str>, Stopped> {
        for ring in self.holes.iter().chain([&self.shell]) {
            if !ring.is_simple(meter)? {
                return Ok(Some("a ring crosses or touches itself"));
            }
        }
        for (at, hole) in self.holes.iter().enumerate() {
            let meeting = hole.meet(&self.shell, meter)?;
            if !meeting.is_covered() || meeting.shares_a_line() {
                return Ok(Some("a hole is not inside the outer ring"));
            }
            for other in &self.holes[..at] {
                let meeting = hole.meet(other, meter)?;
                if meeting.overlaps() || meeting.shares_a_line() {
                    return Ok(Some("two holes overlap"));
                }
            }
        }
        Ok(None)
    }

    fn locate(&self, point: Point, meter: &mut Meter) -> Result<Location, Stopped> {
        let location = self.shell.locate(point, meter)?;
        if location != Location::Inside {
            return Ok(location);
        }
        meter.charge(self.holes.len())?;
        for hole in &self.holes {
            match hole.locate(point, meter)? {
                Location::Inside => return Ok(Location::Outside),
                Location::Boundary => return Ok(Location::Boundary),
                Location::Outside => {}
            }
        }
        Ok(Location::Inside)
    }

    fn is_within(&self, other: &Self, meter: &mut Meter) -> Result<bool, Stopped> {
        if !self.shell.meet(&other.shell, meter)?.is_covered() {
            return Ok(false);
        }
        for hole in &other.holes {
            if hole.meet(&self.shell, meter)?.overlaps() && self.hole_around(hole, meter)?.is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn intersects(&self, other: &Self, meter: &mut Meter) -> Result<bool, Stopped> {
        let shells = self.shell.meet(&other.shell, meter)?;
        let mut is_in_a_hole = |inner: &Self, outer: &Self| {
            outer.hole_around(&inner.shell, meter).map(|hole| hole.is_some_and(|it| !it.touches))
        };
        Ok(shells.touches
            || shells.overlaps() && !is_in_a_hole(self, other)? && !is_in_a_hole(other, self)?)
    }

    /// How `ring` lies to the hole that covers it, if one does.
    fn hole_around(&self, ring: &Ring, meter: &mut Meter) -> Result<Option<Meeting>, Stopped> {
        for hole in &self.holes {
            let meeting = ring.meet(hole, meter)?;
            if meeting.is_covered() {
                return Ok(Some(meeting));
            }
        }
        Ok(None)
    }
}
