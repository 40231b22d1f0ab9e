//! The process: configuration, threads, sockets and signals.
//!
//! The main thread usually accepts connections and assigns them to the shard threads, which do the rest.

mod acceptor;
mod access;
mod admin;
mod admission;
mod assembly;
mod check;
mod cluster;
mod config;
mod debug;
mod deputy;
mod exchange;
mod executor;
mod fanout;
mod files;
mod hotkeys;
mod info;
mod listener;
mod loadmodule;
mod logging;
mod modules;
mod oom_score;
mod platform;
mod problems;
#[cfg(feature = "search")]
mod search;
mod service;
mod shard_thread;
mod signals;
mod spill;
mod syslog;
mod tls;
mod transport;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use config::{ConfigFile, Invocation};
use problems::Problems;
use service::Starter;
use signals::Signals;
use slotwise_config::Settings;
use slotwise_engine::REDIS_VERSION;
use slotwise_persist::FileSystem;
use slotwise_replication::Tcp;
use tokio::sync::oneshot;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long clients are left to wait before they are told LOADING, which spares them that error for
/// a small file.
const QUIET_LOAD_TIME: Duration = Duration::from_millis(250);

fn main() -> ExitCode {
    let outcome = config::read(std::env::args_os().skip(1)).and_then(|invocation| {
        match invocation {
            Invocation::Help => print!("{}", config::usage()),
            Invocation::Version => {
                // Tools look for `v=`, some of them in the third word, where redis-server has it.
                println!(
                    "slotwise {VERSION} v={REDIS_VERSION} (compatible with Redis {REDIS_VERSION})"
                )
            }
            Invocation::Check(files, overrides) => return check::run(&files, &overrides),
            Invocation::Serve(settings, file) => {
                let starter = Starter::find(&settings)?;
                tokio::runtime::LocalRuntime::new()?.block_on(serve(*settings, file, starter))?
            }
        }
        Ok(ExitCode::SUCCESS)
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("slotwise: {error:#}");
        ExitCode::FAILURE
    })
}

async fn serve(mut settings: Settings, file: Option<ConfigFile>, starter: Starter) -> Result<()> {
    let signals = Signals::listen()?;
    assembly::enter_dir(&mut settings)?;
    let log_level = logging::start(&settings)?;
    admission::fit_open_file_limit(&mut settings)?;
    config::notice_ignored(settings.ignored());
    access::read_masterauth(&mut settings)?;
    let tls = tls::CurrentTlsConfig::default();
    tls.load(&settings)?;
    let mut listeners = listener::Listeners::bind(&settings)?;
    slotwise_cluster::adapt(&mut settings)?;
    let bus_port = cluster::bind(&settings, &mut listeners)?;
    let metrics_port = admin::bind(&settings, &mut listeners)?;
    service::write_pidfile(&settings);

    let commands = Problems::first_of(|problems| assembly::commands(&settings, problems))?;
    let platform = platform::Process::start(log_level, file, listeners.clone(), tls.clone())?;
    let spill_folder = Arc::clone(&platform.spill_folder);
    slotwise_heap::suit_limit(&settings);
    let shards = assembly::shards(&settings, commands, platform);
    spill::start(shards.server(), spill_folder)?;
    slotwise_replication::start(&shards, Box::new(Tcp { encrypt: tls::connect }))?;
    let packing = Arc::new(shard_thread::Packing::new(settings.shards));
    let threads = (0..settings.shards)
        .map(|shard| shard_thread::start(&shards, &packing, shard, settings.io_backend));
    let accept_queues = threads.collect::<Result<_>>()?;

    slotwise_persist::prepare(&shards, Arc::new(FileSystem))?;
    cluster::establish(&shards, bus_port.as_ref(), &tls)?;
    Problems::first_of(|problems| loadmodule::load(&shards, problems))?;
    // The users' rules may name the modules' commands.
    access::establish_users(&shards)?;
    if let Some(port) = metrics_port {
        admin::start(port, Arc::clone(&shards))?;
    }
    if let Some(port) = bus_port {
        cluster::start(port, Arc::clone(&shards))?;
    }
    slotwise_heap::note_startup();
    slotwise_heap::defrag::start(&shards)?;
    let (report, mut loaded) = oneshot::channel();
    let on_loaded = |outcome| _ = report.send(outcome);
    slotwise_persist::start(&shards, Arc::new(FileSystem), modules::finish_loading, on_loaded)?;
    let stopping = tokio::task::spawn_local(signals.obey(Arc::clone(&shards)));
    tokio::task::spawn_local(hotkeys::stop_when_due(Arc::clone(&shards)));
    tokio::task::spawn_local(oom_score::follow_role(Arc::clone(&shards)));
    #[cfg(feature = "search")]
    tokio::task::spawn_local(search::drop_idle_indexes_and_cursors(Arc::clone(&shards)));
    let loaded_quietly = tokio::time::timeout(QUIET_LOAD_TIME, &mut loaded).await;
    acceptor::accept(listeners, accept_queues, packing, Arc::clone(&shards), tls);
    match loaded_quietly {
        Ok(outcome) => outcome??,
        Err(_) => loaded.await??,
    }
    slotwise_cluster::finish_start(&shards);
    tracing::info!(
        version = VERSION,
        pid = std::process::id(),
        bind = settings.bind,
        port = settings.port,
        tls_port = settings.tls_port,
        metrics_port = settings.metrics_port,
        unixsocket = settings.unixsocket,
        shards = settings.shards,
        io_backend = ?settings.io_backend,
        // Test harnesses wait for this text, with the star that marks a notice in Redis's log.
        "* Ready to accept connections"
    );
    starter.report_ready()?;
    Ok(stopping.await?)
}
