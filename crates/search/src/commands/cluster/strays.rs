//! *Strays* are keys in slots that their node does not own, such as those that a migration is bringing or has left
//! behind. They are indexed like any others, but the slot's owner answers for them.

use std::sync::Arc;

use slotwise_engine::{Context, SlotSet, slot_of};
use slotwise_search_index::Exclusion;

use crate::catalog::{DATABASE, Index};
use crate::indexer::Indexer;

/// The slots in which the held shards have strays.
pub(crate) fn slots(ctx: &Context) -> SlotSet {
    ctx.shared().slots.as_ref().map_or(SlotSet::EMPTY, |map| &ctx.slots_with_keys() - &map.served)
}

/// The keys in those `slots` that the index has.
pub(crate) fn documents<'c>(
    ctx: &'c Context,
    index: &Index,
    slots: &'c SlotSet,
) -> impl Iterator<Item = &'c [u8]> {
    let parts = Vec::from_iter(index.parts(ctx));
    let keys = slots.iter().flat_map(|slot| ctx.items_in_slot(slot)).map(|item| item.key());
    keys.filter(move |key| parts.iter().any(|part| part.partition.find(key).is_some()))
}

/// Runs `work` while no search of the index finds a document in those `slots`.
pub(super) fn without<T>(
    ctx: &mut Context,
    index: &Index,
    slots: &SlotSet,
    work: impl FnOnce(&mut Context) -> T,
) -> T {
    let exclude = |ctx: &mut Context, exclusion: Option<Exclusion>| {
        ctx.edit_observers(DATABASE, |indexer: &mut Indexer, _| {
            if indexer.id == index.id {
                indexer.partition.exclude(exclusion.clone());
            }
        });
    };
    // This may empty a partition, which then starts afresh and forgets its exclusion.
    index.catch_up(ctx);
    let slots = slots.clone();
    exclude(ctx, Some(Arc::new(move |key| slots.contains(slot_of(key)))));
    let result = work(ctx);
    exclude(ctx, None);
    result
}
