//! Redis's RDB format, as bytes in and bytes out. Snapshots, DUMP and RESTORE all go through it.
//!
//! **Writing.** A file is [`Writer::header`], [`Writer::libraries`], records after a
//! [`Writer::select`] (as often, and in whatever order, the databases come) and
//! [`Checksum::footer`]. Collections are written element by element, which every reader turns into
//! the form that its own settings ask for.
//!
//! **Reading** has two passes, so that it can use every thread. A [`Framer`] finds where each
//! [`Record`] ends and what its key is, without building the value. The records of one shard are
//! gathered in a [`Batch`], which is decoded wherever that shard is held. A [`BigRecord`] is
//! instead decoded as the file is read, and needs its shard only to be inserted.
//!
//! Nothing that is read is trusted: memory is taken as bytes arrive, never for a claimed length,
//! and values are built through the same operations that commands use.

mod array;
mod batch;
mod checksum;
mod fault;
mod field;
mod format;
mod framer;
mod hash;
mod input;
mod list;
mod listpack;
mod lzf;
pub(crate) mod module;
mod module_state;
mod packed;
mod payload;
mod reader;
mod set;
mod sorted_set;
pub(crate) mod stream;
mod string;
#[cfg(test)]
mod tests;
mod value;
mod writer;

pub use batch::{Batch, Expired, Loaded};
pub use checksum::Checksum;
pub use fault::{Damage, ReadError};
pub use field::SnapshotField;
pub use format::Kind;
pub use framer::{BigRecord, Frame, Framer, Record};
pub use input::Source;
pub use module_state::{load_module_state, recreate_module_states, save_module_states};
pub use payload::{Payload, dump, dump_libraries};
pub(crate) use payload::{dump_value, with_footer};
pub use reader::Text;
pub use value::Limits;
pub(crate) use value::{Save, SaveInSteps};
pub use writer::Writer;

use crate::{Context, Error, Outcome, Server};

type Sources<'a> = dyn FnMut(&[u8]) + 'a;

/// How the family that owns the function libraries saves and loads them.
#[derive(Clone, Copy)]
pub struct Libraries {
    /// Hands over the source of each library.
    pub save: fn(&Server, &mut Sources),
    /// Adds a library from its source.
    pub load: fn(&mut Context, &[u8]) -> Outcome,
    /// Removes all libraries.
    pub flush: fn(&mut Context),
}

impl Libraries {
    fn of(server: &Server) -> Option<Self> {
        let mut families = server.commands().families.iter();
        families.find_map(|family| family.libraries)
    }
}

/// Hands over the source of each function library.
pub fn for_each_library(server: &Server, mut visit: impl FnMut(&[u8])) {
    if let Some(libraries) = Libraries::of(server) {
        (libraries.save)(server, &mut visit);
    }
}

/// Loads a [`Frame::Library`]. The context must hold all shards.
pub fn load_library(ctx: &mut Context, source: &[u8]) -> Outcome {
    let libraries =
        Libraries::of(ctx.server()).ok_or(Error::new("ERR functions are not available"))?;
    (libraries.load)(ctx, source)
}

/// The context must hold all shards.
pub(crate) fn flush_libraries(ctx: &mut Context) {
    if let Some(libraries) = Libraries::of(ctx.server()) {
        (libraries.flush)(ctx);
    }
}
