//! Taking over pending entries: XCLAIM and XAUTOCLAIM.

use slotwise_collections::stream::{Delivery, Direction, Entry, Id, Pins};
use slotwise_engine::types::stream::{Entries, Stream, is_idle, one_more};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::dead_letters::DeadLetters;
use super::range::write_entry;
use super::visit::Visit;
use super::{id, no_key_or_group, pin_ids, read_to_change};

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
    /// Claims and writes an entry.
    fn claim(&self, visit: &mut Visit, delivery: Delivery, entry: Entry, reply: &mut Reply) {
        let counted = if self.just_id { delivery.count } else { one_more(delivery.count) };
        visit.take(entry.id, self.time, self.deliveries.unwrap_or(counted));
        if self.just_id { id::write(reply, entry.id) } else { write_entry(reply, entry) }
    }

    fn is_idle(&self, delivery: Delivery) -> bool {
        is_idle(delivery, self.min_idle, self.now)
    }

    /// Whether a scan can pass over an entry without reading it, which spares an idle poll the disk.
    fn passes_over(&self, entries: &Entries, delivery: Delivery) -> bool {
        entries.list.has_pages() && !self.is_idle(delivery) && entries.has_no_gap_at(delivery.id)
    }
}

/// Whether a call with these `options` counts as a delivery. No option's value can be `JUSTID`.
pub(super) fn delivers(options: Args) -> bool {
    !options.iter().any(|option| option.eq_ignore_ascii_case(b"JUSTID"))
}

fn number(arg: &[u8], what: &str, command: &str) -> Outcome<i64> {
    parse_integer(arg).ok_or_else(|| format!("ERR Invalid {what} argument for {command}").into())
}

pub(super) fn pin_for_xclaim(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    pin_ids(ctx, args[1], &args[5..], pins)
}

pub(super) fn xclaim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, group_name, consumer, now, is_propagated) =
        (args[1], args[2], args[3], ctx.now(), ctx.logs_writes());
    // The clock that timed a replayed delivery may have been ahead of this one.
    let is_replayed = ctx.is_replaying();
    let latest = if is_replayed { u64::MAX } else { now };
    let pins = &ctx.pin(pin_for_xclaim, args)?;
    let dead_letters = DeadLetters::of(ctx, key, || delivers(&args[5..]));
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

    // A primary's consumers read through the stream, and their deliveries arrive as claims.
    if let Some(&last) = ids.last().filter(|_| is_replayed) {
        entries.list.read_ahead(last, Direction::Forward);
    }
    let mut visit = Visit::begin(group, consumer, now, is_propagated, dead_letters);
    visit.group.last_delivered = visit.group.last_delivered.max(last_id);
    let (mark, mut claimed) = (reply.mark(), 0);
    for id in ids {
        let Some(entry) = entries.list.get(id, pins) else {
            visit.discard(id);
            continue;
        };
        let delivery = match visit.group.pending.get(id) {
            Some(it) => {
                Some(it).filter(|&it| claim_options.is_idle(it) && !visit.divert(it, entry))
            }
            None if visit.has_diverted(id) => None,
            None => force.then_some(Delivery { id, owner: None, time: now, count: 1 }),
        };
        if let Some(delivery) = delivery {
            claim_options.claim(&mut visit, delivery, entry, reply);
            claimed += 1;
        }
    }
    reply.insert(mark, |reply| reply.array(claimed));
    visit.end(entries).report(ctx, key, group_name, consumer);
    Ok(())
}

/// XAUTOCLAIM's options, where it starts, and the most entries that it acts on.
fn parse_scan(args: Args, now: u64) -> Outcome<(ClaimOptions, Id, usize)> {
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
    Ok((claim_options, start, count))
}

pub(super) fn pin_for_xautoclaim(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let Stream { entries, groups, .. } = ctx.paged_stream(args[1])?;
    let (options, start, count) = parse_scan(args, ctx.now()).ok()?;
    let attempts =
        groups.get(args[2])?.pending.iter_from(start, None).take(count * ATTEMPTS_PER_ENTRY);
    attempts
        .filter(|&it| !options.passes_over(entries, it))
        .filter(|&it| !entries.list.pin(it.id, pins) || options.is_idle(it))
        .nth(count - 1)
        .map(drop)
}

pub(super) fn xautoclaim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, group_name, consumer, now, is_propagated) =
        (args[1], args[2], args[3], ctx.now(), ctx.logs_writes());
    let (claim_options, start, mut wanted) = parse_scan(args, now)?;
    let pins = &ctx.pin(pin_for_xautoclaim, args)?;
    let dead_letters = DeadLetters::of(ctx, key, || delivers(&args[6..]));
    let no_group = || no_key_or_group(key, group_name, b"");
    let Stream { entries, groups, .. } = read_to_change(ctx, key)?.ok_or_else(no_group)?;
    let group = groups.get_mut(group_name).ok_or_else(no_group)?;
    let mut visit = Visit::begin(group, consumer, now, is_propagated, dead_letters);

    let (mark, mut claimed, mut deleted) = (reply.mark(), 0, Vec::new());
    let mut next = visit.group.pending.iter_from(start, None).next();
    for _ in 0..wanted * ATTEMPTS_PER_ENTRY {
        let Some(delivery) = next.filter(|_| wanted > 0) else {
            break;
        };
        next = visit.group.pending.iter_from(delivery.id, None).nth(1);
        if claim_options.passes_over(entries, delivery) {
            continue;
        }
        match entries.list.get(delivery.id, pins) {
            Some(_) if !claim_options.is_idle(delivery) => continue,
            Some(entry) if visit.divert(delivery, entry) => {}
            Some(entry) => {
                claim_options.claim(&mut visit, delivery, entry, reply);
                claimed += 1;
            }
            None => {
                visit.discard(delivery.id);
                deleted.push(delivery.id);
            }
        }
        wanted -= 1;
    }
    reply.insert(mark, |reply| {
        reply.array(3);
        id::write(reply, next.map_or(Id::MIN, |delivery| delivery.id));
        reply.array(claimed);
    });
    reply.bulks(deleted.into_iter().map(id::text));
    visit.end(entries).report(ctx, key, group_name, consumer);
    Ok(())
}
