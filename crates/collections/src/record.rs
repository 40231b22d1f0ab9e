//! A key, its value and its expiry in one allocation behind one pointer of six bytes.
//!
//! ```text
//! | header (2) | note (2) | key length (4, long keys only) | key | bytes, or an aligned V | expiry (8, if any) |
//! ```
//!
//! A 12-byte key with a 16-byte value takes 32 bytes, and reading it costs one cache miss.
//! The header fixes the layout. The note is the owner's: a mark, and an LRU field of 15 bits.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use crate::Entry;
use crate::defrag::Defrag;
use crate::short_pointer::ShortPointer;

/// The longest value that a [`Record`] holds as inline bytes.
pub const MAX_INLINE_LEN: usize = u8::MAX as usize;

/// What a [`Record`] holds when its value is not a few inline bytes.
pub trait Object {
    /// When some part of the object next needs attention, such as a field that expires.
    fn deadline(&self) -> Option<u64> {
        None
    }
}

impl Object for () {}
impl Object for Box<[u8]> {}

/// A record's value: `O` is the object, or a reference to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Payload<'a, O> {
    /// At most [`MAX_INLINE_LEN`] bytes.
    Inline(&'a [u8]),
    Object(O),
}

/// One key with its value, as a [`Table`](crate::Table) holds it.
pub struct Record<V> {
    pointer: ShortPointer,
    owns: PhantomData<V>,
}

// SAFETY: a record owns its allocation and the `V` in it, as a `Box` would.
unsafe impl<V: Send> Send for Record<V> {}
// SAFETY: as above; only the note, which is atomic, changes through a shared reference.
unsafe impl<V: Sync> Sync for Record<V> {}

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    /// The flags, and below them the key's length, or [`LONG_KEY`] when that follows the note.
    flags: u8,
    /// An object has no use for this, so there it holds the owner's [tag](Record::is_tagged).
    inline_len: u8,
}

impl Header {
    #[inline(always)]
    fn key_len(self) -> u8 {
        self.flags & LONG_KEY
    }
}

const HAS_OBJECT: u8 = 1 << 7;
const HAS_EXPIRY: u8 = 1 << 6;
const LONG_KEY: u8 = HAS_EXPIRY - 1;
/// The note's top bit. The rest is the LRU field.
const IS_MARKED: u16 = 1 << 15;
const HEADER_LEN: usize = size_of::<Header>() + size_of::<AtomicU16>();
const LONG_HEADER_LEN: usize = HEADER_LEN + size_of::<u32>();
const ALIGN: usize = 8;

/// Where a record's parts lie in its allocation.
struct Offsets {
    key: usize,
    value: usize,
    expiry: usize,
    end: usize,
}

impl Offsets {
    #[inline(always)]
    fn of<V>(header: Header, key_len: usize) -> Self {
        const { assert!(align_of::<V>() <= ALIGN) };
        let key = if header.key_len() == LONG_KEY { LONG_HEADER_LEN } else { HEADER_LEN };
        let (value, value_len) = if header.flags & HAS_OBJECT == 0 {
            (key + key_len, usize::from(header.inline_len))
        } else {
            ((key + key_len).next_multiple_of(align_of::<V>()), size_of::<V>())
        };
        let expiry = value + value_len;
        let end = expiry + if header.flags & HAS_EXPIRY == 0 { 0 } else { size_of::<u64>() };
        Self { key, value, expiry, end }
    }

    #[inline(always)]
    fn layout(&self) -> Layout {
        Layout::from_size_align(self.end, ALIGN).expect("a key is shorter than 4 GiB")
    }
}

impl<V> Record<V> {
    /// # Panics
    /// If inline bytes exceed [`MAX_INLINE_LEN`], or the key 4 GiB.
    #[inline]
    pub fn new(key: &[u8], value: Payload<'_, V>, expiry: Option<u64>) -> Self {
        let key_len = u32::try_from(key.len()).expect("a key is shorter than 4 GiB");
        let (kind, inline_len) = match value {
            Payload::Inline(bytes) => {
                (0, u8::try_from(bytes.len()).expect("inline values are short"))
            }
            Payload::Object(_) => (HAS_OBJECT, 0),
        };
        let header = Header {
            flags: kind
                | if expiry.is_some() { HAS_EXPIRY } else { 0 }
                | key_len.min(LONG_KEY.into()) as u8,
            inline_len,
        };
        let at = Offsets::of::<V>(header, key.len());
        // SAFETY: the layout is never empty, as it includes the header.
        let start = NonNull::new(unsafe { alloc::alloc(at.layout()) })
            .unwrap_or_else(|| alloc::handle_alloc_error(at.layout()));
        // SAFETY: `at` sized the allocation for exactly these parts, and aligned the object.
        unsafe {
            start.cast().write(header);
            start.add(size_of::<Header>()).cast().write(0_u16);
            if header.key_len() == LONG_KEY {
                start.add(HEADER_LEN).cast().write(key_len);
            }
            start.add(at.key).as_ptr().copy_from_nonoverlapping(key.as_ptr(), key.len());
            let place = start.add(at.value);
            match value {
                Payload::Inline(bytes) => {
                    place.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
                }
                Payload::Object(object) => place.cast().write(object),
            }
            if let Some(expiry) = expiry {
                start.add(at.expiry).cast().write_unaligned(expiry);
            }
        }
        Self { pointer: ShortPointer::new(start.as_ptr()), owns: PhantomData }
    }

    #[inline(always)]
    fn start(&self) -> NonNull<u8> {
        // SAFETY: the pointer is that of an allocation.
        unsafe { NonNull::new_unchecked(self.pointer.get()) }
    }

    #[inline(always)]
    fn header(&self) -> Header {
        // SAFETY: every record starts with an aligned header.
        unsafe { self.start().cast().read() }
    }

    #[inline(always)]
    fn key_len(&self) -> usize {
        match self.header().key_len() {
            // SAFETY: `new` wrote a long key's length right after the header.
            LONG_KEY => unsafe { self.start().add(HEADER_LEN).cast::<u32>().read() as usize },
            len => usize::from(len),
        }
    }

    #[inline(always)]
    fn offsets(&self) -> Offsets {
        Offsets::of::<V>(self.header(), self.key_len())
    }

    #[inline(always)]
    fn has(&self, flag: u8) -> bool {
        self.header().flags & flag != 0
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        // SAFETY: `new` wrote the key there, and it never changes.
        unsafe {
            slice::from_raw_parts(self.start().add(self.offsets().key).as_ptr(), self.key_len())
        }
    }

    #[inline]
    pub fn value(&self) -> Payload<'_, &V> {
        // SAFETY: the header says which kind of value `new` wrote, and how long it is.
        unsafe {
            let place = self.start().add(self.offsets().value);
            if self.has(HAS_OBJECT) {
                Payload::Object(place.cast().as_ref())
            } else {
                Payload::Inline(slice::from_raw_parts(
                    place.as_ptr(),
                    self.header().inline_len.into(),
                ))
            }
        }
    }

    #[inline]
    pub fn object_mut(&mut self) -> Option<&mut V> {
        // SAFETY: the flag says that an object lives there, and `self` is borrowed exclusively.
        self.has(HAS_OBJECT)
            .then(|| unsafe { self.start().add(self.offsets().value).cast().as_mut() })
    }

    #[inline]
    pub fn inline_mut(&mut self) -> Option<&mut [u8]> {
        let len = self.header().inline_len.into();
        // SAFETY: without an object, `len` bytes live there; `self` is borrowed exclusively.
        (!self.has(HAS_OBJECT)).then(|| unsafe {
            slice::from_raw_parts_mut(self.start().add(self.offsets().value).as_ptr(), len)
        })
    }

    #[inline]
    pub fn expiry(&self) -> Option<u64> {
        // SAFETY: the flag says that the allocation ends with an expiry.
        self.has(HAS_EXPIRY)
            .then(|| unsafe { self.start().add(self.offsets().expiry).cast().read_unaligned() })
    }

    /// Starts loading the end of the record, where the expiry is.
    #[inline]
    pub fn prefetch_end(&self) {
        crate::prefetch(self.start().as_ptr().wrapping_add(self.offsets().end - 1));
    }

    /// Inside a table, follow this with [`Table::note_deadline`](crate::Table::note_deadline).
    #[inline]
    pub fn set_expiry(&mut self, expiry: Option<u64>) {
        if expiry.is_some() != self.has(HAS_EXPIRY) {
            let before = self.offsets().layout();
            let header = Header { flags: self.header().flags ^ HAS_EXPIRY, ..self.header() };
            let after = Offsets::of::<V>(header, self.key_len()).layout();
            // SAFETY: `before` is the allocation's layout. The expiry comes last, so the other
            // parts keep their offsets, and the new header describes the new size.
            unsafe {
                let start =
                    NonNull::new(alloc::realloc(self.start().as_ptr(), before, after.size()))
                        .unwrap_or_else(|| alloc::handle_alloc_error(after));
                start.cast().write(header);
                self.pointer = ShortPointer::new(start.as_ptr());
            }
        }
        if let Some(expiry) = expiry {
            // SAFETY: the allocation now ends with room for an expiry.
            unsafe { self.start().add(self.offsets().expiry).cast().write_unaligned(expiry) }
        }
    }

    #[inline(always)]
    fn note(&self) -> &AtomicU16 {
        // SAFETY: `new` wrote the note there, aligned, and it is only ever reached as an atomic.
        unsafe { self.start().add(size_of::<Header>()).cast().as_ref() }
    }

    /// A second bit for the owner's use, which only a record with an object has room for. New,
    /// cloned and renamed records are not tagged.
    #[inline]
    pub fn is_tagged(&self) -> bool {
        self.has(HAS_OBJECT) & (self.header().inline_len != 0)
    }

    /// Does nothing to a record with inline bytes.
    #[inline]
    pub fn set_tagged(&mut self, tagged: bool) {
        if self.has(HAS_OBJECT) {
            let header = Header { inline_len: tagged.into(), ..self.header() };
            // SAFETY: `self` is borrowed exclusively, and an object's layout ignores `inline_len`.
            unsafe { self.start().cast().write(header) }
        }
    }

    /// One bit for the owner's own use. New, cloned and renamed records are not marked.
    #[inline]
    pub fn is_marked(&self) -> bool {
        self.note().load(Relaxed) & IS_MARKED != 0
    }

    #[inline]
    pub fn set_marked(&mut self, marked: bool) {
        self.note().store(self.lru() | if marked { IS_MARKED } else { 0 }, Relaxed);
    }

    /// Fifteen more bits for the owner, which are zero in new, cloned and renamed records.
    #[inline]
    pub fn lru(&self) -> u16 {
        self.note().load(Relaxed) & !IS_MARKED
    }

    /// Takes a shared reference, so that a read can update the LRU field.
    #[inline]
    pub fn set_lru(&self, lru: u16) {
        let note = self.note();
        note.store(note.load(Relaxed) & IS_MARKED | lru & !IS_MARKED, Relaxed);
    }

    /// The size of its own allocation, without what an object points to.
    pub fn heap_size(&self) -> usize {
        crate::block_size(self.offsets().end)
    }

    /// The same value and expiry under another key. An object is moved, not copied.
    pub fn renamed(self, key: &[u8]) -> Self {
        let expiry = self.expiry();
        if let Payload::Inline(bytes) = self.value() {
            return Self::new(key, Payload::Inline(bytes), expiry);
        }
        let old = ManuallyDrop::new(self);
        let at = old.offsets();
        // SAFETY: the record holds an object. It is read out once, and the allocation is freed
        // without dropping it.
        let object = unsafe {
            let object = old.start().add(at.value).cast().read();
            alloc::dealloc(old.start().as_ptr(), at.layout());
            object
        };
        Self::new(key, Payload::Object(object), expiry)
    }

    /// Offers the record's own allocation, without what an object points to.
    pub fn defrag(&mut self, defrag: &mut Defrag) {
        let (mut start, layout) = (self.start(), self.offsets().layout());
        // SAFETY: that is the allocation's layout, and `self` is borrowed exclusively.
        unsafe { defrag.block(&mut start, layout) }
        self.pointer = ShortPointer::new(start.as_ptr());
    }
}

impl<V> Drop for Record<V> {
    #[inline]
    fn drop(&mut self) {
        let at = self.offsets();
        // SAFETY: the record owns the object, if any, and the allocation, whose layout is `at`'s.
        unsafe {
            if self.has(HAS_OBJECT) {
                self.start().add(at.value).cast::<V>().drop_in_place();
            }
            alloc::dealloc(self.start().as_ptr(), at.layout());
        }
    }
}

impl<V: Clone> Clone for Record<V> {
    fn clone(&self) -> Self {
        let value = match self.value() {
            Payload::Inline(bytes) => Payload::Inline(bytes),
            Payload::Object(object) => Payload::Object(object.clone()),
        };
        Self::new(self.key(), value, self.expiry())
    }
}

impl<V: Object> Entry for Record<V> {
    #[inline]
    fn key(&self) -> &[u8] {
        self.key()
    }

    #[inline]
    fn deadline(&self) -> Option<u64> {
        let inner = match self.value() {
            Payload::Inline(_) => None,
            Payload::Object(object) => object.deadline(),
        };
        self.expiry().into_iter().chain(inner).min()
    }

    #[inline]
    fn is_volatile(&self) -> bool {
        self.has(HAS_EXPIRY)
    }

    #[inline]
    fn prefetch(&self) {
        // Small records often straddle two cache lines.
        crate::prefetch(self.start().as_ptr());
        crate::prefetch(self.start().as_ptr().wrapping_add(31));
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn keeps_its_parts_through_every_change() {
        for key_len in [0, 1, 5, 12, 62, 63, 64, 65_536] {
            let key = vec![b'k'; key_len];
            let object = Rc::new(7);
            for value in
                [Payload::Inline(b""), Payload::Inline(&[9; 255]), Payload::Object(&object)]
            {
                let owned = match value {
                    Payload::Inline(bytes) => Payload::Inline(bytes),
                    Payload::Object(object) => Payload::Object(Rc::clone(object)),
                };
                let mut record = Record::new(&key, owned, Some(1));
                record.set_marked(true);
                record.set_lru(0x7ffe);
                for expiry in [Some(u64::MAX), None, None, Some(42)] {
                    record.set_expiry(expiry);
                    assert_eq!((record.is_marked(), record.lru()), (true, 0x7ffe));
                    assert_eq!(
                        (record.key(), record.value(), record.expiry()),
                        (&key[..], value, expiry)
                    );
                }
                let moved = record.clone().renamed(b"other");
                assert_eq!(
                    (moved.key(), moved.value(), moved.expiry()),
                    (&b"other"[..], value, Some(42))
                );
            }
            assert_eq!(Rc::strong_count(&object), 1, "each object is dropped exactly once");
        }
    }

    #[test]
    fn a_small_pair_takes_32_bytes_behind_a_short_pointer() {
        let record = Record::<()>::new(&[0; 12], Payload::Inline(&[0; 16]), None);
        assert_eq!(record.offsets().end, 32);
        assert_eq!(size_of::<Option<Record<Box<[u8]>>>>(), 6);
    }
}
