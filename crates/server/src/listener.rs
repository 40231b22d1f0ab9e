//! Listening, and dealing connections out to the shard threads.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slotwise_dispatch::Cluster;
use slotwise_engine::{Endpoints, Settings};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::admission::{self, Seats};
use crate::shard_thread::{Arrival, Door};

/// How long to wait after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) fn bind(settings: &Settings) -> Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for address in settings.bind.split_whitespace() {
        let optional = address.strip_prefix('-');
        let host = optional.unwrap_or(address);
        match listen(host, settings.port, settings.tcp_backlog) {
            Err(error) if optional.is_some() && error.kind() != ErrorKind::AddrInUse => {
                tracing::warn!(host, %error, "skipping an optional address");
            }
            result => listeners.push(
                result.with_context(|| format!("cannot listen on {host}:{}", settings.port))?,
            ),
        }
    }
    ensure!(
        !listeners.is_empty(),
        "bind names no address that can be listened on"
    );
    Ok(listeners)
}

fn listen(host: &str, port: u16, backlog: i32) -> io::Result<TcpListener> {
    let address = match host {
        "*" => SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), port),
        "::*" => SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), port),
        _ => (host, port)
            .to_socket_addrs()?
            .next()
            .ok_or(ErrorKind::AddrNotAvailable)?,
    };
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    TcpListener::from_std(socket.into())
}

/// Accepts in the background, on the calling thread's runtime.
pub(crate) fn accept(listeners: Vec<TcpListener>, doors: Vec<Door>, cluster: Arc<Cluster>) {
    let dealer = Rc::new(Dealer {
        settings: RefCell::new(cluster.server().settings()),
        cluster,
        seats: Seats::new(doors.len()),
        doors,
        dealt: Cell::new(0),
    });
    for listener in listeners {
        let dealer = Rc::clone(&dealer);
        tokio::task::spawn_local(async move {
            loop {
                if let Err(error) = listener
                    .accept()
                    .await
                    .and_then(|(socket, peer)| dealer.deal(socket, peer))
                {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        });
    }
}

struct Dealer {
    cluster: Arc<Cluster>,
    settings: RefCell<Arc<Settings>>,
    doors: Vec<Door>,
    seats: Seats,
    dealt: Cell<u64>,
}

impl Dealer {
    fn deal(&self, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let (server, mut settings) = (self.cluster.server(), self.settings.borrow_mut());
        if settings.epoch() != server.epoch() {
            *settings = server.settings();
        }
        let mut socket = socket.into_std()?;
        let Some(seat) = self
            .seats
            .take(settings.maxclients, self.dealt.get() as usize)
        else {
            server.clients.count_rejection();
            // A new socket has room for this, and a peer that is gone needs no answer.
            _ = socket.write(b"-ERR max number of clients reached\r\n");
            return Ok(());
        };
        self.dealt.update(|dealt| dealt + 1);
        let id = self.dealt.get();
        tracing::debug!(client = id, %peer, "accepted a connection");
        socket.set_nodelay(true)?;
        admission::keep_alive((&socket).into(), &settings)?;
        let endpoints = Endpoints {
            peer: peer.to_string().into(),
            local: socket.local_addr()?.to_string().into(),
            descriptor: socket.as_raw_fd(),
        };
        self.doors[seat.thread]
            .send(Arrival {
                id,
                socket,
                endpoints,
                seat,
            })
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }
}
