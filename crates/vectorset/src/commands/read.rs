//! The reads that need no search.

use std::iter;
use std::ops::Bound;

use ahash::HashMap;
use fastrand::Rng;
use slotwise_commands::Picks;
use slotwise_engine::{Args, Context, Error, Outcome, integer, keyword};
use slotwise_hnsw::Id;
use slotwise_resp::Reply;

use super::score;
use crate::codec::{Encoded, Quantization};
use crate::set::VectorSet;

/// The set and the element that a command's first two arguments name.
fn element<'c>(ctx: &'c Context, args: Args) -> Outcome<Option<(&'c VectorSet, Id)>> {
    Ok(ctx.value::<VectorSet>(args[1])?.and_then(|set| Some((set, set.find(args[2])?))))
}

pub(super) fn vcard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.value(args[1])?.map_or(0, VectorSet::len));
    Ok(())
}

pub(super) fn vdim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = ctx.value::<VectorSet>(args[1])?.ok_or(Error::new("ERR key does not exist"))?;
    reply.count(set.codec().dimension);
    Ok(())
}

pub(super) fn vismember(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.boolean(element(ctx, args)?.is_some());
    Ok(())
}

pub(super) fn vgetattr(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(element(ctx, args)?.and_then(|(set, id)| set.attributes(id)));
    Ok(())
}

pub(super) fn vemb(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let options = &args[3..];
    if options.iter().any(|option| *keyword(option) != *b"RAW") {
        return Err(Error::new("ERR invalid option"));
    }
    let Some((set, id)) = element(ctx, args)? else {
        reply.null();
        return Ok(());
    };
    let (codec, vector) = (set.codec(), set.index().vector(id));
    if options.is_empty() {
        reply.array(codec.dimension);
        codec.decode(vector).into_iter().for_each(|value| reply.double(value.into()));
        return Ok(());
    }
    let Encoded { components, length, range } = Encoded::split(vector);
    let has_range = codec.quantization == Quantization::Q8;
    reply.array(3 + usize::from(has_range));
    reply.status(codec.quantization.name());
    reply.bulk(components);
    reply.double(length.into());
    if has_range {
        reply.double(range.into());
    }
    Ok(())
}

pub(super) fn vlinks(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let with_scores = match args[3..] {
        [] => false,
        [option] if *keyword(option) == *b"WITHSCORES" => true,
        _ => return Err(Error::wrong_arity("VLINKS")),
    };
    let Some((set, id)) = element(ctx, args)? else {
        reply.null();
        return Ok(());
    };
    let index = set.index();
    reply.array(index.level(id) + 1);
    for links in (0..=index.level(id)).rev().map(|level| index.links(id, level)) {
        if !with_scores {
            reply.bulks(links.iter().map(|&link| set.name(link)));
            continue;
        }
        reply.map(links.len());
        for &link in links {
            reply.bulk(set.name(link));
            // Unlike VSIM's, these scores have single precision in Redis.
            reply.double((score(index.distance_between(id, link)) as f32).into());
        }
    }
    Ok(())
}

pub(super) fn vinfo(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let Some(set) = ctx.value::<VectorSet>(args[1])? else {
        reply.null_array();
        return Ok(());
    };
    let numbers = [
        ("hnsw-m", set.index().m()),
        ("vector-dim", set.codec().dimension),
        ("projection-input-dim", set.projection().map_or(0, |it| it.input_dimension)),
        ("size", set.len()),
        ("max-level", set.index().top_level()),
        ("attributes-count", set.with_attributes()),
        ("vset-uid", set.uid() as usize),
        ("hnsw-max-node-uid", set.insertions() as usize),
    ];
    reply.map(1 + numbers.len());
    reply.status("quant-type");
    reply.status(set.codec().quantization.name());
    for (name, number) in numbers {
        reply.status(name);
        reply.count(number);
    }
    Ok(())
}

pub(super) fn vrandmember(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let picks = match args[2..] {
        [] => None,
        [count] => {
            integer(count).map_err(|_| Error::new("ERR COUNT value is not an integer"))?;
            Some(Picks::parse(count)?)
        }
        _ => return Err(Error::wrong_arity("VRANDMEMBER")),
    };
    // For no picks, Redis does not look at the key.
    let wants_any = picks.as_ref().is_none_or(|picks| picks.count > 0);
    let set = if wants_any { ctx.value::<VectorSet>(args[1])? } else { None };
    let rng = &mut ctx.rng();
    match (set, picks) {
        (set, None) => reply.bulk_or_null(set.map(|set| set.name(rng.u32(set.index().ids())))),
        (None, Some(_)) => reply.array(0),
        (Some(set), Some(picks)) if picks.repeats => {
            let draws = iter::repeat_with(|| set.name(rng.u32(set.index().ids())));
            picks.reply_with_repeats(reply, 1, draws, Reply::bulk)?;
        }
        (Some(set), Some(picks)) => {
            reply.bulks(shuffled(set.len() as Id, rng).take(picks.count).map(|id| set.name(id)));
        }
    }
    Ok(())
}

/// The IDs below `len` in random order: a Fisher-Yates shuffle that notes only what has moved.
fn shuffled(len: Id, rng: &mut Rng) -> impl ExactSizeIterator<Item = Id> {
    let mut moved = HashMap::default();
    (0..len).map(move |at| {
        let (other, displaced) = (rng.u32(at..len), moved.get(&at).copied().unwrap_or(at));
        moved.insert(other, displaced).unwrap_or(other)
    })
}

pub(super) fn vrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = match args[4..] {
        [] => -1,
        [count] => integer(count).map_err(|_| Error::new("ERR invalid COUNT value"))?,
        _ => return Err(Error::wrong_arity("VRANGE")),
    };
    let start = parse_bound(args[2]).ok_or(Error::new("ERR invalid start range format"))?;
    let end = parse_bound(args[3]).ok_or(Error::new("ERR invalid end range format"))?;
    if args[2] == b"+" || args[3] == b"-" {
        return Err(Error::new("ERR '-' can only be used as first argument, '+' only as second"));
    }
    let names = ctx.value::<VectorSet>(args[1])?.into_iter().flat_map(|set| set.range(start, end));
    reply.bulks(Vec::from_iter(names.take(count.try_into().unwrap_or(usize::MAX))));
    Ok(())
}

fn parse_bound(arg: &[u8]) -> Option<Bound<&[u8]>> {
    match arg {
        b"-" | b"+" => Some(Bound::Unbounded),
        [b'[', name @ ..] if !name.is_empty() => Some(Bound::Included(name)),
        [b'(', name @ ..] if !name.is_empty() => Some(Bound::Excluded(name)),
        _ => None,
    }
}
