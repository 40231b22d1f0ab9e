//! Loading the cells that a command names, ahead of the command.

use slotwise_collections::Probe;
use slotwise_collections::array::Array;
use slotwise_engine::Args;
use slotwise_engine::keyspace::Item;
use slotwise_resp::parse_integer;

/// For `key index ...`.
pub(super) fn first_index(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(1, &args[2..3], item, probe)
}

/// For `key index [index ...]`.
pub(super) fn indexes(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(1, &args[2..], item, probe)
}

/// For `key index value [index value ...]`.
pub(super) fn pairs(item: &Item, args: Args, probe: &mut Probe) -> bool {
    every(2, &args[2..], item, probe)
}

pub(super) fn cursor(item: &Item, _: Args, probe: &mut Probe) -> bool {
    loaded(item, probe).inspect(|array| array.prefetch_cell(array.cursor)).is_none()
}

fn every(step: usize, indexes: Args, item: &Item, probe: &Probe) -> bool {
    let Some(array) = loaded(item, probe) else { return true };
    let indexes = indexes.iter().step_by(step).take(Probe::MAX_MEMBERS);
    indexes.filter_map(|it| parse_integer(it)).for_each(|it| array.prefetch_cell(it as u64));
    false
}

/// The array, from the second stage on. The first stage loads the array's own fields.
fn loaded<'a>(item: &'a Item, probe: &Probe) -> Option<&'a Array> {
    let array = item.get::<Array>().ok()?;
    if probe.stage == 0 {
        array.prefetch();
        return None;
    }
    Some(array)
}
