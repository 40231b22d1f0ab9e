//! Loading the members that a command names, ahead of the command.

use slotwise_collections::Probe;
use slotwise_collections::sorted_set::SortedSet;
use slotwise_engine::Args;
use slotwise_engine::keyspace::Item;

/// For `key member [member ...]`.
pub(crate) fn members(item: &Item, args: Args, probe: &mut Probe) -> bool {
    groups::<1>(item, args, probe)
}

/// For `key member [option]`.
pub(super) fn member(item: &Item, args: Args, probe: &mut Probe) -> bool {
    members(item, &args[..3], probe)
}

/// For groups of `N` arguments that each end with a member, and end the command, whatever options come first.
#[inline]
pub(crate) fn groups<const N: usize>(item: &Item, args: Args, probe: &mut Probe) -> bool {
    let members = args[2..].as_rchunks::<N>().1.iter().map(|group| group[N - 1]);
    item.get::<SortedSet>().is_ok_and(|set| set.prefetch_members(members, probe))
}
