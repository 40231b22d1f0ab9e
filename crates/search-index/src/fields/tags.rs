//! A TAG field.

use std::borrow::Cow;

use slotwise_search_query::schema::{Field, Kind};
use slotwise_search_query::words;

use crate::store::{Dictionary, DocSet, HeapSize, Lists};
use crate::{DocId, Raw, Statistics};

/// Which tags each document has. The documents of each tag are in the vocabulary.
#[derive(Debug)]
pub(crate) struct TagIndex {
    /// Each list is sorted.
    tags: Lists<u32>,
    count: usize,
    sets_size: usize,
}

fn split<'a>(field: &Field, values: &'a [Raw]) -> impl Iterator<Item = Cow<'a, [u8]>> + use<'a> {
    let (separator, is_case_sensitive) = match field.kind {
        Kind::Tag { separator, is_case_sensitive } => (separator, is_case_sensitive),
        _ => (None, true),
    };
    let indexes_empty = field.indexes_empty;
    let pieces = values
        .iter()
        .filter_map(Raw::text)
        .flat_map(move |text| text.split(move |&it| Some(it) == separator));
    pieces
        .map(move |tag| if separator.is_some() { tag.trim_ascii() } else { tag })
        .filter(move |tag| indexes_empty || !tag.is_empty())
        .map(move |tag| if is_case_sensitive { Cow::Borrowed(tag) } else { words::lower(tag) })
}

impl TagIndex {
    pub(crate) fn new() -> Self {
        Self { tags: Lists::new(u32::MAX), count: 0, sets_size: 0 }
    }

    pub(crate) fn put(
        &mut self,
        doc: DocId,
        field: &Field,
        values: &[Raw],
        dictionary: &mut Dictionary<DocSet>,
    ) {
        let mut new: Vec<_> =
            split(field, values).map(|tag| dictionary.find_or_add(&tag)).collect();
        new.sort_unstable();
        new.dedup();
        let old: Vec<_> = self.tags.get(doc).collect();
        let mut update = |id, change: fn(&mut DocSet, DocId)| {
            let left = dictionary.update(id, |docs| {
                self.sets_size -= docs.heap_size();
                change(docs, doc);
                self.sets_size += docs.heap_size();
                docs.len()
            });
            if left == 0 {
                dictionary.remove(id);
            }
        };
        old.iter()
            .filter(|id| new.binary_search(id).is_err())
            .for_each(|&id| update(id, DocSet::remove));
        new.iter()
            .filter(|id| old.binary_search(id).is_err())
            .for_each(|&id| update(id, DocSet::insert));
        self.count = self.count + new.len() - old.len();
        self.tags.set(doc, &new);
    }

    pub(crate) fn count_into(&self, statistics: &mut Statistics, dictionary: &Dictionary<DocSet>) {
        statistics.records += self.count;
        statistics.inverted_size += self.sets_size;
        statistics.tag_overhead_size +=
            dictionary.heap_size() - self.sets_size + self.tags.heap_size();
    }
}
