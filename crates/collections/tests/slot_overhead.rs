//! What ordering by slot costs in memory. The unit tests have tiny segments, and these have real ones.

use slotwise_collections::{Payload, Record, Table};
use slotwise_slots::{SLOTS, slot_of};

/// Of a node with so many shards, one is built.
const SHARDS: usize = 64;
/// The smallest usual record: a 12-byte key with a 16-byte value.
const RECORD_SIZE: usize = 32;

/// The bytes that these keys take, relative to an ordinary table.
fn relative_size(keys: &[Vec<u8>]) -> f64 {
    let [ordered, ordinary] = [Table::by_slot(0, SHARDS), Table::default()].map(|mut table| {
        let empty = table.heap_size(usize::MAX);
        for key in keys {
            table.insert(Record::<()>::new(key, Payload::Inline(b""), None));
        }
        (table.heap_size(usize::MAX) - empty + keys.len() * RECORD_SIZE) as f64
    });
    ordered / ordinary
}

#[test]
fn keys_take_about_as_much_memory_in_any_slots_and_any_order() {
    let mut tags = vec![0; SLOTS];
    (0..110_000).for_each(|tag: u32| tags[slot_of(tag.to_string().as_bytes())] = tag);
    let mut rng = fastrand::Rng::with_seed(1);
    for (len, slots) in [(1500, 256), (15_000, 256), (15_000, 85), (15_000, 3), (15_000, 1)] {
        // With a handful of keys in each slot, the headers of a few small segments show.
        let limit = if len < 10 * slots { 1.10 } else { 1.05 };
        let key =
            |number| format!("{{{}}}{number}", tags[rng.usize(..slots) * SHARDS]).into_bytes();
        let mut keys: Vec<_> = (0..len).map(key).collect();
        let at_random = relative_size(&keys);
        keys.sort_by_cached_key(|key| slot_of(key));
        let in_turn = relative_size(&keys);
        assert!(
            at_random.max(in_turn) < limit,
            "{len} keys, {slots} slots: {at_random}, {in_turn}"
        );
    }
}
