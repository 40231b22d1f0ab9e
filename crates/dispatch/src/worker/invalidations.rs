//! Putting invalidations into the form that their receiver's protocol allows.

use std::collections::{BTreeMap, BTreeSet};

use slotwise_engine::Invalidation;
use slotwise_resp::Reply;

use super::Worker;

type Key = Box<[u8]>;

/// Changed keys by receiver, whether that is a redirect's, and prefix. Each group is one message.
pub(super) type Broadcasts = BTreeMap<(u64, bool, Key), BTreeSet<Key>>;

impl Worker {
    pub(super) fn invalidate(&mut self, client: u64, is_redirected: bool, news: Invalidation) {
        match news {
            Invalidation::Key(key) => {
                self.announce(client, is_redirected, |reply| reply.bulks([key]))
            }
            Invalidation::Everything => self.announce(client, is_redirected, Reply::null),
            Invalidation::Prefixed { key, prefix_len } => {
                let group = (client, is_redirected, key[..prefix_len].into());
                self.broadcasts.entry(group).or_default().insert(key);
            }
            Invalidation::BrokenRedirect(target) => self.push(client, |reply, _| {
                if reply.is_resp3() {
                    reply.push(2);
                    reply.bulk("tracking-redir-broken");
                    reply.integer(target as i64);
                }
            }),
        }
    }

    /// Follows each batch of mail.
    pub(super) fn send_broadcasts(&mut self) {
        while let Some(((client, is_redirected, _), keys)) = self.broadcasts.pop_first() {
            self.announce(client, is_redirected, |reply| reply.bulks(keys));
        }
    }

    /// RESP2 can carry an invalidation only as a message to a subscriber.
    fn announce(&mut self, client: u64, is_redirected: bool, keys: impl FnOnce(&mut Reply)) {
        self.push(client, |reply, is_subscriber| {
            let head: &[&str] = match reply.is_resp3() {
                true => &["invalidate"],
                false if is_redirected && is_subscriber => &["message", "__redis__:invalidate"],
                false => return,
            };
            reply.push(head.len() + 1);
            head.iter().for_each(|word| reply.bulk(word));
            keys(reply);
        });
    }

    fn push(&mut self, client: u64, write: impl FnOnce(&mut Reply, bool)) {
        if let Some(&key) = self.by_client_id.get(&client) {
            let connection = &mut self.connections[key];
            let is_subscriber = connection.caller.is_subscriber;
            connection.write(|reply| write(reply, is_subscriber));
            self.settle(key);
        }
    }
}
