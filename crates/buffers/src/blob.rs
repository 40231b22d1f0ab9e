//! A big string with several owners: a request, a key, the effect log, unsent replies.
//!
//! Its memory counts as data only while a key has it.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;
use slotwise_collections::MAX_CLASS_SIZE;

use crate::Buffer;
use crate::balance::{exempt, taken};

/// A shorter string is copied, which costs less than a block and a slice of its own.
pub const MIN_SHARED_LEN: usize = 32 * 1024;
/// A blob fills its block if no more than this share of the block is something else.
const MAX_WASTE_DIVISOR: usize = 8;

/// An exempt vector. Unlike a [`Buffer`], it can be edited as a vector while a [`StoredBlob`] has it.
struct Block(Vec<u8>);

impl Block {
    fn size(&self) -> isize {
        taken::<u8>(self.0.capacity())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let size = self.size();
        self.0 = Vec::new();
        exempt(-size);
    }
}

#[derive(Clone)]
pub struct Blob {
    block: Arc<Block>,
    /// `None` for the whole block.
    range: Option<Range<usize>>,
}

impl Blob {
    /// `bytes` as a part of whichever of `blobs` they lie in.
    pub fn find(blobs: &[Self], bytes: &[u8]) -> Option<Self> {
        blobs.iter().find_map(|blob| blob.part(bytes))
    }

    /// Whether a lasting reference would keep little else in memory.
    pub fn fills_its_block(&self) -> bool {
        let capacity = self.block.0.capacity();
        capacity - self.len() <= capacity / MAX_WASTE_DIVISOR
    }

    /// `bytes` as a part of this blob, if they lie in it.
    pub fn part(&self, bytes: &[u8]) -> Option<Self> {
        let start = bytes.as_ptr().addr().checked_sub(self.block.0.as_ptr().addr())?;
        let range = start..start + bytes.len();
        (range.end <= self.block.0.len())
            .then(|| Self { block: Arc::clone(&self.block), range: Some(range) })
    }
}

impl From<Buffer> for Blob {
    fn from(buffer: Buffer) -> Self {
        // Exempted twice for a moment, so that it never shows as data.
        exempt(taken::<u8>(buffer.capacity()));
        Self { block: Arc::new(Block(buffer.into_vec())), range: None }
    }
}

impl From<Blob> for Bytes {
    fn from(blob: Blob) -> Self {
        Self::from_owner(blob)
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.range.clone().map_or(&self.block.0, |range| &self.block.0[range])
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// A blob that is a key's value.
pub struct StoredBlob(Blob);

impl StoredBlob {
    /// Takes over a request's argument. `None` if that would keep much else in memory.
    pub fn adopt(blob: Blob) -> Option<Self> {
        // The request's head may have pushed the block into the allocator's next size class.
        // A longer block has a header of the allocator's, so a round length spills over in any case.
        let is_compact =
            blob.len() > MAX_CLASS_SIZE || blob.block.size() <= taken::<u8>(blob.len());
        (is_compact && blob.fills_its_block()).then(|| {
            exempt(-blob.block.size());
            Self(blob)
        })
    }

    pub fn blob(&self) -> &Blob {
        &self.0
    }

    pub fn capacity(&self) -> usize {
        self.0.block.0.capacity()
    }

    /// The block, which may be moved but not changed, unless anything else refers to it.
    pub fn unshared_block(&mut self) -> Option<&mut Vec<u8>> {
        Arc::get_mut(&mut self.0.block).map(|Block(bytes)| bytes)
    }

    /// Copies the bytes first if anything else refers to them.
    pub fn to_mut(&mut self) -> &mut Vec<u8> {
        if Arc::get_mut(&mut self.0.block).is_none() {
            *self = Self::from(self.0.to_vec());
        }
        let Block(bytes) = Arc::get_mut(&mut self.0.block).expect("the copy has one owner");
        if let Some(range) = self.0.range.take() {
            bytes.truncate(range.end);
            bytes.drain(..range.start);
        }
        bytes
    }
}

impl From<Vec<u8>> for StoredBlob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Blob { block: Arc::new(Block(bytes)), range: None })
    }
}

impl Drop for StoredBlob {
    fn drop(&mut self) {
        exempt(self.0.block.size());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_in_place_unless_a_reply_would_see_it() {
        let request = Blob::from(Buffer::from(&[b"<", &[b'a'; 100][..], b">"].concat()[..]));
        let mut stored = StoredBlob::adopt(request.part(&request[1..101]).unwrap()).unwrap();
        let start = request.as_ptr();
        drop(request);
        stored.to_mut()[0] = b'b';
        assert_eq!((stored.blob().as_ptr(), stored.blob().len()), (start, 100));

        let reply = stored.blob().clone();
        stored.to_mut()[0] = b'c';
        assert_eq!((&reply[..2], &stored.blob()[..2]), (&b"ba"[..], &b"ca"[..]));
    }

    #[test]
    fn only_most_of_a_block_is_adopted() {
        let request = Blob::from(Buffer::from(vec![0; 100]));
        assert!(StoredBlob::adopt(request.part(&request[..50]).unwrap()).is_none());
        assert!(request.part(&[0; 50]).is_none());
    }
}
