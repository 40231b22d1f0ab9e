//! Running as a service: `daemonize`, `pidfile` and `supervised`.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};

use anyhow::{Context, Result};
use nix::unistd::{self, ForkResult};
use sd_notify::NotifyState;
use slotwise_config::Settings;

/// The process that started the server, which may be waiting to hear that it is ready.
pub(crate) enum Starter {
    Unconcerned,
    Systemd,
    /// The process that the daemon was forked from. The parent ends with success once this pipe is
    /// written to, and with failure if the daemon ends first, so scripts learn whether the start
    /// worked.
    Parent(PipeWriter),
}

impl Starter {
    /// Goes into the background if the settings say so. No other thread may exist yet.
    pub(crate) fn find(settings: &Settings) -> Result<Self> {
        if is_supervised(settings) {
            Ok(Self::Systemd)
        } else if settings.daemonize {
            fork().map(Self::Parent).context("cannot daemonize")
        } else {
            Ok(Self::Unconcerned)
        }
    }

    pub(crate) fn report_ready(self) -> io::Result<()> {
        match self {
            Self::Unconcerned => {}
            Self::Systemd => notify(NotifyState::Ready),
            Self::Parent(mut parent) => {
                let null = File::options().read(true).write(true).open("/dev/null")?;
                unistd::dup2_stdin(&null)?;
                unistd::dup2_stdout(&null)?;
                unistd::dup2_stderr(&null)?;
                // A parent that was interrupted no longer cares.
                _ = parent.write_all(b"!");
            }
        }
        Ok(())
    }
}

#[expect(unsafe_code)]
fn fork() -> io::Result<PipeWriter> {
    let (mut news, parent) = io::pipe()?;
    // SAFETY: the process has one thread, so the child inherits no lock that another holds.
    if let ForkResult::Parent { .. } = unsafe { unistd::fork() }? {
        drop(parent);
        std::process::exit(news.read_exact(&mut [0]).is_err().into());
    }
    unistd::setsid()?;
    Ok(parent)
}

pub(crate) fn is_supervised(settings: &Settings) -> bool {
    settings.supervised != slotwise_config::Supervisor::None
        && std::env::var_os("NOTIFY_SOCKET").is_some()
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// As in Redis, a failure does not stop the start: stock files name folders that only root can write to.
pub(crate) fn write_pidfile(settings: &Settings) {
    let path = &settings.pidfile;
    if !path.is_empty()
        && let Err(error) = fs::write(path, format!("{}\n", std::process::id()))
    {
        tracing::warn!(path, %error, "cannot write the pidfile");
    }
}

/// Takes away the signs of a running server.
pub(crate) fn leave(settings: &Settings) {
    if is_supervised(settings) {
        notify(NotifyState::Stopping);
    }
    for path in [&settings.pidfile, &settings.unixsocket] {
        // The path may be unset, or never have been written.
        _ = fs::remove_file(path);
    }
}
