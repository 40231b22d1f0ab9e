//! Search: the commands of Redis's `search` module.
//!
//! | File | Job |
//! |---|---|
//! | `definition` | What FT.CREATE says about an index |
//! | `catalog` | The server's indexes and aliases, which change only while all shards are held |
//! | `indexer`, `documents` | Keeping a shard's partition of an index up with its keys |
//! | `fields` | Reading a key's fields for a reply |
//! | `arguments`, `request` | Reading options, and what the commands that run a query have in common |
//! | `spelling` | Suggestions, dictionaries and the spelling check |
//! | `stored`, `recreate` | Definitions in snapshots, and as commands in a rewritten log |
//!
//! Only definitions are saved and replicated. Every server builds its indexes from its own keys.

mod arguments;
mod catalog;
mod commands;
mod definition;
mod documents;
mod fields;
mod indexer;
mod recreate;
mod request;
mod spelling;
mod stored;

use slotwise_engine::module::Module;

use crate::spelling::{dictionaries, suggestions};

pub static MODULE: Module = Module::new("search", 80800, &[&commands::FAMILY], &[&stored::INDEXES, &dictionaries::TYPE, &suggestions::TYPE]);
