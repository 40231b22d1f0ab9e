//! Maintaining the [links](crate::links) between keys as keys are created and moved.

use super::Context;
use crate::keyspace::Item;
use crate::{Args, Command, Links};

impl Context<'_> {
    /// Must follow giving the value at `key` a new link. All shards must be held.
    pub fn note_links(&mut self, key: &[u8]) {
        if self.inspect(key).is_some_and(|item| self.learn_links(item)) {
            self.global().advance_epoch();
        }
    }

    /// Tells planning of an item's links, and says whether any link was new. If so, the epoch must
    /// advance before the next command runs.
    #[inline]
    pub(crate) fn learn_links(&self, item: &Item) -> bool {
        let (Some(value), 2..) = (item.value(), self.server.shard_count()) else { return false };
        let (server, mut is_news) = (self.server, false);
        value.links(&mut |other| {
            let is_far = server.shard_of(item.key()) != server.shard_of(other);
            let links = if is_far { Links::Followed } else { Links::Moved };
            is_news |= server.linked_names.insert(item.key(), links);
            is_news |= server.linked_names.insert(other, links);
        });
        is_news
    }

    /// Whether the held shards, which include those of a command's keys, suffice for those keys'
    /// links. Unlike planning this asks the values, since a wrong guess here would refuse the
    /// command.
    #[inline]
    pub(super) fn holds_links(&self, command: &Command, args: Args) -> bool {
        let mut holds = true;
        if self.settings().links_new_keys() && command.makes_links(args) {
            command.for_each_key(args, |index| holds &= self.inspect(args[index]).is_some());
        }
        command.for_each_linked_key(self.server, args, |key, links| {
            let Some(value) = self.inspect(key).and_then(Item::value) else { return };
            value.links(&mut |other| {
                holds &= links != Links::Moved && self.held.contains(self.server.shard_of(other));
            });
        });
        holds
    }

    /// Tells the values that `item` links to that its key is being renamed to `new`.
    pub(crate) fn relink(&mut self, item: &Item, new: &[u8]) {
        let Some(value) = item.value() else { return };
        value.links(&mut |other| {
            if let Some(value) = self.entry(other).into_item().and_then(Item::value_mut) {
                value.relink(item.key(), new);
            }
        });
    }
}
