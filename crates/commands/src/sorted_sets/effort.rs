//! The efforts of range commands. Most ranges of a big set are short, and its ranks tell which.

use slotwise_collections::sorted_set::{Direction, Hint, SortedSet};
use slotwise_engine::{Args, Context, Effort, args, keyword};

use super::bounds::{Bounds, By};

/// A range of no more members than this is not worth counting.
const FEW: usize = 1024;

pub(super) const RANKS: Effort =
    Effort::Custom(|ctx, args| length(ctx, &args[1..], By::Rank, Direction::Ascending));
pub(super) const SCORES: Effort =
    Effort::Custom(|ctx, args| length(ctx, &args[1..], By::Score, Direction::Ascending));
pub(super) const REVERSED_SCORES: Effort =
    Effort::Custom(|ctx, args| length(ctx, &args[1..], By::Score, Direction::Descending));
pub(super) const MEMBERS: Effort =
    Effort::Custom(|ctx, args| length(ctx, &args[1..], By::Member, Direction::Ascending));
pub(super) const REVERSED_MEMBERS: Effort =
    Effort::Custom(|ctx, args| length(ctx, &args[1..], By::Member, Direction::Descending));
pub(super) const STORED: Effort =
    Effort::Custom(|ctx, args| length(ctx, &args[2..], By::Rank, Direction::Ascending));

/// Takes a key, two bounds and options, which may change `by` and `direction`.
fn length(ctx: &Context, args: Args, mut by: By, mut direction: Direction) -> usize {
    let Some(set) = ctx.glimpse(args[0]).and_then(|item| item.get::<SortedSet>().ok()) else {
        return 0;
    };
    let mut most = set.len();
    for (index, option) in args.iter().enumerate().skip(3).filter(|_| set.len() > FEW) {
        match &*keyword(option) {
            b"BYSCORE" => by = By::Score,
            b"BYLEX" => by = By::Member,
            b"REV" => direction = Direction::Descending,
            b"LIMIT" => {
                let count = args.get(index + 2).and_then(|count| args::integer(count).ok());
                most = count.and_then(|count| count.try_into().ok()).unwrap_or(set.len());
            }
            _ => {}
        }
    }
    if most <= FEW {
        return most;
    }
    let bounds = Bounds::parse(by, direction, args[1], args[2]);
    bounds.map_or(0, |bounds| bounds.ranks(set, Hint::NONE).len().min(most))
}
