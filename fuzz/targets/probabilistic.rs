//! A filter, sketch or top-k list that RESTORE takes stands up to its commands, and what DUMP makes
//! of it restores.

#![no_main]

use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

/// The RDB version, and a checksum of zero, which is not checked.
const FOOTER: &[u8] = b"\x0c\0\0\0\0\0\0\0\0\0";

/// Those of another type fail. A filter grows last, since it may then be too large to read.
const COMMANDS: &[&str] = &[
    "BF.DEBUG k",
    "BF.INFO k",
    "BF.MADD k a b c",
    "CF.COUNT k a",
    "CF.DEL k a",
    "CF.COMPACT k",
    "CF.INSERT k ITEMS a a a",
    "CF.INFO k",
    "CMS.INCRBY k a 3",
    "CMS.MERGE k 2 k k",
    "TOPK.INCRBY k a 3 b 1",
    "TOPK.COUNT k a",
    "TOPK.LIST k WITHCOUNT",
];

fn restore(engine: &mut TestEngine, payload: &[u8]) -> bool {
    engine.call(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"], Protocol::Resp2) == b"+OK\r\n"
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let modules = &[&slotwise_probabilistic::MODULE];
    let engine = &mut TestEngine::new(slotwise_commands::FAMILIES, modules);
    if !restore(engine, &[input, FOOTER].concat()) {
        return;
    }
    let dump = engine.call(&[b"DUMP", b"k"], Protocol::Resp2);
    let bulk = dump.splitn(2, |&byte| byte == b'\n').nth(1).expect("the key exists");
    assert!(restore(engine, &bulk[..bulk.len() - 2]));
    for command in COMMANDS {
        let args: Vec<_> = command.split(' ').map(str::as_bytes).collect();
        engine.call(&args, Protocol::Resp2);
    }
});
