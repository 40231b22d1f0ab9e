//! XINFO: the state of a stream, its groups and their consumers.

use slotwise_collections::stream::{Direction, Entry, Id, Owner, Pins};
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::{Entries, Group, Stream, Tokens, expire_all_tokens};
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::range::{write_array, write_entry};
use super::{bad_subcommand, id, no_group};

/// How many items of each list FULL shows unless told.
const DEFAULT_COUNT: usize = 10;

/// Writes a field's name, for its value to follow: `named(reply, "length").count(len)`.
fn named<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn integer_or_null(reply: &mut Reply, value: Option<i64>) {
    match value {
        Some(value) => reply.integer(value),
        None => reply.null(),
    }
}

/// With FULL, how many items of each list to show.
fn parse_full(args: Args) -> Outcome<Option<usize>> {
    Ok(match args[3..] {
        [] => None,
        [full, ..] if !full.eq_ignore_ascii_case(b"FULL") => return Err(bad_subcommand(args)),
        [_] => Some(DEFAULT_COUNT),
        [_, option, count] if option.eq_ignore_ascii_case(b"COUNT") => {
            Some(match integer(count)? {
                ..0 => DEFAULT_COUNT,
                0 => usize::MAX,
                count => count as usize,
            })
        }
        _ => return Err(bad_subcommand(args)),
    })
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let (list, full) = (&ctx.paged_stream(args[2])?.entries.list, parse_full(args).ok()?);
    list.pin_range(Id::MIN..=Id::MAX, Direction::Forward, full.unwrap_or(1), pins);
    list.last(pins).map(drop)
}

pub(super) fn stream(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    expire_all_tokens(ctx, args[2]);
    let stream = ctx.get::<Stream>(args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let (full, pins) = (parse_full(args)?, &Pins::new());

    let (entries, list, tokens) = (&stream.entries, &stream.entries.list, stream.tokens.as_deref());
    reply.map(if full.is_some() { 15 } else { 16 });
    named(reply, "length").count(list.len());
    // There is no radix tree here: these are the blocks, and the nodes of their index.
    named(reply, "radix-tree-keys").count(list.block_count());
    named(reply, "radix-tree-nodes").count(list.index_node_count());
    id::write(named(reply, "last-generated-id"), entries.last_id);
    id::write(named(reply, "max-deleted-entry-id"), entries.max_deleted);
    named(reply, "entries-added").integer(entries.added as i64);
    id::write(named(reply, "recorded-first-entry-id"), entries.first_id());
    named(reply, "idmp-duration").integer(stream.window.seconds.into());
    named(reply, "idmp-maxsize").integer(stream.window.size.into());
    named(reply, "pids-tracked").count(tokens.map_or(0, Tokens::producer_count));
    named(reply, "iids-tracked").count(tokens.map_or(0, Tokens::count));
    named(reply, "iids-added").integer(tokens.map_or(0, |tokens| tokens.added as i64));
    named(reply, "iids-duplicates").integer(tokens.map_or(0, |tokens| tokens.duplicates as i64));

    if let Some(count) = full {
        write_array(
            named(reply, "entries"),
            list.range(Id::MIN..=Id::MAX, pins).take(count),
            write_entry,
        );
        named(reply, "groups").array(stream.groups.len());
        stream
            .groups
            .iter()
            .for_each(|(name, group)| write_full_group(reply, entries, name, group, count));
    } else {
        let entry_or_null = |reply: &mut Reply, entry: Option<Entry>| match entry {
            Some(entry) => write_entry(reply, entry),
            None => reply.null(),
        };
        named(reply, "groups").count(stream.groups.len());
        entry_or_null(named(reply, "first-entry"), list.range(Id::MIN..=Id::MAX, pins).next());
        entry_or_null(named(reply, "last-entry"), list.last(pins));
    }
    Ok(pins.check()?)
}

fn write_full_group(
    reply: &mut Reply,
    entries: &Entries,
    name: &[u8],
    group: &Group,
    count: usize,
) {
    reply.map(8);
    named(reply, "name").bulk(name);
    write_progress(reply, entries, group);
    named(reply, "pel-count").count(group.pending.len());
    named(reply, "nacked-count").count(group.pending.len_of(None));
    write_pending(reply, group, None, count);
    named(reply, "consumers").array(group.consumers().len());
    for owner in group.consumers() {
        let consumer = &group.pending[owner];
        reply.map(5);
        named(reply, "name").bulk(&consumer.name);
        named(reply, "seen-time").integer(consumer.seen as i64);
        named(reply, "active-time").integer(consumer.active.map_or(-1, |time| time as i64));
        named(reply, "pel-count").count(group.pending.len_of(Some(owner)));
        write_pending(reply, group, Some(owner), count);
    }
}

/// The pending entries of one consumer, or those of all with their owners' names.
fn write_pending(reply: &mut Reply, group: &Group, owner: Option<Owner>, count: usize) {
    write_array(
        named(reply, "pending"),
        group.pending.iter_from(Id::MIN, owner).take(count),
        |reply, delivery| {
            reply.array(if owner.is_some() { 3 } else { 4 });
            id::write(reply, delivery.id);
            if owner.is_none() {
                reply.bulk(group.owner_name(delivery));
            }
            reply.integer(delivery.time as i64);
            reply.integer(delivery.count as i64);
        },
    );
}

/// Writes the three fields that show a group's progress.
fn write_progress(reply: &mut Reply, entries: &Entries, group: &Group) {
    id::write(named(reply, "last-delivered-id"), group.last_delivered);
    integer_or_null(named(reply, "entries-read"), group.entries_read.map(|read| read as i64));
    integer_or_null(named(reply, "lag"), entries.lag(group));
}

pub(super) fn groups(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let stream = ctx.get::<Stream>(args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    reply.array(stream.groups.len());
    for (name, group) in &stream.groups {
        reply.map(6);
        named(reply, "name").bulk(name);
        named(reply, "consumers").count(group.consumers().len());
        named(reply, "pending").count(group.pending.len());
        write_progress(reply, &stream.entries, group);
    }
    Ok(())
}

pub(super) fn consumers(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let stream = ctx.get::<Stream>(args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.groups.get(args[3]).ok_or_else(|| no_group(args[2], args[3]))?;
    let since = |time: u64| ctx.now().saturating_sub(time) as i64;
    reply.array(group.consumers().len());
    for owner in group.consumers() {
        let consumer = &group.pending[owner];
        reply.map(4);
        named(reply, "name").bulk(&consumer.name);
        named(reply, "pending").count(group.pending.len_of(Some(owner)));
        named(reply, "idle").integer(since(consumer.seen));
        named(reply, "inactive").integer(consumer.active.map_or(-1, since));
    }
    Ok(())
}
