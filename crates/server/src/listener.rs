//! The sockets that the server listens on.

mod lending;

use std::fs::{self, Permissions};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{self, Poll, Waker, ready};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::errno::Errno;
use slotwise_cluster::bus_port;
use slotwise_config::Settings;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;

use crate::problems::Problems;
use crate::{admission, files};

/// How long to wait after a failed accept, which mostly means that descriptors have run out.
pub(crate) const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const NOWHERE: &str = "bind, port, tls-port and unixsocket leave nothing to listen on";

struct Listener {
    socket: Arc<Socket>,
    /// With the runtime of the thread that accepts. `None` since the socket has been [lent](lending).
    registration: Option<AsyncFd<Arc<Socket>>>,
    /// The word of `bind` and the port, or `None` for a Unix socket.
    place: Option<(String, u16)>,
    is_tls: bool,
    /// What every connection's local address is, unless the socket listens on all.
    local: Option<SocketAddr>,
    /// The `tcp-keepalive` that connections inherit, with the other options for clients.
    tuned_for: Option<u64>,
}

impl Listener {
    /// Has `socket`, which is bound, listen.
    fn new(
        socket: Socket,
        place: Option<(String, u16)>,
        is_tls: bool,
        settings: &Settings,
    ) -> io::Result<Self> {
        let local = socket.local_addr()?.as_socket().filter(|it| !it.ip().is_unspecified());
        // Linux copies the options to each connection, which saves it five system calls.
        let is_inherited = cfg!(target_os = "linux") && place.is_some();
        if is_inherited {
            admission::tune((&socket).into(), settings)?;
        }
        socket.set_nonblocking(true)?;
        socket.listen(settings.tcp_backlog)?;
        let socket = Arc::new(socket);
        let registration = Some(register(&socket)?);
        let tuned_for = is_inherited.then_some(settings.tcp_keepalive);
        Ok(Self { socket, registration, place, is_tls, local, tuned_for })
    }

    fn accept(&self) -> io::Result<Incoming> {
        let Self { is_tls, local, tuned_for, .. } = *self;
        let (socket, peer) = accept_nonblocking(&self.socket)?;
        Ok(Incoming { socket, peer: peer.as_socket(), is_tls, local, tuned_for })
    }

    fn poll_accept(&mut self, cx: &mut task::Context) -> Poll<io::Result<Incoming>> {
        if self.registration.is_none() {
            self.registration = Some(register(&self.socket)?);
        }
        let registration = self.registration.as_ref().expect("it has just been made");
        loop {
            let mut readiness = ready!(registration.poll_read_ready(cx))?;
            if let Ok(accepted) = readiness.try_io(|_| self.accept()) {
                return Poll::Ready(accepted);
            }
        }
    }
}

/// Has the current runtime watch `socket`.
#[expect(unsafe_code)]
fn register(socket: &Arc<Socket>) -> io::Result<AsyncFd<Arc<Socket>>> {
    // SAFETY: a `Socket` owns its descriptor, and nothing replaces or closes this one while it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(Arc::clone(socket), Interest::READABLE) }?)
}

#[cfg(target_os = "linux")]
fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept4(nix::libc::SOCK_CLOEXEC | nix::libc::SOCK_NONBLOCK)
}

#[cfg(not(target_os = "linux"))]
fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept().and_then(|accepted| accepted.0.set_nonblocking(true).map(|()| accepted))
}

/// A new connection, whose socket does not block. The last three fields are its listener's.
pub(crate) struct Incoming {
    pub(crate) socket: Socket,
    /// The peer of a Unix socket has no address.
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) is_tls: bool,
    pub(crate) local: Option<SocketAddr>,
    pub(crate) tuned_for: Option<u64>,
}

/// All listening sockets. CONFIG SET replaces them from any thread, without waiting for the threads
/// that accept from them.
#[derive(Clone)]
pub(crate) struct Listeners {
    /// The main thread's.
    pub(crate) clients: Sockets,
    /// The admin thread's, if there is a `metrics-port`.
    metrics: Option<Sockets>,
    /// The cluster bus's, on a member of a cluster.
    bus: Option<Sockets>,
}

impl Listeners {
    pub(crate) fn bind(settings: &Settings) -> Result<Self> {
        let this = Self { clients: Sockets::new(Handle::current()), metrics: None, bus: None };
        this.move_to(settings)?;
        let path = &settings.unixsocket;
        if !path.is_empty() {
            let listener = bind_unix(path, settings.unixsocketperm)
                .and_then(|socket| Listener::new(socket, None, false, settings))
                .with_context(|| cannot_listen_at(path))?;
            this.clients.lock().listeners.push(listener);
        }
        ensure!(!this.clients.lock().listeners.is_empty(), NOWHERE);
        Ok(this)
    }

    /// Also listens on `metrics-port`, for the thread that drives `runtime`.
    pub(crate) fn bind_metrics(&mut self, settings: &Settings, runtime: Handle) -> Result<Sockets> {
        let sockets = self.metrics.insert(Sockets::new(runtime));
        sockets.move_to(settings, &[(settings.metrics_port, false)])?;
        Ok(sockets.clone())
    }

    /// Also listens on the cluster bus's port, for the thread that drives `runtime`.
    pub(crate) fn bind_bus(&mut self, settings: &Settings, runtime: Handle) -> Result<Sockets> {
        let sockets = self.bus.insert(Sockets::new(runtime));
        sockets.move_to(settings, &[(bus_port(settings)?, false)])?;
        Ok(sockets.clone())
    }

    /// Listens where `bind` and the ports say.
    pub(crate) fn move_to(&self, settings: &Settings) -> Result<()> {
        let bus =
            self.bus.as_ref().map(|it| bus_port(settings).map(|port| (it, port))).transpose()?;
        self.clients.move_to(settings, &[(settings.port, false), (settings.tls_port, true)])?;
        if let Some((sockets, port)) = bus {
            sockets.move_to(settings, &[(port, false)])?;
        }
        let ports = [(settings.metrics_port, false)];
        self.metrics.iter().try_for_each(|sockets| sockets.move_to(settings, &ports))
    }
}

/// The sockets that one thread accepts from.
#[derive(Clone)]
pub(crate) struct Sockets {
    runtime: Handle,
    open: Arc<Mutex<Open>>,
}

#[derive(Default)]
struct Open {
    listeners: Vec<Listener>,
    acceptor: Option<Waker>,
    /// How often listeners may have been opened or closed.
    changes: u64,
}

impl Sockets {
    fn new(runtime: Handle) -> Self {
        Self { runtime, open: Arc::default() }
    }

    /// Listens on `ports`, each with whether it is for TLS. Sockets that are still wanted stay open.
    fn move_to(&self, settings: &Settings, ports: &[(u16, bool)]) -> Result<()> {
        let mut missing: Vec<_> = (ports.iter())
            .flat_map(|&(port, is_tls)| places(settings, port).map(move |place| (place, is_tls)))
            .collect();
        let (_runtime, mut open) = (self.runtime.enter(), self.lock());
        open.changes += 1;
        if let Some(acceptor) = open.acceptor.take() {
            acceptor.wake();
        }
        // Closing comes first, since an old address may overlap a new one.
        open.listeners.retain(|listener| {
            listener.place.clone().is_none_or(|place| {
                let wanted = (place, listener.is_tls);
                missing.extract_if(.., |place| *place == wanted).next().is_some()
            })
        });
        for (place, is_tls) in missing {
            open.listeners.extend(listen_on(&place, is_tls, settings)?);
        }
        Ok(())
    }

    pub(crate) async fn accept(&self) -> io::Result<Incoming> {
        poll_fn(|cx| self.poll_accept(cx)).await
    }

    fn poll_accept(&self, cx: &mut task::Context) -> Poll<io::Result<Incoming>> {
        let mut open = self.lock();
        for (index, listener) in open.listeners.iter_mut().enumerate() {
            if let accepted @ Poll::Ready(_) = listener.poll_accept(cx) {
                // The listeners take turns.
                open.listeners.rotate_left(index + 1);
                return accepted;
            }
        }
        open.acceptor = Some(cx.waker().clone());
        Poll::Pending
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.open.lock().expect("a panic aborts")
    }
}

/// Notes what would keep the server from listening, as far as that shows without binding.
pub(crate) fn check(settings: &Settings, problems: &mut Problems) {
    let bus = settings.is_cluster_member().then(|| problems.note(bus_port(settings))).flatten();
    let ports = [settings.port, settings.tls_port, settings.metrics_port, bus.unwrap_or(0)];
    let mut taken: Vec<SocketAddr> = Vec::new();
    for (word, port) in ports.into_iter().flat_map(|port| places(settings, port)) {
        let host = word.strip_prefix('-').unwrap_or(&word);
        let address = match resolve(host, port) {
            Err(_) if word.starts_with('-') => continue,
            Ok(address) if taken.iter().any(|other| overlap(address, *other)) => {
                Err(Errno::EADDRINUSE.into())
            }
            outcome => outcome,
        };
        taken.extend(problems.note(address.with_context(|| cannot_listen_on(host, port))));
    }
    let path = &settings.unixsocket;
    if !path.is_empty() {
        let outcome = SockAddr::unix(path).and_then(|_| match fs::symlink_metadata(path) {
            Ok(file) if file.file_type().is_socket() => Ok(()),
            Ok(_) => Err(Errno::EADDRINUSE.into()),
            Err(_) => files::may_write(path),
        });
        problems.note(outcome.with_context(|| cannot_listen_at(path)));
    } else if places(settings, settings.port.max(settings.tls_port)).next().is_none() {
        problems.extend([anyhow!(NOWHERE)]);
    }
}

fn overlap(a: SocketAddr, b: SocketAddr) -> bool {
    let is_same_host = a.ip() == b.ip() || a.ip().is_unspecified() || b.ip().is_unspecified();
    a.port() == b.port() && a.is_ipv4() == b.is_ipv4() && is_same_host
}

fn cannot_listen_on(host: &str, port: u16) -> String {
    format!("cannot listen on {host}:{port}")
}

fn cannot_listen_at(path: &str) -> String {
    format!("cannot listen on unixsocket {path:?}")
}

/// Each address of `bind` with `port`, or nothing if `port` is 0.
fn places(settings: &Settings, port: u16) -> impl Iterator<Item = (String, u16)> {
    let addresses = settings.bind.split_whitespace().filter(move |_| port != 0);
    addresses.map(move |address| (address.to_owned(), port))
}

/// `None` for an optional address that this machine lacks.
fn listen_on(place: &(String, u16), is_tls: bool, settings: &Settings) -> Result<Option<Listener>> {
    let (address, port) = place;
    let optional = address.strip_prefix('-');
    let host = optional.unwrap_or(address);
    let listen = |socket| Listener::new(socket, Some(place.clone()), is_tls, settings);
    match bind_tcp(host, *port).and_then(listen) {
        Err(error) if optional.is_some() && error.kind() != ErrorKind::AddrInUse => {
            tracing::warn!(host, %error, "skipping an optional address");
            Ok(None)
        }
        result => result.map(Some).with_context(|| cannot_listen_on(host, *port)),
    }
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

fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    Ok(match host {
        "*" => SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), port),
        "::*" => SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), port),
        _ => (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?,
    })
}

fn bind_tcp(host: &str, port: u16) -> io::Result<Socket> {
    let address = resolve(host, port)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}
