//! DEBUG RELOAD: saving the snapshot file and loading it again, while all other commands wait.
//!
//! The `loader` posts its work to the shards, so it cannot serve a caller that holds them.

use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};
use slotwise_engine::rdb::{self, Batch, Checksum, Expired, Frame, Framer, Loaded, ReadError};
use slotwise_engine::{Error, GlobalContext, Outcome};

use crate::progress::Progress;
use crate::saves::{self, SAVE_FAILED};
use crate::{Persistence, StoredPosition};

const BATCH_SIZE: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub struct Reload {
    /// Whether the file is written first.
    pub saves: bool,
    /// Whether the data in memory is dropped first.
    pub flushes: bool,
    /// Whether a key of the file replaces one that exists. Otherwise such a key fails the load.
    pub merges: bool,
}

/// Neither the AOF nor replicas hear of a reload.
pub fn reload(ctx: &mut GlobalContext, options: Reload) -> Outcome {
    if options.saves {
        // The file is needed now, so it cannot wait for the effect log to give a position.
        let position = StoredPosition::outside_stream(ctx).unwrap_or_default();
        saves::save_at(ctx, &position).map_err(|_| SAVE_FAILED)?;
    }
    load(ctx, options).map_err(|error| {
        tracing::warn!(file = ctx.settings().dbfilename, "Reloading failed: {error:#}");
        Error::new("ERR Error trying to load the RDB dump, check server logs.")
    })
}

fn load(ctx: &mut GlobalContext, options: Reload) -> Result<()> {
    let (server, mut file) = (ctx.server(), Vec::new());
    let mut input = Persistence::of(server).disk().read(ctx.settings().dbfilename.as_ref())?;
    input.reader.read_to_end(&mut file)?;
    // A file that is cut short or corrupt must be found out while the data is still there.
    let (len, stored) = for_each_frame(&file, |_, _| Ok(()))?;
    let mut checksum = Checksum::new(ctx.settings());
    checksum.update(&file[..len]);
    ensure!(checksum.accepts(stored), "the data does not match its checksum");

    if options.flushes {
        ctx.clear();
    }
    let mut libraries = Vec::new();
    rdb::for_each_library(server, |source| libraries.push(source.to_vec()));
    // The AOF and replicas have the expired keys, and must get their DELs.
    let is_followed = ctx.status().has_backlog || ctx.settings().appendonly;
    let expired = if is_followed { Expired::Keep } else { Expired::Drop };
    let (mut batch, mut total) = (Batch::default(), Loaded::default());
    for_each_frame(&file, |frame, offset| {
        if let Frame::Record(record) = &frame {
            if options.merges {
                record.make_way(ctx);
            }
            batch.push(record);
        }
        // A module may count on the keys that came before its state.
        if batch.size() >= BATCH_SIZE || matches!(frame, Frame::ModuleState(_) | Frame::End { .. })
        {
            let loaded = std::mem::take(&mut batch).load(ctx, expired)?;
            total.keys += loaded.keys;
            total.expired += loaded.expired;
        }
        match frame {
            Frame::Library(source) if !libraries.iter().any(|known| known[..] == source[..]) => {
                rdb::load_library(ctx, &source).map_err(|error| {
                    anyhow!("a function library does not load ({})", error.as_ref().escape_ascii())
                })
            }
            Frame::ModuleState(state) => Ok(rdb::load_module_state(ctx, state, offset)?),
            _ => Ok(()),
        }
    })?;
    Progress::of(server).keys = total;
    Ok(())
}

/// Visits each frame with its offset. Returns how many bytes the checksum covers, and the stored sum.
fn for_each_frame(
    mut file: &[u8],
    mut visit: impl FnMut(Frame, u64) -> Result<()>,
) -> Result<(usize, Option<u64>)> {
    let mut framer = Framer::default();
    loop {
        let offset = framer.offset();
        match framer.next(&mut file) {
            Ok(end @ Frame::End { checksum }) => {
                visit(end, offset)?;
                return Ok((offset as usize, checksum));
            }
            Ok(frame) => visit(frame, offset)?,
            Err(ReadError::Incomplete) => bail!("the file ends too early"),
            Err(ReadError::Damaged(damage)) => bail!(damage),
        }
    }
}
