//! A stored rule: its destination, buckets and aggregator, and then its open bucket.

use slotwise_engine::module::{Input, Output};

use super::{
    BAD_SETTING, Loaded, load_duration, load_flag, load_sample, load_time, save_sample, since,
};
use crate::aggregate::{Aggregator, Buckets, Line, State};
use crate::rule::Rule;

pub(super) fn save(out: &mut Output, rule: &Rule) {
    out.bytes(&rule.destination);
    out.signed(rule.buckets.duration);
    out.signed(rule.buckets.alignment);
    out.unsigned(rule.aggregator() as u64);
    out.signed(rule.start.unwrap_or(-1));
    out.unsigned(rule.is_fed.into());
    match rule.accumulator.state {
        State::Extremes { max, min } => {
            out.double(max);
            out.double(min);
        }
        State::Sum(value) | State::Count(value) | State::Last(value) => out.double(value),
        State::First(first) => {
            out.double(first.unwrap_or(0.0));
            out.unsigned(first.is_none().into());
        }
        State::Mean { total, count, has_overflowed } => {
            out.double(total);
            out.double(count);
            out.unsigned(has_overflowed.into());
        }
        State::Moments { sum, squares, count } => {
            out.double(sum);
            out.double(squares);
            out.unsigned(count);
        }
        State::Line(line) => {
            out.double(line.area);
            save_sample(out, line.previous);
            line.edges.into_iter().chain(line.covered).for_each(|time| out.signed(time));
            out.unsigned((!line.comes_from_outside).into());
            out.unsigned(line.count);
            // Whether the line runs in reverse.
            out.unsigned(0);
        }
    }
}

pub(super) fn load(input: &mut Input) -> Loaded<Rule> {
    let (destination, duration) = (input.bytes()?, load_duration(input)?);
    let buckets = Buckets { duration, alignment: since(6, input, load_time)?.unwrap_or(0) };
    let aggregator = Aggregator::numbered(input.unsigned()?).ok_or(BAD_SETTING)?;
    let mut rule = Rule::new(&destination, aggregator, buckets);
    rule.start = Some(input.signed()?).filter(|&start| start >= 0);
    rule.is_fed = since(9, input, load_flag)?.unwrap_or(true);
    load_state(input, &mut rule.accumulator.state)?;
    Ok(rule)
}

fn load_state(input: &mut Input, state: &mut State) -> Loaded<()> {
    match state {
        State::Extremes { max, min } => {
            (*max, *min) = (input.double()?, input.double()?);
            if input.version() < 6 {
                let _is_empty = input.bytes()?;
            }
        }
        State::Sum(value) | State::Count(value) | State::Last(value) => {
            *value = input.double()?;
            if (3..7).contains(&input.version()) {
                let _is_empty = input.unsigned()?;
            }
        }
        State::First(first) => {
            let (value, is_empty) = (input.double()?, since(3, input, load_flag)?);
            *first = (is_empty == Some(false)).then_some(value);
        }
        State::Mean { total, count, has_overflowed } => {
            (*total, *count) = (input.double()?, input.double()?);
            *has_overflowed = since(4, input, load_flag)?.unwrap_or(false);
        }
        State::Moments { sum, squares, count } => {
            (*sum, *squares, *count) = (input.double()?, input.double()?, input.unsigned()?);
        }
        State::Line(line) => {
            *line = Line {
                area: input.double()?,
                previous: load_sample(input)?,
                edges: [input.signed()?, input.signed()?],
                covered: [input.signed()?, input.signed()?],
                comes_from_outside: !load_flag(input)?,
                count: input.unsigned()?,
            };
            let _is_reversed = input.unsigned()?;
        }
    }
    Ok(())
}
