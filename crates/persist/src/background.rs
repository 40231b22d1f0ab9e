//! Saving the data as it was at one instant, in the background and without a fork.
//!
//! A thread of its own asks each shard for one small step of its walk at a time, and asks again
//! only when it has got to that step's records. So the walks go no faster than the file does, and
//! little waits in between: the steps, and the keys that were saved early because they changed.
//!
//! A [`BigKey`]'s record comes in pieces, which are asked for in the same way. The walks rest while there
//! is such a key, and whatever arrives between its first piece and its last is [`Held`].

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::Mutex;
use slotwise_dispatch::Shards;
use slotwise_engine::{
    BigKey, Chunk, Encoding, GlobalContext, Saved, Server, ShardSet, SlotSet, SnapshotSink,
};

use crate::Persistence;
use crate::held::Held;

/// How often the writing thread checks whether paused walks may go on.
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Snapshot,
    /// The base file of the AOF.
    Rewrite,
    /// A full sync of replicas.
    FullSync,
    /// Slots that are migrating to another node.
    Export,
}

/// The background snapshot that is being saved. There is at most one.
pub(crate) struct RunningSnapshot {
    pub(crate) purpose: Purpose,
    pub(crate) started: Instant,
    pub(crate) keys: usize,
    pub(crate) keys_saved: AtomicUsize,
    sink: Arc<SnapshotSink>,
    is_cancelled: Mutex<bool>,
}

impl RunningSnapshot {
    pub(crate) fn of(server: &Server) -> Option<Arc<Self>> {
        Persistence::of(server).running_snapshot.lock().clone()
    }

    /// Whether a BGSAVE, a full sync or an export is running, which a rewrite must wait for.
    pub(crate) fn is_saving(server: &Server) -> bool {
        Self::of(server).is_some_and(|running| running.purpose != Purpose::Rewrite)
    }

    /// False while a background snapshot is running, or only a part of the data has been loaded.
    pub(crate) fn can_start(server: &Server) -> bool {
        Self::of(server).is_none() && !server.status().is_loading
    }

    /// Once this returns, nothing more is done [`unless_cancelled`](BackgroundSnapshot::unless_cancelled).
    pub(crate) fn cancel(&self) {
        *self.is_cancelled.lock() = true;
        self.sink.abandon();
    }
}

enum Message {
    Saved(Saved),
    Piece(Chunk, BigKey),
    Stepped { shard: usize, is_done: bool },
}

/// The writing thread's end of a background snapshot.
pub(crate) struct BackgroundSnapshot {
    shards: Arc<Shards>,
    running: Arc<RunningSnapshot>,
    sender: Sender<Message>,
    messages: Receiver<Message>,
    walking: usize,
    /// The shards that are to be asked for their next step.
    resting: Vec<usize>,
    /// The big keys that are to be asked for their next piece. Only the first may have been begun.
    big_keys: VecDeque<BigKey>,
    awaits_piece: bool,
    /// Whether the output ends in the middle of a big key's record.
    is_inside_record: bool,
    held: Held,
}

impl BackgroundSnapshot {
    /// Fixes the data as it is now. There must be no other [`RunningSnapshot`].
    ///
    /// `write` runs on a new thread. Then `conclude` gets its outcome, with all shards held and the
    /// way free for the next snapshot.
    pub(crate) fn start<T: Send + 'static>(
        ctx: &mut GlobalContext,
        purpose: Purpose,
        encoding: Encoding,
        write: impl FnOnce(&mut Self) -> T + Send + 'static,
        conclude: impl FnOnce(&mut GlobalContext, T) + Send + 'static,
    ) -> io::Result<()> {
        Self::start_of(ctx, None, purpose, encoding, write, conclude)
    }

    /// As [`start`](Self::start), for only the keys in `slots` if those are given.
    pub(crate) fn start_of<T: Send + 'static>(
        ctx: &mut GlobalContext,
        slots: Option<&SlotSet>,
        purpose: Purpose,
        encoding: Encoding,
        write: impl FnOnce(&mut Self) -> T + Send + 'static,
        conclude: impl FnOnce(&mut GlobalContext, T) + Send + 'static,
    ) -> io::Result<()> {
        let persistence = Persistence::of(ctx.server());
        // Unbounded, because a shard must never wait, and a key that is about to change is sent at once.
        let (sender, messages) = unbounded();
        let records = sender.clone();
        let deliver = move |saved| _ = records.send(Message::Saved(saved));
        let (keys, sink) = match slots {
            None => (ctx.key_count(), SnapshotSink::new(encoding, ctx.settings(), deliver)),
            Some(slots) => (
                slots.iter().map(|slot| ctx.count_keys_in_slot(slot)).sum(),
                SnapshotSink::of_slots(slots.clone(), encoding, ctx.settings(), deliver),
            ),
        };
        let running = Arc::new(RunningSnapshot {
            purpose,
            started: Instant::now(),
            keys,
            keys_saved: AtomicUsize::new(0),
            sink,
            is_cancelled: Mutex::new(false),
        });
        let mut background = Self {
            shards: persistence.shards(),
            running: Arc::clone(&running),
            sender,
            messages,
            walking: ctx.server().shard_count(),
            resting: Vec::new(),
            big_keys: VecDeque::new(),
            awaits_piece: false,
            is_inside_record: false,
            held: Held::new(persistence.disk()),
        };
        // The thread's jobs wait for the shards, so they cannot come before the snapshot begins.
        thread::Builder::new().name("saver".into()).spawn(move || {
            (0..background.walking).for_each(|shard| background.ask_for_step(shard));
            let outcome = write(&mut background);
            background.wind_up();
            background.shards.post_global(|ctx| {
                Persistence::of(ctx.server()).running_snapshot.lock().take();
                conclude(ctx, outcome);
            });
        })?;
        ctx.begin_snapshot(&running.sink);
        *persistence.running_snapshot.lock() = Some(running);
        Ok(())
    }

    /// Hands every key to `sink`. Succeeds only if no key was left out.
    pub(crate) fn copy_to(&mut self, sink: impl FnMut(&Chunk) -> io::Result<()>) -> io::Result<()> {
        self.copy_at_pace(|| true, sink)
    }

    /// As [`copy_to`](Self::copy_to), but walks on only while `has_room`. The keys that are saved
    /// early go to `sink` regardless, and so do big keys that would otherwise keep much in memory.
    pub(crate) fn copy_at_pace(
        &mut self,
        has_room: impl Fn() -> bool,
        mut sink: impl FnMut(&Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        while let Some(chunk) = self.next_chunk(&has_room)? {
            // After a cancellation, a big key's record may be cut short.
            self.unless_cancelled(|| Ok(()))?;
            sink(&chunk)?;
            self.running.keys_saved.fetch_add(chunk.keys, Relaxed);
        }
        self.unless_cancelled(|| {
            let RunningSnapshot { keys, keys_saved, .. } = &*self.running;
            assert_eq!(keys_saved.load(Relaxed), *keys, "each key of a snapshot is saved once");
            Ok(())
        })
    }

    /// Runs `act` unless the snapshot is cancelled. This is for creating and publishing files,
    /// which must not overtake a cancellation.
    pub(crate) fn unless_cancelled<T>(&self, act: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let is_cancelled = self.running.is_cancelled.lock();
        if *is_cancelled { Err(ErrorKind::Interrupted.into()) } else { act() }
    }

    /// Takes whatever steps are left, so that no item stays marked and no value frozen.
    fn wind_up(&mut self) {
        self.running.sink.abandon();
        loop {
            self.held.clear();
            self.is_inside_record = false;
            if let Ok(None) = self.next_chunk(|| true) {
                return;
            }
        }
    }

    fn next_chunk(&mut self, has_room: impl Fn() -> bool) -> io::Result<Option<Chunk>> {
        loop {
            // Whatever has arrived goes first, since the channel has no bound.
            if !self.is_inside_record && !self.held.is_empty() {
                if self.messages.is_empty() {
                    return self.held.pop();
                }
            } else if self.walking == 0 && !self.has_big_keys() {
                return Ok(None);
            } else {
                self.ask_for_more(&has_room);
            }
            let is_paused = !self.awaits_piece && (self.has_big_keys() || !self.resting.is_empty());
            match self.messages.recv_timeout(if is_paused { PAUSE } else { Duration::MAX }) {
                Ok(Message::Saved(Saved::Records(chunk))) if self.is_inside_record => {
                    self.held.push(chunk)
                }
                Ok(Message::Saved(Saved::Records(chunk))) => return Ok(Some(chunk)),
                Ok(Message::Saved(Saved::BigKey(key))) => self.big_keys.push_back(key),
                Ok(Message::Piece(piece, key)) => {
                    (self.awaits_piece, self.is_inside_record) = (false, piece.keys == 0);
                    if self.is_inside_record {
                        self.big_keys.push_front(key);
                        // The shard makes the next piece while this one is written.
                        self.ask_for_more(&has_room);
                    }
                    return match piece.failure {
                        Some(failure) => Err(failure.into()),
                        None => Ok(Some(piece)),
                    };
                }
                Ok(Message::Stepped { is_done: true, .. }) => self.walking -= 1,
                Ok(Message::Stepped { shard, .. }) => self.resting.push(shard),
                Err(_) => {}
            }
        }
    }

    fn has_big_keys(&self) -> bool {
        self.awaits_piece || !self.big_keys.is_empty()
    }

    fn ask_for_more(&mut self, has_room: impl Fn() -> bool) {
        if !self.has_big_keys() {
            while let Some(shard) = self.resting.pop_if(|_| has_room()) {
                self.ask_for_step(shard);
            }
        } else if !self.awaits_piece
            && (has_room() || self.running.sink.keeps_too_much())
            && let Some(mut key) = self.big_keys.pop_front()
        {
            let sender = self.sender.clone();
            self.awaits_piece = true;
            key.prepare();
            self.shards.post(ShardSet::only(key.shard()), move |ctx| {
                _ = sender.send(Message::Piece(ctx.next_piece(&mut key), key));
            });
        }
    }

    fn ask_for_step(&self, shard: usize) {
        let sender = self.sender.clone();
        self.shards.post(ShardSet::only(shard), move |ctx| {
            let is_done = ctx.snapshot_step(shard);
            _ = sender.send(Message::Stepped { shard, is_done });
        });
    }
}
