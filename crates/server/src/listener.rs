//! Listening, and assigning connections to the shard threads.

use std::cell::{Cell, RefCell};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{Endpoints, SharedState};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::access;
use crate::admission::{self, Permits};
use crate::shard_thread::{AcceptQueue, Accepted};
use crate::tls::CurrentTlsConfig;

/// How long to wait after a failed accept, which mostly means that descriptors have run out.
pub(crate) const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    socket: AsyncFd<Socket>,
    is_tls: bool,
}

impl Listener {
    #[expect(unsafe_code)]
    fn new(socket: Socket, is_tls: bool) -> io::Result<Self> {
        // SAFETY: a `Socket` owns its descriptor, and nothing replaces or closes this one while it is registered.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
        Ok(Self { socket, is_tls })
    }
}

pub(crate) fn bind(settings: &Settings) -> Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for (port, is_tls) in [(settings.port, false), (settings.tls_port, true)] {
        for socket in bind_port(settings, port)? {
            listeners.push(Listener::new(socket, is_tls)?);
        }
    }
    let path = &settings.unixsocket;
    if !path.is_empty() {
        let listener = bind_unix(path, settings.unixsocketperm)
            .and_then(|socket| Listener::new(listen(socket, settings)?, false));
        listeners.push(listener.with_context(|| format!("cannot listen on unixsocket {path:?}"))?);
    }
    ensure!(
        !listeners.is_empty(),
        "bind, port, tls-port and unixsocket leave nothing to listen on"
    );
    Ok(listeners)
}

/// Listens on `port` at each address of `bind`, or nowhere if `port` is 0.
pub(crate) fn bind_port(settings: &Settings, port: u16) -> Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for address in settings.bind.split_whitespace().filter(|_| port != 0) {
        let optional = address.strip_prefix('-');
        let host = optional.unwrap_or(address);
        match bind_tcp(host, port).and_then(|socket| listen(socket, settings)) {
            Err(error) if optional.is_some() && error.kind() != ErrorKind::AddrInUse => {
                tracing::warn!(host, %error, "skipping an optional address");
            }
            result => {
                sockets.push(result.with_context(|| format!("cannot listen on {host}:{port}"))?)
            }
        }
    }
    Ok(sockets)
}

fn listen(socket: Socket, settings: &Settings) -> io::Result<Socket> {
    socket.set_nonblocking(true)?;
    socket.listen(settings.tcp_backlog)?;
    Ok(socket)
}

/// Nobody can connect before the socket listens, so its permissions are set in time.
fn bind_unix(path: &str, mode: u32) -> io::Result<Socket> {
    let address = SockAddr::unix(path)?;
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        // A crash leaves a file that nobody answers on. Anything else at that path must stay.
        let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        probe.set_nonblocking(true)?;
        if probe.connect(&address).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&address)?;
    if mode != 0 {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(socket)
}

fn bind_tcp(host: &str, port: u16) -> io::Result<Socket> {
    let address = match host {
        "*" => SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), port),
        "::*" => SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), port),
        _ => (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?,
    };
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Accepts in the background, on the calling thread's runtime.
pub(crate) fn accept(
    listeners: Vec<Listener>,
    accept_queues: Vec<AcceptQueue>,
    shards: Arc<Shards>,
    tls: CurrentTlsConfig,
) {
    let acceptor = Rc::new(Acceptor {
        shared: RefCell::new(shards.server().shared()),
        shards,
        permits: Permits::new(accept_queues.len()),
        accept_queues,
        tls,
        accepted: Cell::new(0),
    });
    for listener in listeners {
        let acceptor = Rc::clone(&acceptor);
        tokio::task::spawn_local(async move {
            loop {
                let accepted = listener.socket.async_io(Interest::READABLE, Socket::accept).await;
                if let Err(error) = accepted.and_then(|(socket, peer)| {
                    acceptor.assign(socket, peer.as_socket(), listener.is_tls)
                }) {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        });
    }
}

struct Acceptor {
    shards: Arc<Shards>,
    shared: RefCell<Arc<SharedState>>,
    accept_queues: Vec<AcceptQueue>,
    permits: Permits,
    tls: CurrentTlsConfig,
    accepted: Cell<u64>,
}

impl Acceptor {
    /// The peer of a Unix socket has no address.
    fn assign(&self, socket: Socket, peer: Option<SocketAddr>, is_tls: bool) -> io::Result<()> {
        let (server, mut shared) = (self.shards.server(), self.shared.borrow_mut());
        if shared.epoch() != server.epoch() {
            *shared = server.shared();
        }
        let settings = &shared.settings;
        socket.set_nonblocking(true)?;
        let refuse = |reply: &[u8]| {
            // A TLS client could not read the refusal, and is not worth a handshake.
            if !is_tls {
                // A new socket has room for the refusal, and a peer that is gone needs no answer.
                _ = socket.send(reply);
            }
            Ok(())
        };
        if peer.is_some_and(|peer| access::is_refused(&shared, peer.ip())) {
            server.clients.count_rejection();
            return refuse(access::PROTECTED_MODE_REFUSAL);
        }
        let Some(permit) = self.permits.take(settings.maxclients, self.accepted.get() as usize)
        else {
            server.clients.count_rejection();
            return refuse(b"-ERR max number of clients reached\r\n");
        };
        self.accepted.update(|accepted| accepted + 1);
        let id = server.clients.new_id();
        let name = |address: Option<SocketAddr>| {
            address
                .map_or_else(|| format!("{}:0", settings.unixsocket), |address| address.to_string())
                .into()
        };
        let endpoints = Endpoints {
            peer: name(peer),
            local: name(socket.local_addr()?.as_socket()),
            descriptor: socket.as_raw_fd(),
        };
        tracing::debug!(client = id, peer = %endpoints.peer, "accepted a connection");
        if peer.is_some() {
            socket.set_tcp_nodelay(true)?;
            admission::keep_alive((&socket).into(), settings)?;
        }
        self.accept_queues[permit.thread]
            .send(Accepted {
                id,
                socket: socket.into(),
                tls: is_tls.then(|| self.tls.get()),
                endpoints,
                permit,
            })
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }
}
