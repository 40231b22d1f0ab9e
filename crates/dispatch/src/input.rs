//! What a client has sent, until the commands in it have run.
//!
//! A *big* request gets a block of its own, to which its arguments then refer. Room for it is
//! *reserved* as soon as its length is known, so that the socket can fill that block directly.
//!
//! Clients repeat themselves, so long input is *expected* again, and gets its room before it comes. That
//! spares a big request the read that would tell its length, and other input a copy.

use std::ops::Range;

use slotwise_buffers::{Blob, Buffer, MIN_SHARED_LEN};
use slotwise_resp::Parser;

/// A request of this length is always big. A shorter one is big if room has been reserved for it.
pub(crate) const MIN_BIG_REQUEST: usize = 1 << 20;
/// An emptied buffer larger than this is freed, which keeps idle connections small.
pub(crate) const MAX_IDLE_CAPACITY: usize = 2048;
/// Room is made for all of an argument once one in so many of its bytes have arrived. The buffer then
/// need not move again, yet a length that is only claimed reserves little.
const MAX_TRUST: usize = 16;
/// Room for the options that follow a big argument, or for the head of the next request.
const OVERSHOOT: usize = 512;
/// Enough of a request to learn its length.
const HEAD_LEN: usize = 4096;
/// A long request with no more arguments than this has some that are worth a reference.
const FEW_ARGUMENTS: usize = 16;
/// The amounts of other input than big requests that are worth reading in place.
const EXPECTED_LENS: Range<usize> = 4096..64 * 1024;

#[derive(Default)]
pub(crate) struct Input {
    /// A big request that comes before `bytes`.
    big: Option<Blob>,
    bytes: Buffer,
    /// How many of `bytes` are used up.
    start: usize,
    /// How many more bytes the last request has announced.
    pub(crate) missing: usize,
    /// Whether `bytes` has been sized for a big request.
    is_reserved: bool,
    /// The length of the last request, if that was big. The next is likely to be similar.
    last_big_len: usize,
    /// The length of the latest big request, even if others have followed it.
    latest_big_len: usize,
    /// How many bytes the next read is expected to bring, or 0.
    expected_len: usize,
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

    /// The length from which the first request is big, if the input is that long.
    #[inline]
    pub(crate) fn big_from(&self) -> Option<usize> {
        let is_expected = self.is_reserved || self.big.is_some();
        let least = if is_expected { MIN_SHARED_LEN } else { MIN_BIG_REQUEST };
        Some(least).filter(|&least| self.len() >= least)
    }

    /// Whether a big request seems to be here. More input would now move it, or arrive before its own
    /// length is known.
    #[inline]
    pub(crate) fn has_big_request(&self) -> bool {
        (self.is_reserved && self.missing == 0) || self.big.is_some()
    }

    /// Whether the next bytes can be [read in place](Self::fill).
    #[inline]
    pub(crate) fn has_reserved_room(&self) -> bool {
        self.is_reserved && self.missing > 0 && self.bytes.has_room(self.missing)
    }

    /// Whether the next bytes are likely to be many, for which [`fill`](Self::fill) makes room.
    #[inline]
    pub(crate) fn expects_long_input(&self) -> bool {
        self.expected_len > 0 && self.len() == 0
    }

    /// The most that is worth reading through another buffer.
    #[inline]
    pub(crate) fn most_to_push(&self) -> usize {
        if self.last_big_len > 0 && self.len() == 0 { HEAD_LEN } else { usize::MAX }
    }

    /// Has `read` append to the input, which has [room](Self::has_reserved_room), without growing it.
    pub(crate) fn fill<T>(&mut self, read: impl FnOnce(&mut Vec<u8>) -> T) -> (T, usize) {
        if self.expects_long_input() {
            return self.fill_as_expected(read);
        }
        let before = self.bytes.len();
        let outcome = self.bytes.fill_spare_capacity(read);
        let len = self.bytes.len() - before;
        self.missing = self.missing.saturating_sub(len);
        (outcome, len)
    }

    fn fill_as_expected<T>(&mut self, read: impl FnOnce(&mut Vec<u8>) -> T) -> (T, usize) {
        let mut block = Buffer::with_capacity(self.expected_len + OVERSHOOT);
        let (outcome, len) = (block.fill_spare_capacity(read), block.len());
        if len == 0 {
            return (outcome, 0);
        }
        let (expected, was_big) = (std::mem::take(&mut self.expected_len), self.last_big_len > 0);
        let may_be_big = was_big || len >= MIN_SHARED_LEN;
        let claimed = if may_be_big { claimed_by_few_arguments(&block) } else { 0 };
        if was_big && is_similar(claimed, expected) {
            (self.bytes, self.missing) = (block, claimed.saturating_sub(len));
            (self.is_reserved, self.last_big_len) = (true, 0);
        } else if was_big || claimed >= MIN_SHARED_LEN {
            self.push(&block);
        } else {
            self.bytes = block;
        }
        (outcome, len)
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        if self.missing > 0 || self.last_big_len > 0 || bytes.len() >= MIN_SHARED_LEN {
            self.prepare_for(bytes);
        }
        self.bytes.extend_from_slice(bytes);
    }

    fn prepare_for(&mut self, arriving: &[u8]) {
        if self.len() == 0 {
            self.missing = claimed_by_few_arguments(arriving);
        }
        let trusted = 2 * std::mem::take(&mut self.last_big_len).min(MIN_BIG_REQUEST);
        let (held, missing) = (self.bytes.len(), self.missing);
        let (len, claimed) = (held + arriving.len(), held + missing);
        if (missing >= MIN_SHARED_LEN || claimed >= MIN_BIG_REQUEST)
            && claimed < trusted.max(len * MAX_TRUST)
            && !self.bytes.has_room(missing.max(arriving.len()))
        {
            // A request with many big arguments must still grow by a factor.
            self.bytes.set_capacity((claimed + OVERSHOOT).max(len).max(held + held / 2));
            self.is_reserved = true;
        }
        self.missing = missing.saturating_sub(arriving.len());
    }

    /// Gives the first `len` bytes a block of their own. If they are most of the buffer, the rest is
    /// copied out instead.
    #[cold]
    pub(crate) fn set_apart(&mut self, len: usize) {
        let (start, end) = (self.start, self.start + len);
        self.is_reserved = false;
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
        self.last_big_len = self.big_len();
        self.expected_len = match self.last_big_len {
            0 if EXPECTED_LENS.contains(&self.bytes.len()) => self.bytes.len(),
            0 | MIN_BIG_REQUEST.. => 0,
            // A wrong guess costs a big request a copy, so it takes two of about one length.
            len => {
                let previous = std::mem::replace(&mut self.latest_big_len, len);
                if is_similar(len, previous) { len } else { 0 }
            }
        };
        if self.big.take().is_none() {
            (self.start, self.is_reserved) = (self.start + len, false);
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

/// Whether the room for a request of one length suits a request of the other.
fn is_similar(len: usize, other: usize) -> bool {
    len.abs_diff(other) <= OVERSHOOT / 2
}

/// How long the first request of `bytes` is at least, or 0 if it has many arguments.
fn claimed_by_few_arguments(bytes: &[u8]) -> usize {
    let (mut parser, mut args) = (Parser::default(), Vec::new());
    let len = match parser.parse(bytes, u32::MAX as usize, &mut args) {
        Ok(Some(request)) => request.len,
        _ => parser.claimed_len(),
    };
    if args.len() <= FEW_ARGUMENTS { len } else { 0 }
}

impl From<Buffer> for Input {
    fn from(bytes: Buffer) -> Self {
        Self { bytes, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes a request through the input as a socket's task and planning do. Gives the number of reads.
    fn pass(input: &mut Input, value_len: usize, most_per_read: usize) -> usize {
        let mut request = slotwise_resp::Reply::default();
        request.bulks([&b"SET"[..], b"key", &vec![value_len as u8; value_len]]);
        let request = request.into_bytes();
        let (mut unread, mut reads) = (&request[..], 0);
        while !unread.is_empty() {
            let mut take = |most: usize| {
                unread.split_off(..most.min(most_per_read).min(unread.len())).unwrap()
            };
            if input.has_reserved_room() || input.expects_long_input() {
                input.fill(|room| room.extend_from_slice(take(room.capacity() - room.len())));
            } else {
                input.push(take(input.most_to_push()));
            }
            reads += 1;
        }
        if input.big_from().is_some() {
            input.set_apart(request.len());
        }
        assert!(input.front() == request);
        input.consume(request.len());
        if input.expects_long_input() {
            assert_eq!(input.fill(|_| {}), ((), 0));
        }
        assert!(input.len() == 0 && input.capacity() <= MAX_IDLE_CAPACITY);
        reads
    }

    #[test]
    fn a_big_request_of_the_usual_length_takes_one_read() {
        let mut input = Input::default();
        let reads = [50_000, 50_010, 49_990, 50_000].map(|len| pass(&mut input, len, usize::MAX));
        assert_eq!(reads, [1, 2, 1, 1]);
    }

    #[test]
    fn a_request_arrives_whole_whatever_was_expected() {
        let (mut rng, mut input) = (fastrand::Rng::with_seed(1), Input::default());
        for _ in 0..500 {
            let len = [10, 9000, 32_600, 40_000, 40_000, 40_000, 90_000][rng.usize(..7)];
            pass(&mut input, len + rng.usize(..300), [20, 5000, usize::MAX][rng.usize(..3)]);
        }
    }
}
