//! How the values of settings are written. Reasons for refusal are worded as CONFIG SET words them.

use std::fmt::Display;

use slotwise_resp::parse_integer;

pub(super) trait Syntax<T> {
    /// Reads `text` into `value`, which some settings only amend.
    fn parse(&self, text: &str, value: &mut T) -> Result<(), String>;

    fn show(&self, value: &T) -> String;

    /// Differs from `show` only where CONFIG GET leaves something out.
    fn show_exactly(&self, value: &T) -> String {
        self.show(value)
    }

    fn read(&self, bytes: &[u8], value: &mut T) -> Result<(), String> {
        self.parse(str::from_utf8(bytes).map_err(|_| "the value is not UTF-8")?, value)
    }

    fn write(&self, value: &T) -> Vec<u8> {
        self.show(value).into()
    }

    fn write_exactly(&self, value: &T) -> Vec<u8> {
        self.show_exactly(value).into()
    }

    /// Whether a directive may have several values, which `parse` gets with spaces between them.
    fn is_list(&self) -> bool {
        false
    }
}

/// An integer between two bounds, both included.
pub(super) struct Integer(pub(super) i64, pub(super) i64);

impl Integer {
    fn check<T: TryFrom<i64>>(&self, number: Option<i64>) -> Result<T, String> {
        let Self(min, max) = self;
        let number = number
            .filter(|number| (min..=max).contains(&number))
            .and_then(|number| number.try_into().ok());
        number.ok_or_else(|| format!("argument must be between {min} and {max} inclusive"))
    }
}

impl<T: TryFrom<i64> + Display> Syntax<T> for Integer {
    fn parse(&self, text: &str, value: &mut T) -> Result<(), String> {
        let number =
            parse_integer(text.as_bytes()).ok_or("argument couldn't be parsed into an integer")?;
        *value = self.check(Some(number))?;
        Ok(())
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

/// A number of bytes between two bounds, with an optional unit such as `kb`.
pub(super) struct Bytes(pub(super) i64, pub(super) i64);

pub(super) fn parse_bytes(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match &*unit.to_ascii_lowercase() {
        "" | "b" => 1,
        "k" => 1_000,
        "kb" => 1 << 10,
        "m" => 1_000_000,
        "mb" => 1 << 20,
        "g" => 1_000_000_000,
        "gb" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

impl Syntax<usize> for Bytes {
    fn parse(&self, text: &str, value: &mut usize) -> Result<(), String> {
        let bytes = parse_bytes(text).ok_or("argument must be a memory value")?;
        *value = Integer(self.0, self.1).check(bytes.try_into().ok())?;
        Ok(())
    }

    fn show(&self, value: &usize) -> String {
        value.to_string()
    }
}

/// One of a few words, in any letter case.
pub(super) struct Choice<T: 'static>(pub(super) &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax<T> for Choice<T> {
    fn parse(&self, text: &str, value: &mut T) -> Result<(), String> {
        let (_, chosen) =
            self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).ok_or_else(|| {
                let words: Vec<_> = self.0.iter().map(|(word, _)| *word).collect();
                format!("argument(s) must be one of the following: {}", words.join(", "))
            })?;
        *value = *chosen;
        Ok(())
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, choice)| choice == value).map_or("", |(word, _)| word).to_owned()
    }
}

pub(super) struct YesNo;

impl Syntax<bool> for YesNo {
    fn parse(&self, text: &str, value: &mut bool) -> Result<(), String> {
        Choice(&[("yes", true), ("no", false)])
            .parse(text, value)
            .map_err(|_| "argument must be 'yes' or 'no'".into())
    }

    fn show(&self, value: &bool) -> String {
        if *value { "yes" } else { "no" }.into()
    }
}

pub(super) struct Text;

impl Syntax<String> for Text {
    fn parse(&self, text: &str, value: &mut String) -> Result<(), String> {
        text.clone_into(value);
        Ok(())
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }
}

/// Any bytes, UTF-8 or not.
pub(super) struct Password;

impl Syntax<Vec<u8>> for Password {
    fn parse(&self, text: &str, value: &mut Vec<u8>) -> Result<(), String> {
        self.read(text.as_bytes(), value)
    }

    fn show(&self, value: &Vec<u8>) -> String {
        String::from_utf8_lossy(value).into()
    }

    fn read(&self, bytes: &[u8], value: &mut Vec<u8>) -> Result<(), String> {
        bytes.clone_into(value);
        Ok(())
    }

    fn write(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }

    fn write_exactly(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }
}

/// Text that a directive gives as several values.
pub(super) struct Words;

impl Syntax<String> for Words {
    fn parse(&self, text: &str, value: &mut String) -> Result<(), String> {
        Text.parse(text, value)
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// A file's mode, in octal.
pub(super) struct Permissions;

impl Syntax<u32> for Permissions {
    fn parse(&self, text: &str, value: &mut u32) -> Result<(), String> {
        let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
        *value = mode.ok_or("argument must be an octal number between 0 and 777")?;
        Ok(())
    }

    fn show(&self, value: &u32) -> String {
        format!("{value:o}")
    }
}

/// A Redis setting of which just one value is supported, and the feature that others would need.
pub(super) struct Only(pub(super) &'static str, pub(super) &'static str);

impl Syntax<()> for Only {
    fn parse(&self, text: &str, (): &mut ()) -> Result<(), String> {
        let Self(supported, feature) = self;
        if text.eq_ignore_ascii_case(supported) {
            return Ok(());
        }
        Err(format!("{feature} is not supported, so the only value is \"{supported}\""))
    }

    fn show(&self, (): &()) -> String {
        self.0.to_owned()
    }
}
