//! The arguments of the six search commands.

use slotwise_collections::sorted_set::{Direction, SortedSet};
use slotwise_engine::{Args, Error, Outcome, args, keyword};

use super::area::{Area, Shape};
use super::polygon::Polygon;
use super::sphere::Point;
use super::{locate, parse_point, parse_unit};

/// How a command spells its search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Search,
    SearchAndStore,
    AroundPoint { may_store: bool },
    AroundMember { may_store: bool },
}

impl Form {
    pub(super) fn source<'a>(self, args: Args<'a>) -> &'a [u8] {
        args[if self == Self::SearchAndStore { 2 } else { 1 }]
    }

    pub(super) fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::SearchAndStore)
    }

    fn takes_store_options(self) -> bool {
        matches!(
            self,
            Self::AroundPoint { may_store: true } | Self::AroundMember { may_store: true }
        )
    }
}

#[derive(Default)]
pub(super) struct Query<'a> {
    centre: Option<Point>,
    from_member: bool,
    from_point: bool,
    shape: Option<Shape>,
    /// Whether BYPOLYGON is known. Redis lacks it, but a Valkey primary or its AOF may send it.
    allows_polygon: bool,
    /// The length in metres of the unit in which distances are given and reported.
    pub(super) unit: f64,
    /// The order of the results, by distance.
    pub(super) order: Option<Direction>,
    pub(super) count: Option<usize>,
    /// Whether the first `count` places found will do, rather than the nearest.
    pub(super) any: bool,
    pub(super) with_distance: bool,
    pub(super) with_hash: bool,
    pub(super) with_point: bool,
    pub(super) destination: Option<&'a [u8]>,
    pub(super) stores_distances: bool,
}

impl<'a> Query<'a> {
    /// `set` is the source, in which a member at the centre is looked up.
    pub(super) fn parse(
        args: Args<'a>,
        form: Form,
        set: Option<&SortedSet>,
        is_replayed: bool,
    ) -> Outcome<Self> {
        let mut query = Self { allows_polygon: is_replayed, ..Self::default() };
        let mut rest = match form {
            Form::Search => &args[2..],
            Form::SearchAndStore => {
                query.destination = Some(args[1]);
                &args[3..]
            }
            Form::AroundPoint { .. } => {
                query.centre = Some(parse_point(args[2], args[3])?);
                query.parse_circle(args[4], args[5])?;
                &args[6..]
            }
            Form::AroundMember { .. } => {
                if set.is_some() {
                    query.centre_on(set, args[2])?;
                    query.parse_circle(args[3], args[4])?;
                }
                &args[5..]
            }
        };
        while let [option, tail @ ..] = rest {
            rest = &tail[query.parse_option(option, tail, form, set)?..];
        }
        query.check(args[0], form)?;
        Ok(query)
    }

    /// `None` only if there is no source to find the centre in.
    pub(super) fn area(&self) -> Option<Area<'_>> {
        Some(Area { centre: self.centre?, shape: self.shape.as_ref()? })
    }

    /// How many facts are listed with each place.
    pub(super) fn details(&self) -> usize {
        usize::from(self.with_distance) + usize::from(self.with_hash) + usize::from(self.with_point)
    }

    /// Returns how many of `values` belong to the option.
    fn parse_option(
        &mut self,
        option: &[u8],
        values: Args<'a>,
        form: Form,
        set: Option<&SortedSet>,
    ) -> Outcome<usize> {
        match (&*keyword(option), values) {
            (b"WITHDIST", _) => self.with_distance = true,
            (b"WITHHASH", _) => self.with_hash = true,
            (b"WITHCOORD", _) => self.with_point = true,
            (b"ANY", _) => self.any = true,
            (b"ASC", _) => self.order = Some(Direction::Ascending),
            (b"DESC", _) => self.order = Some(Direction::Descending),
            (b"STOREDIST", _) if form == Form::SearchAndStore => self.stores_distances = true,
            (name @ (b"STORE" | b"STOREDIST"), [key, ..]) if form.takes_store_options() => {
                (self.destination, self.stores_distances) = (Some(*key), name == b"STOREDIST");
                return Ok(1);
            }
            (b"COUNT", [count, ..]) => {
                let count = usize::try_from(args::integer(count)?).ok().filter(|&count| count > 0);
                self.count = Some(count.ok_or(Error::new("ERR COUNT must be > 0"))?);
                return Ok(1);
            }
            (name, _) if form.is_search() => return self.parse_area_option(name, values, set),
            _ => return Err(Error::SYNTAX),
        }
        Ok(0)
    }

    fn parse_area_option(
        &mut self,
        name: &[u8],
        values: Args,
        set: Option<&SortedSet>,
    ) -> Outcome<usize> {
        match (name, values, &self.shape) {
            (b"FROMMEMBER", [member, ..], _) if !self.from_point => {
                self.centre_on(set, member).and(Ok(1))
            }
            (b"FROMLONLAT", [longitude, latitude, ..], _) if !self.from_member => {
                (self.centre, self.from_point) = (Some(parse_point(longitude, latitude)?), true);
                Ok(2)
            }
            (b"BYRADIUS", [radius, unit, ..], None | Some(Shape::Circle { .. })) => {
                self.parse_circle(radius, unit).and(Ok(2))
            }
            (b"BYBOX", [width, height, unit, ..], None | Some(Shape::Box { .. })) => {
                self.parse_box(width, height, unit).and(Ok(3))
            }
            (b"BYPOLYGON", [count, coordinates @ ..], None | Some(Shape::Polygon(_)))
                if self.allows_polygon =>
            {
                Ok(1 + self.parse_polygon(count, coordinates)?)
            }
            _ => Err(Error::SYNTAX),
        }
    }

    fn centre_on(&mut self, set: Option<&SortedSet>, member: &[u8]) -> Outcome {
        (self.centre, self.from_member) = (locate(set, member), true);
        if set.is_some() && self.centre.is_none() {
            return Err(Error::new("ERR could not decode requested zset member"));
        }
        Ok(())
    }

    fn parse_circle(&mut self, radius: &[u8], unit: &[u8]) -> Outcome {
        let radius = args::float(radius).or(Err(Error::new("ERR need numeric radius")))?;
        if radius < 0.0 {
            return Err(Error::new("ERR radius cannot be negative"));
        }
        self.unit = parse_unit(unit)?;
        self.shape = Some(Shape::Circle { radius: radius * self.unit });
        Ok(())
    }

    fn parse_box(&mut self, width: &[u8], height: &[u8], unit: &[u8]) -> Outcome {
        let width = args::float(width).or(Err(Error::new("ERR need numeric width")))?;
        let height = args::float(height).or(Err(Error::new("ERR need numeric height")))?;
        if width < 0.0 || height < 0.0 {
            return Err(Error::new("ERR height or width cannot be negative"));
        }
        self.unit = parse_unit(unit)?;
        self.shape = Some(Shape::Box {
            half_width: width / 2.0 * self.unit,
            half_height: height / 2.0 * self.unit,
        });
        Ok(())
    }

    /// Returns how many of `coordinates` belong to the polygon.
    fn parse_polygon(&mut self, count: &[u8], coordinates: Args) -> Outcome<usize> {
        let count = usize::try_from(args::integer(count)?).or(Err(Error::SYNTAX))?;
        let pairs = coordinates.as_chunks().0.get(..count).ok_or(Error::SYNTAX)?;
        let vertices = pairs.iter().map(|[longitude, latitude]| parse_point(longitude, latitude));
        let polygon = Polygon::new(vertices.collect::<Outcome<_>>()?).ok_or(Error::SYNTAX)?;
        (self.centre, self.unit) = (Some(polygon.centre()), 1.0);
        self.shape = Some(Shape::Polygon(polygon));
        Ok(2 * count)
    }

    fn check(&self, command: &[u8], form: Form) -> Outcome {
        let lacks = |choices: &[u8]| {
            Err(Error::join(&[b"ERR exactly one of ", choices, b" can be specified for ", command]))
        };
        if self.destination.is_some() && self.details() > 0 {
            let culprit =
                if form.is_search() { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(format!(
                "ERR {culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )
            .into())
        } else if form.is_search() && self.centre.is_none() && !self.from_member {
            lacks(b"FROMMEMBER or FROMLONLAT")
        } else if form.is_search() && self.shape.is_none() {
            lacks(b"BYRADIUS and BYBOX")
        } else if self.any && self.count.is_none() {
            Err(Error::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }
}
