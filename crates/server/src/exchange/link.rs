//! A connection to the target of a MIGRATE.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use slotwise_config::Settings;
use slotwise_engine::{Exchange, Interruption};
use slotwise_replication::Socket;

/// What a connection must have been made for, to be used again.
#[derive(PartialEq)]
pub(super) struct Target {
    host: String,
    port: u16,
    uses_tls: bool,
    credentials: Vec<Vec<u8>>,
}

impl Target {
    pub(super) fn of(exchange: &Exchange) -> Option<Self> {
        Some(Self {
            host: str::from_utf8(exchange.host).ok()?.to_owned(),
            port: str::from_utf8(exchange.port).ok()?.parse().ok()?,
            uses_tls: exchange.settings.tls_cluster,
            credentials: exchange.credentials.iter().map(|word| word.to_vec()).collect(),
        })
    }
}

/// It does not block while it is in the cache.
pub(super) struct Link {
    pub(super) socket: Box<dyn Socket>,
    /// The same connection, below any TLS.
    stream: TcpStream,
}

impl Link {
    pub(super) fn open(
        target: &Target,
        timeout: Duration,
        settings: &Settings,
    ) -> Result<Self, Interruption> {
        let addresses = (&*target.host, target.port).to_socket_addrs();
        let stream = addresses
            .map_err(|_| Interruption::Addressing)?
            .find_map(|address| TcpStream::connect_timeout(&address, timeout).ok())
            .ok_or(Interruption::Sending)?;
        Self::on(stream, target, timeout, settings).map_err(|error| {
            tracing::warn!(error = format!("{error:#}"), "MIGRATE cannot set up its connection");
            Interruption::Sending
        })
    }

    fn on(
        stream: TcpStream,
        target: &Target,
        timeout: Duration,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        stream.set_nodelay(true)?;
        set_timeouts(&stream, timeout)?;
        let socket = match target.uses_tls {
            true => crate::tls::connect(stream.try_clone()?, &target.host, settings)?,
            false => Box::new(stream.try_clone()?),
        };
        Ok(Self { socket, stream })
    }

    pub(super) fn block_for(&self, timeout: Duration) -> io::Result<()> {
        self.stream.set_nonblocking(false)?;
        set_timeouts(&self.stream, timeout)
    }

    pub(super) fn stop_blocking(&self) -> io::Result<()> {
        self.stream.set_nonblocking(true)
    }

    /// False if the other server has closed the connection, or has spoken out of turn.
    pub(super) fn is_quiet(&mut self) -> bool {
        self.socket.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub(super) fn await_input(&self, deadline: Instant) -> io::Result<()> {
        let left = deadline.checked_duration_since(Instant::now());
        let left =
            left.and_then(|left| Timespec::try_from(left).ok()).ok_or(ErrorKind::TimedOut)?;
        match poll(&mut [PollFd::new(&self.stream, PollFlags::IN)], Some(&left)) {
            Ok(1..) => Ok(()),
            _ => Err(ErrorKind::TimedOut.into()),
        }
    }
}

fn set_timeouts(stream: &TcpStream, timeout: Duration) -> io::Result<()> {
    stream.set_write_timeout(Some(timeout))?;
    stream.set_read_timeout(Some(timeout))
}
