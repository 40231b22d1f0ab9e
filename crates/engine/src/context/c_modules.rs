//! What a [C module](crate::module::c_module) can do while it holds all shards. Its writes are
//! neither propagated nor announced unless the module asks for that.

use slotwise_config::Events;
use slotwise_resp::Reply;

use super::Context;
use super::blocking::BlockingMode;
use crate::keyspace::{Item, Keys, RawString, Wakes};
use crate::module::c_module::{CModuleObject, CModuleValue};
use crate::{Args, Command, EffectKind, Flags, PropagationTargets, Unblock};

impl Context<'_> {
    /// Runs a command, counted and timed, that cannot block.
    pub fn call_for_c_module(
        &mut self,
        command: &'static Command,
        args: Args,
        targets: PropagationTargets,
        reply: &mut Reply,
    ) {
        // The module may write more afterwards, so a snapshot must not begin here.
        let transaction = self.transaction;
        if !command.flags.contains(Flags::C_MODULE) {
            self.begin_transaction();
        }
        self.nested(targets, |ctx| ctx.call_from_script(command, args, reply));
        self.transaction = transaction;
    }

    /// Runs a command on the key that follows its name, as if the value were changed directly.
    /// Statistics, the log and subscribers learn of nothing but a new key.
    pub fn call_on_key(&mut self, args: Args) -> Reply {
        let command = self.server.commands().resolve(args).ok().expect("the call is well-formed");
        let (key, mut reply) = (args[1], Reply::default());
        let (shard, existed) = (self.locate(key), self.open_key(key, false));
        let stats = &self.shards[shard].stats;
        let (hits, misses) = (stats.hits.get(), stats.misses.get());
        let earlier = self.effects.list.len();
        self.nested(PropagationTargets::empty(), |ctx| {
            let outer = ctx.change;
            if let Err(error) = (command.handler)(ctx, args, &mut reply) {
                reply.clear();
                reply.error(error);
            }
            ctx.act_on_seen();
            ctx.change = outer;
        });
        let list = &mut self.effects.list;
        list.extract_if(earlier.., |effect| matches!(effect.kind, EffectKind::Message { .. }))
            .for_each(drop);
        self.shards[shard].stats.hits.set(hits);
        self.shards[shard].stats.misses.set(misses);
        if !existed && self.inspect(key).is_some() {
            self.notify(key, Events::NEW, "new");
        }
        reply
    }

    fn nested(&mut self, targets: PropagationTargets, work: impl FnOnce(&mut Self)) {
        let (blocking_mode, outer) =
            (std::mem::replace(&mut self.blocking_mode, BlockingMode::None), self.targets);
        self.targets &= targets;
        // This thread is in a module's code, which a deputy could then not enter.
        let delegates = std::mem::take(&mut self.pace.delegates);
        work(self);
        (self.blocking_mode, self.targets, self.pace.delegates) = (blocking_mode, outer, delegates);
    }

    /// Propagates a command, and counts that as a write.
    pub fn propagate_for_c_module(&mut self, args: Args, targets: PropagationTargets) {
        self.changes += 1;
        self.nested(targets, |ctx| ctx.log_as(|log| log.command(args)));
    }

    /// Whether the key exists. With `counts`, the lookup is a hit or a miss.
    pub fn open_key(&mut self, key: &[u8], counts: bool) -> bool {
        let exists = if counts { self.read(key) } else { self.peek(key) }.is_some();
        self.act_on_seen();
        exists
    }

    /// The key's type as TYPE shows it, if the key exists.
    pub fn type_of(&self, key: &[u8]) -> Option<&'static str> {
        self.inspect(key).map(Item::type_name)
    }

    /// Tells the clients that watch or cache the key that it has changed.
    pub fn signal_change(&mut self, key: &[u8]) {
        self.touch_changed(key);
        self.break_watches(key);
    }

    /// Publishes an event of the classes that `notify-keyspace-events` has these letters for.
    pub fn notify_for_c_module(
        &mut self,
        letters: impl Iterator<Item = char>,
        event: &str,
        key: &[u8],
    ) {
        self.notify(key, letters.filter_map(Events::of_letter).collect(), event);
    }

    /// The key's string, to be edited in place. `None` if the key holds no string.
    pub fn string_mut<'c>(&'c mut self, key: &'c [u8]) -> Option<&'c mut Vec<u8>> {
        let mut entry = self.entry(key);
        let item = entry.item()?;
        if item.value().is_none() {
            entry.update(RawString::from(item.as_string().ok()?.to_vec()));
        }
        entry.into_item()?.get_mut().ok().map(|string: &mut RawString| string.to_mut(0))
    }

    /// A C module's value. Modules change values that they have opened only for reading, so a
    /// snapshot in progress saves the value before the module sees it at all.
    pub fn c_module_value<'c>(&'c mut self, key: &'c [u8]) -> Option<&'c mut dyn CModuleValue> {
        let entry = self.entry(key);
        entry.item()?.get::<CModuleObject>().ok()?;
        entry.into_item()?.get_mut().ok().map(|CModuleObject(value)| &mut **value)
    }

    /// Stores `value` in place of whatever the key held, with no expiry.
    pub fn set_c_module_value(&mut self, key: &[u8], value: Box<dyn CModuleValue>) {
        self.remove_value(key);
        self.entry(key).set(Item::object(key, CModuleObject(value), None));
    }

    /// Frees C modules' values now, out of a flushed table that would be freed later and elsewhere.
    pub(super) fn free_c_module_values(&self, keys: &mut Keys) {
        if self.server.commands().c_module_types().is_empty() {
            return;
        }
        let items = keys.table().iter().filter(|item| item.get::<CModuleObject>().is_ok());
        for key in items.map(|item| item.key().to_vec()).collect::<Vec<_>>() {
            if let Ok(entry_ref) = keys.table().find(&key) {
                keys.remove(entry_ref);
            }
        }
    }

    /// Whether the client may block: not in a transaction, a script, a C module's call or a replay.
    pub fn can_suspend(&self) -> bool {
        matches!(self.blocking_mode, BlockingMode::Fresh) && !self.is_replaying()
    }

    /// Has the client wait, if it [can](Self::can_suspend). Its command runs once more, with the
    /// same shards, when it is [resumed](Self::resume), at the deadline, or when the client leaves.
    pub fn suspend(&mut self, deadline: Option<u64>) {
        if self.can_suspend() {
            let wakes = Wakes::WhenResumed;
            self.blocking_mode =
                BlockingMode::Asked { keys: Vec::new(), wakes, deadline, retry_with: None };
        }
    }

    /// Ends the wait of a [suspended](Self::suspend) client, and of no other. All shards must be
    /// held.
    pub fn resume(&mut self, client: u64) {
        let waiter = self.shards[0].waiters.of_client(client);
        if waiter.is_some_and(|waiter| matches!(waiter.wakes, Wakes::WhenResumed)) {
            self.unblock(client, Unblock::Timeout);
        }
    }
}
