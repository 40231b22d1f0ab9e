use std::fmt;

use sha2::{Digest as _, Sha256};
use subtle::{Choice, ConstantTimeEq};

/// A password's SHA-256, which is all that a user keeps of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(super) fn of(password: &[u8]) -> Self {
        Self(Sha256::digest(password).into())
    }

    /// Reads 64 hexadecimal digits, in lower case only.
    pub(super) fn from_hex(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok()?;
        (!text.iter().any(u8::is_ascii_uppercase)).then_some(Self(bytes))
    }

    /// Whether any of `digests` equals this one. The time taken depends neither on where they
    /// differ nor on which matches.
    pub(super) fn is_among(self, digests: &[Self]) -> bool {
        let matches = digests.iter().map(|digest| digest.0.ct_eq(&self.0));
        matches.fold(Choice::from(0), |a, b| a | b).into()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}
