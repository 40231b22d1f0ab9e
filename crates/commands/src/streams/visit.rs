//! What one consumer does in its group during one command.
//!
//! Which entries a consumer gets depends on the clock and on who waited first, so the command
//! itself is never propagated. A visit notes the outcome, and propagates commands that force it.

use slotwise_collections::stream::{Delivery, Entry, Id, Owner};
use slotwise_config::Events;
use slotwise_engine::Context;
use slotwise_engine::types::stream::{Entries, Group, Progress};

use super::dead_letters::DeadLetters;
use super::id;

pub(super) struct Visit<'g> {
    pub(super) group: &'g mut Group,
    pub(super) owner: Owner,
    now: u64,
    started_at: Id,
    changes: Changes,
}

/// What a visit changed. The lists are filled only while writes are propagated.
#[must_use]
#[derive(Default)]
pub(super) struct Changes {
    is_propagated: bool,
    is_new_consumer: bool,
    /// How many pending entries were assigned or discarded.
    count: usize,
    assigned: Vec<Delivery>,
    discarded: Vec<Id>,
    moved_to: Option<Progress>,
    dead_letters: Option<Box<DeadLetters>>,
}

impl<'g> Visit<'g> {
    /// Creates the consumer if need be.
    #[inline]
    pub(super) fn begin(
        group: &'g mut Group,
        consumer: &[u8],
        now: u64,
        is_propagated: bool,
        dead_letters: Option<Box<DeadLetters>>,
    ) -> Self {
        let (owner, is_new_consumer) = group.touch_consumer(consumer, now);
        let changes =
            Changes { is_propagated, is_new_consumer, dead_letters, ..Changes::default() };
        Visit { started_at: group.last_delivered, group, owner, now, changes }
    }

    /// Makes an entry pending for this consumer, whichever consumer had the entry before.
    #[inline]
    pub(super) fn take(&mut self, id: Id, time: u64, count: u64) {
        self.group.pending[self.owner].active = Some(self.now);
        self.renew(id, time, count);
    }

    /// As [`take`](Self::take), for an entry that is already this consumer's, which is no activity.
    #[inline]
    pub(super) fn renew(&mut self, id: Id, time: u64, count: u64) {
        let delivery = Delivery { id, owner: Some(self.owner), time, count };
        self.group.pending.set(delivery);
        self.changes.count += 1;
        if self.changes.is_propagated {
            self.changes.assigned.push(delivery);
        }
    }

    /// Whether [`divert`](Self::divert) would take the entry.
    #[inline]
    pub(super) fn would_divert(&self, delivery: Delivery) -> bool {
        self.changes.dead_letters.as_ref().is_some_and(|it| it.is_due(delivery) && it.is_open())
    }

    /// Precedes delivering an entry again. True if the entry has become a dead letter instead.
    #[inline]
    pub(super) fn divert(&mut self, delivery: Delivery, entry: Entry) -> bool {
        let dead_letters = self.changes.dead_letters.as_mut();
        dead_letters.is_some_and(|it| it.is_due(delivery) && it.take(self.group, delivery, entry))
    }

    pub(super) fn has_diverted(&self, id: Id) -> bool {
        self.changes.dead_letters.as_ref().is_some_and(|it| it.has_taken(id))
    }

    /// Drops whatever is pending for an entry that no longer exists.
    pub(super) fn discard(&mut self, id: Id) {
        if self.group.pending.remove(id) {
            self.changes.count += 1;
            self.changes.discarded.extend(self.changes.is_propagated.then_some(id));
        }
    }

    #[inline]
    pub(super) fn end(self, entries: &Entries) -> Changes {
        let has_moved = self.group.last_delivered != self.started_at;
        Changes { moved_to: has_moved.then(|| Progress::of(self.group, entries)), ..self.changes }
    }
}

impl Changes {
    /// Counts a read as one change, however many entries it delivered.
    #[inline]
    pub(super) fn of_read(self) -> Self {
        Self { count: self.count.min(1), ..self }
    }

    #[inline]
    pub(super) fn report(self, ctx: &mut Context, key: &[u8], group: &[u8], consumer: &[u8]) {
        ctx.count_changes(
            self.count.max(self.moved_to.is_some().into()) + usize::from(self.is_new_consumer),
        );
        if self.is_new_consumer {
            ctx.notify(key, Events::STREAM, "xgroup-createconsumer");
        }
        ctx.log_as(|log| {
            let mut digits = [itoa::Buffer::new(); 2];
            let [first, second] = &mut digits;
            if self.is_new_consumer {
                log.command(&[b"XGROUP", b"CREATECONSUMER", key, group, consumer]);
            }
            for batch in self.assigned.chunk_by(|a, b| (a.time, a.count) == (b.time, b.count)) {
                let (time, count) = (
                    first.format(batch[0].time).as_bytes(),
                    second.format(batch[0].count).as_bytes(),
                );
                let ids: Vec<_> = batch.iter().map(|delivery| id::text(delivery.id)).collect();
                let mut command = vec![b"XCLAIM", key, group, consumer, b"0"];
                command.extend(ids.iter().map(|id| &id[..]));
                command.extend([b"TIME", time, b"RETRYCOUNT", count, b"FORCE", b"JUSTID"]);
                log.command(&command);
            }
            for &id in &self.discarded {
                log.command(&[b"XACK", key, group, &id::text(id)]);
            }
            if let Some(progress) = &self.moved_to {
                progress.as_commands(key, group, |command| log.command(command));
            }
        });
        if let Some(dead_letters) = self.dead_letters {
            dead_letters.deliver(ctx, key, group);
        }
    }
}
