//! A server whose every step the test chooses.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use fastrand::Rng;
use slotwise_buffers::Rope;
use slotwise_config::Settings;
use slotwise_dispatch::{ConnectionKey, Delivery, NextTick, Shards, Sink, Worker};
use slotwise_engine::{
    CommandTable, FAMILIES, Family, Heap, Info, Marker, Platform, Server, SharedState,
};
use slotwise_resp::Parser;

use crate::scripts::{self, Signals};

/// More rounds than any finite work here needs, so reaching it means a livelock.
const MAX_ROUNDS: usize = 10_000;
/// Enough rounds for a few commands, while a script keeps the workers from coming to rest.
const FEW_ROUNDS: usize = 40;

/// Numbers of shards over which keys of one letter are spread. With 3 or 5, most share one shard.
pub(crate) fn shard_count(rng: &mut Rng) -> usize {
    [2, 4, 4, 7][rng.usize(..4)]
}

/// A process whose memory is whatever the test says.
struct Process(Arc<AtomicUsize>);

impl Heap for Process {
    fn data(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Platform for Process {
    fn dispose(&self, _: Box<dyn Send>) {}
    fn report(&self, _: &mut Info) {}
    fn reconfigure(&self, _: &Settings) {}

    fn heap(&self) -> &dyn Heap {
        self
    }
}

/// What the effect log has released.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: Vec<LogEntry>,
    /// The mail of each entry that has not been delivered, if the sink holds mail back.
    held_mail: Option<VecDeque<Vec<Delivery>>>,
}

pub(crate) struct LogEntry {
    writes: Range<usize>,
    /// The tickets of its `Sync` markers.
    pub(crate) tickets: Vec<u64>,
}

impl Log {
    /// The words of each command in an entry.
    pub(crate) fn commands(&self, entry: &LogEntry) -> Vec<Vec<String>> {
        let (mut rest, mut args) = (&self.bytes[entry.writes.clone()], Vec::new());
        let next = || {
            rest = &rest[Parser::default().parse(rest, usize::MAX, &mut args).unwrap()?.len..];
            Some(args.iter().map(|arg| String::from_utf8_lossy(arg).into_owned()).collect())
        };
        std::iter::from_fn(next).collect()
    }
}

fn sink(log: Arc<Mutex<Log>>) -> Sink {
    let mut selected = None;
    Box::new(move |shards, entry| {
        let log = &mut *log.lock().unwrap();
        let start = log.bytes.len();
        let mut writes = Rope::default();
        entry.append_writes(&mut writes, &mut selected);
        log.bytes.extend_from_slice(&writes.into_buffer());
        let tickets = entry.markers.iter().filter_map(|marker| match marker {
            Marker::Sync { ticket } => Some(*ticket),
            _ => None,
        });
        log.entries.push(LogEntry { writes: start..log.bytes.len(), tickets: tickets.collect() });
        match &mut log.held_mail {
            Some(held) => held.push_back(entry.mail),
            None => shards.deliver(entry.mail),
        }
    })
}

pub(crate) struct World {
    pub(crate) shards: Arc<Shards>,
    workers: Vec<Worker>,
    /// The time by which each worker has asked for a tick.
    due: Vec<u64>,
    clients: Vec<(usize, ConnectionKey)>,
    travelling: Vec<usize>,
    /// Everything that each client has received.
    pub(crate) outputs: Vec<Vec<u8>>,
    pub(crate) log: Arc<Mutex<Log>>,
    pub(crate) used_memory: Arc<AtomicUsize>,
    pub(crate) millis: u64,
    /// The microseconds past `millis`.
    pub(crate) micros: u64,
}

impl World {
    /// Client `n` has the id `n`, and its connection on the worker that `place` picks.
    pub(crate) fn new(
        shards: usize,
        clients: usize,
        logs_writes: bool,
        place: impl FnMut() -> usize,
    ) -> Self {
        Self::with_families(&[], shards, clients, logs_writes, place)
    }

    /// As [`new`](Self::new), with more commands.
    pub(crate) fn with_families(
        more: &[&'static Family],
        shards: usize,
        clients: usize,
        logs_writes: bool,
        mut place: impl FnMut() -> usize,
    ) -> Self {
        let mut settings = Settings::default();
        (settings.shards, settings.appendonly) = (shards, logs_writes);
        settings.set("databases", "2").unwrap();
        let families = [FAMILIES, slotwise_commands::FAMILIES, &[&scripts::FAMILY], more];
        let commands = CommandTable::new(families.concat());
        let (log, used_memory) = (Arc::default(), Arc::default());
        let process = Box::new(Process(Arc::clone(&used_memory)));
        let server = Server::new(commands, SharedState::new(settings), process);
        let shards = Shards::new(server, Some(sink(Arc::clone(&log))));
        let workers: Vec<_> = (0..shards.server().shard_count())
            .map(|shard| Worker::new(Arc::clone(&shards), shard, 0))
            .collect();
        let mut world = Self {
            shards,
            due: vec![0; workers.len()],
            workers,
            clients: Vec::new(),
            travelling: Vec::new(),
            outputs: vec![Vec::new(); clients],
            log,
            used_memory,
            millis: 1_000_000,
            micros: 0,
        };
        (0..clients).for_each(|_| world.connect(place()));
        world
    }

    fn connect(&mut self, worker: usize) {
        let id = self.clients.len() as u64;
        let key = self.workers[worker].connect(id, Default::default(), Waker::noop().clone());
        self.clients.push((worker, key));
    }

    /// Gives each client a new connection, and forgets all data, output and log. That is much
    /// cheaper than a new world.
    pub(crate) fn start_over(&mut self) {
        let clients = std::mem::take(&mut self.clients);
        for &(worker, key) in &clients {
            self.workers[worker].disconnect(key);
            self.due[worker] = 0;
        }
        self.settle();
        clients.into_iter().for_each(|(worker, _)| self.connect(worker));
        let reset = "CLIENT UNPAUSE\nCONFIG SET notify-keyspace-events ''\nFLUSHALL";
        assert_eq!(self.ask(0, reset), "+OK\r\n".repeat(3));
        self.outputs.iter_mut().for_each(Vec::clear);
        *self.log.lock().unwrap() = Log::default();
    }

    /// A key that lives on `shard`, and ends with `name`.
    pub(crate) fn key_on(&self, shard: usize, name: &str) -> String {
        let mut keys = (0..).map(|tag| format!("{{{tag}}}{name}"));
        keys.find(|key| self.shards.server().shard_of(key.as_bytes()) == shard).unwrap()
    }

    pub(crate) fn spare_wake_ups(&mut self, worker: usize, spares: bool) {
        self.workers[worker].spare_wake_ups(spares);
        self.workers[worker].delegate(spares);
    }

    pub(crate) fn is_over(&mut self, client: usize) -> bool {
        let (worker, key) = self.place_of(client);
        self.workers[worker].is_over(key)
    }

    pub(crate) fn set_used_memory(&self, bytes: usize) {
        self.used_memory.store(bytes, Relaxed);
    }

    /// Lets the scripts go on that wait `until` this signal.
    pub(crate) fn signal(&self, name: &'static str) {
        self.shards.server().state::<Signals>().give(name);
    }

    /// Has the sink deliver each entry's mail as a later step of its own, as one that syncs a file does.
    pub(crate) fn hold_mail_back(&self) {
        self.log.lock().unwrap().held_mail.get_or_insert_default();
    }

    /// Delivers the oldest mail that is held back, if there is any and `is_time` says so.
    fn deliver_if(&self, is_time: impl FnOnce() -> bool) -> bool {
        let log = &mut *self.log.lock().unwrap();
        let mail = log.held_mail.as_mut().and_then(|held| held.pop_front_if(|_| is_time()));
        mail.map(|mail| self.shards.deliver(mail)).is_some()
    }

    /// Sends a connection to another worker, if it can move. It is on its way until that worker's next tick.
    pub(crate) fn try_move(&mut self, client: usize, to: usize) {
        let (from, key) = self.clients[client];
        if !self.travelling.contains(&client) && self.workers[from].can_move(key) {
            self.workers[from].hand_over(key, to, Box::new(client));
            self.clients[client].0 = to;
            self.travelling.push(client);
        }
    }

    /// The worker and key of a connection. A socket is not read before it has arrived.
    fn place_of(&mut self, client: usize) -> (usize, ConnectionKey) {
        if self.travelling.contains(&client) {
            self.tick(self.clients[client].0);
        }
        self.clients[client]
    }

    pub(crate) fn send(&mut self, client: usize, bytes: &[u8]) {
        let (worker, key) = self.place_of(client);
        self.workers[worker].receive(key, bytes);
        self.due[worker] = 0;
    }

    pub(crate) fn send_line(&mut self, client: usize, command: &str) {
        self.send(client, format!("{command}\n").as_bytes());
    }

    pub(crate) fn hang_up(&mut self, client: usize) {
        let (worker, key) = self.place_of(client);
        self.workers[worker].end_input(key);
        self.due[worker] = 0;
    }

    /// Everything that a client has received.
    pub(crate) fn output(&self, client: usize) -> String {
        String::from_utf8_lossy(&self.outputs[client]).into_owned()
    }

    pub(crate) fn tick_any(&mut self, rng: &mut Rng) {
        self.tick_one_of(&Vec::from_iter(0..self.workers.len()), rng);
    }

    /// A worker that is listed more often is faster. The sink may get a turn first.
    pub(crate) fn tick_one_of(&mut self, workers: &[usize], rng: &mut Rng) {
        while self.deliver_if(|| rng.bool()) {}
        self.tick(workers[rng.usize(..workers.len())]);
    }

    /// Ticks one worker and sends its replies.
    pub(crate) fn tick(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        self.due[index] = match worker.tick(self.millis * 1000 + self.micros) {
            NextTick::Soon => 0,
            NextTick::At(millis) => millis,
        };
        while let Some((key, luggage)) = worker.take_arrival() {
            let client = *luggage.downcast::<usize>().unwrap();
            self.clients[client] = (index, key);
            self.travelling.retain(|&other| other != client);
        }
        for (client, output) in self.outputs.iter_mut().enumerate().take(self.clients.len()) {
            let (home, key) = self.clients[client];
            if home != index || self.travelling.contains(&client) {
                continue;
            }
            output.extend_from_slice(worker.output(key));
            worker.sent(key, worker.output(key).len());
        }
    }

    /// Ticks a worker only if it has asked for that, or has input or mail. So a missed wake-up
    /// shows as a missing reply. False if there was nothing to do.
    pub(crate) fn round(&mut self) -> bool {
        while self.deliver_if(|| true) {}
        let mut has_ticked = false;
        for index in 0..self.workers.len() {
            if self.due[index] <= self.millis || self.workers[index].has_mail(Waker::noop()) {
                self.tick(index);
                has_ticked = true;
            }
        }
        has_ticked
    }

    /// Runs until nothing is left to do.
    pub(crate) fn settle(&mut self) {
        assert!((0..MAX_ROUNDS).any(|_| !self.round()), "the workers never come to rest");
    }

    /// Lets everything happen that does not wait for a script to get its signal.
    pub(crate) fn run_beside_scripts(&mut self) {
        self.runs_until(|_| false);
    }

    /// Whether the `condition` comes to hold before any script gets its signal.
    pub(crate) fn runs_until(&mut self, condition: impl Fn(&Self) -> bool) -> bool {
        for _ in 0..FEW_ROUNDS {
            if condition(self) || !self.round() {
                break;
            }
        }
        condition(self)
    }

    /// Sends a command, lets everything settle, and gives what the client got meanwhile.
    pub(crate) fn ask(&mut self, client: usize, command: &str) -> String {
        let before = self.outputs[client].len();
        self.send_line(client, command);
        self.settle();
        String::from_utf8_lossy(&self.outputs[client][before..]).into_owned()
    }
}
