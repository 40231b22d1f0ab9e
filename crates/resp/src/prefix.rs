//! A short cut for pipelines that repeat one command.

use crate::request::{MAX_SHORT_LEN, short_arguments, short_number};

/// Where the command's name starts, after two lines such as `*2` and `$3`.
const NAME_START: usize = 8;

/// How a request begins: its number of arguments, and the command's name. One comparison recognizes
/// another request that begins alike.
#[derive(Clone, Copy)]
pub struct RequestPrefix {
    bytes: u128,
    /// Covers the bytes up to the end of the name.
    mask: u128,
    name_len: usize,
    count: usize,
}

impl RequestPrefix {
    /// The prefix of the request at the front of `input`, if it has at most nine arguments and a
    /// name of at most eight bytes.
    #[inline]
    pub fn of(input: &[u8], max_bulk_len: usize) -> Option<Self> {
        let bytes = input.first_chunk().filter(|_| max_bulk_len >= MAX_SHORT_LEN)?;
        let (count @ 1..=9, rest) = short_number(bytes, b'*')? else {
            return None;
        };
        let (name_len @ 0..=8, _) = short_number(rest, b'$')? else {
            return None;
        };
        let mask = u128::MAX >> (8 * (bytes.len() - NAME_START - name_len));
        Some(Self { bytes: u128::from_le_bytes(*bytes) & mask, mask, name_len, count })
    }

    /// If the request at the front of `input` begins alike, is whole and has only short arguments,
    /// parses it as a [`Parser`](crate::Parser) would, and gives its length.
    #[inline(always)]
    pub fn parse<'a>(&self, input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Option<usize> {
        if u128::from_le_bytes(*input.first_chunk()?) & self.mask != self.bytes {
            return None;
        }
        let rest = input.get(NAME_START + self.name_len + 2..)?;
        args.clear();
        args.push(&input[NAME_START..][..self.name_len]);
        Some(input.len() - short_arguments(rest, self.count - 1, args)?.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Parser, Reply, Request};

    fn request(rng: &mut fastrand::Rng) -> Vec<u8> {
        let name = ["", "GET", "get", "GETDEL", "HSTRLEN", "HEXISTS!", "SISMEMBER"][rng.usize(..7)];
        let others =
            (0..[0, 1, 1, 8, 9][rng.usize(..5)]).map(|_| [0, 9, 10, 99, 100][rng.usize(..5)]);
        let args: Vec<_> =
            [name.into()].into_iter().chain(others.map(|len| vec![b'k'; len])).collect();
        let mut request = Reply::default();
        request.bulks(args);
        request.into_bytes()
    }

    #[test]
    fn what_it_accepts_is_what_the_parser_gives_and_has_the_same_name_and_count() {
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let [first, mut second] = [(); 2].map(|()| request(&mut rng));
            let at = rng.usize(..second.len());
            match rng.u8(..4) {
                0 => second.truncate(at),
                1 => second[at] = b"*$019\r\nk"[rng.usize(..8)],
                _ => {}
            }
            let (mut model, mut args, mut expected) = (Vec::new(), Vec::new(), Vec::new());
            Parser::default().parse(&first, 512, &mut model).unwrap();
            if let Some(len) =
                RequestPrefix::of(&first, 512).and_then(|it| it.parse(&second, &mut args))
            {
                let parsed = Parser::default().parse(&second, 512, &mut expected);
                assert_eq!(parsed, Ok(Some(Request { len, inline: None })));
                assert_eq!((args[0], args.len()), (model[0], model.len()));
                assert_eq!(args, expected);
                accepted += 1;
            }
        }
        assert!(accepted > 100, "{accepted}");
    }

    #[test]
    fn a_limit_that_short_arguments_could_break_is_left_to_the_parser() {
        assert!(RequestPrefix::of(b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", MAX_SHORT_LEN - 1).is_none());
    }
}
