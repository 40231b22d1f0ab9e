//! What real servers wrote, in tests/fixtures/rdb, loads with the contents that they report.

use std::fs;
use std::path::{Path, PathBuf};

use slotwise_testing::Reply;
use slotwise_testing::transcript::{self, Transcript};

use crate::start;

fn fixtures() -> impl Iterator<Item = (PathBuf, Transcript)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/rdb");
    let paths = transcript::find(&folder).unwrap();
    assert!(paths.len() >= 8);
    paths.into_iter().map(|path| (path.with_extension("rdb"), Transcript::load(&path).unwrap()))
}

#[test]
fn files_load_and_survive_another_save() {
    for (file, transcript) in fixtures() {
        let mut server = start(&[]);
        fs::copy(file, server.dir().join("dump.rdb")).unwrap();
        server.restart(&["--shards", "4"]).unwrap();
        transcript.assert_case("contents", &server);

        assert_eq!(server.client().call(&["SAVE"]), Reply::ok());
        server.restart(&["--shards", "3"]).unwrap();
        transcript.assert_case("contents", &server);
    }
}

#[test]
fn payloads_restore() {
    for (_, transcript) in fixtures() {
        let server = start(&[]);
        transcript.assert_case("payloads", &server);
        transcript.assert_case("contents", &server);
    }
}
