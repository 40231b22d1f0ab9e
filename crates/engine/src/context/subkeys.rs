//! Notifications that name the parts of a value that changed, such as a hash's fields.

use slotwise_config::Events;

use super::Context;

impl Context<'_> {
    /// As [`changed_elements`](Self::changed_elements), for a write to some `subkeys` of the value.
    #[inline]
    pub(crate) fn changed_subkeys(
        &mut self,
        key: &[u8],
        class: Events,
        event: &str,
        subkeys: impl IntoIterator<Item: AsRef<[u8]>>,
        count: usize,
    ) {
        self.changed_elements(key, class, event, count);
        if self.notifies_subkeys(class) {
            let subkeys: Vec<_> = subkeys.into_iter().collect();
            self.publish_subkeys(key, event, &subkeys);
        }
    }

    /// Whether [`changed_subkeys`](Self::changed_subkeys) will look at its subkeys, for handlers
    /// that must gather them while they work.
    #[inline]
    pub fn notifies_subkeys(&self, class: Events) -> bool {
        let events = self.shared.settings.notify_keyspace_events;
        events.intersects(Events::SUBKEY_CHANNELS)
            && events.intersects(class)
            && self.has_event_listeners()
    }

    #[cold]
    fn publish_subkeys(&mut self, key: &[u8], event: &str, subkeys: &[impl AsRef<[u8]>]) {
        let (events, db) = (self.shared.settings.notify_keyspace_events, self.caller.db);
        let channel = |kind: &str, name: &[&[u8]]| {
            [format!("__{kind}@{db}__:").into_bytes(), name.concat()].concat()
        };
        let counted = |name: &[u8]| [format!("{}:", name.len()).as_bytes(), name].concat();
        let list: Vec<_> = subkeys.iter().map(|name| counted(name.as_ref())).collect();
        let (event, list) = (event.as_bytes(), list.join(&b','));

        if events.contains(Events::SUBKEYSPACE) {
            let message = [event, &list].join(&b'|');
            self.publish(&channel("subkeyspace", &[key]), &message);
        }
        if events.contains(Events::SUBKEYEVENT) {
            let message = [&counted(key)[..], &list].join(&b'|');
            self.publish(&channel("subkeyevent", &[event]), &message);
        }
        // A line break in the key would make these channels' names ambiguous.
        if events.contains(Events::SUBKEYSPACE_ITEM) && !key.contains(&b'\n') {
            for subkey in subkeys {
                let name = [key, b"\n", subkey.as_ref()];
                self.publish(&channel("subkeyspaceitem", &name), event);
            }
        }
        if events.contains(Events::SUBKEYSPACE_EVENT) {
            self.publish(&channel("subkeyspaceevent", &[event, b"|", key]), &list);
        }
    }
}
