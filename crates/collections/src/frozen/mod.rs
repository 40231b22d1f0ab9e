//! Reading a collection in small steps as it was at one instant, while it goes on changing.
//!
//! Freezing a collection copies nothing and forbids nothing. From then on, each change first keeps
//! what the reader has yet to see of the part that changes. The collections do this in their own
//! methods, so no caller can forget to, and a collection that is not frozen pays one branch.
//!
//! | Collection | What a change keeps | The reader sees |
//! |---|---|---|
//! | Map, set, sorted set, array | The element, which is *displaced* | Any order, displaced elements first |
//! | List, a stream's entries | The block | The old order |
//! | A stream's pending entries | The entry, and its link by time | Each of the old orders |
//!
//! Nothing is kept twice, so a collection never keeps more than it held when it was frozen.

#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::list::{BlockLimit, End, List};

/// Is told by how many bytes the memory that is kept for a reader grows or shrinks.
pub type Gauge = Arc<dyn Fn(isize) + Send + Sync>;

/// Bytes that show on a [`Gauge`] until the tally is dropped.
pub struct Tally {
    gauge: Gauge,
    bytes: usize,
}

impl Tally {
    /// The gauge is told in these units, which spares most calls.
    const UNIT: usize = 1024;

    pub fn new(gauge: &Gauge) -> Self {
        Self { gauge: Arc::clone(gauge), bytes: 0 }
    }

    pub fn set(&mut self, bytes: usize) {
        let [old, new] = [self.bytes, bytes].map(|bytes| bytes.next_multiple_of(Self::UNIT));
        self.bytes = bytes;
        if old != new {
            (self.gauge)(new as isize - old as isize);
        }
    }

    pub(crate) fn add(&mut self, bytes: usize) {
        self.set(self.bytes + bytes);
    }

    pub(crate) fn subtract(&mut self, bytes: usize) {
        self.set(self.bytes - bytes);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// What a collection has only while it is frozen. A clone of the collection is not frozen.
pub struct Frozen<T>(Option<Box<T>>);

impl<T> Frozen<T> {
    pub fn begin(&mut self, state: T) {
        assert!(self.0.is_none(), "a collection has one reader at a time");
        self.0 = Some(Box::new(state));
    }

    pub(crate) fn state(&mut self) -> &mut T {
        self.0.as_mut().expect("the collection is frozen")
    }
}

impl<T> Default for Frozen<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Frozen<T> {
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl<T> Deref for Frozen<T> {
    type Target = Option<Box<T>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Frozen<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The work of one read: about a hundred short elements, or fewer long ones.
#[derive(Default)]
pub(crate) struct Portion(usize);

impl Portion {
    const ELEMENT_COST: usize = 64;
    const FULL: usize = 8 * 1024;

    pub(crate) fn count(&mut self, len: usize) {
        self.0 += Self::ELEMENT_COST + len;
    }

    pub(crate) fn has_room(&self) -> bool {
        self.0 < Self::FULL
    }
}

/// Displaced elements, each with a number such as its score or its index.
pub(crate) struct Displaced {
    /// Elements and numbers in turn.
    list: List,
    tally: Tally,
}

impl Displaced {
    const LIMIT: BlockLimit = BlockLimit { elements: usize::MAX, bytes: 8192 };

    pub(crate) fn new(gauge: &Gauge) -> Self {
        Self { list: List::default(), tally: Tally::new(gauge) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(crate) fn push(&mut self, element: &[u8], number: u64) {
        self.list.push(End::Back, element, Self::LIMIT);
        self.list.push(End::Back, &number.to_ne_bytes(), Self::LIMIT);
        self.tally.set(self.list.heap_size());
    }

    /// Hands over and forgets as many elements as `portion` has room for.
    pub(crate) fn take(&mut self, portion: &mut Portion, mut visit: impl FnMut(&[u8], u64)) {
        let mut rest = self.list.iter(End::Front);
        while portion.has_room()
            && let (Some(element), Some(number)) = (rest.next(), rest.next())
        {
            portion.count(element.len());
            visit(element, u64::from_ne_bytes(number.try_into().expect("a number has 8 bytes")));
        }
        let taken = self.list.len() - rest.len();
        self.list.remove_end(End::Front, taken, Self::LIMIT);
        self.tally.set(self.list.heap_size());
    }
}
