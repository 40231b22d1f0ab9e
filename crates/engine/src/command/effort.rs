//! How much work a call may be, as far as that shows before it runs.
//!
//! Effort is counted in *steps*. A step is about the work of reading one element of a collection.
//! A wrong estimate costs time, and never changes a result.

use slotwise_resp::parse_integer;

use crate::{Args, Context, Flags};

/// The steps of a call, beyond one for each argument.
#[derive(Clone, Copy)]
pub enum Effort {
    /// None. This is the default for commands that are `FAST` or `BRIEF`, or that touch no data.
    Brief,
    /// The [weights](crate::keyspace::Value::weight) of the keys' values or, for a gather, the number of
    /// keys. This is the default for all other commands.
    Whole,
    /// As `Whole`, but no more than the arguments ask for, if they set a bound.
    AtMost(fn(Args) -> Option<usize>),
    /// As `Whole`, for a command that passes over whole blocks of elements.
    Blocks,
    /// The weight of the lightest source, once for each source.
    Intersection,
    /// Any other rule. It may [glimpse](Context::glimpse) the call's keys.
    Custom(fn(&Context, Args) -> usize),
}

impl Effort {
    /// For `key start end`, where a negative index counts from the far end.
    pub const INDEXES: Self = Self::AtMost(|args| {
        let (start, end) = (integer_at(args, 2)?, integer_at(args, 3)?);
        ((start < 0) == (end < 0)).then(|| start.abs_diff(end) as usize)
    });
    /// For `key [count]`.
    pub const COUNTED: Self = Self::AtMost(|args| Some(count_after_key(args)));
    /// For `key [count]`, where a negative count allows repeats.
    pub const PICKS: Self = Self::Custom(|ctx, args| match integer_at(args, 2) {
        Some(..0) => count_after_key(args),
        _ => count_after_key(args).min(ctx.weight_of(args[1])),
    });
    /// For a command that takes a few elements unless it has a COUNT option.
    pub const FEW_OR_COUNT: Self =
        Self::AtMost(|args| count_option(args).map_or(Some(0), |it| (it > 0).then_some(it)));
    /// For a command whose work cannot be told from its arguments and keys.
    pub const UNKNOWN: Self = Self::Custom(|_, _| usize::MAX);

    pub(super) const fn default_for(flags: Flags) -> Self {
        let is_brief =
            flags.intersects(Flags::FAST.union(Flags::BRIEF).union(Flags::NEVER_DELEGATED));
        if is_brief || !flags.intersects(Flags::READONLY.union(Flags::WRITE)) {
            Self::Brief
        } else {
            Self::Whole
        }
    }
}

impl Flags {
    /// Such a command shares its thread by itself, stops the whole server, or is not ours.
    pub(crate) const NEVER_DELEGATED: Self =
        crate::flags!(Flags: SCRIPT | PAUSES | MIGRATES | GLOBAL | C_MODULE);
}

fn integer_at(args: Args, index: usize) -> Option<i64> {
    parse_integer(args.get(index)?)
}

fn count_after_key(args: Args) -> usize {
    integer_at(args, 2).map_or(1, |count| count.unsigned_abs() as usize)
}

/// The last COUNT counts. What follows STREAMS is no option.
fn count_option(args: Args) -> Option<usize> {
    let options = args.windows(2).take_while(|pair| !pair[0].eq_ignore_ascii_case(b"STREAMS"));
    let counts = options.filter(|pair| pair[0].eq_ignore_ascii_case(b"COUNT"));
    counts.filter_map(|pair| parse_integer(pair[1])).last().map(|count| count.max(0) as usize)
}
