//! SORTBY and LIMIT: the first rows in an order.

use std::cmp::Ordering;

use crate::document::{Place, compare_places};
use crate::error::{Error, Result, quoted};
use crate::meter::Meter;
use crate::row::{Cells, Slot, row_size};
use crate::scope::Scope;
use crate::steps::Arrange;
use crate::{Document, Row};

/// How many rows a sort with no limit gives, as in Redis.
const DEFAULT_COUNT: usize = 10;

#[derive(Debug)]
pub(crate) struct Arrangement {
    /// Each with whether it is descending.
    keys: Vec<(Slot, bool)>,
    offset: usize,
    /// The offset and the count together.
    end: usize,
}

impl Arrangement {
    pub(crate) const ALL: Self = Self { keys: Vec::new(), offset: 0, end: usize::MAX };

    pub(crate) fn new(step: &Arrange, scope: &mut Scope) -> Result<Self> {
        let keys =
            step.keys.iter().map(|&(name, is_descending)| match scope.find_or_load(name)? {
                Some(slot) => Ok((slot, is_descending)),
                None => Err(Error::new(
                    "PROP_NOT_FOUND",
                    format_args!("Property `{}` not loaded nor in schema", quoted(name)),
                )),
            });
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        let count = step.count.unwrap_or(if keys.is_empty() { usize::MAX } else { DEFAULT_COUNT });
        Ok(Self { keys, offset: step.offset, end: step.offset.saturating_add(count) })
    }

    /// A missing value comes last in both directions.
    fn compare_keys(&self, a: &Cells, b: &Cells) -> Ordering {
        let mut orders =
            self.keys.iter().map(|&(slot, is_descending)| match (&a[slot], &b[slot]) {
                (Some(a), Some(b)) if is_descending => b.cmp(a),
                (Some(a), Some(b)) => a.cmp(b),
                (a, b) => a.is_none().cmp(&b.is_none()),
            });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        self.compare_keys(&a.row, &b.row).then_with(|| compare_places(&a.place, &b.place))
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Entry {
    row: Row,
    place: Place,
}

impl Entry {
    fn size(&self) -> usize {
        size_of::<Place>() + self.place.heap_size() + row_size(&self.row)
    }
}

/// Holds up to twice the rows that are wanted, and then drops the worse half. That takes linear time.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Top {
    entries: Vec<Entry>,
    /// Whether the entry at `end - 1` is the worst that was kept, and so the one to beat.
    #[serde(skip)]
    is_pruned: bool,
}

impl Top {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether a top from another server can have been made for this order, from rows of that `width`.
    pub(crate) fn fits(&self, order: &Arrangement, width: usize) -> bool {
        self.entries.iter().all(|entry| entry.row.len() == width && order.end > 0)
    }

    /// Whether the row may be among the first.
    pub(crate) fn admits(&self, order: &Arrangement, row: &Cells, place: &impl Document) -> bool {
        if !self.is_pruned {
            return order.end > 0;
        }
        let bar = &self.entries[order.end - 1];
        order.compare_keys(row, &bar.row).then_with(|| compare_places(place, &bar.place)).is_lt()
    }

    /// Adds a row that the top [`admits`](Self::admits).
    pub(crate) fn push(
        &mut self,
        order: &Arrangement,
        row: Row,
        place: &impl Document,
        meter: &mut Meter,
    ) -> Result<()> {
        let entry = Entry { row, place: Place::of(place) };
        let size = entry.size();
        self.entries.push(entry);
        if self.entries.len() / 2 >= order.end {
            self.prune(order, meter);
        }
        meter.hold(size)
    }

    pub(crate) fn merge(&mut self, order: &Arrangement, mut other: Self, meter: &mut Meter) {
        self.entries.append(&mut other.entries);
        self.prune(order, meter);
    }

    pub(crate) fn prune(&mut self, order: &Arrangement, meter: &mut Meter) {
        if self.entries.len() > order.end {
            self.entries.select_nth_unstable_by(order.end - 1, |a, b| {
                meter.tick();
                order.compare(a, b)
            });
            meter.release(self.entries.drain(order.end..).map(|entry| entry.size()).sum());
            self.is_pruned = true;
        }
    }

    /// The rows from the offset on, which the meter no longer counts.
    pub(crate) fn finish(mut self, order: &Arrangement, meter: &mut Meter) -> Vec<Row> {
        self.prune(order, meter);
        self.entries.sort_unstable_by(|a, b| {
            meter.tick();
            order.compare(a, b)
        });
        meter.release(self.entries.iter().map(Entry::size).sum());
        self.entries.into_iter().skip(order.offset).map(|entry| entry.row).collect()
    }
}
