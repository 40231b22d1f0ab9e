//! An expected reply: exact, or with loose matchers at any depth.

use regex_lite::Regex;

use super::scanner::{Parsed, Scanner};
use crate::Reply;

type Pairs = Vec<(Pattern, Pattern)>;

pub(super) enum Pattern {
    /// Any reply that holds no others.
    Scalar(Reply),
    Array(Vec<Pattern>),
    Set(Vec<Pattern>),
    Push(Vec<Pattern>),
    Map(Pairs),
    Attributed(Pairs, Box<Pattern>),
    /// A bare `unordered`: asks the recorder for `unordered[...]`.
    UnorderedBlank,
    Unordered(Vec<Pattern>),
    /// A flat array of names and values, with exactly these pairs in any order.
    UnorderedPairs(Pairs),
    Starts(Vec<Pattern>),
    Fields(Pairs),
    Regex(Regex),
    ErrorPrefix(Vec<u8>),
    Between(i64, i64),
    All(Vec<Pattern>),
    Either(Vec<Pattern>),
    Any,
}

impl Pattern {
    pub(super) fn parse(input: &mut Scanner) -> Parsed<Self> {
        input.skip_whitespace();
        if let Some(bytes) = input.quoted()? {
            return Ok(Self::Scalar(Reply::Bulk(bytes)));
        }
        if input.eat("+") {
            return Ok(Self::Scalar(Reply::Status(text(input)?)));
        }
        Ok(match input.word() {
            "" if input.rest().starts_with('{') => Self::Map(pairs(input)?),
            "" => Self::Array(list(input)?),
            "-" => Self::Scalar(Reply::Error(text(input)?)),
            "nil" => Self::Scalar(Reply::Nil),
            "nil-array" => Self::Scalar(Reply::NilArray),
            "null" => Self::Scalar(Reply::Null),
            "true" => Self::Scalar(Reply::Bool(true)),
            "false" => Self::Scalar(Reply::Bool(false)),
            "double" => Self::Scalar(Reply::Double(argument(input)?)),
            "bignum" => Self::Scalar(Reply::BigNumber(argument(input)?)),
            "verbatim" => Self::Scalar(Reply::Verbatim(argument(input)?)),
            "set" => Self::Set(list(input)?),
            "push" => Self::Push(list(input)?),
            "attributes" => Self::Attributed(pairs(input)?, Box::new(Self::parse(input)?)),
            "unordered" if input.rest().starts_with('[') => Self::Unordered(list(input)?),
            "unordered" if input.rest().starts_with('{') => Self::UnorderedPairs(pairs(input)?),
            "unordered" => Self::UnorderedBlank,
            "starts" => Self::Starts(list(input)?),
            "fields" => Self::Fields(pairs(input)?),
            "error" => Self::ErrorPrefix(argument(input)?),
            "all" => Self::All(list(input)?),
            "either" => Self::Either(list(input)?),
            "any" => Self::Any,
            "regex" => {
                let regex = Regex::new(&latin1(&argument(input)?));
                Self::Regex(regex.map_err(|error| error.to_string())?)
            }
            "between" => {
                input.expect("(")?;
                let low = input.number()?;
                input.expect(",")?;
                let high = input.number()?;
                input.expect(")")?;
                Self::Between(low, high)
            }
            word => {
                let integer = word.parse();
                let integer = integer.map_err(|_| format!("{word:?} starts no step or reply"))?;
                Self::Scalar(Reply::Integer(integer))
            }
        })
    }

    pub(super) fn matches(&self, reply: &Reply) -> bool {
        match (self, reply) {
            (Self::Scalar(expected), _) => expected == reply,
            (Self::Array(expected), Reply::Array(items))
            | (Self::Push(expected), Reply::Push(items)) => {
                expected.len() == items.len() && starts_with(expected, items)
            }
            (Self::Starts(expected), Reply::Array(items)) => starts_with(expected, items),
            (Self::Set(expected), Reply::Set(items))
            | (Self::Unordered(expected), Reply::Array(items)) => {
                expected.len() == items.len()
                    && pair_off(expected.len(), items.len(), |e, i| expected[e].matches(&items[i]))
            }
            (Self::Map(expected), Reply::Map(pairs)) => has_exactly(expected, pairs),
            (Self::Attributed(expected, inner), Reply::Attributed(pairs, reply)) => {
                has_exactly(expected, pairs) && inner.matches(reply)
            }
            (Self::UnorderedPairs(expected), Reply::Array(items)) => {
                paired(items).is_some_and(|pairs| has_exactly(expected, &pairs))
            }
            (Self::Fields(expected), Reply::Array(items)) => {
                paired(items).is_some_and(|pairs| has_at_least(expected, &pairs))
            }
            (Self::Fields(expected), Reply::Map(pairs)) => has_at_least(expected, pairs),
            (Self::Regex(regex), Reply::Bulk(bytes)) => regex.is_match(&latin1(bytes)),
            (Self::Regex(regex), Reply::Verbatim(bytes)) => regex.is_match(&latin1(bytes)),
            (Self::ErrorPrefix(prefix), Reply::Error(text)) => text.starts_with(prefix),
            (Self::Between(low, high), Reply::Integer(value)) => (low..=high).contains(&value),
            (Self::All(patterns), _) => patterns.iter().all(|pattern| pattern.matches(reply)),
            (Self::Either(patterns), _) => patterns.iter().any(|pattern| pattern.matches(reply)),
            (Self::Any, _) => !matches!(reply, Reply::Error(_)),
            _ => false,
        }
    }

    /// Whether the recorder could have written this, and so may overwrite it.
    pub(super) fn is_exact(&self) -> bool {
        let exact = |pairs: &Pairs| pairs.iter().all(|(k, v)| k.is_exact() && v.is_exact());
        match self {
            Self::Scalar(_) => true,
            Self::Array(items) | Self::Set(items) | Self::Push(items) => {
                items.iter().all(Self::is_exact)
            }
            Self::Map(pairs) => exact(pairs),
            Self::Attributed(pairs, inner) => exact(pairs) && inner.is_exact(),
            _ => false,
        }
    }
}

fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn text(input: &mut Scanner) -> Parsed<Vec<u8>> {
    Ok(input.quoted()?.unwrap_or_else(|| input.word().into()))
}

fn argument(input: &mut Scanner) -> Parsed<Vec<u8>> {
    input.expect("(")?;
    let argument = text(input)?;
    input.expect(")")?;
    Ok(argument)
}

fn list(input: &mut Scanner) -> Parsed<Vec<Pattern>> {
    separated(input, "[", "]", Pattern::parse)
}

fn pairs(input: &mut Scanner) -> Parsed<Pairs> {
    separated(input, "{", "}", |input| {
        let key = Pattern::parse(input)?;
        input.expect(":")?;
        Ok((key, Pattern::parse(input)?))
    })
}

fn separated<T>(
    input: &mut Scanner,
    open: &str,
    close: &str,
    item: impl Fn(&mut Scanner) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    input.expect(open)?;
    let mut items = Vec::new();
    loop {
        input.skip_whitespace();
        if input.eat(close) {
            return Ok(items);
        }
        items.push(item(input)?);
        input.skip_whitespace();
        if !input.rest().starts_with(close) {
            input.expect(",")?;
        }
    }
}

fn starts_with(expected: &[Pattern], items: &[Reply]) -> bool {
    expected.len() <= items.len() && expected.iter().zip(items).all(|(e, item)| e.matches(item))
}

fn paired(items: &[Reply]) -> Option<Vec<(Reply, Reply)>> {
    let (pairs, odd) = items.as_chunks::<2>();
    let pairs = pairs.iter().cloned().map(Into::into);
    odd.is_empty().then(|| pairs.collect())
}

fn has_exactly(expected: &Pairs, pairs: &[(Reply, Reply)]) -> bool {
    expected.len() == pairs.len() && has_at_least(expected, pairs)
}

fn has_at_least(expected: &Pairs, pairs: &[(Reply, Reply)]) -> bool {
    pair_off(expected.len(), pairs.len(), |e, i| {
        expected[e].0.matches(&pairs[i].0) && expected[e].1.matches(&pairs[i].1)
    })
}

/// Whether every pattern can have an item of its own. A loose pattern may have taken the only item
/// that a later one fits, so earlier choices are revised: this is bipartite matching.
fn pair_off(patterns: usize, items: usize, fits: impl Fn(usize, usize) -> bool) -> bool {
    fn place(
        pattern: usize,
        fits: &impl Fn(usize, usize) -> bool,
        owners: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        for item in 0..owners.len() {
            if !tried[item] && fits(pattern, item) {
                tried[item] = true;
                if owners[item].is_none_or(|owner| place(owner, fits, owners, tried)) {
                    owners[item] = Some(pattern);
                    return true;
                }
            }
        }
        false
    }
    let mut owners = vec![None; items];
    (0..patterns).all(|pattern| place(pattern, &fits, &mut owners, &mut vec![false; items]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, wire: &str) -> bool {
        let pattern = Pattern::parse(&mut Scanner::new(pattern)).unwrap();
        pattern.matches(&read(wire))
    }

    /// Spaces stand for line ends.
    fn read(wire: &str) -> Reply {
        let wire = wire.replace(' ', "\r\n") + "\r\n";
        Reply::read(&mut wire.as_bytes()).unwrap()
    }

    #[test]
    fn a_printed_reply_matches_itself_and_no_other() {
        let wires = "$-1;*-1;_;*0;~0;>0;%0;$0 ;+;:1;:-1;-1;+1;,1;,1.0;(1;$1 1;=1 1;#t;#f;\
                     *1 :1;~1 :1;>1 :1;*2 :1 :1;%1 :1 :1;|1 :1 :1 :1;$4 \"\\'\0";
        for printed in wires.split(';') {
            for other in wires.split(';') {
                let pattern = read(printed).to_string();
                assert_eq!(matches(&pattern, other), printed == other, "{pattern}");
            }
        }
    }

    #[test]
    fn loose_matchers_accept_and_refuse() {
        for (pattern, accepted, refused) in [
            ("between(-1, 5)", ":5", ":6"),
            (r"regex('^\d+$')", "$2 12", "+12"),
            ("error(\"ERR\")", "-ERRx", "+ERRx"),
            ("unordered[any, 1]", "*2 :1 :2", "*2 :2 :2"),
            ("unordered{1: 2, 3: 4}", "*4 :3 :4 :1 :2", "*4 :1 :4 :3 :2"),
            ("starts[1]", "*2 :1 :2", "*0"),
            ("fields{3: 4}", "*4 :1 :2 :3 :4", "*4 :1 :3 :4 :2"),
            ("all[between(1, 3), between(3, 5)]", ":3", ":2"),
            ("either[1, nil]", "$-1", "_"),
            ("any", "_", "-ERR"),
        ] {
            assert!(matches(pattern, accepted), "{pattern} refuses {accepted}");
            assert!(!matches(pattern, refused), "{pattern} accepts {refused}");
        }
    }
}
