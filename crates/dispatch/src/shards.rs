use std::sync::{Arc, mpsc};

use slotwise_engine::{Address, Client, Context, GlobalContext, Server, Shard, ShardSet};

use crate::effect_log::{Delivery, EffectLog, Sink, StreamPosition};
use crate::inbox::Inbox;
use crate::mailbox::{Mail, Mailbox};
use crate::replayed::Replayed;
use crate::worker::Replay;

/// Work that some other thread wants done on shards.
pub(crate) type Job = Box<dyn FnOnce(&mut Context) + Send>;

/// What the workers share. Worker `n` owns shard `n`.
pub struct Shards {
    pub(crate) server: Server,
    pub(crate) inboxes: Box<[Inbox]>,
    pub(crate) mailboxes: Box<[Mailbox]>,
    pub(crate) effect_log: EffectLog,
}

impl Shards {
    /// Without a `sink`, the log's mail is delivered at once and the rest of it is dropped.
    pub fn new(server: Server, sink: Option<Sink>) -> Arc<Self> {
        let shards = 0..server.shard_count();
        Arc::new(Self {
            inboxes: shards.clone().map(|index| Inbox::new(Shard::new(index, &server))).collect(),
            mailboxes: shards.map(|_| Mailbox::default()).collect(),
            effect_log: EffectLog::new(sink),
            server,
        })
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// By shard, the batches and loans that wait for it now.
    pub fn queue_depths(&self) -> Vec<usize> {
        self.inboxes.iter().map(|inbox| inbox.lock().items.len()).collect()
    }

    /// Has `job` run with at least one shard held. It takes its place in the order like a command,
    /// but nothing refuses it. Jobs for the same shards run in the order posted.
    pub fn post(&self, shards: ShardSet, job: impl FnOnce(&mut Context) + Send + 'static) {
        let worker = shards.iter().next().expect("a job needs a shard");
        self.mailboxes[worker].post(Mail::Job(shards, Box::new(job)));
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
    pub fn replay(&self, db: u16, commands: Vec<u8>) -> mpsc::Receiver<Replayed> {
        let client = Client::unlisted(Address { id: u64::MAX, worker: 0 });
        self.start_replay(client, db, commands, None)
    }

    /// As [`replay`](Self::replay), for the part of a primary's stream that begins at `start`. The
    /// log's entries say how far it has been [applied](crate::Entry::applied). It stops early if
    /// `client` is disconnected.
    pub fn apply(
        &self,
        client: Arc<Client>,
        start: StreamPosition,
        commands: Vec<u8>,
    ) -> mpsc::Receiver<Replayed> {
        let end = start.offset + commands.len() as u64;
        self.start_replay(client, start.db, commands, Some(end))
    }

    fn start_replay(
        &self,
        client: Arc<Client>,
        db: u16,
        commands: Vec<u8>,
        stream_end: Option<u64>,
    ) -> mpsc::Receiver<Replayed> {
        let (done, result) = mpsc::channel();
        let mailbox = &self.mailboxes[usize::from(client.address.worker)];
        mailbox.post(Mail::Replay(Replay { client, db, commands, stream_end, done }));
        result
    }

    /// Adds to a client's output, whatever it has asked for.
    pub fn send(&self, to: Address, bytes: Arc<[u8]>) {
        self.mailboxes[usize::from(to.worker)].post(Mail::Output { client: to.id, bytes });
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
        self.effect_log.between_entries(work);
    }

    /// Sends on what the log has released. Each worker is woken once.
    pub fn deliver(&self, deliveries: impl IntoIterator<Item = Delivery>) {
        let mut workers = ShardSet::EMPTY;
        for Delivery { worker, mail, .. } in deliveries {
            self.mailboxes[worker].leave(mail);
            workers |= ShardSet::only(worker);
        }
        workers.iter().for_each(|worker| self.mailboxes[worker].ring());
    }

    /// As [`post`](Self::post), and waits for the result. A worker's thread would wait for ever.
    pub fn run<T: Send + 'static>(
        &self,
        shards: ShardSet,
        job: impl FnOnce(&mut Context) -> T + Send + 'static,
    ) -> T {
        let (answer, result) = mpsc::channel();
        self.post(shards, move |ctx| _ = answer.send(job(ctx)));
        result.recv().expect("workers run every job")
    }
}
