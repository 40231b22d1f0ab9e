//! The second pass over a file: building values, wherever their shard is held.

use arrayvec::ArrayVec;

use super::fault::{Damage, ensure};
use super::framer::{BigRecord, Label, Record};
use super::reader::Reader;
use super::value::{self, Limits};
use crate::Context;
use crate::keyspace::Item;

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
            for packed in window {
                let (key, value) = packed.take_from(&mut bytes);
                let label = &packed.label;
                if let Some(item) = loaded.decode(ctx, &limits, label, key, value, expired)? {
                    items.push((label, ctx.prepare_insert(label.db, key), item));
                }
            }
            for (label, place, item) in items {
                loaded.count(ctx.insert_loaded(place, item, label.usage), label)?;
            }
        }
        Ok(loaded)
    }

    /// Builds the values as [`load`](Self::load) does, but goes on after a damaged one, and leaves
    /// each key to `visit`.
    pub fn decode_each(
        &self,
        ctx: &mut Context,
        expired: Expired,
        mut visit: impl FnMut(&mut Context, &[u8], Result<BigRecord, Damage>),
    ) {
        let (limits, mut bytes) = (Limits::of(ctx), &self.bytes[..]);
        for packed in &self.records {
            let ((key, value), label) = (packed.take_from(&mut bytes), packed.label);
            let item = Loaded::default().decode(ctx, &limits, &label, key, value, expired);
            if let Some(item) = item.transpose() {
                visit(ctx, key, item.map(|item| BigRecord { item, label }));
            }
        }
    }
}

impl Packed {
    /// Takes the record's key and value off the front of a batch's bytes.
    #[inline]
    fn take_from<'a>(&self, bytes: &mut &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let record;
        (record, *bytes) = bytes.split_at(self.key_len + self.value_len);
        record.split_at(self.key_len)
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

    /// As [`load`](Self::load), but drops the key. `is_new` stands in for the keyspace, and is
    /// given the key's database and name.
    pub fn discard(
        self,
        ctx: &Context,
        expired: Expired,
        is_new: impl FnOnce(u16, &[u8]) -> bool,
    ) -> Result<Loaded, Damage> {
        let mut loaded = Loaded::default();
        if loaded.admits(ctx, &self.label, expired)? {
            loaded.count(is_new(self.label.db, self.key()), &self.label)?;
        }
        Ok(loaded)
    }
}

impl Loaded {
    /// `None` for a key that is dropped, and for an empty collection, which old servers could
    /// leave behind.
    #[inline]
    fn decode(
        &mut self,
        ctx: &Context,
        limits: &Limits,
        label: &Label,
        key: &[u8],
        value: &[u8],
        expired: Expired,
    ) -> Result<Option<Item>, Damage> {
        if !self.admits(ctx, label, expired)? {
            return Ok(None);
        }
        let (mut reader, clock) = (Reader::new(value), || ctx.expiry_clock());
        value::load(ctx.server(), limits, &clock, label.kind, &mut reader, key, label.expiry)
            .map_err(|fault| fault.at(label.offset + (value.len() - reader.rest().len()) as u64))
    }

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
