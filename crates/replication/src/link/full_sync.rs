//! A replica's side of a full sync. By default the RDB goes to a file first, so that a broken
//! transfer loses nothing.

use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use memchr::memmem;
use slotwise_config::DisklessLoad;
use slotwise_persist::{Draft, ReplicationPosition, StoredPosition, full_sync};

use super::{Connection, Divergence, Link, Phase};
use crate::history::History;
use crate::state::encode;

/// How often the primary is shown that the link is alive while the RDB loads.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const WRITE_SIZE: usize = 256 * 1024;

impl Link {
    pub(super) fn take_full_sync(
        &self,
        connection: &mut Connection,
        repl_position: ReplicationPosition,
    ) -> Result<()> {
        self.state()?.link.phase = Phase::Syncing { size: None, read: 0 };
        let end = End::parse(&connection.line()?)?;
        let size = if let End::After(size) = end { Some(size) } else { None };
        self.state()?.link.phase = Phase::Syncing { size, read: connection.input.len() as u64 };
        tracing::info!(primary = %self.primary, bytes = size, "Receiving a full sync");

        let settings = self.shards.server().settings();
        let is_diskless = match settings.repl_diskless_load {
            DisklessLoad::FlushDb => true,
            DisklessLoad::OnEmptyDb => self.with_shards(|ctx| ctx.key_count() == 0)?,
            DisklessLoad::Disabled | DisklessLoad::SwapDb => false,
        };
        let mut payload = Payload { connection, end, used: 0 };
        if is_diskless {
            let input = KeepAliveReader::new(payload, |payload| payload.connection.write(b"\n"));
            return self.replace_data(repl_position, size.unwrap_or(0), input, None);
        }
        let path = PathBuf::from(format!("temp-sync-{}-{}.rdb", std::process::id(), self.number));
        let rdb = BufReader::with_capacity(WRITE_SIZE, &mut payload);
        let (draft, file) =
            full_sync::store(self.shards.server(), &path, rdb).context("cannot store the copy")?;
        let input = KeepAliveReader::new(file.reader, |_| {
            // The RDB file is whole, so it is worth loading even if the link has gone.
            _ = payload.connection.write(b"\n");
            Ok(())
        });
        let is_unwanted =
            settings.rdb_del_sync_files && settings.save.is_empty() && !settings.appendonly;
        self.replace_data(repl_position, file.size, input, (!is_unwanted).then_some(draft))
    }

    /// Leaves the server with the RDB's data or, if the RDB does not load, with no data. `file`
    /// becomes the server's snapshot, which allows a partial resync after a restart.
    fn replace_data(
        &self,
        mut repl_position: ReplicationPosition,
        size: u64,
        mut input: impl Read,
        file: Option<Draft>,
    ) -> Result<()> {
        // REPLICAOF is refused from here on, so this link stays the current one.
        let has_begun = self.with_shards(move |ctx| {
            let may_begin = !ctx.status().is_paused_for_replicas;
            may_begin.then(|| full_sync::begin_loading(ctx, size))
        })?;
        has_begun.context("the server is stopping")?;
        self.state()?.forget(&self.shards);
        self.flush();
        // Should the RDB not load, Sentinel must not take the empty server for a good one.
        self.state()?.history = History::default();
        let loaded = full_sync::load(&self.shards, &mut input).and_then(|stored| {
            // The EOF marker must not be taken for a write.
            io::copy(&mut input, &mut io::sink())?;
            if let StoredPosition::At(stored) = stored {
                repl_position.stream.db = stored.stream.db;
            }
            if repl_position.stream.db >= self.shards.server().settings().databases {
                bail!("a database is beyond the `databases` setting");
            }
            Ok(())
        });
        if loaded.is_ok() {
            if let Some(Err(error)) = file.map(|file| full_sync::keep(&self.shards, file)) {
                tracing::warn!(%error, "Cannot keep the primary's copy");
            }
            let mut state = self.state()?;
            state.history.begin_at(repl_position);
            state.divergence = None;
        } else {
            self.flush();
        }
        let has_failed = loaded.is_err();
        self.with_shards(move |ctx| {
            ctx.change_status(|status| {
                (status.is_loading, status.has_failed_sync) = (false, has_failed)
            })
        })?;
        loaded.map_err(|error| match error.is::<io::Error>() {
            true => error,
            false => Divergence(format!("the primary's copy does not load: {error:#}")).into(),
        })
    }

    fn flush(&self) {
        let commands = [encode(&["FLUSHALL"]), encode(&["FUNCTION", "FLUSH"])].concat();
        self.shards.replay(0, commands).recv().expect("workers finish a replay");
    }
}

/// Where the RDB of a full sync ends: after so many bytes, or before an EOF marker.
enum End {
    After(u64),
    Before(Vec<u8>),
}

impl End {
    fn parse(line: &str) -> Result<Self> {
        let end = match line.strip_prefix("$EOF:") {
            Some(marker) => ReplicationPosition::is_id(marker).then(|| Self::Before(marker.into())),
            None => line.strip_prefix('$').and_then(|size| size.parse().ok()).map(Self::After),
        };
        end.with_context(|| format!("the primary sends {line:?} in place of its copy"))
    }
}

/// The bytes of a full sync's RDB. What follows them is left in the connection's input.
struct Payload<'w, 'l> {
    connection: &'w mut Connection<'l>,
    end: End,
    /// How much of the connection's input has been read.
    used: usize,
}

impl Read for Payload<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = &self.connection.input[self.used..];
            let (len, is_over) = match &self.end {
                End::After(left) => (input.len().min(*left as usize), *left == 0),
                End::Before(marker) => {
                    let near = &input[..input.len().min(buffer.len() + marker.len())];
                    match memmem::find(near, marker) {
                        Some(at) => (at, at == 0),
                        // The last bytes may be the start of the EOF marker.
                        None => (near.len().saturating_sub(marker.len()), false),
                    }
                }
            };
            if len > 0 {
                let len = len.min(buffer.len());
                buffer[..len].copy_from_slice(&input[..len]);
                self.used += len;
                if let End::After(left) = &mut self.end {
                    *left -= len as u64;
                }
                return Ok(len);
            }
            if is_over && let End::Before(marker) = std::mem::replace(&mut self.end, End::After(0))
            {
                self.used += marker.len();
            }
            self.connection.input.drain(..std::mem::take(&mut self.used));
            if is_over {
                return Ok(0);
            }
            self.connection.poll().map_err(io::Error::other)?;
        }
    }
}

/// A reader that calls `keep_alive` now and then.
struct KeepAliveReader<R, F> {
    reader: R,
    keep_alive: F,
    kept_alive_at: Instant,
}

impl<R, F: FnMut(&mut R) -> io::Result<()>> KeepAliveReader<R, F> {
    fn new(reader: R, keep_alive: F) -> Self {
        Self { reader, keep_alive, kept_alive_at: Instant::now() }
    }
}

impl<R: Read, F: FnMut(&mut R) -> io::Result<()>> Read for KeepAliveReader<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.kept_alive_at.elapsed() >= KEEP_ALIVE {
            self.kept_alive_at = Instant::now();
            (self.keep_alive)(&mut self.reader)?;
        }
        self.reader.read(buffer)
    }
}
