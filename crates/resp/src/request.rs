//! The request parser. It borrows arguments from the read buffer and reserves nothing for a length
//! that is only claimed.

use crate::{parse_integer, split_words};

/// The longest inline command, and the longest line that may announce a length.
const MAX_LINE_LEN: usize = 64 * 1024;
const MAX_ARGUMENTS: i64 = i32::MAX as i64;
pub(crate) const MAX_SHORT_LEN: usize = 99;
/// The limits for a client that has not logged in.
const MAX_UNAUTHENTICATED_ARGUMENTS: i64 = 10;
const MAX_UNAUTHENTICATED_LEN: usize = 16 * 1024;

/// One complete request at the front of the input. It may have no arguments, and is then ignored.
#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    /// How many bytes the request takes up.
    pub len: usize,
    /// An inline command's words, which unquoting keeps from being borrowed.
    pub inline: Option<Vec<Vec<u8>>>,
}

/// Input after which the connection cannot go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProtocolError {
    InlineTooLong,
    UnbalancedQuotes,
    CountTooLong,
    InvalidCount,
    LengthTooLong,
    InvalidLength,
    UnauthenticatedCount,
    UnauthenticatedLength,
    ExpectedBulk(u8),
}

impl ProtocolError {
    /// The text of the error reply, which may quote a byte that is not UTF-8.
    pub fn text(self) -> Vec<u8> {
        const LEAD: &[u8] = b"ERR Protocol error: ";
        let reason = match self {
            Self::InlineTooLong => "too big inline request",
            Self::UnbalancedQuotes => "unbalanced quotes in request",
            Self::CountTooLong => "too big mbulk count string",
            Self::InvalidCount => "invalid multibulk length",
            Self::LengthTooLong => "too big bulk count string",
            Self::InvalidLength => "invalid bulk length",
            Self::UnauthenticatedCount => "unauthenticated multibulk length",
            Self::UnauthenticatedLength => "unauthenticated bulk length",
            Self::ExpectedBulk(byte) => {
                return [LEAD, b"expected '$', got '", &[byte, b'\'']].concat();
            }
        };
        [LEAD, reason.as_bytes()].concat()
    }
}

/// The parser remembers how much of an incomplete request it has checked, so that a request which
/// arrives in many pieces is read twice in all, not once per piece.
#[derive(Clone, Default)]
pub struct Parser {
    partial: Option<Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    offset: usize,
    remaining: usize,
    /// Where the argument at `offset` says that it ends, once its length has arrived.
    awaited_end: usize,
}

impl Parser {
    /// Parses the request at the front of `input` into `args`. After `None`, call again with the
    /// same input and more behind it.
    #[inline(always)]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        max_bulk_len: usize,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Option<Request>, ProtocolError> {
        args.clear();
        if self.partial.is_none()
            && max_bulk_len >= MAX_SHORT_LEN
            && let Some(len) = parse_short(input, args)
        {
            return Ok(Some(Request { len, inline: None }));
        }
        self.parse_any(input, max_bulk_len, args)
    }

    #[inline(never)]
    fn parse_any<'a>(
        &mut self,
        input: &'a [u8],
        max_bulk_len: usize,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Option<Request>, ProtocolError> {
        args.clear();
        if let Some(progress) = &mut self.partial {
            if !progress.advance(input, max_bulk_len, |_| {})? {
                return Ok(None);
            }
            self.partial = None;
        }
        match input.first() {
            None => return Ok(None),
            Some(b'*') => {}
            Some(_) => return parse_inline(input),
        }
        let Some((count, offset)) = read_number(input, ProtocolError::CountTooLong)? else {
            return Ok(None);
        };
        let count =
            count.filter(|&count| count <= MAX_ARGUMENTS).ok_or(ProtocolError::InvalidCount)?;
        let mut progress = Progress { offset, remaining: count.max(0) as usize, awaited_end: 0 };
        if progress.advance(input, max_bulk_len, |arg| args.push(arg))? {
            return Ok(Some(Request { len: progress.offset, inline: None }));
        }
        self.partial = Some(progress);
        Ok(None)
    }

    /// How long the incomplete request has claimed to be, at least.
    pub fn claimed_len(&self) -> usize {
        self.partial.map_or(0, |progress| progress.awaited_end)
    }

    /// Refuses the request at the front of `input` as soon as it announces more than logging in
    /// takes. The request's other faults are left for [`parse`](Self::parse) to find.
    #[cold]
    pub fn check_unauthenticated(input: &[u8], max_bulk_len: usize) -> Result<(), ProtocolError> {
        let header = read_number(input, ProtocolError::CountTooLong);
        let ([b'*', ..], Ok(Some((Some(count @ 0..=MAX_ARGUMENTS), offset)))) = (input, header)
        else {
            return Ok(());
        };
        if count > MAX_UNAUTHENTICATED_ARGUMENTS {
            return Err(ProtocolError::UnauthenticatedCount);
        }
        let remaining = count as usize;
        let mut progress = Progress { offset, remaining, awaited_end: 0 };
        let is_stopped = progress.advance(input, MAX_UNAUTHENTICATED_LEN, |_| {}).is_err();
        progress.remaining = 1;
        if is_stopped && progress.advance(input, max_bulk_len, |_| {}).is_ok() {
            return Err(ProtocolError::UnauthenticatedLength);
        }
        Ok(())
    }
}

impl Progress {
    /// Moves past the arguments that have arrived whole, and says whether that was all of them.
    #[inline(always)]
    fn advance<'a>(
        &mut self,
        input: &'a [u8],
        max_bulk_len: usize,
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<bool, ProtocolError> {
        while self.remaining > 0 {
            let rest = &input[self.offset..];
            let Some((len, start)) = read_number(rest, ProtocolError::LengthTooLong)? else {
                return Ok(false);
            };
            if rest[0] != b'$' {
                return Err(ProtocolError::ExpectedBulk(rest[0]));
            }
            let len =
                len.and_then(|len| usize::try_from(len).ok()).filter(|&len| len <= max_bulk_len);
            let end = start + len.ok_or(ProtocolError::InvalidLength)?;
            // Like Redis, skip the two bytes that end an argument without looking at them.
            if rest.len() < end + 2 {
                self.awaited_end = self.offset + end + 2;
                return Ok(false);
            }
            found(&rest[start..end]);
            self.offset += end + 2;
            self.remaining -= 1;
        }
        Ok(true)
    }
}

/// The length of a request that has arrived whole, and in which no number has over two digits.
#[inline(always)]
fn parse_short<'a>(input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Option<usize> {
    let (count, rest) = short_number(input, b'*')?;
    Some(input.len() - short_arguments(rest, count, args)?.len())
}

/// Takes `count` arguments of under 100 bytes, and gives what follows them.
#[inline(always)]
pub(crate) fn short_arguments<'a>(
    mut rest: &'a [u8],
    count: usize,
    args: &mut Vec<&'a [u8]>,
) -> Option<&'a [u8]> {
    for _ in 0..count {
        let (len, body) = short_number(rest, b'$')?;
        rest = body.get(len + 2..)?;
        args.push(&body[..len]);
    }
    Some(rest)
}

/// Reads a line such as `$12`, if it has at most two digits: its number, and what follows it.
#[inline(always)]
pub(crate) fn short_number(line: &[u8], marker: u8) -> Option<(usize, &[u8])> {
    let value = |digit: u8| usize::from(digit - b'0');
    match *line {
        [first, ones @ b'0'..=b'9', b'\r', _, ref rest @ ..] if first == marker => {
            Some((value(ones), rest))
        }
        [first, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ref rest @ ..]
            if first == marker =>
        {
            Some((value(tens) * 10 + value(ones), rest))
        }
        _ => None,
    }
}

/// Reads a line such as `$12`: its number if that is valid, and the line's length.
#[inline(always)]
fn read_number(
    line: &[u8],
    too_long: ProtocolError,
) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
    match line
        .first()
        .filter(|marker| b"$*".contains(marker))
        .and_then(|&marker| short_number(line, marker))
    {
        Some((number, rest)) => Ok(Some((Some(number as i64), line.len() - rest.len()))),
        None => read_long_number(line, too_long),
    }
}

fn read_long_number(
    line: &[u8],
    too_long: ProtocolError,
) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
    let end = find_in_line(b'\r', line, too_long)?.filter(|end| end + 2 <= line.len());
    Ok(end.map(|end| (line.get(1..end).and_then(parse_integer), end + 2)))
}

fn parse_inline(input: &[u8]) -> Result<Option<Request>, ProtocolError> {
    let Some(end) = find_in_line(b'\n', input, ProtocolError::InlineTooLong)? else {
        return Ok(None);
    };
    let words = split_words(&input[..end]).ok_or(ProtocolError::UnbalancedQuotes)?;
    Ok(Some(Request { len: end + 1, inline: Some(words) }))
}

fn find_in_line(
    byte: u8,
    input: &[u8],
    too_long: ProtocolError,
) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr(byte, &input[..input.len().min(MAX_LINE_LEN + 1)]) {
        None if input.len() > MAX_LINE_LEN => Err(too_long),
        found => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Parsed = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

    /// Parses `input` as it would arrive if cut at `cuts`.
    fn parse_in_pieces(input: &[u8], cuts: impl IntoIterator<Item = usize>) -> Parsed {
        let (mut parser, mut requests, mut consumed) = (Parser::default(), Vec::new(), 0);
        for arrived in cuts.into_iter().chain([input.len()]) {
            loop {
                let mut args = Vec::new();
                match parser.parse(&input[consumed..arrived], 1000, &mut args) {
                    Ok(None) => break,
                    Ok(Some(request)) => {
                        consumed += request.len;
                        requests.push(
                            request
                                .inline
                                .unwrap_or_else(|| args.iter().map(|arg| arg.to_vec()).collect()),
                        );
                    }
                    Err(error) => return (requests, Some(error)),
                }
            }
        }
        (requests, None)
    }

    #[test]
    fn every_way_of_splitting_gives_the_same_requests() {
        let input = b"*2\r\n$1\r\n\n\r\n$0\r\n\r\na\n";
        let expected = (vec![vec![b"\n".to_vec(), vec![]], vec![b"a".to_vec()]], None);
        for mask in 0..1_u32 << (input.len() - 1) {
            assert_eq!(
                parse_in_pieces(input, (1..input.len()).filter(|cut| mask >> (cut - 1) & 1 == 1)),
                expected
            );
        }
    }

    #[test]
    fn random_requests_survive_splitting_and_damage_is_judged_alike() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut reply = crate::Reply::default();
            let mut requests = Vec::new();
            for _ in 0..3 {
                let word = |rng: &mut fastrand::Rng| {
                    let len = [0, 1, 9, 10, 100][rng.usize(..5)];
                    (0..len).map(|_| b"*$\r\n01-a"[rng.usize(..8)]).collect()
                };
                let args: Vec<Vec<u8>> = (0..rng.usize(..4)).map(|_| word(&mut rng)).collect();
                reply.bulks(&args);
                requests.push(args);
            }
            let mut input = reply.into_bytes();
            assert_eq!(parse_in_pieces(&input, []), (requests, None));
            for damage in 0..2 {
                let whole = parse_in_pieces(&input, []);
                assert_eq!(parse_in_pieces(&input, 0..input.len()), whole);
                for cut in 0..input.len() {
                    assert_eq!(
                        parse_in_pieces(&input, [cut]),
                        whole,
                        "after {damage} damaged bytes"
                    );
                }
                let at = rng.usize(..input.len());
                input[at] = b"*$\r\n09-\""[rng.usize(..8)];
            }
        }
    }

    #[test]
    fn malformed_and_oversized_requests_are_named() {
        let digits = "1".repeat(MAX_LINE_LEN + 1);
        for (input, error) in [
            ("*x\r\n", ProtocolError::InvalidCount),
            ("*01\r\n", ProtocolError::InvalidCount),
            ("*2147483648\r\n", ProtocolError::InvalidCount),
            ("*1\r\n+a\r\n", ProtocolError::ExpectedBulk(b'+')),
            ("*1\r\n\r\n", ProtocolError::ExpectedBulk(b'\r')),
            ("*1\r\n$-1\r\n", ProtocolError::InvalidLength),
            ("*1\r\n$1001\r\n", ProtocolError::InvalidLength),
            ("echo \"a\r\n", ProtocolError::UnbalancedQuotes),
            (&digits, ProtocolError::InlineTooLong),
            (&format!("*{digits}"), ProtocolError::CountTooLong),
            (&format!("*1\r\n${digits}"), ProtocolError::LengthTooLong),
        ] {
            assert_eq!(parse_in_pieces(input.as_bytes(), []).1, Some(error));
        }
    }

    #[test]
    fn a_claimed_count_reserves_nothing() {
        let mut args = Vec::new();
        assert_eq!(Parser::default().parse(b"*2147483647\r\n", 1000, &mut args), Ok(None));
        assert_eq!(args.capacity(), 0);
    }
}
