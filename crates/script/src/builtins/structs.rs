//! `struct`: values to and from fixed binary layouts.
//!
//! | In a format | Means |
//! |---|---|
//! | `<`, `>` | little-endian (the default) or big-endian from here on |
//! | `!n` | align fields to their size, but to at most `n` (8 if left out) |
//! | `x` | a zero byte |
//! | `b`, `h`, `l`, `in` | an integer of 1, 2, 8 or `n` bytes (4 if left out); capitals are unsigned |
//! | `T` | the same as `L` |
//! | `f`, `d` | a float or a double |
//! | `s` | a string that ends with a zero byte |
//! | `cn` | `n` bytes; `c0` packs a whole string, and unpacks as many as the value before says |

use std::ffi::CStr;

use super::stack::{Buffer, Stack};
use super::{TWO_TO_THE_63, truncate};

const MAX_INTEGER_SIZE: usize = 32;

pub(super) fn push_package(stack: &mut Stack) {
    stack.push_functions(&[(c"pack", pack), (c"unpack", unpack), (c"size", size)]);
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// Any other letter. Such a letter takes no bytes and no value.
    Directive(u8),
    Padding,
    Signed,
    Unsigned,
    Float,
    Double,
    Terminated,
    Bytes,
}

/// Reads the format, which is every function's first argument.
struct Format<'a> {
    rest: &'a [u8],
    big_endian: bool,
    max_alignment: usize,
}

impl<'a> Format<'a> {
    fn new(stack: &Stack<'a>) -> Self {
        Self { rest: stack.c_string(1).to_bytes(), big_endian: false, max_alignment: 1 }
    }

    /// The next field and its size, which is 0 if it depends on the data.
    fn next(&mut self, stack: &Stack) -> Option<(Field, usize)> {
        let letter = *self.rest.split_off_first()?;
        let integer = if letter.is_ascii_lowercase() { Field::Signed } else { Field::Unsigned };
        Some(match letter {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'l' | b'L' | b'T' => (integer, 8),
            b'i' | b'I' => match self.count(stack).unwrap_or(4) {
                size @ ..=MAX_INTEGER_SIZE => (integer, size),
                size => stack.fail(format_args!(
                    "integral size {size} is larger than limit of {MAX_INTEGER_SIZE}"
                )),
            },
            b'f' => (Field::Float, 4),
            b'd' => (Field::Double, 8),
            b'x' => (Field::Padding, 1),
            b's' => (Field::Terminated, 0),
            b'c' => (Field::Bytes, self.count(stack).unwrap_or(1)),
            _ => (Field::Directive(letter), 0),
        })
    }

    fn obey(&mut self, stack: &Stack, directive: u8) {
        match directive {
            b' ' => {}
            b'<' => self.big_endian = false,
            b'>' => self.big_endian = true,
            b'!' => match self.count(stack).unwrap_or(8) {
                alignment if alignment.is_power_of_two() => self.max_alignment = alignment,
                alignment => stack.fail(format_args!("alignment {alignment} is not a power of 2")),
            },
            _ => {
                let option = [directive, 0];
                let option = CStr::from_bytes_until_nul(&option).unwrap_or_default();
                stack.bad_option(1, c"invalid format option", option)
            }
        }
    }

    fn count(&mut self, stack: &Stack) -> Option<usize> {
        let mut count = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            let longer = count.unwrap_or(0) * 10 + usize::from(digit - b'0');
            if longer > i32::MAX as usize {
                stack.fail(format_args!("integral size overflow"));
            }
            (count, self.rest) = (Some(longer), rest);
        }
        count
    }

    /// The bytes to skip before a field that would start at `offset`.
    fn gap(&self, offset: usize, field: Field, size: usize) -> usize {
        if size == 0 || field == Field::Bytes {
            return 0;
        }
        // Masks, not remainders: the two differ for sizes such as 3, and stored data depends on the
        // difference.
        let alignment = size.min(self.max_alignment);
        (alignment - (offset & (alignment - 1))) & (alignment - 1)
    }

    /// Writes `size` bytes. Bytes beyond the 8 of `bits` are zero.
    fn write(&self, out: &mut Buffer, bits: u64, size: usize) {
        let mut bytes = [0; MAX_INTEGER_SIZE];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.big_endian {
            bytes[..size].reverse();
        }
        out.extend(&bytes[..size]);
    }

    /// The low 64 bits of a field.
    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }
}

/// Two's complement for negative numbers, and the whole unsigned range for the others.
fn integer_bits(number: f64) -> u64 {
    if number >= TWO_TO_THE_63 {
        (truncate(number - TWO_TO_THE_63) ^ i64::MIN) as u64
    } else {
        truncate(number) as u64
    }
}

fn sign_extend(bits: u64, size: usize) -> i64 {
    // The shift wraps for fields of over 8 bytes, as it does in Redis.
    let sign_and_above = u64::MAX.wrapping_shl((size as u32 * 8).wrapping_sub(1));
    (if bits & sign_and_above == 0 { bits } else { bits | sign_and_above }) as i64
}

fn pack(stack: &mut Stack) {
    let mut format = Format::new(stack);
    stack.push_written(|stack, out| {
        let mut position = 1;
        while let Some((field, size)) = format.next(stack) {
            format.write(out, 0, format.gap(out.len(), field, size));
            if !matches!(field, Field::Directive(_) | Field::Padding) {
                position += 1;
            }
            let number = || stack.number(position);
            match field {
                Field::Directive(letter) => format.obey(stack, letter),
                Field::Padding => out.push(0),
                Field::Signed | Field::Unsigned => format.write(out, integer_bits(number()), size),
                Field::Float => format.write(out, (number() as f32).to_bits().into(), size),
                Field::Double => format.write(out, number().to_bits(), size),
                Field::Terminated => {
                    out.extend(stack.string(position));
                    out.push(0);
                }
                Field::Bytes if size == 0 => out.extend(stack.string(position)),
                Field::Bytes => match stack.string(position).get(..size) {
                    Some(bytes) => out.extend(bytes),
                    // Redis names the argument after the short one.
                    None => stack.bad_argument(position + 1, "string too short"),
                },
            }
        }
    });
}

/// Returns the values, and then the position at which reading stopped.
fn unpack(stack: &mut Stack) {
    let mut format = Format::new(stack);
    let data = stack.string(2);
    let start = stack.optional_integer(3).unwrap_or(1);
    if start == 0 {
        stack.bad_argument(3, "offset must be 1 or greater");
    }
    // A negative start becomes an offset that no data reaches.
    let mut offset = (start as usize).wrapping_sub(1);
    let take = |stack: &Stack, offset: usize, size: usize| {
        let bytes = data.get(offset..).and_then(|rest| rest.get(..size));
        bytes.unwrap_or_else(|| stack.bad_argument(2, "data string too short"))
    };
    while let Some((field, mut size)) = format.next(stack) {
        offset = offset.saturating_add(format.gap(offset, field, size));
        let bytes = take(stack, offset, size);
        if !stack.has_room(2) {
            stack.fail(format_args!("stack overflow (too many results)"));
        }
        match field {
            Field::Directive(letter) => format.obey(stack, letter),
            Field::Padding => {}
            Field::Signed => stack.push_number(sign_extend(format.read(bytes), size) as f64),
            Field::Unsigned => stack.push_number(format.read(bytes) as f64),
            Field::Float => stack.push_number(f32::from_bits(format.read(bytes) as u32)),
            Field::Double => stack.push_number(f64::from_bits(format.read(bytes))),
            Field::Terminated => {
                let Ok(text) = CStr::from_bytes_until_nul(&data[offset..]) else {
                    stack.fail(format_args!("unfinished string in data"))
                };
                stack.push_string(text.to_bytes());
                size = text.count_bytes() + 1;
            }
            Field::Bytes if size == 0 => {
                let Some(length) = stack.pop_number() else {
                    stack.fail(format_args!("format 'c0' needs a previous size"))
                };
                size = integer_bits(length) as usize;
                stack.push_string(take(stack, offset, size));
            }
            Field::Bytes => stack.push_string(bytes),
        }
        offset += size;
    }
    stack.push_number(offset.wrapping_add(1) as i64 as f64);
}

fn size(stack: &mut Stack) {
    let mut format = Format::new(stack);
    let mut total = 0;
    while let Some((field, size)) = format.next(stack) {
        match field {
            Field::Terminated => stack.bad_argument(1, "option 's' has no fixed size"),
            Field::Bytes if size == 0 => stack.bad_argument(1, "option 'c0' has no fixed size"),
            // Only here does Redis pass over unknown letters and digits.
            Field::Directive(letter) if !letter.is_ascii_alphanumeric() => {
                format.obey(stack, letter)
            }
            _ => total += format.gap(total, field, size) + size,
        }
    }
    stack.push_number(total as f64);
}
