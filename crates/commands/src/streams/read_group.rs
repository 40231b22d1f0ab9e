//! XREADGROUP.

use std::collections::BTreeMap;

use slotwise_collections::stream::{Delivery, Direction, Entry, Id, Pins};
use slotwise_engine::keyspace::Wakes;
use slotwise_engine::types::stream::{Entries, Stream, one_more};
use slotwise_engine::{Args, Context, Error, Outcome, Wait};
use slotwise_resp::Reply;

use super::dead_letters::{DeadLetters, max_deliveries};
use super::id;
use super::range::{write_entry, write_id_and_fields};
use super::read::{Request, Sections};
use super::visit::Visit;

/// Whether a call asks for any entries but new ones.
pub(super) fn redelivers(args: Args) -> bool {
    Request::parse(args, 0, true)
        .is_ok_and(|request| request.claim.is_some() || request.ids.iter().any(|id| *id != b">"))
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let (request, mut turns) = (Request::parse(args, 0, true).ok()?, BTreeMap::new());
    for (key, id) in request.keys.iter().zip(request.ids) {
        let Some(Stream { entries: Entries { list, .. }, groups, .. }) = ctx.paged_stream(key)
        else {
            continue;
        };
        let (group, max_deliveries) = (groups.get(request.group)?, max_deliveries(ctx, key));
        // A stream that is named again is read on from where its last turn ended.
        let turn = turns.entry(key).and_modify(|turn| *turn += 1).or_insert(1);
        let count = request.count.saturating_mul(*turn);
        // Pins until so many entries count towards COUNT. Deleted ones count only in a history.
        let pin = |deliveries: &mut dyn Iterator<Item = Delivery>, count, deleted_count| {
            let counts = |it: &Delivery| match list.pin(it.id, pins) {
                true => it.count < max_deliveries,
                false => deleted_count,
            };
            deliveries.filter(counts).take(count).count()
        };
        if let Some(start) = history_start(id).ok()? {
            if let owner @ Some(_) = group.consumer(request.consumer) {
                pin(&mut group.pending.iter_from(start, owner), count, true);
            }
            continue;
        }
        if let Some(min_idle) = request.claim {
            let is_idle = |it: &Delivery| ctx.now().saturating_sub(it.time) >= min_idle;
            let mut idle = group.pending.iter_by_time().take_while(is_idle);
            if pin(&mut idle, count, false) == 0 && request.blocks {
                // The call may look for the next entry to become idle.
                pin(&mut group.pending.iter_by_time(), 1, false);
            }
        }
        if let Some(start) = group.last_delivered.successor() {
            list.pin_range(start..=Id::MAX, Direction::Forward, count, pins);
        }
    }
    Some(())
}

pub(super) fn xreadgroup(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (now, is_propagated) = (ctx.now(), ctx.logs_writes());
    let mut request = Request::parse(args, now, true)?;
    let Request { group, consumer, keys, ids, .. } = request;
    let no_group = |key| super::no_key_or_group(key, group, b" in XREADGROUP with GROUP option");
    for (key, id) in keys.iter().zip(ids) {
        ctx.get::<Stream>(key)?
            .filter(|stream| stream.groups.contains_key(group))
            .ok_or_else(|| no_group(key))?;
        history_start(id)?;
    }

    let pins = &ctx.pin(pin, args)?;
    let mut sections = Sections::new(reply);
    let mut alarms = Vec::new();
    for (key, id) in keys.iter().zip(ids) {
        let history = history_start(id)?;
        if history.is_some() {
            // In Redis this case ends claiming for the streams that follow, too.
            request.claim = None;
        }
        let dead_letters =
            DeadLetters::of(ctx, key, || history.is_some() || request.claim.is_some());
        let Stream { entries, groups, .. } = ctx.get_mut(key)?.ok_or_else(|| no_group(key))?;
        let mut visit = Visit::begin(
            groups.get_mut(group).ok_or_else(|| no_group(key))?,
            consumer,
            now,
            is_propagated,
            dead_letters,
        );
        let mut reader = Reader { request: &request, entries, pins, visit: &mut visit, now };

        let section = reply.mark();
        let count = match history {
            Some(start) => reader.history(start, reply),
            None => {
                let claimed =
                    request.claim.map_or(0, |min_idle| reader.idle_entries(min_idle, reply));
                claimed + reader.new_entries(request.count - claimed, reply)
            }
        };
        if count > 0 || history.is_some() {
            reply.insert(section, |reply| {
                sections.begin(reply, key);
                reply.array(count);
            });
        } else if let Some(min_idle) = request.claim.filter(|_| request.blocks) {
            // Whatever is delivered from now on becomes idle later than this time.
            let oldest = reader
                .with_entries(reader.visit.group.pending.iter_by_time())
                .next()
                .map(|(delivery, _)| delivery.time);
            alarms.push((key, oldest.unwrap_or(now) + min_idle));
        }
        visit.end(entries).of_read().report(ctx, key, group, consumer);
    }

    if sections.finish(reply) {
        return Ok(());
    }
    // The loss of the stream or of the group ends the wait too, with an error.
    if request.blocks
        && ctx.block(Wait {
            keys,
            wakes: Wakes::Always,
            deadline: request.deadline,
            retry_with: None,
        })
    {
        alarms.into_iter().for_each(|(key, at)| ctx.signal_ready_at(key, at));
    } else {
        reply.null_array();
    }
    Ok(())
}

/// Where a consumer wants to reread its own pending entries from, or `None` if it wants new ones.
#[inline]
fn history_start(arg: &[u8]) -> Outcome<Option<Id>> {
    match arg {
        b">" => Ok(None),
        b"$" | b"+" => Err(Error::join(&[
            b"ERR The ",
            arg,
            b" ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by \
              specifying a proper ID, or use the > ID to get new messages. The ",
            arg,
            b" ID would just return an empty result set.",
        ])),
        _ => Ok(id::exact(arg)?.successor()),
    }
}

/// A pending entry, unless it has been deleted.
type Candidate<'r> = (Delivery, Option<Entry<'r>>);

/// Delivers from one stream. Each way of doing so writes entries, and returns their number.
struct Reader<'r, 'g> {
    request: &'r Request<'r>,
    entries: &'r Entries,
    pins: &'r Pins,
    visit: &'r mut Visit<'g>,
    now: u64,
}

impl<'r> Reader<'r, '_> {
    #[inline]
    fn new_entries(&mut self, limit: usize, reply: &mut Reply) -> usize {
        let Some(start) = self.visit.group.last_delivered.successor() else {
            return 0;
        };
        let mut count = 0;
        for entry in self.entries.list.range(start..=Id::MAX, self.pins).take(limit) {
            self.entries.advance(self.visit.group, entry.id);
            if !self.request.no_ack {
                self.visit.take(entry.id, self.now, 1);
            }
            match self.request.claim {
                Some(_) => write_claimed(reply, entry, 0, 0),
                None => write_entry(reply, entry),
            }
            count += 1;
        }
        self.entries.list.read_ahead(self.visit.group.last_delivered, Direction::Forward);
        count
    }

    fn idle_entries(&mut self, min_idle: u64, reply: &mut Reply) -> usize {
        let idle = |delivery: &Delivery| self.now.saturating_sub(delivery.time);
        let due = self
            .visit
            .group
            .pending
            .iter_by_time()
            .take_while(|delivery| idle(delivery) >= min_idle);
        let due = self.with_entries(due).map(|(delivery, entry)| (delivery, Some(entry)));
        let mut count = 0;
        for (delivery, entry) in self.up_to_count(due) {
            if let Some(entry) = entry.filter(|&entry| !self.visit.divert(delivery, entry)) {
                write_claimed(reply, entry, self.now.saturating_sub(delivery.time), delivery.count);
                self.visit.take(entry.id, self.now, one_more(delivery.count));
                count += 1;
            }
        }
        count
    }

    fn history(&mut self, start: Id, reply: &mut Reply) -> usize {
        let (list, pins) = (&self.entries.list, self.pins);
        let owned = self.visit.group.pending.iter_from(start, Some(self.visit.owner));
        let mut count = 0;
        for (delivery, entry) in self.up_to_count(owned.map(|it| (it, list.get(it.id, pins)))) {
            match entry {
                Some(entry) if self.visit.divert(delivery, entry) => continue,
                Some(entry) => {
                    write_entry(reply, entry);
                    self.visit.renew(entry.id, self.now, one_more(delivery.count));
                }
                None => {
                    reply.array(2);
                    id::write(reply, delivery.id);
                    reply.null_array();
                }
            }
            count += 1;
        }
        count
    }

    /// Dead letters do not count, since a consumer takes a short reply for the end of the list.
    fn up_to_count(
        &self,
        mut candidates: impl Iterator<Item = Candidate<'r>>,
    ) -> Vec<Candidate<'r>> {
        let (mut wanted, mut taken) = (self.request.count, Vec::new());
        while wanted > 0
            && let Some((delivery, entry)) = candidates.next()
        {
            wanted -= usize::from(entry.is_none() || !self.visit.would_divert(delivery));
            taken.push((delivery, entry));
        }
        taken
    }

    /// Leaves out the deliveries whose entries were deleted.
    fn with_entries(
        &self,
        deliveries: impl Iterator<Item = Delivery>,
    ) -> impl Iterator<Item = (Delivery, Entry<'r>)> {
        let (list, pins) = (&self.entries.list, self.pins);
        deliveries.filter_map(|delivery| Some((delivery, list.get(delivery.id, pins)?)))
    }
}

fn write_claimed(reply: &mut Reply, entry: Entry, idle: u64, deliveries: u64) {
    reply.array(4);
    write_id_and_fields(reply, entry);
    reply.integer(idle as i64);
    reply.integer(deliveries as i64);
}
