//! FILTER and GEOFILTER, the old way to restrict a query by a number or a place.

use std::ops::Bound;

use slotwise_engine::args::rounded_float;
use slotwise_engine::{Error, Outcome, keyword};
use slotwise_search_query::query::{Clause, Node, Query};
use slotwise_search_query::schema::{Kind, Schema};

use crate::arguments::{Arguments, invalid};

/// As many as a schema can have fields.
const MAX_FILTERS: usize = 1024;

pub(super) struct Filter<'a> {
    field: &'a [u8],
    condition: Condition,
    /// Whether a number was the empty string, which dialect 1 reads as zero.
    has_blank: bool,
}

enum Condition {
    Range { min: Bound<f64>, max: Bound<f64> },
    Circle { longitude: f64, latitude: f64, meters: f64 },
}

fn number(text: &[u8]) -> Option<f64> {
    if text.is_empty() { Some(0.0) } else { rounded_float(text) }
}

fn bound(text: &[u8], side: &str) -> Outcome<Bound<f64>> {
    let digits = text.strip_prefix(b"(").unwrap_or(text);
    let refusal = || invalid([format!("Bad {side} range: ").as_bytes(), digits].concat());
    let value = number(digits).ok_or_else(refusal)?;
    Ok(if digits.len() < text.len() { Bound::Excluded(value) } else { Bound::Included(value) })
}

impl<'a> Filter<'a> {
    pub(super) fn numeric(arguments: &mut Arguments<'a>) -> Outcome<Self> {
        let [Some(field), Some(min), Some(max)] = [(); 3].map(|()| arguments.next()) else {
            return Err(invalid("FILTER requires 3 arguments"));
        };
        let condition = Condition::Range { min: bound(min, "lower")?, max: bound(max, "upper")? };
        Ok(Self { field, condition, has_blank: min.is_empty() || max.is_empty() })
    }

    pub(super) fn geo(arguments: &mut Arguments<'a>) -> Outcome<Self> {
        let [Some(field), Some(longitude), Some(latitude), Some(radius), Some(unit)] =
            [(); 5].map(|()| arguments.next())
        else {
            return Err(invalid("GEOFILTER requires 5 arguments"));
        };
        let has_blank = [longitude, latitude, radius].iter().any(|text| text.is_empty());
        let read = |text: &[u8], name| {
            if text.is_empty() { Ok(0.0) } else { Arguments::new(&[text]).float(name) }
        };
        let (longitude, latitude) = (read(longitude, "<lon>")?, read(latitude, "<lat>")?);
        let meters = read(radius, "<radius>")?
            * match &*keyword(unit) {
                b"M" => 1.0,
                b"KM" => 1000.0,
                b"FT" => 0.3048,
                b"MI" => 1609.34,
                _ => return Err(invalid([b"Unknown distance unit ", unit].concat())),
            };
        if longitude.abs() > 180.0 || latitude.abs() > 90.0 {
            return Err(Error::new("SEARCH_SYNTAX Invalid GeoFilter lat/lon"));
        }
        if meters <= 0.0 {
            return Err(Error::new("SEARCH_SYNTAX Invalid GeoFilter radius"));
        }
        Ok(Self { field, condition: Condition::Circle { longitude, latitude, meters }, has_blank })
    }

    fn clause(&self, schema: &Schema, dialect: u8) -> Outcome<Clause> {
        if self.has_blank && dialect > 1 {
            return Err(invalid("Numeric/Geo filter value/s cannot be empty"));
        }
        let refuse = |parts: &[&[u8]]| Err(Error::join(&[b"SEARCH_QUERY_BAD ", &parts.concat()]));
        match (schema.field(self.field).map(|(id, field)| (id, &field.kind)), &self.condition) {
            (Some((field, Kind::Numeric)), &Condition::Range { min, max }) => {
                Ok(Clause::Numeric { field, min, max })
            }
            (Some((field, Kind::Geo)), &Condition::Circle { longitude, latitude, meters }) => {
                Ok(Clause::Geo { field, longitude, latitude, meters })
            }
            _ if dialect == 1 => Ok(Clause::Nothing),
            (None, _) => refuse(&[b"Unknown Field '", self.field, b"'"]),
            (_, Condition::Range { .. }) => {
                refuse(&[b"Field is not a numeric field, field: ", self.field])
            }
            (_, Condition::Circle { .. }) => {
                refuse(&[b"Field is not a geo field, field: ", self.field])
            }
        }
    }
}

/// The query whose matches also pass all `filters`.
pub(super) fn restrict(
    query: Query,
    filters: &[Filter],
    schema: &Schema,
    dialect: u8,
) -> Outcome<Query> {
    if filters.is_empty() {
        return Ok(query);
    }
    if filters.len() > MAX_FILTERS {
        return Err(
            format!("SEARCH_LIMIT_OVER A query can have {MAX_FILTERS} filters at most").into()
        );
    }
    let mut children = vec![query.root];
    for filter in filters {
        children.push(Node { clause: filter.clause(schema, dialect)?, weight: 1.0 });
    }
    let root = Node { clause: Clause::All { children, proximity: None }, weight: 1.0 };
    Ok(Query { root, nearest: query.nearest })
}
