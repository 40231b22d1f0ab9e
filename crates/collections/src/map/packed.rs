//! A few fields, back to back in one allocation of exactly their size.
//!
//! ```text
//! | name length | name | value length << 1, plus 1 if it expires | value | expiry, if any |
//! ```
//!
//! The three numbers are varints. Fields that expire come first, soonest first, so the next
//! deadline is always at the front. The others follow in the order in which they arrived.

use std::ops::Range;

use super::Field;
use crate::defrag::Defrag;
use crate::prefetch::prefetch_front;
use crate::varint;

const EXPIRES: u8 = 1;

#[derive(Clone, Default)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    len: u32,
    /// Whether expiry has been used on the map. This stays set when the last expiry is gone.
    pub(super) expiring: bool,
}

/// A field, and where it lies.
pub(super) type Row<'a> = (Range<usize>, Field<'a>);

impl Packed {
    pub(super) fn prefetch(&self) {
        prefetch_front(&self.bytes);
    }

    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let start = self.bytes.len() - rest.len();
            let field = (!rest.is_empty()).then(|| read(&mut rest))?;
            Some((start..self.bytes.len() - rest.len(), field))
        })
    }

    #[inline]
    pub(super) fn find(&self, name: &[u8]) -> Option<Row<'_>> {
        // Names tend to share a prefix, so the last byte settles most comparisons without a call.
        self.rows().find(|(_, field)| {
            field.name.len() == name.len() && field.name.last() == name.last() && field.name == name
        })
    }

    /// Adds a field whose name is not here.
    pub(super) fn add(&mut self, field: Field) {
        let at = self.place_for(field.expiry);
        write(self.resize(at..at, size(field)), field);
        self.len += 1;
        self.expiring |= field.expiry.is_some();
    }

    /// Overwrites a row with a field that has the same expiry.
    pub(super) fn replace(&mut self, row: Range<usize>, field: Field) {
        write(self.resize(row, size(field)), field);
    }

    pub(super) fn remove(&mut self, row: Range<usize>) {
        self.remove_rows(row, 1);
    }

    /// Removes the `count` neighbours that make up `rows`.
    pub(super) fn remove_rows(&mut self, rows: Range<usize>, count: usize) {
        self.resize(rows, 0);
        self.len -= count as u32;
    }

    /// Moves the field ahead of all fields that expire no sooner, or to the end if the field never
    /// expires.
    pub(super) fn set_expiry(&mut self, name: &[u8], expiry: Option<u64>) -> Option<()> {
        let (row, field) = self.find(name)?;
        let flag = row.start + varint::len(name.len() as u64) + name.len();
        let tail = row.end - field.expiry.map_or(0, varint::len);

        let target = self.place_for(expiry);
        let start = if target <= row.start {
            self.bytes[target..row.end].rotate_right(row.len());
            target
        } else {
            self.bytes[row.start..target].rotate_left(row.len());
            target - row.len()
        };
        let moved = |offset| offset - row.start + start;

        let flag = &mut self.bytes[moved(flag)];
        *flag = *flag & !EXPIRES | u8::from(expiry.is_some());
        let room = self.resize(moved(tail)..moved(row.end), expiry.map_or(0, varint::len));
        if let Some(expiry) = expiry {
            varint::write_to(room, expiry);
            self.expiring = true;
        }
        Some(())
    }

    fn place_for(&self, expiry: Option<u64>) -> usize {
        expiry
            .and_then(|expiry| {
                self.rows().find(|(_, field)| field.expiry.is_none_or(|other| other >= expiry))
            })
            .map_or(self.bytes.len(), |(row, _)| row.start)
    }

    /// Turns `range` into `len` bytes, for the caller to fill.
    fn resize(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        if len != range.len() {
            let mut bytes = Vec::from(std::mem::take(&mut self.bytes));
            let (before, after) = (bytes.len(), bytes.len() - range.len() + len);
            bytes.reserve_exact(after.saturating_sub(before));
            bytes.resize(before.max(after), 0);
            bytes.copy_within(range.end..before, range.start + len);
            bytes.truncate(after);
            self.bytes = bytes.into_boxed_slice();
        }
        &mut self.bytes[range.start..][..len]
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.slice(&mut self.bytes);
    }
}

#[inline(always)]
fn read<'a>(input: &mut &'a [u8]) -> Field<'a> {
    let (name, value);
    let name_len = varint::read(input);
    (name, *input) = input.split_at(name_len as usize);
    let tag = varint::read(input);
    (value, *input) = input.split_at((tag >> 1) as usize);
    let expiry = (tag as u8 & EXPIRES != 0).then(|| varint::read(input));
    Field { name, value, expiry }
}

fn value_tag(field: Field) -> u64 {
    (field.value.len() as u64) << 1 | u64::from(field.expiry.is_some())
}

fn size(field: Field) -> usize {
    varint::len(field.name.len() as u64)
        + field.name.len()
        + varint::len(value_tag(field))
        + field.value.len()
        + field.expiry.map_or(0, varint::len)
}

/// Fills `room`, which has the field's [`size`].
fn write(room: &mut [u8], field: Field) {
    let room = varint::write_to(room, field.name.len() as u64);
    let (name, room) = room.split_at_mut(field.name.len());
    name.copy_from_slice(field.name);
    let (value, room) = varint::write_to(room, value_tag(field)).split_at_mut(field.value.len());
    value.copy_from_slice(field.value);
    if let Some(expiry) = field.expiry {
        varint::write_to(room, expiry);
    }
}
