//! Log lines: a time, a level, a message, and then `name=value` fields.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use slotwise_config::{LogLevel, Settings};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use crate::syslog::Syslog;

pub(crate) struct LogLevelSwitch(reload::Handle<LevelFilter, Registry>);

impl LogLevelSwitch {
    pub(crate) fn set(&self, level: LogLevel) {
        // Reloading fails only once the subscriber is gone, and the subscriber never goes.
        _ = self.0.reload(filter(level));
    }
}

pub(crate) fn start(settings: &Settings) -> Result<LogLevelSwitch> {
    let writer = match settings.logfile.as_str() {
        "" => BoxMakeWriter::new(std::io::stdout),
        path => {
            let file = LogFile::open(path).with_context(|| cannot_open(path))?;
            BoxMakeWriter::new(move || file.reopen())
        }
    };
    let syslog = settings.syslog_enabled.then(|| Syslog::new(settings)).transpose()?;
    let syslog = syslog.map(|syslog| {
        fmt::layer().with_target(false).with_level(false).without_time().with_writer(syslog)
    });
    let (level, switch) = reload::Layer::new(filter(settings.loglevel));
    tracing_subscriber::registry()
        .with(level)
        .with(fmt::layer().with_target(false).with_writer(writer))
        .with(syslog)
        .try_init()?;
    Ok(LogLevelSwitch(switch))
}

/// Logs to standard error, whatever the settings say, and fails if `logfile` could not be opened.
pub(crate) fn start_for_check(settings: &Settings) -> Result<()> {
    let lines = fmt::layer().with_target(false).without_time().with_writer(io::stderr);
    tracing_subscriber::registry().with(LevelFilter::INFO).with(lines).try_init()?;
    match settings.logfile.as_str() {
        "" => Ok(()),
        path => crate::files::may_write(path).with_context(|| cannot_open(path)),
    }
}

fn cannot_open(path: &str) -> String {
    format!("cannot open logfile {path:?}")
}

/// The log file is opened anew for each line, so that rotating it needs no signal.
struct LogFile {
    path: PathBuf,
    /// Takes the lines while `path` cannot be opened, as when no descriptor is free.
    latest: Mutex<Arc<File>>,
}

impl LogFile {
    fn open(path: &str) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        Ok(Self { latest: Mutex::new(append_to(&path)?), path })
    }

    fn reopen(&self) -> impl io::Write + use<> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(file) = append_to(&self.path) {
            *latest = file;
        }
        Arc::clone(&latest)
    }
}

fn append_to(path: &Path) -> io::Result<Arc<File>> {
    File::options().append(true).create(true).open(path).map(Arc::new)
}

fn filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    }
}
