//! The one place where effects are emitted: propagated writes, notifications and messages.

use slotwise_buffers::{Blob, Buffer};
use slotwise_config::Events;
use slotwise_resp::{Protocol, Reply};

use super::Context;
use crate::keyspace::DbKey;
use crate::subscriptions::{Subscribers, Topic};
use crate::{Args, Effect, EffectKind, GlobalContext, Marker, PropagationTargets, glob_matches};

/// Room for what RESP puts around one part of a message.
const FRAMING_LEN: usize = 16;

/// What the running command has done so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// The command wrote, and will be propagated as it was called.
    Unlogged,
    /// The command has given its own form for propagation.
    Logged,
}

/// Work that a lookup could not do, because it had only a shared reference or was lending an item.
pub(super) enum Seen {
    Expired(DbKey),
    Miss(DbKey),
    /// An item that observers cover was lent to be edited.
    Edit(DbKey),
}

impl Seen {
    #[cold]
    pub(super) fn note_edit(seen: &mut Vec<Self>, db: u16, key: &[u8]) {
        seen.push(Self::Edit((db, key.into())));
    }
}

/// Takes the commands that repeat a write.
pub struct Log<'c, 'a>(&'c mut Context<'a>);

impl Log<'_, '_> {
    pub fn command(&mut self, args: Args) {
        self.0.log(args);
    }

    /// One command, given in two pieces so that nothing is allocated to join them.
    pub fn joined(&mut self, head: Args, tail: Args) {
        self.0.log_joined(head, tail);
    }
}

impl Context<'_> {
    /// Reports a write to `key`: it breaks WATCHes, notifies subscribers of `event`, and has the
    /// command logged. A command that changed nothing must not call this.
    #[inline]
    pub fn changed(&mut self, key: &[u8], class: Events, event: &str) {
        self.changed_elements(key, class, event, 1);
    }

    /// As [`changed`](Self::changed), for a write that [counts](Self::count_changes) as `count`.
    #[inline]
    pub fn changed_elements(&mut self, key: &[u8], class: Events, event: &str, count: usize) {
        self.act_on_seen();
        self.count_changes(count);
        self.touch_changed(key);
        self.break_watches(key);
        self.notify(key, class, event);
    }

    /// Reports that `count` elements were removed, and then deletes the key if that left it `empty`.
    #[inline]
    pub fn shrank(&mut self, key: &[u8], class: Events, event: &str, count: usize, empty: bool) {
        self.changed_elements(key, class, event, count);
        if empty {
            self.delete_emptied(key);
        }
    }

    /// Has the command logged, for a write that neither watchers nor subscribers learn of.
    #[inline]
    pub fn mark_written(&mut self) {
        self.count_changes(1);
    }

    /// Adds to the changes that save points wait for, which Redis mostly counts by the element. A
    /// command with any is logged.
    #[inline]
    pub fn count_changes(&mut self, count: usize) {
        self.changes += count;
        if count > 0 && self.change == Change::None {
            self.change = Change::Unlogged;
        }
    }

    /// Whether [`log_as`](Self::log_as) will run its closure, for handlers that must gather what
    /// the closure needs while they work.
    #[inline]
    pub fn logs_writes(&self) -> bool {
        self.logs_writes && !self.targets.is_empty()
    }

    /// Propagates the writes of later commands to `targets` only. Expiry is propagated to all
    /// targets.
    #[inline]
    pub fn propagate_to(&mut self, targets: PropagationTargets) {
        self.targets = targets;
    }

    /// Has replicas repeat a command that changes no data.
    pub fn propagate_to_replicas(&mut self, args: Args) {
        let targets = self.targets;
        if self.logs_writes
            && (targets & self.shared.propagation_targets()).contains(PropagationTargets::REPLICAS)
        {
            self.targets = PropagationTargets::REPLICAS;
            self.log(args);
            self.targets = targets;
        }
    }

    /// Logs what `write` gives in place of the running command. For writes that depend on the
    /// clock, on chance or on waiting, which would not repeat as they were called.
    #[inline]
    pub fn log_as(&mut self, write: impl FnOnce(&mut Log)) {
        if self.logs_writes() {
            self.act_on_seen();
            self.change = Change::Logged;
            write(&mut Log(self));
        }
    }

    /// Runs `write`, which removes expired data that the running command only happened upon.
    /// `write` must use [`log_as`](Self::log_as), and leaves the command's own propagation as it
    /// was.
    pub(crate) fn as_expiry(&mut self, write: impl FnOnce(&mut Self)) {
        let (change, first) = (self.change, self.effects.list.len());
        let targets = std::mem::replace(&mut self.targets, PropagationTargets::all());
        write(self);
        (self.change, self.targets) = (change, targets);
        for effect in &mut self.effects.list[first..] {
            if let EffectKind::Write { is_expiry, .. } = &mut effect.kind {
                *is_expiry = true;
            }
        }
    }

    /// Whether this context may have made writes that the effect log has not yet received, or never
    /// will.
    pub fn is_ahead_of_log(&self) -> bool {
        // A script that is confined to its keys may follow writes of its run on other shards.
        let is_confined = self.caller.in_script() && !self.is_roaming && !self.holds_everything();
        !self.logs_writes || is_confined || !self.effects.commands.as_bytes().is_empty()
    }

    /// Adds a [`Marker::Sync`], for a command that has a place in the effect log.
    pub fn request_sync(&mut self, ticket: u64) {
        self.effects.markers.push(Marker::Sync { ticket });
    }

    pub(super) fn log(&mut self, args: Args) {
        self.log_joined(args, &[]);
    }

    fn log_joined(&mut self, head: Args, tail: Args) {
        let start = self.effects.commands.rope().end();
        self.effects.commands.array(head.len() + tail.len());
        for arg in head.iter().chain(tail) {
            match self.shared_argument(arg).filter(Blob::fills_its_block) {
                Some(blob) => self.effects.commands.shared_bulk(&blob),
                None => self.effects.commands.bulk(arg),
            }
        }
        let command = start..self.effects.commands.rope().end();
        let (db, targets) = (self.caller.db, self.targets);
        self.emit(EffectKind::Write { db, command, is_expiry: false, targets });
    }

    pub(crate) fn emit(&mut self, kind: EffectKind) {
        self.effects.list.push(Effect { position: self.position, kind });
    }

    /// Publishes a keyspace event, if its class is switched on.
    #[inline]
    pub fn notify(&mut self, key: &[u8], class: Events, event: &str) {
        if self.shared.settings.notify_keyspace_events.intersects(class)
            && self.has_event_listeners()
        {
            self.publish_event(key, event);
        }
    }

    #[inline]
    pub(crate) fn notify_overwritten(&mut self, key: &[u8], type_changed: bool) {
        self.notify(key, Events::OVERWRITTEN, "overwritten");
        if type_changed {
            self.notify(key, Events::TYPE_CHANGED, "type_changed");
        }
    }

    fn publish_event(&mut self, key: &[u8], event: &str) {
        let (events, event) = (self.shared.settings.notify_keyspace_events, event.as_bytes());
        let mut digits = itoa::Buffer::new();
        let db = digits.format(self.caller.db).as_bytes();
        if events.contains(Events::KEYSPACE) {
            self.publish(&[b"__keyspace@", db, b"__:", key].concat(), event);
        }
        if events.contains(Events::KEYEVENT) {
            self.publish(&[b"__keyevent@", db, b"__:", event].concat(), key);
        }
    }

    /// Sends a message to a channel's subscribers and to those of matching patterns, and counts them.
    pub(crate) fn publish(&mut self, channel: &[u8], message: &[u8]) -> usize {
        let subscriptions = self.server.subscriptions.read_recursive();
        let subscribers = subscriptions.of(Topic::Channel).get(channel);
        let mut receivers =
            subscribers.map_or(0, |all| self.send(all, &[b"message", channel, message]));
        for (pattern, all) in subscriptions.of(Topic::Pattern) {
            if glob_matches(pattern, channel) {
                receivers += self.send(all, &[b"pmessage", pattern, channel, message]);
            }
        }
        receivers
    }

    /// Sends `parts` to those of the `subscribers` that the held shards see, and returns their number.
    pub(super) fn send(&mut self, subscribers: &Subscribers, parts: Args) -> usize {
        let to = subscribers.audience(self.subscriptions_version());
        let count = to.count();
        if count > 0 {
            let room = Buffer::with_capacity(parts.iter().map(|it| it.len() + FRAMING_LEN).sum());
            let mut frame = Reply::appending_to(room.into(), Protocol::Resp2);
            frame.bulks(parts);
            self.emit(EffectKind::Message { to, frame: frame.into_rope().into_buffer().into() });
        }
        count
    }

    /// Removes the expired keys that lookups came across, announces their misses, and reports
    /// edits to observers. Every call ends with this.
    #[inline]
    pub(crate) fn act_on_seen(&mut self) {
        if !self.seen.get_mut().is_empty() {
            self.drain_seen();
        }
    }

    #[cold]
    fn drain_seen(&mut self) {
        for seen in self.seen.take() {
            match seen {
                Seen::Expired((db, key)) => self.in_database(db, |ctx| _ = ctx.entry(&key)),
                Seen::Edit((db, key)) => self
                    .in_database(db, |ctx| ctx.database(ctx.locate(&key)).keys.report_edit(&key)),
                Seen::Miss((db, key)) => {
                    self.in_database(db, |ctx| ctx.notify(&key, Events::KEY_MISS, "keymiss"))
                }
            }
        }
    }
}

impl GlobalContext<'_, '_> {
    /// Adds a marker to the effect log, after this group's writes.
    pub fn add_marker(&mut self, marker: Marker) {
        self.effects.markers.push(marker);
    }
}
