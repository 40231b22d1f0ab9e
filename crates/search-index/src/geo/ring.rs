//! Simple closed curves, and how two of them lie to each other.
//!
//! Every decision rests on which side of a line a vertex is, and that is computed exactly. No
//! point of intersection is ever constructed, so shapes that touch are told from those that cross.

use std::cmp::Ordering;

use rstar::{AABB, Envelope};
use slotwise_collections::block_size;

use crate::Stopped;
use crate::meter::Meter;

pub(super) type Point = [f64; 2];
pub(super) type Bounds = AABB<Point>;

/// How many consecutive edges, or boxes of them, share a bounding box.
const FANOUT: usize = 8;
/// The work of comparing two edges.
const EDGE_WORK: usize = 4;

/// Runs anticlockwise, so its inside is to the left of each edge.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Ring {
    /// Edge `n` begins at vertex `n`. The first is not repeated at the end.
    vertices: Box<[Point]>,
    /// A tree over the edges, from the lowest level up to below `bounds`.
    levels: Box<[Box<[Bounds]>]>,
    pub(super) bounds: Bounds,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    Inside,
    Boundary,
    Outside,
}

/// Where some stretch of a ring runs, seen from another ring.
#[derive(Clone, Copy, Default)]
struct Course {
    inside: bool,
    along: bool,
    outside: bool,
}

impl Course {
    fn add(&mut self, location: Location) {
        match location {
            Location::Inside => self.inside = true,
            Location::Boundary => self.along = true,
            Location::Outside => self.outside = true,
        }
    }
}

/// How one ring lies to another.
#[derive(Clone, Copy, Default)]
pub(super) struct Meeting {
    first: Course,
    second: Course,
    /// Whether the curves have a point in common.
    pub(super) touches: bool,
}

impl Meeting {
    /// Whether no part of the first is outside the second.
    pub(super) fn is_covered(self) -> bool {
        !self.first.outside
    }

    /// Whether their insides have a point in common.
    pub(super) fn overlaps(self) -> bool {
        self.first.inside || self.second.inside || self.is_covered()
    }

    pub(super) fn shares_a_line(self) -> bool {
        self.first.along
    }
}

impl Ring {
    /// The vertices may run either way, and the last may repeat the first. Fails for fewer than three.
    pub(super) fn new(mut vertices: Vec<Point>) -> Option<Self> {
        vertices.dedup();
        if vertices.first() == vertices.last() {
            vertices.pop();
        }
        let len = Some(vertices.len()).filter(|&len| len >= 3)?;
        // The lowest of the leftmost vertices is a convex corner.
        let corner = (0..len).reduce(|a, b| if vertices[b] < vertices[a] { b } else { a })?;
        if side(vertices[(corner + len - 1) % len], vertices[corner], vertices[(corner + 1) % len])
            .is_lt()
        {
            vertices.reverse();
        }

        let merged = |boxes: &[Bounds]| boxes.iter().fold(boxes[0], |all, it| all.merged(it));
        let mut level = Vec::from_iter(
            (0..len).map(|at| Bounds::from_corners(vertices[at], vertices[(at + 1) % len])),
        );
        let mut levels = Vec::new();
        while level.len() > FANOUT {
            level = level.chunks(FANOUT).map(merged).collect();
            levels.push(level.as_slice().into());
        }
        Some(Self { vertices: vertices.into(), levels: levels.into(), bounds: merged(&level) })
    }

    /// The same ring, `distance` further east.
    pub(super) fn moved(&self, distance: f64) -> Self {
        let point = |[x, y]: Point| [x + distance, y];
        let bounds = |it: &Bounds| Bounds::from_corners(point(it.lower()), point(it.upper()));
        Self {
            vertices: self.vertices.iter().copied().map(point).collect(),
            levels: self.levels.iter().map(|level| level.iter().map(bounds).collect()).collect(),
            bounds: bounds(&self.bounds),
        }
    }

    pub(super) fn heap_size(&self) -> usize {
        let levels = self.levels.iter().map(|level| block_size(size_of_val(&**level)));
        block_size(size_of_val(&*self.vertices))
            + block_size(size_of_val(&*self.levels))
            + levels.sum::<usize>()
    }

    fn edge(&self, at: usize) -> Edge {
        let last = self.vertices.len() - 1;
        Edge {
            before: self.vertices[if at == 0 { last } else { at - 1 }],
            from: self.vertices[at],
            to: self.vertices[if at == last { 0 } else { at + 1 }],
        }
    }

    /// Visits the edges whose bounding boxes meet `area`.
    fn edges_near(
        &self,
        area: &Bounds,
        meter: &mut Meter,
        mut visit: impl FnMut(usize, Edge),
    ) -> Result<(), Stopped> {
        meter.charge(1)?;
        if self.bounds.intersects(area) {
            self.descend(self.levels.len(), 0, area, meter, &mut visit)
        } else {
            Ok(())
        }
    }

    /// Looks into the children of a box, which are on the level below `height`.
    fn descend(
        &self,
        height: usize,
        parent: usize,
        area: &Bounds,
        meter: &mut Meter,
        visit: &mut impl FnMut(usize, Edge),
    ) -> Result<(), Stopped> {
        let children = |len: usize| parent * FANOUT..len.min((parent + 1) * FANOUT);
        meter.charge(FANOUT * EDGE_WORK)?;
        let Some(below) = height.checked_sub(1) else {
            let edges = children(self.vertices.len()).map(|at| (at, self.edge(at)));
            edges
                .filter(|(_, edge)| edge.bounds().intersects(area))
                .for_each(|(at, edge)| visit(at, edge));
            return Ok(());
        };
        let level = &self.levels[below];
        let mut near = children(level.len()).filter(|&child| level[child].intersects(area));
        near.try_for_each(|child| self.descend(below, child, area, meter, visit))
    }

    /// Whether the ring neither crosses nor touches itself.
    pub(super) fn is_simple(&self, meter: &mut Meter) -> Result<bool, Stopped> {
        for at in 0..self.vertices.len() {
            let edge = self.edge(at);
            let mut is_simple = true;
            self.edges_near(&edge.bounds(), meter, |other_at, other| {
                is_simple &= other_at == at || !(edge.crosses(other) || other.passes(edge.from));
            })?;
            if !is_simple {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Counts the edges that a ray to the east crosses.
    pub(super) fn locate(&self, point: Point, meter: &mut Meter) -> Result<Location, Stopped> {
        if !self.bounds.contains_point(&point) {
            return Ok(Location::Outside);
        }
        let (mut is_inside, mut is_on_edge) = (false, false);
        let ray = Bounds::from_corners(point, [self.bounds.upper()[0], point[1]]);
        self.edges_near(&ray, meter, |_, edge| {
            is_on_edge |= edge.passes(point);
            let rises = edge.to[1] > point[1];
            is_inside ^= rises != (edge.from[1] > point[1])
                && rises == side(edge.from, edge.to, point).is_gt();
        })?;
        Ok(match (is_on_edge, is_inside) {
            (true, _) => Location::Boundary,
            (_, true) => Location::Inside,
            _ => Location::Outside,
        })
    }

    /// Between two points that the rings share, each stays on one side of the other. So it is
    /// enough to see in which direction each leaves every such point.
    pub(super) fn meet(&self, other: &Self, meter: &mut Meter) -> Result<Meeting, Stopped> {
        if self.vertices.len() > other.vertices.len() {
            let Meeting { first, second, touches } = other.meet(self, meter)?;
            return Ok(Meeting { first: second, second: first, touches });
        }
        meter.charge(1)?;
        let (mut meeting, mut crosses) = (Meeting::default(), false);
        let near_edges =
            if self.bounds.intersects(&other.bounds) { self.vertices.len() } else { 0 };
        for ours in (0..near_edges).map(|at| self.edge(at)) {
            other.edges_near(&ours.bounds(), meter, |_, theirs| {
                crosses |= ours.crosses(theirs);
                for point in [ours.from, theirs.from]
                    .into_iter()
                    .filter(|&it| ours.passes(it) && theirs.passes(it))
                {
                    meeting.touches = true;
                    meeting.first.add(theirs.heading(point, ours.to));
                    meeting.second.add(ours.heading(point, theirs.to));
                }
            })?;
            if crosses {
                let course = Course { inside: true, along: false, outside: true };
                return Ok(Meeting { first: course, second: course, touches: true });
            }
        }
        if !meeting.touches {
            meeting.first.add(other.locate(self.vertices[0], meter)?);
            meeting.second.add(self.locate(other.vertices[0], meter)?);
        }
        Ok(meeting)
    }
}

/// Has its start, and leaves its end to the next edge.
#[derive(Clone, Copy)]
struct Edge {
    /// The start of the edge before.
    before: Point,
    from: Point,
    to: Point,
}

impl Edge {
    fn bounds(self) -> Bounds {
        Bounds::from_corners(self.from, self.to)
    }

    fn passes(self, point: Point) -> bool {
        point != self.to
            && self.bounds().contains_point(&point)
            && side(self.from, self.to, point).is_eq()
    }

    /// Whether the edges meet in one point that is an end of neither.
    fn crosses(self, other: Self) -> bool {
        let parts = |a: Self, b: Self| {
            side(a.from, a.to, b.from) as i8 * (side(a.from, a.to, b.to) as i8) < 0
        };
        parts(self, other) && parts(other, self)
    }

    /// Where a first small step leads from `start`, which is on this edge, towards `target`.
    fn heading(self, start: Point, target: Point) -> Location {
        let behind = if start == self.from { self.before } else { self.from };
        let is_towards = |end: Point| {
            side(start, end, target).is_eq()
                && end.partial_cmp(&start) == target.partial_cmp(&start)
        };
        if is_towards(self.to) || is_towards(behind) {
            return Location::Boundary;
        }
        let is_left = [side(behind, start, target).is_gt(), side(start, self.to, target).is_gt()];
        let is_convex = side(behind, start, self.to).is_gt();
        match is_left {
            [true, true] => Location::Inside,
            [true, false] | [false, true] if !is_convex => Location::Inside,
            _ => Location::Outside,
        }
    }
}

/// `Greater` if `point` is to the left of the line.
fn side(from: Point, to: Point, point: Point) -> Ordering {
    let coordinates = |[x, y]: Point| robust::Coord { x, y };
    let area = robust::orient2d(coordinates(from), coordinates(to), coordinates(point));
    area.partial_cmp(&0.0).unwrap_or(Ordering::Equal)
}
