//! Reading options one after another, with the error texts of Redis's search module.

use std::ops::RangeInclusive;

use slotwise_engine::args::rounded_float;
use slotwise_engine::{Args, Error, Outcome};
use slotwise_resp::parse_integer;

const MISSING: &str = "Expected an argument, but none provided";
const MALFORMED: &str = "Could not convert argument to expected type";
const OUT_OF_RANGE: &str = "Value is outside acceptable bounds";

/// A position among some arguments. The methods that can fail take the name of the option that is being read.
#[derive(Clone)]
pub(crate) struct Arguments<'a> {
    all: Args<'a>,
    position: usize,
}

/// An error about a command's options.
pub(crate) fn invalid(text: impl AsRef<[u8]>) -> Error {
    Error::join(&[b"SEARCH_PARSE_ARGS ", text.as_ref()])
}

fn bad(option: &str, reason: &str) -> Error {
    invalid(format!("Bad arguments for {option}: {reason}"))
}

impl<'a> Arguments<'a> {
    pub(crate) fn new(all: Args<'a>) -> Self {
        Self { all, position: 0 }
    }

    pub(crate) fn rest(&self) -> Args<'a> {
        &self.all[self.position..]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rest().is_empty()
    }

    pub(crate) fn peek(&self) -> Option<&'a [u8]> {
        self.rest().first().copied()
    }

    /// Takes the next argument if it is this word, in any letter case.
    pub(crate) fn accept(&mut self, word: &str) -> bool {
        let is_next = self.peek().is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()));
        self.position += usize::from(is_next);
        is_next
    }

    pub(crate) fn value(&mut self, option: &str) -> Outcome<&'a [u8]> {
        self.next().ok_or_else(|| bad(option, MISSING))
    }

    pub(crate) fn float(&mut self, option: &str) -> Outcome<f64> {
        rounded_float(self.value(option)?).ok_or_else(|| bad(option, MALFORMED))
    }

    /// An integer, which may be written as a float such as `3.0`.
    pub(crate) fn integer(&mut self, option: &str, range: RangeInclusive<i64>) -> Outcome<i64> {
        let text = self.value(option)?;
        let whole = || Some(rounded_float(text).filter(|value| value.fract() == 0.0)? as i64);
        let value = parse_integer(text).or_else(whole).ok_or_else(|| bad(option, MALFORMED))?;
        range.contains(&value).then_some(value).ok_or_else(|| bad(option, OUT_OF_RANGE))
    }

    /// An integer of zero or more.
    pub(crate) fn count(&mut self, option: &str) -> Outcome<usize> {
        self.integer(option, 0..=i64::MAX).map(|count| count as usize)
    }

    /// A count, and then so many arguments.
    pub(crate) fn list(&mut self, option: &str) -> Outcome<Args<'a>> {
        let count = self.count(option)?;
        let list = self.rest().get(..count).ok_or_else(|| bad(option, MISSING))?;
        self.position += count;
        Ok(list)
    }

    /// The error for a next argument that is no option of `owner`, such as `<main>`.
    pub(crate) fn unknown(&self, owner: &str) -> Error {
        let place = format!("` at position {} for {owner}", self.position);
        let lead = b"SEARCH_ARG_UNRECOGNIZED Unknown argument `";
        Error::join(&[lead, self.peek().unwrap_or_default(), place.as_bytes()])
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.peek().inspect(|_| self.position += 1)
    }
}
