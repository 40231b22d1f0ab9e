//! What an element holds. A number is kept as such if its text can be spelled again exactly.

/// So many digits fit an element's word.
const MAX_INTEGER_DIGITS: usize = 17;
/// A double tells all numbers of so many digits apart.
const MAX_FRACTION_DIGITS: usize = 15;
/// With a sign.
const MAX_TEXT_LEN: usize = MAX_INTEGER_DIGITS + 1;

/// Two contents are equal if their texts are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content<'a> {
    Text(&'a [u8]),
    Number(Decimal),
}

/// An integer of up to 17 digits, or a number with a point and up to 15. Trailing zeros count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal {
    pub digits: i64,
    /// How many of the digits follow the point.
    pub scale: u8,
}

impl<'a> Content<'a> {
    #[inline]
    pub fn of(text: &'a [u8]) -> Self {
        Decimal::parse(text).map_or(Self::Text(text), Self::Number)
    }

    #[inline]
    pub fn with_text<T>(self, visit: impl FnOnce(&[u8]) -> T) -> T {
        let (mut integer, mut room);
        visit(match self {
            Self::Text(text) => text,
            Self::Number(Decimal { digits, scale: 0 }) => {
                integer = itoa::Buffer::new();
                integer.format(digits).as_bytes()
            }
            Self::Number(fraction) => {
                room = [b'-'; MAX_TEXT_LEN];
                fraction.spell(&mut room)
            }
        })
    }
}

impl Decimal {
    /// Takes no plus sign, leading zeros or negative zero, since those could not be spelled again.
    #[inline]
    fn parse(text: &[u8]) -> Option<Self> {
        let magnitude = text.strip_prefix(b"-").unwrap_or(text);
        if !matches!(magnitude, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..])
            || magnitude.len() > MAX_INTEGER_DIGITS
        {
            return None;
        }
        let (mut digits, mut scale) = (0, 0);
        for (at, &byte) in magnitude.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = 10 * digits + i64::from(byte - b'0'),
                b'.' if scale == 0 && at + 1 < magnitude.len() => scale = magnitude.len() - 1 - at,
                _ => return None,
            }
        }
        let is_negative = magnitude.len() < text.len();
        let is_too_long = scale > 0 && magnitude.len() - 1 > MAX_FRACTION_DIGITS;
        if is_too_long || (is_negative && digits == 0) {
            return None;
        }
        Some(Self { digits: if is_negative { -digits } else { digits }, scale: scale as u8 })
    }

    /// For a number with a point. `room` is full of minus signs.
    fn spell(self, room: &mut [u8; MAX_TEXT_LEN]) -> &[u8] {
        let point = MAX_TEXT_LEN - 1 - usize::from(self.scale);
        let (mut start, mut rest) = (MAX_TEXT_LEN, self.digits.unsigned_abs());
        while rest > 0 || start >= point {
            start -= 1;
            if start == point {
                room[start] = b'.';
            } else {
                (room[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
            }
        }
        &room[start - usize::from(self.digits < 0)..]
    }
}
