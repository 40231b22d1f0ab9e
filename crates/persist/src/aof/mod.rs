//! The append-only log, in Redis's multi-part format.

mod manifest;
mod reader;

pub use manifest::Manifest;
pub use reader::{Batch, Damage, Reader};
