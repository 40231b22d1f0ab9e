//! No FILTER and no attributes cause a panic. A vector set that RESTORE takes can be searched,
//! changed and emptied, and what DUMP makes of it restores.

#![no_main]

use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;
use slotwise_vectorset::filter::Filter;

/// The RDB version, and a checksum of zero, which is not checked.
const FOOTER: &[u8] = b"\x0c\0\0\0\0\0\0\0\0\0";

fn call(engine: &mut TestEngine, args: &[&[u8]]) -> Vec<u8> {
    engine.call(args, Protocol::Resp2)
}

fn bulk(reply: &[u8]) -> Option<&[u8]> {
    reply.splitn(2, |&byte| byte == b'\n').nth(1)?.strip_suffix(b"\r\n")
}

fn restore(engine: &mut TestEngine, payload: &[u8]) -> bool {
    call(engine, &[b"RESTORE", b"k", b"0", payload, b"REPLACE"]) == b"+OK\r\n"
}

/// The input's first line is an expression, and the rest is attributes.
fn filter(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    if let Ok(filter) = Filter::parse(parts.next().unwrap_or_default()) {
        filter.accepts(parts.next().unwrap_or_default());
    }
}

fn stored_form(input: &[u8]) {
    let engine = &mut TestEngine::new(slotwise_commands::FAMILIES, &[&slotwise_vectorset::MODULE]);
    if !restore(engine, &[input, FOOTER].concat()) || engine.run("TYPE k") != "+vectorset" {
        return;
    }
    for quantization in ["NOQUANT", "Q8", "BIN"] {
        engine.run(&format!("VADD k VALUES 2 1 2 new M 4 {quantization}"));
        engine.run(&format!("VADD k REDUCE 2 VALUES 3 1 2 3 new M 4 {quantization}"));
    }
    while let Some(name) = bulk(&call(engine, &[b"VRANDMEMBER", b"k"])) {
        let dump = call(engine, &[b"DUMP", b"k"]);
        assert!(restore(engine, bulk(&dump).expect("the key exists")));
        call(engine, &[b"VLINKS", b"k", name, b"WITHSCORES"]);
        call(engine, &[b"VSIM", b"k", b"ELE", name, b"COUNT", b"2", b"EF", b"2", b"FILTER", b".a"]);
        assert_eq!(call(engine, &[b"VREM", b"k", name]), b":1\r\n");
    }
    assert_eq!(engine.run("EXISTS k"), ":0");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The first byte of a payload is its type.
    if input.starts_with(b"\x07") { stored_form(input) } else { filter(input) }
});
