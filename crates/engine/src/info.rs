use std::borrow::Cow;
use std::fmt::{self, Write};

use crate::{HeapUsage, Server};

/// Room for most sections.
const SECTION_CAPACITY: usize = 1024;

/// The text of INFO, gathered section by section from whoever knows a value.
pub struct Info<'a> {
    /// In the order first mentioned.
    sections: Vec<Section>,
    /// The title and the index of the section that was mentioned last.
    latest: (&'static str, usize),
    is_wanted: &'a dyn Fn(&str) -> bool,
    heap_usage: Option<HeapUsage>,
}

struct Section {
    title: &'static str,
    /// `None` if the client has not asked for the section.
    lines: Option<Vec<u8>>,
}

impl<'a> Info<'a> {
    /// The sections with these `titles` come first, and are shown even if they stay empty.
    pub(crate) fn new(titles: &[&'static str], is_wanted: &'a dyn Fn(&str) -> bool) -> Self {
        let sections = titles.iter().map(|&title| Section::new(title, is_wanted(title)));
        Self { sections: sections.collect(), latest: ("", 0), is_wanted, heap_usage: None }
    }

    /// Whether the client has asked for a section. Fields of other sections are dropped, so this is only
    /// for values that take work to find.
    pub fn wants(&self, section: &str) -> bool {
        (self.is_wanted)(section)
    }

    /// One reading for all fields, so that they agree with each other.
    pub fn heap_usage(&mut self, server: &Server) -> HeapUsage {
        *self.heap_usage.get_or_insert_with(|| server.heap().usage())
    }

    /// Adds a line to the section with this title, such as `Stats`.
    #[inline]
    pub fn field(&mut self, section: &'static str, name: &str, value: impl InfoValue) {
        if let Some(lines) = self.lines_of(section) {
            append_field(lines, name.as_bytes(), &value);
        }
    }

    /// As [`field`](Self::field), with a name in pieces that need not be UTF-8.
    pub(crate) fn raw_field(
        &mut self,
        section: &'static str,
        name: &[&[u8]],
        value: &dyn InfoValue,
    ) {
        if let Some(lines) = self.lines_of(section) {
            name.iter().for_each(|piece| lines.extend_from_slice(piece));
            append_field(lines, b"", value);
        }
    }

    /// Adds a size in bytes, and the same rounded for people to read.
    pub fn bytes(&mut self, section: &'static str, name: &str, bytes: usize) {
        self.field(section, name, bytes);
        let name = &[name.as_bytes(), b"_human"];
        match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
            0 => self.raw_field(section, name, &format_args!("{bytes}B")),
            scale => {
                let size = bytes as f64 / 1024_f64.powi(scale as i32);
                let unit = ["K", "M", "G", "T"][scale as usize - 1];
                self.raw_field(section, name, &format_args!("{size:.2}{unit}"));
            }
        }
    }

    pub(crate) fn text(&self) -> Vec<u8> {
        let mut pieces: Vec<&[u8]> = Vec::with_capacity(self.sections.len() * 4);
        for Section { title, lines } in &self.sections {
            if let Some(lines) = lines {
                let lead: &[u8] = if pieces.is_empty() { b"# " } else { b"\r\n# " };
                pieces.extend([lead, title.as_bytes(), b"\r\n", lines]);
            }
        }
        pieces.concat()
    }

    fn lines_of(&mut self, title: &'static str) -> Option<&mut Vec<u8>> {
        // Most fields follow one of the same section, and name it with the same constant.
        if !std::ptr::eq(self.latest.0, title) {
            let known = self.sections.iter().position(|section| section.title == title);
            self.latest = (title, known.unwrap_or(self.sections.len()));
            if known.is_none() {
                self.sections.push(Section::new(title, self.wants(title)));
            }
        }
        self.sections[self.latest.1].lines.as_mut()
    }
}

#[inline]
fn append_field(lines: &mut Vec<u8>, name: &[u8], value: &(impl InfoValue + ?Sized)) {
    lines.extend_from_slice(name);
    lines.push(b':');
    value.append_to(lines);
    lines.extend_from_slice(b"\r\n");
}

impl Section {
    fn new(title: &'static str, is_wanted: bool) -> Self {
        Self { title, lines: is_wanted.then(|| Vec::with_capacity(SECTION_CAPACITY)) }
    }
}

/// What a field can show. Most values are integers, for which `Display` takes several times as long.
pub trait InfoValue {
    /// Appends no line break.
    fn append_to(&self, line: &mut Vec<u8>);
}

macro_rules! integer_values {
    ($($type:ty),*) => {$(
        impl InfoValue for $type {
            fn append_to(&self, line: &mut Vec<u8>) {
                line.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
            }
        }
    )*};
}

integer_values!(u8, u16, u32, u64, u128, usize, i32, i64);

impl InfoValue for str {
    fn append_to(&self, line: &mut Vec<u8>) {
        _ = OneLine(line).write_str(self);
    }
}

impl InfoValue for String {
    fn append_to(&self, line: &mut Vec<u8>) {
        self.as_str().append_to(line);
    }
}

impl InfoValue for Cow<'_, str> {
    fn append_to(&self, line: &mut Vec<u8>) {
        (**self).append_to(line);
    }
}

impl InfoValue for fmt::Arguments<'_> {
    fn append_to(&self, line: &mut Vec<u8>) {
        _ = OneLine(line).write_fmt(*self);
    }
}

impl<T: InfoValue + ?Sized> InfoValue for &T {
    fn append_to(&self, line: &mut Vec<u8>) {
        (**self).append_to(line);
    }
}

/// Appends text with a space for each line break.
struct OneLine<'a>(&'a mut Vec<u8>);

impl Write for OneLine<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let start = self.0.len();
        self.0.extend_from_slice(text.as_bytes());
        for at in memchr::memchr2_iter(b'\r', b'\n', text.as_bytes()) {
            self.0[start + at] = b' ';
        }
        Ok(())
    }
}
