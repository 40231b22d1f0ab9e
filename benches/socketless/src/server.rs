//! What the shard threads share: the engine as the real server sets it up, less files and sockets.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use crossbeam_channel::{Receiver, unbounded};
use parking_lot::Mutex;
use slotwise_config::Settings;
use slotwise_dispatch::{Entry, Shards, Sink};
use slotwise_engine::{CommandTable, Heap, Info, Platform, SharedState};
use slotwise_heap::LazyFree;
use slotwise_replication::Tcp;

pub(crate) struct Server {
    pub(crate) shards: Arc<Shards>,
    /// The entries that the real server would send to the thread that writes the AOF.
    for_appender: Receiver<Entry>,
    /// Held while entries are taken and delivered, to keep their order.
    appender: Mutex<()>,
}

impl Server {
    /// `arguments` are pairs of `--name` and a value.
    pub(crate) fn start(shards: usize, arguments: &[&str]) -> Result<Self> {
        let mut settings = Settings::default();
        settings.shards = shards;
        for [name, value] in arguments.as_chunks().0 {
            let outcome = settings.set(name.trim_start_matches("--"), value);
            outcome.map_err(|error| anyhow!("{name}: {error:?}"))?;
        }
        let commands = CommandTable::new(
            slotwise_engine::FAMILIES
                .iter()
                .chain(slotwise_commands::FAMILIES)
                .copied()
                .chain([&slotwise_script::FAMILY])
                .chain(slotwise_persist::FAMILIES)
                .chain(slotwise_replication::FAMILIES),
        );
        let clock = quanta::Clock::new();
        let platform = Process { origin: clock.raw(), clock, lazy_free: LazyFree::start()? };
        slotwise_heap::suit_limit(&settings);

        let (to_appender, for_appender) = unbounded();
        let aof_sink: Sink = if settings.appendonly {
            Box::new(move |_, entry| _ = to_appender.send(entry))
        } else {
            Box::new(|shards, entry| shards.deliver(entry.mail))
        };
        let shards = Shards::new(
            slotwise_engine::Server::new(commands, SharedState::new(settings), Box::new(platform)),
            Some(slotwise_replication::sink(aof_sink)),
        );
        let network = Tcp { encrypt: |_, _, _| bail!("this program has no TLS") };
        slotwise_replication::start(&shards, Box::new(network))?;
        Ok(Self { shards, for_appender, appender: Mutex::new(()) })
    }

    /// Lets the replies of the logged writes go, and writes no file. The shard threads do this in
    /// place of the AOF's own thread, which would have a core to itself only beside one of them.
    pub(crate) fn stand_in_for_appender(&self) {
        if !self.for_appender.is_empty() {
            let _turn = self.appender.lock();
            self.shards.deliver(self.for_appender.try_iter().flat_map(|entry| entry.mail));
        }
    }
}

/// The real server's heap and clock, which are all that the workloads need of a platform.
struct Process {
    clock: quanta::Clock,
    origin: u64,
    lazy_free: LazyFree,
}

impl Platform for Process {
    fn dispose(&self, garbage: Box<dyn Send>) {
        self.lazy_free.dispose(garbage);
    }

    fn heap(&self) -> &dyn Heap {
        &self.lazy_free
    }

    fn report(&self, _: &mut Info) {}

    fn nanos(&self) -> u64 {
        self.clock.delta_as_nanos(self.origin, self.clock.raw())
    }

    fn reconfigure(&self, _: &Settings) {}
}
