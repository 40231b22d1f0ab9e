//! From values to text. `serde_json` escapes strings, and `zmij` finds the digits of floats.

use std::borrow::Borrow;

use serde_json::Number;
use slotwise_engine::{Error, Outcome};

use crate::array::Array;
use crate::number::as_float;
use crate::packing::Packing;
use crate::prefetch;
use crate::value::Json;

/// The longest text in a reply. Indentation and nested matches can make a reply far longer than its
/// document.
pub(crate) const MAX_REPLY_LEN: usize = 512 << 20;

pub(crate) const REPLY_TOO_LONG: Error = Error::new("ERR the reply would be longer than 512 MiB");

/// JSON.GET's options. All are empty for the compact form.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout<'a> {
    pub(crate) indent: &'a [u8],
    pub(crate) newline: &'a [u8],
    pub(crate) space: &'a [u8],
}

/// The compact form, however long.
pub(crate) fn compact(value: &Json) -> Vec<u8> {
    let mut printer = Printer { max_len: usize::MAX, ..Printer::new(Layout::default()) };
    printer.value(value).expect("there is no limit");
    printer.text
}

pub(crate) struct Printer<'a> {
    pub(crate) text: Vec<u8>,
    /// `None` for the compact form.
    layout: Option<Layout<'a>>,
    level: usize,
    max_len: usize,
}

impl<'a> Printer<'a> {
    pub(crate) fn new(layout: Layout<'a>) -> Self {
        let is_compact =
            [layout.indent, layout.newline, layout.space].iter().all(|it| it.is_empty());
        let layout = (!is_compact).then_some(layout);
        Self { text: Vec::with_capacity(512), layout, level: 0, max_len: MAX_REPLY_LEN }
    }

    pub(crate) fn value(&mut self, value: &Json) -> Outcome {
        match value {
            Json::Null => self.write(b"null"),
            Json::Bool(true) => self.write(b"true"),
            Json::Bool(false) => self.write(b"false"),
            Json::Number(number) => self.number(number),
            Json::String(text) => self.string(text),
            Json::Array(array) => self.array(array),
            Json::Object(object) => {
                prefetch::children(value);
                prefetch::grandchildren(value);
                self.object(object.iter(), Self::value)
            }
        }
    }

    /// Prints values as an array.
    pub(crate) fn list(&mut self, values: impl IntoIterator<Item: Borrow<Json>>) -> Outcome {
        self.container(*b"[]", values, |printer, value| printer.value(value.borrow()))
    }

    pub(crate) fn object<'n, T>(
        &mut self,
        members: impl IntoIterator<Item = (&'n str, T)>,
        print: impl Fn(&mut Self, T) -> Outcome,
    ) -> Outcome {
        self.container(*b"{}", members, |printer, (name, value)| {
            printer.string(name)?;
            printer.text.push(b':');
            if let Some(layout) = printer.layout {
                printer.write(layout.space)?;
            }
            print(printer, value)
        })
    }

    /// Within its array, a narrow float has only the digits that its type needs.
    fn array(&mut self, array: &Array) -> Outcome {
        let packing = match array.packing() {
            None => return self.list(array.plain()),
            Some(packing @ (Packing::F16 | Packing::BF16 | Packing::F32)) => packing,
            Some(_) => return self.list(array.iter()),
        };
        self.container(*b"[]", array.iter(), |printer, element| {
            let value = as_float(element.as_number().expect("only numbers are packed"));
            match packing {
                Packing::F32 => printer.float(value as f32),
                _ => printer.float(with_fewest_digits(value, packing)),
            }
        })
    }

    fn container<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        print: impl Fn(&mut Self, T) -> Outcome,
    ) -> Outcome {
        self.text.push(open);
        self.level += 1;
        let mut has_items = false;
        for item in items {
            if has_items {
                self.text.push(b',');
            }
            has_items = true;
            self.break_line()?;
            print(self, item)?;
        }
        self.level -= 1;
        if has_items {
            self.break_line()?;
        }
        self.text.push(close);
        Ok(())
    }

    fn number(&mut self, number: &Number) -> Outcome {
        match (number.as_u64(), number.as_i64()) {
            (Some(integer), _) => self.write(itoa::Buffer::new().format(integer).as_bytes()),
            (_, Some(integer)) => self.write(itoa::Buffer::new().format(integer).as_bytes()),
            _ => self.float(as_float(number)),
        }
    }

    /// Redis writes no plus sign in an exponent.
    fn float(&mut self, value: impl zmij::Float) -> Outcome {
        let mut buffer = zmij::Buffer::new();
        match buffer.format_finite(value).as_bytes() {
            [head @ .., b'+', a, b] => self.write(head).and_then(|()| self.write(&[*a, *b])),
            [head @ .., b'+', a, b, c] => self.write(head).and_then(|()| self.write(&[*a, *b, *c])),
            text => self.write(text),
        }
    }

    fn string(&mut self, text: &str) -> Outcome {
        // With no early exit, the test compiles to vector instructions.
        let is_special = |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\');
        if text.bytes().fold(false, |found, byte| found | is_special(byte)) {
            serde_json::to_writer(&mut self.text, text).expect("writing to memory cannot fail");
            return self.check_room(0);
        }
        self.text.push(b'"');
        self.write(text.as_bytes())?;
        self.text.push(b'"');
        Ok(())
    }

    #[inline]
    fn break_line(&mut self) -> Outcome {
        let Some(layout) = self.layout else { return self.check_room(0) };
        let levels = if layout.indent.is_empty() { 0 } else { self.level };
        self.write(layout.newline)?;
        (0..levels).try_for_each(|_| self.write(layout.indent))
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Outcome {
        self.check_room(bytes.len())?;
        self.text.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn check_room(&self, more: usize) -> Outcome {
        if self.text.len() + more > self.max_len { Err(REPLY_TOO_LONG) } else { Ok(()) }
    }
}

/// The decimal with the fewest digits that `packing`, a half-width type, rounds to `value`. A whole
/// number keeps all of its digits.
fn with_fewest_digits(value: f64, packing: Packing) -> f64 {
    const MOST_DIGITS: i32 = 5;
    if value.fract() == 0.0 {
        return value;
    }
    let magnitude = value.abs().log10().floor() as i32;
    let scales = (0..MOST_DIGITS).map(|decimals| 10_f64.powi(decimals - magnitude));
    let comes_back = |&decimal: &f64| packing.round(decimal) == Number::from_f64(value);
    scales.map(|scale| (value * scale).round() / scale).find(comes_back).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::parse;

    #[test]
    fn printing_stops_at_the_limit() {
        let value = parse(r#"[[[["0123456789", "0123456789", "0123456789"]]]]"#).unwrap();
        for indent in [&b""[..], b"a long indent"] {
            let layout = Layout { indent, ..Layout::default() };
            let mut printer = Printer { max_len: 20, ..Printer::new(layout) };
            assert_eq!(printer.value(&value), Err(REPLY_TOO_LONG));
            assert!(printer.text.len() < 30);
        }
    }
}
