//! Taking a step's arguments one by one, with Redis's errors.

use crate::error::{Error, Result, quoted};
use crate::number;

const NONE_LEFT: &str = "Expected an argument, but none provided";
const MALFORMED: &str = "Could not convert argument to expected type";
const OUT_OF_BOUNDS: &str = "Value is outside acceptable bounds";

/// Each method's `purpose` is what its error says the argument is for.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(pub(crate) &'a [&'a [u8]]);

impl<'a> Arguments<'a> {
    pub(crate) fn next(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().copied()
    }

    /// Takes the next argument if it is `keyword`.
    pub(crate) fn accept(&mut self, keyword: &str) -> bool {
        self.0.first().is_some_and(|it| it.eq_ignore_ascii_case(keyword.as_bytes()))
            && self.next().is_some()
    }

    pub(crate) fn word(&mut self, purpose: &str) -> Result<&'a [u8]> {
        self.next().ok_or_else(|| bad(purpose, NONE_LEFT))
    }

    pub(crate) fn number(&mut self, purpose: &str) -> Result<f64> {
        number::parse(self.word(purpose)?).ok_or_else(|| bad(purpose, MALFORMED))
    }

    /// An integer of zero or more, which may be written as `3.0`.
    pub(crate) fn count(&mut self, purpose: &str) -> Result<usize> {
        match self.number(purpose)? {
            count if count.fract() != 0.0 => Err(bad(purpose, MALFORMED)),
            ..0.0 => Err(bad(purpose, OUT_OF_BOUNDS)),
            count => Ok(count as usize),
        }
    }

    /// A count, and then so many arguments.
    pub(crate) fn list(&mut self, purpose: &str) -> Result<Self> {
        let count = self.count(purpose)?;
        self.0.split_off(..count).map(Self).ok_or_else(|| bad(purpose, NONE_LEFT))
    }
}

fn bad(purpose: &str, reason: &str) -> Error {
    Error::arguments(format_args!("Bad arguments for {purpose}: {reason}"))
}

/// A property's name without its `@`, which only a JSON path may lack if `is_strict`.
pub(crate) fn property<'a>(word: &'a [u8], is_strict: bool, purpose: &str) -> Result<&'a [u8]> {
    match word {
        [b'@', name @ ..] => Ok(name),
        _ if !is_strict || word.starts_with(b"$") => Ok(word),
        _ => Err(Error::arguments(format_args!(
            "Missing prefix: name requires '@' prefix, JSON path require '$' prefix, got: {} in {purpose}",
            quoted(word)
        ))),
    }
}
