//! Writing a stream out: all at once, or in steps while the stream is frozen.
//!
//! An encoder copies the counters, the groups' and consumers' own data and the idempotent IDs when it
//! is made. It reads the entries and the pending entries as it goes.
//!
//! Entries that cannot be read from disk look absent to it. So whoever has a stream written must
//! [check](Stream::check_encoding) afterwards, and discard the bytes on a failure.

use std::any::Any;

use slotwise_collections::Gauge;
use slotwise_collections::stream::{Delivery, Entry, Fetch, Id, Order, Pins, Unreadable, When};

use super::Stream;
use crate::keyspace::{Steps, Value, steps};

pub(crate) trait Encoder: Send + 'static {
    /// Writes a little more. False once all is written.
    fn step(&mut self, view: View, out: &mut Vec<u8>) -> bool;

    /// Where the entries begin that later steps will read, if they read any.
    fn needs_entries_from(&self) -> Option<Id>;
}

/// A stream as it was when its encoder was made.
#[derive(Clone, Copy)]
pub(crate) struct View<'a>(&'a Stream, When, &'a Pins);

impl View<'_> {
    /// Shows `visit` a block's entries. Returns where to `resume`, unless there are no more.
    pub(crate) fn read_block(self, resume: Option<Id>, visit: impl FnOnce(&[Entry])) -> Option<Id> {
        self.0.entries.list.read_block(resume.unwrap_or(Id::MIN), self.1, self.2, visit)
    }

    pub(crate) fn contains(self, id: Id) -> bool {
        self.0.entries.list.contains(id, self.1, self.2)
    }

    /// As [`read_block`](Self::read_block), for a few of the pending entries of a group that has any.
    pub(crate) fn read_pending(
        self,
        group: &[u8],
        order: Order,
        resume: Option<Id>,
        visit: impl FnMut(Delivery),
    ) -> Option<Id> {
        let Self(stream, when, _) = self;
        let destroyed = stream.destroyed.as_ref().filter(|_| matches!(when, When::Frozen));
        let group =
            destroyed.and_then(|groups| groups.get(group)).unwrap_or_else(|| &stream.groups[group]);
        group.pending.read(order, resume, when, visit)
    }
}

impl Stream {
    pub(crate) fn encode(&self, mut encoder: impl Encoder, out: &mut Vec<u8>) {
        let pins = Pins::new();
        while encoder.step(View(self, When::Now, &pins), out) {}
        self.failure.replace(pins.check().err());
    }

    /// The stream that `value` is, if some of its entries may be on disk.
    #[inline]
    pub(crate) fn paged(value: &dyn Value) -> Option<&Self> {
        let stream = (value as &dyn Any).downcast_ref::<Self>();
        stream.filter(|stream| stream.entries.list.has_pages())
    }

    /// Must follow writing a stream out, or each step of that.
    pub(crate) fn check_encoding(&self) -> Result<(), Unreadable> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// About so many `bytes` of the pages that a frozen stream's next steps will read, and for how
    /// many steps those suffice.
    pub(crate) fn pages_ahead(&self, bytes: usize) -> (Fetch, usize) {
        let pins = Pins::without_waiting();
        let steps = self.entries.list.pin_frozen(bytes, &pins);
        (pins.into_fetch(), steps)
    }

    /// Ends the freeze, in place of the steps that are left.
    pub(crate) fn thaw(&mut self) {
        self.entries.list.thaw_before(None);
        self.groups.values_mut().for_each(|group| group.pending.thaw());
        *self.destroyed = None;
    }

    pub(crate) fn freeze_for(&mut self, mut encoder: impl Encoder, gauge: &Gauge) -> Steps {
        self.entries.list.freeze(gauge);
        self.destroyed.begin(Default::default());
        let lists = self.groups.values_mut().map(|group| &mut group.pending);
        lists.filter(|pending| !pending.is_empty()).for_each(|pending| pending.freeze(gauge));
        steps(move |stream: &mut Self, out| {
            let pins = Pins::new();
            let has_more = encoder.step(View(stream, When::Frozen, &pins), out);
            stream.failure.replace(pins.check().err());
            match has_more {
                true => stream.entries.list.thaw_before(encoder.needs_entries_from()),
                false => stream.thaw(),
            }
            has_more
        })
    }

    /// Removes a group, and says whether the group was there.
    pub fn destroy_group(&mut self, name: &[u8]) -> bool {
        let Some((name, group)) = self.groups.remove_entry(name) else { return false };
        if let Some(destroyed) = self.destroyed.as_mut().filter(|_| group.pending.is_frozen()) {
            destroyed.insert(name, group);
        }
        true
    }
}
