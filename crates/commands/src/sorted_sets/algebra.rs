//! Union, intersection and difference.
//!
//! Unions and intersections take their inputs from the smallest to the largest. That bounds an
//! intersection's work, and it is the order in which Redis adds scores up, which rounding reveals.

use ahash::{AHashMap, AHashSet};
use slotwise_collections::sorted_set::SortedSet;
use slotwise_collections::{Member, Set};
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::{Listing, collect, store};

type Entry<'a> = (Member<'a>, f64);

/// What a plain set's members count as.
const PLAIN_SCORE: f64 = 1.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Union,
    Intersection,
    Difference,
}

/// What becomes of the result, which decides the options allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Reply,
    Store,
    Count,
}

/// What an input key holds.
#[derive(Clone, Copy)]
enum Members<'a> {
    Missing,
    Sorted(&'a SortedSet),
    Plain(&'a Set),
}

impl<'a> Members<'a> {
    fn of(item: Option<&'a Item>) -> Outcome<Self> {
        let Some(item) = item else {
            return Ok(Self::Missing);
        };
        item.get().map(Self::Sorted).or_else(|_| item.get().map(Self::Plain))
    }

    fn len(self) -> usize {
        match self {
            Self::Missing => 0,
            Self::Sorted(set) => set.len(),
            Self::Plain(set) => set.len(),
        }
    }

    fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Missing => None,
            Self::Sorted(set) => set.score(member),
            Self::Plain(set) => set.contains(member).then_some(PLAIN_SCORE),
        }
    }

    fn iter(self) -> Box<dyn Iterator<Item = Entry<'a>> + 'a> {
        match self {
            Self::Missing => Box::new(std::iter::empty()),
            Self::Sorted(set) => Box::new(set.iter().map(|(member, score)| (member.into(), score))),
            Self::Plain(set) => Box::new(set.iter().map(|member| (member, PLAIN_SCORE))),
        }
    }
}

struct Input<'a> {
    members: Members<'a>,
    weight: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights alone.
    Count,
}

impl Aggregate {
    fn parse(arg: &[u8]) -> Outcome<Self> {
        match &*keyword(arg) {
            b"SUM" => Ok(Self::Sum),
            b"MIN" => Ok(Self::Min),
            b"MAX" => Ok(Self::Max),
            b"COUNT" => Ok(Self::Count),
            _ => Err(Error::SYNTAX),
        }
    }

    /// What one input contributes: NaN for infinity times zero.
    fn term(self, input: &Input, score: f64) -> f64 {
        if self == Self::Count { input.weight } else { input.weight * score }
    }

    fn combine(self, total: f64, term: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => nan_to_zero(total + term),
            Self::Min if term < total => term,
            Self::Max if term > total => term,
            Self::Min | Self::Max => total,
        }
    }
}

fn nan_to_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Request<'a> {
    operation: Operation,
    inputs: Vec<Input<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl<'a> Request<'a> {
    fn parse(ctx: &'a Context, args: Args, operation: Operation, output: Output) -> Outcome<Self> {
        let counted = &args[if output == Output::Store { 2 } else { 1 }..];
        let Ok(key_count @ 1..) = usize::try_from(args::integer(counted[0])?) else {
            let name = args[0].to_ascii_lowercase();
            return Err(Error::join(&[
                b"ERR at least 1 input key is needed for '",
                &name,
                b"' command",
            ]));
        };
        let (keys, mut rest) = counted[1..].split_at_checked(key_count).ok_or(Error::SYNTAX)?;
        let inputs =
            keys.iter().map(|key| Ok(Input { members: Members::of(ctx.read(key))?, weight: 1.0 }));
        let inputs = inputs.collect::<Outcome<_>>()?;
        let mut request = Self {
            operation,
            inputs,
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
        };

        let combines_scores = operation != Operation::Difference && output != Output::Count;
        while let [option, tail @ ..] = rest {
            rest = match (&*keyword(option), tail) {
                (b"WEIGHTS", _) if combines_scores && tail.len() >= key_count => {
                    for (input, weight) in request.inputs.iter_mut().zip(tail) {
                        input.weight = args::float(weight)
                            .or(Err(Error::new("ERR weight value is not a float")))?;
                    }
                    &tail[key_count..]
                }
                (b"AGGREGATE", [name, tail @ ..]) if combines_scores => {
                    request.aggregate = Aggregate::parse(name)?;
                    tail
                }
                (b"WITHSCORES", _) if output == Output::Reply => {
                    request.with_scores = true;
                    tail
                }
                (b"LIMIT", [limit, tail @ ..]) if output == Output::Count => {
                    let limit =
                        args::count(limit).or(Err(Error::new("ERR LIMIT can't be negative")))?;
                    request.limit = if limit == 0 { usize::MAX } else { limit };
                    tail
                }
                _ => return Err(Error::SYNTAX),
            };
        }
        if operation != Operation::Difference {
            request.inputs.sort_by_key(|input| input.members.len());
        }
        Ok(request)
    }

    /// The result, in the order of a sorted set.
    fn evaluate(&self) -> Vec<Entry<'a>> {
        let mut entries = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        };
        entries.sort_unstable_by(|a, b| {
            (a.1, &*a.0).partial_cmp(&(b.1, &*b.0)).expect("no score is NaN")
        });
        entries
    }

    fn union(&self) -> Vec<Entry<'a>> {
        let largest = self.inputs.last().map_or(0, |input| input.members.len());
        let mut totals = AHashMap::with_capacity(largest);
        for input in &self.inputs {
            for (member, score) in input.members.iter() {
                let term = nan_to_zero(self.aggregate.term(input, score));
                totals
                    .entry(member)
                    .and_modify(|total| *total = self.aggregate.combine(*total, term))
                    .or_insert(term);
            }
        }
        totals.into_iter().collect()
    }

    fn intersection(&self) -> impl Iterator<Item = Entry<'a>> {
        let (smallest, others, aggregate) = (&self.inputs[0], &self.inputs[1..], self.aggregate);
        smallest.members.iter().filter_map(move |(member, score)| {
            let total = others.iter().try_fold(
                nan_to_zero(aggregate.term(smallest, score)),
                |total, input| {
                    Some(
                        aggregate
                            .combine(total, aggregate.term(input, input.members.score(&member)?)),
                    )
                },
            )?;
            Some((member, total))
        })
    }

    fn difference(&self) -> Vec<Entry<'a>> {
        let first = self.inputs[0].members;
        // An input smaller than the first is cheaper to read once than to ask about every member.
        let others = self.inputs[1..].iter().map(|input| input.members);
        let (small, large): (Vec<_>, Vec<_>) = others.partition(|other| other.len() < first.len());
        let excluded: AHashSet<_> =
            small.into_iter().flat_map(Members::iter).map(|(member, _)| member).collect();
        let is_kept = |member: &Member<'a>| {
            !excluded.contains(member) && large.iter().all(|other| other.score(member).is_none())
        };
        first.iter().filter(|(member, _)| is_kept(member)).collect()
    }
}

fn borrowed<'e>(entries: &'e [Entry]) -> impl ExactSizeIterator<Item = (&'e [u8], f64)> + Clone {
    entries.iter().map(|(member, score)| (&**member, *score))
}

pub(super) fn read(
    ctx: &mut Context,
    args: Args,
    operation: Operation,
    reply: &mut Reply,
) -> Outcome {
    let request = Request::parse(ctx, args, operation, Output::Reply)?;
    Listing::new(request.with_scores, reply).write(borrowed(&request.evaluate()), reply);
    Ok(())
}

pub(super) fn write(
    ctx: &mut Context,
    args: Args,
    operation: Operation,
    reply: &mut Reply,
) -> Outcome {
    let result =
        collect(ctx, borrowed(&Request::parse(ctx, args, operation, Output::Store)?.evaluate()))?;
    let event = match operation {
        Operation::Union => "zunionstore",
        Operation::Intersection => "zinterstore",
        Operation::Difference => "zdiffstore",
    };
    store(ctx, args[1], result, event, reply);
    Ok(())
}

pub(super) fn zintercard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let request = Request::parse(ctx, args, Operation::Intersection, Output::Count)?;
    reply.count(request.intersection().take(request.limit).count());
    Ok(())
}
