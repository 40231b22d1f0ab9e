use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, KeySpec, Outcome, flags, float, integer,
};
use slotwise_resp::Reply;

use super::TDigest;
use super::centroids::{Centroid, Centroids, Overflow};
use crate::common::{READ, READS, WRITES, WRITTEN};

pub(crate) static FAMILY: Family = Family::of_module("tdigest", COMMANDS);

const MERGED: &[KeySpec] = &[WRITTEN[0], KeySpec::counted(2, 1, flags!(KeyFlags: RO | ACCESS))];

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("tdigest.create", -2, WRITES, create).keys(WRITTEN).acl(Acl::FAST)
        .doc("2.4.0", "key [COMPRESSION compression]", "Creates a t-digest. A higher compression keeps more centroids."),
    Command::new("tdigest.add", -3, WRITES, add).keys(WRITTEN)
        .doc("2.4.0", "key value [value ...]", "Adds observations to a t-digest."),
    Command::new("tdigest.reset", 2, WRITES, reset).keys(WRITTEN).acl(Acl::FAST)
        .doc("2.4.0", "key", "Empties a t-digest."),
    Command::new("tdigest.merge", -4, WRITES, merge).keys(MERGED)
        .doc("2.4.0", "destination numkeys source [source ...] [COMPRESSION compression] [OVERRIDE]", "Adds t-digests to another, which need not exist."),
    Command::new("tdigest.min", 2, READS, min).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key", "Gives the smallest observation."),
    Command::new("tdigest.max", 2, READS, max).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key", "Gives the largest observation."),
    Command::new("tdigest.quantile", -3, READS, quantile).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key quantile [quantile ...]", "Estimates the values below which these fractions of the observations lie."),
    Command::new("tdigest.cdf", -3, READS, cdf).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key value [value ...]", "Estimates the fractions of the observations that lie below these values."),
    Command::new("tdigest.rank", -3, READS, rank::<false>).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key value [value ...]", "Estimates how many observations lie below each value."),
    Command::new("tdigest.revrank", -3, READS, rank::<true>).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key value [value ...]", "Estimates how many observations lie above each value."),
    Command::new("tdigest.byrank", -3, READS, by_rank::<false>).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key rank [rank ...]", "Estimates the values at ranks, counted from the smallest."),
    Command::new("tdigest.byrevrank", -3, READS, by_rank::<true>).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key rank [rank ...]", "Estimates the values at ranks, counted from the largest."),
    Command::new("tdigest.trimmed_mean", 4, READS, trimmed_mean).keys(READ)
        .doc("2.4.0", "key low high", "Estimates the mean of the observations between two quantiles."),
    Command::new("tdigest.info", 2, READS, info).keys(READ).acl(Acl::FAST)
        .doc("2.4.0", "key", "Gives a t-digest's compression and counts."),
];

const DEFAULT_COMPRESSION: i64 = 100;

const MISSING: Error = Error::new("ERR T-Digest: key does not exist");
const WRONG_KEYWORD: Error = Error::new("ERR T-Digest: wrong keyword");

fn refusal(reason: &str) -> Error {
    format!("ERR T-Digest: {reason}").into()
}

impl From<Overflow> for Error {
    fn from(_: Overflow) -> Self {
        refusal("overflow detected")
    }
}

fn read<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<&'c TDigest> {
    ctx.value(key)?.ok_or(MISSING)
}

fn number(arg: &[u8], name: &str) -> Outcome<f64> {
    float(arg).map_err(|_| refusal(&format!("error parsing {name}")))
}

fn whole_number(arg: &[u8], name: &str) -> Outcome<i64> {
    integer(arg).map_err(|_| refusal(&format!("error parsing {name}")))
}

fn positive(arg: &[u8], name: &str) -> Outcome<i64> {
    match whole_number(arg, name)? {
        ..=0 => Err(refusal(&format!("{name} needs to be a positive integer"))),
        number => Ok(number),
    }
}

/// The arguments after the key. All are checked before any is used, as even a query has an effect.
fn parse_all<T>(args: Args, parse: impl Fn(&[u8]) -> Outcome<T>) -> Outcome<Vec<T>> {
    args[2..].iter().map(|arg| parse(arg)).collect()
}

fn position(words: Args, keyword: &str) -> Option<usize> {
    words.iter().position(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
}

/// As in Redis, a t-digest sends no keyspace events. CREATE, ADD and RESET break WATCHes even if they
/// fail, so each handler signals the change itself.
fn finish_write(ctx: &mut Context, reply: &mut Reply) -> Outcome {
    ctx.mark_written();
    reply.ok();
    Ok(())
}

fn insert(ctx: &mut Context, key: &[u8], centroids: Centroids, reply: &mut Reply) -> Outcome {
    let digest = TDigest::new(centroids, ctx.is_replaying());
    ctx.value_or_insert_with(key, || digest)?;
    finish_write(ctx, reply)
}

fn create(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !matches!(args.len(), 2 | 4) {
        return Err(Error::wrong_arity("tdigest.create"));
    }
    ctx.signal_change(args[1]);
    if ctx.peek_value::<TDigest>(args[1])?.is_some() {
        return Err(refusal("key already exists"));
    }
    let compression = match &args[2..] {
        [] => DEFAULT_COMPRESSION,
        option if position(option, "COMPRESSION").is_none() => return Err(WRONG_KEYWORD),
        _ => positive(args[3], "compression parameter")?,
    };
    let centroids = Centroids::new(compression).ok_or_else(|| refusal("allocation failed"))?;
    insert(ctx, args[1], centroids, reply)
}

fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, is_replayed) = (args[1], ctx.is_replaying());
    ctx.signal_change(key);
    let digest: &mut TDigest = ctx.value_mut(key)?.ok_or(MISSING)?;
    let values = parse_all(args, |arg| match number(arg, "val parameter")? {
        value if value.is_finite() => Ok(value),
        _ => Err(refusal("val parameter needs to be a finite number")),
    })?;
    // A merge rounds the total to a double, so the margin keeps the command from failing halfway.
    if digest.logged.observations() as f64 + values.len() as f64 * 1024.0 >= i64::MAX as f64 {
        return Err(Overflow.into());
    }
    let has_merged = digest.prepare_write(is_replayed);
    values.into_iter().try_for_each(|mean| digest.logged.add(Centroid { mean, weight: 1 }))?;
    if has_merged {
        // No write only merges. A query does, in a Redis replica too.
        ctx.log_as(|log| {
            log.command(&[b"TDIGEST.QUANTILE", key, b"0"]);
            log.command(args);
        });
    }
    finish_write(ctx, reply)
}

fn reset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let is_replayed = ctx.is_replaying();
    ctx.signal_change(args[1]);
    let digest: &mut TDigest = ctx.value_mut(args[1])?.ok_or(MISSING)?;
    *digest = TDigest::new(digest.logged.emptied(), is_replayed);
    finish_write(ctx, reply)
}

/// MERGE's compression, and whether it overrides. Redis passes over other words if it finds a keyword.
fn parse_merge_options(options: Args) -> Outcome<(Option<i64>, bool)> {
    let compression = position(options, "COMPRESSION").map(|at| {
        let arg = options.get(at + 1).ok_or_else(|| Error::wrong_arity("tdigest.merge"))?;
        positive(arg, "compression parameter")
    });
    match (compression.transpose()?, position(options, "OVERRIDE").is_some()) {
        (None, false) if !options.is_empty() => Err(WRONG_KEYWORD),
        parsed => Ok(parsed),
    }
}

fn merge(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let destination = ctx.value::<TDigest>(args[1])?;
    let (keys, options) = (args[3..].split_at_checked(positive(args[2], "numkeys")? as usize))
        .ok_or_else(|| Error::wrong_arity("tdigest.merge"))?;
    let (compression, overrides) = parse_merge_options(options)?;
    let sources: Vec<_> = keys.iter().map(|key| read(ctx, key)).collect::<Outcome<_>>()?;
    let kept = destination.filter(|_| !overrides);
    let compression = compression
        .or(kept.map(|digest| digest.logged.compression))
        .or_else(|| sources.iter().map(|digest| digest.logged.compression).max());
    let mut sum = compression
        .and_then(Centroids::new)
        .ok_or_else(|| refusal("allocation of destination digest failed"))?;
    kept.into_iter().chain(sources).try_for_each(|digest| sum.absorb(digest.merged()))?;
    // This command is propagated, and in Redis too it merges each source's buffer.
    let is_replayed = ctx.is_replaying();
    for key in keys {
        let source: &mut TDigest = ctx.value_mut(key)?.ok_or(MISSING)?;
        source.prepare_write(is_replayed);
        source.logged.merge_buffer();
    }
    ctx.remove_value(args[1]);
    ctx.signal_change(args[1]);
    insert(ctx, args[1], sum, reply)
}

fn min(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let centroids = &read(ctx, args[1])?.logged;
    reply.double(if centroids.observations() > 0 { centroids.min } else { f64::NAN });
    Ok(())
}

fn max(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let centroids = &read(ctx, args[1])?.logged;
    reply.double(if centroids.observations() > 0 { centroids.max } else { f64::NAN });
    Ok(())
}

fn write_doubles<T>(reply: &mut Reply, inputs: Vec<T>, estimate: impl Fn(T) -> f64) -> Outcome {
    reply.array(inputs.len());
    inputs.into_iter().for_each(|input| reply.double(estimate(input)));
    Ok(())
}

fn quantile(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    // In a log, this command is the merge that TDIGEST.ADD has propagated.
    if ctx.caller().is_replay()
        && let Some(digest) = ctx.value_mut::<TDigest>(args[1])?
    {
        digest.prepare_write(true);
        digest.logged.merge_buffer();
        ctx.mark_written();
    }
    let digest = read(ctx, args[1])?;
    let fractions = parse_all(args, |arg| match number(arg, "quantile")? {
        fraction @ 0.0..=1.0 => Ok(fraction),
        _ => Err(refusal("quantile should be in [0,1]")),
    })?;
    write_doubles(reply, fractions, |fraction| digest.merged().quantile(fraction))
}

fn cdf(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let digest = read(ctx, args[1])?;
    let values = parse_all(args, |arg| number(arg, "cdf"))?;
    write_doubles(reply, values, |value| digest.merged().cdf(value))
}

fn rank<const REVERSE: bool>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let digest = read(ctx, args[1])?;
    let values = parse_all(args, |arg| number(arg, "value"))?;
    let Centroids { min, max, .. } = digest.logged;
    let count = digest.current().observations() as f64;
    reply.array(values.len());
    for value in values {
        let rank = if count == 0.0 {
            -2.0
        } else if value < min || value > max {
            if (value < min) == REVERSE { count } else { -1.0 }
        } else {
            let below = digest.merged().cdf(value) * count;
            // A half is rounded down, whichever end it is counted from.
            let rounded_down =
                if below.fract().abs() == 0.5 { below.trunc() } else { below.round() };
            if REVERSE { count - below.round() } else { rounded_down }
        };
        // Redis gives this for a sole observation, whose estimate is NaN.
        reply.integer(if rank.is_finite() { rank as i64 } else { i64::MIN });
    }
    Ok(())
}

fn by_rank<const REVERSE: bool>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let digest = read(ctx, args[1])?;
    let ranks = parse_all(args, |arg| match whole_number(arg, "rank")? {
        ..0 => Err(refusal("rank needs to be non negative")),
        rank => Ok(rank as f64),
    })?;
    let Centroids { min, max, .. } = digest.logged;
    let (first, beyond) = if REVERSE { (max, f64::NEG_INFINITY) } else { (min, f64::INFINITY) };
    let count = digest.current().observations() as f64;
    write_doubles(reply, ranks, |rank| match rank {
        _ if count == 0.0 => f64::NAN,
        0.0 => first,
        _ if rank >= count => beyond,
        _ if REVERSE => digest.merged().ranked_quantile((count - rank - 1.0) / count),
        _ => digest.merged().ranked_quantile(rank / count),
    })
}

fn trimmed_mean(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let digest = read(ctx, args[1])?;
    let low = number(args[2], "low_cut_percentile")?;
    let high = number(args[3], "high_cut_percentile")?;
    if ![low, high].iter().all(|cut| (0.0..=1.0).contains(cut)) {
        return Err(refusal("low_cut_percentile and high_cut_percentile should be in [0,1]"));
    } else if low >= high {
        return Err(refusal("low_cut_percentile should be lower than high_cut_percentile"));
    }
    reply.double(digest.merged().trimmed_mean(low, high));
    Ok(())
}

fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let centroids = read(ctx, args[1])?.current();
    let fields = [
        ("Compression", centroids.compression),
        ("Capacity", centroids.capacity()),
        ("Merged nodes", centroids.merged_len as i64),
        ("Unmerged nodes", (centroids.nodes.len() - centroids.merged_len) as i64),
        ("Merged weight", centroids.merged_weight),
        ("Unmerged weight", centroids.buffered_weight),
        ("Observations", centroids.observations()),
        ("Total compressions", centroids.merges),
        // Redis's figure, for a full digest. MEMORY USAGE gives the real one.
        ("Memory usage", 80 + 16 * centroids.capacity()),
    ];
    reply.map(fields.len());
    for (name, value) in fields {
        reply.status(name);
        reply.integer(value);
    }
    Ok(())
}
