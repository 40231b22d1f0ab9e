//! Replays tests/transcripts. `TRANSCRIPTS=text` keeps the files whose path holds that text.

use slotwise_testing::transcript::{self, Transcript};
use slotwise_testing::{Server, StartError};

use crate::binary;

fn replay(args: &[&str]) {
    replay_matching(&std::env::var("TRANSCRIPTS").unwrap_or_default(), args);
}

fn replay_matching(filter: &str, args: &[&str]) {
    let folder = transcript::folder();
    let transcripts: Vec<_> = transcript::find(&folder)
        .unwrap()
        .iter()
        .filter(|path| {
            let name = path.strip_prefix(&folder).unwrap();
            name.to_string_lossy().contains(filter)
        })
        .map(|path| Transcript::load(path).unwrap_or_else(|error| panic!("{error}")))
        .collect();
    assert!(!transcripts.is_empty(), "no transcript matches {filter:?}");

    let failures = transcript::check(&transcripts, binary(), args);
    let (count, report) = (failures.len(), failures.join("\n"));
    assert!(failures.is_empty(), "{count} cases failed\n\n{report}");
}

#[test]
fn one_shard() {
    replay(&["--shards", "1"]);
}

#[test]
fn four_shards() {
    replay(&["--shards", "4"]);
}

#[test]
fn streams_on_disk() {
    replay_matching("streams", &["--shards", "4", "--stream-max-memory", "1"]);
}

#[test]
fn four_shards_on_tokio() {
    replay(&["--shards", "4", "--io-backend", "tokio"]);
}

#[test]
fn four_shards_on_uring() {
    let args = ["--shards", "4", "--io-backend", "uring"];
    match Server::start(binary(), &args).map(drop) {
        Ok(()) => replay(&args),
        Err(StartError(reason)) => {
            let refused = reason.contains("io_uring") && !reason.contains("panicked");
            assert!(refused, "{reason}");
            eprintln!("skipped: {reason}");
        }
    }
}

#[test]
fn a_wrong_reply_is_reported_with_its_place() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = folder.join("wrong.txt");
    std::fs::write(&path, "== nulls\n> PING\n+PONG\n> GET missing\nnil-array\n").unwrap();
    let failures =
        transcript::check(&[Transcript::load(&path).unwrap()], binary(), &["--shards", "1"]);
    let report = "4: in \"nulls\"\n> GET missing\nexpected: nil-array\n  actual: nil\n";
    assert_eq!(failures, [format!("{}:{report}", path.display())]);
}
