//! Deleting entries by ID: XDEL, XDELEX and XACKDEL.

use slotwise_collections::stream::{Id, Pins};
use slotwise_config::Events;
use slotwise_engine::types::stream::{Groups, Stream};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::{id, pin_ids};

// What XDELEX and XACKDEL answer for each ID.
const NOT_FOUND: i64 = -1;
const DELETED: i64 = 1;
const STILL_NEEDED: i64 = 2;

/// What deleting an entry does about the groups' references to it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum References {
    /// The references stay, and dangle.
    #[default]
    Keep,
    Delete,
    /// The entry stays until every group has read and acknowledged the entry.
    Acked,
}

impl References {
    pub(super) fn parse(option: &[u8]) -> Option<References> {
        [Self::Keep, Self::Delete, Self::Acked]
            .into_iter()
            .find(|references| references.name() == option)
    }

    pub(super) fn name(self) -> &'static [u8] {
        match self {
            Self::Keep => b"KEEPREF",
            Self::Delete => b"DELREF",
            Self::Acked => b"ACKED",
        }
    }

    /// Whether the groups' references keep an entry from being deleted.
    #[inline]
    pub(super) fn keep(self, groups: &Groups, id: Id) -> bool {
        self == Self::Acked && groups.values().any(|group| group.needs(id))
    }

    /// Prepares the groups for the deletion of an entry that they do not keep.
    #[inline]
    pub(super) fn release(self, groups: &mut Groups, id: Id) {
        if self == Self::Delete {
            groups.values_mut().for_each(|group| _ = group.pending.remove(id));
        }
    }

    /// Tells whether the entry was there, unless the groups keep it.
    fn delete(self, stream: &mut Stream, id: Id) -> Option<bool> {
        (!self.keep(&stream.groups, id)).then(|| {
            self.release(&mut stream.groups, id);
            stream.entries.delete(id)
        })
    }
}

pub(super) fn pin_for_xdel(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    pin_ids(ctx, args[1], &args[2..], pins)
}

pub(super) fn pin_for_xdelex(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    pin_ids(ctx, args[1], parse_options(&args[2..]).ok()?.1, pins)
}

pub(super) fn pin_for_xackdel(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    pin_ids(ctx, args[1], parse_options(&args[3..]).ok()?.1, pins)
}

pub(super) fn xdel(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (_pins, mut deleted) = (ctx.pin(pin_for_xdel, args)?, 0);
    if let Some(Stream { entries, .. }) = ctx.get_mut(args[1])? {
        deleted = id::all_exact(&args[2..])?.filter(|&id| entries.delete(id)).count();
        entries.list.settle();
    }
    if deleted > 0 {
        ctx.changed_elements(args[1], Events::STREAM, "xdel", deleted);
    }
    reply.count(deleted);
    Ok(())
}

pub(super) fn xdelex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let _pins = ctx.pin(pin_for_xdelex, args)?;
    let stream = ctx.get_mut::<Stream>(args[1])?;
    let (references, ids) = parse_options(&args[2..])?;
    let Some(stream) = stream else {
        return none_found(ids, reply);
    };
    let pending_count = |stream: &Stream| match references {
        References::Delete => stream.groups.values().map(|group| group.pending.len()).sum(),
        _ => 0_usize,
    };
    let (len, pending) = (stream.entries.list.len(), pending_count(stream));
    reply.array(ids.len());
    for id in id::all_exact(ids)? {
        reply.integer(match references.delete(stream, id) {
            Some(true) => DELETED,
            Some(false) => NOT_FOUND,
            None => STILL_NEEDED,
        });
    }
    stream.entries.list.settle();
    let deleted = len - stream.entries.list.len();
    if deleted > 0 {
        ctx.changed_elements(args[1], Events::STREAM, "xdel", deleted);
    } else if pending_count(stream) < pending {
        // Only references to entries that were already gone have been removed.
        ctx.mark_written();
    }
    Ok(())
}

pub(super) fn xackdel(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, _pins) = (args[1], args[2], ctx.pin(pin_for_xackdel, args)?);
    let stream = super::read_to_change(ctx, key)?;
    let (references, ids) = parse_options(&args[3..])?;
    let Some(stream) = stream.filter(|stream| stream.groups.contains_key(group)) else {
        return none_found(ids, reply);
    };
    let (mut acknowledged, mut deleted) = (0, false);
    reply.array(ids.len());
    for id in id::all_exact(ids)? {
        let was_pending =
            stream.groups.get_mut(group).is_some_and(|group| group.pending.remove(id));
        acknowledged += usize::from(was_pending);
        reply.integer(if !was_pending {
            NOT_FOUND
        } else if let Some(existed) = references.delete(stream, id) {
            deleted |= existed;
            DELETED
        } else {
            STILL_NEEDED
        });
    }
    stream.entries.list.settle();
    if deleted {
        ctx.changed_elements(key, Events::STREAM, "xdel", acknowledged);
    } else {
        ctx.count_changes(acknowledged);
    }
    Ok(())
}

fn parse_options(mut rest: Args) -> Outcome<(References, Args)> {
    let (mut references, mut ids) = (None, None);
    while let [option, after @ ..] = rest {
        rest = match (&*keyword(option), after) {
            (b"IDS", [count, after @ ..]) => {
                let count = parse_integer(count).filter(|&count| count > 0);
                let count =
                    count.ok_or(Error::new("ERR Number of IDs must be a positive integer"))?;
                let mismatch =
                    Error::new("ERR The `numids` parameter must match the number of arguments");
                let (listed, after) = after.split_at_checked(count as usize).ok_or(mismatch)?;
                ids = Some(listed);
                after
            }
            (option, _) if references.is_none() => {
                references = Some(References::parse(option).ok_or(Error::SYNTAX)?);
                after
            }
            _ => return Err(Error::SYNTAX),
        };
    }
    Ok((references.unwrap_or_default(), ids.ok_or(Error::new("ERR IDS option is required"))?))
}

fn none_found(ids: Args, reply: &mut Reply) -> Outcome {
    reply.array(ids.len());
    ids.iter().for_each(|_| reply.integer(NOT_FOUND));
    Ok(())
}
