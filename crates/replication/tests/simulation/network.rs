//! Connections in memory. The replica's end is read by its link's thread, and the test's thread
//! carries bytes to and from the primary.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};
use slotwise_config::{Primary, Settings};
use slotwise_engine::Endpoints;
use slotwise_replication::{Network, Socket};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Pipe {
    pub(crate) bytes: Mutex<Bytes>,
    pub(crate) arrival: Condvar,
}

#[derive(Default)]
pub(crate) struct Bytes {
    pub(crate) to_primary: Vec<u8>,
    pub(crate) to_replica: VecDeque<u8>,
    pub(crate) is_closed: bool,
}

/// A replica's attempt to connect to this port.
pub(crate) type Dial = (u16, Arc<Pipe>);

pub(crate) struct Dialer(pub(crate) Sender<Dial>);

impl Network for Dialer {
    fn connect(
        &self,
        primary: &Primary,
        _: &Settings,
    ) -> anyhow::Result<(Box<dyn Socket>, Endpoints)> {
        let pipe = Arc::new(Pipe::default());
        self.0.send((primary.port, Arc::clone(&pipe)))?;
        Ok((Box::new(ReplicaEnd(pipe)), Endpoints::default()))
    }
}

struct ReplicaEnd(Arc<Pipe>);

impl Read for ReplicaEnd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = self.0.bytes.lock();
        let is_silent = |bytes: &mut Bytes| bytes.to_replica.is_empty() && !bytes.is_closed;
        self.0.arrival.wait_while_for(&mut bytes, is_silent, POLL_INTERVAL);
        if is_silent(&mut bytes) {
            Err(ErrorKind::WouldBlock.into())
        } else {
            bytes.to_replica.read(buffer)
        }
    }
}

impl Write for ReplicaEnd {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.0.bytes.lock().to_primary.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ReplicaEnd {
    fn drop(&mut self) {
        self.0.bytes.lock().is_closed = true;
    }
}
