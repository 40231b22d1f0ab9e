//! The load generator: one thread and a closed loop. Each connection sends a batch of operations,
//! and its next batch when the last reply is in. Once warm, it allocates nothing.
//! [`Load::run_paced`] is the open loop, in which a clock says when to send.

mod connection;
mod short_lived;
#[cfg(test)]
mod tests;
mod tls;
mod workers;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Poll};

use self::connection::{Connection, Source};
pub use self::short_lived::ShortLived;
pub use self::tls::TlsPort;
pub use self::workers::Workers;
use crate::template::{Operation, Template};
use crate::wire::{self, PATIENCE};

/// Clients of one server, whatever their habits.
pub trait Traffic {
    /// How many operations the connections have in flight at most.
    fn window(&self) -> u64;

    /// Sends exactly `operations`, with random numbers from `seed`, and awaits every reply.
    fn run(&mut self, operations: u64, seed: u64) -> Result<()>;
}

/// Data to store before measuring: an operation, and how many times to run it.
#[derive(Clone, Copy, PartialEq)]
pub struct Fill(pub Operation, pub u64);

impl Fill {
    /// Uses one connection, so that the order is fixed and client buffers add little memory.
    pub fn run(self, address: SocketAddr) -> Result<()> {
        const PIPELINE: usize = 500;
        const BATCH_BYTES: usize = 1 << 20;
        let template = Template::new(self.0, "");
        let pipeline = (BATCH_BYTES / template.bytes.len()).clamp(1, PIPELINE);
        Load::connect(address, template, 1, pipeline)?.run(self.1, 0)
    }
}

pub struct Load {
    poll: Poll,
    events: Events,
    connections: Vec<Connection>,
    source: Source,
    _tls: Option<TlsPort>,
}

impl Load {
    pub fn connect(
        address: SocketAddr,
        template: Template,
        connections: usize,
        pipeline: usize,
    ) -> Result<Self> {
        Self::open(address, None, template, connections, pipeline)
    }

    pub fn connect_over(
        tls: TlsPort,
        template: Template,
        connections: usize,
        pipeline: usize,
    ) -> Result<Self> {
        Self::open(tls.address, Some(tls), template, connections, pipeline)
    }

    fn open(
        address: SocketAddr,
        tls: Option<TlsPort>,
        template: Template,
        connections: usize,
        pipeline: usize,
    ) -> Result<Self> {
        /// Fewer than a listener's backlog. Connecting to a full one takes a second.
        const UNACCEPTED: usize = 256;

        let poll = Poll::new()?;
        let connect = |index| {
            let mut socket = connection::open(address)?;
            if tls.is_none() && (index + 1) % UNACCEPTED == 0 {
                wire::exchange(&mut socket, wire::encode(&["PING"]).as_bytes())?;
            }
            let batch = template.bytes.repeat(pipeline);
            Connection::new(socket, tls.as_ref(), &poll, index, batch)
        };
        Ok(Load {
            events: Events::with_capacity(connections),
            connections: (0..connections).map(connect).collect::<Result<_>>()?,
            poll,
            source: Source::new(template),
            _tls: tls,
        })
    }

    /// Adds connections that send nothing, and await a message on `channel` for each operation.
    pub fn add_subscribers(
        &mut self,
        address: SocketAddr,
        channel: &str,
        count: usize,
    ) -> Result<()> {
        for _ in 0..count {
            let mut socket = connection::open(address)?;
            wire::exchange(&mut socket, wire::encode(&["SUBSCRIBE", channel]).as_bytes())?;
            let index = self.connections.len();
            self.connections.push(Connection::new(socket, None, &self.poll, index, Vec::new())?);
        }
        self.events = Events::with_capacity(self.connections.len());
        Ok(())
    }

    /// Whether a null string is a fair reply. At first it is not.
    pub fn allow_misses(&mut self, allowed: bool) {
        for connection in &mut self.connections {
            connection.awaited.allows_misses = allowed;
        }
    }

    /// How many operations the connections have in flight at most.
    pub fn window(&self) -> u64 {
        let bytes: usize = self.connections.iter().map(|connection| connection.batch.len()).sum();
        (bytes / self.source.template.bytes.len()) as u64
    }

    /// Sends exactly `operations`, with random numbers from `seed`, and awaits every reply.
    pub fn run(&mut self, operations: u64, seed: u64) -> Result<()> {
        for subscriber in self.connections.iter_mut().filter(|each| each.batch.is_empty()) {
            subscriber.awaited.values += operations as usize;
        }
        self.run_while(operations, seed, || true)
    }

    /// As [`run`](Self::run), but without subscribers, and for `length`. Returns the number of operations.
    pub fn run_for(&mut self, length: Duration, seed: u64) -> Result<u64> {
        let (first, started) = (self.source.unsent.end, Instant::now());
        self.run_while(u64::MAX - first, seed, || started.elapsed() < length)?;
        Ok(self.source.unsent.end - first)
    }

    fn run_while(&mut self, operations: u64, seed: u64, go_on: impl Fn() -> bool) -> Result<()> {
        self.source.rng.seed(seed);
        self.source.unsent.end += operations;
        let mut busy = 0;
        for connection in &mut self.connections {
            connection.send_batch(&mut self.source)?;
            busy += usize::from(connection.is_busy());
        }
        while busy > 0 {
            await_events(&mut self.poll, &mut self.events)?;
            if !go_on() {
                self.source.unsent.end = self.source.unsent.start;
            }
            for event in &self.events {
                let connection = &mut self.connections[event.token().0];
                if !connection.is_busy() {
                    continue;
                }
                connection.write()?;
                if event.is_readable() {
                    connection.read()?;
                }
                if !connection.is_busy() {
                    connection.send_batch(&mut self.source)?;
                    busy -= usize::from(!connection.is_busy());
                }
            }
        }
        Ok(())
    }

    /// Sends an operation every `interval`, each on the connection that has been free the longest,
    /// and returns their latencies. These count from when the operation was due, so a stall shows
    /// in all that it held up, even those that had to wait for a connection.
    pub fn run_paced(
        &mut self,
        operations: u32,
        interval: Duration,
        seed: u64,
    ) -> Result<Vec<Duration>> {
        self.source.rng.seed(seed);
        let mut latencies = Vec::with_capacity(operations as usize);
        let mut free: VecDeque<usize> = (0..self.connections.len()).collect();
        let started = Instant::now();
        let mut due = vec![started; self.connections.len()];
        let mut schedule = (0..operations).map(|n| started + interval * n).peekable();
        let mut last_reply = started;
        while latencies.len() < operations as usize {
            while let Some(&index) = free.front()
                && let Some(time) = schedule.next_if(|&time| time <= Instant::now())
            {
                free.pop_front();
                due[index] = time;
                self.connections[index].send_one(&mut self.source)?;
            }
            // No sleep is as short as the interval, so this spins, and gives way when it can.
            match self.poll.poll(&mut self.events, Some(Duration::ZERO)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            if self.events.is_empty() {
                ensure!(last_reply.elapsed() < PATIENCE, "the server stopped replying");
                thread::yield_now();
            }
            for index in self.events.iter().map(|event| event.token().0) {
                let connection = &mut self.connections[index];
                if !connection.is_busy() {
                    continue;
                }
                connection.write()?;
                connection.read()?;
                if !connection.is_busy() {
                    last_reply = Instant::now();
                    latencies.push(last_reply - due[index]);
                    free.push_back(index);
                }
            }
        }
        Ok(latencies)
    }
}

impl Traffic for Load {
    fn window(&self) -> u64 {
        self.window()
    }

    fn run(&mut self, operations: u64, seed: u64) -> Result<()> {
        self.run(operations, seed)
    }
}

fn await_events(poll: &mut Poll, events: &mut Events) -> Result<()> {
    while let Err(error) = poll.poll(events, Some(PATIENCE)) {
        ensure!(error.kind() == ErrorKind::Interrupted, error);
    }
    ensure!(!events.is_empty(), "the server stopped replying");
    Ok(())
}
