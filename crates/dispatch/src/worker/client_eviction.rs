//! Keeping to `maxmemory-clients`, by closing the clients that take the most memory.
//!
//! Each worker publishes the total of its connections, and the size of the largest that may be closed.
//! Over the limit, the worker with the largest of all closes it, and then has the others look again.

use std::sync::atomic::Ordering::SeqCst;

use super::Worker;

#[derive(Default)]
pub(super) struct ClientMemory {
    /// The sum of the connections' `counted_memory`.
    total: usize,
    /// No evictable connection takes more.
    largest_at_most: usize,
    has_changed: bool,
}

impl Worker {
    /// Follows anything that may have changed the size of a connection's buffers.
    #[inline]
    pub(super) fn count_memory(&mut self, key: usize) {
        if self.shared.settings.clients_limit().is_some() {
            self.recount_memory(key);
        }
    }

    #[inline(never)]
    fn recount_memory(&mut self, key: usize) {
        let (connection, memory) = (&mut self.connections[key], &mut self.client_memory);
        let size = connection.memory();
        memory.total += size;
        memory.total -= std::mem::replace(&mut connection.counted_memory, size);
        if connection.is_evictable() {
            memory.largest_at_most = memory.largest_at_most.max(size);
        }
        memory.has_changed = true;
    }

    /// For a connection that leaves this worker.
    pub(super) fn uncount_memory(&mut self, key: usize) {
        self.client_memory.total -= std::mem::take(&mut self.connections[key].counted_memory);
        self.client_memory.has_changed = true;
    }

    /// For a new limit. Without one, nothing is counted.
    pub(super) fn recount_all_memory(&mut self) {
        self.client_memory = ClientMemory { has_changed: true, ..ClientMemory::default() };
        let keys: Vec<_> = self.connections.iter().map(|(key, _)| key).collect();
        for key in keys {
            self.connections[key].counted_memory = 0;
            self.count_memory(key);
        }
    }

    #[inline]
    pub(super) fn evict_clients_if_needed(&mut self) {
        if let Some(limit) = self.shared.settings.clients_limit() {
            self.evict_clients(limit);
        }
    }

    #[inline(never)]
    fn evict_clients(&mut self, limit: usize) {
        let mut has_looked = false;
        // The other workers cannot see that an upper bound is too high, so it is made exact first.
        while self.publish_client_memory() > limit && self.has_largest_client() {
            let evictable = self.connections.iter().filter(|(_, it)| it.is_evictable());
            let largest = evictable.max_by_key(|(_, connection)| connection.counted_memory);
            let (key, size) = largest.map_or((0, 0), |(key, it)| (key, it.counted_memory));
            has_looked = true;
            if size < self.client_memory.largest_at_most {
                self.client_memory.largest_at_most = size;
            } else {
                self.connections[key].evict(&self.shards.server);
                self.settle(key);
            }
        }
        let figures = &self.shards.client_memory;
        if (has_looked || std::mem::take(&mut self.client_memory.has_changed))
            && self.publish_client_memory() > limit
            && let Some(worker) =
                (0..figures.len()).max_by_key(|&it| figures[it].largest.load(SeqCst))
            && worker != self.home
        {
            self.shards.mailboxes[worker].ring();
        }
    }

    /// Returns the total of all workers.
    fn publish_client_memory(&self) -> usize {
        let (figures, memory) = (&self.shards.client_memory, &self.client_memory);
        for (figure, value) in [
            (&figures[self.home].total, memory.total),
            (&figures[self.home].largest, memory.largest_at_most),
        ] {
            if figure.load(SeqCst) != value {
                figure.store(value, SeqCst);
            }
        }
        figures.iter().map(|figure| figure.total.load(SeqCst)).sum()
    }

    /// Of equals, the last worker's counts, so that two do not both close a client.
    fn has_largest_client(&self) -> bool {
        let largest = self.shards.client_memory.iter().map(|figure| figure.largest.load(SeqCst));
        largest.zip(0..).max().is_some_and(|(size, worker)| size > 0 && worker == self.home)
    }
}
