//! Loading the top of a document ahead of its use. A walk of the tree would miss the cache once for each
//! container in turn, and here the misses of a level overlap.

use slotwise_collections::{Probe, prefetch};
use slotwise_engine::Args;
use slotwise_engine::keyspace::Item;

use crate::value::Json;

/// How many of a container's children are loaded.
const MAX_CHILDREN: usize = 16;

/// For commands whose first key is a document: loads its root container.
pub(crate) fn root(item: &Item, _: Args, probe: &mut Probe) -> bool {
    match item.module_value() {
        Some(root) if probe.stage == 0 => container(root),
        Some(root) => contents(root),
        None => {}
    }
    true
}

/// Loads the containers that are in `parent`.
pub(crate) fn children(parent: &Json) {
    parent.plain_children().take(MAX_CHILDREN).for_each(container);
}

/// Follows [`children`], and loads what those containers hold.
pub(crate) fn grandchildren(parent: &Json) {
    parent.plain_children().take(MAX_CHILDREN).for_each(contents);
}

fn container(value: &Json) {
    match value {
        Json::Array(array) => prefetch(&raw const **array),
        Json::Object(object) => prefetch(&raw const **object),
        _ => {}
    }
}

fn contents(value: &Json) {
    value.plain_children().take(MAX_CHILDREN).for_each(|child| prefetch(child));
}
