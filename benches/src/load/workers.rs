//! A queue that is nearly always empty: workers wait in a blocking command, and one producer sends
//! its next job when a worker has the last.

use std::net::SocketAddr;

use anyhow::Result;
use mio::{Events, Poll};

use super::connection::{self, Connection, Source};
use super::{Traffic, await_events};
use crate::template::Template;

const PRODUCER: usize = 0;

pub struct Workers {
    poll: Poll,
    events: Events,
    /// The producer's, then the workers'.
    connections: Vec<Connection>,
    pushes: Source,
    pops: Source,
}

impl Workers {
    pub fn connect(
        address: SocketAddr,
        push: Template,
        pop: Template,
        count: usize,
    ) -> Result<Self> {
        let poll = Poll::new()?;
        let (pushes, mut pops) = (Source::new(push), Source::new(pop));
        let connect = |index| {
            let batch = if index == PRODUCER { &pushes } else { &pops }.template.bytes.clone();
            Connection::new(connection::open(address)?, None, &poll, index, batch)
        };
        let mut connections = (0..=count).map(connect).collect::<Result<Vec<_>>>()?;
        connections[PRODUCER + 1..].iter_mut().try_for_each(|worker| worker.send_one(&mut pops))?;
        Ok(Workers { poll, events: Events::with_capacity(count + 1), connections, pushes, pops })
    }
}

impl Traffic for Workers {
    fn window(&self) -> u64 {
        1
    }

    fn run(&mut self, operations: u64, seed: u64) -> Result<()> {
        self.pushes.rng.seed(seed);
        for _ in 0..operations {
            self.connections[PRODUCER].send_one(&mut self.pushes)?;
            let mut is_taken = false;
            while !is_taken || self.connections[PRODUCER].is_busy() {
                await_events(&mut self.poll, &mut self.events)?;
                for index in self.events.iter().map(|event| event.token().0) {
                    let connection = &mut self.connections[index];
                    connection.write()?;
                    connection.read()?;
                    if index != PRODUCER && !connection.is_busy() {
                        is_taken = true;
                        connection.send_one(&mut self.pops)?;
                    }
                }
            }
        }
        Ok(())
    }
}
