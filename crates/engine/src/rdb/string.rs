//! String values. A big one is written and read a block at a time.
//!
//! A compressed string starts with its stored length, so a big one is compressed twice: to measure
//! it, and to write it. LZF refers only to what has just come before, so blocks that are compressed
//! one by one make a valid whole.

use slotwise_collections::{Gauge, MAX_INLINE_LEN};

use super::fault::{Decoded, ensure};
use super::input::Input;
use super::reader::{StringHead, Text};
use super::writer::MIN_SAVING;
use super::{Kind, Save, SaveInSteps, Writer, lzf};
use crate::keyspace::{Item, RawString, Steps};

const BLOCK_LEN: usize = 16 * 1024;
/// How many times the bytes that have arrived may be reserved, on the word of a claimed length.
const GROWTH: usize = 8;

impl Save for RawString {
    fn save(&self, out: &mut Writer) -> Kind {
        out.string(self);
        Kind::String
    }

    fn can_freeze(&self) -> bool {
        self.blob().is_some()
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

#[derive(Clone, Copy)]
enum Pass {
    Measuring { stored: usize },
    Compressing,
    Copying,
}

impl SaveInSteps for RawString {
    fn begin_saving(&mut self, out: &mut Writer, _: &Gauge) -> (Kind, Steps) {
        let (blob, mut at) = (self.frozen(), 0);
        let mut pass = if out.compresses { Pass::Measuring { stored: 0 } } else { Pass::Copying };
        let steps = out.steps(move |_: &mut Self, out| {
            let (block, start) = (&blob[at..blob.len().min(at + BLOCK_LEN)], out.out.len());
            match &mut pass {
                Pass::Copying => {
                    if at == 0 {
                        out.count(blob.len());
                    }
                    out.bytes(block);
                }
                Pass::Compressing => lzf::compress(block, out.out),
                Pass::Measuring { stored } => {
                    lzf::compress(block, out.out);
                    *stored += out.out.drain(start..).len();
                }
            }
            at += block.len();
            match pass {
                _ if at < blob.len() => return true,
                Pass::Measuring { stored } if stored + MIN_SAVING <= blob.len() => {
                    out.compressed_head(stored, blob.len());
                    (pass, at) = (Pass::Compressing, 0);
                }
                Pass::Measuring { .. } => (pass, at) = (Pass::Copying, 0),
                Pass::Compressing | Pass::Copying => return false,
            }
            true
        });
        (Kind::String, steps)
    }
}

#[inline]
pub(super) fn item(key: &[u8], text: Text, expiry: Option<u64>) -> Item {
    match text {
        Text::Expanded(bytes) if bytes.len() > MAX_INLINE_LEN => {
            Item::object(key, RawString::from(bytes), expiry)
        }
        text => Item::string(key, &text, expiry),
    }
}

/// Reads a string that `input` need not hold whole.
pub(super) fn load_in_blocks(input: &mut impl Input) -> Decoded<Text<'static>> {
    let (mut left, len, is_compressed) = match input.read(|input| input.string_head())? {
        StringHead::Integer(number) => return Ok(number.into()),
        StringHead::Plain(len) => (len, len, false),
        StringHead::Compressed { stored, len } => (stored, len, true),
    };
    let mut bytes = Vec::new();
    while left > 0 {
        // Each size is a fraction of the length, so that the last copy is small and the fit exact.
        let needed = bytes.len() + BLOCK_LEN * lzf::MAX_EXPANSION;
        let sizes = std::iter::successors(Some(len), |size| Some(size / GROWTH));
        bytes.reserve_exact(
            sizes.take_while(|&size| size >= needed).last().unwrap_or(len) - bytes.len(),
        );
        left -= input.read(|input| {
            let mut rest = input.peek(left.min(BLOCK_LEN))?;
            let before = rest.len();
            match is_compressed {
                true => lzf::expand(&mut rest, &mut bytes, len)?,
                false => bytes.extend_from_slice(std::mem::take(&mut rest)),
            }
            let taken = before - rest.len();
            ensure(taken > 0, lzf::INVALID)?;
            input.skip(taken).map(|()| taken)
        })?;
    }
    ensure(bytes.len() == len, lzf::INVALID)?;
    Ok(Text::Expanded(bytes))
}
