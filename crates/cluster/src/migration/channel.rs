//! A connection to the client port of a task's other node. No wait on it outlasts the attempt by much.

use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use slotwise_buffers::Buffer;
use slotwise_engine::{INTERNAL_USER, Server};
use slotwise_replication::Socket;
use slotwise_resp::Reply;

use super::task::Attempt;

const READ_SIZE: usize = 256 * 1024;
/// The longest line of a reply, which may list every other slot.
const MAX_LINE_LEN: usize = 128 * 1024;
/// The longest wait for a connection or a write, during which an attempt's end goes unnoticed.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a task's other node may take to answer a question.
pub(super) const INQUIRY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Channel {
    socket: Box<dyn Socket>,
    attempt: Arc<Attempt>,
    scratch: Buffer,
    /// What has arrived and not been used.
    input: Buffer,
    /// How long the other node may be silent when something is expected of it.
    timeout: Duration,
    waiting_since: Option<Instant>,
}

/// Encodes CLUSTER SYNCSLOTS with these arguments.
pub(super) fn syncslots(args: &[&str]) -> Vec<u8> {
    encode(&[&["CLUSTER", "SYNCSLOTS"], args].concat())
}

fn encode(command: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut encoded = Reply::default();
    encoded.bulks(command);
    encoded.into_bytes()
}

/// The stage of the task on its other node, if that knows the task.
pub(super) fn ask_for_stage(
    server: &Server,
    node: &str,
    attempt: &Arc<Attempt>,
) -> Result<Option<String>> {
    let mut channel = Channel::open(server, node, attempt, INQUIRY_TIMEOUT)?;
    let mut line = channel.ask(&["CLUSTER", "MIGRATION", "STATUS", "ID", &attempt.plan.id])?;
    if line == "*0" {
        return Ok(None);
    }
    ensure!(line == "*1", "Error reply to CLUSTER MIGRATION STATUS: {line}");
    while line != "state" {
        line = channel.line()?;
    }
    channel.line()?;
    channel.line().map(Some)
}

impl Channel {
    /// Connects, and logs in with the internal secret.
    pub(super) fn open(
        server: &Server,
        node: &str,
        attempt: &Arc<Attempt>,
        timeout: Duration,
    ) -> Result<Self> {
        let member = crate::member(server, node.as_bytes());
        let endpoint = member.with_context(|| format!("Node {node} was not found"))?.endpoint;
        let socket = crate::connect(server, &endpoint, timeout.min(SOCKET_TIMEOUT))
            .with_context(|| format!("Unable to connect to node {node}"))?;
        let mut channel = Self {
            socket,
            attempt: Arc::clone(attempt),
            scratch: vec![0; READ_SIZE].into(),
            input: Buffer::default(),
            timeout,
            waiting_since: None,
        };
        channel.send(&encode(&[b"AUTH", INTERNAL_USER, &crate::secret(server)]))?;
        channel.expect("+OK", "AUTH")?;
        Ok(channel)
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.socket.write_all(bytes)?;
        Ok(self.socket.flush()?)
    }

    /// The first line of a command's reply.
    pub(super) fn ask(&mut self, command: &[&str]) -> Result<String> {
        self.send(&encode(command))?;
        self.line()
    }

    /// Reads the reply to `what`, which must be `wanted`.
    pub(super) fn expect(&mut self, wanted: &str, what: &str) -> Result<()> {
        let line = self.line()?;
        ensure!(line == wanted, "Error reply to {what}: {line}");
        Ok(())
    }

    /// The next line that is not empty. A source sends empty lines to show that it is alive.
    pub(super) fn line(&mut self) -> Result<String> {
        loop {
            let Some(end) = self.input.iter().position(|&byte| byte == b'\n') else {
                ensure!(self.input.len() <= MAX_LINE_LEN, "A reply is too long");
                self.poll()?;
                self.ensure_alive()?;
                continue;
            };
            let line = String::from_utf8_lossy(self.input[..end].trim_ascii_end()).into_owned();
            self.input.drain(..=end);
            if !line.is_empty() {
                return Ok(line);
            }
        }
    }

    /// Whatever has arrived, which is nothing if nothing comes for a moment.
    pub(super) fn receive(&mut self) -> Result<Buffer> {
        if self.input.is_empty() {
            self.poll()?;
        }
        Ok(std::mem::take(&mut self.input))
    }

    pub(super) fn ensure_alive(&self) -> Result<()> {
        ensure!(
            self.waiting_since.is_none_or(|since| since.elapsed() < self.timeout),
            "Connection timeout"
        );
        Ok(())
    }

    /// Forgives the silence so far.
    pub(super) fn restart_timeout(&mut self) {
        self.waiting_since = None;
    }

    fn poll(&mut self) -> Result<()> {
        use ErrorKind::{Interrupted, TimedOut, WouldBlock};
        self.attempt.ensure_current()?;
        self.waiting_since.get_or_insert_with(Instant::now);
        match self.socket.read(&mut self.scratch) {
            Ok(0) => bail!("Connection is closed"),
            Ok(len) => {
                self.input.extend_from_slice(&self.scratch[..len]);
                self.waiting_since = None;
            }
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
