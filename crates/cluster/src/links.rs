//! The bus's connections. Each is a task on the bus's thread, and has a queue of unsent frames.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use slotwise_cluster_bus::LinkId;
use slotwise_engine::Server;
use slotwise_replication::Tcp;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::membership::{Membership, State};

const READ_SIZE: usize = 16 * 1024;
/// Frames are joined into writes of up to this size.
const WRITE_SIZE: usize = 64 * 1024;
/// How often a link that waits for its publications to be delivered looks again.
const BACKPRESSURE_INTERVAL: Duration = Duration::from_millis(2);

/// How both ends of a link are set up under `tls-cluster`.
#[derive(Clone)]
pub struct BusTls {
    /// This must require a certificate of the peer.
    pub server: Arc<ServerConfig>,
    pub client: Arc<ClientConfig>,
    pub handshake_timeout: Duration,
}

/// How a member reaches other nodes.
pub struct Network {
    /// The runtime of the bus's thread.
    pub runtime: Handle,
    /// The configuration for a new link, or `None` without `tls-cluster`. It must not wait.
    pub tls: Box<dyn Fn() -> Option<BusTls> + Send + Sync>,
    /// For connections to other nodes' client ports.
    pub clients: Tcp,
}

#[derive(Default)]
pub(crate) struct Links(BTreeMap<LinkId, Link>);

struct Link {
    /// Each frame with the version of nodes.conf that must be synced before it leaves.
    queue: VecDeque<(u64, Bytes)>,
    /// The bytes of the queue, and of the write in progress.
    unsent: usize,
    has_output: Arc<Notify>,
    task: AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Links {
    pub(crate) fn send(&mut self, link: LinkId, frame: Bytes, barrier: u64) {
        if let Some(link) = self.0.get_mut(&link) {
            link.unsent += frame.len();
            link.queue.push_back((barrier, frame));
            link.has_output.notify_one();
        }
    }

    pub(crate) fn close(&mut self, link: LinkId) {
        self.0.remove(&link);
    }

    /// Has each link look again at frames that were waiting for a sync.
    pub(crate) fn wake_all(&self) {
        let waiting = self.0.values().filter(|link| !link.queue.is_empty());
        waiting.for_each(|link| link.has_output.notify_one());
    }

    /// Closes the links with more than `limit` unsent bytes, unless that is 0.
    pub(crate) fn close_overflowed(&mut self, limit: usize) -> Vec<LinkId> {
        let closed = self.0.extract_if(.., |_, link| limit > 0 && link.unsent > limit);
        closed.map(|(id, _)| id).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn unsent(&self, link: LinkId) -> usize {
        self.0.get(&link).map_or(0, |link| link.unsent)
    }

    pub(crate) fn memory(&self) -> usize {
        self.0.values().map(|link| READ_SIZE + link.unsent).sum()
    }

    /// Starts a link's task, which `serve` makes.
    fn add<F: Future<Output = io::Result<()>> + Send + 'static>(
        &mut self,
        membership: &Arc<Membership>,
        id: LinkId,
        serve: impl FnOnce(Task) -> F,
    ) {
        let (this, has_output) = (Arc::clone(membership), Arc::new(Notify::new()));
        let serving =
            serve(Task { membership: Arc::clone(&this), id, has_output: Arc::clone(&has_output) });
        let task = membership.network.runtime.spawn(async move {
            if let Err(error) = serving.await {
                tracing::debug!(link = id.0, %error, "A link of the cluster bus has ended");
            }
            this.drive(|state, now| {
                state.links.close(id);
                state.bus.closed(now, id);
            });
        });
        let link =
            Link { queue: VecDeque::new(), unsent: 0, has_output, task: task.abort_handle() };
        self.0.insert(id, link);
    }
}

pub(crate) fn open(
    membership: &Arc<Membership>,
    links: &mut Links,
    id: LinkId,
    host: String,
    port: u16,
) {
    links.add(membership, id, async move |task| {
        let stream = TcpStream::connect((&*host, port)).await?;
        stream.set_nodelay(true)?;
        let connected = || task.membership.drive(|state, now| state.bus.connected(now, id));
        let Some(tls) = (task.membership.network.tls)() else {
            connected();
            return task.serve(stream).await;
        };
        let name = stream.peer_addr()?.ip().into();
        let stream = TlsConnector::from(tls.client).connect(name, stream).await?;
        connected();
        task.serve(stream).await
    });
}

/// Takes a connection to the bus's port, from a peer that protected mode allows.
pub fn accept(server: &Server, stream: TcpStream, peer: IpAddr) -> io::Result<()> {
    let Some(membership) = Membership::of(server) else { return Ok(()) };
    let (peer, local) = (peer.to_canonical(), stream.local_addr()?.ip().to_canonical());
    stream.set_nodelay(true)?;
    membership.drive(|state, now| {
        let Some(id) = state.bus.accepted(now, peer, local) else { return };
        state.links.add(membership, id, async move |task| {
            let Some(tls) = (task.membership.network.tls)() else {
                return task.serve(stream).await;
            };
            let handshake = TlsAcceptor::from(tls.server).accept(stream);
            task.serve(timeout(tls.handshake_timeout, handshake).await??).await
        });
    });
    Ok(())
}

struct Task {
    membership: Arc<Membership>,
    id: LinkId,
    has_output: Arc<Notify>,
}

impl Task {
    async fn serve(&self, stream: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let (reader, writer) = tokio::io::split(stream);
        tokio::try_join!(self.read(reader), self.write(writer)).map(drop)
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let (membership, mut buffer) = (&self.membership, vec![0; READ_SIZE]);
        loop {
            let len = reader.read(&mut buffer).await?;
            if len == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let earlier = membership.drive(|state, now| {
                state.bus.received(now, self.id, &buffer[..len]);
                state.arrivals.count
            });
            // Links that bring no publications go on, among them those with the answers to pings.
            let must_wait =
                |state: &State| state.arrivals.is_full() && state.arrivals.count > earlier;
            while must_wait(&membership.state.lock()) {
                sleep(BACKPRESSURE_INTERVAL).await;
            }
            // One busy link must not keep the others and the ticker waiting.
            tokio::task::yield_now().await;
        }
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut written = 0;
        loop {
            let output = match self.take_frames(written)[..] {
                [] => Bytes::new(),
                [ref frame] => frame.clone(),
                ref frames => frames.concat().into(),
            };
            written = output.len();
            if output.is_empty() {
                writer.flush().await?;
                self.has_output.notified().await;
            } else {
                writer.write_all(&output).await?;
            }
        }
    }

    /// The frames for the next write, after one of `written` bytes.
    fn take_frames(&self, written: usize) -> Vec<Bytes> {
        let mut state = self.membership.state.lock();
        let State { links, saves, .. } = &mut *state;
        let Some(link) = links.0.get_mut(&self.id) else { return Vec::new() };
        link.unsent -= written;
        let mut size = 0;
        let mut fits = |(barrier, frame): &mut (u64, Bytes)| {
            let is_first = size == 0;
            size += frame.len();
            saves.has_synced(*barrier) && (is_first || size <= WRITE_SIZE)
        };
        std::iter::from_fn(|| link.queue.pop_front_if(&mut fits)).map(|(_, frame)| frame).collect()
    }
}
