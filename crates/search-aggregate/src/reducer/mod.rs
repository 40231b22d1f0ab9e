//! REDUCE: what is worked out for each group. Two states merge to what one would have made of all the rows.

mod parse;
mod registers;
mod sum;

use std::cmp::Ordering;

use ahash::AHashSet;
use registers::Registers;
use sum::Sum;

use crate::document::{Place, compare_places};
use crate::error::Result;
use crate::meter::Meter;
use crate::row::{Cells, Slot};
use crate::top::{Arrangement, Top};
use crate::{Columns, Document, Value};

#[derive(Debug)]
pub(crate) enum Reducer {
    Count,
    /// Reduces the values of one property.
    Of(Slot, Kind),
    FirstValue {
        slot: Slot,
        by: Option<Slot>,
        is_descending: bool,
    },
    /// Gives the first rows of the group in an order, each as a map.
    Collect(Columns, Arrangement),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Sum,
    Average,
    Min,
    Max,
    Deviation,
    Quantile(f64),
    CountDistinct,
    ToList,
    Sample(usize),
    Hll,
    HllSum,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum State {
    Count(usize),
    Sum(Sum),
    Extreme(f64),
    Numbers(Vec<f64>),
    Distinct(#[serde(with = "crate::portable::set")] Option<Box<AHashSet<Value>>>),
    /// Each value has drawn a lot, and those with the lowest make the sample.
    Sample(Vec<(u64, Value)>),
    Registers(Registers),
    First(Option<Box<First>>),
    Rows(Top),
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct First {
    value: Value,
    by: Value,
    place: Place,
}

impl Reducer {
    pub(crate) fn start(&self) -> State {
        match self {
            Self::Count => State::Count(0),
            Self::Of(_, Kind::Sum | Kind::Average) => State::Sum(Sum::default()),
            Self::Of(_, Kind::Min) => State::Extreme(f64::INFINITY),
            Self::Of(_, Kind::Max) => State::Extreme(f64::NEG_INFINITY),
            Self::Of(_, Kind::Deviation | Kind::Quantile(_)) => State::Numbers(Vec::new()),
            Self::Of(_, Kind::CountDistinct | Kind::ToList) => State::Distinct(None),
            Self::Of(_, Kind::Sample(_)) => State::Sample(Vec::new()),
            Self::Of(_, Kind::Hll | Kind::HllSum) => State::Registers(Registers::default()),
            Self::FirstValue { .. } => State::First(None),
            Self::Collect(..) => State::Rows(Top::default()),
        }
    }

    /// Whether this reducer can have made a state that has come from another server.
    pub(crate) fn fits(&self, state: &State, width: usize) -> bool {
        std::mem::discriminant(state) == std::mem::discriminant(&self.start())
            && match (self, state) {
                (_, State::Count(count)) => *count <= crate::portable::MAX_COUNT,
                (_, State::Sum(sum)) => sum.is_plausible(),
                (_, State::Registers(registers)) => registers.is_plausible(),
                (Self::Collect(_, order), State::Rows(top)) => top.fits(order, width),
                _ => true,
            }
    }

    pub(crate) fn add(
        &self,
        state: &mut State,
        row: &Cells,
        place: &impl Document,
        meter: &mut Meter,
    ) -> Result<()> {
        match (self, state) {
            (Self::Count, State::Count(count)) => *count += 1,
            (&Self::Of(slot, kind), state) => {
                if let Some(value) = &row[slot] {
                    kind.add(state, value, meter)?;
                }
            }
            (&Self::FirstValue { slot, by, is_descending }, State::First(first)) => {
                let by = by.and_then(|by| row[by].as_ref()).unwrap_or(&Value::Null);
                if first.as_ref().is_none_or(|it| it.yields_to(by, place, is_descending)) {
                    let value = row[slot].clone().unwrap_or(Value::Null);
                    let new = First { value, by: by.clone(), place: Place::of(place) };
                    meter.release(first.as_ref().map_or(0, |old| old.size()));
                    meter.hold(first.insert(new.into()).size())?;
                }
            }
            (Self::Collect(_, order), State::Rows(top)) => {
                if top.admits(order, row, place) {
                    top.push(order, row.into(), place, meter)?;
                }
            }
            _ => unreachable!("the reducer made the state"),
        }
        Ok(())
    }

    pub(crate) fn merge(&self, ours: &mut State, theirs: State, meter: &mut Meter) {
        match (self, ours, theirs) {
            (_, State::Count(ours), State::Count(theirs)) => *ours += theirs,
            (_, State::Sum(ours), State::Sum(theirs)) => ours.merge(&theirs),
            (Self::Of(_, kind), State::Extreme(ours), State::Extreme(theirs)) => {
                *ours = kind.extreme(*ours, theirs);
            }
            (_, State::Numbers(ours), State::Numbers(theirs)) => ours.extend(theirs),
            (_, State::Distinct(ours), State::Distinct(theirs)) => {
                for value in theirs.into_iter().flat_map(|set| *set) {
                    meter.tick();
                    insert(ours.get_or_insert_default(), &value);
                }
            }
            (_, State::Sample(ours), State::Sample(theirs)) => ours.extend(theirs),
            (_, State::Registers(ours), State::Registers(theirs)) => ours.merge(&theirs),
            (&Self::FirstValue { is_descending, .. }, State::First(ours), State::First(theirs)) => {
                if let Some(new) = theirs
                    && ours
                        .as_ref()
                        .is_none_or(|it| it.yields_to(&new.by, &new.place, is_descending))
                {
                    *ours = Some(new);
                }
            }
            (Self::Collect(_, order), State::Rows(ours), State::Rows(theirs)) => {
                ours.merge(order, theirs, meter);
            }
            _ => unreachable!("the reducer made both states"),
        }
    }

    pub(crate) fn finish(&self, state: State, meter: &mut Meter) -> Value {
        match (self, state) {
            (_, State::Count(count)) => Value::Number(count as f64),
            (_, State::First(first)) => first.map_or(Value::Null, |first| first.value),
            (Self::Of(_, kind), state) => kind.finish(state, meter),
            (Self::Collect(columns, order), State::Rows(top)) => {
                let maps = top.finish(order, meter).into_iter().map(|row| {
                    let pairs = columns.of(&row).map(|(name, value)| (name.clone(), value.clone()));
                    Value::Map(pairs.collect())
                });
                Value::List(maps.collect())
            }
            _ => unreachable!("the reducer made the state"),
        }
    }
}

impl Kind {
    fn add(self, state: &mut State, value: &Value, meter: &mut Meter) -> Result<()> {
        match (self, state) {
            (_, State::Sum(sum)) => value.to_number().into_iter().for_each(|it| sum.add(it)),
            (_, State::Extreme(extreme)) => {
                *extreme = value.to_number().map_or(*extreme, |it| self.extreme(*extreme, it));
            }
            (_, State::Numbers(numbers)) => {
                for number in value.items().iter().filter_map(Value::to_number) {
                    numbers.push(number);
                    meter.hold(size_of::<f64>())?;
                }
            }
            (Self::CountDistinct | Self::Hll, _) if value.is_null() => {}
            (_, State::Distinct(set)) => {
                let is_flattened = matches!(self, Self::ToList);
                for item in if is_flattened { value.items() } else { std::slice::from_ref(value) } {
                    meter.work(1)?;
                    if insert(set.get_or_insert_default(), item) {
                        meter.hold(2 * size_of::<Value>() + item.heap_size())?;
                    }
                }
            }
            (Self::Sample(count), State::Sample(lots)) => {
                let size = |value: &Value| size_of::<(u64, Value)>() + value.heap_size();
                lots.push((fastrand::u64(..), value.clone()));
                if lots.len() > 2 * count {
                    lots.select_nth_unstable_by_key(count, |lot| lot.0);
                    meter.release(lots.drain(count..).map(|lot| size(&lot.1)).sum());
                }
                meter.hold(size(value))?;
            }
            (_, State::Registers(registers)) => {
                meter.release(registers.heap_size());
                match self {
                    Self::Hll => registers.add(value),
                    _ => value.as_text().into_iter().for_each(|it| registers.add_serialized(it)),
                }
                meter.hold(registers.heap_size())?;
            }
            _ => unreachable!("the reducer made the state"),
        }
        Ok(())
    }

    /// Passes over NaN, and has no negative zero.
    fn extreme(self, a: f64, b: f64) -> f64 {
        (if matches!(self, Self::Min) { a.min(b) } else { a.max(b) }) + 0.0
    }

    fn finish(self, state: State, meter: &mut Meter) -> Value {
        Value::Number(match (self, state) {
            (Self::Average, State::Sum(sum)) => sum.mean(),
            (_, State::Sum(sum)) => sum.total(),
            (_, State::Extreme(extreme)) => extreme,
            (Self::Quantile(share), State::Numbers(numbers)) => quantile(numbers, share),
            (_, State::Numbers(numbers)) => deviation(&numbers),
            (Self::CountDistinct, State::Distinct(set)) => set.map_or(0, |set| set.len()) as f64,
            (_, State::Distinct(set)) => {
                let mut values: Vec<_> = set.into_iter().flat_map(|set| *set).collect();
                values.sort_unstable_by(|a, b| {
                    meter.tick();
                    a.cmp(b)
                });
                return Value::List(values.into());
            }
            (Self::Sample(count), State::Sample(mut lots)) => {
                lots.sort_unstable_by_key(|lot| lot.0);
                return Value::List(lots.into_iter().take(count).map(|lot| lot.1).collect());
            }
            (Self::Hll, State::Registers(registers)) => return Value::text(registers.serialize()),
            (_, State::Registers(registers)) => registers.estimate(),
            _ => unreachable!("the reducer made the state"),
        })
    }
}

impl First {
    /// Whether a row that is sorted by `by` comes before this one. Null comes last in both directions.
    fn yields_to(&self, by: &Value, place: &impl Document, is_descending: bool) -> bool {
        let order = if is_descending { self.by.cmp(by) } else { by.cmp(&self.by) };
        let order = by.is_null().cmp(&self.by.is_null()).then(order);
        order.then_with(|| compare_places(place, &self.place)) == Ordering::Less
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.value.heap_size() + self.by.heap_size() + self.place.heap_size()
    }
}

/// Whether the value is new.
fn insert(set: &mut AHashSet<Value>, value: &Value) -> bool {
    set.get(value).is_none_or(|kept| value.shows_before(kept))
        && set.replace(value.clone()).is_none()
}

/// The lowest number that at least that share of them do not exceed.
fn quantile(mut numbers: Vec<f64>, share: f64) -> f64 {
    if numbers.is_empty() {
        return f64::NAN;
    }
    let rank = ((share * numbers.len() as f64).ceil() as usize).clamp(1, numbers.len());
    *numbers.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}

/// The standard deviation of a sample.
fn deviation(numbers: &[f64]) -> f64 {
    if numbers.len() < 2 {
        return 0.0;
    }
    let mean = numbers.iter().copied().collect::<Sum>().mean();
    let squares: Sum = numbers.iter().map(|number| (number - mean) * (number - mean)).collect();
    (squares.total() / (numbers.len() - 1) as f64).sqrt()
}
