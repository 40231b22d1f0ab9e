//! Putting the shards' chunks of records together as one RDB file.

use std::io::{self, Write};

use slotwise_config::Settings;
use slotwise_engine::module::Moment;
use slotwise_engine::rdb::{Checksum, SnapshotField, Writer, save_module_states};
use slotwise_engine::{Chunk, Context};

use crate::StoredPosition;

/// What a file says before its keys, as it was when the snapshot began.
pub(crate) struct Preamble {
    bytes: Vec<u8>,
    /// The bytes that follow the keys.
    closing: Vec<u8>,
    settings: Settings,
}

impl Preamble {
    pub(crate) fn new(ctx: &Context, is_aof_base: bool) -> Self {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, ctx.settings());
        writer.header(ctx.now());
        writer.aux("aof-base", if is_aof_base { "1" } else { "0" });
        // The AOF would lack the commands that later change these fields.
        for field in SnapshotField::all(ctx.server()).filter(|_| !is_aof_base) {
            if let Some(value) = (field.save)(ctx.server()) {
                writer.aux(field.name, &value);
            }
        }
        writer.libraries(ctx.server());
        let mut closing = Vec::new();
        save_module_states(ctx, Moment::BeforeKeys, &mut bytes);
        save_module_states(ctx, Moment::AfterKeys, &mut closing);
        Self { bytes, closing, settings: ctx.settings().clone() }
    }

    pub(crate) fn at(mut self, position: &StoredPosition) -> Self {
        position.write_fields(&mut Writer::new(&mut self.bytes, &self.settings));
        self
    }

    /// Marks a file as one whose position is known only when it is [finished](RdbFile::finish_at).
    pub(crate) fn awaiting_position(mut self) -> Self {
        StoredPosition::announce_fields(&mut Writer::new(&mut self.bytes, &self.settings));
        self
    }
}

pub(crate) struct RdbFile<W> {
    out: W,
    settings: Settings,
    checksum: Checksum,
    selected: Option<u16>,
    closing: Vec<u8>,
}

impl<W: Write> RdbFile<W> {
    pub(crate) fn begin(out: W, preamble: Preamble) -> io::Result<Self> {
        let Preamble { bytes, closing, settings } = preamble;
        let mut file =
            Self { out, checksum: Checksum::new(&settings), settings, selected: None, closing };
        file.write(&bytes)?;
        Ok(file)
    }

    /// Takes chunks in [`Encoding::RDB`](slotwise_engine::Encoding::RDB), in any order but for the
    /// pieces of one record.
    pub(crate) fn add(&mut self, chunk: &Chunk) -> io::Result<()> {
        if self.selected.replace(chunk.db) != Some(chunk.db) {
            let mut select = Vec::new();
            Writer::new(&mut select, &self.settings).select(chunk.db);
            self.write(&select)?;
        }
        self.write(&chunk.bytes)
    }

    pub(crate) fn finish_at(mut self, position: &StoredPosition) -> io::Result<W> {
        position.write_fields(&mut Writer::new(&mut self.closing, &self.settings));
        self.finish()
    }

    pub(crate) fn finish(mut self) -> io::Result<W> {
        let closing = std::mem::take(&mut self.closing);
        self.write(&closing)?;
        self.out.write_all(&self.checksum.footer())?;
        Ok(self.out)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.out.write_all(bytes)
    }
}
