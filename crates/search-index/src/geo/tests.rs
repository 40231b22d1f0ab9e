use std::collections::BTreeMap;
use std::ops::ControlFlow;

use fastrand::Rng;
use slotwise_search_query::query::Relation::{self, *};

use super::*;
use crate::{DocId, Raw};

fn text(text: &str) -> Raw<'_> {
    Raw::Text(text.as_bytes().into())
}

/// By the angle between unit vectors, which is not how the index works it out.
fn meters_between(a: [f64; 2], b: [f64; 2]) -> f64 {
    let unit = |point: [f64; 2]| {
        let [x, y] = point.map(f64::to_radians);
        [y.cos() * x.cos(), y.cos() * x.sin(), y.sin()]
    };
    let chord = unit(a).iter().zip(unit(b)).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    2.0 * (chord / 2.0).min(1.0).asin() * 6_372_797.560_856
}

#[test]
fn circles_agree_with_a_scan_also_at_the_edges_of_the_map() {
    let (mut rng, mut index, mut model) = (Rng::with_seed(1), GeoIndex::new(), BTreeMap::new());
    let point = |rng: &mut Rng| {
        let [x, y] = [[0.0, 0.0], [180.0, 40.0], [-20.0, 85.0], [13.4, -52.5]][rng.usize(..4)];
        let spread = 10f64.powi(rng.i32(-3..3));
        let [x, y] = [x, y].map(|it| it + spread * (rng.f64() - 0.5));
        [if x > 180.0 { x - 360.0 } else { x }, y.clamp(-85.0, 85.0)]
    };
    for step in 0..3000 {
        let points = Vec::from_iter((0..rng.usize(..3)).map(|_| point(&mut rng)));
        let values = points.iter().map(|[x, y]| Raw::Text(format!("{x},{y}").into_bytes().into()));
        let doc = rng.u32(..300);
        index.put(doc, index.parse(&Vec::from_iter(values)).unwrap());
        model.insert(doc, points);
        if step % 10 == 0 {
            let (center, meters) = (point(&mut rng), 10f64.powf(1.0 + 6.5 * rng.f64()));
            let found = index
                .within(center[0], center[1], meters, &mut || ControlFlow::Continue(()))
                .unwrap();
            for (&doc, points) in &model {
                let nearest =
                    points.iter().map(|&it| meters_between(center, it)).fold(f64::MAX, f64::min);
                assert!(
                    found.contains(doc) == (nearest <= meters) || (nearest - meters).abs() < 0.5
                );
            }
        }
    }
    assert_eq!(index.len(), model.values().map(Vec::len).sum());
}

#[test]
fn points_are_read_as_people_write_them() {
    let index = GeoIndex::new();
    for good in ["1.5,2", "1.5 2", "1.5, 2", " 1.5 , 2\r\n", "180,-85.05", "+1e1,.5"] {
        assert!(index.parse(&[text(good)]).is_ok(), "{good}");
    }
    for bad in ["", "1", "1,", "1,2,3", "a,b", "181,0", "0,86", "nan,0", "0,inf"] {
        assert!(index.parse(&[text(bad)]).is_err(), "{bad}");
    }
}

fn matching(index: &ShapeIndex, relation: Relation, shape: &Shape) -> Vec<DocId> {
    index.matching(relation, shape, &mut || ControlFlow::Continue(())).unwrap().iter().collect()
}

/// Those that the first shape has to the second.
fn relations(is_spherical: bool, first: &str, second: &str) -> Vec<Relation> {
    let mut index = ShapeIndex::new(is_spherical);
    index.put(0, index.parse(&[text(first)]).unwrap());
    let second = Shape::of_query(second, is_spherical).unwrap();
    let all = [Within, Contains, Intersects, Disjoint];
    all.into_iter().filter(|&it| !matching(&index, it, &second).is_empty()).collect()
}

#[test]
fn holes_and_boundaries_decide_relations() {
    let frame = "POLYGON((0 0, 9 0, 9 9, 0 9, 0 0), (3 3, 6 3, 6 6, 3 6, 3 3))";
    for (shape, expected) in [
        ("POINT(1 1)", &[Within, Intersects][..]),
        ("point (0 5)", &[Intersects]),
        ("POINT(3 3)", &[Intersects]),
        ("POINT(4 4)", &[Disjoint]),
        (frame, &[Within, Contains, Intersects]),
        ("POLYGON((0 0, 0 9, 9 9, 9 0))", &[Contains, Intersects]),
        ("POLYGON((3 3, 6 3, 6 6, 3 6, 3 3))", &[Intersects]),
        ("POLYGON((4 4, 5 4, 5 5, 4 4))", &[Disjoint]),
        ("POLYGON((3 3, 5 4, 5 5, 3 3))", &[Intersects]),
        ("POLYGON((0 0, 9 0, 6 3, 3 3, 0 0))", &[Within, Intersects]),
        ("POLYGON((1 1, 8 1, 8 8, 1 8, 1 1))", &[Intersects]),
        ("POLYGON((1 1, 8 1, 8 8, 1 8, 1 1), (2 2, 6 3, 7 7, 2 7, 2 2))", &[Within, Intersects]),
        ("POLYGON((9 9, 10 9, 10 10, 9 9))", &[Intersects]),
    ] {
        assert_eq!(relations(false, shape, frame), expected, "{shape}");
    }
    assert_eq!(relations(false, "POINT(1 1)", "POINT(1 1)"), [Intersects]);
}

#[test]
fn spherical_edges_are_great_circles_and_may_cross_the_antimeridian() {
    // At longitude 0 its northern edge reaches 59.21 degrees, and its southern edge 49.11.
    let wide = "POLYGON((-60 30, 60 30, 60 40, -60 40, -60 30))";
    let pacific =
        "POLYGON((170 -10, -170 -10, -170 10, 170 10, 170 -10), (-178 1, -177 1, -177 2))";
    for (shape, container, expected) in [
        ("POINT(0 59.2)", wide, &[Within, Intersects][..]),
        ("POINT(0 59.22)", wide, &[Disjoint]),
        ("POINT(0 49.1)", wide, &[Disjoint]),
        ("POLYGON((-60 30, 60 30, 60 35, -60 35, -60 30))", wide, &[Within, Intersects]),
        ("POLYGON((-60 30, -60 20, 60 20, 60 30, -60 30))", wide, &[Intersects]),
        ("POINT(180 0)", pacific, &[Within, Intersects]),
        ("POINT(-175 0)", pacific, &[Within, Intersects]),
        ("POINT(-177.1 1.1)", pacific, &[Disjoint]),
        ("POINT(0 0)", pacific, &[Disjoint]),
        ("POLYGON((-179 -5, 179 -5, 179 -4))", pacific, &[Within, Intersects]),
        (pacific, "POINT(-175 0)", &[Contains, Intersects]),
        ("POINT(5 89)", "POLYGON((0 80, 10 80, 50 90))", &[Within, Intersects]),
    ] {
        assert_eq!(relations(true, shape, container), expected, "{shape}");
    }
}

#[test]
fn invalid_shapes_are_refused_with_the_reason() {
    for (shape, reason) in [
        ("LINESTRING(0 0, 1 1)", "only POINT and POLYGON"),
        ("POLYGON", "Expected '(' at offset 7"),
        ("POINT(1, 2)", "Expected a coordinate"),
        ("POINT(1 nan)", "Expected a coordinate"),
        ("POINT(1 2) x", "Expected the end"),
        ("POLYGON((0 0, 0 1, 0 0))", "fewer than three"),
        ("POLYGON((0 0, 0 1, 0 2, 0 0))", "touches itself"),
        ("POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))", "touches itself"),
        ("POLYGON((0 0, 4 0, 4 4, 0 0), (5 5, 6 5, 6 6))", "not inside"),
        ("POLYGON((0 0, 9 0, 9 9, 0 0), (5 1, 7 1, 7 3), (6 1, 8 1, 8 3))", "holes overlap"),
        ("POINT(1 100)", "need a FLAT field"),
        ("POLYGON((0 80, 120 80, -120 80, 0 80))", "around a pole"),
    ] {
        let error = Shape::of_query(shape, true).unwrap_err();
        assert!(error.contains(reason), "{shape}: {error}");
    }
}

/// A valid polygon with corners in a small grid, whose edges are level, upright or at 45 degrees.
/// So each of the four triangles between a square's diagonals is wholly in it or wholly outside.
struct GridPolygon {
    text: String,
    /// A bit for each triangle in the polygon.
    triangles: u128,
    /// A bit for each corner of a triangle in the polygon or on its boundary.
    corners: u128,
}

impl GridPolygon {
    const SIZE: i32 = 5;

    fn new(rng: &mut Rng) -> Self {
        loop {
            let mut rings = vec![Self::ring(rng)];
            let text = |rings: &[Vec<[i32; 2]>]| {
                let ring = |ring: &Vec<[i32; 2]>| {
                    Vec::from_iter(ring.iter().map(|[x, y]| format!("{x} {y}"))).join(",")
                };
                format!("POLYGON(({}))", Vec::from_iter(rings.iter().map(ring)).join("),("))
            };
            if Shape::of_query(&text(&rings), false).is_err() {
                continue;
            }
            for _ in 0..10 {
                rings.push(Self::ring(rng));
                if Shape::of_query(&text(&rings), false).is_err() {
                    rings.pop();
                }
            }
            let mut polygon = Self { text: text(&rings), triangles: 0, corners: 0 };
            polygon.fill(&rings);
            return polygon;
        }
    }

    fn ring(rng: &mut Rng) -> Vec<[i32; 2]> {
        let is_aligned = |a: [i32; 2], b: [i32; 2]| {
            let [x, y] = [a[0] - b[0], a[1] - b[1]];
            x * y == 0 || x.abs() == y.abs()
        };
        let (len, reach) = (rng.usize(3..8), rng.i32(1..=Self::SIZE));
        let origin = [(); 2].map(|()| rng.i32(0..=Self::SIZE - reach));
        let mut ring = Vec::new();
        while ring.len() < len || !is_aligned(ring[0], ring[ring.len() - 1]) {
            let next = origin.map(|start| start + rng.i32(0..=reach));
            if ring.last().is_none_or(|&last| is_aligned(last, next)) {
                ring.push(next);
            }
        }
        ring
    }

    fn fill(&mut self, rings: &[Vec<[i32; 2]>]) {
        let edges = rings.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1)));
        for triangle in 0..4 * Self::SIZE * Self::SIZE {
            let [x, y] = [triangle / 4 % Self::SIZE, triangle / 4 / Self::SIZE];
            let [a, b] = [triangle, triangle + 1]
                .map(|it| [[0, 0], [1, 0], [1, 1], [0, 1]][it as usize % 4]);
            let probe = [(x, 0), (y, 1)]
                .map(|(start, axis)| f64::from(start) + (f64::from(a[axis] + b[axis]) + 0.5) / 3.0);
            let crossings = edges.clone().filter(|(from, to)| {
                let (from, to) = (from.map(f64::from), to.map(f64::from));
                (from[1] > probe[1]) != (to[1] > probe[1])
                    && probe[0]
                        < from[0] + (probe[1] - from[1]) * (to[0] - from[0]) / (to[1] - from[1])
            });
            if crossings.count() % 2 == 1 {
                self.triangles |= 1 << triangle;
                self.corners |= 1 << (64 + triangle / 4);
                for [across, up] in [a, b] {
                    self.corners |= 1 << (x + across + (y + up) * (Self::SIZE + 1));
                }
            }
        }
    }
}

#[test]
fn relations_agree_with_those_of_sets_of_triangles() {
    let (mut rng, mut index, mut model) =
        (Rng::with_seed(1), ShapeIndex::new(false), BTreeMap::new());
    for _ in 0..600 {
        let (doc, polygon) = (rng.u32(..80), GridPolygon::new(&mut rng));
        let shape = Shape::of_query(&polygon.text, false).unwrap();
        for relation in [Within, Contains, Intersects, Disjoint] {
            let holds = |theirs: &GridPolygon| match relation {
                Within => theirs.triangles & !polygon.triangles == 0,
                Contains => polygon.triangles & !theirs.triangles == 0,
                Intersects => theirs.corners & polygon.corners != 0,
                Disjoint => theirs.corners & polygon.corners == 0,
            };
            let expected =
                Vec::from_iter(model.iter().filter(|(_, it)| holds(it)).map(|(&doc, _)| doc));
            assert_eq!(
                matching(&index, relation, &shape),
                expected,
                "{relation:?} {}",
                polygon.text
            );
        }
        if rng.u8(..4) == 0 {
            index.remove(doc);
            model.remove(&doc);
        } else {
            index.put(doc, Some(shape));
            model.insert(doc, polygon);
        }
    }
}

#[test]
fn a_polygon_of_many_vertices_needs_no_pass_over_them_for_each_document() {
    let vertex = |step: i32| {
        let (sine, cosine) = (f64::from(step) * std::f64::consts::TAU / 20_000.0).sin_cos();
        format!("{} {}", 50.5 * cosine, 50.5 * sine)
    };
    let circle = format!("POLYGON(({}))", Vec::from_iter((0..20_000).map(vertex)).join(","));
    let mut index = ShapeIndex::new(false);
    for doc in 0..100 {
        let triangle = format!("POLYGON(({doc} 0, {doc} 1, {doc}.9 0))");
        index.put(doc, index.parse(&[text(&triangle)]).unwrap());
    }
    let mut paces = 0..4;
    let mut pace = || paces.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
    let found =
        index.matching(Within, &Shape::of_query(&circle, false).unwrap(), &mut pace).unwrap();
    assert!(found.iter().eq(0..50));
}
