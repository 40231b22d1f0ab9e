//! What an index holds, and what can be asked of it. Nothing here knows of documents or shards.

pub mod query;
pub mod schema;
