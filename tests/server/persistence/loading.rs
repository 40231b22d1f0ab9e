//! Starting from a snapshot: sound, slow to read, or damaged.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use crate::helpers::files::{assert_error, dump, fill, wait_for_info};
use crate::start;

/// A file of these records that has no checksum.
fn file_of(records: &[u8]) -> Vec<u8> {
    [b"REDIS0014", records, b"\xff\0\0\0\0\0\0\0\0"].concat()
}

#[test]
fn any_number_of_shards_loads_any_file() {
    const LIBRARY: &str =
        "#!lua name=lib\nredis.register_function('answer', function() return 42 end)";
    let mut server = start(&["--rdbcompression", "no"]);
    let client = &mut server.client();
    fill(client, 20_000);
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    client.call(&["SETRANGE", "huge", "20000000", "end"]);
    client.call(&["SELECT", "15"]);
    client.call(&["SET", "key:7", "elsewhere", "PXAT", "9000000000000"]);
    for shards in ["1", "7", "2"] {
        assert_eq!(server.client().call(&["SAVE"]), Reply::ok());
        server.restart(&["--shards", shards, "--rdbcompression", "no"]).unwrap();
        let client = &mut server.client();
        assert_eq!(client.info("rdb_last_load_keys_loaded").unwrap(), "20002");
        assert_eq!(client.info("rdb_changes_since_last_save").unwrap(), "0");
        for number in (0..20_000).step_by(997) {
            assert_eq!(
                client.call(cmd!["GET", format!("key:{number}")]).text(),
                number.to_string()
            );
        }
        assert_eq!(client.call(&["GETRANGE", "huge", "20000000", "-1"]).text(), "end");
        assert_eq!(client.call(&["FCALL", "answer", "0"]).integer(), 42);
        client.call(&["SELECT", "15"]);
        assert_eq!(client.call(&["PEXPIRETIME", "key:7"]).integer(), 9_000_000_000_000);
    }
}

#[test]
fn expired_keys_are_dropped() {
    let mut server = start(&[]);
    fs::write(dump(&server), file_of(b"\xfc\x01\0\0\0\0\0\0\0\0\x03old\x01v\0\x04kept\x01v"))
        .unwrap();
    server.restart(&["--shards", "2"]).unwrap();
    let client = &mut server.client();
    assert_eq!(client.call(&["KEYS", "*"]).items(), [Reply::bulk("kept")]);
    assert_eq!(client.info("rdb_last_load_keys_expired").unwrap(), "1");
}

#[test]
fn damage_refuses_the_start_and_leaves_the_file_alone() {
    let mut server = start(&[]);
    server.client().pipeline(&[&["SET", "key", "value"][..], &["SAVE"]]);
    let sound = fs::read(dump(&server)).unwrap();
    let (footer, record) = (sound.len() - 9, sound.len() - 20);
    let mut flipped = sound.clone();
    flipped[footer - 1] ^= 1;
    for (bytes, reason) in [
        (flipped, format!("checksum at offset {footer}")),
        (sound[..footer - 1].to_vec(), format!("the file ends too early at offset {record}")),
        (Vec::new(), "the file ends too early at offset 0".into()),
        (b"some other file".to_vec(), "not an RDB file at offset".into()),
        (b"REDIS0099\xff".to_vec(), "unsupported RDB version 99".into()),
        (file_of(b"\0\x01k\x01a\0\x01k\x01b"), "a key occurs twice at offset 17".into()),
        (file_of(b"\xfe\x10\0\x01k\x01v"), "database 16 is beyond the `databases` setting".into()),
        (file_of(b"\0\x01k\x81\x7f\xff\xff\xff\xff\xff\xff\xff"), "at offset".into()),
        (file_of(b"\xf5\x08not code"), "a function library does not load".into()),
    ] {
        fs::write(dump(&server), &bytes).unwrap();
        let args = ["--shards", "4", "--save", "1 0", "--loglevel", "warning"];
        let output = server.restart(&args).expect_err(&reason).0;
        assert_eq!(server.wait_for_exit().code(), Some(1));
        assert_eq!(output.lines().count(), 1, "{output}");
        assert!(output.contains("/dump.rdb: ") && output.contains(&reason), "{output}");
        assert_eq!(fs::read(dump(&server)).unwrap(), bytes);
    }
}

/// A server that is loading from a pipe, and so gets no further than the test lets it.
fn start_loading() -> (Server, Client, File) {
    let mut server = start(&[]);
    server.kill();
    assert!(Command::new("mkfifo").arg(dump(&server)).status().unwrap().success());
    server.respawn(&["--shards", "4", "--save", "3600 1"]).unwrap();
    wait_until("the server listens", || Client::connect(server.port()).is_ok());
    let pipe = File::options().write(true).open(dump(&server)).unwrap();
    let client = server.client();
    (server, client, pipe)
}

#[test]
fn commands_that_need_the_data_get_loading() {
    let (server, mut client, mut pipe) = start_loading();
    let records = (0..40_000).flat_map(|number| format!("\0\x05{number:05}\x01v").into_bytes());
    let file = file_of(&records.collect::<Vec<_>>());
    let (most, rest) = file.split_at(file.len() - 1);
    pipe.write_all(most).unwrap();
    wait_until("progress shows", || client.info("loading_loaded_bytes").unwrap() != "0");
    assert_eq!(client.info("loading").unwrap(), "1");
    for command in [
        &["PING"][..],
        &["GET", "00000"],
        &["SET", "a", "1"],
        &["SAVE"],
        &["EVAL", "return 1", "0"],
    ] {
        assert_error(client.call(command), "LOADING Redis is loading the dataset in memory");
    }
    assert_eq!(client.call(&["CONFIG", "SET", "loglevel", "notice"]), Reply::ok());
    assert_eq!(client.call(&["PUBLISH", "news", "none"]).integer(), 0);
    assert!(!server.output().contains("Ready to accept connections"));

    pipe.write_all(rest).unwrap();
    drop(pipe);
    wait_for_info(&mut client, "loading", "0");
    assert_eq!(client.call(&["DBSIZE"]).integer(), 40_000);
}

#[test]
fn a_server_that_is_still_loading_stops_without_saving() {
    for by_signal in [true, false] {
        let (mut server, mut client, _pipe) = start_loading();
        if by_signal {
            server.signal("TERM");
        } else {
            client.send(&["SHUTDOWN", "SAVE"]);
        }
        assert!(server.wait_for_exit().success());
        assert!(!dump(&server).is_file(), "the pipe has been replaced");
    }
}
