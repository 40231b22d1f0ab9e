//! One connection of a load: it sends a batch, and checks the replies as they come.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;
use mio::{Interest, Poll, Token};
use rustls::StreamOwned;

use super::tls::TlsPort;
use crate::template::Template;
use crate::wire::{Awaited, PATIENCE};

/// A read buffer doubles when a read fills it: up to the greater size, or to hold a longer string.
const READ_BUFFER: Range<usize> = 1024..64 * 1024;

/// Where the connections get their operations.
pub(super) struct Source {
    pub(super) template: Template,
    pub(super) rng: Rng,
    /// Sequence numbers of the operations still to send. They carry on from run to run.
    pub(super) unsent: Range<u64>,
}

impl Source {
    pub(super) fn new(template: Template) -> Self {
        Source { template, rng: Rng::with_seed(0), unsent: 0..0 }
    }
}

/// A blocking socket.
pub(super) fn open(address: SocketAddr) -> Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Ok(socket)
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub(super) struct Connection {
    socket: Box<dyn Stream>,
    index: usize,
    /// A copy of the template for each operation of a pipeline.
    pub(super) batch: Vec<u8>,
    unwritten: Range<usize>,
    input: Vec<u8>,
    /// The start of `input` holds this much of a value that is not yet complete.
    partial: usize,
    pub(super) awaited: Awaited,
}

impl Connection {
    /// Its events have `index` as their token.
    pub(super) fn new(
        mut socket: TcpStream,
        tls: Option<&TlsPort>,
        poll: &Poll,
        index: usize,
        batch: Vec<u8>,
    ) -> Result<Self> {
        let session = tls.map(|tls| tls.shake_hands(&mut socket)).transpose()?;
        socket.set_nonblocking(true)?;
        let mut socket = mio::net::TcpStream::from_std(socket);
        let interest = Interest::READABLE | Interest::WRITABLE;
        poll.registry().register(&mut socket, Token(index), interest)?;
        let socket: Box<dyn Stream> = match session {
            Some(session) => Box::new(StreamOwned::new(session, socket)),
            None => Box::new(socket),
        };
        let (input, awaited) = (vec![0; READ_BUFFER.start], Awaited::default());
        Ok(Connection { socket, index, batch, unwritten: 0..0, input, partial: 0, awaited })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.awaited.values > 0
    }

    pub(super) fn send_one(&mut self, source: &mut Source) -> Result<()> {
        source.unsent.end += 1;
        self.send_batch(source)
    }

    pub(super) fn send_batch(&mut self, source: &mut Source) -> Result<()> {
        let Source { template, rng, unsent } = source;
        self.unwritten = 0..0;
        for (copy, sequence) in self.batch.chunks_exact_mut(template.bytes.len()).zip(unsent) {
            template.fill_for(self.index, copy, sequence, rng);
            self.unwritten.end += copy.len();
            self.awaited.values += template.commands;
        }
        self.write()
    }

    pub(super) fn write(&mut self) -> Result<()> {
        while !self.unwritten.is_empty() {
            match self.socket.write(&self.batch[self.unwritten.clone()]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => self.unwritten.start += written?,
            }
        }
        // TLS keeps what the socket would not take.
        match self.socket.flush() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            flushed => Ok(flushed?),
        }
    }

    pub(super) fn read(&mut self) -> Result<()> {
        while self.is_busy() {
            let received = match self.socket.read(&mut self.input[self.partial..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                received => received?,
            };
            ensure!(received > 0, "the server closed a connection");
            let filled = self.partial + received;
            let used = self.awaited.consume(&self.input[..filled])?;
            if used > 0 {
                self.input.copy_within(used..filled, 0);
            }
            self.partial = filled - used;
            if filled == self.input.len() && (filled < READ_BUFFER.end || used == 0) {
                self.input.resize(2 * filled, 0);
            }
        }
        Ok(())
    }
}
