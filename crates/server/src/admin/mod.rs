//! The admin thread, which serves `metrics-port`. The thread holds no shard and takes no part in
//! serving clients, so it answers whatever the shards are doing.
//!
//! - `http`: connections and their limits.
//! - `scrape`, `replication`, `exposition`: the figures of /metrics, and their text.

mod exposition;
mod http;
mod replication;
mod scrape;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use hyper::StatusCode;
use scrape::Scraper;
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::metrics::Metric;
use slotwise_replication::LinkStatus;
use tokio::runtime::{Builder, Runtime};
use tokio::task::LocalSet;

use crate::access;
use crate::listener::{Listeners, Sockets};

/// The descriptors to keep from clients: for connections, and a few for listeners and the executor.
pub(crate) fn descriptors(settings: &Settings) -> usize {
    if settings.metrics_port == 0 { 0 } else { http::MAX_CONNECTIONS + 8 }
}

/// The sockets of `metrics-port`, and the runtime that is going to serve them.
pub(crate) struct Port(Sockets, &'static Runtime);

/// `None` if there is no `metrics-port`.
pub(crate) fn bind(settings: &Settings, listeners: &mut Listeners) -> Result<Option<Port>> {
    let port @ 1.. = settings.metrics_port else { return Ok(None) };
    // A runtime must not be dropped within the main thread's, as it would be if the start failed.
    let runtime = Box::leak(Box::new(Builder::new_current_thread().enable_all().build()?));
    let sockets = listeners.bind_metrics(settings, runtime.handle().clone()).map_err(|error| {
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::AddrInUse) {
            return error;
        }
        error.context(format!(
            "metrics-port {port} is taken, perhaps by redis_exporter, whose default is 9121. \
             Choose another port, or 0 for none"
        ))
    })?;
    Ok(Some(Port(sockets, runtime)))
}

pub(crate) fn start(Port(sockets, runtime): Port, shards: Arc<Shards>) -> io::Result<()> {
    let serve = async move || {
        let scraper = Scraper::start(Arc::clone(&shards));
        http::serve(sockets, Admin { shards, scraper }).await
    };
    let thread = std::thread::Builder::new().name("admin".into());
    thread.spawn(move || LocalSet::new().block_on(runtime, serve())).map(drop)
}

struct Admin {
    shards: Arc<Shards>,
    scraper: Scraper,
}

impl Admin {
    async fn get(&self, path: &str, peer: IpAddr) -> (StatusCode, String) {
        match path {
            "/healthz" => (StatusCode::OK, "ok\n".into()),
            "/livez" if self.shards.server().busy_reason().is_some() => {
                (StatusCode::SERVICE_UNAVAILABLE, "busy\n".into())
            }
            "/livez" => (StatusCode::OK, "ok\n".into()),
            "/readyz" => match self.why_not_ready() {
                None => (StatusCode::OK, "ready\n".into()),
                Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
            },
            // The metrics have the names of streams, so protected mode covers them.
            "/metrics" if access::is_refused(&self.shards.server().shared(), peer) => (
                StatusCode::FORBIDDEN,
                "protected mode: set a password, or protected-mode no\n".into(),
            ),
            "/metrics" => {
                let mut metrics = self.scraper.scrape().await;
                metrics.set(Metric::Ready, self.why_not_ready().is_none());
                (StatusCode::OK, exposition::render(metrics))
            }
            _ => (
                StatusCode::NOT_FOUND,
                "the paths are /metrics, /healthz, /livez and /readyz\n".into(),
            ),
        }
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        let server = self.shards.server();
        if slotwise_persist::is_stopping(server) {
            Some("stopping")
        } else if server.status().is_loading {
            Some("loading")
        } else if server.busy_reason().is_some() {
            Some("busy")
        } else {
            match slotwise_replication::status(server).link? {
                LinkStatus { has_diverged: true, .. } => Some("diverged"),
                LinkStatus { has_synced: false, .. } => Some("syncing"),
                _ => None,
            }
        }
    }
}
