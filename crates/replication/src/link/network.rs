//! The seam between a replica and the network.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result};
use slotwise_config::{Primary, Settings};
use slotwise_engine::Endpoints;

/// How long a read waits before the link's thread looks at its other duties.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A connection to a primary. A read that finds nothing for a moment fails with `WouldBlock`.
pub trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

/// How a replica reaches its primary.
pub trait Network: Send + Sync {
    /// Takes no longer than `repl-timeout` for each address.
    fn connect(
        &self,
        primary: &Primary,
        settings: &Settings,
    ) -> Result<(Box<dyn Socket>, Endpoints)>;
}

/// The operating system's sockets.
pub struct Tcp {
    /// Makes a TLS connection of a socket to the named host, handshake included.
    pub encrypt: fn(TcpStream, &str, &Settings) -> Result<Box<dyn Socket>>,
}

impl Network for Tcp {
    fn connect(
        &self,
        primary: &Primary,
        settings: &Settings,
    ) -> Result<(Box<dyn Socket>, Endpoints)> {
        let timeout = Duration::from_secs(settings.repl_timeout);
        self.open((&primary.host, primary.port), settings.tls_replication, timeout, settings)
    }
}

impl Tcp {
    /// Connects to any server. `timeout` applies to each address, to the TLS handshake and to writes.
    pub fn open(
        &self,
        (host, port): (&str, u16),
        uses_tls: bool,
        timeout: Duration,
        settings: &Settings,
    ) -> Result<(Box<dyn Socket>, Endpoints)> {
        let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs().context("cannot resolve")? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = outcome.context("cannot connect")?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout))?;
        stream.set_read_timeout(Some(timeout))?;
        let endpoints = Endpoints {
            peer: stream.peer_addr()?.to_string().into(),
            local: stream.local_addr()?.to_string().into(),
            descriptor: stream.as_raw_fd(),
        };
        let handle = stream.try_clone()?;
        let socket: Box<dyn Socket> = if uses_tls {
            (self.encrypt)(stream, host, settings).context("cannot set up TLS")?
        } else {
            Box::new(stream)
        };
        handle.set_read_timeout(Some(POLL_INTERVAL))?;
        Ok((socket, endpoints))
    }
}
