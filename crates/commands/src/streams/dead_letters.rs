//! Moving entries that have been delivered too often to a dead-letter stream.
//!
//! A command collects them while it has its own stream, and adds them when it is done with that.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_collections::stream::{Delivery, Entry, Id, Pins};
use slotwise_config::Events;
use slotwise_engine::types::stream::{Group, Stream, Window};
use slotwise_engine::{Context, dead_letter_rule, slot_of};

use super::id::{self, Wanted};

/// The totals for INFO and the metrics.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) moved: AtomicU64,
    pub(super) refused: AtomicU64,
}

/// What one command takes from one group of one stream.
pub(super) struct DeadLetters {
    destination: Vec<u8>,
    max_deliveries: u64,
    /// Keeps the destination's end in memory. `None` if the destination can take no entries.
    pins: Option<Pins>,
    letters: BTreeMap<Id, Letter>,
    refused: u64,
}

struct Letter {
    delivery: Delivery,
    consumer: Vec<u8>,
    /// Names and values in turn.
    strings: Vec<Vec<u8>>,
}

/// After how many deliveries the entries of the stream at `key` are dead, if ever.
#[inline]
pub(super) fn max_deliveries(ctx: &Context, key: &[u8]) -> u64 {
    dead_letter_rule(ctx.settings(), key).map_or(u64::MAX, |rule| rule.max_deliveries)
}

/// On a node of a cluster, a stream in another slot may be another node's. So may a missing one in a
/// slot whose keys are moving.
fn is_local(ctx: &Context, key: &[u8], destination: &[u8]) -> bool {
    ctx.shared().slots.as_ref().is_none_or(|map| {
        let slot = slot_of(key);
        slot == slot_of(destination) && (map.is_settled(slot) || ctx.inspect(destination).is_some())
    })
}

impl DeadLetters {
    /// `redelivers` must be as the command declares, since only then is the destination's shard held.
    /// A replay moves nothing, because it gets the moves as commands of their own.
    #[inline]
    pub(super) fn of(
        ctx: &Context,
        key: &[u8],
        redelivers: impl FnOnce() -> bool,
    ) -> Option<Box<Self>> {
        let rule = dead_letter_rule(ctx.settings(), key)
            .filter(|_| !ctx.is_replaying() && redelivers())?;
        let (destination, pins) = ([key, rule.suffix.as_bytes()].concat(), Pins::new());
        let has_room = |stream: &Stream| {
            stream.entries.list.pin_for_append(&pins);
            pins.check().is_ok() && stream.entries.last_id.ms < u64::MAX
        };
        let is_open = is_local(ctx, key, &destination)
            && ctx.inspect(&destination).is_none_or(|item| item.get().is_ok_and(has_room));
        let (max_deliveries, pins) = (rule.max_deliveries, is_open.then_some(pins));
        Some(Box::new(Self {
            destination,
            max_deliveries,
            pins,
            letters: BTreeMap::new(),
            refused: 0,
        }))
    }

    /// Whether the entry has had all its deliveries.
    pub(super) fn is_due(&self, delivery: Delivery) -> bool {
        delivery.count >= self.max_deliveries
    }

    pub(super) fn has_taken(&self, id: Id) -> bool {
        self.letters.contains_key(&id)
    }

    pub(super) fn is_open(&self) -> bool {
        self.pins.is_some()
    }

    /// Acknowledges an entry, and keeps a copy. False if the destination cannot take the copy.
    pub(super) fn take(&mut self, group: &mut Group, delivery: Delivery, entry: Entry) -> bool {
        if self.is_open() {
            let strings = entry.fields().flat_map(|(name, value)| [name.into(), value.into()]);
            let consumer = group.owner_name(delivery).into();
            self.letters
                .insert(delivery.id, Letter { delivery, consumer, strings: strings.collect() });
            group.pending.remove(delivery.id);
        } else {
            self.refused += 1;
        }
        self.is_open()
    }

    /// Adds the entries to the destination, and propagates their moves from `group` of `key`.
    pub(super) fn deliver(&self, ctx: &mut Context, key: &[u8], group: &[u8]) {
        let counts = ctx.server().state::<Counts>();
        counts.moved.fetch_add(self.letters.len() as u64, Relaxed);
        counts.refused.fetch_add(self.refused, Relaxed);
        for Letter { delivery, consumer, strings } in self.letters.values() {
            let (source_id, count) = (id::text(delivery.id), delivery.count.to_string());
            let origin: [(&[u8], &[u8]); _] = [
                (b"dead-letter-id", &source_id),
                (b"dead-letter-group", group),
                (b"dead-letter-consumer", consumer),
                (b"dead-letter-deliveries", count.as_bytes()),
            ];
            let own = strings.iter().map(Vec::as_slice);
            let strings: Vec<_> = own.chain(origin.into_iter().flat_map(<[_; 2]>::from)).collect();
            let new_id = id::text(self.append(ctx, &strings));
            ctx.changed(&self.destination, Events::STREAM, "xadd");
            ctx.log_as(|log| {
                log.joined(&[b"XADD", &self.destination, &new_id], &strings);
                log.command(&[b"XACK", key, group, &source_id]);
            });
            ctx.signal_ready(&self.destination);
        }
    }

    fn append(&self, ctx: &mut Context, strings: &[&[u8]]) -> Id {
        let (settings, spill, now) = (ctx.settings(), ctx.server().spill(), ctx.now());
        let (limits, window) = (super::block_limits(settings), Window::configured(settings));
        let stream = ctx.get_or_insert_with(&self.destination, || Stream::new(window, spill));
        let entries = &mut stream.expect("the destination is open").entries;
        let id = Wanted::Any.after(entries.last_id, now).expect("the destination is open");
        entries.append(id, strings, limits);
        entries.list.settle();
        id
    }
}
