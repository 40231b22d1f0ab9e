//! BITOP. Each operator is a few passes of one simple step over whole strings, which vectorise.

use slotwise_config::Events;
use slotwise_engine::keyspace::{Item, RawString};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

/// Takes the first source, padded to the longest, and the others.
type Operator = fn(&mut [u8], &[&[u8]]);

fn operator(name: &[u8], sources: usize) -> Outcome<Operator> {
    Ok(match name {
        b"NOT" if sources > 1 => {
            return Err(Error::new("ERR BITOP NOT must be called with a single source key."));
        }
        b"DIFF" | b"DIFF1" | b"ANDOR" if sources < 2 => {
            return Err(Error::join(&[
                b"ERR BITOP ",
                name,
                b" must be called with at least two source keys.",
            ]));
        }
        b"NOT" => |first, _| first.iter_mut().for_each(|byte| *byte = !*byte),
        b"AND" => |first, others| fold(first, others, |a, b| a & b),
        b"OR" => |first, others| fold(first, others, |a, b| a | b),
        b"XOR" => |first, others| fold(first, others, |a, b| a ^ b),
        b"DIFF" => |first, others| fold(first, others, |a, b| a & !b),
        b"DIFF1" => |first, others| fold(first, &[&union(others)], |a, b| !a & b),
        b"ANDOR" => |first, others| fold(first, &[&union(others)], |a, b| a & b),
        b"ONE" => in_exactly_one,
        _ => return Err(Error::SYNTAX),
    })
}

/// Combines `result` with each of `others` in turn, as if they were padded with zeros.
fn fold(result: &mut [u8], others: &[&[u8]], step: impl Fn(u8, u8) -> u8) {
    for other in others {
        let (covered, rest) = result.split_at_mut(other.len());
        covered.iter_mut().zip(*other).for_each(|(byte, &other)| *byte = step(*byte, other));
        rest.iter_mut().for_each(|byte| *byte = step(*byte, 0));
    }
}

fn longest(sources: &[&[u8]]) -> usize {
    sources.iter().map(|source| source.len()).max().unwrap_or(0)
}

fn union(sources: &[&[u8]]) -> Vec<u8> {
    let mut union = vec![0; longest(sources)];
    fold(&mut union, sources, |a, b| a | b);
    union
}

fn in_exactly_one(once: &mut [u8], others: &[&[u8]]) {
    let mut ever = once.to_vec();
    for other in others {
        for ((once, ever), &byte) in once.iter_mut().zip(&mut ever).zip(*other) {
            *once = *once & !byte | byte & !*ever;
            *ever |= byte;
        }
    }
}

pub(super) fn bitop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (destination, keys) = (args[2], &args[3..]);
    let operator = operator(&keyword(args[1]), keys.len())?;
    let sources = keys
        .iter()
        .map(|key| Ok(ctx.get_string(key)?.unwrap_or_default()))
        .collect::<Outcome<Vec<_>>>()?;
    let mut result = vec![0; longest(&sources)];
    result[..sources[0].len()].copy_from_slice(sources[0]);
    operator(&mut result, &sources[1..]);
    reply.count(result.len());
    if result.is_empty() {
        ctx.delete(destination);
    } else {
        ctx.entry(destination).set(Item::object(destination, RawString::from(result), None));
        ctx.changed(destination, Events::STRING, "set");
    }
    Ok(())
}
