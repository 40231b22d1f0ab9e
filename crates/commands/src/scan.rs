//! What SCAN, HSCAN, SSCAN and ZSCAN share.

use slotwise_engine::args::{self, Args, keyword};
use slotwise_engine::{Error, Outcome, glob_matches};
use slotwise_resp::Reply;

/// What is being scanned, which decides the options allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scanned {
    Keys,
    Hash,
    Members,
}

pub(crate) struct ScanOptions<'a> {
    pub(crate) count: usize,
    pattern: Option<&'a [u8]>,
    pub(crate) type_name: Option<&'a [u8]>,
    pub(crate) no_values: bool,
}

pub(crate) fn parse_cursor(arg: &[u8]) -> Outcome<u64> {
    args::unsigned(arg).ok_or(Error::new("ERR invalid cursor"))
}

impl<'a> ScanOptions<'a> {
    /// Reads the arguments that follow the cursor.
    pub(crate) fn parse(mut rest: Args<'a>, scanned: Scanned) -> Outcome<Self> {
        let mut options = Self { count: 10, pattern: None, type_name: None, no_values: false };
        while let [name, tail @ ..] = rest {
            rest = match (&*keyword(name), tail) {
                (b"COUNT", [count, tail @ ..]) => {
                    options.count = args::integer(count)?
                        .try_into()
                        .ok()
                        .filter(|&n| n > 0)
                        .ok_or(Error::SYNTAX)?;
                    tail
                }
                (b"MATCH", [pattern, tail @ ..]) => {
                    options.pattern = Some(*pattern).filter(|&pattern| pattern != b"*");
                    tail
                }
                (b"TYPE", [name, tail @ ..]) if scanned == Scanned::Keys => {
                    options.type_name = Some(name);
                    tail
                }
                (b"NOVALUES", _) if scanned == Scanned::Hash => {
                    options.no_values = true;
                    tail
                }
                (b"NOVALUES", _) => {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(Error::SYNTAX),
            };
        }
        Ok(options)
    }

    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob_matches(pattern, name))
    }

    /// How many more items a page should visit.
    pub(crate) fn left_after(&self, visited: usize) -> usize {
        self.count.saturating_sub(visited)
    }

    /// Takes the steps of one page, and returns the cursor to go on from. `step` returns the next
    /// cursor, or zero at the end, and how many items it has visited in all.
    pub(crate) fn walk(&self, mut cursor: u64, mut step: impl FnMut(u64) -> (u64, usize)) -> u64 {
        for _ in 0..self.count.saturating_mul(10) {
            let visited;
            (cursor, visited) = step(cursor);
            if cursor == 0 || visited >= self.count {
                break;
            }
        }
        cursor
    }

    /// Writes one page. `step` visits a few items from a cursor on, reporting each to the
    /// [`Page`], and returns the next cursor, or zero at the end.
    pub(crate) fn reply(
        &self,
        cursor: u64,
        reply: &mut Reply,
        mut step: impl FnMut(u64, &mut Page) -> u64,
    ) {
        let mark = reply.mark();
        let mut page = Page { reply, visited: 0, written: 0 };
        let cursor = self.walk(cursor, |cursor| (step(cursor, &mut page), page.visited));
        let written = page.written;
        reply.insert(mark, |reply| {
            reply.array(2);
            reply.bulk_integer(cursor);
            reply.array(written);
        });
    }
}

pub(crate) struct Page<'a> {
    reply: &'a mut Reply,
    pub(crate) visited: usize,
    written: usize,
}

impl Page<'_> {
    /// Counts one item toward COUNT, and writes its strings if it is `wanted`.
    pub(crate) fn visit(&mut self, wanted: bool, strings: &[&[u8]]) {
        self.visited += 1;
        if wanted {
            strings.iter().for_each(|string| self.reply.bulk(string));
            self.written += strings.len();
        }
    }
}
