//! ARGREP. NOCASE folds ASCII letters only.

use std::cell::OnceCell;

use memchr::memmem::Finder;
use regex::bytes::Regex;
use slotwise_collections::array::Array;
use slotwise_engine::{Args, Context, Error, Outcome, glob_matches, keyword};
use slotwise_resp::Reply;

use super::index::{Span, parse_index, parse_limit, reply_elements};
use super::posix_regex;

const MAX_PREDICATES: usize = 250;
const MAX_REGEX_LEN: usize = 2048;
/// A shorter value is searched without a [`Finder`], which takes long to make and to start.
const MIN_FINDER_LEN: usize = 16;

pub(super) fn argrep(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (start, end) = (parse_bound(args[2])?, parse_bound(args[3])?);
    let query = Query::parse(&args[4..])?;
    let predicates =
        query.predicates.iter().map(|&(kind, text)| Predicate::new(kind, text, query.ignores_case));
    let predicates = predicates.collect::<Outcome<Vec<_>>>()?;

    let array = ctx.get(args[1])?;
    let last = array.map_or(0, |array: &Array| array.len() - 1);
    let span = Span { start: start.unwrap_or(last), end: end.unwrap_or(last) };
    let mut folded = Vec::new();
    let mut passes = |value: &[u8]| {
        if query.ignores_case {
            value.clone_into(&mut folded);
            folded.make_ascii_lowercase();
        }
        let folded = if query.ignores_case { &folded } else { value };
        let mut results = predicates.iter().map(|predicate| predicate.holds(value, folded));
        if query.needs_all { results.all(|holds| holds) } else { results.any(|holds| holds) }
    };
    let limit = query.limit.unwrap_or(usize::MAX);
    reply_elements(reply, (array, span), |it| it.with_text(&mut passes), limit, query.with_values);
    Ok(())
}

/// `None` stands for the array's last index.
fn parse_bound(arg: &[u8]) -> Outcome<Option<u64>> {
    match arg {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => parse_index(arg).map(Some),
    }
}

#[derive(Default)]
struct Query<'a> {
    predicates: Vec<(Kind, &'a [u8])>,
    needs_all: bool,
    ignores_case: bool,
    with_values: bool,
    limit: Option<usize>,
}

impl<'a> Query<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let mut query = Self::default();
        let mut args = args.iter().copied();
        while let Some(option) = args.next() {
            let mut operand = || args.next().ok_or(Error::SYNTAX);
            match &*keyword(option) {
                b"EXACT" => query.add(Kind::Exact, operand()?)?,
                b"MATCH" => query.add(Kind::Substring, operand()?)?,
                b"GLOB" => query.add(Kind::Glob, operand()?)?,
                b"RE" => query.add(Kind::Regex, operand()?)?,
                b"AND" => query.needs_all = true,
                b"OR" => query.needs_all = false,
                b"NOCASE" => query.ignores_case = true,
                b"WITHVALUES" => query.with_values = true,
                b"LIMIT" => query.limit = Some(parse_limit(operand()?)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        if query.predicates.is_empty() {
            return Err(Error::SYNTAX);
        }
        Ok(query)
    }

    fn add(&mut self, kind: Kind, text: &'a [u8]) -> Outcome {
        if self.predicates.len() == MAX_PREDICATES {
            return Err(format!("ERR too many predicates, maximum is {MAX_PREDICATES}").into());
        }
        if kind == Kind::Regex && text.len() > MAX_REGEX_LEN {
            return Err(format!(
                "ERR regular expression is too long, maximum is {MAX_REGEX_LEN} bytes"
            )
            .into());
        }
        self.predicates.push((kind, text));
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Exact,
    Substring,
    Glob,
    Regex,
}

enum Predicate {
    Exact(Vec<u8>),
    Substring(Vec<u8>, OnceCell<Box<Finder<'static>>>),
    Glob(Vec<u8>),
    Regex(Regex),
}

impl Predicate {
    fn new(kind: Kind, text: &[u8], ignores_case: bool) -> Outcome<Self> {
        let folded = if ignores_case { text.to_ascii_lowercase() } else { text.to_vec() };
        Ok(match kind {
            Kind::Exact => Self::Exact(folded),
            Kind::Substring => Self::Substring(folded, OnceCell::new()),
            Kind::Glob => Self::Glob(folded),
            Kind::Regex => Self::Regex(posix_regex::compile(text, ignores_case)?),
        })
    }

    /// `folded` is `value`, in lower case if case is ignored. A regular expression gets the
    /// original, as parts of it may heed case again.
    fn holds(&self, value: &[u8], folded: &[u8]) -> bool {
        match self {
            Self::Exact(text) => folded == text,
            Self::Substring(text, _) if folded.len() < MIN_FINDER_LEN => {
                let is_text = |part: &[u8]| part.iter().zip(text).all(|(a, b)| a == b);
                text.is_empty() || folded.windows(text.len()).any(is_text)
            }
            Self::Substring(text, finder) => {
                let finder = finder.get_or_init(|| Box::new(Finder::new(text).into_owned()));
                finder.find(folded).is_some()
            }
            Self::Glob(pattern) => glob_matches(pattern, folded),
            Self::Regex(regex) => regex.is_match(value),
        }
    }
}
