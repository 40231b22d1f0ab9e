//! Taking over pending entries: XCLAIM and XAUTOCLAIM.

use slotwise_collections::stream::{Delivery, Entry, Id};
use slotwise_engine::types::stream::{Stream, is_idle, one_more};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::range::write_entry;
use super::visit::Visit;
use super::{id, no_key_or_group, read_to_change};

/// How many pending entries XAUTOCLAIM looks at for each that it may return.
const ATTEMPTS_PER_ENTRY: usize = 10;

/// The options with which pending entries change hands.
#[derive(Default)]
struct ClaimOptions {
    min_idle: i64,
    now: u64,
    /// The delivery time to record.
    time: u64,
    /// The delivery count to record, in place of counting.
    deliveries: Option<u64>,
    just_id: bool,
}

impl ClaimOptions {
    /// Claims and writes an entry if it is idle enough, and tells whether it was.
    fn claim(
        &self,
        visit: &mut Visit,
        delivery: Delivery,
        entry: Entry,
        reply: &mut Reply,
    ) -> bool {
        if !is_idle(delivery, self.min_idle, self.now) {
            return false;
        }
        let counted = if self.just_id { delivery.count } else { one_more(delivery.count) };
        visit.take(entry.id, self.time, self.deliveries.unwrap_or(counted));
        if self.just_id {
            reply.bulk(id::text(entry.id))
        } else {
            write_entry(reply, entry)
        }
        true
    }
}

fn number(arg: &[u8], what: &str, command: &str) -> Outcome<i64> {
    parse_integer(arg).ok_or_else(|| format!("ERR Invalid {what} argument for {command}").into())
}

pub(super) fn xclaim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, group_name, consumer, now, is_propagated) =
        (args[1], args[2], args[3], ctx.now(), ctx.logs_writes());
    // The clock that timed a replayed delivery may have been ahead of this one.
    let latest = if ctx.is_replaying() { u64::MAX } else { now };
    let no_group = || no_key_or_group(key, group_name, b"");
    let Stream { entries, groups, .. } = read_to_change(ctx, key)?.ok_or_else(no_group)?;
    let group = groups.get_mut(group_name).ok_or_else(no_group)?;

    let mut claim_options = ClaimOptions {
        min_idle: number(args[4], "min-idle-time", "XCLAIM")?,
        now,
        time: now,
        ..ClaimOptions::default()
    };
    let ids: Vec<Id> = args[5..].iter().map_while(|arg| id::exact(arg).ok()).collect();
    let (mut force, mut last_id) = (false, Id::MIN);
    let past_or_now = |time: i64| u64::try_from(time).map_or(now, |time| time.min(latest));
    let mut options = args[5 + ids.len()..].iter();
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"FORCE" => force = true,
            b"JUSTID" => claim_options.just_id = true,
            b"IDLE" if let Some(idle) = options.next() => {
                claim_options.time = past_or_now((now as i64).saturating_sub(number(
                    idle,
                    "IDLE option",
                    "XCLAIM",
                )?));
            }
            b"TIME" if let Some(time) = options.next() => {
                claim_options.time = past_or_now(number(time, "TIME option", "XCLAIM")?)
            }
            b"RETRYCOUNT" if let Some(count) = options.next() => {
                claim_options.deliveries =
                    number(count, "RETRYCOUNT option", "XCLAIM")?.try_into().ok();
            }
            b"LASTID" if let Some(id) = options.next() => last_id = id::exact(id)?,
            _ => {
                return Err(Error::join(&[b"ERR Unrecognized XCLAIM option '", option, b"'"]));
            }
        }
    }

    let mut visit = Visit::begin(group, consumer, now, is_propagated);
    visit.group.last_delivered = visit.group.last_delivered.max(last_id);
    let (mark, mut claimed) = (reply.mark(), 0);
    for id in ids {
        let forced = force.then_some(Delivery { id, owner: None, time: now, count: 1 });
        match (entries.list.get(id), visit.group.pending.get(id).or(forced)) {
            (Some(entry), Some(delivery)) => {
                claimed += usize::from(claim_options.claim(&mut visit, delivery, entry, reply))
            }
            (Some(_), None) => {}
            (None, _) => visit.discard(id),
        }
    }
    reply.insert(mark, |reply| reply.array(claimed));
    visit.end(entries).report(ctx, key, group_name, consumer);
    Ok(())
}

pub(super) fn xautoclaim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, group_name, consumer, now, is_propagated) =
        (args[1], args[2], args[3], ctx.now(), ctx.logs_writes());
    let mut claim_options = ClaimOptions {
        min_idle: number(args[4], "min-idle-time", "XAUTOCLAIM")?,
        now,
        time: now,
        ..ClaimOptions::default()
    };
    let (start, mut count) = (id::range_start(args[5])?, 100);
    let mut options = args[6..].iter();
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"JUSTID" => claim_options.just_id = true,
            b"COUNT" if let Some(arg) = options.next() => {
                let valid = parse_integer(arg).filter(|count| (1..=i64::MAX / 16).contains(count));
                count = valid.ok_or(Error::new("ERR COUNT must be > 0"))? as usize;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let no_group = || no_key_or_group(key, group_name, b"");
    let Stream { entries, groups, .. } = read_to_change(ctx, key)?.ok_or_else(no_group)?;
    let mut visit = Visit::begin(
        groups.get_mut(group_name).ok_or_else(no_group)?,
        consumer,
        now,
        is_propagated,
    );

    let (mark, mut claimed, mut deleted) = (reply.mark(), 0, Vec::new());
    let mut next = visit.group.pending.iter_from(start, None).next();
    for _ in 0..count * ATTEMPTS_PER_ENTRY {
        let Some(delivery) = next.filter(|_| claimed + deleted.len() < count) else {
            break;
        };
        next = visit.group.pending.iter_from(delivery.id, None).nth(1);
        if let Some(entry) = entries.list.get(delivery.id) {
            claimed += usize::from(claim_options.claim(&mut visit, delivery, entry, reply));
        } else {
            visit.discard(delivery.id);
            deleted.push(delivery.id);
        }
    }
    reply.insert(mark, |reply| {
        reply.array(3);
        reply.bulk(id::text(next.map_or(Id::MIN, |delivery| delivery.id)));
        reply.array(claimed);
    });
    reply.bulks(deleted.into_iter().map(id::text));
    visit.end(entries).report(ctx, key, group_name, consumer);
    Ok(())
}
