//! What the tests of saving and loading share.

use std::fs;
use std::path::PathBuf;

use slotwise_testing::{Client, Reply, Server, wait_until};

pub(crate) fn dump(server: &Server) -> PathBuf {
    server.dir().join("dump.rdb")
}

/// Sets `key:0`, `key:1` and so on to their numbers.
pub(crate) fn fill(client: &mut Client, keys: usize) {
    let pairs = (0..keys).flat_map(|number| [format!("key:{number}"), number.to_string()]);
    let command: Vec<_> = ["MSET".to_owned()].into_iter().chain(pairs).collect();
    assert_eq!(client.call(&command), Reply::ok());
}

#[track_caller]
pub(crate) fn wait_for_info(client: &mut Client, field: &str, value: &str) {
    wait_until(&format!("{field} is {value}"), || client.info(field).as_deref() == Some(value));
}

#[track_caller]
pub(crate) fn assert_error(reply: Reply, start: &str) {
    assert!(matches!(&reply, Reply::Error(text) if text.starts_with(start.as_bytes())), "{reply}");
}

#[track_caller]
pub(crate) fn assert_no_temporary_file(server: &Server) {
    for entry in fs::read_dir(server.dir()).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(!name.to_string_lossy().starts_with("temp-"), "{name:?}");
    }
}
