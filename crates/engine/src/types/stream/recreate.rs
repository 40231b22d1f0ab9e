//! A stream as commands. Only when each consumer was last seen, and the counts of labelled and
//! duplicate entries, have no command that could set them.
//!
//! An entry can be pending although it has been deleted, but no command makes it so. Such a *ghost*
//! is added as a placeholder, claimed, and deleted again. A stream that even this cannot rebuild is
//! written as one RESTORE.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slotwise_buffers::Exemption;
use slotwise_collections::Gauge;
use slotwise_collections::stream::{Delivery, Entry, Id, Order, Owner};
use slotwise_resp::Reply;

use super::progress::Progress;
use super::{Encoder, Stream, View, id_text};
use crate::keyspace::Steps;
use crate::rdb::{self, stream::Saving};
use crate::recreate::{Recreate, RecreateInSteps, append};

/// The most ghosts that a step adds or deletes.
const GHOSTS_PER_STEP: usize = 128;

impl Recreate for Stream {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let mut bytes = Vec::new();
        self.encode(Recreating::new(self, key.into()), &mut bytes);
        out.raw(&bytes);
    }
}

impl RecreateInSteps for Stream {
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps {
        self.freeze_for(Recreating::new(self, key), gauge)
    }
}

/// What is left to write of a stream.
struct Recreating {
    key: Box<[u8]>,
    parts: VecDeque<Part>,
    /// Where the first part goes on.
    resume: Option<Id>,
    entries_from: Option<Id>,
    ghosts: Ghosts,
    exemption: Exemption,
}

enum Part {
    /// Among the entries that idempotent IDs refer to.
    FindLabelledGhosts(Vec<Id>),
    FindGhosts {
        group: Box<[u8]>,
    },
    /// Turns into [`Part::Restore`] if commands cannot rebuild the stream.
    Choose {
        fallback: Box<Saving>,
        max_deleted: Id,
        counters_fit: bool,
    },
    Restore {
        saving: Box<Saving>,
        payload: Vec<u8>,
    },
    Entries,
    Claims {
        group: Box<[u8]>,
        consumers: BTreeMap<Owner, Box<[u8]>>,
    },
    DeleteGhosts {
        len: usize,
    },
    Commands(Reply),
}

struct Ghosts {
    /// The stream's first entry. Ghosts before it are trimmed, and the others deleted.
    first_entry: Option<Id>,
    to_add: BTreeSet<Id>,
    to_delete: VecDeque<Id>,
    were_added: bool,
}

impl Ghosts {
    /// Adds some of the ghosts that come before the entry `next`. True if more are left.
    fn add_before(&mut self, next: Option<Id>, key: &[u8], out: &mut Reply) -> bool {
        for _ in 0..GHOSTS_PER_STEP {
            let Some(&id) = self.to_add.first().filter(|&&id| next.is_none_or(|next| id < next))
            else {
                return false;
            };
            out.bulks([b"XADD", key, &id_text(id), b"", b""]);
            self.to_add.remove(&id);
            self.to_delete.extend(self.is_deleted(id).then_some(id));
            self.were_added = true;
        }
        true
    }

    fn is_deleted(&self, id: Id) -> bool {
        self.first_entry.is_some_and(|first| id >= first)
    }

    /// The XDEL of a ghost raises the greatest deleted ID, which XSETID cannot always lower again.
    fn fit_commands(&self, max_deleted: Id) -> bool {
        self.to_add.last().is_none_or(|&id| !self.is_deleted(id) || id <= max_deleted)
            && !self.to_add.contains(&Id::MIN)
    }
}

impl Recreating {
    fn new(stream: &Stream, key: Box<[u8]>) -> Self {
        let labelled = stream.labels().map(|(_, _, id)| id).collect();
        let (entries, mut parts) =
            (&stream.entries, VecDeque::from([Part::FindLabelledGhosts(labelled)]));
        let with_pending = stream.groups.iter().filter(|(_, group)| !group.pending.is_empty());
        parts.extend(with_pending.map(|(name, _)| Part::FindGhosts { group: name.clone() }));
        let read = stream.groups.values().filter_map(|group| group.entries_read);
        let choose = Part::Choose {
            fallback: Box::new(Saving::new(stream, true)),
            max_deleted: entries.max_deleted,
            counters_fit: read.chain([entries.added]).all(|count| i64::try_from(count).is_ok()),
        };
        parts.extend([choose, Part::Entries]);
        for (name, group) in &stream.groups {
            let names = group.consumers().map(|owner| (owner, group.pending[owner].name.clone()));
            let mut out = Reply::default();
            out.bulks([b"XGROUP", &b"CREATE"[..], &key, name, &id_text(group.last_delivered)]);
            for (_, consumer) in names.clone() {
                out.bulks([b"XGROUP", &b"CREATECONSUMER"[..], &key, name, &consumer]);
            }
            parts.push_back(Part::Commands(out));
            if !group.pending.is_empty() {
                parts.push_back(Part::Claims { group: name.clone(), consumers: names.collect() });
            }
        }
        parts.extend([
            Part::Commands(stream.idempotence_commands(&key)),
            Part::DeleteGhosts { len: entries.list.len() },
            Part::Commands(stream.counter_commands(&key)),
        ]);
        let ghosts = Ghosts {
            first_entry: entries.list.first_id(),
            to_add: BTreeSet::new(),
            to_delete: VecDeque::new(),
            were_added: false,
        };
        let exemption = Exemption::default();
        Self { key, parts, resume: None, entries_from: Some(Id::MIN), ghosts, exemption }
    }

    /// True if the first part is then complete.
    fn write_part(&mut self, view: View, out: &mut Reply) -> bool {
        let (key, ghosts) = (&*self.key, &mut self.ghosts);
        match &mut self.parts[0] {
            Part::FindLabelledGhosts(ids) => {
                let some = ids.drain(ids.len().saturating_sub(GHOSTS_PER_STEP)..);
                ghosts.to_add.extend(some.filter(|&id| !view.contains(id)));
                return ids.is_empty();
            }
            Part::FindGhosts { group } => {
                self.resume = view.read_pending(
                    group,
                    Order::ById,
                    self.resume,
                    |Delivery { id, .. }| {
                        ghosts.to_add.extend((!view.contains(id)).then_some(id));
                    },
                );
                self.exemption.set(2 * ghosts.to_add.len() * size_of::<Id>());
            }
            Part::Choose { max_deleted, counters_fit, .. } => {
                if !(*counters_fit && ghosts.fit_commands(*max_deleted))
                    && let Some(Part::Choose { fallback: saving, .. }) = self.parts.pop_front()
                {
                    self.parts =
                        [Part::Restore { saving, payload: vec![rdb::stream::KIND as u8] }].into();
                    return false;
                }
            }
            Part::Restore { saving, payload } => {
                if saving.step(view, payload) {
                    self.exemption.set(payload.capacity());
                    return false;
                }
                out.bulks([b"RESTORE", key, b"0", &rdb::with_footer(std::mem::take(payload))]);
            }
            Part::Entries => {
                let (mut has_block, mut is_held_up) = (false, false);
                let next = view.read_block(self.resume, |entries| {
                    (has_block, is_held_up) =
                        (true, ghosts.add_before(Some(entries[0].id), key, out));
                    for entry in entries.iter().take_while(|_| !is_held_up) {
                        while ghosts.add_before(Some(entry.id), key, out) {}
                        add_entry(key, entry, out);
                    }
                });
                if is_held_up || (!has_block && ghosts.add_before(None, key, out)) {
                    return false;
                }
                // A block that ends with the greatest of all IDs has no step after it.
                while next.is_none() && ghosts.add_before(None, key, out) {}
                if ghosts.first_entry.is_none() && !ghosts.were_added {
                    out.bulks([b"XADD", key, b"MAXLEN", b"0", b"0-1", b"", b""]);
                }
                (self.resume, self.entries_from) = (next, next);
            }
            Part::Claims { group, consumers } => {
                // In this order, entries of the same age keep their turn for XREADGROUP CLAIM.
                self.resume = view.read_pending(group, Order::ByTime, self.resume, |delivery| {
                    claim(
                        key,
                        group,
                        delivery.owner.map(|owner| &*consumers[&owner]),
                        delivery,
                        out,
                    );
                });
            }
            Part::DeleteGhosts { len } => {
                for id in ghosts.to_delete.drain(..GHOSTS_PER_STEP.min(ghosts.to_delete.len())) {
                    out.bulks([b"XDEL", key, &id_text(id)]);
                }
                if !ghosts.to_delete.is_empty() {
                    return false;
                }
                // Trimming, unlike XDEL, leaves no trace, which is right for the ghosts that went that way.
                if ghosts.were_added {
                    out.bulks([b"XTRIM", key, b"MAXLEN", len.to_string().as_bytes()]);
                }
            }
            Part::Commands(commands) => out.raw(commands.as_bytes()),
        }
        self.resume.is_none()
    }
}

impl Encoder for Recreating {
    fn step(&mut self, view: View, bytes: &mut Vec<u8>) -> bool {
        if append(bytes, |out| self.write_part(view, out)) {
            self.parts.pop_front();
        }
        !self.parts.is_empty()
    }

    fn needs_entries_from(&self) -> Option<Id> {
        match self.parts.front() {
            Some(Part::Restore { saving, .. }) => saving.needs_entries_from(),
            _ => self.entries_from,
        }
    }
}

impl Stream {
    fn labels(&self) -> impl Iterator<Item = (&[u8], &[u8], Id)> {
        let producers = self.tokens.iter().flat_map(|tokens| tokens.by_producer());
        producers
            .flat_map(|(producer, tokens)| tokens.map(move |(token, id)| (producer, token, id)))
    }

    fn idempotence_commands(&self, key: &[u8]) -> Reply {
        let mut out = Reply::default();
        let [seconds, size] =
            [self.window.seconds, self.window.size].map(|n| n.to_string().into_bytes());
        out.bulks([b"XCFGSET", key, b"IDMP-DURATION", &seconds, b"IDMP-MAXSIZE", &size]);
        for (producer, token, id) in self.labels() {
            out.bulks([b"XIDMPRECORD", key, producer, token, &id_text(id)]);
        }
        out
    }

    fn counter_commands(&self, key: &[u8]) -> Reply {
        let (entries, mut out) = (&self.entries, Reply::default());
        let [last, max_deleted] = [entries.last_id, entries.max_deleted].map(id_text);
        let added = entries.added.to_string().into_bytes();
        out.bulks([b"XSETID", key, &last, b"ENTRIESADDED", &added, b"MAXDELETEDID", &max_deleted]);
        // Last, because what a group can have read depends on the stream's counters.
        for (name, group) in self.groups.iter().filter(|(_, group)| group.entries_read.is_some()) {
            Progress::of(group, entries).as_commands(key, name, |command| out.bulks(command));
        }
        out
    }
}

fn add_entry(key: &[u8], entry: &Entry, out: &mut Reply) {
    out.array(3 + 2 * entry.fields().len());
    [b"XADD", key, &id_text(entry.id)].iter().for_each(|arg| out.bulk(arg));
    entry.fields().flat_map(<[_; 2]>::from).for_each(|string| out.bulk(string));
}

fn claim(key: &[u8], group: &[u8], consumer: Option<&[u8]>, delivery: Delivery, out: &mut Reply) {
    let id = &id_text(delivery.id)[..];
    let [time, count] = [delivery.time, delivery.count].map(|n| n.to_string().into_bytes());
    let (retries, force) = (b"RETRYCOUNT", b"FORCE");
    match consumer {
        Some(name) => out.bulks([
            b"XCLAIM", key, group, name, b"0", id, b"TIME", &time, retries, &count, force,
            b"JUSTID",
        ]),
        None => {
            out.bulks([b"XNACK", key, group, b"FAIL", b"IDS", b"1", id, retries, &count, force])
        }
    }
}
