//! A time series that RESTORE takes can be read and changed, and what DUMP makes of it restores.

#![no_main]

use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

/// The RDB version, and a checksum of zero, which is not checked.
const FOOTER: &[u8] = b"\x0c\0\0\0\0\0\0\0\0\0";

const PROBES: &[&str] = &[
    "TS.INFO k DEBUG",
    "TS.GET d LATEST",
    "TS.REVRANGE k - + AGGREGATION twa,last,std.s 1000 EMPTY COUNT 9",
    "TS.ADD k 1025 1.5 ON_DUPLICATE SUM",
    "TS.INCRBY k 1 TIMESTAMP 9223372036854775807",
    "TS.DEL k 1030 +",
    "TS.ADD k 2000 nan",
    "TS.DEL k - +",
];

fn restore(engine: &mut TestEngine, payload: &[u8]) -> bool {
    engine.call(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"], Protocol::Resp2) == b"+OK\r\n"
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let engine = &mut TestEngine::new(slotwise_commands::FAMILIES, &[&slotwise_timeseries::MODULE]);
    // A rule for `d` in the input finds its destination.
    for line in ["TS.CREATE k", "TS.CREATE d", "TS.CREATERULE k d AGGREGATION sum 1"] {
        engine.run(line);
    }
    if !restore(engine, &[input, FOOTER].concat()) || engine.run("TYPE k") != "+TSDB-TYPE" {
        return;
    }
    for probe in PROBES {
        engine.run(probe);
        let dump = engine.call(&[b"DUMP", b"k"], Protocol::Resp2);
        let payload = dump.splitn(2, |&byte| byte == b'\n').nth(1).expect("the key exists");
        let restoring: [&[u8]; 5] =
            [b"RESTORE", b"copy", b"0", &payload[..payload.len() - 2], b"REPLACE"];
        assert_eq!(engine.call(&restoring, Protocol::Resp2), b"+OK\r\n");
        assert_eq!(engine.run("TS.RANGE copy - +"), engine.run("TS.RANGE k - +"));
    }
});
