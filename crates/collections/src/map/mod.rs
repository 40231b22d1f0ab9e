//! A map from byte strings to byte strings, whose fields may expire.
//!
//! A map starts packed in one allocation, where lookups walk the fields and their order is defined.
//! Past the caller's [`MapLimits`] it becomes a [`Table`](crate::Table) of one [`Record`] per field, for good.
//!
//! The map keeps expiry times but has no clock: a field stays until the caller removes it.

mod batches;
mod builder;
mod hashed;
mod packed;
#[cfg(test)]
mod tests;

use ahash::AHashSet;
pub use builder::MapBuilder;
use either::Either;
use fastrand::Rng;
use hashed::Hashed;
use packed::Packed;

use crate::batch::keep_random;
use crate::defrag::{Defrag, Progress};
use crate::{Entry, Gauge, MAX_INLINE_LEN, Payload, Record};

/// No limits make a packed map larger than this, as every change may have to move the whole map.
const MAX_PACKED_BYTES: usize = 1 << 30;

/// How far a [`Map`] stays packed.
#[derive(Debug, Clone, Copy)]
pub struct MapLimits {
    pub fields: usize,
    /// The longest name or value.
    pub bytes: usize,
}

/// How a [`Map`] is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MapForm {
    Packed,
    /// Packed, and expiry has been used on the map.
    PackedExpiring,
    Table,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub expiry: Option<u64>,
}

type FieldRecord = Record<Box<[u8]>>;

fn heap_size_of(record: &FieldRecord) -> usize {
    match record.value() {
        Payload::Inline(_) => record.heap_size(),
        Payload::Object(value) => record.heap_size() + crate::block_size(value.len()),
    }
}

impl<'a> Field<'a> {
    /// A field that never expires.
    pub fn new(name: &'a [u8], value: &'a [u8]) -> Self {
        Self { name, value, expiry: None }
    }

    #[inline]
    fn of(record: &'a FieldRecord) -> Self {
        let value = match record.value() {
            Payload::Inline(bytes) => bytes,
            Payload::Object(bytes) => bytes,
        };
        Self { name: record.key(), value, expiry: record.expiry() }
    }

    fn to_record(self) -> FieldRecord {
        let value = match self.value.len() {
            ..=MAX_INLINE_LEN => Payload::Inline(self.value),
            _ => Payload::Object(self.value.into()),
        };
        Record::new(self.name, value, self.expiry)
    }
}

#[derive(Clone)]
pub struct Map(Layout);

#[derive(Clone)]
enum Layout {
    Packed(Packed),
    Table(Box<Hashed>),
}

impl Default for Map {
    fn default() -> Self {
        Self(Layout::Packed(Packed::default()))
    }
}

impl Map {
    pub fn len(&self) -> usize {
        match &self.0 {
            Layout::Packed(packed) => packed.len(),
            Layout::Table(table) => table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Starts loading what any use of a small map reads.
    pub fn prefetch(&self) {
        if let Layout::Packed(packed) = &self.0 {
            packed.prefetch();
        }
    }

    /// The bytes that the map points to, judged by `samples` of its fields.
    pub fn heap_size(&self, samples: usize) -> usize {
        match &self.0 {
            Layout::Packed(packed) => crate::block_size(packed.byte_len()),
            Layout::Table(table) => {
                let sizes = table.iter().map(heap_size_of);
                size_of_val(&**table)
                    + table.heap_size(samples)
                    + crate::extrapolate(sizes, table.len(), samples)
            }
        }
    }

    pub fn form(&self) -> MapForm {
        match &self.0 {
            Layout::Packed(packed) if packed.expiring => MapForm::PackedExpiring,
            Layout::Packed(_) => MapForm::Packed,
            Layout::Table(_) => MapForm::Table,
        }
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        match &self.0 {
            Layout::Packed(packed) => packed.find(name).map(|(_, field)| field),
            Layout::Table(table) => table.get(name).map(Field::of),
        }
    }

    /// Sets a field's value and expiry, and says whether the field is new. In a packed map a field
    /// keeps its place unless its expiry changes.
    pub fn insert(&mut self, field: Field, limits: MapLimits) -> bool {
        if let Layout::Packed(packed) = &mut self.0 {
            let old = packed.search(field.name).map(|(row, old)| (row, old.expiry));
            let is_new = old.is_err();
            if packed.len() + usize::from(is_new) <= limits.fields
                && field.name.len().max(field.value.len()) <= limits.bytes
                && packed.byte_len() + field.name.len() + field.value.len() <= MAX_PACKED_BYTES
            {
                match old {
                    Ok((row, expiry)) if expiry == field.expiry => packed.replace(row, field),
                    Ok((row, _)) => packed.replace_and_move(row, field),
                    Err(end) => packed.add(field, end),
                }
                return is_new;
            }
        }
        self.unpack().insert(field)
    }

    /// Removes a field, and says whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match &mut self.0 {
            Layout::Packed(packed) => {
                let row = packed.find(name).map(|(row, _)| row);
                row.map(|row| packed.remove(row)).is_some()
            }
            Layout::Table(table) => table.find(name).map(|slot| table.remove_at(slot)).is_ok(),
        }
    }

    /// Becomes a table at once if a batch of `fields` is too many to pack.
    pub fn expect(&mut self, fields: usize, limits: MapLimits) {
        if fields > limits.fields {
            self.unpack();
        }
    }

    /// Turns [`MapForm::Packed`] into [`MapForm::PackedExpiring`], as the first expiry would.
    pub fn expect_expiry(&mut self) {
        if let Layout::Packed(packed) = &mut self.0 {
            packed.expiring = true;
        }
    }

    /// Sets a field's expiry, and says whether the field is there.
    pub fn set_expiry(&mut self, name: &[u8], expiry: Option<u64>) -> bool {
        match &mut self.0 {
            Layout::Packed(packed) => packed.set_expiry(name, expiry).is_some(),
            Layout::Table(table) => {
                table.find(name).map(|slot| table.set_expiry(slot, expiry)).is_ok()
            }
        }
    }

    /// A time before which no field expires. The time may be earlier than the first true expiry,
    /// until [`remove_due`](Self::remove_due) has looked.
    #[inline]
    pub fn earliest_expiry(&self) -> Option<u64> {
        match &self.0 {
            Layout::Packed(packed) if packed.expiring => packed.rows().next()?.1.expiry,
            Layout::Packed(_) => None,
            Layout::Table(table) => table.earliest_deadline(),
        }
    }

    /// Removes fields whose expiry is at or before `now`, and passes their names to `removed`. Each
    /// step of the search costs one unit of `budget`, and the search stops at zero.
    pub fn remove_due(&mut self, now: u64, budget: &mut usize, mut removed: impl FnMut(&[u8])) {
        match &mut self.0 {
            Layout::Packed(packed) => {
                let fields = packed.rows().map(|(_, field)| field).take(*budget);
                let due =
                    fields.take_while(|field| field.expiry.is_some_and(|expiry| expiry <= now));
                let count = due.inspect(|field| removed(field.name)).count();
                packed.remove_first(count);
                *budget -= count;
            }
            Layout::Table(table) => {
                while let Some(slot) = table.next_due(now, budget) {
                    removed(table[slot].key());
                    table.remove_at(slot);
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        match &self.0 {
            Layout::Packed(packed) => Either::Left(packed.rows().map(|(_, field)| field)),
            Layout::Table(table) => Either::Right(table.iter_prefetching().map(Field::of)),
        }
    }

    /// One step of a scan, as [`Table::scan`](crate::Table::scan). A packed map is visited whole, whatever the cursor.
    pub fn scan<'a>(&'a self, cursor: u64, wanted: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        match &self.0 {
            Layout::Packed(_) => {
                self.iter().for_each(visit);
                0
            }
            Layout::Table(table) => table.scan(cursor, wanted, |record| visit(Field::of(record))),
        }
    }

    /// Picks a field, each with the same chance.
    pub fn random(&self, rng: &mut Rng) -> Option<Field<'_>> {
        match &self.0 {
            Layout::Packed(packed) => self.iter().nth(rng.choice(0..packed.len())?),
            Layout::Table(table) => table.random(rng).map(Field::of),
        }
    }

    /// Picks fields without end and with repeats, each in constant time.
    pub fn draws<'a>(&'a self, rng: &mut Rng) -> impl Iterator<Item = Field<'a>> {
        let index: Vec<_> = match &self.0 {
            Layout::Packed(_) => self.iter().collect(),
            Layout::Table(_) => Vec::new(),
        };
        std::iter::from_fn(move || rng.choice(&index).copied().or_else(|| self.random(rng)))
    }

    /// Picks `count` different fields. If there are no more than that, they all come, in order.
    pub fn sample(&self, count: usize, rng: &mut Rng) -> Vec<Field<'_>> {
        match &self.0 {
            // Up to a third of the fields, few draws are repeats.
            Layout::Table(table) if count < table.len() / 3 => {
                let mut seen = AHashSet::with_capacity(count);
                let mut records = Vec::with_capacity(count);
                let draws = std::iter::from_fn(|| table.random(rng));
                let distinct = draws.filter(|&record| seen.insert(std::ptr::from_ref(record)));
                records.extend(distinct.inspect(|record| record.prefetch()).take(count));
                records.into_iter().map(Field::of).collect()
            }
            _ => {
                let mut all = Vec::with_capacity(self.len());
                all.extend(self.iter());
                keep_random(all, count, rng)
            }
        }
    }

    /// Fixes the fields as they are now, for [`read_frozen`](Self::read_frozen). A packed map becomes
    /// a table.
    pub fn freeze(&mut self, gauge: &Gauge) {
        self.unpack().freeze(gauge);
    }

    /// Visits a few more of the fields that were frozen. False once they have all been visited,
    /// which thaws the map.
    pub fn read_frozen(&mut self, visit: impl FnMut(Field)) -> bool {
        self.unpack().read_frozen(visit)
    }

    fn unpack(&mut self) -> &mut Hashed {
        if let Layout::Packed(_) = self.0 {
            let mut table = Box::<Hashed>::default();
            for field in self.iter() {
                table.insert(field);
            }
            self.0 = Layout::Table(table);
        }
        match &mut self.0 {
            Layout::Table(table) => table,
            Layout::Packed(_) => unreachable!("the map has just been unpacked"),
        }
    }

    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match &mut self.0 {
            Layout::Packed(packed) => packed.defrag(defrag),
            Layout::Table(table) => {
                defrag.boxed(table);
                table.defrag(defrag)?;
            }
        }
        Ok(())
    }
}
