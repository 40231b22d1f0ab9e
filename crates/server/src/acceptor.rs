//! Letting clients in, and assigning them to the shard threads.
//!
//! That is the main thread's job. But while one host serves a stream of short-lived connections, waking both
//! threads for each would cost a tenth more. The host then borrows the acceptor.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use slotwise_dispatch::Shards;
use slotwise_engine::{Endpoints, SharedState};
use tokio::sync::oneshot;

use crate::access;
use crate::admission::{self, Permits};
use crate::executor::Executor;
use crate::listener::{ACCEPT_BACKOFF, Incoming, Listeners, Sockets};
use crate::shard_thread::{AcceptQueue, Accepted, Assignment, Packing, host_of};
use crate::tls::CurrentTlsConfig;

/// Connections are short-lived if so many come within this time, and nearly as many go.
const CHURN_COUNT: usize = 64;
const CHURN_TIME: Duration = Duration::from_millis(100);
/// A host accepts no more than this before its other sockets get their turn.
const MAX_ACCEPTS_IN_A_ROW: usize = 64;

/// Accepts in the background, on the calling thread's runtime.
pub(crate) fn accept(
    listeners: Listeners,
    accept_queues: Vec<AcceptQueue>,
    packing: Arc<Packing>,
    shards: Arc<Shards>,
    tls: CurrentTlsConfig,
) {
    tokio::task::spawn_local(tls.clone().follow_renewals());
    let mut acceptor = Box::new(Acceptor {
        sockets: listeners.clients,
        can_be_lent: true,
        shared: shards.server().shared(),
        shards,
        permits: Permits::new(accept_queues.len()),
        accept_queues,
        tls,
        packing,
        churn: Churn { since: Instant::now(), count: 0, open_before: 0, is_high: false },
        accepted: 0,
    });
    tokio::task::spawn_local(async move {
        loop {
            let incoming = acceptor.sockets.accept().await;
            if let Err(error) = incoming.and_then(|incoming| acceptor.assign(incoming)) {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            } else if acceptor.belongs_on_host() {
                let (host, (back, returned)) =
                    (acceptor.accept_queues[0].clone(), oneshot::channel());
                _ = host.send(Assignment::Accept(acceptor, back));
                acceptor = returned.await.expect("a shard's thread never ends");
            }
            // A flood of connections must not keep signals waiting.
            tokio::task::coop::consume_budget().await;
        }
    });
}

pub(crate) struct Acceptor {
    sockets: Sockets,
    /// False if the shards' executor cannot watch the sockets.
    can_be_lent: bool,
    shards: Arc<Shards>,
    shared: Arc<SharedState>,
    accept_queues: Vec<AcceptQueue>,
    permits: Permits,
    tls: CurrentTlsConfig,
    packing: Arc<Packing>,
    churn: Churn,
    accepted: usize,
}

impl Acceptor {
    fn belongs_on_host(&self) -> bool {
        self.can_be_lent && self.churn.is_high && self.packing.has_one_host()
    }

    /// Accepts on the first shard's thread, until connections no longer churn there. It also ends at any
    /// failure, which the main thread then meets too, and deals with.
    pub(crate) async fn accept_on_host<E: Executor>(&mut self) {
        let mut lent = match self.sockets.lend::<E>() {
            Ok(lent) => lent,
            Err(error) => return self.can_be_lent = error.kind() != ErrorKind::Unsupported,
        };
        let (mut alarm, mut accepted_before) = (pin!(E::sleep(CHURN_TIME)), self.accepted);
        let mut in_a_row = 0;
        loop {
            let next = poll_fn(|cx| {
                if !self.belongs_on_host() {
                    return Poll::Ready(None);
                }
                if let ready @ Poll::Ready(_) = lent.poll_accept(cx) {
                    return ready;
                }
                in_a_row = 0;
                while alarm.as_mut().poll(cx).is_ready() {
                    if std::mem::replace(&mut accepted_before, self.accepted) == self.accepted {
                        return Poll::Ready(None);
                    }
                    alarm.set(E::sleep(CHURN_TIME));
                }
                Poll::Pending
            });
            let Some(incoming) = next.await else { return };
            if let Err(error) = incoming.and_then(|incoming| self.assign(incoming)) {
                return tracing::warn!(%error, "cannot accept a connection");
            }
            in_a_row += 1;
            if in_a_row == MAX_ACCEPTS_IN_A_ROW {
                in_a_row = 0;
                E::yield_to_sockets().await;
            }
        }
    }

    fn assign(&mut self, incoming: Incoming) -> io::Result<()> {
        let Incoming { socket, peer, is_tls, local, tuned_for } = incoming;
        let (server, shared) = (self.shards.server(), &mut self.shared);
        if shared.epoch() != server.epoch() {
            *shared = server.shared();
        }
        let settings = &shared.settings;
        let tls = match is_tls.then(|| self.tls.get()) {
            // CONFIG SET is just opening or closing the TLS port.
            Some(None) => return Ok(()),
            tls => tls.flatten(),
        };
        let refuse = |reply: &[u8]| {
            // A TLS client could not read the refusal, and is not worth a handshake.
            if !is_tls {
                // A new socket has room for the refusal, and a peer that is gone needs no answer.
                _ = socket.send(reply);
            }
            Ok(())
        };
        if peer.is_some_and(|peer| access::is_refused(shared, peer.ip())) {
            server.clients.count_rejection();
            return refuse(access::PROTECTED_MODE_REFUSAL);
        }
        let Some(permit) = self.permits.take(settings.maxclients, self.accepted) else {
            server.clients.count_rejection();
            return refuse(b"-ERR max number of clients reached\r\n");
        };
        self.accepted += 1;
        let id = server.clients.new_id();
        let name = |address: Option<SocketAddr>| {
            address
                .map_or_else(|| format!("{}:0", settings.unixsocket), |address| address.to_string())
                .into()
        };
        let endpoints = Endpoints {
            peer: name(peer),
            local: name(if local.is_some() { local } else { socket.local_addr()?.as_socket() }),
            descriptor: socket.as_raw_fd(),
        };
        tracing::debug!(client = id, peer = %endpoints.peer, "accepted a connection");
        if peer.is_some() && tuned_for != Some(settings.tcp_keepalive) {
            admission::tune((&socket).into(), settings)?;
        }
        let is_churning = self.churn.is_high_with(self.permits.taken());
        let hosts = self.packing.hosts().filter(|_| is_churning && !is_tls);
        self.accept_queues[hosts.map_or(permit.thread, |hosts| host_of(permit.thread, hosts))]
            .send(Assignment::Serve(Accepted { id, socket: socket.into(), tls, endpoints, permit }))
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }
}

/// Tells whether connections are short-lived. Those would be gone before they could be packed.
struct Churn {
    since: Instant,
    count: usize,
    open_before: usize,
    is_high: bool,
}

impl Churn {
    /// Counts a new connection, with which there are so many `open`.
    fn is_high_with(&mut self, open: usize) -> bool {
        self.count += 1;
        let is_late = self.since.elapsed() > CHURN_TIME;
        if is_late || self.count == CHURN_COUNT {
            let is_high = !is_late && open < self.open_before + CHURN_COUNT / 2;
            *self = Self { since: Instant::now(), count: 0, open_before: open, is_high };
        }
        self.is_high
    }
}
