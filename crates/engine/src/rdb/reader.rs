//! Reading the format's lengths, strings and numbers.

use std::ops::Deref;

use arrayvec::ArrayVec;
use slotwise_collections::short;

use super::fault::{Decoded, Fault, ensure};
use super::format::lead;
use super::lzf;

/// The longest key, string or element that the keyspace holds.
const MAX_STRING_LEN: usize = u32::MAX as usize;

/// A string that has been read. Only a compressed one takes an allocation.
#[derive(Debug, Clone)]
pub enum Text<'a> {
    Plain(&'a [u8]),
    Integer(ArrayVec<u8, 20>),
    Expanded(Vec<u8>),
}

impl From<i64> for Text<'_> {
    #[inline]
    fn from(number: i64) -> Self {
        let (mut digits, mut buffer) = ([0; 20], itoa::Buffer::new());
        let text = buffer.format(number).as_bytes();
        short::copy(&mut digits[..text.len()], text);
        let mut digits = ArrayVec::from(digits);
        digits.truncate(text.len());
        Self::Integer(digits)
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Plain(bytes) => bytes,
            Self::Integer(digits) => digits,
            Self::Expanded(bytes) => bytes,
        }
    }
}

/// What comes before a string's bytes.
pub(super) enum StringHead {
    Plain(usize),
    Integer(i64),
    Compressed { stored: usize, len: usize },
}

#[derive(Clone)]
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    /// Tells a [`Fault::Short`] of this reader from one of a packed string that it has read.
    pub(super) has_run_out: bool,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, has_run_out: false }
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(super) fn bytes(&mut self, len: usize) -> Decoded<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| self.run_out())
    }

    pub(super) fn peek(&mut self, len: usize) -> Decoded<&'a [u8]> {
        self.rest.get(..len).ok_or_else(|| self.run_out())
    }

    #[inline]
    fn run_out(&mut self) -> Fault {
        self.has_run_out = true;
        Fault::Short
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(|| self.run_out())?;
        self.rest = rest;
        Ok(*first)
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Decoded<u8> {
        self.array().map(|[byte]| byte)
    }

    /// A signed little-endian integer of one to eight bytes.
    #[inline(always)]
    pub(super) fn signed(&mut self, width: usize) -> Decoded<i64> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.bytes(width)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }

    /// Unix time in milliseconds.
    #[inline]
    pub(super) fn time(&mut self) -> Decoded<i64> {
        self.array().map(i64::from_le_bytes)
    }

    /// The format's variable-length number, which it uses for more than lengths.
    #[inline]
    pub(super) fn length(&mut self) -> Decoded<u64> {
        let lead = self.byte()?;
        self.length_after(lead)
    }

    #[inline]
    fn length_after(&mut self, lead: u8) -> Decoded<u64> {
        Ok(match lead {
            ..lead::LENGTH_14 => lead.into(),
            lead::LENGTH_14..lead::LENGTH_32 => {
                u16::from_be_bytes([lead - lead::LENGTH_14, self.byte()?]).into()
            }
            lead::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            lead::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(Fault::Invalid("invalid length")),
        })
    }

    /// Reads a count, and runs `each` that often. `each` must consume input, which bounds the loop.
    #[inline]
    pub(super) fn counted(&mut self, mut each: impl FnMut(&mut Self) -> Decoded) -> Decoded {
        (0..self.length()?).try_for_each(|_| each(self))
    }

    #[inline]
    pub(super) fn skip_lengths(&mut self, count: usize) -> Decoded {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    #[inline]
    pub(super) fn skip(&mut self, len: usize) -> Decoded {
        self.bytes(len).map(drop)
    }

    #[inline(always)]
    pub(super) fn string(&mut self) -> Decoded<Text<'a>> {
        self.short_string().map_or_else(|| self.any_string(), |bytes| Ok(Text::Plain(bytes)))
    }

    /// As [`string`](Self::string), without building a [`Text`].
    #[inline(always)]
    pub(super) fn with_string<T>(&mut self, visit: impl FnOnce(&[u8]) -> T) -> Decoded<T> {
        let (mut digits, expanded);
        Ok(visit(match self.string_head()? {
            StringHead::Plain(len) => self.bytes(len)?,
            StringHead::Integer(number) => {
                digits = itoa::Buffer::new();
                digits.format(number).as_bytes()
            }
            StringHead::Compressed { stored, len } => {
                expanded = lzf::decompress(self.bytes(stored)?, len)?;
                &expanded
            }
        }))
    }

    /// Takes the next string if it is plain, whole, and has a length of one byte. This never
    /// asks for more input.
    #[inline(always)]
    pub(super) fn short_string(&mut self) -> Option<&'a [u8]> {
        let (&len, rest) = self.rest.split_first().filter(|(len, _)| **len < lead::LENGTH_14)?;
        let bytes;
        (bytes, self.rest) = rest.split_at_checked(len.into())?;
        Some(bytes)
    }

    fn any_string(&mut self) -> Decoded<Text<'a>> {
        Ok(match self.string_head()? {
            StringHead::Plain(len) => Text::Plain(self.bytes(len)?),
            StringHead::Integer(number) => number.into(),
            StringHead::Compressed { stored, len } => {
                Text::Expanded(lzf::decompress(self.bytes(stored)?, len)?)
            }
        })
    }

    #[inline]
    pub(super) fn skip_strings(&mut self, count: usize) -> Decoded {
        (0..count).try_for_each(|_| match self.string_head()? {
            StringHead::Plain(stored) | StringHead::Compressed { stored, .. } => self.skip(stored),
            StringHead::Integer(_) => Ok(()),
        })
    }

    #[inline]
    pub(super) fn string_head(&mut self) -> Decoded<StringHead> {
        Ok(match self.byte()? {
            lead::INTEGER_8 => StringHead::Integer(self.signed(1)?),
            lead::INTEGER_16 => StringHead::Integer(self.signed(2)?),
            lead::INTEGER_32 => StringHead::Integer(self.signed(4)?),
            lead::COMPRESSED => {
                let (stored, len) = (self.length()?, self.length()?);
                StringHead::Compressed { len: string_len(len)?, stored: string_len(stored)? }
            }
            lead => StringHead::Plain(string_len(self.length_after(lead)?)?),
        })
    }
}

#[inline]
fn string_len(claimed: u64) -> Decoded<usize> {
    ensure(claimed <= MAX_STRING_LEN as u64, "a string is too long")?;
    Ok(claimed as usize)
}
