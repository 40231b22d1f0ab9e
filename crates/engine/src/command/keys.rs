//! Where a command's keys are among its arguments.

use std::ops::Range;

use slotwise_resp::parse_integer;

use crate::{Args, KeyFlags};

/// One group of keys, described as COMMAND INFO describes it.
#[derive(Clone, Copy)]
pub struct KeySpec {
    pub(crate) flags: KeyFlags,
    pub(crate) begin: Begin,
    pub(crate) find: Find,
}

#[derive(Clone, Copy)]
pub(crate) enum Begin {
    Index(usize),
    /// After the first `keyword` at or behind `from`. A negative `from` counts from the end, and
    /// only describes what a key finder does.
    Keyword {
        keyword: &'static str,
        from: isize,
    },
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) enum Find {
    /// `last` counts from the first key or, if negative, from the end. A `limit` of two means
    /// that only the first half of the remaining arguments are keys.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// A count, and then that many keys.
    Counted {
        step: usize,
    },
    Unknown,
}

impl KeySpec {
    /// One key.
    pub const fn at(index: usize, flags: KeyFlags) -> Self {
        Self::range(index, 0, 1, flags)
    }

    /// Keys from `index` on; `last` counts from there or, if negative, from the end.
    pub const fn range(index: usize, last: isize, step: usize, flags: KeyFlags) -> Self {
        Self { flags, begin: Begin::Index(index), find: Find::Range { last, step, limit: 0 } }
    }

    /// A count at `index`, and then that many keys.
    pub const fn counted(index: usize, step: usize, flags: KeyFlags) -> Self {
        Self { flags, begin: Begin::Index(index), find: Find::Counted { step } }
    }

    /// One key after `keyword`, which is searched for from `from` on.
    pub const fn after(keyword: &'static str, from: isize, flags: KeyFlags) -> Self {
        Self { begin: Begin::Keyword { keyword, from }, ..Self::at(0, flags) }
    }

    /// All that follows `keyword`.
    pub const fn rest_after(keyword: &'static str, from: isize, flags: KeyFlags) -> Self {
        Self { begin: Begin::Keyword { keyword, from }, ..Self::range(0, -1, 1, flags) }
    }

    /// The first half of what follows `keyword`.
    pub const fn half_after(keyword: &'static str, from: isize, flags: KeyFlags) -> Self {
        Self {
            find: Find::Range { last: -1, step: 1, limit: 2 },
            ..Self::after(keyword, from, flags)
        }
    }

    /// Keys that only the command's own finder can locate.
    pub const fn unknown(flags: KeyFlags) -> Self {
        Self { flags, begin: Begin::Unknown, find: Find::Unknown }
    }

    /// The keys' indexes, or `None` if the arguments claim keys that are not there, or count none.
    pub(crate) fn positions(&self, args: Args) -> Option<impl Iterator<Item = usize> + use<>> {
        let none = Some((0..0).step_by(1));
        let first = match self.begin {
            Begin::Index(index) => index,
            Begin::Keyword { keyword, from } => {
                match (usize::try_from(from).ok()?..args.len() - 1)
                    .find(|&at| args[at].eq_ignore_ascii_case(keyword.as_bytes()))
                {
                    Some(at) => at + 1,
                    None => return none,
                }
            }
            Begin::Unknown => return none,
        };
        let (first, end, step) = match self.find {
            Find::Range { last: last @ 0.., step, .. } => {
                (first, first + last.unsigned_abs() + 1, step)
            }
            Find::Range { last, step, limit } => {
                let end = first + args.len().checked_sub(first)? / limit.max(1);
                (first, end.checked_add_signed(last + 1)?, step)
            }
            Find::Counted { step } => {
                let count = usize::try_from(parse_integer(args.get(first)?)?).ok();
                let count = count.filter(|&count| count > 0)?;
                (first + 1, count.checked_mul(step)?.checked_add(first + 1)?, step)
            }
            Find::Unknown => return none,
        };
        (end <= args.len()).then(|| (first..end).step_by(step))
    }
}

/// The usual forms of a command's specs, which spare it the general search.
#[derive(Clone, Copy)]
pub(super) enum KeyLayout {
    /// One key, at this index.
    Single(usize),
    /// A count at this index, and then that many keys.
    Counted(usize),
    /// Every argument from this index on.
    Rest(usize),
    Other,
}

impl KeyLayout {
    pub(super) const fn of(specs: &[KeySpec]) -> Self {
        let &[KeySpec { begin: Begin::Index(index), find, flags }] = specs else {
            return Self::Other;
        };
        match find {
            _ if flags.contains(KeyFlags::NOT_KEY) => Self::Other,
            Find::Range { last: 0, .. } => Self::Single(index),
            Find::Range { last: -1, step: 1, limit: 0 } => Self::Rest(index),
            Find::Counted { step: 1 } => Self::Counted(index),
            _ => Self::Other,
        }
    }
}

/// The indexes of the keys that the argument at `index` counts, or none unless all are there.
#[inline]
pub(super) fn counted(args: Args, index: usize) -> Range<usize> {
    let count = args.get(index).and_then(|count| usize::try_from(parse_integer(count)?).ok());
    let count = count.filter(|&count| count < args.len() - index);
    index + 1..index + 1 + count.unwrap_or(0)
}

/// Key specs in the form that came before them, which older clients still route by.
#[derive(Default)]
pub(crate) struct KeyRange {
    pub(crate) first: usize,
    /// From the end if negative.
    pub(crate) last: isize,
    pub(crate) step: usize,
    /// There may be keys outside of the range.
    pub(crate) movable: bool,
}

impl KeyRange {
    /// The first spec with fixed positions, extended by those that continue it without a gap.
    pub(crate) fn covering(specs: &[KeySpec]) -> Self {
        let mut range = Self::default();
        for spec in specs {
            range.movable |= spec.flags.contains(KeyFlags::INCOMPLETE);
            let (Begin::Index(first), Find::Range { last, step, .. }) = (spec.begin, spec.find)
            else {
                range.movable = true;
                continue;
            };
            let continues = (range.step, step) == (1, 1) && range.last + 1 == first as isize;
            if range.first == 0 {
                (range.first, range.step) = (first, step);
            } else if !continues {
                range.movable = true;
                continue;
            }
            range.last = if last < 0 { last } else { first as isize + last };
        }
        range
    }
}
