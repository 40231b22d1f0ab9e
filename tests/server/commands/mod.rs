//! What transcripts cannot show of commands.

mod atomicity;
mod garbage;
mod gathers;
#[cfg(feature = "json")]
mod json;
mod keyspace;
mod migrate;
