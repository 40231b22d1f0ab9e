//! A few fields, back to back in one allocation of exactly their size.
//!
//! ```text
//! | name value | name value | ... | second field's head | first field's head |
//!
//! head = name length | value length << 1, plus 1 if it expires | expiry, if any
//! ```
//!
//! A head is three varints, and the heads are read backwards from the end. They are kept apart from
//! the strings so that a search need not wait for one length to learn where the next one is.
//!
//! Fields that expire come first, soonest first, so the next deadline is always in the first head.
//! The others follow in the order in which they arrived.

use std::ops::Range;

use super::Field;
use crate::defrag::Defrag;
use crate::prefetch::{prefetch, prefetch_front};
use crate::short::same_bytes;
use crate::varint;

const EXPIRES: u64 = 1;
/// The mask and the bits by which a head is known to have two lengths of one byte and an expiry of
/// six, as any time up to the year 2109 has.
const USUAL_EXPIRING: (u64, u64) = (0x8080_8080_8080_8180, 0x0080_8080_8080_0100);

#[derive(Clone, Default)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    len: u32,
    /// Whether expiry has been used on the map. This stays set when the last expiry is gone.
    pub(super) expiring: bool,
}

/// A place between two fields, as offsets among the strings and among the heads.
#[derive(Clone, Copy)]
pub(super) struct Boundary {
    strings: usize,
    heads: usize,
}

/// A field, and where it lies.
pub(super) type Row<'a> = (Range<Boundary>, Field<'a>);

impl Packed {
    /// Takes `len` fields that never expire. The `heads` are as [`write_head`] has appended them.
    pub(super) fn from_parts(strings: &[u8], heads: &[u8], len: usize) -> Self {
        let mut bytes = Vec::with_capacity(strings.len() + heads.len());
        bytes.extend_from_slice(strings);
        bytes.extend(heads.iter().rev());
        Self { bytes: bytes.into(), len: len as u32, expiring: false }
    }

    pub(super) fn prefetch(&self) {
        prefetch_front(&self.bytes);
        prefetch(self.bytes.as_ptr_range().end.wrapping_sub(1));
    }

    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut at = self.start();
        std::iter::from_fn(move || {
            let start = at;
            let field = (at.strings < at.heads).then(|| self.read(&mut at))?;
            Some((start..at, field))
        })
    }

    #[inline]
    pub(super) fn find(&self, name: &[u8]) -> Option<Row<'_>> {
        self.search(name).ok()
    }

    /// The field with this name, or else the boundary after the last field.
    #[inline]
    pub(super) fn search(&self, name: &[u8]) -> Result<Row<'_>, Boundary> {
        let mut at = self.start();
        while at.strings < at.heads {
            let start = at;
            let (name_len, value_len, _) = self.read_head(&mut at.heads);
            at.strings += name_len + value_len;
            if name_len == name.len() && same_bytes(&self.bytes[start.strings..][..name_len], name)
            {
                return Ok((start..at, self.read(&mut { start })));
            }
        }
        Err(at)
    }

    /// Adds a field whose name is not here. `end` is the boundary after the last field.
    pub(super) fn add(&mut self, field: Field, end: Boundary) {
        let at = if field.expiry.is_some() { self.place_for(field.expiry) } else { end };
        self.replace(at..at, field);
        self.len += 1;
        self.expiring |= field.expiry.is_some();
    }

    /// Overwrites a row with a field that belongs in the same place.
    pub(super) fn replace(&mut self, row: Range<Boundary>, field: Field) {
        let strings_len = field.name.len() + field.value.len();
        let [name_len, tag] = lengths(field);
        let head_len =
            varint::len(name_len) + varint::len(tag) + field.expiry.map_or(0, varint::len);
        let (strings, room) = self.resize(row, strings_len, head_len);
        let (name, value) = strings.split_at_mut(field.name.len());
        name.copy_from_slice(field.name);
        value.copy_from_slice(field.value);
        let room = varint::write_back(varint::write_back(room, name_len), tag);
        if let Some(expiry) = field.expiry {
            varint::write_back(room, expiry);
        }
    }

    /// Overwrites a row with a field of any expiry, and moves it ahead of all fields that expire no
    /// sooner, or to the end if it never expires.
    pub(super) fn replace_and_move(&mut self, row: Range<Boundary>, field: Field) {
        let row = self.move_row(row, self.place_for(field.expiry));
        self.replace(row, field);
        self.expiring |= field.expiry.is_some();
    }

    /// As [`replace_and_move`](Self::replace_and_move), with the value that the field has.
    pub(super) fn set_expiry(&mut self, name: &[u8], expiry: Option<u64>) -> Option<()> {
        let (row, field) = self.find(name)?;
        let value = field.value.to_vec();
        self.replace_and_move(row, Field { name, value: &value, expiry });
        Some(())
    }

    pub(super) fn remove(&mut self, row: Range<Boundary>) {
        self.resize(row, 0, 0);
        self.len -= 1;
    }

    /// Removes the first `count` fields.
    pub(super) fn remove_first(&mut self, count: usize) {
        if let Some((last, _)) = self.rows().take(count).last() {
            self.resize(self.start()..last.end, 0, 0);
            self.len -= count as u32;
        }
    }

    fn start(&self) -> Boundary {
        Boundary { strings: 0, heads: self.bytes.len() }
    }

    #[inline(always)]
    fn read(&self, at: &mut Boundary) -> Field<'_> {
        let (name_len, value_len, expiry) = self.read_head(&mut at.heads);
        let (name, value) = self.bytes[at.strings..][..name_len + value_len].split_at(name_len);
        at.strings += name_len + value_len;
        Field { name, value, expiry }
    }

    /// The lengths of the name and the value, and the expiry.
    #[inline(always)]
    fn read_head(&self, end: &mut usize) -> (usize, usize, Option<u64>) {
        let mut heads = &self.bytes[..*end];
        if let [.., tag, name_len] = *heads
            && (tag | name_len) < 0x80
            && u64::from(tag) & EXPIRES == 0
        {
            *end -= 2;
            return (name_len.into(), usize::from(tag >> 1), None);
        }
        if let Some(&bytes) = heads.last_chunk()
            && let head = u64::from_be_bytes(bytes)
            && head & USUAL_EXPIRING.0 == USUAL_EXPIRING.1
        {
            *end -= bytes.len();
            let [name_len, tag, digits @ ..] = head.to_le_bytes();
            let expiry = digits.iter().rfold(0, |sum, digit| sum << 7 | u64::from(digit & 0x7f));
            return (name_len.into(), usize::from(tag >> 1), Some(expiry));
        }
        let (name_len, tag) = (varint::read_back(&mut heads), varint::read_back(&mut heads));
        let expiry = (tag & EXPIRES != 0).then(|| varint::read_back(&mut heads));
        *end = heads.len();
        (name_len as usize, (tag >> 1) as usize, expiry)
    }

    /// The boundary before the first field that expires no sooner, or the last one if there is no
    /// `expiry`.
    fn place_for(&self, expiry: Option<u64>) -> Boundary {
        let mut at = self.start();
        while at.strings < at.heads {
            let mut heads = at.heads;
            let (name_len, value_len, other) = self.read_head(&mut heads);
            if expiry.is_some_and(|expiry| other.is_none_or(|other| other >= expiry)) {
                break;
            }
            at = Boundary { strings: at.strings + name_len + value_len, heads };
        }
        at
    }

    /// Says where the row is afterwards.
    fn move_row(&mut self, row: Range<Boundary>, to: Boundary) -> Range<Boundary> {
        let Range { start, end } = row;
        let (strings_len, head_len) = (end.strings - start.strings, start.heads - end.heads);
        if to.heads >= start.heads {
            self.bytes[to.strings..end.strings].rotate_right(strings_len);
            self.bytes[end.heads..to.heads].rotate_left(head_len);
            to..Boundary { strings: to.strings + strings_len, heads: to.heads - head_len }
        } else {
            self.bytes[start.strings..to.strings].rotate_left(strings_len);
            self.bytes[to.heads..start.heads].rotate_right(head_len);
            Boundary { strings: to.strings - strings_len, heads: to.heads + head_len }..to
        }
    }

    /// Turns `rows` into room for strings and room for a head, for the caller to fill.
    fn resize(
        &mut self,
        rows: Range<Boundary>,
        strings_len: usize,
        head_len: usize,
    ) -> (&mut [u8], &mut [u8]) {
        let (middle, tail) = (rows.end.strings..rows.end.heads, rows.start.heads..self.bytes.len());
        let new_middle = rows.start.strings + strings_len;
        let new_tail = new_middle + middle.len() + head_len;
        if (new_middle, new_tail) != (middle.start, tail.start) {
            let mut bytes = Vec::from(std::mem::take(&mut self.bytes));
            let (before, after) = (bytes.len(), new_tail + tail.len());
            bytes.reserve_exact(after.saturating_sub(before));
            bytes.resize(before.max(after), 0);
            // Neither part may land on the other before that has moved.
            let mut moves = [(middle.clone(), new_middle), (tail, new_tail)];
            if new_middle > middle.start {
                moves.reverse();
            }
            moves.into_iter().for_each(|(part, to)| bytes.copy_within(part, to));
            bytes.truncate(after);
            self.bytes = bytes.into_boxed_slice();
        }
        let (strings, rest) = self.bytes[rows.start.strings..new_tail].split_at_mut(strings_len);
        (strings, &mut rest[middle.len()..])
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.slice(&mut self.bytes);
    }
}

/// The first two numbers of a field's head.
#[inline]
fn lengths(field: Field) -> [u64; 2] {
    [field.name.len() as u64, (field.value.len() as u64) << 1 | u64::from(field.expiry.is_some())]
}

/// Appends the head of a field that never expires, in the order in which it is read.
#[inline(always)]
pub(super) fn write_head(heads: &mut Vec<u8>, field: Field) {
    let [name_len, tag] = lengths(field);
    varint::write(heads, name_len);
    varint::write(heads, tag);
}
