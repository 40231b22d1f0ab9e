//! The second pass over a file: building values, wherever their shard is held.

use arrayvec::ArrayVec;

use super::fault::{Damage, ensure};
use super::framer::{BigRecord, Label, Record};
use super::reader::Reader;
use super::value::{self, Limits};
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
        let limits = Limits::of(ctx);
        let (mut loaded, mut bytes) = (Loaded::default(), &self.bytes[..]);
        for window in self.records.chunks(WINDOW) {
            let mut items = ArrayVec::<_, WINDOW>::new();
            for Packed { label, key_len, value_len } in window {
                let (key, rest) = bytes.split_at(*key_len);
                let (value, rest) = rest.split_at(*value_len);
                bytes = rest;
                if !loaded.admits(ctx, label, expired)? {
                    continue;
                }
                let mut reader = Reader::new(value);
                let item = value::load(
                    ctx.server(),
                    &limits,
                    &|| ctx.expiry_clock(),
                    label.kind,
                    &mut reader,
                    key,
                    label.expiry,
                )
                .map_err(|fault| {
                    fault.at(label.offset + (value.len() - reader.rest().len()) as u64)
                })?;
                // Old servers could leave an empty collection behind. It holds nothing to lose.
                if let Some(item) = item {
                    items.push((label, ctx.prepare_insert(label.db, key), item));
                }
            }
            for (label, place, item) in items {
                loaded.count(ctx.insert_loaded(place, item, label.usage), label)?;
            }
        }
        Ok(loaded)
    }
}

impl Record<'_> {
    /// Removes the key of the same name, if there is one. The context must hold its shard.
    pub fn make_way(&self, ctx: &mut Context) {
        if self.label.db < ctx.settings().databases {
            ctx.make_way(self.label.db, &self.key);
        }
    }
}

impl BigRecord {
    /// As [`Batch::load`].
    pub fn load(self, ctx: &mut Context, expired: Expired) -> Result<Loaded, Damage> {
        let (Self { item, label }, mut loaded) = (self, Loaded::default());
        if loaded.admits(ctx, &label, expired)? {
            let place = ctx.prepare_insert(label.db, item.key());
            loaded.count(ctx.insert_loaded(place, item, label.usage), &label)?;
        } else {
            ctx.dispose(item);
        }
        Ok(loaded)
    }
}

impl Loaded {
    /// False for a key that is dropped.
    #[inline]
    fn admits(&mut self, ctx: &Context, label: &Label, expired: Expired) -> Result<bool, Damage> {
        if label.db >= ctx.settings().databases {
            let reason = format!("database {} is beyond the `databases` setting", label.db);
            return Err(Damage { offset: label.offset, reason: reason.into() });
        }
        let is_dropped = expired == Expired::Drop && label.expiry.is_some_and(|at| at < ctx.now());
        self.expired += u64::from(is_dropped);
        Ok(!is_dropped)
    }

    #[inline]
    fn count(&mut self, is_new: bool, label: &Label) -> Result<(), Damage> {
        self.keys += 1;
        ensure(is_new, "a key occurs twice").map_err(|fault| fault.at(label.offset))
    }
}
