//! The one order of effects.
//!
//! A dispatch whose effects have a consumer takes a sequence number under its inbox locks, so the
//! numbers agree with the order on every shard. When its parts are back it submits an [`Entry`],
//! and entries are released strictly by number. Its replies are part of the entry: they leave only
//! after its writes have reached the sink, and in order with the messages that subscribers get.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use slotwise_engine::{EffectKind, Position};
use slotwise_resp::Reply;

use crate::mailbox::{Mail, Mailbox};

/// Takes the log of writes: Redis commands that, run in order, rebuild the data.
pub type WriteSink = Box<dyn FnMut(&[u8]) + Send>;

pub(crate) struct Log {
    pub(crate) has_sink: bool,
    next_number: Padded<AtomicU64>,
    state: Mutex<State>,
}

#[repr(align(128))]
struct Padded<T>(T);

struct State {
    next_release: u64,
    early: BTreeMap<u64, Entry>,
    sink: Option<WriteSink>,
    selected_db: Option<u16>,
}

/// One dispatch's effects, in their serial order.
#[derive(Default)]
pub(crate) struct Entry {
    writes: Reply,
    /// The databases of the first and the last write.
    databases: Option<(u16, u16)>,
    /// Each with the worker that it goes to.
    pub(crate) mail: Vec<(usize, Mail)>,
}

/// A write's position, database and encoded command.
pub(crate) type Write<'a> = (Position, u16, &'a [u8]);

impl Entry {
    /// Takes writes sorted by position, and wraps each unit that has several in MULTI and EXEC.
    pub(crate) fn add_writes(&mut self, writes: &[Write]) {
        let group = |(position, ..): &Write| (position.unit, position.call == Position::AFTERMATH);
        for unit in writes.chunk_by(|a, b| group(a) == group(b)) {
            if unit.len() > 1 {
                self.writes.bulks(["MULTI"]);
            }
            for &(_, db, command) in unit {
                let (_, selected) = self.databases.get_or_insert((db, db));
                if std::mem::replace(selected, db) != db {
                    select(&mut self.writes, db);
                }
                self.writes.raw(command);
            }
            if unit.len() > 1 {
                self.writes.bulks(["EXEC"]);
            }
        }
    }
}

fn select(out: &mut Reply, db: u16) {
    out.bulks(["SELECT", &db.to_string()]);
}

/// Turns a wake-up or a message into mail, one for each worker concerned.
pub(crate) fn address(effect: EffectKind, mut post: impl FnMut(usize, Mail)) {
    match effect {
        EffectKind::Write { .. } => {}
        EffectKind::Wake { client, reply } => post(
            client.worker.into(),
            Mail::Wake {
                client: client.id,
                reply,
            },
        ),
        EffectKind::Message { mut to, frame } => {
            to.sort_unstable_by_key(|client| client.worker);
            for group in to.chunk_by(|a, b| a.worker == b.worker) {
                let clients = group.iter().map(|client| client.id).collect();
                post(
                    group[0].worker.into(),
                    Mail::Message {
                        clients,
                        frame: frame.clone(),
                    },
                );
            }
        }
    }
}

impl Log {
    pub(crate) fn new(sink: Option<WriteSink>) -> Self {
        Self {
            has_sink: sink.is_some(),
            next_number: Padded(AtomicU64::new(0)),
            state: Mutex::new(State {
                next_release: 0,
                early: BTreeMap::new(),
                sink,
                selected_db: None,
            }),
        }
    }

    /// Call this under the dispatch's inbox locks. Every number must be submitted.
    pub(crate) fn take_number(&self) -> u64 {
        self.next_number.0.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn submit(&self, number: u64, entry: Entry, mailboxes: &[Mailbox]) {
        let state = &mut *self.state.lock();
        state.early.insert(number, entry);
        while let Some(entry) = state.early.remove(&state.next_release) {
            state.next_release += 1;
            if let (Some(sink), Some((first, last))) = (&mut state.sink, entry.databases) {
                if state.selected_db.replace(last) != Some(first) {
                    let mut prefix = Reply::default();
                    select(&mut prefix, first);
                    sink(prefix.as_bytes());
                }
                sink(entry.writes.as_bytes());
            }
            for (worker, mail) in entry.mail {
                mailboxes[worker].post(mail);
            }
        }
    }
}
