use std::ops::RangeInclusive;

use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, Flags, Outcome, flags, integer,
};
use slotwise_resp::Reply;

use super::stored::HEADER_SIZE;
use super::{Chain, Compaction, Cuckoo, MAX_BUCKET_SIZE, MAX_ITERATIONS, Shape};
use crate::common::{FAST_READS, READ, WRITES, WRITTEN, integer_in, write_fields, write_key};
use crate::filter::chunks::{self, HEADER};
use crate::filter::{
    self, Copies, EXISTS, MAX_CAPACITY, MAX_EXPANSION, NO_MEMORY, NOT_FOUND, Options, Refusal,
    StoredFilter,
};
use crate::legacy;

pub(crate) static FAMILY: Family = Family::of_module("cuckoo", COMMANDS);

const INSERT_SYNTAX: &str = "key [CAPACITY capacity] [NOCREATE] ITEMS item [item ...]";
/// Compaction changes no answer about an item that was added, so Redis calls it a read.
const COMPACTS: Flags = FAST_READS.union(Flags::MAY_REPLICATE);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("cf.reserve", -3, WRITES, reserve).keys(WRITTEN).acl(Acl::FAST)
        .doc("1.0.0", "key capacity [BUCKETSIZE bucketsize] [MAXITERATIONS maxiterations] [EXPANSION expansion]", "Creates an empty cuckoo filter."),
    Command::new("cf.add", 3, WRITES, |ctx, args, reply| add(ctx, args, Copies::Many, reply)).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", "key item", "Adds an item to a cuckoo filter, even if it is there already."),
    Command::new("cf.addnx", 3, WRITES, |ctx, args, reply| add(ctx, args, Copies::One, reply)).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", "key item", "Adds an item to a cuckoo filter, unless it seems to be there."),
    Command::new("cf.insert", -4, WRITES, |ctx, args, reply| insert(ctx, args, Copies::Many, reply)).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", INSERT_SYNTAX, "Adds items to a cuckoo filter, even those that are there already."),
    Command::new("cf.insertnx", -4, WRITES, |ctx, args, reply| insert(ctx, args, Copies::One, reply)).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", INSERT_SYNTAX, "Adds to a cuckoo filter those items that do not seem to be there."),
    Command::new("cf.exists", 3, FAST_READS, filter::exists::<Cuckoo>).keys(READ)
        .doc("1.0.0", "key item", "Says whether an item may be in a cuckoo filter."),
    Command::new("cf.mexists", -3, FAST_READS, filter::mexists::<Cuckoo>).keys(READ)
        .doc("1.0.0", "key item [item ...]", "Says which items may be in a cuckoo filter."),
    Command::new("cf.count", 3, FAST_READS, count).keys(READ)
        .doc("1.0.0", "key item", "Estimates how many copies of an item a cuckoo filter has."),
    Command::new("cf.del", 3, flags!(Flags: WRITE | FAST), del).keys(WRITTEN)
        .doc("1.0.0", "key item", "Removes one copy of an item from a cuckoo filter."),
    Command::new("cf.compact", -1, COMPACTS, compact).optional_keys(WRITTEN)
        .doc("1.0.0", "key", "Moves a cuckoo filter's items to its older sub-filters, and drops those that this empties."),
    Command::new("cf.info", 2, FAST_READS, info).keys(READ).acl(Acl::FAST)
        .doc("1.0.0", "key", "Describes a cuckoo filter."),
    Command::new("cf.debug", -1, FAST_READS, debug).optional_keys(READ)
        .doc("1.0.0", "key", "Describes a cuckoo filter in one line."),
    Command::new("cf.scandump", 3, FAST_READS, scandump).keys(READ)
        .doc("1.0.0", "key iterator", "Gives the next piece of a cuckoo filter, for CF.LOADCHUNK."),
    Command::new("cf.loadchunk", 4, WRITES, loadchunk).keys(WRITTEN)
        .doc("1.0.0", "key iterator data", "Rebuilds a cuckoo filter from the pieces that CF.SCANDUMP gave."),
];

const BAD_CAPACITY: Error = Error::new("Bad capacity");
const BAD_POSITION: Error = Error::new("Invalid position");
const TOO_MANY_SUB_FILTERS: Error = Error::new("Maximum expansions reached");

/// What a client chooses for a new filter.
#[derive(Clone, Copy)]
struct Parameters {
    capacity: u64,
    bucket_size: u64,
    max_iterations: u64,
    expansion: u64,
}

fn defaults(ctx: &Context) -> Parameters {
    let settings = legacy::settings_in_force(ctx);
    Parameters {
        capacity: settings.cf_initial_size,
        bucket_size: settings.cf_bucket_size,
        max_iterations: settings.cf_max_iterations,
        expansion: settings.cf_expansion_factor,
    }
}

fn create(ctx: &Context, parameters: Parameters) -> Outcome<Cuckoo> {
    let Parameters { capacity, bucket_size, max_iterations, expansion } = parameters;
    let shape = |buckets| Shape::new(buckets, bucket_size, max_iterations, expansion);
    let new = if legacy::is_in_force(ctx) {
        legacy::Cuckoo::new(shape(capacity.div_ceil(bucket_size))).map(Cuckoo::Legacy)
    } else {
        Chain::new(shape(capacity / bucket_size), 1).map(Cuckoo::Redis)
    };
    new.ok_or(NO_MEMORY)
}

/// The value of a RESERVE's option, if the option is there.
fn bounded_option(
    options: Options,
    name: &str,
    range: RangeInclusive<u64>,
) -> Outcome<Option<u64>> {
    let parse = |value: Option<&[u8]>| {
        let value = value.filter(|value| integer(value).is_ok());
        let value = value.ok_or_else(|| format!("Couldn't parse {name}"))?;
        let (least, most) = (range.start(), range.end());
        integer_in(value, range.clone())
            .ok_or_else(|| format!("{name}: value must be in the range [{least}, {most}]").into())
    };
    options.get(name).map(parse).transpose()
}

fn reserve(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (options, defaults) = (Options::of(ctx, args, 3), defaults(ctx));
    if args.len().is_multiple_of(2) {
        return Err(Error::wrong_arity("cf.reserve"));
    }
    integer(args[2]).map_err(|_| BAD_CAPACITY)?;
    // A replayed command was within the limits that the settings gave where it was first run.
    let max_bucket_size = if ctx.is_replaying() {
        MAX_BUCKET_SIZE
    } else {
        MAX_BUCKET_SIZE.min(defaults.capacity / 2)
    };
    let max_iterations = bounded_option(options, "MAXITERATIONS", 1..=MAX_ITERATIONS)?;
    let bucket_size = bounded_option(options, "BUCKETSIZE", 1..=max_bucket_size)?;
    let expansion = bounded_option(options, "EXPANSION", 0..=MAX_EXPANSION)?;
    let bucket_size = bucket_size.unwrap_or(defaults.bucket_size);
    let parameters = Parameters {
        capacity: integer_in(args[2], capacities(ctx, bucket_size))
            .ok_or(Error::new("Capacity must be in the range [2 * BUCKETSIZE, 1073741824]"))?,
        bucket_size,
        max_iterations: max_iterations.unwrap_or(defaults.max_iterations),
        expansion: expansion.unwrap_or(defaults.expansion),
    };
    filter::reserve(ctx, args[1], "cf.reserve", |ctx| create(ctx, parameters), reply)
}

fn capacities(ctx: &Context, bucket_size: u64) -> RangeInclusive<u64> {
    (if ctx.is_replaying() { 1 } else { 2 * bucket_size })..=MAX_CAPACITY
}

fn add_items(
    ctx: &mut Context,
    args: Args,
    (items, copies): (Args, Copies),
    event: &str,
    create: impl FnOnce(&Context) -> Outcome<Cuckoo>,
    answer: impl FnMut(Result<bool, Refusal>),
) -> Outcome {
    let limit = if ctx.is_replaying() { u64::MAX } else { ctx.settings().cf_max_expansions };
    filter::add_to(ctx, (args, items), event, create, |cuckoo| match cuckoo {
        Cuckoo::Redis(chain) if chain.sub_filters.len() as u64 >= limit => {
            Err(TOO_MANY_SUB_FILTERS)
        }
        _ => Ok(filter::add_each(cuckoo.filter_mut(), items, copies, answer)),
    })
}

fn add(ctx: &mut Context, args: Args, copies: Copies, reply: &mut Reply) -> Outcome {
    let event = if copies == Copies::One { "cf.addnx" } else { "cf.add" };
    let answer = |added| match added {
        Ok(added) => reply.boolean(added),
        Err(Refusal::Full) => reply.error("Filter is full"),
        Err(Refusal::Exhausted) => reply.error(TOO_MANY_SUB_FILTERS),
        Err(Refusal::NoMemory) => reply.error("ERR Insufficient memory"),
    };
    add_items(ctx, args, (&args[2..], copies), event, |ctx| create(ctx, defaults(ctx)), answer)
}

fn insert(ctx: &mut Context, args: Args, copies: Copies, reply: &mut Reply) -> Outcome {
    let name = if copies == Copies::One { "cf.insertnx" } else { "cf.insert" };
    let (mut parameters, mut creates, mut rest) = (defaults(ctx), true, args[2..].iter());
    let mut next = || rest.next().ok_or_else(|| Error::wrong_arity(name));
    loop {
        // Redis knows an option by its first letter.
        match next()? {
            [b'I' | b'i', ..] => break,
            [b'C' | b'c', ..] => {
                let capacity = next()?;
                integer(capacity).map_err(|_| BAD_CAPACITY)?;
                let capacity = integer_in(capacity, capacities(ctx, parameters.bucket_size));
                parameters.capacity = capacity.ok_or(Error::new(
                    "Capacity must be in the range [cf-bucket-size * 2, 1073741824]",
                ))?;
            }
            [b'N' | b'n', ..] => creates = false,
            _ => return Err(Error::new("Unknown argument received")),
        }
    }
    let items @ [_, ..] = rest.as_slice() else {
        return Err(Error::wrong_arity(name));
    };
    let create = |ctx: &Context| if creates { create(ctx, parameters) } else { Err(NOT_FOUND) };
    reply.array(items.len());
    add_items(ctx, args, (items, copies), name, create, |added| match (added, copies) {
        (Ok(added), Copies::One) => reply.flag(added),
        (added, Copies::Many) if added.is_ok() || reply.is_resp3() => reply.boolean(added.is_ok()),
        _ => reply.integer(-1),
    })
}

/// As in Redis, a key of another type contains nothing.
fn count(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cuckoo = ctx.value::<Cuckoo>(args[1]).ok().flatten();
    reply.count(cuckoo.map_or(0, |cuckoo| cuckoo.count(args[2])));
    Ok(())
}

fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    write_key(ctx, args[1], "cf.del", |ctx| {
        let cuckoo = ctx.value_mut::<Cuckoo>(args[1]).ok().flatten();
        let removed = cuckoo.ok_or(Error::new("Not found"))?.remove(args[2]);
        reply.boolean(removed);
        Ok(removed)
    })
}

fn compact(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let &[_, key] = args else {
        return Err(Error::wrong_arity("cf.compact"));
    };
    // A replica's filter must keep the bytes of its primary's.
    if let Some(refusal) = ctx.write_refusal() {
        return Err(refusal);
    }
    write_key(ctx, key, "cf.compact", |ctx| match ctx.value_mut(key).ok().flatten() {
        Some(Cuckoo::Redis(chain)) => {
            chain.compact(Compaction::All);
            Ok(true)
        }
        Some(Cuckoo::Legacy(_)) => Ok(false),
        None => Err(Error::new("Cuckoo filter was not found")),
    })?;
    reply.ok();
    Ok(())
}

fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cuckoo: &Cuckoo = ctx.value(args[1])?.ok_or(NOT_FOUND)?;
    let (filter, shape) = (cuckoo.filter(), cuckoo.shape());
    let fields = [
        ("Size", filter.size()),
        ("Number of buckets", shape.buckets),
        ("Number of filters", filter.contents().len() as u64),
        ("Number of items inserted", shape.items),
        ("Number of items deleted", shape.removals),
        ("Bucket size", shape.bucket_size),
        ("Expansion rate", shape.expansion),
        ("Max iterations", shape.max_iterations),
    ];
    reply.map(fields.len());
    write_fields(reply, &fields);
    Ok(())
}

fn debug(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [_, key] = args else {
        return Err(Error::wrong_arity("cf.debug"));
    };
    let cuckoo: &Cuckoo = ctx.value(key)?.ok_or(NOT_FOUND)?;
    let Shape { buckets, bucket_size, max_iterations, expansion, items, removals } = cuckoo.shape();
    reply.bulk(format!(
        "bktsize:{bucket_size} buckets:{buckets} items:{items} deletes:{removals} filters:{} \
         max_iterations:{max_iterations} expansion:{expansion}",
        cuckoo.filter().contents().len()
    ));
    Ok(())
}

fn scandump(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let iterator = integer(args[2]).ok().filter(|&iterator| iterator >= 0).ok_or(BAD_POSITION)?;
    let cuckoo: &Cuckoo = ctx.value(args[1])?.ok_or(NOT_FOUND)?;
    // Redis gives no chunk of an empty filter, not even the header.
    let is_empty = matches!(cuckoo, Cuckoo::Redis(chain) if chain.shape.items == 0);
    chunks::write_next(cuckoo.filter(), if is_empty { i64::MAX } else { iterator }, None, reply);
    Ok(())
}

fn loadchunk(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    write_key(ctx, args[1], "cf.loadchunk", |ctx| take_chunk(ctx, args).map(|()| true))?;
    reply.ok();
    Ok(())
}

fn take_chunk(ctx: &mut Context, args: Args) -> Outcome {
    const BAD_HEADER: Error = Error::new("Couldn't create filter!");
    const BAD_CHUNK: Error = Error::new("Couldn't load chunk!");
    let (key, chunk) = (args[1], args[3]);
    let iterator = integer(args[2]).ok().filter(|&iterator| iterator != 0).ok_or(BAD_POSITION)?;
    match (iterator, ctx.value_mut::<Cuckoo>(key)?) {
        (HEADER, _) if legacy::Cuckoo::is_header(chunk) => {
            let new = legacy::Cuckoo::from_header(chunk).ok_or(BAD_HEADER)?;
            chunks::begin(ctx, key, Cuckoo::Legacy(new))
        }
        (HEADER, Some(_)) => Err(EXISTS),
        (HEADER, None) if chunk.len() != HEADER_SIZE => Err(Error::new("Invalid header")),
        (HEADER, None) => {
            chunks::begin(ctx, key, Cuckoo::Redis(Chain::from_header(chunk).ok_or(BAD_HEADER)?))
        }
        (_, None) => Err(NOT_FOUND),
        (_, Some(_)) if chunk.is_empty() => Err(BAD_CHUNK),
        (_, Some(cuckoo)) => {
            chunks::overwrite(cuckoo.filter_mut(), iterator, chunk).map_err(|_| BAD_CHUNK)
        }
    }
}
