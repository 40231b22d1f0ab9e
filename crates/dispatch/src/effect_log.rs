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
use slotwise_engine::{EffectKind, Error, Marker, Position, PropagationTargets};
use slotwise_resp::Reply;

use crate::Shards;
use crate::mailbox::Mail;
use crate::writes::{Write, Writes};

/// Takes every entry, in order, and sees to it that its mail is [delivered](Shards::deliver). It
/// is called on the workers' threads, so it must not wait.
pub type Sink = Box<dyn FnMut(&Shards, Entry) + Send>;

pub(crate) struct EffectLog {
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
    for_aof: Writes,
    /// `None` if they get the same.
    for_replicas: Option<Writes>,
    /// On a replica, how much of its primary's stream has taken effect with this entry.
    pub applied: Option<StreamPosition>,
    /// Whether a command of that stream has failed, so that the data no longer follows the stream.
    pub has_diverged: bool,
    pub markers: Vec<Marker>,
    pub mail: Vec<Delivery>,
}

/// A place between two transactions of a primary's stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StreamPosition {
    /// The bytes before it.
    pub offset: u64,
    /// The database that is selected there.
    pub db: u16,
}

/// Replies, a wake-up or a message, on the way to a worker.
pub struct Delivery {
    pub(crate) worker: usize,
    pub(crate) mail: Mail,
    /// Whether it tells a client that a write of the same entry has been made.
    pub acknowledges: bool,
}

impl Entry {
    /// `mail` comes with its position and the worker that it goes to.
    pub(crate) fn new(
        mut writes: Vec<Write>,
        mut mail: Vec<(Position, usize, Mail)>,
        markers: Vec<Marker>,
        applied: Option<StreamPosition>,
    ) -> Self {
        writes.sort_by_key(|write| write.position);
        mail.sort_by_key(|(position, ..)| *position);
        let for_replicas =
            writes.iter().any(|write| write.targets != PropagationTargets::all()).then(|| {
                let for_replicas = Writes::new(
                    writes
                        .iter()
                        .filter(|write| write.targets.contains(PropagationTargets::REPLICAS)),
                );
                writes.retain(|write| write.targets.contains(PropagationTargets::AOF));
                for_replicas
            });
        let for_aof = Writes::new(writes.iter());
        let mail = wrap(mail, &writes);
        Self { for_aof, for_replicas, applied, has_diverged: false, markers, mail }
    }

    pub fn for_replicas(&self) -> &Writes {
        self.for_replicas.as_ref().unwrap_or(&self.for_aof)
    }

    /// Whether it has any for the append-only log.
    pub fn has_writes(&self) -> bool {
        !self.for_aof.is_empty()
    }

    /// [Appends](Writes::append_to) those.
    pub fn append_writes(&self, out: &mut Vec<u8>, selected: &mut Option<u16>) {
        self.for_aof.append_to(out, selected);
    }
}

impl Delivery {
    /// If this has the replies to a run of `client`, which must be one command, makes them `error`.
    pub fn fail(&mut self, client: u64, error: &Error) {
        if let Mail::Released { replies, end } = &mut self.mail
            && end.client == client
        {
            let mut reply = Reply::default();
            reply.error(error);
            *replies = reply.into_bytes();
        }
    }
}

/// Both lists are sorted. A run's writes are those from its position up to the next run's.
fn wrap(mail: Vec<(Position, usize, Mail)>, writes: &[Write]) -> Vec<Delivery> {
    let any_asked_for = |writes: &[Write]| writes.iter().any(|write| !write.is_expiry);
    let (wakes_acknowledge, mut earlier) = (any_asked_for(writes), writes);
    let backwards = mail.into_iter().rev().map(|(position, worker, mail)| Delivery {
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
    let mut deliveries: Vec<_> = backwards.collect();
    deliveries.reverse();
    deliveries
}

/// Turns an effect for clients, made at `micros`, into mail: one for each worker concerned.
pub(crate) fn address(effect: EffectKind, micros: u64, mut post: impl FnMut(usize, Mail)) {
    match effect {
        EffectKind::Write { .. } => {}
        EffectKind::Wake { client, reply } => {
            post(client.worker.into(), Mail::Wake { client: client.id, reply, micros })
        }
        EffectKind::Invalidate { to, is_redirected, news } => {
            post(to.worker.into(), Mail::Invalidate { client: to.id, is_redirected, news })
        }
        EffectKind::Disconnect(client) => post(client.worker.into(), Mail::Disconnect(client.id)),
        EffectKind::Dismiss(client) => post(client.worker.into(), Mail::Dismiss(client.id)),
        EffectKind::Message { mut to, frame } => {
            to.sort_unstable_by_key(|client| client.worker);
            for group in to.chunk_by(|a, b| a.worker == b.worker) {
                let clients = group.iter().map(|client| client.id).collect();
                post(group[0].worker.into(), Mail::Message { clients, frame: frame.clone() });
            }
        }
    }
}

impl EffectLog {
    pub(crate) fn new(sink: Option<Sink>) -> Self {
        Self {
            next_number: Padded(AtomicU64::new(0)),
            state: Mutex::new(State {
                next_release: 0,
                early: BTreeMap::new(),
                sink: sink.unwrap_or_else(|| Box::new(|shards, entry| shards.deliver(entry.mail))),
            }),
        }
    }

    /// Call this under the dispatch's inbox locks. Every number must be submitted.
    pub(crate) fn take_number(&self) -> u64 {
        self.next_number.0.fetch_add(1, Ordering::Relaxed)
    }

    /// Runs `work` while the sink is not at an entry.
    pub(crate) fn between_entries(&self, work: impl FnOnce()) {
        let _state = self.state.lock();
        work();
    }

    pub(crate) fn submit(&self, number: u64, entry: Entry, shards: &Shards) {
        let state = &mut *self.state.lock();
        if number != state.next_release {
            state.early.insert(number, entry);
            return;
        }
        let mut next = Some(entry);
        while let Some(entry) = next {
            (state.sink)(shards, entry);
            state.next_release += 1;
            next = state.early.remove(&state.next_release);
        }
    }
}
