use std::fmt::{Display, Write};

/// The text of INFO, gathered section by section from whoever knows a value.
#[derive(Default)]
pub struct Info {
    /// Each section's title and lines, in the order first mentioned.
    pub(crate) sections: Vec<(&'static str, String)>,
}

impl Info {
    /// Adds a line to the section with this title, such as `Stats`.
    pub fn field(&mut self, section: &'static str, name: &str, value: impl Display) {
        let value = value.to_string().replace(['\r', '\n'], " ");
        _ = write!(self.section(section), "{name}:{value}\r\n");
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

    pub(crate) fn section(&mut self, title: &'static str) -> &mut String {
        let index =
            self.sections.iter().position(|(known, _)| *known == title).unwrap_or_else(|| {
                self.sections.push((title, String::new()));
                self.sections.len() - 1
            });
        &mut self.sections[index].1
    }
}
