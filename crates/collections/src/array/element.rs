//! A byte string in one word, so that a cell of an array takes no more, full or empty.
//!
//! ```text
//! | a short string      | its length | 1 |
//! | a decimal's digits  | its scale | 10 |
//! | an address                      | 00 |
//! ```
//!
//! The address is that of an allocation that holds the length, as a `usize`, and then the string.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};
use std::slice;

use super::{Content, Decimal};
use crate::defrag::Defrag;

const WORD: usize = size_of::<usize>();
/// Where in the word's memory its lowest byte is, and where an inline string starts.
const TAG_AT: usize = if cfg!(target_endian = "little") { 0 } else { WORD - 1 };
const INLINE_AT: usize = (TAG_AT + 1) % WORD;
const TAG_BITS: u32 = 2;
const NUMBER_TAG: NonZeroUsize = NonZeroUsize::new(0b10).unwrap();
const SCALE_BITS: u32 = 4;

const _: () = assert!(WORD == size_of::<i64>());

#[repr(transparent)]
pub(super) struct Element(NonNull<usize>);

// SAFETY: an element owns its allocation alone, as a `Box<[u8]>` does.
unsafe impl Send for Element {}

impl Element {
    #[inline]
    pub(super) fn new(bytes: &[u8]) -> Self {
        if let Content::Number(Decimal { digits, scale }) = Content::of(bytes) {
            let word = (digits << SCALE_BITS | i64::from(scale)) << TAG_BITS;
            return Self(NonNull::without_provenance(NUMBER_TAG | word as usize));
        }
        if bytes.len() < WORD {
            let mut word = [0; WORD];
            word[TAG_AT] = (bytes.len() as u8) << 1;
            word[INLINE_AT..][..bytes.len()].copy_from_slice(bytes);
            let tagged = NonZeroUsize::MIN | usize::from_ne_bytes(word);
            return Self(NonNull::without_provenance(tagged));
        }
        let layout = layout(bytes.len());
        // SAFETY: the layout is not empty, and has room for an aligned length and the bytes.
        unsafe {
            let start = NonNull::new(alloc::alloc(layout).cast::<usize>())
                .unwrap_or_else(|| alloc::handle_alloc_error(layout));
            start.write(bytes.len());
            ptr::copy_nonoverlapping(bytes.as_ptr(), start.add(1).cast().as_ptr(), bytes.len());
            Self(start)
        }
    }

    #[inline]
    pub(super) fn content(&self) -> Content<'_> {
        let word = self.0.addr().get();
        if word % (1 << TAG_BITS) == NUMBER_TAG.get() {
            let number = word as i64 >> TAG_BITS;
            let scale = number as u8 % (1 << SCALE_BITS);
            return Content::Number(Decimal { digits: number >> SCALE_BITS, scale });
        }
        Content::Text(self.allocated().unwrap_or_else(|| {
            let len = usize::from(word as u8 >> 1);
            // SAFETY: `self` is one initialised word, and the string lies within it.
            unsafe { slice::from_raw_parts(ptr::from_ref(self).cast::<u8>().add(INLINE_AT), len) }
        }))
    }

    /// The digits of a number with this `scale`.
    #[inline]
    pub(super) fn digits_at(&self, scale: u8) -> Option<i64> {
        const BITS: u32 = TAG_BITS + SCALE_BITS;
        let (word, mark) = (self.0.addr().get(), usize::from(scale) << TAG_BITS | NUMBER_TAG.get());
        (word % (1 << BITS) == mark).then_some(word as i64 >> BITS)
    }

    /// The string, if it has an allocation.
    #[inline]
    fn allocated(&self) -> Option<&[u8]> {
        self.0.addr().get().is_multiple_of(1 << TAG_BITS).then(|| {
            // SAFETY: `new` wrote a length and that many bytes, which live as long as `self`.
            unsafe { slice::from_raw_parts(self.0.add(1).cast().as_ptr(), self.0.read()) }
        })
    }

    #[inline]
    pub(super) fn heap_size(&self) -> usize {
        self.allocated().map_or(0, |bytes| WORD + bytes.len())
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        if let Some(layout) = self.allocated().map(|bytes| layout(bytes.len())) {
            // SAFETY: `new` allocated this pointer with this layout, and `self` is borrowed
            // exclusively.
            unsafe { defrag.block(&mut self.0, layout) }
        }
    }
}

fn layout(len: usize) -> Layout {
    Layout::from_size_align(WORD + len, WORD).expect("the string is already in memory")
}

impl Clone for Element {
    fn clone(&self) -> Self {
        self.allocated().map_or_else(|| Self(self.0), Self::new)
    }
}

impl Drop for Element {
    #[inline]
    fn drop(&mut self) {
        if let Some(layout) = self.allocated().map(|bytes| layout(bytes.len())) {
            // SAFETY: `new` allocated this pointer with this layout.
            unsafe { alloc::dealloc(self.0.cast().as_ptr(), layout) }
        }
    }
}
