//! What waits to be sent to a client.

use slotwise_buffers::Rope;

use crate::input::MAX_IDLE_CAPACITY;

const MAX_EXPECTED_LEN: usize = 16 * 1024;

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) rope: Rope,
    /// The offset up to which the plain bytes have been sent.
    start: usize,
    /// How full the buffer was when it was last freed, up to [`MAX_EXPECTED_LEN`].
    expected_len: usize,
}

impl Output {
    /// The next bytes that lie together in memory. Empty only if the output is.
    #[inline]
    pub(crate) fn front(&self) -> &[u8] {
        match self.rope.first_piece() {
            None => &self.rope.plain()[self.start..],
            Some((offset, piece)) if offset == self.start => piece,
            Some((offset, _)) => &self.rope.plain()[self.start..offset],
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.rope.len() - self.start
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that the output takes, or keeps from being freed.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.rope.plain().capacity() + self.rope.shared_len()
    }

    pub(crate) fn append(&mut self, bytes: Rope) {
        if self.rope.is_empty() { self.rope = bytes } else { self.rope.append(&bytes) }
    }

    /// The bytes, to be added to in many small pieces without growing for each.
    #[inline]
    pub(crate) fn roomy(&mut self) -> &mut Rope {
        if self.rope.plain().capacity() == 0 {
            self.rope.reserve(self.expected_len);
        }
        &mut self.rope
    }

    /// Drops `len` bytes of the [`front`](Self::front).
    #[inline]
    pub(crate) fn consume(&mut self, len: usize) {
        if len == self.rope.len() && self.capacity() <= MAX_IDLE_CAPACITY {
            self.rope.clear();
        } else {
            self.consume_and_trim(len);
        }
    }

    #[inline(never)]
    fn consume_and_trim(&mut self, len: usize) {
        if self.rope.first_piece().is_some_and(|(offset, _)| offset == self.start) {
            return self.rope.advance_first_piece(len);
        }
        self.start += len;
        // Moving the rest only once it is the smaller half keeps the copying linear.
        if self.start * 2 >= self.rope.end() {
            let len = self.rope.end();
            self.rope.drop_front(std::mem::take(&mut self.start));
            if self.rope.plain().capacity() > MAX_IDLE_CAPACITY.max(self.rope.end() * 4) {
                self.expected_len = len.next_power_of_two().min(MAX_EXPECTED_LEN);
                self.rope.shrink_to(0);
            }
        }
    }
}
