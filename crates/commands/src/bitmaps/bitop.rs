//! BITOP. Each operator is a few passes of one simple step, which vectorise. The passes go over one
//! block at a time, so that each string comes from memory once.

use multiversion::multiversion;
use slotwise_config::Events;
use slotwise_engine::keyspace::{Item, RawString};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

const BLOCK_LEN: usize = if cfg!(test) { 50 } else { 4096 };

#[derive(Clone, Copy)]
enum Operator {
    Not,
    And,
    Or,
    Xor,
    Diff,
    Diff1,
    AndOr,
    One,
}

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
        b"NOT" => Operator::Not,
        b"AND" => Operator::And,
        b"OR" => Operator::Or,
        b"XOR" => Operator::Xor,
        b"DIFF" => Operator::Diff,
        b"DIFF1" => Operator::Diff1,
        b"ANDOR" => Operator::AndOr,
        b"ONE" => Operator::One,
        _ => return Err(Error::SYNTAX),
    })
}

/// Sources that are shorter than the longest count as padded with zeros.
#[multiversion(targets("x86_64+avx2"))]
fn combine(operator: Operator, sources: &[&[u8]]) -> Vec<u8> {
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let (mut result, mut ever) = (Vec::with_capacity(len), Vec::new());
    for start in (0..len).step_by(BLOCK_LEN) {
        let end = len.min(start + BLOCK_LEN);
        let blocks = sources.iter().map(|it| &it[start.min(it.len())..end.min(it.len())]);
        let out = &mut result;
        match operator {
            Operator::Not => out.extend(sources[0][start..end].iter().map(|byte| !byte)),
            Operator::And => append_folded(out, end, blocks, |a, b| a & b),
            Operator::Or => append_folded(out, end, blocks, |a, b| a | b),
            Operator::Xor => append_folded(out, end, blocks, |a, b| a ^ b),
            Operator::Diff => append_folded(out, end, blocks, |a, b| a & !b),
            Operator::Diff1 => {
                append_folded(out, end, blocks.clone().skip(1), |a, b| a | b);
                fold(&mut out[start..], blocks.take(1), |others, first| others & !first);
            }
            Operator::AndOr => {
                append_folded(out, end, blocks.clone().skip(1), |a, b| a | b);
                fold(&mut out[start..], blocks.take(1), |others, first| others & first);
            }
            Operator::One => {
                out.resize(end, 0);
                ever.clear();
                ever.resize(end - start, 0_u8);
                for block in blocks {
                    for ((once, ever), &byte) in out[start..].iter_mut().zip(&mut ever).zip(block) {
                        *once = *once & !byte | byte & !*ever;
                        *ever |= byte;
                    }
                }
            }
        }
    }
    result
}

/// Extends `out` up to `end` with the first of `blocks`, combined with each of the others in turn.
#[inline(always)]
fn append_folded<'a>(
    out: &mut Vec<u8>,
    end: usize,
    mut blocks: impl Iterator<Item = &'a [u8]>,
    step: impl Fn(u8, u8) -> u8,
) {
    let (start, first) = (out.len(), blocks.next().unwrap_or_default());
    match blocks.next() {
        None => out.extend_from_slice(first),
        Some(second) => {
            let both = first.len().min(second.len());
            out.extend(first.iter().zip(second).map(|(&a, &b)| step(a, b)));
            out.extend(first[both..].iter().map(|&a| step(a, 0)));
            out.extend(second[both..].iter().map(|&b| step(0, b)));
        }
    }
    out.resize(end, 0);
    fold(&mut out[start..], blocks, step);
}

#[inline(always)]
fn fold<'a>(
    result: &mut [u8],
    others: impl Iterator<Item = &'a [u8]>,
    step: impl Fn(u8, u8) -> u8,
) {
    for other in others {
        let (covered, rest) = result.split_at_mut(other.len());
        for (byte, &other) in covered.iter_mut().zip(other) {
            *byte = step(*byte, other);
        }
        for byte in rest {
            *byte = step(*byte, 0);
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
    let result = combine(operator, &sources);
    reply.count(result.len());
    if result.is_empty() {
        ctx.delete(destination);
    } else {
        ctx.entry(destination).set(Item::object(destination, RawString::from(result), None));
        ctx.changed(destination, Events::STRING, "set");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One bit of the result, from the first source's bit and the ones among so many others.
    fn truth(operator: Operator, first: bool, ones: usize, others: usize) -> bool {
        match operator {
            Operator::Not => !first,
            Operator::And => first && ones == others,
            Operator::Or => first || ones > 0,
            Operator::Xor => first != (ones % 2 == 1),
            Operator::Diff => first && ones == 0,
            Operator::Diff1 => !first && ones > 0,
            Operator::AndOr => first && ones > 0,
            Operator::One => ones + usize::from(first) == 1,
        }
    }

    #[test]
    fn operators_agree_with_single_bits() {
        use super::super::bits::get;
        let mut rng = fastrand::Rng::with_seed(1);
        for name in ["NOT", "AND", "OR", "XOR", "DIFF", "DIFF1", "ANDOR", "ONE"].repeat(10) {
            let count = if name == "NOT" { 1 } else { rng.usize(2..5) };
            let mut source = |_| (0..rng.usize(..160)).map(|_| rng.u8(..)).collect();
            let sources: Vec<Vec<u8>> = (0..count).map(&mut source).collect();
            let operator = operator(name.as_bytes(), count).unwrap();
            let result = combine(operator, &Vec::from_iter(sources.iter().map(Vec::as_slice)));
            assert_eq!(Some(result.len()), sources.iter().map(Vec::len).max());
            for bit in 0..8 * result.len() as u64 {
                let ones = sources[1..].iter().filter(|source| get(source, bit)).count();
                let expected = truth(operator, get(&sources[0], bit), ones, count - 1);
                assert_eq!(get(&result, bit), expected, "{name}");
            }
        }
    }
}
