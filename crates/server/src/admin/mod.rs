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
use crossbeam_channel::bounded;
use hyper::StatusCode;
use scrape::Scraper;
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::metrics::Metric;
use slotwise_replication::LinkStatus;
use socket2::Socket;
use tokio::net::TcpListener;
use tokio::runtime::LocalRuntime;

use crate::{access, listener};

/// The descriptors to keep from clients: for connections, and a few for listeners and the executor.
pub(crate) fn descriptors(settings: &Settings) -> usize {
    if settings.metrics_port == 0 { 0 } else { http::MAX_CONNECTIONS + 8 }
}

pub(crate) fn bind(settings: &Settings) -> Result<Vec<Socket>> {
    let port = settings.metrics_port;
    listener::bind_port(settings, port).map_err(|error| {
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::AddrInUse) {
            return error;
        }
        error.context(format!(
            "metrics-port {port} is taken, perhaps by redis_exporter, whose default is 9121. \
             Choose another port, or 0 for none"
        ))
    })
}

/// Returns once the thread serves. Without sockets there is no thread.
pub(crate) fn start(sockets: Vec<Socket>, shards: Arc<Shards>) -> Result<()> {
    if sockets.is_empty() {
        return Ok(());
    }
    let (report, started) = bounded(1);
    std::thread::Builder::new().name("admin".into()).spawn(move || {
        let serve = async {
            let listeners = sockets.into_iter().map(|socket| TcpListener::from_std(socket.into()));
            let listeners = listeners.collect::<io::Result<_>>()?;
            _ = report.send(Ok(()));
            let scraper = Scraper::start(Arc::clone(&shards));
            http::serve(listeners, Admin { shards, scraper }).await;
            Ok(())
        };
        _ = report.send(LocalRuntime::new().and_then(|runtime| runtime.block_on(serve)));
    })?;
    Ok(started.recv()??)
}

struct Admin {
    shards: Arc<Shards>,
    scraper: Scraper,
}

impl Admin {
    async fn get(&self, path: &str, peer: IpAddr) -> (StatusCode, String) {
        match path {
            "/healthz" => (StatusCode::OK, "ok\n".into()),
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
            _ => (StatusCode::NOT_FOUND, "the paths are /metrics, /healthz and /readyz\n".into()),
        }
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        let server = self.shards.server();
        if slotwise_persist::is_stopping(server) {
            Some("stopping")
        } else if server.status().is_loading {
            Some("loading")
        } else {
            match slotwise_replication::status(server).link? {
                LinkStatus { has_diverged: true, .. } => Some("diverged"),
                LinkStatus { has_synced: false, .. } => Some("syncing"),
                _ => None,
            }
        }
    }
}
