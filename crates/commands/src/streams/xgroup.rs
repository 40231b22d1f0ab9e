//! XGROUP: creating, moving and removing groups and consumers.

use slotwise_collections::stream::Id;
use slotwise_config::Events;
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::{Entries, Group, Stream, Window};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::{bad_subcommand, changed_quietly, id, no_group};

const NO_KEY: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
     option to create an empty stream automatically.",
);

#[derive(Default)]
struct Options {
    make_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(args: Args, may_make_stream: bool) -> Outcome<Options> {
        let (mut options, mut rest) = (Options::default(), args[5..].iter());
        while let Some(option) = rest.next() {
            match &*keyword(option) {
                b"MKSTREAM" if may_make_stream => options.make_stream = true,
                b"ENTRIESREAD" if let Some(count) = rest.next() => match integer(count)? {
                    ..-1 => {
                        return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1"));
                    }
                    count => options.entries_read = count.try_into().ok(),
                },
                _ => return Err(bad_subcommand(args)),
            }
        }
        Ok(options)
    }

    fn entries_read_of(&self, entries: &Entries) -> Option<u64> {
        self.entries_read.map(|read| read.min(entries.added))
    }
}

pub(super) fn create(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, options) = (args[2], args[3], Options::parse(args, true)?);
    let existing = ctx.get_mut::<Stream>(key)?;
    let is_new = existing.is_none();
    let start = match args[4] {
        _ if is_new && !options.make_stream => return Err(NO_KEY),
        _ if args.len() > 8 => return Err(bad_subcommand(args)),
        b"$" => existing.map_or(Id::MIN, |stream| stream.entries.last_id),
        id => id::exact(id)?,
    };

    let (window, spill) = (Window::configured(ctx.settings()), ctx.server().spill());
    let stream = ctx.get_or_insert_with(key, || Stream::new(window, spill))?;
    if stream.groups.contains_key(name) {
        return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
    }
    let group = Box::new(Group::new(start, options.entries_read_of(&stream.entries)));
    ctx.reindex(key, |stream: &mut Stream| stream.groups.insert(name.into(), group))?;
    if is_new {
        ctx.changed(key, Events::STREAM, "xgroup-create");
    } else {
        changed_quietly(ctx, key, "xgroup-create");
    }
    reply.ok();
    Ok(())
}

pub(super) fn setid(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let options = Options::parse(args, false)?;
    let (entries, group) = named_group(ctx, args)?;
    group.last_delivered = match args[4] {
        _ if args.len() > 7 => return Err(bad_subcommand(args)),
        b"$" => entries.last_id,
        id => id::position(id)?,
    };
    group.entries_read = options.entries_read_of(entries);
    changed_quietly(ctx, args[2], "xgroup-setid");
    reply.ok();
    Ok(())
}

pub(super) fn destroy(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let key = args[2];
    let removed = ctx.reindex(key, |stream: &mut Stream| stream.destroy_group(args[3]))?;
    let existed = removed.ok_or(NO_KEY)?;
    if existed {
        changed_quietly(ctx, key, "xgroup-destroy");
        ctx.signal_ready(key);
    }
    reply.flag(existed);
    Ok(())
}

pub(super) fn create_consumer(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let now = ctx.now();
    let (_, group) = named_group(ctx, args)?;
    let is_new = group.consumer(args[4]).is_none();
    if is_new {
        group.touch_consumer(args[4], now);
        changed_quietly(ctx, args[2], "xgroup-createconsumer");
    }
    reply.flag(is_new);
    Ok(())
}

pub(super) fn delete_consumer(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let pending = named_group(ctx, args)?.1.remove_consumer(args[4]);
    if pending.is_some() {
        changed_quietly(ctx, args[2], "xgroup-delconsumer");
    }
    reply.count(pending.unwrap_or(0));
    Ok(())
}

fn named_group<'c>(ctx: &'c mut Context, args: Args<'c>) -> Outcome<(&'c Entries, &'c mut Group)> {
    let Stream { entries, groups, .. } = ctx.get_mut(args[2])?.ok_or(NO_KEY)?;
    Ok((entries, groups.get_mut(args[3]).ok_or_else(|| no_group(args[2], args[3]))?))
}
