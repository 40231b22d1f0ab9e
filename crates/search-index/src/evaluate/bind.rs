//! Binding a plan to one partition: looking up its terms, and choosing how to test each range.

use std::cell::Cell;
use std::cmp::Reverse;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;

use slotwise_search_query::query::Proximity;

use super::filter::Filter;
use super::matcher::{All, Any, Kind, Matcher, Merit, Term};
use crate::analysis::Derived;
use crate::fields::{Key, NumberIndex, Values, frequency, text_fields};
use crate::meter::Meter;
use crate::plan::{Expansion, Scope, Step, Test};
use crate::store::{Bits, Mask, PAGE, Posting, SHORT_FIELDS};
use crate::vector::Near;
use crate::vocabulary::Source;
use crate::{Partition, Plan, Stopped, Vocabulary};

/// A range with more matches is kept as bits, which need no sorting.
const MAX_LISTED: usize = 512;

/// How many bytes a query may spend on the matches of ranges, and again on the postings of one window.
const MEMORY_BUDGET: usize = 32 << 20;

/// A vector range's matches, after the place of their distances in a hit.
pub(super) type Distances = Vec<(usize, Vec<Near>)>;

pub(super) struct Binder<'a, 'm, 'p> {
    partition: &'a Partition,
    vocabulary: &'a Vocabulary,
    plan: &'a Plan,
    meter: &'m mut Meter<'p>,
    /// The frequencies of a single word, and of a single stem.
    frequencies: Option<[[u32; SHORT_FIELDS]; 2]>,
    range_memory: usize,
    /// How many documents have each of the text terms.
    term_counts: Vec<usize>,
    pub(super) distances: Distances,
}

/// `None` if nothing matches.
type Bound<'a> = Result<Option<Matcher<'a>>, Stopped>;

fn matcher(kind: Kind<'_>, estimate: usize) -> Matcher<'_> {
    Matcher { kind, weight: 1.0, estimate }
}

fn filter<'a>(filter: Filter<'a>, merit: Merit<'a>, estimate: usize) -> Option<Matcher<'a>> {
    (estimate > 0).then(|| matcher(Kind::Filter(filter, merit), estimate))
}

fn any(mut children: Vec<Matcher<'_>>, is_expansion: bool, weight: f64) -> Option<Matcher<'_>> {
    // Which children a partition lacks must not show in the score, so only what cannot change it is simplified.
    if children.is_empty()
        || weight == 1.0
            && matches!(children[..], [Matcher { kind: Kind::Term(_) | Kind::Filter(..), .. }])
    {
        return children.pop();
    }
    let estimate = children.iter().map(|child| child.estimate).sum();
    let waiting = (0..children.len()).map(|index| Reverse((0, index))).collect();
    let any = Any { children, is_expansion, active: Vec::new(), waiting };
    Some(Matcher { kind: Kind::Any(Box::new(any)), weight, estimate })
}

impl<'a, 'm, 'p> Binder<'a, 'm, 'p> {
    pub(super) fn new(
        partition: &'a Partition,
        vocabulary: &'a Vocabulary,
        plan: &'a Plan,
        meter: &'m mut Meter<'p>,
    ) -> Self {
        let schema = partition.schema();
        let frequencies = [false, true].map(|is_stem| {
            let mut fields = text_fields(schema);
            std::array::from_fn(|_| fields.next().map_or(1, |(_, field)| frequency(field, is_stem)))
        });
        let frequencies = schema.keeps_frequencies.then_some(frequencies);
        let (term_counts, distances) = (Vec::new(), Vec::new());
        Self {
            partition,
            vocabulary,
            plan,
            meter,
            frequencies,
            range_memory: 0,
            term_counts,
            distances,
        }
    }

    /// How many documents a window may span. It is a page, unless the query has a great many common terms.
    pub(super) fn span(&self) -> usize {
        let memory =
            |span: usize| self.term_counts.iter().map(|&count| count.min(span)).sum::<usize>();
        let mut span = PAGE;
        while span > 1 && memory(span) * size_of::<Posting>() > MEMORY_BUDGET {
            span /= 2;
        }
        span
    }

    /// `candidates` is about how many documents the step will be asked about.
    pub(super) fn bind(&mut self, step: &'a Step, candidates: usize) -> Bound<'a> {
        self.meter.charge(32)?;
        let everything = self.partition.len();
        let bound = match &step.test {
            Test::All(children, proximity) => self.all(children, *proximity, candidates)?,
            Test::Any(steps) => {
                let mut children = Vec::new();
                for step in steps {
                    children.extend(self.bind(step, candidates)?);
                }
                return Ok(any(children, false, step.weight));
            }
            Test::Expansion(scope, expansion) => {
                return Ok(any(self.expand(scope, expansion)?, true, step.weight));
            }
            Test::Not(child) | Test::Optional(child) => {
                match (self.bind(child, candidates)?, &step.test) {
                    (None, _) => filter(Filter::Everything, Merit::None, everything),
                    (Some(child), Test::Not(_)) => {
                        Some(matcher(Kind::Not(Box::new(child)), everything))
                    }
                    (Some(child), _) => Some(matcher(Kind::Optional(Box::new(child)), everything)),
                }
            }
            leaf => self.leaf(leaf, candidates)?,
        };
        Ok(bound.map(|matcher| Matcher { weight: step.weight, ..matcher }))
    }

    fn all(
        &mut self,
        steps: &'a [Step],
        proximity: Option<Proximity>,
        mut candidates: usize,
    ) -> Bound<'a> {
        // Ranges come last, since the other children decide how best to test them.
        let mut turns = Vec::from_iter(0..steps.len());
        turns.sort_by_key(|&index| matches!(steps[index].test, Test::Numeric(..)));
        let mut children = vec![None; steps.len()];
        for index in turns {
            let Some(child) = self.bind(&steps[index], candidates)? else { return Ok(None) };
            candidates = candidates.min(child.estimate);
            children[index] = Some(child);
        }
        let children: Vec<_> = children.into_iter().flatten().collect();
        let mut by_estimate = Vec::from_iter(0..children.len());
        by_estimate.sort_by_key(|&index| children[index].estimate);
        let Some(estimate) = by_estimate.first().map(|&index| children[index].estimate) else {
            return Ok(None);
        };
        let all = All { children, by_estimate, proximity, matches: Mask::EMPTY };
        Ok(Some(matcher(Kind::All(Box::new(all)), estimate)))
    }

    fn leaf(&mut self, test: &'a Test, candidates: usize) -> Bound<'a> {
        let partition = self.partition;
        let values = |field| partition.field(field).map(|index| &index.values);
        let of_bits = |bits: Bits| {
            let len = bits.len();
            filter(Filter::Bits(bits), Merit::Value, len)
        };
        Ok(match *test {
            Test::Everything => {
                filter(Filter::Everything, Merit::Term { name: b"*", idf: 1.0 }, partition.len())
            }
            Test::Term(ref scope, ref rated) => self.term(scope, &rated.term, rated.idf),
            Test::Numeric(field, ref range)
                if let Some(Values::Numbers(numbers)) = values(field) =>
            {
                self.range(numbers, range, candidates)?
                    .and_then(|(docs, count)| filter(docs, Merit::Value, count))
            }
            Test::Geo { field, longitude, latitude, meters }
                if let Some(Values::Points(points)) = values(field) =>
            {
                of_bits(points.within(longitude, latitude, meters, self.meter.pace())?)
            }
            Test::Shape(field, relation, ref shape)
                if let Some(Values::Shapes(shapes)) = values(field) =>
            {
                of_bits(shapes.matching(relation, shape, self.meter.pace())?)
            }
            Test::VectorRange { ref target, radius, epsilon, distance }
                if let Some(Values::Vectors(vectors)) = values(target.field) =>
            {
                let found = vectors.within(&target.vector, radius, epsilon, self.meter.pace())?;
                let bound = filter(
                    Filter::List(found.iter().map(|near| near.doc).collect()),
                    Merit::None,
                    found.len(),
                );
                self.distances.extend(distance.map(|place| (place, found)));
                bound
            }
            Test::Missing(field)
                if let Some(docs) = partition.field(field).and_then(|it| it.missing.as_ref()) =>
            {
                let len = docs.len() as usize;
                filter(Filter::of_bitmap(docs, len), Merit::None, len)
            }
            _ => None,
        })
    }

    /// Gives a filter and its estimate, or `None` if no number is in the range.
    pub(super) fn range(
        &mut self,
        numbers: &'a NumberIndex,
        range: &RangeInclusive<Key>,
        candidates: usize,
    ) -> Result<Option<(Filter<'a>, usize)>, Stopped> {
        // Listing a match takes about as long as testing four candidates.
        let mut count = 0;
        let is_wide = numbers.between(range).any(|entries| {
            count += entries.len();
            count > candidates / 4
        });
        self.meter.charge(count / 64)?;
        let end = self.partition.table.keys.end();
        self.range_memory += if is_wide {
            0
        } else if count <= MAX_LISTED {
            4 * count
        } else {
            end / 8
        };
        if count == 0 {
            return Ok(None);
        } else if is_wide || self.range_memory > MEMORY_BUDGET {
            return Ok(Some((Filter::Scan(numbers, range.clone()), self.partition.len())));
        } else if count <= MAX_LISTED {
            self.meter.charge(4 * count)?;
            return Ok(Some((
                Filter::of_docs(numbers.between(range).flatten().map(|entry| entry.doc)),
                count,
            )));
        }
        let mut bits = Bits::below(end);
        for entries in numbers.between(range) {
            entries.iter().for_each(|entry| bits.insert(entry.doc));
            self.meter.charge(entries.len())?;
        }
        Ok(Some((Filter::Bits(bits), count)))
    }

    fn term(&mut self, scope: &'a Scope, text: &'a [u8], idf: f64) -> Option<Matcher<'a>> {
        if let Source::Tags(field) = scope.source {
            let docs = self.vocabulary.tag_dictionary(field)?.get(text)?;
            return filter(Filter::of_set(docs), Merit::Term { name: text, idf }, docs.len());
        }
        let entry = self.vocabulary.terms.get(text)?;
        let is_stem = text.first() == Some(&(Derived::Stem as u8));
        let term = Term {
            text,
            idf,
            cursor: entry.postings.cursor(),
            fields: &scope.fields,
            frequencies: self.frequencies.map(|both| both[usize::from(is_stem)]),
            postings: Vec::new(),
            hint: Cell::new(0),
        };
        self.term_counts.push(entry.count as usize);
        Some(matcher(Kind::Term(Box::new(term)), entry.count as usize))
    }

    /// Terms that have come since the plan was made count too, so that the matches are those of one state of the data.
    fn expand(
        &mut self,
        scope: &'a Scope,
        expansion: &'a Expansion,
    ) -> Result<Vec<Matcher<'a>>, Stopped> {
        let Expansion { pattern, terms, is_cut_short, stamps } = expansion;
        self.meter.charge(32 * terms.len())?;
        if stamps.contains(&self.vocabulary.stamp(scope.source)) {
            return Ok(terms
                .iter()
                .filter_map(|rated| self.term(scope, &rated.term, rated.idf))
                .collect());
        }
        let (mut current, formula) = (Vec::new(), self.plan.formula);
        self.vocabulary.expand(scope.source, pattern, self.meter, |term, count| {
            current.push(match terms.binary_search_by(|rated| rated.term.as_slice().cmp(term)) {
                Ok(index) => (term, terms[index].idf),
                Err(index) if *is_cut_short && index == terms.len() => return Break(()),
                Err(_) => (term, formula.map_or(0.0, |formula| formula.idf(count))),
            });
            Continue(())
        })?;
        Ok(current.into_iter().filter_map(|(term, idf)| self.term(scope, term, idf)).collect())
    }
}
