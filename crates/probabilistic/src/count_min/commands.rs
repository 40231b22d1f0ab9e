use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, KeySpec, Outcome, flags, integer,
};
use slotwise_resp::Reply;

use super::CountMin;
use crate::common::{
    READ, READS, WRITES, WRITTEN, create_value, fraction, integer_in, pairs, write_fields,
    write_key,
};
use crate::grid::Hashing;
use crate::legacy;

pub(crate) static FAMILY: Family = Family::of_module("cms", COMMANDS);

const MERGED: &[KeySpec] = &[WRITTEN[0], KeySpec::counted(2, 1, flags!(KeyFlags: RO | ACCESS))];

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("cms.initbydim", 4, WRITES, initbydim).keys(WRITTEN).acl(Acl::FAST)
        .doc("2.0.0", "key width depth", "Creates a count-min sketch of a given size."),
    Command::new("cms.initbyprob", 4, WRITES, initbyprob).keys(WRITTEN).acl(Acl::FAST)
        .doc("2.0.0", "key error probability", "Creates a count-min sketch of a given accuracy."),
    Command::new("cms.incrby", -4, WRITES, incrby).effort(Effort::Brief).keys(WRITTEN)
        .doc("2.0.0", "key item increment [item increment ...]", "Adds to items' counts, and gives their new estimates."),
    Command::new("cms.query", -3, READS, query).effort(Effort::Brief).keys(READ)
        .doc("2.0.0", "key item [item ...]", "Estimates items' counts, never too low."),
    Command::new("cms.merge", -4, WRITES, merge).keys(MERGED)
        .doc("2.0.0", "destination numkeys source [source ...] [WEIGHTS weight [weight ...]]", "Overwrites a sketch with the weighted sum of others of its size."),
    Command::new("cms.info", 2, READS, info).keys(READ).acl(Acl::FAST)
        .doc("2.0.0", "key", "Gives a sketch's width, depth and total count."),
];

const EXISTS: Error = Error::new("CMS: key already exists");
const MISSING: Error = Error::new("CMS: key does not exist");
const NO_MEMORY: Error = Error::new("CMS: Insufficient memory to create the key");

fn create(ctx: &Context, width: u64, depth: u64) -> Outcome<CountMin> {
    if !(1..=i64::MAX as u64).contains(&width.saturating_mul(depth)) {
        return Err(Error::new("CMS: invalid init arguments"));
    }
    CountMin::new(Hashing::in_force(ctx), width, depth).ok_or(NO_MEMORY)
}

fn initbydim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    create_value(ctx, args[1], "cms.initbydim", EXISTS, reply, |ctx| {
        let width = integer_in(args[2], 1..=u64::MAX).ok_or(Error::new("CMS: invalid width"))?;
        let depth = integer_in(args[3], 1..=u64::MAX).ok_or(Error::new("CMS: invalid depth"))?;
        create(ctx, width, depth)
    })
}

fn initbyprob(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (mut width, mut depth) = (0, 0);
    create_value(ctx, args[1], "cms.initbyprob", EXISTS, reply, |ctx| {
        let error = fraction(args[2]).ok_or(Error::new("CMS: invalid overestimation value"))?;
        let probability = fraction(args[3]).ok_or(Error::new("CMS: invalid prob value"))?;
        width = (2.0 / error).ceil() as u64;
        depth = if legacy::is_in_force(ctx) {
            legacy::halvings(probability)
        } else {
            // Redis's rounding, in single precision, decides the depth at powers of two.
            ((probability as f32).log10() / 0.5_f32.log10()).ceil() as u64
        };
        create(ctx, width, depth)
    })?;
    // The last digit of a logarithm varies between platforms.
    ctx.log_as(|log| {
        let (width, depth) = (width.to_string(), depth.to_string());
        log.command(&[b"CMS.INITBYDIM", args[1], width.as_bytes(), depth.as_bytes()]);
    });
    Ok(())
}

fn parse_increment(arg: &[u8]) -> Outcome<u64> {
    let increment = integer(arg).map_err(|_| Error::new("CMS: Cannot parse number"))?;
    increment.try_into().map_err(|_| Error::new("CMS: Number cannot be negative"))
}

fn incrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let pairs = pairs("cms.incrby", args)?;
    write_key(ctx, args[1], "cms.incrby", |ctx| {
        let sketch: &mut CountMin = ctx.value_mut(args[1])?.ok_or(MISSING)?;
        // All increments are checked first, so that a bad increment changes nothing.
        pairs.iter().try_for_each(|[_, increment]| parse_increment(increment).map(drop))?;
        reply.array(pairs.len());
        for [item, increment] in pairs {
            match sketch.add(item, parse_increment(increment)?) {
                Some(estimate) => reply.integer(estimate.into()),
                None => reply.error("CMS: INCRBY overflow"),
            }
        }
        Ok(true)
    })
}

fn query(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let sketch: &CountMin = ctx.value(args[1])?.ok_or(MISSING)?;
    reply.array(args.len() - 2);
    args[2..].iter().for_each(|item| reply.integer(sketch.estimate(item).into()));
    Ok(())
}

/// The sources' keys, and their weights if there are any.
fn parse_sources<'a>(ctx: &Context, args: Args<'a>) -> Outcome<(Args<'a>, Args<'a>)> {
    integer(args[2]).map_err(|_| Error::new("CMS: invalid numkeys"))?;
    let count = integer_in(args[2], 1..=u64::MAX)
        .ok_or(Error::new("CMS: Number of keys must be positive"))? as usize;
    let rest = &args[3..];
    // Unlike Redis, 0.1.0 took a source called `weights` for a key.
    let start = if legacy::is_in_force(ctx) { count } else { 0 };
    match (start..rest.len()).find(|&at| rest[at].eq_ignore_ascii_case(b"WEIGHTS")) {
        None if rest.len() == count => Ok((rest, &[])),
        None => Err(Error::new("CMS: wrong number of keys")),
        Some(at) if at == count && rest.len() == 2 * at + 1 => Ok((&rest[..at], &rest[at + 1..])),
        Some(_) => Err(Error::new("CMS: wrong number of keys/weights")),
    }
}

fn merge(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    write_key(ctx, args[1], "cms.merge", |ctx| {
        let sum = sum_of_sources(ctx, args)?;
        *ctx.value_mut(args[1])?.ok_or(MISSING)? = sum;
        reply.ok();
        Ok(true)
    })
}

fn sum_of_sources(ctx: &Context, args: Args) -> Outcome<CountMin> {
    let old = &ctx.peek_value::<CountMin>(args[1])?.ok_or(MISSING)?.grid;
    let (keys, weights) = parse_sources(ctx, args)?;
    let parts = keys.iter().enumerate().map(|(index, key)| {
        let weight = weights.get(index).map_or(Ok(1), |weight| integer(weight));
        let weight = weight.map_err(|_| Error::new("CMS: invalid weight value"))?;
        let part: &CountMin = ctx.value(key)?.ok_or(MISSING)?;
        if (part.grid.width, part.grid.depth) != (old.width, old.depth) {
            return Err(Error::new("CMS: width/depth is not equal"));
        }
        Ok((part, weight))
    });
    let parts: Vec<_> = parts.collect::<Outcome<_>>()?;
    let sum = CountMin::new(hashing_of_sum(&parts)?, old.width, old.depth).ok_or(NO_MEMORY)?;
    sum.into_sum(&parts).ok_or(Error::new("CMS: MERGE overflow"))
}

/// Counters add up only if all sources that have any put an item in the same cells.
fn hashing_of_sum(parts: &[(&CountMin, i64)]) -> Outcome<Hashing> {
    let first = parts[0].0.grid.hashing;
    if parts.iter().all(|(part, _)| part.grid.hashing == first) {
        return Ok(first);
    }
    let counts = |hashing| {
        let mut alike = parts.iter().filter(|(part, _)| part.grid.hashing == hashing);
        alike.any(|&(part, weight)| weight != 0 && !part.is_empty())
    };
    match (counts(Hashing::Redis), counts(Hashing::Legacy)) {
        (_, false) => Ok(Hashing::Redis),
        (false, true) => Ok(Hashing::Legacy),
        (true, true) => Err(Error::new(
            "CMS: a sketch of Slotwise 0.1.0 has other hashes, and cannot be added to a later one",
        )),
    }
}

fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let CountMin { grid, total } = ctx.value(args[1])?.ok_or(MISSING)?;
    let fields = [("width", grid.width), ("depth", grid.depth), ("count", *total)];
    reply.map(fields.len());
    write_fields(reply, &fields);
    Ok(())
}
