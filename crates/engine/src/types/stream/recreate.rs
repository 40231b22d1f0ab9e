//! A stream as commands. Only when each consumer was last seen, and the counts of labelled and
//! duplicate entries, have no command that could set them.
//!
//! An entry can be pending although it has been deleted, but no command makes it so. Such a *ghost*
//! is added as a placeholder, claimed, and deleted again. A stream that even this cannot rebuild is
//! written as one RESTORE.

use std::collections::BTreeSet;

use slotwise_collections::stream::Id;
use slotwise_resp::Reply;

use super::group::Group;
use super::progress::Progress;
use super::{Stream, id_text};
use crate::recreate::{Recreate, restore};

impl Recreate for Stream {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let entries = &self.entries;
        let pending = self.groups.values().flat_map(|group| group.pending.iter_from(Id::MIN, None));
        let labelled = self.labels().map(|(_, _, id)| id);
        let ghosts = pending.map(|delivery| delivery.id).chain(labelled);
        let ghosts: BTreeSet<Id> = ghosts.filter(|&id| !entries.contains(id)).collect();
        if !self.fits_commands(&ghosts) {
            return restore(key, self, out);
        }
        self.add_entries(key, &ghosts, out);
        for (name, group) in &self.groups {
            add_group(key, name, group, out);
        }
        let (seconds, size) = (self.window.seconds.to_string(), self.window.size.to_string());
        out.bulks([
            b"XCFGSET",
            key,
            b"IDMP-DURATION",
            seconds.as_bytes(),
            b"IDMP-MAXSIZE",
            size.as_bytes(),
        ]);
        for (producer, token, id) in self.labels() {
            out.bulks([b"XIDMPRECORD", key, producer, token, &id_text(id)]);
        }

        // Trimming, unlike XDEL, leaves no trace, which is right for the ghosts that went that way.
        if let Some(first) = entries.list.first_id() {
            for &id in ghosts.range(first..) {
                out.bulks([b"XDEL", key, &id_text(id)]);
            }
        }
        if !ghosts.is_empty() {
            out.bulks([b"XTRIM", key, b"MAXLEN", entries.list.len().to_string().as_bytes()]);
        }
        out.bulks([
            b"XSETID",
            key,
            &id_text(entries.last_id),
            b"ENTRIESADDED",
            entries.added.to_string().as_bytes(),
            b"MAXDELETEDID",
            &id_text(entries.max_deleted),
        ]);
        // Last, because what a group can have read depends on the stream's counters.
        for (name, group) in self.groups.iter().filter(|(_, group)| group.entries_read.is_some()) {
            Progress::of(group, entries).as_commands(key, name, |command| out.bulks(command));
        }
    }
}

impl Stream {
    fn fits_commands(&self, ghosts: &BTreeSet<Id>) -> bool {
        let entries = &self.entries;
        let read = self.groups.values().filter_map(|group| group.entries_read);
        // The XDEL of a ghost raises the greatest deleted ID, which XSETID cannot always lower again.
        let last_deleted =
            entries.list.first_id().and_then(|first| ghosts.range(first..).next_back());
        last_deleted.is_none_or(|&id| id <= entries.max_deleted)
            && !ghosts.contains(&Id::MIN)
            && read.chain([entries.added]).all(|count| i64::try_from(count).is_ok())
    }

    fn labels(&self) -> impl Iterator<Item = (&[u8], &[u8], Id)> {
        let producers = self.tokens.iter().flat_map(|tokens| tokens.by_producer());
        producers
            .flat_map(|(producer, tokens)| tokens.map(move |(token, id)| (producer, token, id)))
    }

    fn add_entries(&self, key: &[u8], ghosts: &BTreeSet<Id>, out: &mut Reply) {
        if self.entries.list.is_empty() && ghosts.is_empty() {
            return out.bulks([b"XADD", key, b"MAXLEN", b"0", b"0-1", b"", b""]);
        }
        let add_ghost = |out: &mut Reply, id| out.bulks([b"XADD", key, &id_text(id), b"", b""]);
        let mut ghosts = ghosts.iter().copied().peekable();
        for entry in self.entries.list.iter_from(Id::MIN) {
            while let Some(ghost) = ghosts.next_if(|&ghost| ghost < entry.id) {
                add_ghost(out, ghost);
            }
            out.array(3 + 2 * entry.fields().len());
            [b"XADD", key, &id_text(entry.id)].iter().for_each(|arg| out.bulk(arg));
            for (name, value) in entry.fields() {
                out.bulk(name);
                out.bulk(value);
            }
        }
        ghosts.for_each(|ghost| add_ghost(out, ghost));
    }
}

fn add_group(key: &[u8], name: &[u8], group: &Group, out: &mut Reply) {
    let position = id_text(group.last_delivered);
    out.bulks([b"XGROUP", &b"CREATE"[..], key, name, &position]);
    for owner in group.consumers() {
        out.bulks([b"XGROUP", &b"CREATECONSUMER"[..], key, name, &group.pending[owner].name]);
    }
    // In this order, entries of the same age keep their turn for XREADGROUP CLAIM.
    for delivery in group.pending.iter_by_time() {
        let (id, time, count) =
            (id_text(delivery.id), delivery.time.to_string(), delivery.count.to_string());
        let (time, count) = (time.as_bytes(), count.as_bytes());
        match delivery.owner {
            Some(_) => out.bulks([
                b"XCLAIM",
                key,
                name,
                group.owner_name(delivery),
                b"0",
                &id,
                b"TIME",
                time,
                b"RETRYCOUNT",
                count,
                b"FORCE",
                b"JUSTID",
            ]),
            None => out.bulks([
                b"XNACK",
                key,
                name,
                b"FAIL",
                b"IDS",
                b"1",
                &id,
                b"RETRYCOUNT",
                count,
                b"FORCE",
            ]),
        }
    }
}
