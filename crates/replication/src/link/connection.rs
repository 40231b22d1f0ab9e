//! The connection to the primary. No wait on the connection outlasts `repl-timeout`, or outlasts
//! the link by much.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use slotwise_buffers::Buffer;
use slotwise_engine::Endpoints;

use super::{Link, Phase, Socket};
use crate::Handles;
use crate::state::encode;

const READ_SIZE: usize = 256 * 1024;
/// The longest reply of a handshake.
const MAX_LINE_LEN: usize = 64 * 1024;

pub(super) struct Connection<'l> {
    link: &'l Link,
    socket: Box<dyn Socket>,
    scratch: Buffer,
    /// What has arrived and not been used.
    pub(super) input: Buffer,
    /// Since when the replica has waited for the primary in vain.
    waiting_since: Option<Instant>,
}

impl<'l> Connection<'l> {
    pub(super) fn connect(link: &'l Link) -> Result<(Self, Endpoints)> {
        let server = link.shards.server();
        let network = &Handles::of(server).network;
        let (socket, endpoints) = network.connect(&link.primary, &server.settings())?;
        let scratch = vec![0; READ_SIZE].into();
        Ok((
            Self { link, socket, scratch, input: Buffer::default(), waiting_since: None },
            endpoints,
        ))
    }

    /// Adds to the input, unless nothing comes for a moment.
    pub(super) fn poll(&mut self) -> Result<()> {
        let started = Instant::now();
        let read = self.socket.read(&mut self.scratch);
        let mut state = self.link.state()?;
        match read {
            Ok(0) => bail!("the primary has closed the connection"),
            Ok(len) => {
                (state.link.heard_at, self.waiting_since) = (Instant::now(), None);
                let traffic = self.link.shards.server().replication_traffic();
                traffic.received.fetch_add(len as u64, Relaxed);
                if let Phase::Syncing { read, .. } = &mut state.link.phase {
                    *read += len as u64;
                }
                drop(state);
                self.input.extend_from_slice(&self.scratch[..len]);
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                let silence = self.waiting_since.get_or_insert(started).elapsed();
                ensure!(
                    silence.as_secs() < state.shared.settings.repl_timeout,
                    "the primary has been silent for repl-timeout"
                );
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes)?;
        self.socket.flush()
    }

    pub(super) fn send(&mut self, command: &[&str]) -> io::Result<()> {
        self.write(&encode(command))
    }

    /// The next line that is not empty. A primary sends empty lines to show that it is alive.
    pub(super) fn line(&mut self) -> Result<String> {
        loop {
            let Some(end) = memchr::memchr(b'\n', &self.input) else {
                ensure!(self.input.len() <= MAX_LINE_LEN, "the primary's reply is too long");
                self.poll()?;
                continue;
            };
            let line = String::from_utf8_lossy(self.input[..end].trim_ascii_end()).into_owned();
            self.input.drain(..=end);
            if !line.is_empty() {
                return Ok(line);
            }
        }
    }

    pub(super) fn ask(&mut self, command: &[&str]) -> Result<String> {
        self.send(command)?;
        self.line()
    }
}
