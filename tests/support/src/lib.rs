//! What tests of the real binary need: a [`Server`] process, a blocking [`Client`], and
//! [`transcript`]s.
//!
//! This crate shares no code with the server, so a fault in the server's encoder cannot hide behind
//! the same fault in its reader, and recording a transcript builds nothing else.

mod client;
mod reply;
mod server;
pub mod transcript;

use std::time::{Duration, Instant};

pub use client::{Client, encode};
pub use reply::Reply;
pub use server::{Server, StartError, claim_port};

/// How long a test waits for something that must happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// [`PATIENCE`], or more for a server that runs under valgrind.
fn patience() -> Duration {
    if std::env::var_os("SLOTWISE_MEMCHECK").is_some() { 10 * PATIENCE } else { PATIENCE }
}

/// Polls `condition` until it holds, and panics with `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_soon(condition), "gave up waiting until {what}");
}

fn holds_soon(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience() {
            return false;
        }
        std::thread::sleep((start.elapsed() / 8).max(Duration::from_millis(1)));
    }
    true
}

/// A command from anything printable: `cmd!["ZADD", key, 1.5, "member"]`.
#[macro_export]
macro_rules! cmd {
    ($($arg:expr),+ $(,)?) => { &[$($arg.to_string()),+] };
}
