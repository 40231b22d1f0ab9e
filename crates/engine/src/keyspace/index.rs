//! The term index: a table's keys by the [terms](super::Value::terms) of their values, such as a
//! time series' labels. A search by term looks at no other key.
//!
//! The index is made of trees, which never pause to grow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Item, Observer};

/// An item's terms share one copy of its key.
type IndexedKeys = BTreeSet<Arc<[u8]>>;

#[derive(Default)]
pub(super) struct TermIndex(BTreeMap<Box<[u8]>, IndexedKeys>);

impl TermIndex {
    /// The keys that have `term`, expired ones included.
    pub(super) fn get(&self, term: &[u8]) -> Option<&IndexedKeys> {
        self.0.get(term)
    }
}

impl Observer for TermIndex {
    fn covers(&self, item: &Item) -> bool {
        let mut has_terms = false;
        for_each_term(item, |_| has_terms = true);
        has_terms
    }

    fn written(&mut self, item: &Item) {
        let key = Arc::from(item.key());
        for_each_term(item, |term| {
            _ = self.0.entry(term.into()).or_default().insert(Arc::clone(&key))
        });
    }

    fn removed(&mut self, item: &Item) {
        for_each_term(item, |term| {
            if self.0.get_mut(term).is_some_and(|keys| keys.remove(item.key()) && keys.is_empty()) {
                self.0.remove(term);
            }
        });
    }

    fn emptied(&self) -> Box<dyn Observer> {
        Box::new(Self::default())
    }
}

fn for_each_term(item: &Item, mut visit: impl FnMut(&[u8])) {
    if let Some(value) = item.value() {
        value.terms(&mut visit);
    }
}
