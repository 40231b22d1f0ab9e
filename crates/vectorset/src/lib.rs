//! The module `vectorset`: sets of named vectors, searched by cosine similarity.
//!
//! | File | Job |
//! |---|---|
//! | `set` | The value: an HNSW index of elements, which `names` also keeps in order |
//! | `codec`, `projection` | From a client's numbers to a stored vector, and back |
//! | `filter` | VSIM's expressions over JSON attributes |
//! | `stored` | Redis's stored form |
//!
//! Writes are propagated as commands. A vector is encoded with Redis's arithmetic, to the
//! bit, so replicas of either kind hold the same vectors. Slotwise's also build the same graph.

mod codec;
mod commands;
pub mod filter;
mod names;
mod projection;
mod set;
mod stored;
#[cfg(test)]
mod tests;

use slotwise_engine::module::{Module, Type};

pub static MODULE: Module = Module::new("vectorset", 1, &[&commands::FAMILY], &[&TYPE]);

static TYPE: Type = Type::new("vectorset", 0, &stored::load).propagating_copies_whole();
