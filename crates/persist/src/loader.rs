//! Loading an RDB file on all shards at once.
//!
//! This thread only finds where each record ends and whose key it has. The shards build the values,
//! a bounded batch at a time, and answer their clients in between. This thread also builds the big
//! values, as their bytes go by, so that no shard waits for one and none is held in both forms.

use std::io::{self, Chain, Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, Sender, unbounded};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::rdb::{
    self, Batch, BigRecord, Checksum, Damage, Expired, Frame, Framer, Limits, Loaded, ReadError,
    Record, SnapshotField, Source,
};
use slotwise_engine::{Context, Server, ShardSet};

use crate::StoredPosition;
use crate::inspection::Intent;
use crate::position::Fields;
use crate::progress::Progress;

const READ_SIZE: usize = 256 * 1024;
/// A record is big if it is still incomplete after this many bytes.
const BIG_RECORD_SIZE: usize = 1 << 20;
const BATCH_SIZE: usize = 256 * 1024;
/// Batches under way for each shard: enough that no shard waits for its next batch.
const BATCHES_PER_SHARD: usize = 4;

/// The end of an RDB file.
pub(crate) struct Ending<R> {
    /// Whatever follows the RDB data, and its offset in the file.
    pub(crate) rest: Chain<Cursor<Vec<u8>>, R>,
    pub(crate) offset: u64,
    pub(crate) position: StoredPosition,
}

/// Loads a file's keys and function libraries.
pub(crate) fn load_rdb<R: Read>(
    shards: &Shards,
    input: R,
    expired: Expired,
    intent: &Intent,
) -> Result<Ending<R>> {
    let mut loader = BatchLoader::new(shards, expired, intent);
    let mut window = Window::new(shards.server(), input);
    let (mut framer, mut fields) = (Framer::default(), Fields::default());
    loop {
        let (mut rest, offset) = (window.unread(), framer.offset());
        match framer.next(&mut rest) {
            Ok(Frame::Record(record)) => loader.add(&record)?,
            Ok(Frame::Library(source)) => {
                load_library(shards, source.to_vec(), offset).or_else(|it| intent.pass_over(it))?
            }
            Ok(Frame::ModuleState(state)) => loader.load_state(state.to_vec(), offset)?,
            Ok(Frame::Aux { name, value }) => {
                fields.note(&name, &value);
                SnapshotField::all(shards.server())
                    .filter(|field| field.name.as_bytes() == &*name)
                    .for_each(|field| (field.load)(shards.server(), &value));
                // Replicas that go on from this file have the expired keys, and must get their DELs.
                if fields.has_stream() {
                    loader.expired = Expired::Keep;
                }
            }
            Ok(Frame::Other) => {}
            Ok(Frame::End { checksum: stored }) => {
                loader.finish()?;
                let (checksum, rest) = window.finish((framer.offset() - offset) as usize);
                if !checksum.accepts(stored) {
                    intent.pass_over(damage(offset, "the data does not match its checksum"))?;
                }
                return Ok(Ending { rest, offset: framer.offset(), position: fields.position() });
            }
            Err(ReadError::Incomplete) => {
                let mut big = Ok(None);
                if rest.len() >= BIG_RECORD_SIZE {
                    let (limits, now) =
                        shards.run(ShardSet::only(0), |ctx| (Limits::of(ctx), ctx.expiry_clock()));
                    big = framer.next_big(&mut window, &limits, now);
                }
                // A big record takes input. Any other frame needs more of it.
                if framer.offset() == offset {
                    window.fetch();
                }
                window.check(offset)?;
                if let Some(record) = big? {
                    loader.add_big(record)?;
                }
                continue;
            }
            Err(ReadError::Damaged(damage)) => bail!(damage),
        }
        window.consume((framer.offset() - offset) as usize);
    }
}

/// The part of a file that is in memory.
struct Window<'a, R> {
    server: &'a Server,
    input: R,
    bytes: Vec<u8>,
    consumed: usize,
    /// Covers the file up to the start of `bytes`.
    checksum: Checksum,
    /// Why a fetch has brought nothing: an error, or else the end of the file.
    stop: Option<io::Result<()>>,
}

impl<'a, R: Read> Window<'a, R> {
    fn new(server: &'a Server, input: R) -> Self {
        let checksum = Checksum::new(&server.settings());
        Self { server, input, bytes: Vec::new(), consumed: 0, checksum, stop: None }
    }

    /// Fails if a fetch has brought nothing, for the frame at `offset`.
    fn check(&mut self, offset: u64) -> Result<()> {
        match self.stop.take().transpose()? {
            Some(()) => bail!(damage(offset, "the file ends too early")),
            None => Ok(()),
        }
    }

    fn drop_consumed(&mut self) {
        self.checksum.update(&self.bytes[..self.consumed]);
        Progress::of(self.server).advance(self.consumed);
        self.bytes.drain(..std::mem::take(&mut self.consumed));
    }

    /// The sum of what has been consumed, and whatever follows the next `footer_len` bytes.
    fn finish(mut self, footer_len: usize) -> (Checksum, Chain<Cursor<Vec<u8>>, R>) {
        self.drop_consumed();
        Progress::of(self.server).advance(footer_len);
        (self.checksum, Cursor::new(self.bytes[footer_len..].to_vec()).chain(self.input))
    }
}

impl<R: Read> Source for Window<'_, R> {
    #[inline]
    fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.consumed += len;
    }

    fn fetch(&mut self) -> bool {
        self.drop_consumed();
        // Whatever is unfinished starts over, so doubling keeps the time for a huge part linear.
        let wanted = self.bytes.len().max(READ_SIZE);
        self.bytes.reserve(wanted);
        let read = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.bytes);
        if !matches!(read, Ok(1..)) {
            self.stop = Some(read.map(drop));
        }
        self.stop.is_none()
    }
}

pub(crate) fn cannot_load(settings: &Settings, path: &Path) -> String {
    format!("cannot load {}", Path::new(&settings.dir).join(path).display())
}

fn damage(offset: u64, reason: impl Into<String>) -> Damage {
    Damage { offset, reason: reason.into().into() }
}

fn load_library(shards: &Shards, source: Vec<u8>, offset: u64) -> Result<(), Damage> {
    let outcome = shards.run_global(move |ctx| rdb::load_library(ctx, &source));
    outcome.map_err(|error| {
        damage(
            offset,
            format!("a function library does not load ({})", error.as_ref().escape_ascii()),
        )
    })
}

/// Gathers records by shard, and has the shards load them.
struct BatchLoader<'a> {
    shards: &'a Shards,
    expired: Expired,
    intent: &'a Intent,
    batches: Vec<Batch>,
    under_way: usize,
    sender: Sender<Result<Loaded, Damage>>,
    outcomes: Receiver<Result<Loaded, Damage>>,
}

impl<'a> BatchLoader<'a> {
    fn new(shards: &'a Shards, expired: Expired, intent: &'a Intent) -> Self {
        // Unbounded, because a shard must never wait. `under_way` limits the outcomes.
        let (sender, outcomes) = unbounded();
        let batches = (0..shards.server().shard_count()).map(|_| Batch::default()).collect();
        Self { shards, expired, intent, batches, under_way: 0, sender, outcomes }
    }

    #[inline]
    fn add(&mut self, record: &Record) -> Result<(), Damage> {
        let shard = self.shards.server().shard_of(&record.key);
        self.batches[shard].push(record);
        if self.batches[shard].size() >= BATCH_SIZE {
            self.send(shard);
            self.wait_for_all_but(BATCHES_PER_SHARD * self.batches.len())?;
        }
        Ok(())
    }

    fn add_big(&mut self, record: BigRecord) -> Result<(), Damage> {
        let (shard, expired) = (self.shards.server().shard_of(record.key()), self.expired);
        match self.intent.inspection().cloned() {
            None => self.post(shard, move |ctx| record.load(ctx, expired)),
            Some(inspection) => {
                // Big values must not pile up in a check.
                self.wait_for_all_but(0)?;
                self.post(shard, move |ctx| {
                    let key = record.key().to_vec();
                    Ok(Loaded {
                        keys: inspection.examine(ctx, &key, Ok(record), expired),
                        expired: 0,
                    })
                })
            }
        }
        self.wait_for_all_but(BATCHES_PER_SHARD * self.batches.len())
    }

    /// A module may count on the keys that came before its state.
    fn load_state(&mut self, state: Vec<u8>, offset: u64) -> Result<(), Damage> {
        self.finish()?;
        let outcome =
            self.shards.run_global(move |ctx| rdb::load_module_state(ctx, &state, offset));
        outcome.or_else(|damage| self.intent.pass_over(damage))
    }

    fn finish(&mut self) -> Result<(), Damage> {
        (0..self.batches.len()).for_each(|shard| self.send(shard));
        self.wait_for_all_but(0)
    }

    fn send(&mut self, shard: usize) {
        let batch = std::mem::take(&mut self.batches[shard]);
        let expired = self.expired;
        match self.intent.inspection().cloned() {
            None => self.post(shard, move |ctx| batch.load(ctx, expired)),
            Some(inspection) => self.post(shard, move |ctx| {
                let mut loaded = Loaded::default();
                batch.decode_each(ctx, expired, |ctx, key, record| {
                    loaded.keys += inspection.examine(ctx, key, record, expired);
                });
                Ok(loaded)
            }),
        }
    }

    fn post(
        &mut self,
        shard: usize,
        load: impl FnOnce(&mut Context) -> Result<Loaded, Damage> + Send + 'static,
    ) {
        let sender = self.sender.clone();
        self.shards.post(ShardSet::only(shard), move |ctx| _ = sender.send(load(ctx)));
        self.under_way += 1;
    }

    fn wait_for_all_but(&mut self, batches: usize) -> Result<(), Damage> {
        while self.under_way > batches {
            self.under_way -= 1;
            let loaded = self.outcomes.recv().expect("the loader has a sender itself")?;
            let total = &mut Progress::of(self.shards.server()).keys;
            total.keys += loaded.keys;
            total.expired += loaded.expired;
        }
        Ok(())
    }
}

impl Drop for BatchLoader<'_> {
    /// After a failure, no key may arrive once the caller has cleared up.
    fn drop(&mut self) {
        if self.intent.inspection().is_some() {
            // A check also reports on the keys that came before the failure.
            (0..self.batches.len()).for_each(|shard| self.send(shard));
        }
        self.outcomes.iter().take(self.under_way).for_each(drop);
    }
}
