//! Log lines: a time, a level, a message, and then `name=value` fields.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use slotwise_config::{LogLevel, Settings};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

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
            let file = File::options().append(true).create(true).open(path);
            BoxMakeWriter::new(Arc::new(
                file.with_context(|| format!("cannot open logfile {path:?}"))?,
            ))
        }
    };
    let (level, switch) = reload::Layer::new(filter(settings.loglevel));
    tracing_subscriber::registry()
        .with(level)
        .with(fmt::layer().with_target(false).with_writer(writer))
        .try_init()?;
    Ok(LogLevelSwitch(switch))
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
