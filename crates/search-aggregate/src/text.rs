//! Bytes that are cheap to copy.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

const MAX_INLINE_LEN: usize = 16;

/// Short texts, as most tags and keys are, take no allocation. Long ones are shared.
#[derive(Clone)]
pub struct Text(Form);

#[derive(Clone)]
enum Form {
    Inline(u8, Padded),
    Shared(Arc<[u8]>),
}

/// Bytes with zeros after them, which are written and compared as two words.
#[derive(Clone, PartialEq)]
#[repr(align(8))]
struct Padded([u8; MAX_INLINE_LEN]);

impl Text {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        if bytes.len() > MAX_INLINE_LEN {
            return Self(Form::Shared(bytes.into()));
        }
        // A copy of unknown length is a call, after which the processor stalls on reading whole words.
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let (low, high) = match bytes.split_first_chunk() {
            Some((low, rest)) => (u64::from_le_bytes(*low), word(rest)),
            None => (word(bytes), 0),
        };
        let padded = Padded((u128::from(high) << 64 | u128::from(low)).to_le_bytes());
        Self(Form::Inline(bytes.len() as u8, padded))
    }

    #[inline]
    pub(crate) fn heap_size(&self) -> usize {
        match &self.0 {
            Form::Inline(..) => 0,
            Form::Shared(bytes) => 2 * size_of::<usize>() + bytes.len(),
        }
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Form::Inline(len, Padded(bytes)) => &bytes[..usize::from(*len)],
            Form::Shared(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Form::Inline(len, bytes), Form::Inline(other_len, other)) => {
                len == other_len && bytes == other
            }
            _ => **self == **other,
        }
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}
