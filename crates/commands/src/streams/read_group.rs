//! XREADGROUP.

use slotwise_collections::stream::{Delivery, Entry, Id};
use slotwise_engine::keyspace::Wakes;
use slotwise_engine::types::stream::{Entries, Stream, one_more};
use slotwise_engine::{Args, Context, Error, Outcome, Wait};
use slotwise_resp::Reply;

use super::id;
use super::range::{write_entry, write_id_and_fields};
use super::read::{Request, Sections};
use super::visit::Visit;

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

    let mut sections = Sections::new(reply);
    let mut alarms = Vec::new();
    for (key, id) in keys.iter().zip(ids) {
        let history = history_start(id)?;
        if history.is_some() {
            // In Redis this case ends claiming for the streams that follow, too.
            request.claim = None;
        }
        let Stream { entries, groups, .. } = ctx.get_mut(key)?.ok_or_else(|| no_group(key))?;
        let mut visit = Visit::begin(
            groups.get_mut(group).ok_or_else(|| no_group(key))?,
            consumer,
            now,
            is_propagated,
        );
        let mut reader = Reader { request: &request, entries, visit: &mut visit, now };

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

/// Delivers from one stream. Each way of doing so writes entries, and returns their number.
struct Reader<'r, 'g> {
    request: &'r Request<'r>,
    entries: &'r Entries,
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
        for entry in self.entries.list.iter_from(start).take(limit) {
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
        let due: Vec<_> = self.with_entries(due).take(self.request.count).collect();
        for &(delivery, entry) in &due {
            write_claimed(reply, entry, self.now.saturating_sub(delivery.time), delivery.count);
            self.visit.take(entry.id, self.now, one_more(delivery.count));
        }
        due.len()
    }

    fn history(&mut self, start: Id, reply: &mut Reply) -> usize {
        let owned = self.visit.group.pending.iter_from(start, Some(self.visit.owner));
        let owned: Vec<_> = owned.take(self.request.count).collect();
        for delivery in &owned {
            if let Some(entry) = self.entries.list.get(delivery.id) {
                write_entry(reply, entry);
                self.visit.renew(entry.id, self.now, one_more(delivery.count));
            } else {
                reply.array(2);
                reply.bulk(id::text(delivery.id));
                reply.null_array();
            }
        }
        owned.len()
    }

    /// Leaves out the deliveries whose entries were deleted.
    fn with_entries(
        &self,
        deliveries: impl Iterator<Item = Delivery>,
    ) -> impl Iterator<Item = (Delivery, Entry<'r>)> {
        let list = &self.entries.list;
        deliveries.filter_map(|delivery| Some((delivery, list.get(delivery.id)?)))
    }
}

fn write_claimed(reply: &mut Reply, entry: Entry, idle: u64, deliveries: u64) {
    reply.array(4);
    write_id_and_fields(reply, entry);
    reply.integer(idle as i64);
    reply.integer(deliveries as i64);
}
