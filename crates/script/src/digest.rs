//! The name of a script: the SHA-1 of its source.

use std::hash::{Hash, Hasher};

/// Forty hexadecimal digits, in lower case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest([u8; 40]);

impl Digest {
    pub(crate) fn of(source: &[u8]) -> Self {
        let hash = sha1_smol::Sha1::from(source).digest().bytes();
        Self(std::array::from_fn(|digit| {
            let shift = if digit % 2 == 0 { 4 } else { 0 };
            b"0123456789abcdef"[usize::from(hash[digit / 2] >> shift & 0xF)]
        }))
    }

    /// Takes any 40 bytes, in either case. Bytes that are no digest simply name no script.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }

    /// As [`parse`](Self::parse), for the lower case that nearly all clients send.
    #[inline]
    pub(crate) fn verbatim(digits: &[u8; 40]) -> Self {
        Self(*digits)
    }

    #[inline]
    pub(crate) fn is(&self, digits: &[u8; 40]) -> bool {
        self.0 == *digits
    }
}

/// The digits are random already, so the first 16 stand for the whole digest.
impl Hash for Digest {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from_ne_bytes(self.0.as_chunks().0[0]));
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The SHA-1 of `bytes`.
pub fn sha1(bytes: &[u8]) -> [u8; 20] {
    sha1_smol::Sha1::from(bytes).digest().bytes()
}
