//! The JSON commands: their replies, their limits, and their stored form.

use slotwise_testing::transcript::{self, Transcript};
use slotwise_testing::{Client, Reply};

use crate::{binary, start};

/// How many containers a write may nest.
const MAX_DEPTH: usize = 127;

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[track_caller]
fn assert_refused(reply: Reply, reason: &str) {
    assert!(matches!(reply, Reply::Error(_)) && reply.to_string().contains(reason), "{reply}");
}

/// Restores `text` from a payload as Redis's module writes it, but with no checksum.
fn restore(client: &mut Client, version: u8, text: &str) -> Reply {
    let module = b"\x07\x81\x45\xe2\x52\x38\xdf\x91\x2c";
    let len = u32::try_from(text.len()).unwrap().to_be_bytes();
    let payload = [&module[..], &[version, 5, 0x80], &len, text.as_bytes(), &[0, 12], &[0; 9]];
    client.call(&[&b"RESTORE"[..], b"doc", b"0", &payload.concat(), b"REPLACE"])
}

#[test]
fn replies_are_as_in_the_transcripts() {
    let folder = transcript::folder().with_file_name("modules");
    let transcripts = ["json.txt", "json_differences.txt"]
        .map(|name| Transcript::load(&folder.join(name)).unwrap());
    let failures = transcript::check(&transcripts, binary(), &["--shards", "4"]);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_document_of_text_keeps_its_digits_and_is_stored_as_cbor() {
    let server = start(&["--rdbcompression", "no"]);
    let mut client = server.client();
    let text = r#"{"b":[46.53125],"a":[1,2.0]}"#;
    assert_eq!(restore(&mut client, 3, text), Reply::ok());
    assert_eq!(client.call(&["JSON.GET", "doc"]), Reply::bulk(text));
    let Reply::Bulk(payload) = client.call(&["DUMP", "doc"]) else { panic!("no payload") };
    let value = [
        &b"\x07\x81\x45\xe2\x52\x38\xdf\x91\x2c\x04\x05\x15\xa2ab\xd8\x56\x48"[..],
        &46.53125_f64.to_le_bytes(),
        b"aa\x82\x01\xf9\x40\0\0",
    ];
    assert_eq!(payload[..payload.len() - 10], value.concat());

    for (version, text) in [(3, "{"), (0, "1"), (4, "11")] {
        assert_refused(restore(&mut client, version, text), "Bad data format");
    }
}

#[test]
fn no_write_nests_a_document_too_deeply() {
    let server = start(&[]);
    let mut client = server.client();
    for depth in [MAX_DEPTH + 1, 1_000_000] {
        assert_refused(client.call(&["JSON.SET", "doc", "$", &nested(depth)]), "recursion limit");
        assert_refused(restore(&mut client, 3, &nested(depth + 1)), "Bad data format");
    }
    // Slotwise 0.1.0 stored one level more.
    assert_eq!(restore(&mut client, 3, &nested(MAX_DEPTH + 1)), Reply::ok());
    let Reply::Bulk(payload) = client.call(&["DUMP", "doc"]) else { panic!("no payload") };
    assert_eq!(client.call(&[&b"RESTORE"[..], b"deep", b"0", &payload]), Reply::ok());

    let (fits, too_deep) = (nested(MAX_DEPTH - 2), nested(MAX_DEPTH - 1));
    let error = r#"-"ERR recursion limit exceeded""#;
    for (write, refusal) in [
        (&["JSON.SET", "doc", "$.a[0]"][..], "nil"),
        (&["JSON.SET", "doc", "$.o.new"], "nil"),
        (&["JSON.SET", "doc", "$.*.x"], "nil"),
        (&["JSON.MSET", "doc", "$.o.x"], "+OK"),
        (&["JSON.MERGE", "doc", "$.o.x"], "nil"),
        (&["JSON.MERGE", "doc", "$.o.new"], error),
        (&["JSON.ARRAPPEND", "doc", "$.a"], error),
        (&["JSON.ARRINSERT", "doc", "$.a", "0"], error),
    ] {
        let before = r#"{"x":0,"a":[0],"o":{"x":0}}"#;
        client.call(&["JSON.SET", "doc", "$", before]);
        assert_eq!(client.call(&[write, &[&too_deep]].concat()).to_string(), refusal, "{write:?}");
        assert_eq!(client.call(&["JSON.GET", "doc"]), Reply::bulk(before));

        client.call(&[write, &[&fits]].concat());
        let after = client.call(&["JSON.GET", "doc"]);
        assert!(after.text().contains(&fits), "{write:?}");
        assert_eq!(client.call(&["JSON.SET", "copy", "$", after.text()]), Reply::ok());
    }
}

#[test]
fn a_write_cannot_multiply_a_value_without_bound() {
    let server = start(&[]);
    let mut client = server.client();
    let document = format!("[{}]", vec![r#"["a"]"#; 10_000].join(","));
    let value = format!(r#""{}""#, "x".repeat(100_000));
    client.call(&["JSON.SET", "doc", "$", &document]);
    for command in ["JSON.SET", "JSON.MSET", "JSON.MERGE", "JSON.ARRAPPEND", "JSON.STRAPPEND"] {
        assert_refused(client.call(&[command, "doc", "$..*", &value]), "more than 512 MiB");
    }
    // The second triplet is just within the limit, but the first has used some of it.
    let mebibyte = format!(r#""{}""#, "x".repeat((1 << 20) - 16));
    let triplets = ["JSON.MSET", "doc", "$[:2]", &mebibyte, "doc", "$[:513]", &mebibyte];
    assert_refused(client.call(&triplets), "more than 512 MiB");
    assert_eq!(client.call(&["JSON.GET", "doc"]), Reply::bulk(document));
}
