//! One replica, as its primary sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_buffers::{Bytes, Rope};
use slotwise_config::{OutputLimit, Primary};
use slotwise_dispatch::Shards;
use slotwise_engine::Client;

use super::handshake::Options;
use crate::backlog::Backlog;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The replica has needed a full sync since this time.
    Waiting(Instant),
    /// A snapshot has begun for the replica, at an offset that the effect log has yet to reach.
    Chosen,
    /// The snapshot is being written to a file. From here on the backlog keeps the stream for the
    /// replica.
    Saving,
    Receiving,
    /// The replica finds the RDB's end by an EOF marker, so nothing may follow the marker until the
    /// replica acknowledges.
    Loading,
    Online,
}

pub(crate) struct Replica {
    pub(crate) client: Arc<Client>,
    pub(crate) options: Options,
    /// Whether the replica speaks PSYNC, and so is expected to acknowledge.
    pub(crate) uses_psync: bool,
    pub(crate) stage: Stage,
    /// The offsets that the replica last reported as applied, and as synced to its AOF.
    pub(crate) applied: Option<u64>,
    pub(crate) synced: Option<u64>,
    /// The offset up to which the connection has been given the stream, or at which the replica's RDB
    /// stands. `None` while the replica needs none of the stream.
    pub(super) fetched: Option<u64>,
    /// Whether the connection knows that there is more to fetch.
    is_announced: bool,
    /// How many bytes the connection will have sent in all once its output is empty, and how many
    /// of those are replication stream.
    posted: u64,
    streamed: u64,
    over_soft_limit_since: Option<Instant>,
    /// The connection's totals of bytes read and written, and when each last grew.
    heard: (u64, Instant),
    drained: (u64, Instant),
}

impl Replica {
    pub(super) fn new(client: Arc<Client>, options: Options, uses_psync: bool) -> Self {
        let (traffic, now) = (client.traffic(), Instant::now());
        Self {
            client,
            options,
            uses_psync,
            stage: Stage::Waiting(now),
            applied: None,
            synced: None,
            fetched: None,
            is_announced: false,
            posted: traffic.bytes_written + traffic.output as u64,
            streamed: 0,
            over_soft_limit_since: None,
            heard: (traffic.bytes_read, now),
            drained: (traffic.bytes_written, now),
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.client.id
    }

    /// Where the replica can be reached.
    pub(crate) fn address(&self) -> Primary {
        let peer = self.client.endpoints.peer.rsplit_once(':').map_or("", |(host, _)| host);
        let host = self.options.host.as_deref().unwrap_or(peer.trim_matches(['[', ']']));
        Primary { host: host.into(), port: self.options.port }
    }

    pub(crate) fn name(&self) -> String {
        self.address().to_string()
    }

    pub(crate) fn is_online(&self) -> bool {
        matches!(self.stage, Stage::Loading | Stage::Online)
    }

    /// The seconds since the replica was last heard from.
    pub(crate) fn lag(&self) -> u64 {
        self.heard.1.elapsed().as_secs()
    }

    pub(crate) fn send(&mut self, shards: &Shards, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        self.posted += bytes.len() as u64;
        shards.send(self.client.address(), bytes);
    }

    /// Has the connection fetch the stream, which now ends at `end`, if the replica is ready for it.
    pub(crate) fn announce(&mut self, shards: &Shards, end: u64) {
        self.client.set_unfetched(self.unfetched(end) as usize);
        if self.stage == Stage::Online && !self.is_announced {
            self.feed(shards);
        }
    }

    fn feed(&mut self, shards: &Shards) {
        self.is_announced = true;
        shards.feed(self.client.address(), super::feed);
    }

    /// Gives the connection's `output` the rest of the stream, and returns how many bytes that is.
    pub(super) fn fetch(&mut self, backlog: &Backlog, output: &mut Rope) -> u64 {
        let Some(fetched) = &mut self.fetched else {
            return 0;
        };
        let len = backlog.read(*fetched, output);
        *fetched += len;
        (self.posted, self.streamed) = (self.posted + len, self.streamed + len);
        self.is_announced = false;
        self.client.set_unfetched(0);
        len
    }

    /// Moves the replica on, once the last byte of its RDB is sent.
    pub(super) fn end_full_sync(&mut self, shards: &Shards, has_eof_marker: bool) {
        tracing::info!(replica = ?self.name(), "Synchronization with a replica succeeded");
        self.heard.1 = Instant::now();
        if self.options.is_rdb_only {
            shards.dismiss(self.client.address());
        } else if has_eof_marker {
            self.stage = Stage::Loading;
        } else {
            self.follow(shards);
        }
    }

    pub(super) fn follow(&mut self, shards: &Shards) {
        self.stage = Stage::Online;
        self.feed(shards);
    }

    pub(super) fn acknowledge(&mut self, shards: &Shards, applied: u64, synced: Option<u64>) {
        (self.applied, self.synced) = (self.applied.max(Some(applied)), self.synced.max(synced));
        self.heard.1 = Instant::now();
        if self.stage == Stage::Loading {
            self.follow(shards);
        }
    }

    /// The bytes that the connection has been given, and its socket has yet to take.
    pub(super) fn unsent(&self) -> u64 {
        self.posted.saturating_sub(self.client.traffic().bytes_written)
    }

    fn unfetched(&self, end: u64) -> u64 {
        self.fetched.map_or(0, |fetched| end - fetched)
    }

    /// How much of the stream up to `end` the socket has yet to take. An RDB is no part of that.
    pub(crate) fn unsent_stream(&self, end: u64) -> u64 {
        self.unsent().min(self.streamed) + self.unfetched(end)
    }

    pub(super) fn exceeds(&mut self, limit: OutputLimit, unsent: u64) -> bool {
        let reaches = |limit| limit > 0 && unsent >= limit;
        self.over_soft_limit_since =
            reaches(limit.soft).then(|| self.over_soft_limit_since.unwrap_or_else(Instant::now));
        let has_lasted = |since: Instant| since.elapsed().as_secs() > limit.soft_seconds;
        reaches(limit.hard) || self.over_soft_limit_since.is_some_and(has_lasted)
    }

    /// Whether the replica has stopped reading its RDB or, once it has the RDB, stopped talking.
    pub(crate) fn has_timed_out(&mut self, timeout: Duration) -> bool {
        let (traffic, now) = (self.client.traffic(), Instant::now());
        // While a replica loads, it sends only empty lines.
        if traffic.bytes_read != self.heard.0 {
            self.heard = (traffic.bytes_read, now);
        }
        if traffic.bytes_written != self.drained.0 || traffic.output == 0 {
            self.drained = (traffic.bytes_written, now);
        }
        match self.stage {
            Stage::Receiving => now - self.drained.1 > timeout,
            Stage::Loading => now - self.heard.1 > timeout,
            Stage::Online => self.uses_psync && now - self.heard.1 > timeout,
            _ => false,
        }
    }
}
