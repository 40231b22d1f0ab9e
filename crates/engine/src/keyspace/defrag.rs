//! Showing a shard's allocations to active defragmentation, in steps.

use slotwise_collections::defrag::{Cursor, Defrag, Paused, Progress};

use super::{Database, Item};

/// How far a walk over one shard has come.
#[derive(Default)]
pub struct DefragCursor {
    keys: Cursor,
    has_met_all_keys: bool,
    /// The values that were too big to finish along with their keys, by database and key.
    postponed: Vec<(usize, Box<[u8]>, Cursor)>,
    /// How many keys the walk has moved something of, and how many nothing.
    pub key_hits: u64,
    pub key_misses: u64,
}

impl DefragCursor {
    pub(crate) fn step(
        &mut self,
        databases: &mut [Database],
        max_fields: usize,
        defrag: &mut Defrag,
    ) -> Progress {
        while let Some((db, key, cursor)) = self.postponed.last_mut() {
            let table = databases[*db].keys.table_to_defrag();
            if let Ok(entry_ref) = table.find(key) {
                defrag_value(&mut table[entry_ref], cursor, usize::MAX, defrag)?;
            }
            self.postponed.pop();
            if defrag.is_spent() {
                return Err(Paused);
            }
        }
        if !self.has_met_all_keys {
            defrag.resume(&mut self.keys, usize::MAX, |defrag| {
                defrag.each(databases.iter_mut().enumerate(), |defrag, (db, database)| {
                    database.keys.table_to_defrag().defrag(defrag, |defrag, item| {
                        let (hits, mut cursor) = (defrag.hits, Cursor::default());
                        item.defrag(defrag);
                        if defrag_value(item, &mut cursor, max_fields, defrag).is_err() {
                            self.postponed.push((db, item.key().into(), cursor));
                        }
                        self.key_hits += u64::from(defrag.hits > hits);
                        self.key_misses += u64::from(defrag.hits == hits);
                    })
                })
            })?;
            self.has_met_all_keys = true;
        }
        if self.postponed.is_empty() { Ok(()) } else { Err(Paused) }
    }
}

fn defrag_value(
    item: &mut Item,
    cursor: &mut Cursor,
    limit: usize,
    defrag: &mut Defrag,
) -> Progress {
    let Some(value) = item.value_mut() else { return Ok(()) };
    defrag.resume(cursor, limit, |defrag| value.defrag(defrag))
}
