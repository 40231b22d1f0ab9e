//! The part of [redirection](crate::Redirection) that needs shards: open slots, and the clients that
//! are waiting or subscribed when a slot leaves.

use std::sync::Arc;

use slotwise_resp::Reply;

use super::Context;
use crate::keyspace::Waiter;
use crate::subscriptions::{Name, Subscriptions, Topic};
use crate::{
    Address, Args, Caller, Command, DispatchContext, EffectKind, Error, GlobalContext, Modes,
    Presence, Redirection, ShardSet, SlotMap, SlotSet, slot_of,
};

impl Context<'_> {
    /// Decides whether a command, or those of a transaction, run on this node. The shards of their keys
    /// must be held.
    pub fn check_slots(&mut self, calls: &[(&Command, Args)]) -> Result<(), Redirection> {
        let Presence::All(slot) = self.shared.check_slots(self.server, self.caller, calls)? else {
            return Ok(());
        };
        self.acquire(ShardSet::only(self.server.shard_of_slot(slot)));
        let (mut has_any, mut has_all) = (false, true);
        for (command, args) in calls {
            command.for_each_key(args, |index| {
                let exists = self.inspect(args[index]).is_some();
                (has_any, has_all) = (has_any || exists, has_all && exists);
            });
        }
        let is_served = self.shared.slots.as_ref().is_some_and(|map| map.served.contains(slot));
        match (has_all, is_served && !has_any) {
            (true, _) => Ok(()),
            (false, true) => Err(Redirection::Ask(slot)),
            (false, false) => Err(Redirection::TryAgain),
        }
    }

    /// As [`check_slots`](Self::check_slots), with the client's reply.
    pub fn redirect(&mut self, calls: &[(&Command, Args)]) -> Result<(), Error> {
        self.check_slots(calls).map_err(|it| it.error(self.server, &self.shared, self.caller))
    }
}

impl DispatchContext<'_> {
    /// As [`redirect`](Context::redirect), for a command that the session's transaction has just queued.
    pub fn redirect_queued(&mut self, command: &Command, args: Args) -> Result<(), Error> {
        self.redirect(&[(command, args)]).inspect_err(|_| self.session().was_redirected = true)
    }
}

impl GlobalContext<'_, '_> {
    /// Routes by `map` from now on. Clients that wait on a slot which has left are redirected, and those
    /// that are subscribed there are unsubscribed.
    pub fn change_slots(&mut self, map: SlotMap) {
        let Some(old) = self.shared.slots.clone().filter(|old| **old != map) else { return };
        let lost = &old.held() - &map.held();
        let may_redirect = !map.is_up
            || !lost.is_empty()
            || !(&old.served - &map.served).is_empty()
            || !(&old.importing - &map.importing).is_empty();
        self.finish_removing(&(&map.served | &map.importing));
        self.change_shared(|shared| shared.slots = Some(Arc::new(map)));
        if may_redirect {
            self.redirect_waiters();
        }
        if !lost.is_empty() {
            self.end_shard_subscriptions(&lost);
        }
    }

    fn redirect_waiters(&mut self) {
        let waiters = self.shards().flat_map(|shard| shard.waiters.iter());
        let mut waiters: Vec<Arc<Waiter>> =
            waiters.filter(|it| !it.keys.is_empty()).cloned().collect();
        waiters.sort_unstable_by_key(|waiter| waiter.caller.address.id);
        waiters.dedup_by_key(|waiter| waiter.caller.address.id);
        for waiter in waiters {
            let args: Vec<_> = waiter.args.iter().map(Vec::as_slice).collect();
            // A client that was admitted to a slot stays for as long as that is being imported.
            let caller = Caller { modes: waiter.caller.modes | Modes::ASKING, ..waiter.caller };
            if let Err(redirection) =
                self.shared.check_slots(self.server, caller, &[(waiter.command, &args)])
            {
                let error = redirection.error(self.server, &self.shared, caller);
                self.give_up(&waiter, Some(error));
            }
        }
    }

    fn end_shard_subscriptions(&mut self, slots: &SlotSet) {
        let ended = self.change_subscriptions(|registry| unsubscribe(registry, slots));
        for (client, channel, counts) in ended.unwrap_or_default() {
            let mut frame = Reply::default();
            frame.array(3);
            frame.bulk("sunsubscribe");
            frame.bulk(channel);
            frame.count(counts[Topic::ShardChannel as usize]);
            let frame = frame.into_rope().into_buffer().into();
            self.emit(EffectKind::Message { to: [client].into_iter().collect(), frame });
            self.publish_subscription_counts(client, counts);
            if counts == [0; 3] {
                self.emit(EffectKind::Unsubscribed(client));
            }
        }
    }
}

/// Returns each ended subscription, with its client's numbers of subscriptions after that one.
fn unsubscribe(registry: &mut Subscriptions, slots: &SlotSet) -> Vec<(Address, Name, [usize; 3])> {
    let channels = registry.of(Topic::ShardChannel).iter();
    let ended: Vec<_> = channels
        .filter(|(channel, _)| slots.contains(slot_of(channel)))
        .flat_map(|(channel, all)| registry.current(all).map(|client| (client, channel.clone())))
        .collect();
    let end = |(client, channel): (Address, Name)| {
        registry.remove(Topic::ShardChannel, &channel, client);
        (client, channel, registry.counts(client))
    };
    ended.into_iter().map(end).collect()
}
