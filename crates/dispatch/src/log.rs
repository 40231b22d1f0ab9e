//! The one order of effects.
//!
//! A dispatch whose effects have a consumer takes a sequence number under its inbox locks, so the
//! numbers agree with the order on every shard. When its parts are back it submits an [`Entry`],
//! and entries go to the [`Sink`] strictly by number. Its replies are part of the entry, so they
//! leave when the sink is done with its writes, and in order with the messages that subscribers get.
//!
//! Whether writes are logged is a setting, and so changes with the epoch: commands planned before
//! are planned again, and the chores that could write are always sequenced, or else wait a round.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use slotwise_engine::{EffectKind, Mark, Position};
use slotwise_resp::Reply;

use crate::Cluster;
use crate::mailbox::Mail;

/// Takes every entry, in order, and sees to it that its mail is [delivered](Cluster::deliver). It
/// is called on the workers' threads, so it must not wait.
pub type Sink = Box<dyn FnMut(&Cluster, Entry) + Send>;

pub(crate) struct Log {
    next_number: Padded<AtomicU64>,
    state: Mutex<State>,
}

#[repr(align(128))]
struct Padded<T>(T);

struct State {
    next_release: u64,
    early: BTreeMap<u64, Entry>,
    sink: Sink,
}

/// One dispatch's effects, in their serial order.
pub struct Entry {
    writes: Reply,
    /// The databases of the first and the last write.
    databases: Option<(u16, u16)>,
    pub marks: Vec<Mark>,
    pub mail: Vec<Parcel>,
}

/// Replies, a wake-up or a message, on the way to a worker.
pub struct Parcel {
    pub(crate) worker: usize,
    pub(crate) mail: Mail,
    /// Whether it tells a client that a write of the same entry has been made.
    pub acknowledges: bool,
}

pub(crate) struct Write<'a> {
    pub(crate) position: Position,
    pub(crate) db: u16,
    pub(crate) is_expiry: bool,
    pub(crate) command: &'a [u8],
}

impl Entry {
    /// `mail` comes with its position and the worker that it goes to.
    pub(crate) fn new(
        mut writes: Vec<Write>,
        mut mail: Vec<(Position, usize, Mail)>,
        marks: Vec<Mark>,
    ) -> Self {
        writes.sort_by_key(|write| write.position);
        mail.sort_by_key(|(position, ..)| *position);
        let size = writes.iter().map(|write| write.command.len()).sum();
        let mut entry = Self {
            writes: Reply::appending_to(Vec::with_capacity(size), Default::default()),
            databases: None,
            marks,
            mail: wrap(mail, &writes),
        };
        entry.add_writes(&writes);
        entry
    }

    pub fn has_writes(&self) -> bool {
        self.databases.is_some()
    }

    /// Appends Redis commands that repeat the writes. `selected` is the database that a reader of
    /// `out` has selected at its end, if that is known.
    pub fn append_writes(&self, out: &mut Vec<u8>, selected: &mut Option<u16>) {
        let Some((first, last)) = self.databases else {
            return;
        };
        if selected.replace(last) != Some(first) {
            let mut prefix = Reply::default();
            select(&mut prefix, first);
            out.extend_from_slice(prefix.as_bytes());
        }
        out.extend_from_slice(self.writes.as_bytes());
    }

    /// Wraps each unit that has several writes in MULTI and EXEC.
    fn add_writes(&mut self, writes: &[Write]) {
        let group =
            |write: &Write| (write.position.unit, write.position.call == Position::AFTERMATH);
        for unit in writes.chunk_by(|a, b| group(a) == group(b)) {
            if unit.len() > 1 {
                self.writes.bulks(["MULTI"]);
            }
            for &Write { db, command, .. } in unit {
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

/// Both lists are sorted. A run's writes are those from its position up to the next run's.
fn wrap(mail: Vec<(Position, usize, Mail)>, writes: &[Write]) -> Vec<Parcel> {
    let any_asked_for = |writes: &[Write]| writes.iter().any(|write| !write.is_expiry);
    let (wakes_acknowledge, mut earlier) = (any_asked_for(writes), writes);
    let backwards = mail.into_iter().rev().map(|(position, worker, mail)| Parcel {
        acknowledges: match mail {
            Mail::Released { .. } => {
                let own;
                (earlier, own) =
                    earlier.split_at(earlier.partition_point(|write| write.position < position));
                any_asked_for(own)
            }
            Mail::Wake { .. } => wakes_acknowledge,
            _ => false,
        },
        worker,
        mail,
    });
    let mut parcels: Vec<_> = backwards.collect();
    parcels.reverse();
    parcels
}

/// Turns an effect for clients into mail, one for each worker concerned.
pub(crate) fn address(effect: EffectKind, mut post: impl FnMut(usize, Mail)) {
    match effect {
        EffectKind::Write { .. } => {}
        EffectKind::Wake { client, reply } => {
            post(client.worker.into(), Mail::Wake { client: client.id, reply })
        }
        EffectKind::Invalidate { to, is_redirected, news } => {
            post(to.worker.into(), Mail::Invalidate { client: to.id, is_redirected, news })
        }
        EffectKind::Disconnect(client) => post(client.worker.into(), Mail::Disconnect(client.id)),
        EffectKind::Message { mut to, frame } => {
            to.sort_unstable_by_key(|client| client.worker);
            for group in to.chunk_by(|a, b| a.worker == b.worker) {
                let clients = group.iter().map(|client| client.id).collect();
                post(group[0].worker.into(), Mail::Message { clients, frame: frame.clone() });
            }
        }
    }
}

impl Log {
    pub(crate) fn new(sink: Option<Sink>) -> Self {
        Self {
            next_number: Padded(AtomicU64::new(0)),
            state: Mutex::new(State {
                next_release: 0,
                early: BTreeMap::new(),
                sink: sink
                    .unwrap_or_else(|| Box::new(|cluster, entry| cluster.deliver(entry.mail))),
            }),
        }
    }

    /// Call this under the dispatch's inbox locks. Every number must be submitted.
    pub(crate) fn take_number(&self) -> u64 {
        self.next_number.0.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn submit(&self, number: u64, entry: Entry, cluster: &Cluster) {
        let state = &mut *self.state.lock();
        if number != state.next_release {
            state.early.insert(number, entry);
            return;
        }
        let mut next = Some(entry);
        while let Some(entry) = next {
            (state.sink)(cluster, entry);
            state.next_release += 1;
            next = state.early.remove(&state.next_release);
        }
    }
}
