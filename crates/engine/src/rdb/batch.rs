//! The second pass over a file: building values, wherever their shard is held.

use arrayvec::ArrayVec;

use super::fault::{Damage, Fault};
use super::framer::{Label, Record};
use super::reader::Reader;
use super::value;
use crate::Context;

/// How many keys are decoded before the first of them is inserted, so that the cache misses of
/// their buckets overlap.
const WINDOW: usize = 32;

/// Records on their way to a shard.
#[derive(Default)]
pub struct Batch {
    /// Each record's key, then its value.
    bytes: Vec<u8>,
    records: Vec<Packed>,
}

struct Packed {
    label: Label,
    key_len: usize,
    value_len: usize,
}

/// What becomes of keys whose expiry has passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expired {
    Drop,
    /// Keeps expired keys, for a snapshot that is followed by a log of writes that may refer to
    /// them.
    Keep,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Loaded {
    pub keys: u64,
    /// Keys that were dropped.
    pub expired: u64,
}

impl Batch {
    #[inline]
    pub fn push(&mut self, record: &Record) {
        self.bytes.extend_from_slice(&record.key);
        self.bytes.extend_from_slice(record.value);
        self.records.push(Packed {
            label: record.label,
            key_len: record.key.len(),
            value_len: record.value.len(),
        });
    }

    /// The memory that the batch takes, in bytes. Zero if the batch has no records.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.records[..])
    }

    /// Adds the keys, none of which may exist. The context must hold their shards. Nothing is
    /// logged or announced.
    pub fn load(&self, ctx: &mut Context, expired: Expired) -> Result<Loaded, Damage> {
        let now = if expired == Expired::Drop { ctx.now() } else { 0 };
        let (mut loaded, mut bytes) = (Loaded::default(), &self.bytes[..]);
        for window in self.records.chunks(WINDOW) {
            let mut items = ArrayVec::<_, WINDOW>::new();
            for Packed { label, key_len, value_len } in window {
                let (key, rest) = bytes.split_at(*key_len);
                let (value, rest) = rest.split_at(*value_len);
                bytes = rest;
                if label.db >= ctx.settings().databases {
                    let reason = format!("database {} is beyond the `databases` setting", label.db);
                    return Err(Damage { offset: label.offset, reason: reason.into() });
                }
                if label.expiry.is_some_and(|expiry| expiry < now) {
                    loaded.expired += 1;
                    continue;
                }
                let mut reader = Reader::new(value);
                let item = value::load(ctx, label.kind, &mut reader, key, label.expiry).map_err(
                    |fault| fault.at(label.offset + (value.len() - reader.rest().len()) as u64),
                )?;
                // Old servers could leave an empty collection behind. It holds nothing to lose.
                if let Some(item) = item {
                    items.push((label, ctx.prepare_insert(label.db, key), item));
                }
            }
            for (label, place, item) in items {
                if !ctx.insert_loaded(place, item, label.usage) {
                    return Err(Fault::Invalid("a key occurs twice").at(label.offset));
                }
                loaded.keys += 1;
            }
        }
        Ok(loaded)
    }
}
