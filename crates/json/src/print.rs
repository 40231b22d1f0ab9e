//! From values to text. `serde_json` spells strings and numbers; this module lays them out.

use serde_core::Serialize;
use slotwise_engine::{Error, Outcome};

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
    layout: Layout<'a>,
    level: usize,
    max_len: usize,
}

impl<'a> Printer<'a> {
    pub(crate) fn new(layout: Layout<'a>) -> Self {
        Self { text: Vec::with_capacity(128), layout, level: 0, max_len: MAX_REPLY_LEN }
    }

    pub(crate) fn value(&mut self, value: &Json) -> Outcome {
        match value {
            Json::Null => self.scalar(&()),
            Json::Bool(value) => self.scalar(value),
            Json::Number(number) => self.scalar(number),
            Json::String(text) => self.scalar(text.as_str()),
            Json::Array(array) => self.array(array.iter()),
            Json::Object(object) => self.object(object.iter(), Self::value),
        }
    }

    pub(crate) fn array<'j>(&mut self, elements: impl IntoIterator<Item = &'j Json>) -> Outcome {
        self.container(*b"[]", elements, Self::value)
    }

    pub(crate) fn object<'n, T>(
        &mut self,
        members: impl IntoIterator<Item = (&'n str, T)>,
        print: impl Fn(&mut Self, T) -> Outcome,
    ) -> Outcome {
        self.container(*b"{}", members, |printer, (name, value)| {
            printer.scalar(name)?;
            printer.text.push(b':');
            printer.filler(printer.layout.space)?;
            print(printer, value)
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

    fn scalar(&mut self, value: &(impl Serialize + ?Sized)) -> Outcome {
        serde_json::to_writer(&mut self.text, value).expect("writing to memory cannot fail");
        self.check_room(0)
    }

    fn break_line(&mut self) -> Outcome {
        let levels = if self.layout.indent.is_empty() { 0 } else { self.level };
        self.filler(self.layout.newline)?;
        (0..levels).try_for_each(|_| self.filler(self.layout.indent))
    }

    fn filler(&mut self, bytes: &[u8]) -> Outcome {
        self.check_room(bytes.len())?;
        self.text.extend_from_slice(bytes);
        Ok(())
    }

    fn check_room(&self, more: usize) -> Outcome {
        if self.text.len() + more > self.max_len { Err(REPLY_TOO_LONG) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::parse;

    #[test]
    fn printing_stops_at_the_limit() {
        let value = parse(br#"[[[["0123456789", "0123456789", "0123456789"]]]]"#).unwrap();
        for indent in [&b""[..], b"a long indent"] {
            let layout = Layout { indent, ..Layout::default() };
            let mut printer = Printer { max_len: 20, ..Printer::new(layout) };
            assert_eq!(printer.value(&value), Err(REPLY_TOO_LONG));
            assert!(printer.text.len() < 30);
        }
    }
}
