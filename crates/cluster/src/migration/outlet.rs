//! A source's end of a connection. It stays an ordinary client, whose own thread writes to the socket.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use slotwise_buffers::{Buffer, Bytes};
use slotwise_dispatch::Shards;
use slotwise_engine::Client;

pub(super) struct Outlet {
    pub(super) client: Arc<Client>,
    /// What the client had been sent before.
    base: u64,
    given: AtomicU64,
    largest: AtomicUsize,
}

impl Outlet {
    pub(super) fn new(client: Arc<Client>) -> Self {
        let base = client.traffic().bytes_written;
        Self { client, base, given: AtomicU64::new(0), largest: AtomicUsize::new(0) }
    }

    /// Never waits.
    pub(super) fn send(&self, shards: &Shards, bytes: Buffer) {
        if !bytes.is_empty() {
            self.largest.fetch_max(bytes.len(), Relaxed);
            self.given.fetch_add(bytes.len() as u64, Relaxed);
            shards.send(self.client.address(), Bytes::from_owner(bytes));
        }
    }

    /// The bytes that [`send`](Self::send) has been given.
    pub(super) fn given(&self) -> u64 {
        self.given.load(Relaxed)
    }

    /// The most that one call has given.
    pub(super) fn largest(&self) -> usize {
        self.largest.load(Relaxed)
    }

    /// The bytes that the socket has taken.
    pub(super) fn written(&self) -> u64 {
        self.client.traffic().bytes_written - self.base
    }

    /// The bytes that wait in memory, replies that the peer does not read included.
    pub(super) fn unsent(&self) -> usize {
        (self.given().saturating_sub(self.written()) as usize).max(self.client.traffic().output)
    }
}
