//! The process, as the engine sees it.

use std::sync::Arc;
use std::time::Instant;

use slotwise_config::{Setting, Settings};
use slotwise_engine::{
    Args, CallProfile, CommandTable, Context, Exchange, Heap, Info, PendingAnswers, Platform,
    Server, SharedState,
};
use slotwise_heap::LazyFree;
use slotwise_spill::Folder;

use crate::config::{self, ConfigFile};
use crate::listener::Listeners;
use crate::logging::LogLevelSwitch;
use crate::tls::CurrentTlsConfig;
use crate::{VERSION, exchange, loadmodule};

pub(crate) struct Process {
    started: Instant,
    /// The processor's cycle counter, where that is reliable, and its reading at the start.
    clock: (quanta::Clock, u64),
    run_id: String,
    pid: u32,
    log_level: LogLevelSwitch,
    lazy_free: LazyFree,
    file: Option<ConfigFile>,
    listeners: Listeners,
    tls: CurrentTlsConfig,
    migrate_links: Arc<exchange::Cache>,
    pub(crate) spill_folder: Arc<Folder>,
}

impl Process {
    pub(crate) fn start(
        log_level: LogLevelSwitch,
        file: Option<ConfigFile>,
        listeners: Listeners,
        tls: CurrentTlsConfig,
    ) -> std::io::Result<Self> {
        let run_id = (0..40).map(|_| fastrand::digit(16)).collect();
        let clock = quanta::Clock::new();
        let origin = clock.raw();
        Ok(Self {
            started: Instant::now(),
            clock: (clock, origin),
            pid: std::process::id(),
            run_id,
            log_level,
            lazy_free: LazyFree::start()?,
            file,
            listeners,
            tls,
            migrate_links: Arc::default(),
            spill_folder: Arc::default(),
        })
    }
}

pub(crate) fn thread_cpu_time() -> std::time::Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}

impl Platform for Process {
    fn dispose(&self, garbage: Box<dyn Send>) {
        self.lazy_free.dispose(garbage);
    }

    fn heap(&self) -> &dyn Heap {
        &self.lazy_free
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
        info.field("Server", "process_id", self.pid);
        let file = self.file.as_ref().map(|file| file.path.to_string_lossy());
        info.field("Server", "config_file", file.unwrap_or_default());
        info.field("Server", "run_id", &self.run_id);
        info.field("Server", "uptime_in_seconds", uptime);
        info.field("Server", "uptime_in_days", uptime / (24 * 60 * 60));
        info.field("Stats", "migrate_cached_sockets", self.migrate_links.count());
    }

    fn nanos(&self) -> u64 {
        let (clock, origin) = &self.clock;
        clock.delta_as_nanos(*origin, clock.raw())
    }

    #[cfg(target_os = "linux")]
    fn thread_cpu_micros(&self) -> u64 {
        thread_cpu_time().as_micros() as u64
    }

    fn delegate(&self, shard: usize, work: &mut (dyn FnMut() + Send), wait: &mut dyn FnMut()) {
        crate::deputy::run(shard, work, wait);
    }

    fn profile(&self, server: &Server, call: &CallProfile) {
        crate::hotkeys::record(server, call);
    }

    fn exchange(&self, exchange: Exchange) -> PendingAnswers {
        exchange::start(&self.migrate_links, exchange)
    }

    fn admit(
        &self,
        ctx: &Context,
        settings: &mut Settings,
        named: &[&Setting],
    ) -> Result<(), (&'static str, String)> {
        config::apply(ctx, settings, named, &self.listeners, &self.tls)
    }

    fn rewrite_config(
        &self,
        shared: &SharedState,
        commands: &CommandTable,
    ) -> Option<Result<(), String>> {
        let outcome = self.file.as_ref()?.rewrite(shared, commands);
        Some(outcome.map_err(|error| format!("{error:#}")))
    }

    fn leave(&self, settings: &Settings) {
        self.spill_folder.remove();
        crate::service::leave(settings);
    }

    fn load_module(&self, ctx: &mut Context, words: Args) -> Result<(), String> {
        loadmodule::open(ctx, words)
            .inspect_err(|reason| tracing::warn!(reason, "Cannot load a module"))
    }

    #[cfg(feature = "capi")]
    fn unload_module(&self, ctx: &mut Context, name: &[u8]) -> Result<(), &'static str> {
        slotwise_capi::unload(ctx, name)
    }

    fn read_acl_file(&self, path: &str) -> std::io::Result<Vec<u8>> {
        std::fs::read(path)
    }

    fn write_acl_file(&self, path: &str, text: &[u8]) -> std::io::Result<()> {
        crate::files::replace(path.as_ref(), text)
    }

    fn fill_secret(&self, secret: &mut [u8]) -> std::io::Result<()> {
        Ok(getrandom::fill(secret)?)
    }

    fn reconfigure(&self, settings: &Settings) {
        slotwise_heap::suit_limit(settings);
        self.log_level.set(settings.loglevel);
    }
}
