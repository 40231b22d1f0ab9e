//! SIGTERM and SIGINT stand for SHUTDOWN. The other signals that Redis survives are ignored.

use std::sync::Arc;

use nix::sys::signal::Signal::{SIGALRM, SIGHUP, SIGUSR2};
use nix::sys::signal::{SigHandler, signal as set_handler};
use slotwise_dispatch::Shards;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        ignore_harmless_signals()?;
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Acts on signals until the process ends.
    pub(crate) async fn obey(mut self, shards: Arc<Shards>) {
        let settings = || shards.server().settings();
        loop {
            let (signal, options) = tokio::select! {
                _ = self.terminate.recv() => ("SIGTERM", settings().shutdown_on_sigterm),
                _ = self.interrupt.recv() => ("SIGINT", settings().shutdown_on_sigint),
            };
            tracing::info!(signal, "Stopping");
            let (report, failure) = oneshot::channel();
            slotwise_persist::shut_down(&shards, options, || _ = report.send(()));
            tokio::select! {
                _ = failure => {}
                _ = self.interrupt.recv() => {
                    tracing::warn!("Interrupted while stopping, so the data is not saved");
                    std::process::exit(1);
                }
            }
        }
    }
}

/// A closing terminal and logrotate send SIGHUP, and Redis's own diagnostics use the other two.
/// Rust's runtime ignores SIGPIPE already.
#[expect(unsafe_code)]
fn ignore_harmless_signals() -> nix::Result<()> {
    for harmless in [SIGHUP, SIGALRM, SIGUSR2] {
        // SAFETY: ignoring a signal installs no code, and the former handler is never called.
        unsafe { set_handler(harmless, SigHandler::SigIgn) }?;
    }
    Ok(())
}
