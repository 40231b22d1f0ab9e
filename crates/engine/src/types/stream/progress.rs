//! A group's position as commands, for the log and for rewrites.

use slotwise_collections::stream::Id;

use super::group::Group;
use super::{Entries, id_text};
use crate::Args;

/// How far a group has read, with the stream's counters that limit what XGROUP SETID can set.
pub struct Progress {
    last_delivered: Id,
    entries_read: Option<u64>,
    last_id: Id,
    added: u64,
}

impl Progress {
    #[inline]
    pub fn of(group: &Group, entries: &Entries) -> Self {
        let Group { last_delivered, entries_read, .. } = *group;
        Self { last_delivered, entries_read, last_id: entries.last_id, added: entries.added }
    }

    /// Hands over the commands that move a group to this position.
    ///
    /// A group can count more entries read than were ever added, after an ENTRIESREAD that was too
    /// large. XGROUP SETID would lower that count, so the stream's count is raised for a moment.
    pub fn as_commands(&self, key: &[u8], group: &[u8], mut command: impl FnMut(Args)) {
        let read = self.entries_read.map_or(-1, |read| read.min(i64::MAX as u64) as i64);
        let exceeds_added = u64::try_from(read).is_ok_and(|read| read > self.added);
        let (mut digits, position) = (itoa::Buffer::new(), id_text(self.last_delivered));
        let read = digits.format(read).as_bytes();
        if exceeds_added {
            command(&[b"XSETID", key, &id_text(self.last_id), b"ENTRIESADDED", read]);
        }
        command(&[b"XGROUP", b"SETID", key, group, &position, b"ENTRIESREAD", read]);
        if exceeds_added {
            let added = self.added.to_string();
            command(&[b"XSETID", key, &id_text(self.last_id), b"ENTRIESADDED", added.as_bytes()]);
        }
    }
}
