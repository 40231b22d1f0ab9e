//! Tests of the real binary, one module per subject.

mod clients;
mod commands;
mod configuration;
mod helpers;
mod memory;
mod monitoring;
mod persistence;
mod reference;
mod replication;
mod scripting;
mod transcripts;
mod workloads;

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
