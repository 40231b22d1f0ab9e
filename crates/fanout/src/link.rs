//! One connection to a primary's client port.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use slotwise_buffers::Buffer;
use slotwise_config::Settings;
use slotwise_resp::{Protocol, Reply};

use crate::nodes::Node;
use crate::wire::{Framing, framing};

/// The longest reply that is not a string.
const MAX_SMALL_REPLY: usize = 64 << 10;

/// A read that finds nothing for a moment fails with `WouldBlock` or `TimedOut`.
pub trait Socket: Read + Write {}

impl<T: Read + Write> Socket for T {}

/// Connects to a host and a port, with TLS under `tls-cluster`. The duration bounds that, and each write.
pub type Connect = fn(&str, u16, Duration, &Settings) -> Result<Box<dyn Socket>, String>;

/// Why a primary has given no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Failure {
    Unreachable(String),
    /// The connection ended before any of the reply came.
    Closed(String),
    TimedOut,
    /// With the text of its error.
    Login(Vec<u8>),
    Garbled,
    TooMuch,
}

pub(crate) struct Link {
    socket: Box<dyn Socket>,
    pub(crate) used_at: Instant,
}

impl Link {
    /// Connects and logs in. A primary encodes parts of its answers in the connection's `protocol`.
    pub(crate) fn open(
        connect: Connect,
        node: &Node,
        protocol: Protocol,
        settings: &Settings,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let left = deadline.checked_duration_since(Instant::now()).filter(|it| !it.is_zero());
        let timeout = left.ok_or(Failure::TimedOut)?.min(crate::round::node_timeout(settings));
        let socket = connect(&node.host, node.port, timeout, settings);
        let mut link =
            Self { socket: socket.map_err(Failure::Unreachable)?, used_at: Instant::now() };
        let version: &[u8] = if protocol == Protocol::Resp3 { b"3" } else { b"2" };
        let mut hello = vec![&b"HELLO"[..], version, b"SETNAME", b"cluster-queries"];
        if !settings.masterauth().is_empty() {
            let user = Some(&*settings.masteruser).filter(|it| !it.is_empty()).unwrap_or("default");
            hello.extend([b"AUTH", user.as_bytes(), settings.masterauth()]);
        }
        let mut request = Reply::default();
        request.bulks(hello);
        link.send(request.as_bytes(), deadline)?;
        match link.receive(MAX_SMALL_REPLY, deadline)?.strip_prefix(b"-") {
            Some(error) => Err(Failure::Login(error.trim_ascii_end().into())),
            None => Ok(link),
        }
    }

    pub(crate) fn send(&mut self, request: &[u8], deadline: Instant) -> Result<(), Failure> {
        let failure = |error: std::io::Error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Failure::TimedOut,
            _ => Failure::Closed(error.to_string()),
        };
        for piece in request.chunks(MAX_SMALL_REPLY) {
            if Instant::now() >= deadline {
                return Err(Failure::TimedOut);
            }
            self.socket.write_all(piece).map_err(failure)?;
        }
        self.socket.flush().map_err(failure)
    }

    /// Reads one reply of at most `room` bytes. Memory is taken only for bytes that have come.
    pub(crate) fn receive(&mut self, room: usize, deadline: Instant) -> Result<Buffer, Failure> {
        let (mut reply, mut piece) = (Buffer::default(), [0; 16 << 10]);
        let closed = |reply: &Buffer, reason: String| match reply.is_empty() {
            true => Failure::Closed(reason),
            false => Failure::Unreachable(reason),
        };
        // A reply that has come in time is taken, even if another node has used up the time.
        let deadline = deadline.max(Instant::now() + Duration::from_millis(10));
        loop {
            match self.socket.read(&mut piece) {
                Ok(0) => return Err(closed(&reply, "it has closed the connection".into())),
                Ok(len) => reply.extend_from_slice(&piece[..len]),
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => {}
                    _ => return Err(closed(&reply, error.to_string())),
                },
            }
            // Anything else would be scanned anew after each read.
            let is_string = reply.starts_with(b"$") && reply.iter().take(32).any(|&it| it == b'\n');
            match framing(&reply, 1) {
                _ if reply.len() > room => return Err(Failure::TooMuch),
                Framing::Whole => break,
                Framing::Incomplete if Instant::now() >= deadline => return Err(Failure::TimedOut),
                Framing::Incomplete if is_string || reply.len() <= MAX_SMALL_REPLY => {}
                _ => return Err(Failure::Garbled),
            }
        }
        self.used_at = Instant::now();
        Ok(reply)
    }
}
