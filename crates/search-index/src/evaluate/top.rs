//! Keeping the first so many matches in some order.

use std::cmp::Ordering;

use slotwise_search_query::schema::FieldId;

use crate::fields::key_of;
use crate::store::leading_bytes;
use crate::{DocId, Partition, SortValue};

/// How many entries beyond the limit gather before they are weeded out, at the least.
const MIN_SURPLUS: usize = 32;

#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    /// An entry with a lower lead comes first.
    lead: u64,
    rank: u64,
    pub(super) doc: DocId,
    pub(super) score: f64,
}

/// A value's lead, which for a text stands only for its beginning.
#[inline]
pub(super) fn lead(value: Option<SortValue>, is_descending: bool) -> u64 {
    let ascending = match value {
        Some(SortValue::Number(number)) => key_of(number),
        Some(SortValue::Text(text)) => leading_bytes(text),
        None => return u64::MAX,
    };
    if is_descending { !ascending } else { ascending }
}

#[derive(Clone, Copy)]
struct Judge<'a> {
    partition: &'a Partition,
    /// The text field that decides between equal leads, and whether it descends.
    text: Option<(FieldId, bool)>,
}

impl Judge<'_> {
    #[inline]
    fn compare(&self, left: &Entry, right: &Entry) -> Ordering {
        let by_text = |(field, is_descending)| {
            let value = |entry: &Entry| self.partition.sort_value(field, entry.doc);
            SortValue::compare(value(left), value(right), is_descending)
        };
        (left.lead.cmp(&right.lead))
            .then_with(|| self.text.map_or(Ordering::Equal, by_text))
            .then(left.rank.cmp(&right.rank))
            .then_with(|| self.partition.key(left.doc).cmp(self.partition.key(right.doc)))
    }
}

pub(super) struct Top<'a> {
    judge: Judge<'a>,
    limit: usize,
    entries: Vec<Entry>,
    /// The last of the first `limit`, as of the latest weeding. Most matches lose to it by their lead alone.
    last: Option<Entry>,
}

impl<'a> Top<'a> {
    pub(super) fn new(
        partition: &'a Partition,
        limit: usize,
        text: Option<(FieldId, bool)>,
    ) -> Self {
        Self { judge: Judge { partition, text }, limit, entries: Vec::new(), last: None }
    }

    /// The score of the last entry that is sure to be kept so far.
    #[inline]
    pub(super) fn last_score(&self) -> Option<f64> {
        self.last.map(|last| last.score)
    }

    #[inline(always)]
    pub(super) fn offer(&mut self, lead: u64, doc: DocId, score: f64) {
        if self.last.as_ref().is_some_and(|last| lead > last.lead) {
            return;
        }
        let entry = Entry { lead, rank: *self.judge.partition.table.ranks.get(doc), doc, score };
        if self.last.as_ref().is_none_or(|last| self.judge.compare(&entry, last).is_lt()) {
            self.entries.push(entry);
            if self.entries.len() >= self.limit.saturating_add(self.limit.max(MIN_SURPLUS)) {
                self.weed();
            }
        }
    }

    fn weed(&mut self) {
        if (1..self.entries.len()).contains(&self.limit) {
            let judge = self.judge;
            self.last = Some(
                *self.entries.select_nth_unstable_by(self.limit - 1, |a, b| judge.compare(a, b)).1,
            );
        }
        self.entries.truncate(self.limit);
    }

    pub(super) fn finish(mut self) -> Vec<Entry> {
        self.weed();
        self.entries.sort_unstable_by(|left, right| self.judge.compare(left, right));
        self.entries
    }
}
