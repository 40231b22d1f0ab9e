//! Taking apart replies that a [`Reply`](crate::Reply) has written. Not for bytes from the network.

use crate::parse_integer;
use crate::request::short_number;

/// Takes a line off the front, and gives it without its type and its end.
///
/// # Panics
/// If there is no line.
#[inline]
pub fn take_line<'a>(replies: &mut &'a [u8]) -> &'a [u8] {
    let end = replies.iter().position(|&byte| byte == b'\r').expect("a reply ends its lines");
    let line = &replies[1..end];
    *replies = &replies[end + 2..];
    line
}

/// Takes a whole reply off the front.
///
/// # Panics
/// If there is no reply.
#[inline(always)]
pub fn take_reply<'a>(replies: &mut &'a [u8]) -> &'a [u8] {
    if let Some((len, body)) = short_number(replies, b'$') {
        let (reply, rest) = replies.split_at(replies.len() - body.len() + len + 2);
        *replies = rest;
        return reply;
    }
    let (all, mut left) = (*replies, 1);
    while left > 0 {
        let (kind, line) = (replies[0], take_line(replies));
        left -= 1;
        match (kind, parse_integer(line).and_then(|len| usize::try_from(len).ok())) {
            (b'$' | b'=', Some(len)) => *replies = &replies[len + 2..],
            (b'*' | b'~' | b'>', Some(len)) => left += len,
            (b'%', Some(pairs)) => left += 2 * pairs,
            _ => {}
        }
    }
    &all[..all.len() - replies.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_reply_is_taken_whole() {
        let each = [
            "$2\r\n\r\n\r\n",
            "$-1\r\n",
            ":3\r\n",
            "-no\r\n",
            "_\r\n",
            "%1\r\n+a\r\n~2\r\n,1\r\n*0\r\n",
            "*-1\r\n",
        ];
        let all = each.concat();
        let mut rest = all.as_bytes();
        assert_eq!(each.map(|_| take_reply(&mut rest)), each.map(str::as_bytes));
    }
}
