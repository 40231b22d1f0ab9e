//! Hashes by which nodes see that they mean the same index.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slotwise_config::Settings;
use slotwise_resp::Reply;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::Index;
use crate::definition::Definition;

/// The hash of the latest version of each index, by its ID. One with many synonyms takes long to work out.
static KNOWN: Mutex<BTreeMap<u64, (Weak<Index>, u64)>> = Mutex::new(BTreeMap::new());

pub(super) fn of_definition(definition: &Definition) -> u64 {
    let mut commands = Reply::default();
    definition.recreate(&mut commands);
    xxh3_64(commands.as_bytes())
}

pub(crate) fn of_index(index: &Arc<Index>) -> u64 {
    let is_current = |(known, _): &&(Weak<Index>, u64)| known.as_ptr() == Arc::as_ptr(index);
    if let Some(&(_, hash)) = KNOWN.lock().get(&index.id).filter(is_current) {
        return hash;
    }
    let hash = of_definition(index);
    let mut known = KNOWN.lock();
    known.retain(|_, (index, _)| index.strong_count() > 0);
    known.insert(index.id, (Arc::downgrade(index), hash));
    hash
}

/// Covers the settings that decide how a query is read and scored, too.
pub(super) fn of_query(index: &Arc<Index>, settings: &Settings) -> u64 {
    let figures = [
        of_index(index),
        xxh3_64(settings.search_default_scorer.as_bytes()),
        settings.search_default_dialect.into(),
        settings.search_bm25std_tanh_factor,
        settings.search_min_prefix as u64,
        settings.search_max_prefix_expansions as u64,
        settings.search_max_search_results as u64,
    ];
    xxh3_64(figures.map(u64::to_le_bytes).as_flattened())
}
