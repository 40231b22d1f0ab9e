//! What waits to be sent to a client.

use slotwise_buffers::{Chunk, Rope};

use crate::input::MAX_IDLE_CAPACITY;

const MAX_EXPECTED_LEN: usize = 64 * 1024;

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

    /// All the bytes, from the [`front`](Self::front) on.
    pub(crate) fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut sent = self.start;
        let slices = self.rope.chunks().map(move |chunk| match chunk {
            Chunk::Plain(bytes) => &bytes[take_up_to(&mut sent, bytes.len())..],
            Chunk::Shared(piece) => &piece[..],
        });
        slices.filter(|slice| !slice.is_empty())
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

    /// Drops the first `len` bytes.
    #[inline]
    pub(crate) fn consume(&mut self, mut len: usize) {
        if len == self.rope.len() && self.capacity() <= MAX_IDLE_CAPACITY {
            return self.rope.clear();
        }
        while len > 0 {
            self.consume_front(take_up_to(&mut len, self.front().len()));
        }
    }

    #[inline(never)]
    fn consume_front(&mut self, len: usize) {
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

/// Moves as much as `rest` has out of it, but no more than `most`.
fn take_up_to(rest: &mut usize, most: usize) -> usize {
    let taken = most.min(*rest);
    *rest -= taken;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slices_are_what_has_not_been_sent() {
        let (mut rng, mut output, mut unsent) =
            (fastrand::Rng::with_seed(1), Output::default(), vec![]);
        for _ in 0..5000 {
            let bytes = vec![rng.u8(..); rng.usize(1..9)];
            match rng.u8(..5) {
                0 => {
                    let len = rng.usize(..=unsent.len());
                    output.consume(len);
                    unsent.drain(..len);
                }
                1 | 2 => {
                    unsent.extend(&bytes);
                    output.rope.splice(bytes.into());
                }
                _ => {
                    unsent.extend(&bytes);
                    output.rope.extend_from_slice(&bytes);
                }
            }
            assert_eq!(output.slices().collect::<Vec<_>>().concat(), unsent);
            assert_eq!(output.front(), output.slices().next().unwrap_or_default());
        }
    }
}
