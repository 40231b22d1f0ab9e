//! A byte string in one word, so that a cell of an array takes no more, full or empty.
//!
//! If the word's lowest bit is set, its lowest byte holds a length and the other bytes the string.
//! Otherwise it points to an allocation that holds the length, as a `usize`, and then the string.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};
use std::slice;

use crate::defrag::Defrag;

const WORD: usize = size_of::<usize>();
/// Where in the word's memory its lowest byte is, and where an inline string starts.
const TAG_AT: usize = if cfg!(target_endian = "little") { 0 } else { WORD - 1 };
const INLINE_AT: usize = (TAG_AT + 1) % WORD;

#[repr(transparent)]
pub(super) struct Element(NonNull<usize>);

// SAFETY: an element owns its allocation alone, as a `Box<[u8]>` does.
unsafe impl Send for Element {}

impl Element {
    #[inline]
    pub(super) fn new(bytes: &[u8]) -> Self {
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
    pub(super) fn bytes(&self) -> &[u8] {
        if self.is_inline() {
            let len = usize::from(self.0.addr().get() as u8 >> 1);
            // SAFETY: `self` is one initialised word, and the string lies within it.
            unsafe { slice::from_raw_parts(ptr::from_ref(self).cast::<u8>().add(INLINE_AT), len) }
        } else {
            // SAFETY: `new` wrote a length and that many bytes, which live as long as `self`.
            unsafe { slice::from_raw_parts(self.0.add(1).cast().as_ptr(), self.0.read()) }
        }
    }

    #[inline]
    pub(super) fn heap_size(&self) -> usize {
        if self.is_inline() { 0 } else { WORD + self.bytes().len() }
    }

    #[inline]
    fn is_inline(&self) -> bool {
        self.0.addr().get() & 1 == 1
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        if !self.is_inline() {
            let layout = layout(self.bytes().len());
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
        Self::new(self.bytes())
    }
}

impl Drop for Element {
    #[inline]
    fn drop(&mut self) {
        if !self.is_inline() {
            let layout = layout(self.bytes().len());
            // SAFETY: `new` allocated this pointer with this layout.
            unsafe { alloc::dealloc(self.0.cast().as_ptr(), layout) }
        }
    }
}
