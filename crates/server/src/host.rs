//! The process, as the engine sees it.

use std::sync::mpsc;
use std::time::Instant;

use slotwise_engine::{Exchange, Host, Info, Interruption, Settings};

use crate::logging::LevelSwitch;
use crate::{VERSION, allocator};

pub(crate) struct Process {
    started: Instant,
    run_id: String,
    log: LevelSwitch,
    garbage: mpsc::Sender<Box<dyn Send>>,
}

impl Process {
    pub(crate) fn start(log: LevelSwitch) -> std::io::Result<Self> {
        let (garbage, pile) = mpsc::channel();
        std::thread::Builder::new()
            .name("reaper".into())
            .spawn(|| pile.into_iter().for_each(drop))?;
        let run_id = (0..40).map(|_| fastrand::digit(16)).collect();
        Ok(Self {
            started: Instant::now(),
            run_id,
            log,
            garbage,
        })
    }
}

impl Host for Process {
    fn dispose(&self, garbage: Box<dyn Send>) {
        // Should the reaper be gone, the value comes back in the error and is dropped here.
        _ = self.garbage.send(garbage);
    }

    fn report(&self, info: &mut Info) {
        let uptime = self.started.elapsed().as_secs();
        info.field("Server", "slotwise_version", VERSION);
        info.field(
            "Server",
            "os",
            format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        );
        info.field("Server", "arch_bits", usize::BITS);
        info.field("Server", "process_id", std::process::id());
        info.field("Server", "run_id", &self.run_id);
        info.field("Server", "uptime_in_seconds", uptime);
        info.field("Server", "uptime_in_days", uptime / (24 * 60 * 60));
        info.bytes("Memory", "used_memory", allocator::bytes_in_use());
        if let Some(memory) = memory_stats::memory_stats() {
            info.bytes("Memory", "used_memory_rss", memory.physical_mem);
        }
        info.field("Memory", "mem_allocator", "mimalloc");
    }

    fn exchange(&self, exchange: Exchange, replies: &mut Vec<Vec<u8>>) -> Result<(), Interruption> {
        crate::exchange::run(&exchange, replies)
    }

    fn reconfigure(&self, settings: &Settings) {
        self.log.set(settings.loglevel);
    }
}
