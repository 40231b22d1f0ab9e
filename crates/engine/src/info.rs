use std::fmt::Display;
use std::io::Write;

/// The text of INFO, gathered section by section from whoever knows a value.
#[derive(Default)]
pub struct Info {
    /// Each section's title and lines, in the order first mentioned.
    pub(crate) sections: Vec<(&'static str, Vec<u8>)>,
}

impl Info {
    /// Adds a line to the section with this title, such as `Stats`.
    pub fn field(&mut self, section: &'static str, name: &str, value: impl Display) {
        self.raw_field(section, name.as_bytes(), value);
    }

    /// As [`field`](Self::field), with a name that need not be UTF-8.
    pub(crate) fn raw_field(&mut self, section: &'static str, name: &[u8], value: impl Display) {
        let value = value.to_string().replace(['\r', '\n'], " ");
        let lines = self.section(section);
        lines.extend(name);
        _ = write!(lines, ":{value}\r\n");
    }

    /// Adds a size in bytes, and the same rounded for people to read.
    pub fn bytes(&mut self, section: &'static str, name: &str, bytes: usize) {
        let scale = bytes.checked_ilog(1024).unwrap_or(0).min(4);
        let rounded = match scale {
            0 => format!("{bytes}B"),
            _ => format!(
                "{:.2}{}",
                bytes as f64 / 1024_f64.powi(scale as i32),
                ["K", "M", "G", "T"][scale as usize - 1]
            ),
        };
        self.field(section, name, bytes);
        self.field(section, &format!("{name}_human"), rounded);
    }

    pub(crate) fn section(&mut self, title: &'static str) -> &mut Vec<u8> {
        let index =
            self.sections.iter().position(|(known, _)| *known == title).unwrap_or_else(|| {
                self.sections.push((title, Vec::new()));
                self.sections.len() - 1
            });
        &mut self.sections[index].1
    }
}
