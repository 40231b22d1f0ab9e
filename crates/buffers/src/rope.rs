//! A string of *plain* bytes, which are copied in, and shared *pieces* that are spliced between them.
//!
//! An *offset* counts plain bytes only, so code that meets no piece works as it would on a vector. A
//! piece goes with the plain byte before it.

use std::collections::VecDeque;
use std::ops::{Deref, Range};

use bytes::Bytes;

use crate::Buffer;

#[derive(Default)]
pub struct Rope {
    plain: Buffer,
    /// `None` unless there are any.
    pieces: Option<Box<Pieces>>,
}

#[derive(Default)]
struct Pieces {
    /// Each with its offset, in order.
    list: VecDeque<(usize, Bytes)>,
    len: usize,
}

/// Consecutive bytes of a rope.
pub enum Chunk<'a> {
    Plain(&'a [u8]),
    Shared(&'a Bytes),
}

impl Deref for Chunk<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Plain(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Rope {
    /// The length with the pieces.
    #[inline]
    pub fn len(&self) -> usize {
        self.plain.len() + self.shared_len()
    }

    #[inline]
    pub fn shared_len(&self) -> usize {
        self.pieces.as_ref().map_or(0, |pieces| pieces.len)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.pieces.is_none()
    }

    /// The offset of the end.
    #[inline]
    pub fn end(&self) -> usize {
        self.plain.len()
    }

    #[inline]
    pub fn plain(&self) -> &Buffer {
        &self.plain
    }

    #[inline]
    pub fn reserve(&mut self, additional: usize) {
        self.plain.reserve(additional);
    }

    #[inline]
    pub fn shrink_to(&mut self, capacity: usize) {
        self.plain.shrink_to(capacity);
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.plain.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub fn extend(&mut self, bytes: impl ExactSizeIterator<Item = u8>) {
        self.plain.extend(bytes);
    }

    /// See [`Buffer::append_with`].
    #[inline(always)]
    pub fn append_with<const N: usize>(&mut self, write: impl FnOnce(&mut [u8; N]) -> usize) {
        self.plain.append_with(write);
    }

    /// Appends bytes by reference.
    pub fn splice(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            let pieces = self.pieces.get_or_insert_default();
            pieces.len += piece.len();
            pieces.list.push_back((self.plain.len(), piece));
        }
    }

    /// Appends what `other` has between two offsets.
    #[inline(always)]
    pub fn extend_from(&mut self, other: &Self, offsets: Range<usize>) {
        match &other.pieces {
            None => self.extend_from_slice(&other.plain[offsets]),
            Some(pieces) => self.extend_with_pieces(other, pieces, offsets),
        }
    }

    #[cold]
    fn extend_with_pieces(&mut self, other: &Self, pieces: &Pieces, offsets: Range<usize>) {
        let [first, end] = [offsets.start, offsets.end].map(|offset| pieces.count_to(offset));
        let mut start = offsets.start;
        for (offset, piece) in pieces.list.range(first..end) {
            self.extend_from_slice(&other.plain[std::mem::replace(&mut start, *offset)..*offset]);
            self.splice(piece.clone());
        }
        self.extend_from_slice(&other.plain[start..offsets.end]);
    }

    #[inline]
    pub fn append(&mut self, other: &Self) {
        if other.pieces.is_none() {
            return self.extend_from_slice(&other.plain);
        }
        for chunk in other.chunks() {
            match chunk {
                Chunk::Plain(bytes) => self.extend_from_slice(bytes),
                Chunk::Shared(piece) => self.splice(piece.clone()),
            }
        }
    }

    /// All the bytes, in order. No chunk is empty.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        let (pieces, mut start) = (self.pieces.iter().flat_map(|pieces| &pieces.list), 0);
        let last = self.pieces.as_ref().and_then(|pieces| pieces.list.back()).map_or(0, |it| it.0);
        pieces
            .flat_map(move |(offset, piece)| {
                let before = std::mem::replace(&mut start, *offset)..*offset;
                [Chunk::Plain(&self.plain[before]), Chunk::Shared(piece)]
            })
            .chain([Chunk::Plain(&self.plain[last..])])
            .filter(|chunk| !chunk.is_empty())
    }

    pub fn has_piece_at(&self, offset: usize) -> bool {
        self.pieces.as_ref().is_some_and(|pieces| {
            pieces.list.binary_search_by_key(&offset, |&(offset, _)| offset).is_ok()
        })
    }

    /// The first piece, and its offset.
    #[inline]
    pub fn first_piece(&self) -> Option<(usize, &Bytes)> {
        self.pieces.as_ref()?.list.front().map(|(offset, piece)| (*offset, piece))
    }

    /// Drops the first `len` bytes of the first piece.
    pub fn advance_first_piece(&mut self, len: usize) {
        let pieces = self.pieces.as_mut().expect("there is a piece");
        pieces.len -= len;
        bytes::Buf::advance(&mut pieces.list[0].1, len);
        pieces.list.pop_front_if(|(_, piece)| piece.is_empty());
        self.pieces.take_if(|pieces| pieces.len == 0);
    }

    /// Drops the plain bytes before `offset`, among which there must be no piece.
    pub fn drop_front(&mut self, offset: usize) {
        self.plain.drain(..offset);
        for piece in self.pieces.iter_mut().flat_map(|pieces| &mut pieces.list) {
            piece.0 -= offset;
        }
    }

    /// Moves the last `len` bytes, which must be plain, to `offset`.
    pub fn move_end_to(&mut self, offset: usize, len: usize) {
        self.plain[offset..].rotate_right(len);
        if let Some(pieces) = &mut self.pieces {
            pieces.list.range_mut(pieces.count_to(offset)..).for_each(|piece| piece.0 += len);
        }
    }

    #[inline]
    pub fn truncate(&mut self, offset: usize) {
        self.plain.truncate(offset);
        if let Some(pieces) = &mut self.pieces {
            let dropped = pieces.list.drain(pieces.count_to(offset)..);
            pieces.len -= dropped.map(|(_, piece)| piece.len()).sum::<usize>();
            self.pieces.take_if(|pieces| pieces.len == 0);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.plain.clear();
        self.pieces = None;
    }

    /// All the bytes in one buffer, for which any pieces are copied.
    pub fn into_buffer(self) -> Buffer {
        if self.pieces.is_none() {
            return self.plain;
        }
        let mut whole = Buffer::with_capacity(self.len());
        self.chunks().for_each(|chunk| whole.extend_from_slice(&chunk));
        whole
    }
}

impl Pieces {
    /// How many pieces go with the plain bytes before `offset`.
    fn count_to(&self, offset: usize) -> usize {
        self.list.partition_point(|&(at, _)| at <= offset)
    }
}

impl From<Buffer> for Rope {
    #[inline]
    fn from(plain: Buffer) -> Self {
        Self { plain, pieces: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each plain byte, with the pieces that follow it.
    type Model = Vec<Vec<u8>>;

    fn add(rope: &mut Rope, model: &mut Model, rng: &mut fastrand::Rng) {
        let mut bytes = vec![rng.u8(..)];
        rope.extend_from_slice(&bytes);
        while rng.u8(..3) == 0 {
            let piece = vec![rng.u8(..); rng.usize(..4)];
            bytes.extend(&piece);
            rope.splice(piece.into());
        }
        model.push(bytes);
    }

    #[test]
    fn pieces_keep_their_places() {
        let mut rng = fastrand::Rng::with_seed(1);
        let [(mut rope, mut model), (mut other, mut other_model)] = <[(Rope, Model); 2]>::default();
        (0..20).for_each(|_| add(&mut other, &mut other_model, &mut rng));
        for _ in 0..2000 {
            let offset = rng.usize(..=model.len());
            match rng.u8(..5) {
                0 => add(&mut rope, &mut model, &mut rng),
                1 => {
                    rope.truncate(offset);
                    model.truncate(offset);
                }
                2 => {
                    rope.extend_from_slice(b"x");
                    rope.move_end_to(offset, 1);
                    model.insert(offset, b"x".into());
                }
                3 => {
                    let offsets = rng.usize(..10)..rng.usize(10..=20);
                    rope.extend_from(&other, offsets.clone());
                    model.extend_from_slice(&other_model[offsets]);
                }
                _ => {
                    rope.append(&other);
                    model.extend_from_slice(&other_model);
                }
            }
            let bytes: Vec<u8> = rope.chunks().flat_map(|chunk| chunk.to_vec()).collect();
            assert_eq!(
                (rope.len(), rope.end(), &bytes),
                (bytes.len(), model.len(), &model.concat())
            );
        }
    }
}
