//! A string that is too long to sit beside its key, or that is edited in place.

use std::ops::Deref;

use slotwise_buffers::{Blob, Buffer, MIN_SHARED_LEN, StoredBlob};
use slotwise_collections::block_size;
use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_resp::Reply;

use super::{SizeBin, SizedType, Value};

/// A big string grows by its capacity divided by this, because spare capacity counts as data.
const GROWTH_DIVISOR: usize = 8;

pub struct RawString(Form);

enum Form {
    Owned(Vec<u8>),
    /// Requests, replies and the effect log refer to a big string instead of copying it.
    Shared(Box<StoredBlob>),
}

impl RawString {
    /// Takes over a request's argument, unless that would keep much else in memory.
    pub(crate) fn adopt(blob: Blob) -> Option<Self> {
        StoredBlob::adopt(blob).map(|stored| Self(Form::Shared(Box::new(stored))))
    }

    pub fn blob(&self) -> Option<&Blob> {
        match &self.0 {
            Form::Owned(_) => None,
            Form::Shared(stored) => Some(stored.blob()),
        }
    }

    /// The bytes as they are now. Only a short string is copied, until the next edit.
    pub(crate) fn frozen(&self) -> Blob {
        self.blob().cloned().unwrap_or_else(|| Buffer::from(&self[..]).into())
    }

    /// `None` for a big string.
    #[inline]
    pub fn owned_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Form::Owned(bytes) => Some(bytes),
            Form::Shared(_) => None,
        }
    }

    /// For an edit that leaves at least `len` bytes.
    #[inline]
    pub fn to_mut(&mut self, len: usize) -> &mut Vec<u8> {
        if let Form::Owned(bytes) = &mut self.0
            && len >= MIN_SHARED_LEN
        {
            self.0 = Form::Shared(Box::new(std::mem::take(bytes).into()));
        }
        match &mut self.0 {
            Form::Owned(bytes) => bytes,
            Form::Shared(stored) => {
                let bytes = stored.to_mut();
                if len > bytes.capacity() {
                    let capacity = len.max(bytes.capacity() + bytes.capacity() / GROWTH_DIVISOR);
                    bytes.reserve_exact(capacity - bytes.len());
                }
                bytes
            }
        }
    }

    /// Writes `part`, which lies in the string, as a bulk reply. A part under half of the string is
    /// copied, since a reference would keep the whole string in memory and make the next edit copy it.
    #[inline]
    pub fn reply_part(&self, part: &[u8], reply: &mut Reply) {
        let blob = self.blob().filter(|blob| 2 * part.len() >= blob.len());
        match blob.and_then(|blob| blob.part(part)) {
            Some(blob) => reply.shared_bulk(&blob),
            None => reply.bulk(part),
        }
    }

    fn capacity(&self) -> usize {
        match &self.0 {
            Form::Owned(bytes) => bytes.capacity(),
            Form::Shared(stored) => stored.capacity(),
        }
    }
}

impl From<Vec<u8>> for RawString {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(match bytes.len() {
            ..MIN_SHARED_LEN => Form::Owned(bytes),
            _ => Form::Shared(Box::new(bytes.into())),
        })
    }
}

impl Deref for RawString {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Form::Owned(bytes) => bytes,
            Form::Shared(stored) => stored.blob(),
        }
    }
}

impl Value for RawString {
    fn prefetch(&self) {
        slotwise_collections::prefetch(self.as_ptr());
    }

    fn type_name(&self) -> &'static str {
        "string"
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn size_bin(&self) -> Option<SizeBin> {
        Some(SizedType::String.bin(self.len()))
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(Self::from(self.to_vec()))
    }

    fn memory_usage(&self, _: usize) -> usize {
        block_size(self.capacity())
    }

    fn free_effort(&self) -> usize {
        self.capacity() / (64 * 1024)
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        let block = match &mut self.0 {
            Form::Owned(bytes) => Some(bytes),
            Form::Shared(stored) => stored.unshared_block(),
        };
        if let Some(bytes) = block {
            defrag.vec(bytes);
        }
        Ok(())
    }
}
