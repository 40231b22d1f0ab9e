//! Finding the best hits of each partition, and merging them.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use slotwise_search_index::{Explanation, Hit, Order, Pace, SortValue, Stopped};
use slotwise_search_query::schema::FieldId;

use super::Search;
use crate::catalog::Part;
use crate::fields::{Selector, Stored};

pub(super) enum Sorting {
    Score,
    /// By the index's column of the field, or if it has none, by what the selector finds in each key.
    Field {
        field: FieldId,
        selector: Selector,
        is_descending: bool,
    },
    Distance {
        index: usize,
        is_descending: bool,
    },
}

/// A hit, with all that is needed to rank and show it away from its shard.
pub(super) struct Row {
    pub(super) key: Box<[u8]>,
    pub(super) hit: Hit,
    pub(super) sort_key: Option<SortKey>,
    /// Which of its map's parts has the document.
    pub(super) part: usize,
    pub(super) explanation: Option<Box<Explanation>>,
    /// What follows the score in the reply, encoded.
    pub(super) body: Box<[u8]>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(super) enum SortKey {
    Number(f64),
    Text(Box<[u8]>),
}

#[derive(Default)]
pub(super) struct Matches {
    pub(super) total: usize,
    pub(super) best_score: f64,
    /// The best of them.
    pub(super) rows: Vec<Row>,
}

impl Matches {
    pub(super) fn add(&mut self, mut other: Self) {
        self.total += other.total;
        self.best_score = self.best_score.max(other.best_score);
        self.rows.append(&mut other.rows);
    }
}

impl SortKey {
    fn value(&self) -> SortValue<'_> {
        match self {
            Self::Number(number) => SortValue::Number(*number),
            Self::Text(text) => SortValue::Text(text),
        }
    }
}

impl From<SortValue<'_>> for SortKey {
    fn from(value: SortValue) -> Self {
        match value {
            SortValue::Number(number) => Self::Number(number),
            SortValue::Text(text) => Self::Text(text.into()),
        }
    }
}

impl Row {
    fn sort_value(&self) -> Option<SortValue<'_>> {
        self.sort_key.as_ref().map(SortKey::value)
    }

    fn compare_nearness(&self, other: &Self) -> Ordering {
        let [own, others] = [self, other].map(|row| row.hit.nearness.map(SortValue::Number));
        SortValue::compare(own, others, false).then_with(|| self.key.cmp(&other.key))
    }
}

impl Sorting {
    /// Agrees with the partitions' own [`Order`]. Among the results of a KNN query, the nearer wins a tie.
    fn compare(&self, left: &Row, right: &Row) -> Ordering {
        let order = match *self {
            Self::Score => (right.hit.score + 0.0).total_cmp(&(left.hit.score + 0.0)),
            Self::Field { is_descending, .. } | Self::Distance { is_descending, .. } => {
                SortValue::compare(left.sort_value(), right.sort_value(), is_descending)
            }
        };
        order.then_with(|| left.compare_nearness(right))
    }

    /// Keeps the first `count` rows, in no order.
    fn keep_best(&self, rows: &mut Vec<Row>, count: usize) {
        if rows.len() > count {
            rows.select_nth_unstable_by(count, |left, right| self.compare(left, right));
            rows.truncate(count);
        }
    }

    fn row(&self, number: usize, part: &Part, hit: Hit, now: u64) -> Row {
        let sort_key = match self {
            Self::Score => None,
            Self::Distance { index, .. } => hit.distances[*index].map(SortKey::Number),
            Self::Field { field, .. } if part.partition.has_column(*field) => {
                part.partition.sort_value(*field, hit.doc).map(SortKey::from)
            }
            Self::Field { selector, .. } => {
                part.stored(hit.doc, now).and_then(|stored| stored_sort_key(&stored, selector))
            }
        };
        let key = part.partition.key(hit.doc).into();
        Row { key, hit, sort_key, part: number, explanation: None, body: Box::default() }
    }
}

fn stored_sort_key(stored: &Stored, selector: &Selector) -> Option<SortKey> {
    let content = stored.get(selector)?;
    match content.first_node(false).and_then(|node| node.as_number()) {
        Some(number) => Some(SortKey::Number(number)),
        None => content.text(false).map(|text| SortKey::Text(text.into())),
    }
}

impl Search {
    /// A part's matches, with the rows that may be on the page or ahead of it.
    pub(super) fn find(
        &self,
        number: usize,
        part: &Part,
        now: u64,
        pace: Pace,
    ) -> Result<Matches, Stopped> {
        let order = match self.sorting {
            _ if self.page.is_empty() || self.plan.nearest_count().is_some() => Order::Key,
            Sorting::Score => Order::Score,
            Sorting::Distance { index, is_descending } => Order::Distance { index, is_descending },
            Sorting::Field { field, is_descending, .. } if part.partition.has_column(field) => {
                Order::Field { field, is_descending }
            }
            Sorting::Field { .. } => return self.find_by_stored_field(number, part, now, pace),
        };
        let found = part.partition.search(&self.plan, now, order, self.page.end, pace)?;
        let rows = found.hits.into_iter().map(|hit| self.sorting.row(number, part, hit, now));
        Ok(Matches { total: found.total, best_score: found.best_score, rows: rows.collect() })
    }

    /// Sorting by a field that is not SORTABLE reads the key of every match.
    fn find_by_stored_field(
        &self,
        number: usize,
        part: &Part,
        now: u64,
        pace: Pace,
    ) -> Result<Matches, Stopped> {
        let mut matches = Matches::default();
        part.partition.visit(&self.plan, now, pace, &mut |hit| {
            matches.total += 1;
            matches.best_score = matches.best_score.max(hit.score);
            matches.rows.push(self.sorting.row(number, part, hit.clone(), now));
            if matches.rows.len() / 2 > self.page.end {
                self.sorting.keep_best(&mut matches.rows, self.page.end);
            }
            ControlFlow::Continue(())
        })?;
        self.sorting.keep_best(&mut matches.rows, self.page.end);
        Ok(matches)
    }

    /// Sorts the matches of all shards, and gives the page.
    pub(super) fn arrange<'m>(&self, matches: &'m mut Matches) -> &'m mut [Row] {
        let rows = &mut matches.rows;
        if let Some(count) = self.plan.nearest_count() {
            rows.sort_by(Row::compare_nearness);
            rows.truncate(count);
            matches.total = rows.len();
            matches.best_score = rows.iter().map(|row| row.hit.score).fold(0.0, f64::max);
        }
        // The stable sort merges the runs that are in order already.
        rows.sort_by(|left, right| self.sorting.compare(left, right));
        let end = self.page.end.min(rows.len());
        &mut rows[self.page.start.min(end)..end]
    }
}
