//! Changing the users, and closing the connections that the change no longer allows.

use std::sync::Arc;

use ahash::HashMap;

use super::{UserId, Users};
use crate::subscriptions::Topic;
use crate::{Address, Client, Closing, GlobalContext};

impl GlobalContext<'_, '_> {
    /// Replaces the users, and closes the connections that lose their user or a subscribed channel.
    pub fn replace_users(&mut self, users: Users) {
        let earlier = Arc::clone(&self.shared().users);
        // AUTH needs no shard. With the new epoch out first, a login that the search below misses
        // is one that its own thread notices before it replies.
        self.change_shared(|shared| shared.users = Arc::new(users));

        let users = self.users();
        if !users.have_lost_any(&earlier) && users.table.replacements == earlier.table.replacements
        {
            return;
        }
        let (mut orphans, mut subscribers) = (Vec::new(), HashMap::default());
        for client in self.server().clients.all() {
            let caller = client.caller();
            if caller.is_subscriber && users.have_changed(caller.user, &earlier) {
                subscribers.insert(client.address(), client);
            } else if users.have_lost(caller.user, &earlier) {
                orphans.push(client);
            }
        }
        let subscribers = self.with_forbidden_channels(subscribers, &earlier);
        self.close(&orphans, Closing::AfterReplies);
        // A subscriber's unsent output may hold messages that it must no longer see.
        self.close(&subscribers, Closing::Now);
    }

    /// The `subscribers` that have a subscription which their user may not have.
    fn with_forbidden_channels(
        &self,
        mut subscribers: HashMap<Address, Arc<Client>>,
        earlier: &Users,
    ) -> Vec<Arc<Client>> {
        let (users, mut found) = (self.users(), Vec::new());
        if subscribers.is_empty() {
            return found;
        }
        let subscriptions = self.server().subscriptions.read();
        for topic in Topic::ALL {
            for (name, addresses) in subscriptions.of(topic) {
                for address in addresses.as_of(self.subscriptions_version()) {
                    if let Some(user) = subscribers.get(&address).map(|client| client.caller().user)
                        && (users.have_lost(user, earlier) || !users.may_hear(user, topic, name))
                    {
                        found.extend(subscribers.remove(&address));
                    }
                }
            }
        }
        found
    }
}

impl Users {
    /// Whether a user of `earlier` has been deleted since.
    pub fn have_lost(&self, id: UserId, earlier: &Self) -> bool {
        let serial = |users: &Self| users.get(id).map(|user| user.serial);
        let (now, then) = (serial(self), serial(earlier));
        !id.is_reserved() && now.is_none_or(|now| then.is_some_and(|then| then != now))
    }

    fn have_changed(&self, id: UserId, earlier: &Self) -> bool {
        self.get(id).map(Arc::as_ptr) != earlier.get(id).map(Arc::as_ptr)
    }

    fn may_hear(&self, id: UserId, topic: Topic, name: &[u8]) -> bool {
        let mut selectors = self.get(id).into_iter().flat_map(|user| &user.selectors);
        selectors.any(|selector| selector.has_channel(name, topic == Topic::Pattern))
    }
}
