//! The rows, expressions and steps of FT.AGGREGATE. Nothing here knows of indexes or shards.
//!
//! [`Steps`] reads a command's steps, and [`Pipeline::new`] resolves their names. Each shard then
//! adds its documents to a [`Run`] of its own. One more run merges their [`Partial`]s, and finishes:
//!
//! ```text
//!  each shard                                          the client's thread
//!  document -> LOAD, APPLY, FILTER -> partial groups   -> merge -> the other steps -> Table
//!                                     or a partial top
//! ```
//!
//! A result does not depend on how the documents are divided, nor on the order in which they come.
//! Documents stand in the order of their [ranks](Document::rank) and keys, groups in the order of
//! their values, and sums are rounded only once.

mod arguments;
mod document;
mod error;
mod expression;
mod groups;
mod meter;
pub mod number;
mod pipeline;
mod portable;
mod reducer;
mod row;
mod run;
mod scope;
mod steps;
#[cfg(test)]
mod tests;
mod text;
mod top;
mod value;

pub use document::{Document, Record, Source};
pub use error::Error;
pub use expression::Expression;
pub use meter::Pace;
pub use pipeline::{Inputs, Pipeline};
pub use portable::Portable;
pub use row::{Columns, Row};
pub use run::{Partial, Run, Table};
pub use steps::{StepOptions, Steps};
pub use text::Text;
pub use value::Value;
