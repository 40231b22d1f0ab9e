//! GROUPBY: rows with the same values, and their reducers' states.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::meter::Meter;
use crate::reducer::{Reducer, State};
use crate::row::{Cells, Slot};
use crate::{Document, Row, Value};

/// A row is in one group for each combination of the items of its lists.
const MAX_GROUPS_PER_ROW: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Grouping {
    pub(crate) keys: Vec<Slot>,
    pub(crate) reducers: Vec<Reducer>,
    hasher: ahash::RandomState,
}

/// Group `n` has the `n`th run of values in `keys`, and likewise in `states`.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Groups {
    /// Each group's hash and number.
    #[serde(skip)]
    table: HashTable<(u64, usize)>,
    keys: Vec<Value>,
    states: Vec<State>,
}

fn span(group: usize, len: usize) -> std::ops::Range<usize> {
    group * len..(group + 1) * len
}

impl Groups {
    #[inline]
    pub(crate) fn add(
        &mut self,
        by: &Grouping,
        row: &Cells,
        place: &impl Document,
        meter: &mut Meter,
    ) -> Result<()> {
        match by.keys[..] {
            [slot] if let Some(key @ (Value::Text(_) | Value::Number(_))) = &row[slot] => {
                self.add_to(by, &[key], row, place, meter)
            }
            _ => self.add_to_each(by, row, place, meter),
        }
    }

    #[inline(never)]
    fn add_to_each(
        &mut self,
        by: &Grouping,
        row: &Cells,
        place: &impl Document,
        meter: &mut Meter,
    ) -> Result<()> {
        let mut choices = SmallVec::<[&[Value]; 4]>::new();
        let mut combinations = 1usize;
        for &slot in &by.keys {
            let items = row[slot].as_ref().map(Value::items).filter(|items| !items.is_empty());
            let items = items.unwrap_or(&[Value::Null]);
            combinations = combinations.saturating_mul(items.len());
            choices.push(items);
        }
        if combinations > MAX_GROUPS_PER_ROW {
            return Err(Error::limit(format_args!(
                "A row falls into more than {MAX_GROUPS_PER_ROW} groups"
            )));
        }
        for mut combination in 0..combinations {
            let key = choices.iter().map(|&items| match items {
                [only] => only,
                _ => {
                    let item = &items[combination % items.len()];
                    combination /= items.len();
                    item
                }
            });
            self.add_to(by, &key.collect::<SmallVec<[_; 4]>>(), row, place, meter)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_to(
        &mut self,
        by: &Grouping,
        key: &[&Value],
        row: &Cells,
        place: &impl Document,
        meter: &mut Meter,
    ) -> Result<()> {
        let group = self.find_or_add(by, key, meter)?;
        let states = &mut self.states[span(group, by.reducers.len())];
        for (reducer, state) in by.reducers.iter().zip(states) {
            reducer.add(state, row, place, meter)?;
        }
        meter.work(1 + key.len() + by.reducers.len())
    }

    #[inline(always)]
    fn find_or_add(&mut self, by: &Grouping, key: &[&Value], meter: &mut Meter) -> Result<usize> {
        let hash = by.hash(key.iter().copied());
        let is_same = |group| self.keys[span(group, key.len())].iter().eq(key.iter().copied());
        if let Some(&(_, group)) = self.table.find(hash, |it| it.0 == hash && is_same(it.1)) {
            for (kept, &value) in self.keys[span(group, key.len())].iter_mut().zip(key) {
                if value.shows_before(kept) {
                    *kept = value.clone();
                }
            }
            return Ok(group);
        }
        let group = self.table.len();
        self.table.insert_unique(hash, (hash, group), |it| it.0);
        self.keys.extend(key.iter().copied().cloned());
        self.states.extend(by.reducers.iter().map(Reducer::start));
        meter.hold(by.group_size(key.iter().copied()))?;
        Ok(group)
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    /// Makes the table of `count` groups that have come from another server. False if they do not fit.
    pub(crate) fn restore(&mut self, by: &Grouping, count: usize, width: usize) -> bool {
        let Self { table, keys, states } = self;
        let key = |group| &keys[span(group, by.keys.len())];
        count.checked_mul(by.keys.len()) == Some(keys.len())
            && count.checked_mul(by.reducers.len()) == Some(states.len())
            && states
                .iter()
                .zip(by.reducers.iter().cycle())
                .all(|(state, it)| it.fits(state, width))
            && (0..count).all(|group| {
                let hash = by.hash(key(group).iter());
                let is_new =
                    table.find(hash, |it| it.0 == hash && key(it.1) == key(group)).is_none();
                table.insert_unique(hash, (hash, group), |it| it.0);
                is_new
            })
    }

    pub(crate) fn merge(&mut self, by: &Grouping, other: Self, meter: &mut Meter) -> Result<()> {
        if self.table.is_empty() {
            *self = other;
            return Ok(());
        }
        let mut theirs = other.states.into_iter();
        for group in 0..other.table.len() {
            let key: SmallVec<[_; 4]> = other.keys[span(group, by.keys.len())].iter().collect();
            meter.release(by.group_size(key.iter().copied()));
            let group = self.find_or_add(by, &key, meter)?;
            let ours = &mut self.states[span(group, by.reducers.len())];
            for ((reducer, ours), theirs) in by.reducers.iter().zip(ours).zip(&mut theirs) {
                reducer.merge(ours, theirs, meter);
            }
            meter.work(1 + by.keys.len() + by.reducers.len())?;
        }
        Ok(())
    }

    /// A row for each group, in the order of their keys: its keys, and then what its reducers give.
    pub(crate) fn finish(self, by: &Grouping, meter: &mut Meter) -> Result<Vec<Row>> {
        let (mut keys, mut states) = (self.keys.into_iter(), self.states.into_iter());
        let mut rows = Vec::<Row>::with_capacity(self.table.len());
        for _ in 0..self.table.len() {
            let mut row = Vec::with_capacity(by.keys.len() + by.reducers.len());
            row.extend(keys.by_ref().take(by.keys.len()).map(Some));
            meter.release(by.group_size(row.iter().flatten()));
            for (reducer, state) in by.reducers.iter().zip(&mut states) {
                row.push(Some(reducer.finish(state, meter)));
            }
            meter.work(1 + row.len())?;
            rows.push(row.into());
        }
        rows.sort_unstable_by(|a, b| {
            meter.tick();
            a[..by.keys.len()].cmp(&b[..by.keys.len()])
        });
        Ok(rows)
    }
}

impl Grouping {
    #[inline]
    fn hash<'v>(&self, key: impl Iterator<Item = &'v Value>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        key.for_each(|value| value.hash(&mut hasher));
        hasher.finish()
    }

    fn group_size<'v>(&self, key: impl Iterator<Item = &'v Value>) -> usize {
        let key: usize = key.map(|value| size_of::<Value>() + value.heap_size()).sum();
        size_of::<(u64, usize)>() + key + self.reducers.len() * size_of::<State>()
    }
}
