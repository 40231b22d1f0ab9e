//! Taking a full copy. By default it goes to a file first, so that a broken transfer loses nothing.

use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use memchr::memmem;
use slotwise_config::DisklessLoad;
use slotwise_persist::{Draft, ReplicationPosition, StoredPosition, full_sync};

use super::{Divergence, Link, Phase, Wire};
use crate::history::History;
use crate::state::encode;

/// How often the primary is shown that the link is alive while the copy loads.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const WRITE_SIZE: usize = 256 * 1024;

impl Link {
    pub(super) fn take_full_sync(
        &self,
        wire: &mut Wire,
        repl_position: ReplicationPosition,
    ) -> Result<()> {
        self.state()?.link.phase = Phase::Syncing { size: None, read: 0 };
        let end = End::parse(&wire.line()?)?;
        let size = if let End::After(size) = end { Some(size) } else { None };
        self.state()?.link.phase = Phase::Syncing { size, read: wire.input.len() as u64 };
        tracing::info!(primary = %self.primary, bytes = size, "Receiving a full copy");

        let settings = self.shards.server().settings();
        let is_diskless = match settings.repl_diskless_load {
            DisklessLoad::FlushDb => true,
            DisklessLoad::OnEmptyDb => self.with_shards(|ctx| ctx.key_count() == 0)?,
            DisklessLoad::Disabled | DisklessLoad::SwapDb => false,
        };
        let mut payload = Payload { wire, end, used: 0 };
        if is_diskless {
            let input = Lively::new(payload, |payload| payload.wire.write(b"\n"));
            return self.replace_data(repl_position, size.unwrap_or(0), input, None);
        }
        let path = PathBuf::from(format!("temp-sync-{}-{}.rdb", std::process::id(), self.number));
        let copy = BufReader::with_capacity(WRITE_SIZE, &mut payload);
        let (draft, file) =
            full_sync::store(self.shards.server(), &path, copy).context("cannot store the copy")?;
        let input = Lively::new(file.reader, |_| {
            // The copy is whole, so it is worth loading even if the link has gone.
            _ = payload.wire.write(b"\n");
            Ok(())
        });
        let is_unwanted =
            settings.rdb_del_sync_files && settings.save.is_empty() && !settings.appendonly;
        self.replace_data(repl_position, file.size, input, (!is_unwanted).then_some(draft))
    }

    /// Leaves the server with the copy's data or, if that does not load, with none. The copy's
    /// `file` becomes the server's snapshot, which lets a restart go on from it.
    fn replace_data(
        &self,
        mut repl_position: ReplicationPosition,
        size: u64,
        mut input: impl Read,
        file: Option<Draft>,
    ) -> Result<()> {
        // REPLICAOF is refused from here on, so this stays the current link.
        let has_begun = self.with_shards(move |ctx| {
            let may_begin = !ctx.status().is_paused_for_replicas;
            may_begin.then(|| full_sync::begin_loading(ctx, size))
        })?;
        has_begun.context("the server is stopping")?;
        self.state()?.forget(&self.shards);
        self.flush();
        // Should the copy not load, Sentinel must not take the empty server for a good one.
        self.state()?.history = History::default();
        let loaded = full_sync::load(&self.shards, &mut input).and_then(|stored| {
            // The mark that ends the copy must not be taken for a write.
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

/// Where a copy ends.
enum End {
    After(u64),
    Before(Vec<u8>),
}

impl End {
    fn parse(line: &str) -> Result<Self> {
        let end = match line.strip_prefix("$EOF:") {
            Some(mark) => ReplicationPosition::is_id(mark).then(|| Self::Before(mark.into())),
            None => line.strip_prefix('$').and_then(|size| size.parse().ok()).map(Self::After),
        };
        end.with_context(|| format!("the primary sends {line:?} in place of its copy"))
    }
}

/// The bytes of a copy. What follows them is left in the wire.
struct Payload<'w, 'l> {
    wire: &'w mut Wire<'l>,
    end: End,
    /// How much of the wire's input has been read.
    used: usize,
}

impl Read for Payload<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = &self.wire.input[self.used..];
            let (len, is_over) = match &self.end {
                End::After(left) => (input.len().min(*left as usize), *left == 0),
                End::Before(mark) => {
                    let near = &input[..input.len().min(buffer.len() + mark.len())];
                    match memmem::find(near, mark) {
                        Some(at) => (at, at == 0),
                        // The last bytes may be the start of the mark.
                        None => (near.len().saturating_sub(mark.len()), false),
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
            if is_over && let End::Before(mark) = std::mem::replace(&mut self.end, End::After(0)) {
                self.used += mark.len();
            }
            self.wire.input.drain(..std::mem::take(&mut self.used));
            if is_over {
                return Ok(0);
            }
            self.wire.poll().map_err(io::Error::other)?;
        }
    }
}

/// A reader that calls `show_life` now and then.
struct Lively<R, F> {
    reader: R,
    show_life: F,
    shown_at: Instant,
}

impl<R, F: FnMut(&mut R) -> io::Result<()>> Lively<R, F> {
    fn new(reader: R, show_life: F) -> Self {
        Self { reader, show_life, shown_at: Instant::now() }
    }
}

impl<R: Read, F: FnMut(&mut R) -> io::Result<()>> Read for Lively<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.shown_at.elapsed() >= KEEP_ALIVE {
            self.shown_at = Instant::now();
            (self.show_life)(&mut self.reader)?;
        }
        self.reader.read(buffer)
    }
}
