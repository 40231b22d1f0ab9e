//! Loading the fields that a command names, ahead of the command.

use slotwise_collections::{Map, Probe};
use slotwise_engine::Args;
use slotwise_engine::keyspace::Item;

/// For `key field [field ...]`.
pub(super) fn fields(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(1, &args[2..], item, probe)
}

/// For `key field value [field value ...]`.
pub(super) fn pairs(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(2, &args[2..], item, probe)
}

/// For `FIELDS numfields field [field ...]`.
pub(super) fn listed_fields(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(1, listed(args), item, probe)
}

/// For `FIELDS numfields field value [field value ...]`.
pub(super) fn listed_pairs(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(2, listed(args), item, probe)
}

fn listed(args: Args<'_>) -> Args<'_> {
    let keyword = (2..args.len()).find(|&index| args[index].eq_ignore_ascii_case(b"FIELDS"));
    keyword.and_then(|index| args.get(index + 2..)).unwrap_or_default()
}

#[inline]
fn every(step: usize, names: Args, item: &Item, probe: &mut Probe) -> bool {
    item.get::<Map>()
        .is_ok_and(|map| map.prefetch_fields(names.iter().copied().step_by(step), probe))
}
