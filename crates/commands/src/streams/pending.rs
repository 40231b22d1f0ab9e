//! Settling and listing pending entries: XACK, XNACK and XPENDING.

use slotwise_collections::stream::{Delivery, Id, Pins};
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::{Group, MAX_DELIVERIES, Stream, is_idle};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::dead_letters::{DeadLetters, max_deliveries};
use super::range::write_array;
use super::{id, no_key_or_group, pin_ids, read_to_change};

pub(super) fn xack(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let acknowledged = match read_to_change(ctx, args[1])?
        .and_then(|stream| stream.groups.get_mut(args[2]))
    {
        Some(group) => id::all_exact(&args[3..])?.filter(|&id| group.pending.remove(id)).count(),
        None => 0,
    };
    ctx.count_changes(acknowledged);
    reply.count(acknowledged);
    Ok(())
}

/// What XNACK is asked to do.
struct Release<'a> {
    recount: fn(u64) -> u64,
    /// The delivery count to record, in place of recounting.
    deliveries: Option<u64>,
    force: bool,
    ids: Args<'a>,
}

impl<'a> Release<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let recount: fn(u64) -> u64 = match &*keyword(args[3]) {
            b"SILENT" => |count| count.saturating_sub(1),
            b"FAIL" => |count| count,
            b"FATAL" => |_| MAX_DELIVERIES,
            _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let (mut ids, mut deliveries, mut force) = (None, None, false);
        let mut rest = &args[4..];
        while let [option, after @ ..] = rest {
            rest = match (&*keyword(option), after) {
                (b"IDS", [count, after @ ..]) => {
                    let count = parse_integer(count).filter(|&count| count > 0);
                    let count = count.ok_or(Error::new("ERR numids must be a positive integer"))?;
                    let mismatch = Error::new("ERR number of IDs doesn't match numids");
                    let (listed, after) = after.split_at_checked(count as usize).ok_or(mismatch)?;
                    ids = Some(listed);
                    after
                }
                (b"RETRYCOUNT", [count, after @ ..]) => {
                    let count = u64::try_from(integer(count)?);
                    deliveries =
                        Some(count.map_err(|_| {
                            Error::new("ERR Invalid RETRYCOUNT value, must be >= 0")
                        })?);
                    after
                }
                (b"FORCE", _) => {
                    force = true;
                    after
                }
                _ => {
                    return Err(Error::join(&[b"ERR Unrecognized XNACK option '", option, b"'"]));
                }
            };
        }

        let ids = ids.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?;
        Ok(Self { recount, deliveries, force, ids })
    }
}

pub(super) fn is_fatal(args: Args) -> bool {
    args[3].eq_ignore_ascii_case(b"FATAL")
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let Release { force, ids, .. } = Release::parse(args).ok()?;
    let reads_entries = force || (is_fatal(args) && max_deliveries(ctx, args[1]) < u64::MAX);
    pin_ids(ctx, args[1], if reads_entries { ids } else { &[] }, pins)
}

pub(super) fn xnack(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, group_name, pins) = (args[1], args[2], &ctx.pin(pin, args)?);
    let mut dead_letters = DeadLetters::of(ctx, key, || is_fatal(args));
    let no_group = || no_key_or_group(key, group_name, b"");
    let Stream { entries, groups, .. } = ctx.get_mut(key)?.ok_or_else(no_group)?;
    let group = groups.get_mut(group_name).ok_or_else(no_group)?;
    let Release { recount, deliveries, force, ids } = Release::parse(args)?;

    let (mut released, mut diverted) = (0, 0);
    for id in id::all_exact(ids)? {
        let unowned = Delivery { id, owner: None, time: 0, count: 0 };
        let delivery = match group.pending.get(id) {
            Some(delivery) => delivery,
            None if dead_letters.as_ref().is_some_and(|it| it.has_taken(id)) => continue,
            None if force && entries.contains(id, pins) => unowned,
            None => continue,
        };
        if let Some(dead_letters) = &mut dead_letters
            && let Some(entry) = entries.list.get(id, pins)
            && dead_letters.take(group, delivery, entry)
        {
            diverted += 1;
        } else {
            let count = deliveries.unwrap_or(recount(delivery.count));
            group.pending.set(Delivery { count, ..unowned });
            released += 1;
        }
    }
    if released > 0 {
        ctx.count_changes(released);
        ctx.log_as(|log| log.command(args));
        ctx.signal_ready(key);
    }
    if let Some(dead_letters) = dead_letters {
        dead_letters.deliver(ctx, key, group_name);
    }
    reply.count(released + diverted);
    Ok(())
}

/// Which entries XPENDING lists.
struct Selection<'a> {
    min_idle: i64,
    start: Id,
    end: Id,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Selection<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let (min_idle, rest) = match args {
            _ if !(3..=6).contains(&args.len()) => return Err(Error::SYNTAX),
            [option, idle, rest @ ..] if option.eq_ignore_ascii_case(b"IDLE") => {
                (integer(idle)?, rest)
            }
            _ => (0, args),
        };
        let [start, end, count, rest @ ..] = rest else {
            return Err(Error::SYNTAX);
        };
        let count = integer(count)?.max(0) as usize;
        Ok(Selection {
            min_idle,
            start: id::range_start(start)?,
            end: id::range_end(end)?,
            count,
            consumer: rest.first().copied(),
        })
    }
}

pub(super) fn xpending(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let selection = (args.len() > 3).then(|| Selection::parse(&args[3..])).transpose()?;
    let group = ctx.get::<Stream>(args[1])?.and_then(|stream| stream.groups.get(args[2]));
    let group = group.ok_or_else(|| no_key_or_group(args[1], args[2], b""))?;
    match selection {
        Some(selection) => write_selection(reply, group, selection, ctx.now()),
        None => write_summary(reply, group),
    }
    Ok(())
}

fn write_selection(reply: &mut Reply, group: &Group, selection: Selection, now: u64) {
    let Selection { min_idle, start, end, count, consumer } = selection;
    let owner = match consumer.map(|name| group.consumer(name)) {
        Some(None) => return reply.array(0),
        owner => owner.flatten(),
    };
    let in_range = group.pending.iter_from(start, owner).take_while(|delivery| delivery.id <= end);
    write_array(
        reply,
        in_range.filter(|&delivery| is_idle(delivery, min_idle, now)).take(count),
        |reply, delivery| {
            reply.array(4);
            id::write(reply, delivery.id);
            reply.bulk(group.owner_name(delivery));
            reply.integer(delivery.owner.map_or(-1, |_| now.saturating_sub(delivery.time) as i64));
            reply.integer(delivery.count as i64);
        },
    );
}

fn write_summary(reply: &mut Reply, group: &Group) {
    let pending = &group.pending;
    reply.array(4);
    reply.count(pending.len());
    reply.bulk_or_null(pending.iter_from(Id::MIN, None).next().map(|first| id::text(first.id)));
    reply.bulk_or_null(pending.last_id().map(id::text));
    if pending.is_empty() {
        return reply.null_array();
    }
    write_array(
        reply,
        group.consumers().filter(|&owner| pending.len_of(Some(owner)) > 0),
        |reply, owner| {
            reply.array(2);
            reply.bulk(&pending[owner].name);
            reply.bulk_integer(pending.len_of(Some(owner)));
        },
    );
}
