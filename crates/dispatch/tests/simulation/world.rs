//! A cluster whose every step the test chooses.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use fastrand::Rng;
use slotwise_config::Settings;
use slotwise_dispatch::{ConnectionKey, NextTick, Shards, Sink, Worker};
use slotwise_engine::testing::Inert;
use slotwise_engine::{
    Acl, Args, Command, CommandTable, Context, FAMILIES, Family, Flags, KeyFlags, KeySpec, Outcome,
    Server, SharedState,
};
use slotwise_resp::Reply;

/// More rounds than any finite work here needs, so reaching it means a livelock.
const MAX_ROUNDS: usize = 10_000;

/// Stands in for a long script: `SLOWMOVE from to` is an RPOPLPUSH that pauses with its shards held.
static SLOW: Family = Family::new(
    "test",
    Acl::empty(),
    &[Command::new("slowmove", 3, Flags::SCRIPT, slow_move).keys(&[KeySpec::range(
        1,
        1,
        1,
        KeyFlags::RW,
    )])],
);

fn slow_move(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    ctx.pause();
    ctx.call(
        ctx.server().commands().get(b"rpoplpush").unwrap(),
        &[b"RPOPLPUSH", args[1], args[2]],
        reply,
    );
    ctx.pause();
    Ok(())
}

pub(crate) struct World {
    pub(crate) shards: Arc<Shards>,
    workers: Vec<Worker>,
    clients: Vec<(usize, ConnectionKey)>,
    /// Everything that each client has received.
    pub(crate) outputs: Vec<Vec<u8>>,
    pub(crate) log: Arc<Mutex<Vec<u8>>>,
    pub(crate) millis: u64,
}

impl World {
    /// Client `n` has the id `n`, and its connection on the worker that `place` picks.
    pub(crate) fn new(
        shards: usize,
        clients: usize,
        logs_writes: bool,
        mut place: impl FnMut() -> usize,
    ) -> Self {
        let mut settings = Settings::default();
        (settings.shards, settings.appendonly) = (shards, logs_writes);
        settings.set("databases", "2").unwrap();
        let commands = CommandTable::new(
            FAMILIES.iter().chain(slotwise_commands::FAMILIES).copied().chain([&SLOW]),
        );
        let log = Arc::new(Mutex::new(Vec::new()));
        let written = Arc::clone(&log);
        let mut selected = None;
        let sink: Sink = Box::new(move |shards, entry| {
            entry.append_writes(&mut written.lock().unwrap(), &mut selected);
            shards.deliver(entry.mail);
        });
        let shards = Shards::new(
            Server::new(commands, SharedState::new(settings), Box::new(Inert)),
            Some(sink),
        );
        let mut workers: Vec<_> = (0..shards.server().shard_count())
            .map(|shard| Worker::new(Arc::clone(&shards), shard, 0))
            .collect();
        let connect = |id| {
            let worker = place();
            (worker, workers[worker].connect(id as u64, Default::default(), Waker::noop().clone()))
        };
        let connections = (0..clients).map(connect).collect();
        Self {
            shards,
            workers,
            clients: connections,
            outputs: vec![Vec::new(); clients],
            log,
            millis: 1_000_000,
        }
    }

    pub(crate) fn send(&mut self, client: usize, bytes: &[u8]) {
        let (worker, key) = self.clients[client];
        self.workers[worker].receive(key, bytes);
    }

    pub(crate) fn hang_up(&mut self, client: usize) {
        let (worker, key) = self.clients[client];
        self.workers[worker].end_input(key);
    }

    pub(crate) fn tick_any(&mut self, rng: &mut Rng) {
        self.tick(rng.usize(..self.workers.len()));
    }

    /// Ticks one worker and sends its replies. True if it wants another tick at once.
    pub(crate) fn tick(&mut self, index: usize) -> bool {
        let worker = &mut self.workers[index];
        let next = worker.tick(self.millis * 1000);
        for (&(_, key), output) in
            self.clients.iter().zip(&mut self.outputs).filter(|((home, _), _)| *home == index)
        {
            output.extend_from_slice(worker.output(key));
            worker.sent(key, worker.output(key).len());
        }
        next == NextTick::Soon
    }

    /// Runs until nothing is left to do. After one tick each, a worker is ticked only if it asked
    /// to be or has mail, so a missed wake-up shows as a missing reply.
    pub(crate) fn settle(&mut self) {
        let mut asked = vec![true; self.workers.len()];
        for _ in 0..MAX_ROUNDS {
            let mut is_quiet = true;
            for (index, asked) in asked.iter_mut().enumerate() {
                if *asked || self.workers[index].has_mail(Waker::noop()) {
                    *asked = self.tick(index);
                    is_quiet = false;
                }
            }
            if is_quiet {
                return;
            }
        }
        panic!("the workers never come to rest");
    }

    /// Sends a command, lets everything settle, and gives what the client got meanwhile.
    pub(crate) fn ask(&mut self, client: usize, command: &str) -> String {
        let before = self.outputs[client].len();
        self.send(client, format!("{command}\n").as_bytes());
        self.settle();
        String::from_utf8_lossy(&self.outputs[client][before..]).into_owned()
    }
}
