//! A table's keys by the [terms](super::Value::terms) of their values, so that a search for some
//! kind of value looks at no other key.
//!
//! It belongs to the table and changes with it, so it follows every way in which a key comes, goes
//! or moves. It is made of trees, which never pause to grow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Item;

/// An item's terms share one copy of its key.
type IndexedKeys = BTreeSet<Arc<[u8]>>;

#[derive(Default)]
pub(super) struct TermIndex(BTreeMap<Box<[u8]>, IndexedKeys>);

impl TermIndex {
    /// The keys under `term`, expired ones included.
    pub(super) fn get(&self, term: &[u8]) -> Option<&IndexedKeys> {
        self.0.get(term)
    }

    #[inline]
    pub(super) fn add(&mut self, item: &Item) {
        let Some(value) = item.value() else { return };
        let mut key = None;
        value.terms(&mut |term| {
            let key = Arc::clone(key.get_or_insert_with(|| item.key().into()));
            self.0.entry(term.into()).or_default().insert(key);
        });
    }

    #[inline]
    pub(super) fn remove(&mut self, item: &Item) {
        let Some(value) = item.value() else { return };
        value.terms(&mut |term| {
            if self.0.get_mut(term).is_some_and(|keys| keys.remove(item.key()) && keys.is_empty()) {
                self.0.remove(term);
            }
        });
    }
}
