//! Snapshots and the append-only log.

pub(crate) mod append_only;
mod big_keys;
mod loading;
mod rdb_fixtures;
mod released_files;
mod replay;
mod rewrites;
mod snapshots;
