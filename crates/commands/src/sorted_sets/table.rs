//! The family's commands.

use slotwise_collections::sorted_set::Direction::{Ascending, Descending};
use slotwise_engine::{Command, Effort, Flags, KeyFlags, KeySpec, flags};

use super::algebra::Operation::{Difference, Intersection, Union};
use super::bounds::By;
use super::{add, algebra, effort, members, pop, prefetch, ranges, sample};

const READS: KeyFlags = flags!(KeyFlags: RO | ACCESS);
const POPS: KeyFlags = flags!(KeyFlags: RW | ACCESS | DELETE);
const DESTINATION: KeySpec = KeySpec::at(1, flags!(KeyFlags: OW | UPDATE));

const READ: &[KeySpec] = &[KeySpec::at(1, READS)];
const UPDATED: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))];
const TRIMMED: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))];
const COMBINED: &[KeySpec] = &[KeySpec::counted(1, 1, READS)];
const COMBINED_AND_STORED: &[KeySpec] = &[DESTINATION, KeySpec::counted(2, 1, READS)];

pub(super) static COMMANDS: &[Command] = &[
    Command::new("zadd", -4, flags!(Flags: WRITE | DENYOOM | FAST), add::zadd)
        .keys(UPDATED)
        .prefetch(prefetch::zadd)
        .doc("1.2.0", "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", "Adds members, or gives them new scores."),
    Command::new("zincrby", 4, flags!(Flags: WRITE | DENYOOM | FAST), add::zincrby)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .prefetch(prefetch::zincrby)
        .doc("1.2.0", "key increment member", "Adds to a member's score, which starts at zero."),
    Command::new("zrem", -3, flags!(Flags: WRITE | FAST), members::zrem)
        .keys(TRIMMED)
        .prefetch(prefetch::zrem)
        .doc("1.2.0", "key member [member ...]", "Removes members by name."),
    Command::new("zcard", 2, flags!(Flags: READONLY | FAST), members::zcard)
        .keys(&[KeySpec::at(1, KeyFlags::RO)])
        .doc("1.2.0", "key", "Counts all members."),
    Command::new("zscore", 3, flags!(Flags: READONLY | FAST), members::zscore)
        .keys(READ)
        .prefetch(prefetch::members)
        .doc("1.2.0", "key member", "Reads a member's score."),
    Command::new("zmscore", -3, flags!(Flags: READONLY | FAST), members::zmscore)
        .keys(READ)
        .prefetch(prefetch::members)
        .doc("6.2.0", "key member [member ...]", "Reads the scores of several members."),
    Command::new("zrank", -3, flags!(Flags: READONLY | FAST), members::zrank)
        .keys(READ)
        .prefetch(prefetch::rank)
        .doc("2.0.0", "key member [WITHSCORE]", "Counts the members that come before one."),
    Command::new("zrevrank", -3, flags!(Flags: READONLY | FAST), members::zrevrank)
        .keys(READ)
        .prefetch(prefetch::rank)
        .doc("2.0.0", "key member [WITHSCORE]", "Counts the members that come after one."),
    Command::new("zrange", -4, Flags::READONLY, |ctx, args, reply| ranges::read(ctx, args, None, reply))
        .effort(effort::RANKS)
        .keys(READ)
        .prefetch(prefetch::zrange)
        .doc("1.2.0", "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", "Lists the members between two ranks, scores or names."),
    Command::new("zrevrange", -4, Flags::READONLY, |ctx, args, reply| ranges::read(ctx, args, Some((By::Rank, Descending)), reply))
        .effort(effort::RANKS)
        .keys(READ)
        .prefetch_values()
        .doc("1.2.0", "key start stop [WITHSCORES]", "Lists the members between two ranks, counted from the highest score."),
    Command::new("zrangebyscore", -4, Flags::READONLY, |ctx, args, reply| ranges::read(ctx, args, Some((By::Score, Ascending)), reply))
        .effort(effort::SCORES)
        .keys(READ)
        .prefetch(|item, args, probe| prefetch::scores(item, args, Ascending, probe))
        .doc("1.0.5", "key min max [WITHSCORES] [LIMIT offset count]", "Lists the members between two scores, lowest first."),
    Command::new("zrevrangebyscore", -4, Flags::READONLY, |ctx, args, reply| ranges::read(ctx, args, Some((By::Score, Descending)), reply))
        .effort(effort::REVERSED_SCORES)
        .keys(READ)
        .prefetch(|item, args, probe| prefetch::scores(item, args, Descending, probe))
        .doc("2.2.0", "key max min [WITHSCORES] [LIMIT offset count]", "Lists the members between two scores, highest first."),
    Command::new("zrangebylex", -4, Flags::READONLY, |ctx, args, reply| ranges::read(ctx, args, Some((By::Member, Ascending)), reply))
        .effort(effort::MEMBERS)
        .keys(READ)
        .prefetch_values()
        .doc("2.8.9", "key min max [LIMIT offset count]", "Lists the members between two names, where all scores are equal."),
    Command::new("zrevrangebylex", -4, Flags::READONLY, |ctx, args, reply| ranges::read(ctx, args, Some((By::Member, Descending)), reply))
        .effort(effort::REVERSED_MEMBERS)
        .keys(READ)
        .prefetch_values()
        .doc("2.8.9", "key max min [LIMIT offset count]", "Lists the members between two names backwards, where all scores are equal."),
    Command::new("zrangestore", -5, flags!(Flags: WRITE | DENYOOM), ranges::zrangestore)
        .effort(effort::STORED)
        .keys(&[DESTINATION, KeySpec::at(2, READS)])
        .prefetch_values()
        .doc("6.2.0", "dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]", "Copies a range of members to another key."),
    Command::new("zcount", 4, flags!(Flags: READONLY | FAST), |ctx, args, reply| ranges::count(ctx, args, By::Score, reply))
        .keys(READ)
        .prefetch(prefetch::bounds)
        .doc("2.0.0", "key min max", "Counts the members between two scores."),
    Command::new("zlexcount", 4, flags!(Flags: READONLY | FAST), |ctx, args, reply| ranges::count(ctx, args, By::Member, reply))
        .keys(READ)
        .prefetch_values()
        .doc("2.8.9", "key min max", "Counts the members between two names, where all scores are equal."),
    Command::new("zremrangebyrank", 4, Flags::WRITE, |ctx, args, reply| ranges::remove(ctx, args, By::Rank, reply))
        .effort(effort::RANKS)
        .keys(TRIMMED)
        .prefetch_values()
        .doc("2.0.0", "key start stop", "Removes the members between two ranks."),
    Command::new("zremrangebyscore", 4, Flags::WRITE, |ctx, args, reply| ranges::remove(ctx, args, By::Score, reply))
        .effort(effort::SCORES)
        .keys(TRIMMED)
        .prefetch(prefetch::bounds)
        .doc("1.2.0", "key min max", "Removes the members between two scores."),
    Command::new("zremrangebylex", 4, Flags::WRITE, |ctx, args, reply| ranges::remove(ctx, args, By::Member, reply))
        .effort(effort::MEMBERS)
        .keys(TRIMMED)
        .prefetch_values()
        .doc("2.8.9", "key min max", "Removes the members between two names, where all scores are equal."),
    Command::new("zpopmin", -2, flags!(Flags: WRITE | FAST), |ctx, args, reply| pop::pop(ctx, args, Ascending, reply))
        .effort(Effort::COUNTED)
        .keys(&[KeySpec::at(1, POPS)])
        .prefetch_values()
        .doc("5.0.0", "key [count]", "Takes the members with the lowest scores."),
    Command::new("zpopmax", -2, flags!(Flags: WRITE | FAST), |ctx, args, reply| pop::pop(ctx, args, Descending, reply))
        .effort(Effort::COUNTED)
        .keys(&[KeySpec::at(1, POPS)])
        .prefetch_values()
        .doc("5.0.0", "key [count]", "Takes the members with the highest scores."),
    Command::new("bzpopmin", -3, flags!(Flags: WRITE | BLOCKING | WAITS_FOR_KEY | FAST), |ctx, args, reply| pop::blocking_pop(ctx, args, Ascending, reply))
        .keys(&[KeySpec::range(1, -2, 1, POPS)])
        .prefetch_values()
        .doc("5.0.0", "key [key ...] timeout", "Takes the lowest member of the first key that has one, waiting if none does."),
    Command::new("bzpopmax", -3, flags!(Flags: WRITE | BLOCKING | WAITS_FOR_KEY | FAST), |ctx, args, reply| pop::blocking_pop(ctx, args, Descending, reply))
        .keys(&[KeySpec::range(1, -2, 1, POPS)])
        .prefetch_values()
        .doc("5.0.0", "key [key ...] timeout", "Takes the highest member of the first key that has one, waiting if none does."),
    Command::new("zmpop", -4, Flags::WRITE, pop::zmpop)
        .effort(Effort::FEW_OR_COUNT)
        .keys(&[KeySpec::counted(1, 1, POPS)])
        .prefetch_values()
        .doc("7.0.0", "numkeys key [key ...] <MIN | MAX> [COUNT count]", "Takes members from either end of the first key that has any."),
    Command::new("bzmpop", -5, flags!(Flags: WRITE | BLOCKING | WAITS_FOR_KEY), pop::bzmpop)
        .effort(Effort::FEW_OR_COUNT)
        .keys(&[KeySpec::counted(2, 1, POPS)])
        .prefetch_values()
        .doc("7.0.0", "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]", "Takes members from either end of the first key that has any, waiting if none does."),
    Command::new("zunion", -3, Flags::READONLY, |ctx, args, reply| algebra::read(ctx, args, Union, reply))
        .keys(COMBINED)
        .prefetch_values()
        .doc("6.2.0", "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]", "Lists the members that are in any of several keys."),
    Command::new("zunionstore", -4, flags!(Flags: WRITE | DENYOOM), |ctx, args, reply| algebra::write(ctx, args, Union, reply))
        .keys(COMBINED_AND_STORED)
        .prefetch_values()
        .doc("2.0.0", "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]", "Stores the members that are in any of several keys."),
    Command::new("zinter", -3, Flags::READONLY, |ctx, args, reply| algebra::read(ctx, args, Intersection, reply))
        .effort(Effort::Intersection)
        .keys(COMBINED)
        .prefetch_values()
        .doc("6.2.0", "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]", "Lists the members that are in all of several keys."),
    Command::new("zinterstore", -4, flags!(Flags: WRITE | DENYOOM), |ctx, args, reply| algebra::write(ctx, args, Intersection, reply))
        .effort(Effort::Intersection)
        .keys(COMBINED_AND_STORED)
        .prefetch_values()
        .doc("2.0.0", "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]", "Stores the members that are in all of several keys."),
    Command::new("zdiff", -3, Flags::READONLY, |ctx, args, reply| algebra::read(ctx, args, Difference, reply))
        .keys(COMBINED)
        .prefetch_values()
        .doc("6.2.0", "numkeys key [key ...] [WITHSCORES]", "Lists the members of the first key that are in none of the others."),
    Command::new("zdiffstore", -4, flags!(Flags: WRITE | DENYOOM), |ctx, args, reply| algebra::write(ctx, args, Difference, reply))
        .keys(COMBINED_AND_STORED)
        .prefetch_values()
        .doc("6.2.0", "destination numkeys key [key ...]", "Stores the members of the first key that are in none of the others."),
    Command::new("zintercard", -3, Flags::READONLY, algebra::zintercard)
        .effort(Effort::Intersection)
        .keys(COMBINED)
        .prefetch_values()
        .doc("7.0.0", "numkeys key [key ...] [LIMIT limit]", "Counts the members that are in all of several keys."),
    Command::new("zrandmember", -2, Flags::READONLY, sample::zrandmember)
        .effort(Effort::PICKS)
        .keys(READ)
        .tips(&["nondeterministic_output"])
        .prefetch_values()
        .doc("6.2.0", "key [count [WITHSCORES]]", "Picks members at random; with a negative count they may repeat."),
    Command::new("zscan", -3, Flags::READONLY, sample::zscan)
        .effort(Effort::FEW_OR_COUNT)
        .keys(READ)
        .tips(&["nondeterministic_output"])
        .prefetch_values()
        .doc("2.8.0", "key cursor [MATCH pattern] [COUNT count]", "Walks through members and scores, a page at a time."),
];
