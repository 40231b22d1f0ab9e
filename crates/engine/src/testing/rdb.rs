//! RDB files for tests: made up, saved from a [`TestEngine`], or recorded from other servers.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use slotwise_config::Settings;

use super::TestEngine;
use crate::rdb::{
    Batch, Checksum, Damage, Expired, Frame, Framer, Kind, Loaded, ReadError, Record, Writer,
    load_module_state,
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/rdb");

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{FIXTURES}/{name}")).unwrap()
}

/// A file of these frames, without a checksum.
pub fn file(frames: &[u8]) -> Vec<u8> {
    [b"REDIS0014", frames, b"\xff", &[0; 8]].concat()
}

pub fn load(engine: &mut TestEngine, file: &[u8], expired: Expired) -> Result<Loaded, ReadError> {
    let (mut framer, mut batch, mut rest) = (Framer::default(), Batch::default(), file);
    let (stored, end) = loop {
        let at = framer.offset() as usize;
        match framer.next(&mut rest)? {
            Frame::Record(record) => batch.push(&record),
            Frame::ModuleState(state) => {
                let mut outcome = Ok(());
                engine.with_context(|ctx| outcome = load_module_state(ctx, state, at as u64));
                outcome.map_err(ReadError::Damaged)?;
            }
            Frame::End { checksum } => break (checksum, at),
            _ => {}
        }
    };
    let mut checksum = Checksum::new(&Settings::default());
    checksum.update(&file[..end]);
    if !checksum.accepts(stored) {
        return Err(ReadError::Damaged(Damage {
            offset: end as u64,
            reason: "wrong checksum".into(),
        }));
    }
    let mut outcome = None;
    engine.with_context(|ctx| outcome = Some(batch.load(ctx, expired)));
    outcome.unwrap().map_err(ReadError::Damaged)
}

/// A file with the key `k`.
pub fn save(engine: &mut TestEngine) -> Vec<u8> {
    let mut bytes = Vec::new();
    engine.with_context(|ctx| {
        let mut out = Writer::new(&mut bytes, ctx.settings());
        out.header(ctx.now());
        ctx.peek(b"k").into_iter().for_each(|item| out.record(item, ctx.clock()));
        let mut checksum = Checksum::new(ctx.settings());
        checksum.update(&bytes);
        bytes.extend(checksum.footer());
    });
    bytes
}

/// Numbers of any width, noise, and repeats at any distance.
pub fn string(rng: &mut Rng, max_len: usize) -> Vec<u8> {
    if rng.u8(..3) == 0 {
        return (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes();
    }
    let (len, mut bytes) = (rng.usize(..max_len) >> rng.u8(..8), Vec::new());
    while bytes.len() < len {
        let from = rng.usize(..=bytes.len());
        if rng.bool() {
            bytes.extend_from_within(from..bytes.len().min(from + rng.usize(..600)));
        } else {
            bytes.extend((0..rng.u8(..40)).map(|_| rng.u8(..)));
        }
    }
    bytes
}

/// Each different value in the fixtures: its file's header, and a record of it with the key `k`.
pub fn recorded_values() -> BTreeSet<(&'static [u8], Vec<u8>)> {
    let mut values = BTreeSet::new();
    for name in ["redis-6.2", "redis-8.6", "redis-8.8", "valkey-9.1"] {
        let (file, mut framer) = (fixture(&format!("{name}.rdb")), Framer::default());
        let mut rest = &file[..];
        while !rest.is_empty() {
            if let Frame::Record(Record { value, label, .. }) = framer.next(&mut rest).unwrap() {
                let (header, byte) = match label.kind {
                    Kind::HashExpiringValkey => (b"VALKEY080", 22),
                    kind => (b"REDIS0014", kind as u8),
                };
                values.insert((&header[..], [&[byte, 1, b'k'], value].concat()));
            }
        }
    }
    values.retain(|(_, record)| record.len() < 1000);
    values
}
