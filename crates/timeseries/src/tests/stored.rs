use slotwise_engine::module::{Output, Value};
use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

use super::{engine_after, rows};
use crate::series::Series;
use crate::stored::TYPE;

/// A payload with the series' links, as in a rewritten log.
fn dump(engine: &mut TestEngine, key: &str) -> Vec<u8> {
    let mut payload = Vec::new();
    engine.with_context(|ctx| {
        let series = ctx.value::<Series>(key.as_bytes()).unwrap().unwrap();
        payload = TYPE.dump(|out| series.save(out));
    });
    payload
}

pub(super) fn reload(engine: &mut TestEngine, key: &str) {
    let payload = dump(engine, key);
    assert!(restore(engine, key, &payload));
}

fn restore(engine: &mut TestEngine, key: &str, payload: &[u8]) -> bool {
    engine.call(&[b"RESTORE", key.as_bytes(), b"0", payload, b"REPLACE"], Protocol::Resp2)
        == b"+OK\r\n"
}

/// A payload of an earlier version, with no checksum.
fn payload_of(version: u8, save: impl Fn(&mut Output)) -> Vec<u8> {
    let mut payload = TYPE.dump(save);
    let len = payload.len();
    payload[len - 8..].fill(0);
    // After the type's byte and a length's, this is the last of the ID's eight.
    payload[9] = version;
    payload
}

/// An uncompressed series with a rule whose open bucket has a sample of 2, as `version` stored it.
fn save_source(out: &mut Output, version: u8, aggregator: u64, times: &[i64]) {
    let since = |first: u8, out: &mut Output, numbers: &[u64]| {
        numbers.iter().filter(|_| version >= first).for_each(|&it| out.unsigned(it));
    };
    out.bytes(b"a");
    since(0, out, &[0, if version < 2 { 8 } else { 128 }]);
    since(1, out, &[1]);
    if version >= 2 {
        out.unsigned(2);
        out.double(2.0);
        out.unsigned(times.len() as u64);
    }
    since(3, out, &[0]);
    since(2, out, &[0]);
    if version >= 8 {
        out.unsigned(0);
        out.double(0.0);
    }
    since(0, out, &[0, 1]);
    out.bytes(b"b");
    out.unsigned(10);
    since(6, out, &[0]);
    since(0, out, &[aggregator, 0]);
    since(9, out, &[1]);
    out.double(2.0);
    match aggregator {
        2 => {
            out.double(f64::MAX);
            (version < 6).then(|| out.bytes(b"\0"));
        }
        3 if version < 7 => since(3, out, &[0]),
        4 => {
            out.double(1.0);
            since(4, out, &[0]);
        }
        _ => {}
    }
    let len = times.len() as u64;
    if version < 2 {
        out.unsigned(len);
        for &time in times {
            out.signed(time);
            out.double(2.0);
        }
    } else {
        since(2, out, &[1, 0, len, 16 * len]);
        let samples = times.iter().flat_map(|time| [time.to_le_bytes(), 2_f64.to_le_bytes()]);
        out.bytes(&Vec::from_iter(samples.flatten()));
    }
}

#[test]
fn every_version_loads_with_its_open_bucket() {
    for version in 0..=9 {
        for (aggregator, expected) in [(2, "0=2"), (3, "0=3"), (4, "0=1.5")] {
            let mut engine = engine_after(&[
                "TS.CREATE a",
                "TS.CREATE b",
                "TS.CREATERULE a b AGGREGATION min 1",
            ]);
            let payload = payload_of(version, |out| save_source(out, version, aggregator, &[2]));
            assert!(restore(&mut engine, "a", &payload), "version {version}");
            engine.run("TS.MADD a 3 1 a 10 0");
            assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "2=2 3=1 10=0", "version {version}");
            assert_eq!(rows(&mut engine, "TS.RANGE b - +"), expected, "version {version}");
            assert!(engine.run("TS.INFO a").contains("chunkSize :128"), "version {version}");
        }
    }
}

#[test]
fn samples_that_redis_left_out_of_order_are_sorted() {
    let mut engine = engine_after(&[]);
    let payload = payload_of(9, |out| save_source(out, 9, 3, &[1, 7, 5, 7, -1]));
    assert!(restore(&mut engine, "a", &payload));
    assert_eq!(rows(&mut engine, "TS.RANGE a - +"), "1=2 5=2 7=2");
}

#[test]
fn a_damaged_payload_is_refused_or_usable() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut engine = engine_after(&[
        "TS.CREATE a RETENTION 99999999999 CHUNK_SIZE 64 DUPLICATE_POLICY SUM LABELS x 1 y z",
        "TS.CREATE b ENCODING UNCOMPRESSED",
        "TS.CREATERULE a b AGGREGATION twa 1000 10",
        "TS.MADD a 10 1 a 20 1 a 30 2.5 a 300 -0.1 a 20000 nan a 9000000 7 a 9000000000 8",
        "TS.MADD a 9000000020 nan a 9000000030 1 a 9000000040 3 a 9000000050 2",
    ]);
    let (source, compaction) = (dump(&mut engine, "a"), dump(&mut engine, "b"));
    let mut accepted = 0;
    for round in 0..2000 {
        let mut payload = if round % 4 == 0 { &compaction } else { &source }.clone();
        let body = payload.len() - 10;
        // With no checksum.
        payload[body + 2..].fill(0);
        let at = rng.usize(10..body);
        match rng.u8(..3) {
            0 => payload[at] = rng.u8(..),
            1 => payload[at] ^= 1 << rng.u8(..8),
            _ => {
                let huge = rng.choice([u64::MAX, u64::MAX >> 1, 1 << 40]).unwrap().to_be_bytes();
                payload.splice(at..=at, [0x81].into_iter().chain(huge));
            }
        }
        if restore(&mut engine, "a", &payload) {
            accepted += 1;
            reload(&mut engine, "a");
            let times = rows(&mut engine, "TS.RANGE a - +");
            let time = |row: &str| row.split('=').next().unwrap().parse::<u64>().unwrap();
            assert!(times.split_whitespace().map(time).is_sorted_by(|a, b| a < b), "{times}");
            for line in [
                "GET b LATEST",
                "ADD a 9000000060 1",
                "ADD a 9900000000 1",
                "ADD a 25 1",
                "DEL a 20 30",
            ] {
                engine.run(&format!("TS.{line}"));
            }
        }
    }
    assert!((200..1800).contains(&accepted), "{accepted}");
}
