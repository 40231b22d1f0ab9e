//! Loading an RDB file on all shards at once.
//!
//! This thread only finds where each record ends and whose key it has. The shards build the values,
//! a bounded batch at a time, and answer their clients in between.

use std::io::{Chain, Cursor, Read};

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, Sender, unbounded};
use slotwise_dispatch::Shards;
use slotwise_engine::ShardSet;
use slotwise_engine::rdb::{
    self, Batch, Checksum, Damage, Expired, Frame, Framer, Loaded, ReadError, Record,
};

use crate::StoredPosition;
use crate::position::Fields;
use crate::progress::Progress;

const READ_SIZE: usize = 256 * 1024;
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
    mut input: R,
    expired: Expired,
) -> Result<Ending<R>> {
    let server = shards.server();
    let mut loader = BatchLoader::new(shards, expired);
    let (mut framer, mut checksum) = (Framer::default(), Checksum::new(&server.settings()));
    let (mut buffer, mut fields) = (Vec::new(), Fields::default());
    loop {
        // An unfinished frame starts over, so doubling keeps the time for a huge one linear.
        let wanted = buffer.len().max(READ_SIZE);
        buffer.reserve(wanted);
        let read = input.by_ref().take(wanted as u64).read_to_end(&mut buffer)?;
        if read == 0 {
            bail!(damage(framer.offset(), "the file ends too early"));
        }
        let mut rest = &buffer[..];
        let (framed, end) = loop {
            let (framed, offset) = (buffer.len() - rest.len(), framer.offset());
            match framer.next(&mut rest) {
                Ok(Frame::Record(record)) => loader.add(&record)?,
                Ok(Frame::Library(source)) => load_library(shards, source.to_vec(), offset)?,
                Ok(Frame::ModuleState(state)) => loader.load_state(state.to_vec(), offset)?,
                Ok(Frame::Aux { name, value }) => {
                    fields.note(&name, &value);
                    // Replicas that go on from this file have the expired keys, and must get their DELs.
                    if fields.has_stream() {
                        loader.expired = Expired::Keep;
                    }
                }
                Ok(Frame::Other) => {}
                Ok(Frame::End { checksum }) => break (framed, Some((checksum, offset))),
                Err(ReadError::Incomplete) => break (framed, None),
                Err(ReadError::Damaged(damage)) => bail!(damage),
            }
        };
        checksum.update(&buffer[..framed]);
        Progress::of(server).advance(buffer.len() - rest.len());
        if let Some((stored, offset)) = end {
            loader.finish()?;
            if !checksum.accepts(stored) {
                bail!(damage(offset, "the data does not match its checksum"));
            }
            let rest = Cursor::new(rest.to_vec()).chain(input);
            return Ok(Ending { rest, offset: framer.offset(), position: fields.position() });
        }
        buffer.drain(..framed);
    }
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
    batches: Vec<Batch>,
    under_way: usize,
    sender: Sender<Result<Loaded, Damage>>,
    outcomes: Receiver<Result<Loaded, Damage>>,
}

impl<'a> BatchLoader<'a> {
    fn new(shards: &'a Shards, expired: Expired) -> Self {
        // Unbounded, because a shard must never wait. `under_way` limits the outcomes.
        let (sender, outcomes) = unbounded();
        let batches = (0..shards.server().shard_count()).map(|_| Batch::default()).collect();
        Self { shards, expired, batches, under_way: 0, sender, outcomes }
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

    /// A module may count on the keys that came before its state.
    fn load_state(&mut self, state: Vec<u8>, offset: u64) -> Result<(), Damage> {
        self.finish()?;
        let shards = self.shards.server().all_shards();
        self.shards.run(shards, move |ctx| rdb::load_module_state(ctx, &state, offset))
    }

    fn finish(&mut self) -> Result<(), Damage> {
        (0..self.batches.len()).for_each(|shard| self.send(shard));
        self.wait_for_all_but(0)
    }

    fn send(&mut self, shard: usize) {
        let batch = std::mem::take(&mut self.batches[shard]);
        let (expired, sender) = (self.expired, self.sender.clone());
        self.shards
            .post(ShardSet::only(shard), move |ctx| _ = sender.send(batch.load(ctx, expired)));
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
        self.outcomes.iter().take(self.under_way).for_each(drop);
    }
}
