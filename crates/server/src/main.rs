//! The process: configuration, threads, sockets and signals.
//!
//! The main thread accepts connections and deals them out to the shard threads, which do the rest.

mod allocator;
mod config;
mod executor;
mod host;
mod listener;
mod logging;
mod shard_thread;

use std::process::ExitCode;

use anyhow::{Context, Result};
use config::Invocation;
use slotwise_dispatch::Cluster;
use slotwise_engine::{CommandTable, REDIS_VERSION, Server, Settings};
use tokio::signal::unix::{SignalKind, signal};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    let outcome = config::read(std::env::args_os().skip(1)).and_then(|invocation| {
        match invocation {
            Invocation::Help => print!("{}", config::usage()),
            Invocation::Version => {
                println!("slotwise {VERSION} (compatible with Redis {REDIS_VERSION})")
            }
            Invocation::Serve(settings) => {
                tokio::runtime::LocalRuntime::new()?.block_on(serve(*settings))?
            }
        }
        Ok(())
    });
    if let Err(error) = outcome {
        eprintln!("slotwise: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn serve(mut settings: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    std::env::set_current_dir(&settings.dir)
        .with_context(|| format!("cannot use dir {:?}", settings.dir))?;
    settings.dir = std::env::current_dir()?.display().to_string();
    let log = logging::start(&settings)?;
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let listeners = listener::bind(&settings)?;

    let commands = CommandTable::new(
        slotwise_engine::FAMILIES
            .iter()
            .copied()
            .chain([&slotwise_script::FAMILY]),
    );
    let host = host::Process::start(log)?;
    let cluster = Cluster::new(
        Server::new(commands, settings.clone(), Box::new(host)),
        None,
    );
    let threads =
        (0..settings.shards).map(|shard| shard_thread::start(&cluster, shard, settings.io_backend));
    listener::accept(listeners, threads.collect::<Result<_>>()?);
    tracing::info!(
        version = VERSION,
        pid = std::process::id(),
        bind = settings.bind,
        port = settings.port,
        shards = settings.shards,
        io_backend = ?settings.io_backend,
        "Ready to accept connections"
    );

    let signal = tokio::select! {
        _ = terminate.recv() => "SIGTERM",
        _ = interrupt.recv() => "SIGINT",
    };
    tracing::info!(signal, "Stopping");
    Ok(())
}
