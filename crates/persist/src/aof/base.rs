//! Writing a base file: the data at one moment, as a snapshot or as commands.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slotwise_config::Settings;
use slotwise_engine::{Chunk, Context, Encoding, rdb};
use slotwise_resp::{Parser, Reply};

use super::reader::MAX_LENGTH;
use super::{annotation, folder};
use crate::rdb_file::{Preamble, RdbFile};
use crate::{Disk, Draft, Persistence, StoredPosition};

/// What a base file needs from the instant of its snapshot, apart from the keys.
pub(super) struct Plan {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    temporary: PathBuf,
    format: Format,
}

enum Format {
    Snapshot(Box<Preamble>),
    Commands(Reply),
}

/// A complete and synced base file, which has yet to get its name.
pub(super) struct Base {
    pub(super) draft: Draft,
    pub(super) extension: &'static str,
}

pub(super) type ChunkSink<'a> = &'a mut dyn FnMut(&Chunk) -> io::Result<()>;

/// The path is always the same, so that what a crash leaves behind is overwritten.
pub(super) fn temporary_path(settings: &Settings) -> PathBuf {
    Path::new(&settings.appenddirname).join(format!("temp-{}.base", settings.appendfilename))
}

impl Plan {
    pub(super) fn new(ctx: &Context) -> Self {
        let settings = ctx.settings();
        let format = if settings.aof_use_rdb_preamble {
            Format::Snapshot(Box::new(Preamble::new(ctx, true)))
        } else {
            let mut commands = Reply::default();
            if let Some(second) = annotation::timestamp(settings) {
                commands.raw(annotation::for_time(second).as_bytes());
            }
            rdb::for_each_library(ctx.server(), |source| {
                commands.bulks([b"FUNCTION", &b"LOAD"[..], source])
            });
            rdb::recreate_module_states(ctx.server(), &mut commands);
            Format::Commands(commands)
        };
        Self {
            disk: Persistence::of(ctx.server()).disk(),
            folder: settings.appenddirname.clone().into(),
            temporary: temporary_path(settings),
            format,
        }
    }

    pub(super) fn encoding(&self) -> Encoding {
        match self.format {
            Format::Snapshot(_) => Encoding::RDB,
            Format::Commands(_) => Encoding::COMMANDS,
        }
    }

    /// `keys` must hand over every key, in the plan's [`encoding`](Self::encoding).
    pub(super) fn write(
        self,
        position: &StoredPosition,
        keys: impl FnOnce(ChunkSink) -> io::Result<()>,
    ) -> io::Result<Base> {
        folder::create(&*self.disk, &self.folder)?;
        let mut draft = Draft::create(self.disk, self.temporary)?;
        let extension = match self.format {
            Format::Snapshot(preamble) => {
                let mut file = RdbFile::begin(&mut draft, preamble.at(position))?;
                keys(&mut |chunk| file.add(chunk))?;
                file.finish()?;
                "rdb"
            }
            Format::Commands(commands) => {
                draft.write_all(commands.as_bytes())?;
                let mut selected = None;
                keys(&mut |chunk| {
                    if selected.replace(chunk.db) != Some(chunk.db) {
                        let mut select = Reply::default();
                        select.bulks(["SELECT", &chunk.db.to_string()]);
                        draft.write_all(select.as_bytes())?;
                    }
                    check_lengths(&chunk.bytes, MAX_LENGTH as usize)?;
                    draft.write_all(&chunk.bytes)
                })?;
                draft.write_all(annotation::for_base(position).as_bytes())?;
                "aof"
            }
        };
        draft.sync()?;
        Ok(Base { draft, extension })
    }
}

/// A module's value is one argument, whatever its size. If the value is longer than loading
/// accepts, the rewrite must fail, which keeps the files that do load.
fn check_lengths(mut commands: &[u8], max_len: usize) -> io::Result<()> {
    const TOO_LONG: &str = "a value is too large for a command; set aof-use-rdb-preamble yes";
    let mut args = Vec::new();
    while commands.len() > max_len {
        let request = Parser::default().parse(commands, max_len, &mut args).ok().flatten();
        commands = &commands[request.ok_or_else(|| io::Error::other(TOO_LONG))?.len..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_argument_that_would_not_load_fails_a_rewrite() {
        let mut commands = Reply::default();
        for len in [90, 90, 100, 1] {
            commands.bulks(["RESTORE", "key", "0", &"x".repeat(len)]);
        }
        assert!(check_lengths(commands.as_bytes(), 100).is_ok());
        assert!(check_lengths(commands.as_bytes(), 99).is_err());
    }
}
