use slotwise_engine::{Acl, Args, Command, Context, Effort, Error, Family, Outcome, float};
use slotwise_resp::Reply;

use super::TopK;
use super::sketch::{Decay, Sketch};
use crate::common::{
    READ, READS, WRITES, WRITTEN, create_value, integer_in, pairs, write_fields, write_key,
};
use crate::grid::{Grid, Hashing};

pub(crate) static FAMILY: Family = Family::of_module("topk", COMMANDS);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("topk.reserve", -3, WRITES, reserve).keys(WRITTEN).acl(Acl::FAST)
        .doc("2.0.0", "key topk [width depth decay]", "Creates an empty list of the most frequent items."),
    Command::new("topk.add", -3, WRITES, add).effort(Effort::Brief).keys(WRITTEN)
        .doc("2.0.0", "key item [item ...]", "Counts items once each, and gives those that they push out of the list."),
    Command::new("topk.incrby", -4, WRITES, incrby).effort(Effort::Brief).keys(WRITTEN)
        .doc("2.0.0", "key item increment [item increment ...]", "Adds to items' counts, and gives those that they push out of the list."),
    Command::new("topk.query", -3, READS, query).effort(Effort::Brief).keys(READ)
        .doc("2.0.0", "key item [item ...]", "Says which items are in a top-k list."),
    Command::new("topk.count", -3, READS, count).effort(Effort::Brief).keys(READ)
        .doc("2.0.0", "key item [item ...]", "Estimates items' counts, erring on the low side."),
    Command::new("topk.list", -2, READS, list).keys(READ)
        .doc("2.0.0", "key [WITHCOUNT]", "Gives a top-k list, the most frequent item first."),
    Command::new("topk.info", 2, READS, info).keys(READ).acl(Acl::FAST)
        .doc("2.0.0", "key", "Gives the parameters of a top-k list."),
];

const EXISTS: Error = Error::new("TopK: key already exists");
const MISSING: Error = Error::new("TopK: key does not exist");
const NO_MEMORY: Error = Error::new("ERR Insufficient memory to create topk data structure");
/// The spaces are in Redis's text too.
const BAD_INCREMENT: &str = "TopK: increment must be an integer greater or equal to 0                            and smaller or equal to 100,000";
const DEFAULT_PARAMETERS: [&[u8]; 3] = [b"8", b"7", b"0.9"];
/// Each unit of an increment may take a draw in each row.
const MAX_INCREMENT: u64 = 100_000;

fn reserve(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [width, depth, decay] = match args[3..] {
        [] => DEFAULT_PARAMETERS,
        [width, depth, decay] => [width, depth, decay],
        _ => return Err(Error::wrong_arity("topk.reserve")),
    };
    create_value(ctx, args[1], "topk.reserve", EXISTS, reply, |ctx| {
        let size = |arg, error| integer_in(arg, 1..=u32::MAX.into()).ok_or(Error::new(error));
        let k = size(args[2], "TopK: invalid k")?;
        let (width, depth) =
            (size(width, "TopK: invalid width")?, size(depth, "TopK: invalid depth")?);
        let decay = float(decay).ok().and_then(|base| Decay::new(base, 0));
        let decay = decay.ok_or(Error::new("TopK: invalid decay value. must be '<= 1' & '> 0'"))?;
        let grid = Grid::new(Hashing::in_force(ctx), width, depth).ok_or(NO_MEMORY)?;
        TopK::new(k, Sketch { grid, decay }).ok_or(NO_MEMORY)
    })
}

fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    write_key(ctx, args[1], "topk.add", |ctx| {
        let top: &mut TopK = ctx.value_mut(args[1])?.ok_or(MISSING)?;
        reply.array(args.len() - 2);
        args[2..].iter().for_each(|item| reply.bulk_or_null(top.add(item, 1)));
        Ok(true)
    })
}

/// As in Redis, the items ahead of a bad increment are counted, and those after it are not.
fn incrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let pairs = pairs("topk.incrby", args)?;
    write_key(ctx, args[1], "topk.incrby", |ctx| {
        let top: &mut TopK = ctx.value_mut(args[1])?.ok_or(MISSING)?;
        reply.array(pairs.len());
        let mut counted = 0;
        for [item, increment] in pairs {
            let Some(increment) = integer_in(increment, 0..=MAX_INCREMENT) else { break };
            reply.bulk_or_null(top.add(item, increment as u32));
            counted += 1;
        }
        (counted..pairs.len()).for_each(|_| reply.error(BAD_INCREMENT));
        if (1..pairs.len()).contains(&counted) {
            ctx.log_as(|log| log.command(&args[..2 + 2 * counted]));
        }
        Ok(counted > 0)
    })
}

fn query(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let top: &TopK = ctx.value(args[1])?.ok_or(MISSING)?;
    reply.array(args.len() - 2);
    args[2..].iter().for_each(|item| reply.boolean(top.is_listed(item)));
    Ok(())
}

fn count(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let top: &TopK = ctx.value(args[1])?.ok_or(MISSING)?;
    reply.array(args.len() - 2);
    args[2..].iter().for_each(|item| reply.integer(top.estimate(item).into()));
    Ok(())
}

fn list(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    // Redis takes any beginning of the word.
    let begins = |word: &[u8]| {
        b"WITHCOUNT".get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    let with_counts = match args[2..] {
        [] => false,
        [option] if begins(option) => true,
        [_] => return Err(Error::new("WITHCOUNT keyword expected")),
        _ => return Err(Error::wrong_arity("topk.list")),
    };
    let ranking = ctx.value::<TopK>(args[1])?.ok_or(MISSING)?.ranking();
    reply.array(ranking.len() * if with_counts { 2 } else { 1 });
    for (item, count) in ranking {
        reply.bulk(item);
        if with_counts {
            reply.integer(count.into());
        }
    }
    Ok(())
}

fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (k, Sketch { grid, decay }) = ctx.value::<TopK>(args[1])?.ok_or(MISSING)?.parameters();
    let fields = [("k", k), ("width", grid.width), ("depth", grid.depth)];
    reply.map(fields.len() + 1);
    write_fields(reply, &fields);
    reply.status("decay");
    reply.double(decay.base);
    Ok(())
}
