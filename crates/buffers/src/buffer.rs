//! A vector whose memory does not count as data. What its elements own still does.

use std::io;
use std::ops::{Deref, DerefMut, RangeBounds};
use std::vec::Drain;

use crate::balance::{exempt, taken};

const MIN_CAPACITY: usize = 8;

pub struct Buffer<T = u8>(Vec<T>);

impl<T> Buffer<T> {
    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        exempt(taken::<T>(capacity));
        Self(Vec::with_capacity(capacity))
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// The bytes that the buffer takes, used or not.
    #[inline]
    pub fn size(&self) -> usize {
        self.capacity() * size_of::<T>()
    }

    #[inline]
    pub fn has_room(&self, additional: usize) -> bool {
        additional <= self.capacity() - self.len()
    }

    #[inline]
    pub fn reserve(&mut self, additional: usize) {
        if !self.has_room(additional) {
            self.grow(additional);
        }
    }

    #[cold]
    fn grow(&mut self, additional: usize) {
        self.set_capacity((self.len() + additional).max(2 * self.capacity()).max(MIN_CAPACITY));
    }

    /// Grows or shrinks to exactly `capacity`, or to the length if that is more.
    pub fn set_capacity(&mut self, capacity: usize) {
        let (old, new) = (self.capacity(), capacity.max(self.len()));
        exempt(taken::<T>(new));
        if new > old {
            self.0.reserve_exact(new - self.len());
        } else {
            self.0.shrink_to(new);
        }
        exempt(-taken::<T>(old));
    }

    #[inline]
    pub fn shrink_to(&mut self, capacity: usize) {
        if self.capacity() > capacity {
            self.set_capacity(capacity);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, element: T) {
        self.reserve(1);
        self.0.push(element);
    }

    #[inline(always)]
    pub fn extend(&mut self, elements: impl ExactSizeIterator<Item = T>) {
        self.reserve(elements.len());
        self.0.extend(elements);
    }

    pub fn insert(&mut self, index: usize, element: T) {
        self.reserve(1);
        self.0.insert(index, element);
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.0.retain(keep);
    }

    pub fn extract_if(
        &mut self,
        range: impl RangeBounds<usize>,
        is_due: impl FnMut(&mut T) -> bool,
    ) -> impl Iterator<Item = T> {
        self.0.extract_if(range, is_due)
    }

    #[inline]
    pub fn drain(&mut self, range: impl RangeBounds<usize>) -> Drain<'_, T> {
        self.0.drain(range)
    }

    /// The vector counts as data.
    #[inline]
    pub fn into_vec(mut self) -> Vec<T> {
        exempt(-taken::<T>(self.capacity()));
        std::mem::take(&mut self.0)
    }
}

impl<T: Copy> Buffer<T> {
    #[inline(always)]
    pub fn extend_from_slice(&mut self, elements: &[T]) {
        // Only in this shape does the compiler drop the vector's own check for room.
        if self.has_room(elements.len()) {
            self.0.extend_from_slice(elements);
        } else {
            self.grow_and_extend(elements);
        }
    }

    #[cold]
    fn grow_and_extend(&mut self, elements: &[T]) {
        self.grow(elements.len());
        self.0.extend_from_slice(elements);
    }
}

impl Buffer {
    /// Lends the vector to `fill`, which must leave its capacity alone.
    pub fn fill_spare_capacity<T>(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let capacity = self.capacity();
        let result = fill(&mut self.0);
        assert_eq!(self.capacity(), capacity, "a buffer's growth must be counted");
        result
    }

    /// Lends `write` room for `N` bytes, and keeps as many as it returns. Room is checked only once,
    /// which is quicker than appending several short pieces.
    #[inline(always)]
    pub fn append_with<const N: usize>(&mut self, write: impl FnOnce(&mut [u8; N]) -> usize) {
        let start = self.len();
        self.extend_from_slice(&[0; N]);
        let len = write(self.0.last_chunk_mut().expect("the room has just been added"));
        self.0.truncate(start + len);
    }
}

impl<T> Default for Buffer<T> {
    #[inline]
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> From<Vec<T>> for Buffer<T> {
    #[inline]
    fn from(vector: Vec<T>) -> Self {
        exempt(taken::<T>(vector.capacity()));
        Self(vector)
    }
}

impl<T: Copy> From<&[T]> for Buffer<T> {
    fn from(elements: &[T]) -> Self {
        let mut buffer = Self::with_capacity(elements.len());
        buffer.extend_from_slice(elements);
        buffer
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<T> Drop for Buffer<T> {
    #[inline]
    fn drop(&mut self) {
        if let capacity @ 1.. = self.capacity() {
            self.0 = Vec::new();
            exempt(-taken::<T>(capacity));
        }
    }
}
