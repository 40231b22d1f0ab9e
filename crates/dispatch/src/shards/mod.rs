//! What the workers share, and how other threads reach them.
//!
//! - `ordering`: giving a group its place in the order, and deferring one that cannot have it yet.
//! - `scripts`: the marks with which a roaming or a paused script keeps other work out of its way.
//! - `retraction`: taking back the runs that wait for a script, once the server is busy.
//! - `victims`: what each shard has to evict.

mod ordering;
mod retraction;
mod scripts;
mod victims;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_channel::{Receiver, bounded};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use slotwise_buffers::{Buffer, Bytes, Rope};
use slotwise_engine::{Address, Client, Context, GlobalContext, Server, Shard, ShardSet};
pub(crate) use victims::{EVICTION_STEP, Supply, headroom, margin, most_to_evict};

use crate::clock::Clock;
use crate::effect_log::{EffectLog, Submission};
use crate::entry::Entry;
use crate::inbox::Inbox;
use crate::mailbox::Mailbox;
use crate::message::{Delivery, Mail, Replay, StreamPosition};
use crate::replayed::Replayed;
use crate::waited_keys::WaitedKeys;

/// Takes every entry, in order, and sees to it that its mail is [delivered](Shards::deliver). It
/// is called on the workers' threads, so it must not wait.
pub type Sink = Box<dyn FnMut(&Shards, Entry) + Send>;

/// Adds whatever is due to the empty output of the client with this ID. It is called on a worker's
/// thread, so it must not wait.
pub type Feed = fn(&Shards, u64, &mut Rope);

/// Worker `n` owns shard `n`. Locks are taken in this order: `deferred`, the inboxes in ascending
/// order, a loan.
pub struct Shards {
    pub(crate) server: Server,
    pub(crate) inboxes: Box<[Inbox]>,
    pub(crate) mailboxes: Box<[Mailbox]>,
    pub(crate) waited_keys: WaitedKeys,
    pub(crate) victims: victims::Victims,
    pub(crate) client_memory: Box<[CachePadded<ClientFigures>]>,
    effect_log: EffectLog<Sink>,
    clock: Clock,
    deferred: CachePadded<Mutex<ordering::Deferred>>,
    /// A bit for each inbox that is [stalled](crate::inbox::Queue::oldest_mark), to be read without a lock.
    stalled: [AtomicU64; 2],
    /// How many marks long scripts have made.
    marks: CachePadded<AtomicU64>,
}

/// The bytes that one worker's connections take, while there is a limit on those of all.
#[derive(Default)]
pub(crate) struct ClientFigures {
    pub(crate) total: AtomicUsize,
    /// No connection that may be evicted takes more.
    pub(crate) largest: AtomicUsize,
}

impl Shards {
    /// Without a `sink`, each entry's mail is delivered at once and the rest of the entry is dropped.
    pub fn new(server: Server, sink: Option<Sink>) -> Arc<Self> {
        let shards = 0..server.shard_count();
        let sink = sink.unwrap_or_else(|| Box::new(|shards, entry| shards.deliver(entry.mail)));
        Arc::new(Self {
            inboxes: shards.clone().map(|index| Inbox::new(Shard::new(index, &server))).collect(),
            mailboxes: shards.clone().map(|_| Mailbox::default()).collect(),
            waited_keys: WaitedKeys::new(),
            victims: victims::Victims::new(shards.len()),
            client_memory: shards.clone().map(|_| CachePadded::default()).collect(),
            effect_log: EffectLog::new(shards.len(), sink),
            clock: Clock::default(),
            deferred: CachePadded::default(),
            stalled: Default::default(),
            marks: CachePadded::default(),
            server,
        })
    }

    /// Moves the entries of sequenced groups into the effect log.
    pub(crate) fn submit(&self, submissions: &mut Vec<Submission>) {
        self.effect_log.submit(submissions, |sink, entry| sink(self, entry));
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// For each shard, the number of batches and loans that wait for it now.
    pub fn queue_depths(&self) -> Vec<usize> {
        let mut depths: Vec<_> =
            self.inboxes.iter().map(|inbox| inbox.lock().items.len()).collect();
        for group in self.deferred.lock().groups() {
            group.shards.iter().for_each(|shard| depths[shard] += 1);
        }
        depths
    }

    /// Has `job` run with at least one shard held. It takes its place in the order like a command,
    /// but nothing refuses it. Jobs for the same shards run in the order posted.
    pub fn post(&self, shards: ShardSet, job: impl FnOnce(&mut Context) + Send + 'static) {
        let worker = shards.iter().next().expect("a job needs a shard");
        self.mailboxes[worker].post(Mail::Job(shards, Box::new(job)));
    }

    /// Has each of `shards`, by itself, [retry](Context::retry_keyless) its waiters that have no keys.
    pub fn retry_keyless(&self, shards: ShardSet) {
        for shard in shards.iter() {
            self.post(ShardSet::only(shard), |ctx| ctx.retry_keyless());
        }
    }

    /// As [`post`](Self::post), with every shard held.
    pub fn post_global(&self, job: impl FnOnce(&mut GlobalContext) + Send + 'static) {
        self.post(self.server.all_shards(), |ctx| job(&mut ctx.global()));
    }

    /// As [`run`](Self::run), with every shard held.
    pub fn run_global<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut GlobalContext) -> T + Send + 'static,
    ) -> T {
        self.run(self.server.all_shards(), |ctx| job(&mut ctx.global()))
    }

    /// Starts running whole transactions from a log, as a client would with `db` selected, but
    /// with nothing refused. Wait for the result before the next call.
    pub fn replay(&self, db: u16, commands: Vec<u8>) -> Receiver<Replayed> {
        let client = Client::unlisted(Address { id: u64::MAX, worker: 0 });
        self.start_replay(client, db, commands.into(), None)
    }

    /// As [`replay`](Self::replay) in database 0. It stops early if `client` is disconnected.
    pub fn replay_for(&self, client: Arc<Client>, commands: Buffer) -> Receiver<Replayed> {
        self.start_replay(client, 0, commands, None)
    }

    /// As [`replay`](Self::replay), for the part of a primary's stream that begins at `start`. The
    /// effect log's entries say how far the stream has been [applied](crate::Entry::applied). It stops early if
    /// `client` is disconnected.
    pub fn apply(
        &self,
        client: Arc<Client>,
        start: StreamPosition,
        commands: Buffer,
    ) -> Receiver<Replayed> {
        let end = start.offset + commands.len() as u64;
        self.start_replay(client, start.db, commands, Some(end))
    }

    fn start_replay(
        &self,
        client: Arc<Client>,
        db: u16,
        commands: Buffer,
        stream_end: Option<u64>,
    ) -> Receiver<Replayed> {
        let (done, result) = bounded(1);
        let mailbox = &self.mailboxes[usize::from(client.address().worker)];
        mailbox.post(Mail::Replay(Replay { client, db, commands, stream_end, done }));
        result
    }

    /// Adds to a client's output, whatever it has asked for.
    pub fn send(&self, to: Address, bytes: Bytes) {
        self.mailboxes[usize::from(to.worker)].post(Mail::Output { client: to.id, bytes });
    }

    /// Has `feed` called once, as soon as the client's output is empty. So what a client is not reading
    /// can stay in a buffer that it shares with others.
    pub fn feed(&self, to: Address, feed: Feed) {
        self.mailboxes[usize::from(to.worker)].post(Mail::Feed { client: to.id, feed });
    }

    /// Closes a connection once its output has been sent.
    pub fn dismiss(&self, client: Address) {
        self.mailboxes[usize::from(client.worker)].post(Mail::Dismiss(client.id));
    }

    /// Closes a connection now.
    pub fn disconnect(&self, client: Address) {
        self.mailboxes[usize::from(client.worker)].post(Mail::Disconnect(client.id));
    }

    /// Runs `work`, which must not wait, while every sink has seen the same entries.
    pub fn between_entries(&self, work: impl FnOnce()) {
        let _held = self.effect_log.hold();
        work();
    }

    /// Sends on what the effect log has released. Each worker is woken once.
    pub fn deliver(&self, deliveries: impl IntoIterator<Item = Delivery>) {
        let mut workers = ShardSet::EMPTY;
        for Delivery { worker, mail, .. } in deliveries {
            self.mailboxes[worker].leave(mail);
            workers |= ShardSet::only(worker);
        }
        workers.iter().for_each(|worker| self.mailboxes[worker].ring());
    }

    /// As [`post`](Self::post), and waits for the result. On a worker's thread this would never return.
    pub fn run<T: Send + 'static>(
        &self,
        shards: ShardSet,
        job: impl FnOnce(&mut Context) -> T + Send + 'static,
    ) -> T {
        let (answer, result) = bounded(1);
        self.post(shards, move |ctx| _ = answer.send(job(ctx)));
        result.recv().expect("workers run every job")
    }
}
