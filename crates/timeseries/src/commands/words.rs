//! Finding options. As in Redis, an option is where its name first occurs, in any order and even among
//! the labels, and words that belong to no option are ignored.

use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::parse_integer;

use super::legacy;
use crate::samples::Time;

#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    /// In lower case.
    pub(super) command: &'static str,
    pub(super) all: Args<'a>,
}

/// The arguments of a write, among which its options are looked for. Those include its key.
pub(super) struct WriteWords<'a> {
    words: Words<'a>,
    /// The options and the labels, for a command of an old log.
    parted: Option<(Vec<&'a [u8]>, Option<Args<'a>>)>,
}

impl<'a> WriteWords<'a> {
    /// `fixed` is the number of arguments before the options.
    #[inline]
    pub(super) fn new(ctx: &Context, command: &'static str, all: Args<'a>, fixed: usize) -> Self {
        let parted = legacy::is_loading(ctx).then(|| legacy::part(&all[fixed..]));
        Self { words: Words { command, all }, parted }
    }

    #[inline]
    pub(super) fn options(&self) -> Words<'_> {
        self.parted.as_ref().map_or(self.words, |(all, _)| Words { all, ..self.words })
    }

    pub(super) fn labels(&self) -> Option<Args<'a>> {
        self.parted.as_ref().map_or_else(|| self.words.after("LABELS"), |&(_, labels)| labels)
    }
}

impl<'a> Words<'a> {
    #[inline]
    pub(super) fn position(self, option: &str) -> Option<usize> {
        self.all.iter().position(|word| is(word, option))
    }

    pub(super) fn has(self, option: &str) -> bool {
        self.position(option).is_some()
    }

    /// All words after an option's name.
    #[inline]
    pub(super) fn after(self, option: &str) -> Option<Args<'a>> {
        self.position(option).map(|at| &self.all[at + 1..])
    }

    /// The word after an option's name. Its absence is an error of arity.
    pub(super) fn value(self, option: &str) -> Outcome<Option<&'a [u8]>> {
        self.after(option).map(|rest| rest.first().copied().ok_or_else(|| self.arity())).transpose()
    }

    pub(super) fn integer(self, option: &str) -> Outcome<Option<i64>> {
        let parse = |rest: Args| rest.first().and_then(|word| parse_integer(word));
        self.after(option).map(|rest| parse(rest).ok_or_else(|| unparsable(option))).transpose()
    }

    pub(super) fn arity(self) -> Error {
        Error::wrong_arity(self.command)
    }
}

#[inline]
pub(super) fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

pub(super) fn time(word: &[u8]) -> Option<Time> {
    parse_integer(word).filter(|&time| time >= 0)
}

pub(super) fn refusal(reason: &str) -> Error {
    format!("ERR TSDB: {reason}").into()
}

pub(super) fn unparsable(what: &str) -> Error {
    refusal(&format!("Couldn't parse {what}"))
}
