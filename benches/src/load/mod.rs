//! The load generator: one thread and a closed loop. Each connection sends a batch of operations,
//! and its next batch when the last reply is in. Once warm, it allocates nothing.
//! [`Load::run_paced`] is the open loop, in which a clock says when to send.

mod connection;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Poll};

use self::connection::{Connection, Source};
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
}

impl Load {
    pub fn connect(
        address: SocketAddr,
        template: Template,
        connections: usize,
        pipeline: usize,
    ) -> Result<Self> {
        let poll = Poll::new()?;
        let connect = |index| {
            let batch = template.bytes.repeat(pipeline);
            Connection::new(connection::open(address)?, &poll, index, batch)
        };
        Ok(Load {
            events: Events::with_capacity(connections),
            connections: (0..connections).map(connect).collect::<Result<_>>()?,
            poll,
            source: Source::new(template),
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
            self.connections.push(Connection::new(socket, &self.poll, index, Vec::new())?);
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
            match self.poll.poll(&mut self.events, Some(PATIENCE)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!self.events.is_empty(), "the server stopped replying");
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
                self.source.unsent.end += 1;
                self.connections[index].send_batch(&mut self.source)?;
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{Ipv4Addr, TcpListener};

    use super::*;
    use crate::template::Number;

    /// Runs `test` with three connections to a server that gives `reply` to each one-word command,
    /// and returns the words that it received, sorted.
    fn words_sent(reply: &'static str, test: impl FnOnce(Load)) -> Vec<String> {
        const OPERATION: Operation =
            Operation { commands: &["{0}"], numbers: &[Number::cycle(3, 1000)] };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let template = Template::new(OPERATION, "");
        let load = Load::connect(listener.local_addr().unwrap(), template, 3, 8).unwrap();
        let serve = |socket: std::net::TcpStream| {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let words = lines.skip(2).step_by(3);
            words.take_while(|_| (&socket).write_all(reply.as_bytes()).is_ok()).collect::<Vec<_>>()
        };
        let sockets = listener.incoming().take(3).map(Result::unwrap);
        let threads: Vec<_> = sockets.map(|socket| thread::spawn(move || serve(socket))).collect();
        test(load);
        let mut words: Vec<_> = threads.into_iter().flat_map(|t| t.join().unwrap()).collect();
        words.sort();
        words
    }

    #[test]
    fn every_operation_is_sent_once_across_runs() {
        let words = words_sent("+OK\r\n", |mut load| {
            assert_eq!(load.window(), 24);
            load.run(5, 0).unwrap();
            load.run(95, 0).unwrap();
        });
        assert_eq!(words, (0..100).map(|n| format!("{n:03}")).collect::<Vec<_>>());
    }

    #[test]
    fn a_timed_run_counts_what_it_sent() {
        let mut count = 0;
        let words = words_sent("+OK\r\n", |mut load| {
            count += load.run_for(Duration::from_millis(5), 0).unwrap();
            count += load.run_for(Duration::ZERO, 0).unwrap();
        });
        assert_eq!(words.len() as u64, count);
    }

    #[test]
    fn a_paced_run_keeps_to_its_schedule() {
        let words = words_sent("+OK\r\n", |mut load| {
            let started = Instant::now();
            assert_eq!(load.run_paced(11, Duration::from_millis(2), 0).unwrap().len(), 11);
            assert!(started.elapsed() >= Duration::from_millis(20));
        });
        assert_eq!(words.len(), 11);
    }

    #[test]
    fn a_stall_counts_against_operations_that_it_kept_from_being_sent() {
        const STALL: Duration = Duration::from_millis(50);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let template = Template::new(Operation { commands: &["PING"], numbers: &[] }, "");
        let mut load = Load::connect(listener.local_addr().unwrap(), template, 1, 1).unwrap();
        let (socket, _) = listener.accept().unwrap();
        thread::spawn(move || {
            let requests = BufReader::new(&socket).lines().map_while(Result::ok).step_by(3);
            for (n, _) in requests.enumerate() {
                thread::sleep(if n == 0 { STALL } else { Duration::ZERO });
                (&socket).write_all(b"+PONG\r\n").unwrap();
            }
        });
        let latencies = load.run_paced(10, STALL / 20, 0).unwrap();
        assert!(latencies.iter().all(|&latency| latency > STALL / 2), "{latencies:?}");
    }

    #[test]
    fn an_error_reply_voids_the_run() {
        words_sent("-ERR no\r\n", |mut load| {
            assert_eq!(load.run(100, 0).unwrap_err().to_string(), "the server replied -ERR no");
        });
    }
}
