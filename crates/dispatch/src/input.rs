//! What a client has sent, until the commands in it have run.

use slotwise_buffers::{Blob, Buffer};

/// A request of this length gets a block of its own, to which its arguments then refer.
pub(crate) const MIN_BIG_REQUEST: usize = 1 << 20;
/// An emptied buffer larger than this is freed, which keeps idle connections small.
pub(crate) const MAX_IDLE_CAPACITY: usize = 2048;
/// Room is made for all of an argument once one in so many of its bytes have arrived. The buffer then
/// need not move again, yet a length that is only claimed reserves little.
const MAX_TRUST: usize = 16;
/// Room for the last read of a big request to bring more than that request.
const OVERSHOOT: usize = 68 * 1024;

#[derive(Default)]
pub(crate) struct Input {
    /// A big request that comes before `bytes`.
    big: Option<Blob>,
    bytes: Buffer,
    /// How many of `bytes` are used up.
    start: usize,
    /// How many more bytes the last request has announced.
    pub(crate) missing: usize,
}

impl Input {
    /// The first requests: a big one by itself, or else all.
    #[inline]
    pub(crate) fn front(&self) -> &[u8] {
        self.big.as_deref().unwrap_or(&self.bytes[self.start..])
    }

    #[inline]
    pub(crate) fn big(&self) -> Option<&Blob> {
        self.big.as_ref()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.big_len() + self.bytes.len() - self.start
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.big_len() + self.bytes.capacity()
    }

    #[inline]
    fn big_len(&self) -> usize {
        self.big.as_deref().map_or(0, <[u8]>::len)
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        if self.missing > 0 {
            self.prepare_for_rest(bytes.len());
        }
        self.bytes.extend_from_slice(bytes);
    }

    fn prepare_for_rest(&mut self, arriving: usize) {
        let (len, claimed) = (self.bytes.len() + arriving, self.bytes.len() + self.missing);
        if !self.bytes.has_room(arriving) && (MIN_BIG_REQUEST..len * MAX_TRUST).contains(&claimed) {
            // A request with many big arguments must still grow by a factor.
            self.bytes.set_capacity((claimed + OVERSHOOT).max(len + len / 2));
        }
        self.missing = self.missing.saturating_sub(arriving);
    }

    /// Gives the first `len` bytes a block of their own. If they are most of the buffer, the rest is
    /// copied out instead.
    #[cold]
    pub(crate) fn set_apart(&mut self, len: usize) {
        let (start, end) = (self.start, self.start + len);
        if self.bytes.len() - len > len / 8 {
            let copy = Buffer::from(&self.bytes[start..end]);
            self.consume(len);
            self.big = Some(copy.into());
            return;
        }
        let rest = Buffer::from(&self.bytes[end..]);
        let mut block = std::mem::replace(&mut self.bytes, rest);
        block.truncate(end);
        block.shrink_to(end);
        let block = Blob::from(block);
        (self.big, self.start) = (block.part(&block[start..]), 0);
    }

    /// Uses up whole requests of the [`front`](Self::front).
    #[inline]
    pub(crate) fn consume(&mut self, len: usize) {
        if len == self.bytes.len()
            && self.bytes.capacity() <= MAX_IDLE_CAPACITY
            && self.big.is_none()
        {
            self.bytes.clear();
        } else if len > 0 {
            self.consume_and_trim(len);
        }
    }

    #[inline(never)]
    fn consume_and_trim(&mut self, len: usize) {
        if self.big.take().is_none() {
            self.start += len;
        }
        // Moving the rest only once it is the smaller half keeps the copying linear.
        if self.start * 2 >= self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
            if self.bytes.capacity() > MAX_IDLE_CAPACITY.max(self.bytes.len() * 4) {
                self.bytes.shrink_to(0);
            }
        }
    }
}

impl From<Buffer> for Input {
    fn from(bytes: Buffer) -> Self {
        Self { bytes, ..Self::default() }
    }
}
