//! Samples as one stream of [codes](super::codec).
//!
//! A stream can only be read forward, so an edit leaves *bookmarks* on its way, from which later
//! edits and reads begin. Within a few samples after an edit the codes are mostly the old ones
//! again, and the rest is copied without decoding.

use slotwise_collections::block_size;
use slotwise_engine::module::Defrag;

use super::bits::Bits;
use super::codec::Codec;
use super::{Sample, Time};

/// The samples between two bookmarks.
const STRIDE: usize = if cfg!(test) { 3 } else { 128 };

#[derive(Clone)]
pub(crate) struct Compressed {
    /// All zeros while there is no sample.
    first: Sample,
    /// The samples after the first.
    bits: Bits,
    /// As of the last sample.
    codec: Codec,
    len: usize,
    bookmarks: Vec<Cursor>,
}

/// A sample, and the position of the next one's code.
#[derive(Clone, Copy)]
struct Cursor {
    codec: Codec,
    at: usize,
}

impl Cursor {
    fn new(first: Sample) -> Self {
        Self { codec: Codec::new(first), at: 0 }
    }

    #[inline]
    fn next(mut self, bits: &Bits) -> Option<Self> {
        (self.at < bits.len()).then(|| {
            self.at = self.codec.decode(bits, self.at);
            self
        })
    }
}

impl Default for Compressed {
    fn default() -> Self {
        let first = Sample::default();
        let codec = Codec::new(first);
        Self { first, bits: Bits::default(), codec, len: 0, bookmarks: Vec::new() }
    }
}

impl Compressed {
    /// Takes a stream from a file, and says whether its times are valid and rising. If they are not,
    /// it may only be read from its start. `None` unless the stream holds exactly `len` samples.
    pub(crate) fn adopt(first: Sample, bits: Bits, len: usize) -> Option<(Self, bool)> {
        let (mut last, mut count, mut is_sorted) = (Cursor::new(first), 1, first.time >= 0);
        while let Some(next) = last.next(&bits) {
            is_sorted &= last.codec.time < next.codec.time;
            (last, count) = (next, count + 1);
        }
        (count == len && last.at == bits.len())
            .then(|| (Self { first, bits, codec: last.codec, len, ..Self::default() }, is_sorted))
    }

    pub(crate) fn parts(&self) -> (Sample, &Bits, Codec) {
        (self.first, &self.bits, self.codec)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn last(&self) -> Option<Sample> {
        (self.len > 0).then(|| self.codec.sample())
    }

    /// Appends a sample, unless the stream would then have more than `limit` bits.
    #[inline]
    pub(super) fn try_push(&mut self, sample: Sample, limit: usize) -> bool {
        if self.len == 0 {
            (self.first, self.codec) = (sample, Codec::new(sample));
        } else {
            let mut codec = self.codec;
            let code = codec.encode(sample);
            if self.bits.len() + code.len() > limit {
                return false;
            }
            code.write(&mut self.bits);
            self.codec = codec;
        }
        self.len += 1;
        true
    }

    /// Adds a sample, in place of any at the same time. The stream is not empty.
    pub(super) fn put(&mut self, sample: Sample) {
        let previous = self.seek_before(sample.time);
        let (start, last) = (previous.unwrap_or(Cursor::new(self.first)), self.codec);
        let rest = self.bits.split_off(start.at);
        let kept = self.bookmarks.partition_point(|it| it.codec.time < sample.time);
        let bookmarks = self.bookmarks.split_off(kept);
        let mut old = Some(Cursor { at: 0, ..start });
        if previous.is_some() {
            self.codec = start.codec;
            self.codec.encode(sample).write(&mut self.bits);
            old = old.and_then(|it| it.next(&rest));
        } else {
            (self.first, self.codec) = (sample, Codec::new(sample));
        }
        self.len += 1;

        while let Some(Cursor { codec, at }) = old {
            if codec.time == sample.time {
                self.len -= 1;
            } else {
                self.codec.encode(codec.sample()).write(&mut self.bits);
            }
            if self.codec == codec {
                let (from, to) = (start.at + at, self.bits.len());
                let moved = |it: Cursor| Some(Cursor { at: it.at.checked_sub(from)? + to, ..it });
                self.bookmarks.extend(bookmarks.into_iter().filter_map(moved));
                self.bits.extend(&rest, at);
                self.codec = last;
                return;
            }
            old = Cursor { codec, at }.next(&rest);
        }
    }

    /// Finds the last sample before `time`, leaving bookmarks.
    fn seek_before(&mut self, time: Time) -> Option<Cursor> {
        let mut cursor = Some(self.entry(time - 1)).filter(|it| it.codec.time < time)?;
        let mut steps = 0;
        while let Some(next) = cursor.next(&self.bits).filter(|it| it.codec.time < time) {
            (cursor, steps) = (next, steps + 1);
            if steps % STRIDE == 0 {
                let place = self.bookmarks.partition_point(|it| it.at < cursor.at);
                self.bookmarks.insert(place, cursor);
            }
        }
        Some(cursor)
    }

    /// The last sample up to `time` at which reading can begin, or else the first sample.
    fn entry(&self, time: Time) -> Cursor {
        if self.codec.time <= time {
            return Cursor { codec: self.codec, at: self.bits.len() };
        }
        let passed = self.bookmarks.partition_point(|it| it.codec.time <= time);
        self.bookmarks[..passed].last().copied().unwrap_or(Cursor::new(self.first))
    }

    fn read(&self, start: Cursor) -> impl Iterator<Item = Sample> {
        let start = (self.len > 0).then_some(start);
        std::iter::successors(start, |it| it.next(&self.bits)).map(|it| it.codec.sample())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Sample> {
        self.read(Cursor::new(self.first))
    }

    /// The samples at `time` and after.
    pub(super) fn since(&self, time: Time) -> impl Iterator<Item = Sample> {
        self.read(self.entry(time)).skip_while(move |it| it.time < time)
    }

    /// The samples at `time` and before, backwards.
    pub(super) fn back_from(&self, mut time: Time) -> impl Iterator<Item = Sample> {
        let stretches = std::iter::from_fn(move || {
            let samples = self.read(self.entry(time)).take_while(|it| it.time <= time);
            let stretch: Vec<_> = samples.collect();
            time = stretch.first()?.time - 1;
            Some(stretch.into_iter().rev())
        });
        stretches.flatten()
    }

    /// Gives up the room for appending, and the bookmarks.
    pub(super) fn shrink_to_fit(&mut self) {
        self.bits.shrink_to_fit();
        self.bookmarks = Vec::new();
    }

    pub(super) fn memory_usage(&self) -> usize {
        block_size(self.bits.capacity())
            + block_size(self.bookmarks.capacity() * size_of::<Cursor>())
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        self.bits.defrag(defrag);
        defrag.vec(&mut self.bookmarks);
    }
}
