//! Search: the commands of Redis's `search` module.
//!
//! | File | Job |
//! |---|---|
//! | `commands/cluster` | The commands that reach all primaries of a cluster |
//! | `definition` | What FT.CREATE says about an index |
//! | `catalog` | The server's indexes and aliases, which change only while all shards are held |
//! | `indexer`, `documents`, `filter` | Keeping a shard's partition of an index up with its keys |
//! | `fields` | Reading a key's fields for a reply |
//! | `arguments`, `request` | Reading options, and what the commands that run a query have in common |
//! | `spelling` | Suggestions, dictionaries and the spelling check |
//! | `stored` | The catalog in snapshots, and as commands in a rewritten log |
//! | `temporary` | Dropping the indexes that have been idle for their lifetime |
//! | `working` | The memory that a query needs while it runs |
//!
//! Only definitions are saved and replicated. Every server builds its indexes from its own keys.

mod arguments;
mod catalog;
mod commands;
mod definition;
mod documents;
mod fields;
mod filter;
mod indexer;
mod request;
mod spelling;
mod stored;
mod temporary;
mod working;

pub use catalog::index_loaded_keys;
pub use commands::aggregate::cursor::drop_idle_cursors;
pub use commands::cluster::SPANS;
use slotwise_engine::module::Module;
pub use temporary::{drop_idle_indexes, has_idle_indexes};

use crate::spelling::{dictionaries, suggestions};

pub static MODULE: Module = Module::new(
    "search",
    80800,
    &[&commands::FAMILY],
    &[&stored::INDEXES, &dictionaries::TYPE, &suggestions::TYPE],
);
