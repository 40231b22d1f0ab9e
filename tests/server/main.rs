//! Tests of the real binary, one module per subject.

mod clients;
mod cluster;
mod commands;
mod configuration;
mod costs;
mod helpers;
mod memory;
mod monitoring;
mod ordering;
mod persistence;
mod reference;
mod replication;
mod scripting;
#[cfg(feature = "search")]
mod search;
mod transcripts;
mod workloads;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use slotwise_testing::Server;

/// Keys that fall on all four shards.
const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// The program that `SLOTWISE_SERVER` names, or else the one that was built with these tests.
fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("SLOTWISE_SERVER").map_or(env!("CARGO_BIN_EXE_slotwise").into(), PathBuf::from)
    });
    &BINARY
}

/// Starts Slotwise with four shards and `args`.
#[track_caller]
fn start(args: &[&str]) -> Server {
    Server::start(binary(), &[&["--shards", "4"], args].concat()).unwrap()
}
