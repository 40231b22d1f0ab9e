//! Listening, and dealing connections out to the shard threads in turn.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slotwise_engine::Settings;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::shard_thread::{Arrival, Door};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 4096;
/// How long to wait after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) fn bind(settings: &Settings) -> Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for address in settings.bind.split_whitespace() {
        let optional = address.strip_prefix('-');
        let host = optional.unwrap_or(address);
        match listen(host, settings.port) {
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

fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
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
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// Accepts in the background, on the calling thread's runtime.
pub(crate) fn accept(listeners: Vec<TcpListener>, doors: Vec<Door>) {
    let dealer = Rc::new(Dealer {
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
    doors: Vec<Door>,
    dealt: Cell<u64>,
}

impl Dealer {
    fn deal(&self, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let turn = self.dealt.replace(self.dealt.get() + 1);
        let id = turn + 1;
        tracing::debug!(client = id, %peer, "accepted a connection");
        socket.set_nodelay(true)?;
        let arrival = Arrival {
            id,
            socket: socket.into_std()?,
        };
        self.doors[turn as usize % self.doors.len()]
            .send(arrival)
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }
}
