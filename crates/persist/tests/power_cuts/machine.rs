//! A whole server on a simulated disk, whose workers the test's thread ticks.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::bounded;
use slotwise_config::Settings;
use slotwise_dispatch::{ConnectionKey, Shards, Worker};
use slotwise_engine::testing::Inert;
use slotwise_engine::{CommandTable, FAMILIES, Server, SharedState};
use slotwise_persist::aof;
use slotwise_persist::testing::SimulatedDisk;

const SHARDS: usize = 3;
/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(20);
/// The reply to the command that follows each request, and so is answered last.
const END: &str = "$3\r\nend\r\n";

pub(crate) struct Machine {
    shards: Arc<Shards>,
    /// Whether the workers' thread writes small groups itself, as a host does.
    pub(crate) is_host: bool,
    workers: Vec<Worker>,
    clients: Vec<ConnectionKey>,
    deadline: Instant,
}

impl Machine {
    /// Returns once the data is loaded. `directives` are names and values in turn.
    pub(crate) fn boot(
        disk: &SimulatedDisk,
        directives: &[&str],
        clients: usize,
    ) -> anyhow::Result<Self> {
        let mut settings = Settings::default();
        settings.shards = SHARDS;
        for pair in [&["save", "", "appendonly", "yes"], directives].concat().chunks(2) {
            settings.set(pair[0], pair[1]).unwrap();
        }
        let commands = CommandTable::new(
            FAMILIES
                .iter()
                .chain(slotwise_commands::FAMILIES)
                .copied()
                .chain(slotwise_persist::FAMILIES),
        );
        let shards = Shards::new(
            Server::new(commands, SharedState::loading(settings), Box::new(Inert)),
            Some(aof::sink()),
        );
        let mut workers: Vec<_> =
            (0..SHARDS).map(|shard| Worker::new(Arc::clone(&shards), shard, 0)).collect();
        let connect = |client: usize| {
            workers[client % SHARDS].connect(
                client as u64,
                Default::default(),
                Waker::noop().clone(),
            )
        };
        let clients = (0..clients).map(connect).collect();
        let deadline = Instant::now() + TIMEOUT;
        let mut machine =
            Self { shards: Arc::clone(&shards), is_host: false, workers, clients, deadline };
        let (report, loaded) = bounded(1);
        let on_loaded = move |outcome| _ = report.send(outcome);
        slotwise_persist::start(&shards, Arc::new(disk.clone()), |_| (), on_loaded)?;
        loop {
            let outcome = loaded.try_recv();
            machine.tick();
            if let Ok(outcome) = outcome {
                return outcome.map(|()| machine);
            }
        }
    }

    pub(crate) fn tick(&mut self) {
        assert!(Instant::now() < self.deadline, "the server is stuck");
        for worker in &mut self.workers {
            let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
            if !self.is_host {
                worker.tick(micros);
            } else if let (_, Some(unwritten)) = aof::hold_back(|| worker.tick(micros)) {
                unwritten.write(&self.shards);
            }
        }
        std::thread::sleep(Duration::from_micros(20));
    }

    /// Sends inline commands, one a line.
    pub(crate) fn send(&mut self, client: usize, commands: &str) {
        let bytes = format!("{commands}\nECHO end\n");
        self.workers[client % SHARDS].receive(self.clients[client], bytes.as_bytes());
    }

    /// The replies to what was sent, with spaces for line ends, once they have all come.
    pub(crate) fn replies(&mut self, client: usize) -> Option<String> {
        let (worker, key) = (&mut self.workers[client % SHARDS], self.clients[client]);
        let output = String::from_utf8_lossy(worker.output(key));
        let replies = output.strip_suffix(END)?.trim_end().replace("\r\n", " ");
        worker.sent(key, worker.output(key).len());
        Some(replies)
    }

    pub(crate) fn wait(&mut self, client: usize) -> String {
        loop {
            self.tick();
            if let Some(replies) = self.replies(client) {
                return replies;
            }
        }
    }

    pub(crate) fn ask(&mut self, client: usize, commands: &str) -> String {
        self.send(client, commands);
        self.wait(client)
    }

    /// Repeats a question until the answer has `part` in it.
    pub(crate) fn ask_until(&mut self, client: usize, commands: &str, part: &str) {
        while !self.ask(client, commands).contains(part) {}
    }
}
