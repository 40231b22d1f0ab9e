//! Tests of the real binary, one module per topic.

mod transcripts;

use std::path::Path;

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_slotwise"))
}
