//! Union, intersection and difference.
//!
//! Unions and intersections take their inputs from the smallest to the largest. That bounds an
//! intersection's work, and it is the order in which Redis adds scores up, which rounding reveals.

use std::collections::hash_map::Entry;

use ahash::{AHashMap, AHashSet};
use slotwise_collections::sorted_set::{Scored, SortedSet, sort};
use slotwise_collections::{batch_lens, keep_marked};
use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::inputs::Input;
use super::{Listing, pack_limits, store};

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
        let inputs = Input::of_each(keys.iter().map(|key| ctx.read(key)))?;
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
            request.inputs.sort_by_key(Input::len);
        }
        Ok(request)
    }

    /// The result, in the order of a sorted set.
    fn evaluate(&self) -> Vec<Scored<'_>> {
        let mut entries = Vec::new();
        match self.operation {
            Operation::Union => entries = self.union(),
            Operation::Intersection => _ = self.intersect(|batch| entries.extend_from_slice(batch)),
            Operation::Difference => entries = self.difference(),
        }
        sort(entries)
    }

    fn union(&self) -> Vec<Scored<'_>> {
        let Some((largest, others)) = self.inputs.split_last() else {
            return Vec::new();
        };
        let indexed = others.iter().map(Input::len).sum::<usize>().min(2 * largest.len());
        let mut entries = Vec::<Scored>::with_capacity(indexed + largest.len());
        let mut indexes = AHashMap::<&[u8], usize>::with_capacity(indexed);
        for (nth, input) in self.inputs.iter().enumerate() {
            input.read(batch_lens(usize::MAX), |batch| {
                for &(member, score) in &*batch {
                    let known = if nth == others.len() {
                        // No later input will look for the largest one's members.
                        indexes.get(member).copied()
                    } else {
                        match indexes.entry(member) {
                            Entry::Occupied(known) => Some(*known.get()),
                            Entry::Vacant(new) => {
                                new.insert(entries.len());
                                None
                            }
                        }
                    };
                    let term = nan_to_zero(self.aggregate.term(input, score));
                    match known.map(|index| &mut entries[index].1) {
                        Some(total) => *total = self.aggregate.combine(*total, term),
                        None => entries.push((member, term)),
                    }
                }
                true
            });
        }
        entries
    }

    /// Hands over the intersection in batches, until the limit is reached. Returns their members' number.
    fn intersect<'s>(&'s self, mut take: impl FnMut(&[Scored<'s>])) -> usize {
        let (smallest, others, aggregate) = (&self.inputs[0], &self.inputs[1..], self.aggregate);
        let (mut found, mut common) = (0, Vec::new());
        smallest.read(batch_lens(self.limit), |batch| {
            batch.iter_mut().for_each(|it| it.1 = nan_to_zero(aggregate.term(smallest, it.1)));
            for input in others {
                common.clear();
                common.reserve(batch.len());
                input.find_each(batch, |index, score| {
                    let (member, total) = batch[index];
                    common.push((member, aggregate.combine(total, aggregate.term(input, score))));
                });
                std::mem::swap(batch, &mut common);
            }
            take(batch);
            found += batch.len();
            found < self.limit
        });
        found
    }

    fn difference(&self) -> Vec<Scored<'_>> {
        let first = &self.inputs[0];
        // Small inputs are cheaper to merge than to ask about every member, which keeps the work linear
        // however many there are.
        let (mut small, mut asked): (Vec<_>, Vec<_>) =
            self.inputs[1..].iter().partition(|other| other.len() < first.len() / 2);
        if small.len() == 1 {
            asked.append(&mut small);
        }
        let mut excluded = AHashSet::new();
        for input in small {
            input.read(batch_lens(usize::MAX), |batch| {
                excluded.extend(batch.iter().map(|entry| entry.0));
                true
            });
        }
        let (mut entries, mut found) = (Vec::new(), Vec::new());
        first.read(batch_lens(usize::MAX), |batch| {
            if !excluded.is_empty() {
                batch.retain(|entry| !excluded.contains(entry.0));
            }
            for input in &asked {
                found.clear();
                found.resize(batch.len(), false);
                input.find_each(batch, |index, _| found[index] = true);
                keep_marked(batch, found.iter().map(|is_found| !is_found));
            }
            entries.extend_from_slice(batch);
            true
        });
        entries
    }
}

pub(super) fn read(
    ctx: &mut Context,
    args: Args,
    operation: Operation,
    reply: &mut Reply,
) -> Outcome {
    let request = Request::parse(ctx, args, operation, Output::Reply)?;
    Listing::new(request.with_scores, reply).write(request.evaluate().into_iter(), reply);
    Ok(())
}

pub(super) fn write(
    ctx: &mut Context,
    args: Args,
    operation: Operation,
    reply: &mut Reply,
) -> Outcome {
    let result = {
        let request = Request::parse(ctx, args, operation, Output::Store)?;
        SortedSet::from_sorted(&request.evaluate(), pack_limits(ctx))?
    };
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
    reply.count(request.intersect(|_| {}).min(request.limit));
    Ok(())
}
