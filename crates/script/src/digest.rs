//! The name of a script: the SHA-1 of its source.

/// Forty hexadecimal digits, in lower case.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 40]);

impl Digest {
    pub(crate) fn of(source: &[u8]) -> Self {
        let hash = sha1_smol::Sha1::from(source).digest().bytes();
        Self(std::array::from_fn(|digit| {
            let shift = if digit % 2 == 0 { 4 } else { 0 };
            b"0123456789abcdef"[usize::from(hash[digit / 2] >> shift & 0xF)]
        }))
    }

    /// Takes any 40 bytes, in either case. Those that are no digest simply name no script.
    #[inline]
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
