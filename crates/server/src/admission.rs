//! How many connections there may be, and which thread serves the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use slotwise_config::Settings;
use socket2::{SockRef, TcpKeepalive};

/// Descriptors that are kept from clients: for listeners and files, and for each thread's executor.
const RESERVED_DESCRIPTORS: usize = 32;
const RESERVED_PER_SHARD: usize = 4;
/// The most that Linux accepts.
const MAX_KEEPALIVE_SECONDS: u64 = 32_767;
const KEEPALIVE_PROBES: u32 = 3;

/// Raises the limit on open files as far as allowed, and lowers `maxclients` to fit it.
pub(crate) fn fit_open_file_limit(settings: &mut Settings) -> Result<()> {
    let limit = rlimit::increase_nofile_limit(u64::MAX)
        .or_else(|_| rlimit::Resource::NOFILE.get_soft())
        .context("cannot read the limit on open files")?;
    let reserved = RESERVED_DESCRIPTORS
        + RESERVED_PER_SHARD * settings.shards
        + crate::admin::descriptors(settings)
        + crate::cluster::descriptors(settings);
    let room = usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(reserved);
    anyhow::ensure!(
        room > 0,
        "a limit of {limit} open files leaves none for clients; raise `ulimit -n` above {reserved}"
    );
    if settings.maxclients > room {
        tracing::warn!(
            limit,
            maxclients = room,
            "lowering maxclients to fit the limit on open files"
        );
        settings.maxclients = room;
    }
    settings.room_for_clients = Some(room);
    Ok(())
}

/// Sets the options of a client's TCP socket.
pub(crate) fn tune(socket: SockRef, settings: &Settings) -> std::io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    keep_alive(socket, settings)
}

/// A dead peer is noticed after about twice `tcp-keepalive`.
pub(crate) fn keep_alive(socket: SockRef, settings: &Settings) -> std::io::Result<()> {
    let seconds = settings.tcp_keepalive.min(MAX_KEEPALIVE_SECONDS);
    if seconds == 0 {
        return socket.set_keepalive(false);
    }
    let interval = (seconds / u64::from(KEEPALIVE_PROBES)).max(1);
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(seconds))
        .with_interval(Duration::from_secs(interval))
        .with_retries(KEEPALIVE_PROBES);
    socket.set_tcp_keepalive(&probes)
}

/// The number of connections on each thread.
pub(crate) struct Permits(Box<[Arc<AtomicUsize>]>);

/// A connection's place on a thread, until the permit is dropped.
pub(crate) struct Permit {
    pub(crate) thread: usize,
    taken: Arc<AtomicUsize>,
}

impl Permits {
    pub(crate) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Arc::default()).collect())
    }

    pub(crate) fn taken(&self) -> usize {
        self.0.iter().map(|taken| taken.load(Ordering::Relaxed)).sum()
    }

    /// A permit for the emptiest thread, unless `maxclients` are taken. `turn` breaks ties.
    pub(crate) fn take(&self, maxclients: usize, turn: usize) -> Option<Permit> {
        let load = |thread: &usize| self.0[*thread].load(Ordering::Relaxed);
        let threads = (0..self.0.len()).map(|offset| (turn + offset) % self.0.len());
        let thread = threads.min_by_key(load).filter(|_| self.taken() < maxclients)?;
        let taken = Arc::clone(&self.0[thread]);
        taken.fetch_add(1, Ordering::Relaxed);
        Some(Permit { thread, taken })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.taken.fetch_sub(1, Ordering::Relaxed);
    }
}
