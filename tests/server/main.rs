//! Tests of the real binary, one module per topic.

mod access;
mod admin;
mod append_only;
mod atomicity;
mod clients;
mod config_file;
mod connections;
mod consumer_groups;
mod eviction;
mod files;
mod garbage;
mod half_close;
mod health;
#[cfg(feature = "json")]
mod json;
mod keyspace;
mod kills;
mod leaderboard;
mod loading;
mod long_scripts;
mod memory;
mod metrics;
mod metrics_of_groups;
mod migrate;
mod monitor;
mod pipelines;
mod rate_limiter;
mod rdb_fixtures;
mod read_modify_write;
mod reference;
mod released_files;
mod replay;
mod replication;
mod rewrites;
mod script_sandbox;
mod script_scope;
mod snapshots;
mod startup;
mod statistics;
mod subscribers;
mod tls;
mod transcripts;
mod transports;

use std::path::Path;

use slotwise_testing::Server;

/// Keys that fall on all four shards.
const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_slotwise"))
}

/// Starts Slotwise with four shards and `args`.
#[track_caller]
fn start(args: &[&str]) -> Server {
    Server::start(binary(), &[&["--shards", "4"], args].concat()).unwrap()
}
