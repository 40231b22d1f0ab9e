//! The four ways in which Redis packs a small collection into one string.
//!
//! ```text
//! listpack  size:u32  count:u16             (element, its size backwards)...  0xff
//! ziplist   size:u32  last:u32  count:u16   (previous size, element)...       0xff
//! zipmap    count:u8                        (len, name, len, spare:u8, value)... 0xff
//! intset    width:u32 count:u32             integers in ascending order
//! ```
//!
//! What only serves to walk them backwards is passed over.

use super::fault::{Decoded, Fault, ensure};
use super::reader::{Reader, Text};

pub(super) const END: u8 = 0xff;
/// In a ziplist or zipmap, a size of four bytes follows.
const WIDE: u8 = 0xfe;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Element<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    #[inline]
    pub(super) fn text(self) -> Text<'a> {
        match self {
            Self::Bytes(bytes) => Text::Plain(bytes),
            Self::Integer(number) => number.into(),
        }
    }
}

/// The elements of a packed string, in order.
pub(super) struct Elements<'a> {
    packing: Packing,
    /// The elements' bytes, without the header and the end byte.
    input: Reader<'a>,
    /// The header's count, unless that is too large for its field.
    claimed: Option<usize>,
    taken: usize,
    /// The width of an intset's integers, in bytes.
    width: usize,
}

impl<'a> Elements<'a> {
    pub(super) fn new(packing: Packing, bytes: &'a [u8]) -> Decoded<Self> {
        let mut input = Reader::new(bytes);
        let mut width = 0;
        let claimed = match packing {
            Packing::Listpack | Packing::Ziplist => {
                ensure(size(&mut input)? == bytes.len(), "a packed value has the wrong size")?;
                input.skip(if packing == Packing::Ziplist { 4 } else { 0 })?;
                Some(u16::from_le_bytes(input.array()?))
                    .filter(|&count| count < u16::MAX)
                    .map(usize::from)
            }
            Packing::Zipmap => Some(input.byte()?)
                .filter(|&pairs| pairs < WIDE)
                .map(|pairs| 2 * usize::from(pairs)),
            Packing::Intset => {
                width = size(&mut input)?;
                ensure(matches!(width, 2 | 4 | 8), "an intset has an invalid width")?;
                Some(size(&mut input)?)
            }
        };
        if packing != Packing::Intset {
            let body = input.rest().strip_suffix(&[END]);
            input = Reader::new(body.ok_or(Fault::Invalid("a packed value has no end mark"))?);
        }
        Ok(Self { packing, input, claimed, taken: 0, width })
    }

    /// How many elements the header says there are.
    pub(super) fn claimed(&self) -> Option<usize> {
        self.claimed
    }

    #[inline]
    pub(super) fn next(&mut self) -> Decoded<Option<Element<'a>>> {
        if self.input.rest().is_empty() {
            ensure(
                self.claimed.is_none_or(|claimed| claimed == self.taken),
                "a packed value has the wrong count",
            )?;
            return Ok(None);
        }
        self.require().map(Some)
    }

    #[inline]
    pub(super) fn require(&mut self) -> Decoded<Element<'a>> {
        self.taken += 1;
        match self.packing {
            Packing::Listpack => listpack_element(&mut self.input),
            Packing::Ziplist => ziplist_element(&mut self.input),
            Packing::Zipmap => zipmap_element(&mut self.input, self.taken.is_multiple_of(2)),
            Packing::Intset => self.input.signed(self.width).map(Element::Integer),
        }
    }

    #[inline]
    pub(super) fn integer(&mut self) -> Decoded<i64> {
        match self.require()? {
            Element::Integer(number) => Ok(number),
            Element::Bytes(_) => {
                Err(Fault::Invalid("a packed value has text in place of a number"))
            }
        }
    }

    pub(super) fn for_each(mut self, mut each: impl FnMut(&[u8]) -> Decoded) -> Decoded {
        while let Some(element) = self.next()? {
            each(&element.text())?;
        }
        Ok(())
    }
}

const INVALID_ELEMENT: &str = "a packed value has an invalid element";

fn size(input: &mut Reader) -> Decoded<usize> {
    Ok(u32::from_le_bytes(input.array()?) as usize)
}

#[inline]
fn listpack_element<'a>(input: &mut Reader<'a>) -> Decoded<Element<'a>> {
    let before = input.rest().len();
    let lead = input.byte()?;
    let element = match lead {
        0x00..0x80 => Element::Integer(lead.into()),
        0x80..0xc0 => Element::Bytes(input.bytes(usize::from(lead & 0x3f))?),
        0xc0..0xe0 => {
            Element::Integer((i16::from_be_bytes([lead, input.byte()?]) << 3 >> 3).into())
        }
        0xe0..0xf0 => {
            let len = u16::from_be_bytes([lead & 0x0f, input.byte()?]);
            Element::Bytes(input.bytes(len.into())?)
        }
        0xf0 => Element::Bytes(size(input).and_then(|len| input.bytes(len))?),
        0xf1..=0xf3 => Element::Integer(input.signed(usize::from(lead - 0xf1) + 2)?),
        0xf4 => Element::Integer(input.signed(8)?),
        _ => return Err(Fault::Invalid(INVALID_ELEMENT)),
    };
    // Seven bits a byte, highest first. Some writers put a zero before a size that is all ones.
    let size = before - input.rest().len();
    let mut stated = 0;
    while stated < size {
        stated = stated << 7 | usize::from(input.byte()? & 0x7f);
    }
    ensure(stated == size, INVALID_ELEMENT)?;
    Ok(element)
}

fn ziplist_element<'a>(input: &mut Reader<'a>) -> Decoded<Element<'a>> {
    short_or_wide_size(input)?;
    let lead = input.byte()?;
    let len = match lead {
        0x00..0x40 => lead.into(),
        0x40..0x80 => u16::from_be_bytes([lead & 0x3f, input.byte()?]).into(),
        0x80 => u32::from_be_bytes(input.array()?) as usize,
        _ => {
            return Ok(Element::Integer(match lead {
                0xfe => input.signed(1)?,
                0xc0 => input.signed(2)?,
                0xf0 => input.signed(3)?,
                0xd0 => input.signed(4)?,
                0xe0 => input.signed(8)?,
                0xf1..=0xfd => (lead - 0xf1).into(),
                _ => return Err(Fault::Invalid(INVALID_ELEMENT)),
            }));
        }
    };
    input.bytes(len).map(Element::Bytes)
}

fn zipmap_element<'a>(input: &mut Reader<'a>, is_value: bool) -> Decoded<Element<'a>> {
    let len = short_or_wide_size(input)?;
    let spare = if is_value { input.byte()? } else { 0 };
    let bytes = input.bytes(len)?;
    input.skip(spare.into())?;
    Ok(Element::Bytes(bytes))
}

fn short_or_wide_size(input: &mut Reader) -> Decoded<usize> {
    match input.byte()? {
        END => Err(Fault::Invalid(INVALID_ELEMENT)),
        WIDE => size(input),
        short => Ok(short.into()),
    }
}
