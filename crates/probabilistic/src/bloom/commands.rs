use slotwise_config::MAX_ERROR_RATE;
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, Outcome, float, integer,
};
use slotwise_resp::Reply;

use super::{Bloom, Chain, Parameters, Summary};
use crate::common::{
    FAST_READS, READ, WRITES, WRITTEN, fraction, integer_in, write_count, write_key,
};
use crate::filter::chunks::{self, HEADER, Misfit};
use crate::filter::{
    self, Copies, MAX_CAPACITY, MAX_EXPANSION, NO_MEMORY, NOT_FOUND, Options, Refusal, StoredFilter,
};
use crate::legacy;

pub(crate) static FAMILY: Family = Family::of_module("bloom", COMMANDS);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("bf.reserve", -4, WRITES, reserve).keys(WRITTEN).acl(Acl::FAST)
        .doc("1.0.0", "key error_rate capacity [EXPANSION expansion] [NONSCALING]", "Creates an empty Bloom filter."),
    Command::new("bf.add", 3, WRITES, add).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", "key item", "Adds an item to a Bloom filter, and says whether it was new."),
    Command::new("bf.madd", -3, WRITES, madd).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", "key item [item ...]", "Adds items to a Bloom filter, and says which were new."),
    Command::new("bf.insert", -4, WRITES, insert).effort(Effort::Brief).keys(WRITTEN)
        .doc("1.0.0", "key [CAPACITY capacity] [ERROR error] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item [item ...]", "BF.MADD, with options for a filter that does not exist yet."),
    Command::new("bf.exists", 3, FAST_READS, filter::exists::<Bloom>).keys(READ)
        .doc("1.0.0", "key item", "Says whether an item may have been added to a Bloom filter."),
    Command::new("bf.mexists", -3, FAST_READS, filter::mexists::<Bloom>).keys(READ)
        .doc("1.0.0", "key item [item ...]", "Says which items may have been added to a Bloom filter."),
    Command::new("bf.card", 2, FAST_READS, card).keys(READ).acl(Acl::FAST)
        .doc("2.4.4", "key", "Counts the items that a Bloom filter took as new."),
    Command::new("bf.info", -2, FAST_READS, info).keys(READ).acl(Acl::FAST)
        .doc("1.0.0", "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]", "Describes a Bloom filter."),
    Command::new("bf.debug", -1, FAST_READS, debug).optional_keys(READ)
        .doc("1.0.0", "key", "Describes each of a Bloom filter's sub-filters."),
    Command::new("bf.scandump", 3, FAST_READS, scandump).keys(READ)
        .doc("1.0.0", "key iterator", "Gives the next piece of a Bloom filter, for BF.LOADCHUNK."),
    Command::new("bf.loadchunk", 4, WRITES, loadchunk).keys(WRITTEN)
        .doc("1.0.0", "key iterator data", "Rebuilds a Bloom filter from the pieces that BF.SCANDUMP gave."),
];

fn defaults(ctx: &Context) -> Parameters {
    let settings = legacy::settings_in_force(ctx);
    Parameters {
        error_rate: settings.bf_error_rate,
        capacity: settings.bf_initial_size,
        expansion: settings.bf_expansion_factor,
        scales: settings.bf_expansion_factor > 0,
    }
}

fn create(ctx: &Context, mut parameters: Parameters) -> Outcome<Bloom> {
    if legacy::is_in_force(ctx) {
        return legacy::Bloom::create(parameters).map(Bloom::Legacy).ok_or(NO_MEMORY);
    }
    parameters.error_rate = parameters.error_rate.min(MAX_ERROR_RATE);
    Chain::new(parameters).map(Bloom::Redis).map_err(|refusal| match refusal {
        Refusal::NoMemory => NO_MEMORY,
        _ => Error::new("ERR could not create filter"),
    })
}

fn reserve(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, error_rate, capacity) = (args[1], args[2], args[3]);
    if args.len() > 7 && !legacy::is_in_force(ctx) {
        return Err(Error::wrong_arity("bf.reserve"));
    }
    float(error_rate).map_err(|_| Error::new("ERR bad error rate"))?;
    let error_rate = fraction(error_rate)
        .ok_or(Error::new("ERR error rate must be in the range (0.000000, 1.000000)"))?;
    integer(capacity).map_err(|_| Error::new("ERR bad capacity"))?;
    let capacity = integer_in(capacity, 1..=MAX_CAPACITY)
        .ok_or(Error::new("ERR capacity must be in the range [1, 1073741824]"))?;

    let Parameters { mut expansion, mut scales, .. } = defaults(ctx);
    let options = Options::of(ctx, args, 4);
    let is_nonscaling = options.get("NONSCALING").is_some();
    if let Some(value) = options.get("EXPANSION") {
        let value = value.ok_or(Error::new("ERR no expansion"))?;
        let expands = integer(value).map_err(|_| Error::new("ERR bad expansion"))? != 0;
        // `bf-expansion-factor 0` forbids expansion, but not to a primary with another setting.
        if expands && (is_nonscaling || !scales && !ctx.is_replaying()) {
            return Err(Error::new("Nonscaling filters cannot expand"));
        }
        expansion = integer_in(value, 0..=MAX_EXPANSION)
            .ok_or(Error::new("ERR expansion must be in the range [0, 32768]"))?;
        scales = expands;
    }
    let parameters =
        Parameters { error_rate, capacity, expansion, scales: scales && !is_nonscaling };
    filter::reserve(ctx, key, "bf.reserve", |ctx| create(ctx, parameters), reply)
}

fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    add_items(ctx, args, &args[2..], "bf.add", |ctx| create(ctx, defaults(ctx)), reply).map(drop)
}

fn madd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let start = reply.mark();
    let len = add_items(ctx, args, &args[2..], "bf.madd", |ctx| create(ctx, defaults(ctx)), reply)?;
    reply.insert(start, |reply| reply.array(len));
    Ok(())
}

fn insert(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (mut parameters, mut creates, mut rest) = (defaults(ctx), true, args[2..].iter());
    let mut next = || rest.next().ok_or_else(|| Error::wrong_arity("bf.insert"));
    loop {
        // Redis knows an option by the letters that set it apart.
        match next()? {
            [b'I' | b'i', ..] => break,
            [b'C' | b'c', ..] => {
                parameters.capacity =
                    integer_in(next()?, 1..=MAX_CAPACITY).ok_or(Error::new("Bad capacity"))?;
            }
            [b'E' | b'e', b'R' | b'r', ..] => {
                parameters.error_rate = fraction(next()?).ok_or(Error::new("Bad error rate"))?;
            }
            [b'E' | b'e', ..] => {
                parameters.expansion =
                    integer_in(next()?, 0..=MAX_EXPANSION).ok_or(Error::new("Bad expansion"))?;
            }
            [b'N' | b'n', _, b'C' | b'c', ..] => creates = false,
            [b'N' | b'n', ..] => parameters.scales = false,
            _ => return Err(Error::new("Unknown argument received")),
        }
    }
    let items @ [_, ..] = rest.as_slice() else {
        return Err(Error::wrong_arity("bf.insert"));
    };
    parameters.scales &= parameters.expansion > 0;
    let create = |ctx: &Context| if creates { create(ctx, parameters) } else { Err(NOT_FOUND) };
    let start = reply.mark();
    let len = add_items(ctx, args, items, "bf.insert", create, reply)?;
    reply.insert(start, |reply| reply.array(len));
    Ok(())
}

/// Answers for each item, up to the first that finds the filter full, and counts the answers.
fn add_items(
    ctx: &mut Context,
    args: Args,
    items: Args,
    event: &str,
    create: impl FnOnce(&Context) -> Outcome<Bloom>,
    reply: &mut Reply,
) -> Outcome<usize> {
    let (mut answers, mut is_full, is_replaying) = (0, false, ctx.is_replaying());
    let answer = |added| {
        if is_full {
            return;
        }
        (answers, is_full) = (answers + 1, added == Err(Refusal::Full));
        match added {
            Ok(is_new) => reply.boolean(is_new),
            // Redis propagates a BF.ADD that it has refused, which is no sign of divergence.
            Err(_) if is_replaying => reply.boolean(false),
            Err(Refusal::Full) => reply.error("ERR non scaling filter is full"),
            Err(_) => reply.error("ERR problem inserting into filter"),
        }
    };
    filter::add_to(ctx, (args, items), event, create, |bloom| {
        Ok(filter::add_each(bloom.filter_mut(), items, Copies::One, answer))
    })?;
    Ok(answers)
}

fn card(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    write_count(reply, ctx.value(args[1])?.map_or(0, Bloom::items));
    Ok(())
}

fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::wrong_arity("bf.info"));
    }
    let bloom: &Bloom = ctx.value(args[1])?.ok_or(NOT_FOUND)?;
    let summaries = bloom.summaries();
    let capacity = summaries.iter().map(|summary| summary.capacity).fold(0, u64::saturating_add);
    let fields: [(&[u8], _, _); _] = [
        (b"CAPACITY", "Capacity", Some(capacity)),
        (b"SIZE", "Size", Some(bloom.filter().size())),
        (b"FILTERS", "Number of filters", Some(summaries.len() as u64)),
        (b"ITEMS", "Number of items inserted", Some(bloom.items())),
        (b"EXPANSION", "Expansion rate", bloom.expansion()),
    ];
    let fields = match args.get(2) {
        None => &fields[..],
        Some(wanted) => {
            let field = fields.iter().find(|(option, ..)| option.eq_ignore_ascii_case(wanted));
            std::slice::from_ref(field.ok_or(Error::new("Invalid information value"))?)
        }
    };
    // RESP2 gives a single field without its name.
    let has_names = fields.len() > 1 || reply.is_resp3();
    if has_names {
        reply.map(fields.len())
    } else {
        reply.array(1)
    }
    for &(_, name, value) in fields {
        if has_names {
            reply.status(name);
        }
        match value {
            Some(value) => write_count(reply, value),
            None => reply.null(),
        }
    }
    Ok(())
}

fn debug(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [_, key] = args else {
        return Err(Error::wrong_arity("bf.debug"));
    };
    let bloom: &Bloom = ctx.value(key)?.ok_or(NOT_FOUND)?;
    let summaries = bloom.summaries();
    reply.array(1 + summaries.len());
    reply.bulk(format!("size:{}", bloom.items()));
    for Summary { bytes, bits, hashes, hash_width, capacity, items, error_rate } in summaries {
        reply.bulk(format!(
            "bytes:{bytes} bits:{bits} hashes:{hashes} hashwidth:{hash_width} \
             capacity:{capacity} size:{items} ratio:{}",
            six_digits(error_rate)
        ));
    }
    Ok(())
}

/// What C's `%g` prints for a number between zero and one.
fn six_digits(fraction: f64) -> String {
    let scientific = format!("{fraction:.5e}");
    let trimmed = |text: &str| text.parse::<f64>().expect("the text is a number").to_string();
    match scientific.split_once("e-") {
        Some((digits, exponent)) if !matches!(exponent, "1" | "2" | "3" | "4") => {
            format!("{}e-{exponent:0>2}", trimmed(digits))
        }
        _ => trimmed(&scientific),
    }
}

fn scandump(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let bloom: &Bloom = ctx.value(args[1])?.ok_or(NOT_FOUND)?;
    let iterator = integer(args[2]).map_err(|_| Error::new("Second argument must be numeric"))?;
    chunks::write_next(bloom.filter(), iterator, Some(b""), reply);
    Ok(())
}

fn loadchunk(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, chunk) = (args[1], args[3]);
    let iterator =
        integer(args[2]).map_err(|_| Error::new("ERR Second argument must be numeric"))?;
    write_key(ctx, key, "bf.loadchunk", |ctx| {
        take_chunk(ctx, key, iterator, chunk).map(|()| true)
    })?;
    reply.ok();
    Ok(())
}

fn take_chunk(ctx: &mut Context, key: &[u8], iterator: i64, chunk: &[u8]) -> Outcome {
    const BAD_DATA: Error = Error::new("ERR received bad data");
    match ctx.value_mut::<Bloom>(key)? {
        _ if iterator == HEADER && legacy::Bloom::is_header(chunk) => {
            let new = legacy::Bloom::from_header(chunk).ok_or(BAD_DATA)?;
            chunks::begin(ctx, key, Bloom::Legacy(new))
        }
        None if iterator == HEADER => {
            chunks::begin(ctx, key, Bloom::Redis(Chain::from_header(chunk).ok_or(BAD_DATA)?))
        }
        None => Err(NOT_FOUND),
        Some(_) if iterator < chunk.len().max(1) as i64 => Err(BAD_DATA),
        Some(bloom) => chunks::overwrite(bloom.filter_mut(), iterator, chunk).map_err(|misfit| {
            Error::new(match misfit {
                Misfit::Outside => "ERR invalid offset - no link found",
                Misfit::TooLong => "ERR invalid chunk - Too big for current filter",
            })
        }),
    }
}
