//! The process, as the engine sees it.

use std::time::Instant;

use slotwise_engine::{Exchange, Heap, Host, Info, Interruption, Settings};

use crate::VERSION;
use crate::logging::LevelSwitch;
use crate::reaper::Reaper;

pub(crate) struct Process {
    started: Instant,
    run_id: String,
    log: LevelSwitch,
    reaper: Reaper,
}

impl Process {
    pub(crate) fn start(log: LevelSwitch) -> std::io::Result<Self> {
        let run_id = (0..40).map(|_| fastrand::digit(16)).collect();
        Ok(Self {
            started: Instant::now(),
            run_id,
            log,
            reaper: Reaper::start()?,
        })
    }
}

impl Host for Process {
    fn dispose(&self, garbage: Box<dyn Send>) {
        self.reaper.dispose(garbage);
    }

    fn heap(&self) -> &dyn Heap {
        &self.reaper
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
        info.field("Memory", "mem_allocator", "mimalloc");
    }

    fn exchange(&self, exchange: Exchange, replies: &mut Vec<Vec<u8>>) -> Result<(), Interruption> {
        crate::exchange::run(&exchange, replies)
    }

    fn reconfigure(&self, settings: &Settings) {
        crate::allocator::suit_limit(settings);
        self.log.set(settings.loglevel);
    }
}
