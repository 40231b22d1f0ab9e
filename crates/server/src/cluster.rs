//! Cluster mode's place in the process: the bus's thread, and its listening sockets.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result};
use slotwise_cluster::Network;
use slotwise_config::{ClusterMode, Settings};
use slotwise_dispatch::Shards;
use slotwise_engine::Server;
use slotwise_replication::Tcp;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use crate::listener::{ACCEPT_BACKOFF, Incoming, Listeners, Sockets};
use crate::problems::Problems;
use crate::tls::{self, CurrentTlsConfig};
use crate::{access, files};

/// Enough for a cluster of 64 nodes. A larger one takes from what `maxclients` leaves.
const RESERVED_DESCRIPTORS: usize = 128;
/// A refused node tries again ten times a second, and the log hears of it only this often.
const REFUSAL_NOTICE_INTERVAL: Duration = Duration::from_secs(10);

/// The descriptors to keep from clients.
pub(crate) fn descriptors(settings: &Settings) -> usize {
    if settings.is_cluster_member() { RESERVED_DESCRIPTORS } else { 0 }
}

/// The sockets of the bus, and the runtime that is going to serve them.
pub(crate) struct Port(Sockets, &'static Runtime);

/// `None` unless the server is a member of a cluster.
pub(crate) fn bind(settings: &Settings, listeners: &mut Listeners) -> Result<Option<Port>> {
    if !settings.is_cluster_member() {
        return Ok(None);
    }
    // A runtime must not be dropped within the main thread's, as it would be if the start failed.
    let runtime = Box::leak(Box::new(Builder::new_current_thread().enable_all().build()?));
    let sockets = listeners.bind_bus(settings, runtime.handle().clone());
    Ok(Some(Port(sockets?, runtime)))
}

/// Gives the node its identity and its role.
pub(crate) fn establish(
    shards: &Arc<Shards>,
    port: Option<&Port>,
    tls: &CurrentTlsConfig,
) -> Result<()> {
    if shards.server().settings().cluster_mode == ClusterMode::Emulated {
        return slotwise_cluster::emulate(shards.server());
    }
    let (Some(Port(_, runtime)), tls) = (port, tls.clone()) else { return Ok(()) };
    let network = Network {
        runtime: runtime.handle().clone(),
        tls: Box::new(move || tls.for_bus()),
        clients: Tcp { encrypt: tls::connect },
    };
    slotwise_cluster::join(shards, network)
}

/// Starts the bus's thread. The users must exist, since protected mode depends on them.
pub(crate) fn start(Port(sockets, runtime): Port, shards: Arc<Shards>) -> io::Result<()> {
    let serve = async move {
        let mut noticed_at = None;
        loop {
            let incoming = sockets.accept().await;
            if let Err(error) = incoming.and_then(|it| admit(shards.server(), it, &mut noticed_at))
            {
                tracing::warn!(%error, "cannot accept a connection to the cluster bus");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
            // A flood of connections must not keep the links waiting.
            tokio::task::yield_now().await;
        }
    };
    let thread = std::thread::Builder::new().name("cluster-bus".into());
    thread.spawn(move || runtime.block_on(serve)).map(drop)
}

fn admit(server: &Server, incoming: Incoming, noticed_at: &mut Option<Instant>) -> io::Result<()> {
    let Incoming { socket, peer: Some(peer), .. } = incoming else { return Ok(()) };
    if access::is_refused(&server.shared(), peer.ip()) {
        if noticed_at.is_none_or(|at| at.elapsed() >= REFUSAL_NOTICE_INTERVAL) {
            *noticed_at = Some(Instant::now());
            tracing::warn!(
                %peer,
                "Protected mode has refused a connection to the cluster bus. To admit other \
                 machines, set a password, or protected-mode no"
            );
        }
        return Ok(());
    }
    socket.set_nonblocking(true)?;
    slotwise_cluster::accept(server, TcpStream::from_std(socket.into())?, peer.ip())
}

/// Notes what would keep the node from starting, and gives a replica its primary.
pub(crate) fn check(settings: &mut Settings, problems: &mut Problems) {
    problems.note(slotwise_cluster::adapt(settings));
    let Some(primary) = problems.note(slotwise_cluster::check(settings)) else { return };
    let path = Path::new(&settings.cluster_config_file);
    let is_new = fs::metadata(path).is_err();
    if settings.is_cluster_member() || settings.in_cluster_mode() && is_new {
        // The file is replaced, so its folder is written too.
        let outcome = files::may_write(path)
            .and_then(|()| files::may_write(path.with_added_extension("tmp")))
            .context("cannot write it");
        problems.note(outcome.with_context(|| format!("cluster-config-file {path:?}")));
    }
    settings.replicaof = primary.or(settings.replicaof.take());
}
