//! VSIM.

use slotwise_engine::{Args, Context, Error, Outcome, float, keyword};
use slotwise_hnsw::{Guide, Id, Neighbor};
use slotwise_resp::Reply;

use super::pace::Pace;
use super::{integer_within, parse_ef, score, vector};
use crate::filter::{Filter, SyntaxError};
use crate::set::{Element, VectorSet};

const DEFAULT_COUNT: usize = 10;
const DEFAULT_EF: usize = 100;
/// Without FILTER-EF, how many nodes a filtered search explores for each result that is wanted.
const EFFORT_PER_RESULT: usize = 100;

#[derive(Default)]
struct Options<'a> {
    with_scores: bool,
    with_attributes: bool,
    is_exact: bool,
    count: Option<usize>,
    epsilon: Option<f32>,
    ef: Option<usize>,
    filter: Option<Filter<'a>>,
    effort: Option<usize>,
}

impl<'a> Options<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        const INVALID: Error = Error::new("ERR syntax error in VSIM command");
        let positive = |arg, error| integer_within(arg, 1..=usize::MAX, error).map(Some);
        let (mut options, mut args) = (Self::default(), args.iter().copied());
        while let Some(option) = args.next() {
            let mut value = || args.next().ok_or(INVALID);
            match &*keyword(option) {
                b"WITHSCORES" => options.with_scores = true,
                b"WITHATTRIBS" => options.with_attributes = true,
                b"TRUTH" => options.is_exact = true,
                // A search always runs on the thread of the key's shard.
                b"NOTHREAD" => {}
                b"COUNT" => options.count = positive(value()?, "ERR invalid COUNT")?,
                b"EPSILON" => {
                    let epsilon = float(value()?).ok().filter(|&epsilon| epsilon > 0.0);
                    options.epsilon =
                        Some(epsilon.ok_or(Error::new("ERR invalid EPSILON"))? as f32);
                }
                b"EF" => options.ef = Some(parse_ef(value()?)?),
                b"FILTER" => options.filter = Some(parse_filter(value()?)?),
                b"FILTER-EF" => options.effort = positive(value()?, "ERR invalid FILTER-EF")?,
                _ => return Err(INVALID),
            }
        }
        Ok(options)
    }

    fn search(&self, ctx: &Context, set: &VectorSet, query: &[u8]) -> Vec<Neighbor> {
        let count = self.count.unwrap_or(DEFAULT_COUNT);
        let ef = self.ef.unwrap_or(DEFAULT_EF).max(count);
        let effort = match self.filter {
            Some(_) => self.effort.unwrap_or(count.saturating_mul(EFFORT_PER_RESULT)),
            None => usize::MAX,
        };
        let pace = &Pace::begin();
        let search = Search { ctx, pace, filter: self.filter.as_ref() };
        let mut found = if self.is_exact {
            set.index().scan(query, count, search)
        } else {
            set.index().search(query, ef, effort, search)
        };
        pace.pause_if_due(ctx);
        found.truncate(count);
        found.retain(|it| self.epsilon.is_none_or(|epsilon| it.distance() / 2.0 <= epsilon));
        found
    }
}

struct Search<'a, 'c> {
    ctx: &'a Context<'c>,
    pace: &'a Pace,
    filter: Option<&'a Filter<'a>>,
}

impl Guide<Element> for Search<'_, '_> {
    #[inline]
    fn accepts(&mut self, _: Id, element: &Element) -> bool {
        self.filter.is_none_or(|filter| {
            // A filter can take any time.
            self.pace.pause_if_due(self.ctx);
            element.attributes.as_ref().is_some_and(|attributes| filter.accepts(attributes))
        })
    }

    #[inline]
    fn step(&mut self) {
        self.pace.step(self.ctx);
    }
}

fn parse_filter(text: &[u8]) -> Outcome<Filter<'_>> {
    Filter::parse(text).map_err(|SyntaxError { near }| {
        Error::join(&[b"ERR syntax error in FILTER expression near: ", near])
    })
}

/// Reads the element or vector to search for, and returns the arguments that follow.
fn parse_query<'a>(set: &VectorSet, args: Args<'a>) -> Outcome<(Vec<f32>, Args<'a>)> {
    if *keyword(args[0]) == *b"ELE" {
        let id = set.find(args[1]).ok_or(Error::new("ERR element not found in set"))?;
        return Ok((set.codec().decode(set.index().vector(id)), &args[2..]));
    }
    let (values, rest) = vector::parse(args)?;
    match set.projection() {
        // A vector of the stored dimension is taken to be reduced already.
        _ if values.len() == set.codec().dimension => Ok((values, rest)),
        Some(projection) => Ok((vector::project(projection, &values)?, rest)),
        None => Err(vector::dimension_mismatch(values.len(), set.codec().dimension)),
    }
}

pub(super) fn vsim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let Some(set) = ctx.value::<VectorSet>(args[1])? else {
        reply.array(0);
        return Ok(());
    };
    let (values, options) = parse_query(set, &args[2..])?;
    let options = Options::parse(options)?;
    let found = options.search(ctx, set, &set.codec().encode(values));

    let extras = usize::from(options.with_scores) + usize::from(options.with_attributes);
    let is_map = reply.is_resp3() && extras > 0;
    if is_map {
        reply.map(found.len());
    } else {
        reply.array(found.len() * (1 + extras));
    }
    for neighbor in found {
        reply.bulk(set.name(neighbor.id()));
        if is_map && extras > 1 {
            reply.array(extras);
        }
        if options.with_scores {
            reply.double(score(neighbor.distance()));
        }
        if options.with_attributes {
            reply.bulk_or_null(set.attributes(neighbor.id()));
        }
    }
    Ok(())
}
