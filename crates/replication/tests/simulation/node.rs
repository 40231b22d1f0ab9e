//! One run of a server, from its start to its crash. The test's thread ticks its workers.

use std::sync::Arc;
use std::task::Waker;
use std::time::SystemTime;

use crossbeam_channel::{Receiver, bounded, unbounded};
use fastrand::Rng;
use slotwise_config::Settings;
use slotwise_dispatch::{ConnectionKey, Shards, Worker};
use slotwise_engine::testing::Inert;
use slotwise_engine::{CommandTable, Endpoints, FAMILIES, Server, SharedState};
use slotwise_persist::aof;
use slotwise_persist::testing::SimulatedDisk;

use crate::network::{Dial, Dialer, Pipe};

/// The reply to the command that follows each request, and so is answered last.
const END: &str = "$3\r\nend\r\n";

#[derive(Clone, Copy)]
pub(crate) struct Client {
    worker: usize,
    key: ConnectionKey,
}

/// A replica's connection, at its primary.
pub(crate) struct Link {
    pub(crate) replica: usize,
    pub(crate) pipe: Arc<Pipe>,
    client: Client,
}

pub(crate) struct Node {
    workers: Vec<Worker>,
    shards: Arc<Shards>,
    pub(crate) disk: SimulatedDisk,
    pub(crate) loaded: Receiver<anyhow::Result<()>>,
    pub(crate) dials: Receiver<Dial>,
    pub(crate) links: Vec<Link>,
}

impl Node {
    pub(crate) fn boot(disk: SimulatedDisk, settings: Settings) -> Self {
        let count = settings.shards;
        let families = FAMILIES
            .iter()
            .chain(slotwise_commands::FAMILIES)
            .copied()
            .chain(slotwise_persist::FAMILIES);
        let commands = CommandTable::new(families.chain(slotwise_replication::FAMILIES));
        let server = Server::new(commands, SharedState::loading(settings), Box::new(Inert));
        let shards = Shards::new(server, Some(slotwise_replication::sink(aof::sink())));
        // Dials are unbounded, because a link's thread must not wait for a test that has ended.
        let ((dialer, dials), (report, loaded)) = (unbounded(), bounded(1));
        slotwise_replication::start(&shards, Box::new(Dialer(dialer))).unwrap();
        let on_loaded = move |outcome| _ = report.send(outcome);
        slotwise_persist::start(&shards, Arc::new(disk.clone()), |_| (), on_loaded).unwrap();
        let workers = (0..count).map(|shard| Worker::new(Arc::clone(&shards), shard, 0));
        let workers = workers.collect();
        Self { workers, shards, disk, loaded, dials, links: Vec::new() }
    }

    pub(crate) fn connect(&mut self) -> Client {
        let id = self.shards.server().clients.new_id();
        let worker = id as usize % self.workers.len();
        let key = self.workers[worker].connect(id, Endpoints::default(), Waker::noop().clone());
        Client { worker, key }
    }

    pub(crate) fn accept(&mut self, replica: usize, pipe: Arc<Pipe>) {
        let client = self.connect();
        self.links.push(Link { replica, pipe, client });
    }

    /// Ticks some of the workers, and carries some of the links' bytes.
    pub(crate) fn tick(&mut self, rng: &mut Rng) {
        for worker in self.workers.iter_mut().filter(|_| rng.u8(..4) > 0) {
            worker.tick(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64);
        }
        self.links.retain(|Link { pipe, client: Client { worker, key }, .. }| {
            let (worker, mut bytes) = (&mut self.workers[*worker], pipe.bytes.lock());
            bytes.is_closed |= worker.is_over(*key);
            if bytes.is_closed {
                worker.disconnect(*key);
                return false;
            }
            if !bytes.to_primary.is_empty() {
                worker.receive(*key, &std::mem::take(&mut bytes.to_primary));
            }
            let output = worker.output(*key);
            let len = output.len().min(rng.usize(..=output.len() + 20));
            if len > 0 {
                bytes.to_replica.extend(&output[..len]);
                worker.sent(*key, len);
                pipe.arrival.notify_one();
            }
            true
        });
    }

    /// Sends inline commands, one a line.
    pub(crate) fn send(&mut self, client: Client, commands: &str) {
        let bytes = format!("{commands}\nECHO end\n");
        self.workers[client.worker].receive(client.key, bytes.as_bytes());
    }

    /// The replies to what was sent, with spaces for line ends, once they have all come.
    pub(crate) fn replies(&mut self, Client { worker, key }: Client) -> Option<String> {
        let worker = &mut self.workers[worker];
        let output = String::from_utf8_lossy(worker.output(key));
        let replies = output.strip_suffix(END)?.trim_end().replace("\r\n", " ");
        worker.sent(key, worker.output(key).len());
        Some(replies)
    }

    /// Threads cannot be killed, so a crashed server runs on, alone, until its threads have let go
    /// of it. Returns whether the threads have let go.
    pub(crate) fn wind_down(&mut self) -> bool {
        self.links.iter().for_each(Link::cut);
        self.dials.try_iter().for_each(|(_, pipe)| pipe.bytes.lock().is_closed = true);
        if self.shards.server().settings().replicaof.is_some() {
            self.shards.post_global(|ctx| {
                if !ctx.status().is_loading {
                    ctx.change_primary(None);
                }
            });
        }
        self.tick(&mut Rng::new());
        // Each worker has two references.
        Arc::strong_count(&self.shards) == 1 + 2 * self.workers.len()
    }
}

impl Link {
    pub(crate) fn cut(&self) {
        self.pipe.bytes.lock().is_closed = true;
    }
}
