//! One shard's thread: a [`Worker`], and clients that each send a batch when the last is answered.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};
use std::{io, process};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use slotwise_bench::load::Fill;
use slotwise_bench::template::Template;
use slotwise_bench::wire::{self, Awaited, PATIENCE};
use slotwise_bench::workloads::Workload;
use slotwise_dispatch::{ConnectionKey, NextTick, Worker};

use crate::requests::Requests;
use crate::server::Server;

/// For each thread. Their pipelines hold twice what a tick plans, so there are always runs to plan
/// while others are in flight.
const CONNECTIONS: usize = 128;
/// The operations that are made in advance, for all threads together.
const OPERATIONS: u64 = 1 << 20;
const FILL_PIPELINE: usize = 32;

pub(crate) struct ShardThread {
    thread: Thread,
    deadlines: Sender<Instant>,
    operation_counts: Receiver<u64>,
}

impl ShardThread {
    /// The first [`wait`](Self::wait) is for the thread to be ready. A failure ends the process.
    pub(crate) fn start(
        server: Arc<Server>,
        shard: usize,
        workload: &'static Workload,
    ) -> io::Result<Self> {
        let (deadlines, next_deadline) = bounded(1);
        let (report, operation_counts) = bounded(1);
        let handle = thread::Builder::new().name(format!("shard-{shard}")).spawn(move || {
            slotwise_heap::count_as_shard(shard);
            if let Err(error) = serve(server, shard, workload, &next_deadline, &report) {
                eprintln!("shard {shard}: {error:#}");
                process::exit(1);
            }
        })?;
        Ok(Self { thread: handle.thread().clone(), deadlines, operation_counts })
    }

    pub(crate) fn begin_round(&self, deadline: Instant) {
        self.deadlines.send(deadline).expect("the thread never ends");
        self.thread.unpark();
    }

    /// Returns the operations of this thread's clients in the round.
    pub(crate) fn wait(&self) -> u64 {
        self.operation_counts.recv().expect("the thread never ends")
    }
}

fn serve(
    server: Arc<Server>,
    shard: usize,
    workload: &Workload,
    deadlines: &Receiver<Instant>,
    report: &Sender<u64>,
) -> Result<()> {
    let threads = server.shards.server().shard_count() as u64;
    let mut driver = Driver::new(server, shard, workload.evicts());
    let digest = workload.script.map(|script| driver.load_script(script)).transpose()?;
    let template = Template::new(workload.operation, &digest.unwrap_or_default());
    let mut requests = Requests::new(&template, OPERATIONS / threads, workload.pipeline)?;
    if shard == 0 {
        for &Fill(operation, count) in workload.data {
            let mut data = Requests::new(&Template::new(operation, ""), count, FILL_PIPELINE)?;
            driver.run(&mut data, |data| !data.is_at_end())?;
        }
    }
    report.send(0)?;
    loop {
        // Between its own rounds, the thread still serves its shard for the other threads.
        let next = driver.tick();
        match deadlines.try_recv() {
            Ok(deadline) => {
                report.send(driver.run(&mut requests, |_| Instant::now() < deadline)?)?;
            }
            Err(_) => driver.sleep_until(next),
        }
    }
}

struct Client {
    key: ConnectionKey,
    awaited: Awaited,
}

/// A worker, with what the executor and the clients would do around it.
struct Driver {
    server: Arc<Server>,
    worker: Worker,
    clients: Vec<Client>,
    waker: Waker,
}

impl Driver {
    fn new(server: Arc<Server>, shard: usize, allows_misses: bool) -> Self {
        let mut worker = Worker::new(Arc::clone(&server.shards), shard, fastrand::u64(..));
        // The worker must know the time before its first connection.
        worker.tick(unix_time().as_micros() as u64);
        // Output appears only during a tick, and every tick is followed by a look at all clients.
        let connect = |id| Client {
            key: worker.connect(id as u64 + 1, Default::default(), Waker::noop().clone()),
            awaited: Awaited { values: 0, allows_misses },
        };
        let clients = (shard * CONNECTIONS..(shard + 1) * CONNECTIONS).map(connect).collect();
        Self { server, worker, clients, waker: Arc::new(Unpark(thread::current())).into() }
    }

    /// Returns the script's digest.
    fn load_script(&mut self, script: &str) -> Result<String> {
        let (key, started) = (self.clients[0].key, Instant::now());
        self.worker.receive(key, wire::encode(&["SCRIPT", "LOAD", script]).as_bytes());
        let mut next = NextTick::Soon;
        while self.worker.output(key).is_empty() {
            ensure!(started.elapsed() < PATIENCE, "SCRIPT LOAD got no reply");
            self.sleep_until(next);
            next = self.tick();
        }
        let reply = String::from_utf8_lossy(self.worker.output(key)).into_owned();
        self.worker.sent(key, self.worker.output(key).len());
        let digest = reply.strip_prefix("$40\r\n");
        Ok(digest.with_context(|| format!("SCRIPT LOAD got {reply}"))?.trim_end().to_owned())
    }

    /// Sends batches while `go_on` holds, awaits every reply, and returns the number of operations.
    fn run(&mut self, requests: &mut Requests, go_on: impl Fn(&Requests) -> bool) -> Result<u64> {
        let (mut operations, mut next) = (0, NextTick::Soon);
        let (mut is_sending, mut last_reply) = (true, Instant::now());
        loop {
            let (mut has_replies, mut is_awaiting) = (false, false);
            for Client { key, awaited } in &mut self.clients {
                if let output @ [_, ..] = self.worker.output(*key) {
                    let checked = awaited.consume(output)?;
                    self.worker.sent(*key, checked);
                    has_replies = true;
                }
                is_sending = is_sending && (awaited.values > 0 || go_on(requests));
                if is_sending && awaited.values == 0 {
                    let batch = requests.next_batch();
                    self.worker.receive(*key, batch.bytes);
                    awaited.values = batch.commands;
                    operations += batch.operations as u64;
                    next = NextTick::Soon;
                }
                is_awaiting |= awaited.values > 0;
            }
            if !is_awaiting {
                return Ok(operations);
            } else if has_replies {
                last_reply = Instant::now();
            } else {
                ensure!(last_reply.elapsed() < PATIENCE, "the server stopped replying");
            }
            self.sleep_until(next);
            next = self.tick();
        }
    }

    fn tick(&mut self) -> NextTick {
        slotwise_heap::release_pages_if_asked();
        let next = self.worker.tick(unix_time().as_micros() as u64);
        self.server.stand_in_for_appender();
        next
    }

    /// Returns early if mail comes, or a round begins.
    fn sleep_until(&self, next: NextTick) {
        if let NextTick::At(millis) = next
            && !self.worker.has_mail(&self.waker)
        {
            thread::park_timeout(Duration::from_millis(millis).saturating_sub(unix_time()));
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
