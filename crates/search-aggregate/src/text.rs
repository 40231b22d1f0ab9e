//! Bytes that are cheap to copy.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

const MAX_INLINE_LEN: usize = 22;

/// Short texts, as most tags and keys are, take no allocation. Long ones are shared.
#[derive(Clone)]
pub struct Text(Form);

#[derive(Clone)]
enum Form {
    Inline(u8, [u8; MAX_INLINE_LEN]),
    Shared(Arc<[u8]>),
}

impl Text {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        if bytes.len() > MAX_INLINE_LEN {
            return Self(Form::Shared(bytes.into()));
        }
        let mut inline = [0; MAX_INLINE_LEN];
        inline[..bytes.len()].copy_from_slice(bytes);
        Self(Form::Inline(bytes.len() as u8, inline))
    }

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
            Form::Inline(len, bytes) => &bytes[..usize::from(*len)],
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
    fn eq(&self, other: &Self) -> bool {
        **self == **other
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
