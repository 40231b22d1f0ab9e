//! No document, path or value causes a panic. A write that fails changes nothing, and after each
//! write the document's DUMP restores to the same text.

#![no_main]

use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

/// The start of a payload of version 4, up to the length of its CBOR.
const HEADER: &[u8] = b"\x07\x81\x45\xe2\x52\x38\xdf\x91\x2c\x04\x05\x80";
/// The end of the value, the RDB version, and a checksum of zero, which is not checked.
const FOOTER: &[u8] = b"\0\x0c\0\0\0\0\0\0\0\0\0";

/// `V` stands for the input's value.
const WRITES: &[&str] = &[
    "JSON.NUMINCRBY V",
    "JSON.NUMPOWBY 3",
    "JSON.TOGGLE",
    "JSON.STRAPPEND V",
    "JSON.ARRINSERT -1 V",
    "JSON.ARRPOP 0",
    "JSON.ARRTRIM 1 -2",
    "JSON.MERGE V",
    "JSON.SET V FPHA FP16",
    "JSON.SET V FORMAT BSON",
    "JSON.CLEAR",
    "JSON.DEL",
];

fn call(engine: &mut TestEngine, args: &[&[u8]]) -> Vec<u8> {
    engine.call(args, Protocol::Resp2)
}

fn bulk(reply: &[u8]) -> Option<&[u8]> {
    reply.splitn(2, |&byte| byte == b'\n').nth(1)?.strip_suffix(b"\r\n")
}

// The input's first line is a path, its second a value, and the rest a document as text or CBOR.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts: Vec<_> = input.splitn(3, |&byte| byte == b'\n').collect();
    let [path, value, document] = parts[..] else { return };
    let engine = &mut TestEngine::new(slotwise_commands::FAMILIES, &[&slotwise_json::MODULE]);
    let payload = [HEADER, &(document.len() as u32).to_be_bytes(), document, FOOTER].concat();
    call(engine, &[b"RESTORE", b"start", b"0", &payload]);
    call(engine, &[b"JSON.SET", b"start", b"$", document]);
    call(engine, &[b"JSON.GET", b"start", path]);

    for write in WRITES {
        engine.run("COPY start k REPLACE");
        let before = engine.run("DUMP k");
        let mut args: Vec<_> = write
            .split(' ')
            .map(|word| if word == "V" { value } else { word.as_bytes() })
            .collect();
        args.splice(1..1, [&b"k"[..], path]);
        if call(engine, &args).starts_with(b"-") {
            assert_eq!(engine.run("DUMP k"), before);
        }
        if let Some(dump) = bulk(&call(engine, &[b"DUMP", b"k"])) {
            call(engine, &[b"RESTORE", b"copy", b"0", dump, b"REPLACE"]);
            assert_eq!(engine.run("JSON.GET copy"), engine.run("JSON.GET k"));
        }
    }
});
