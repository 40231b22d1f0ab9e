//! A large map's table. Every change goes through here, so that the map can be
//! [frozen](crate::frozen).
//!
//! The reader walks the table. A field ahead of the walk is *marked* if the reader is not to see
//! it: the field is new, or its old state has been displaced. The walk clears the marks.

use std::ops::Deref;

use super::{Field, FieldRecord, heap_size_of};
use crate::defrag::{Defrag, Progress};
use crate::frozen::Portion;
use crate::{EntryRef, Frozen, Gauge, Hash, Table, Tally};

#[derive(Clone, Default)]
pub(super) struct Hashed {
    table: Table<FieldRecord>,
    frozen: Frozen<Unread>,
}

struct Unread {
    cursor: u64,
    displaced: Vec<FieldRecord>,
    tally: Tally,
}

impl Unread {
    fn needs(&self, slot: EntryRef, record: &FieldRecord) -> bool {
        slot.is_ahead_of(self.cursor) && !record.is_marked()
    }

    fn keep(&mut self, record: FieldRecord) {
        self.tally.add(size_of::<FieldRecord>() + heap_size_of(&record));
        self.displaced.push(record);
    }
}

impl From<Table<FieldRecord>> for Hashed {
    fn from(table: Table<FieldRecord>) -> Self {
        Self { table, frozen: Frozen::default() }
    }
}

impl Drop for Hashed {
    fn drop(&mut self) {
        self.table.drop_entries();
    }
}

impl Deref for Hashed {
    type Target = Table<FieldRecord>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.table
    }
}

impl Hashed {
    /// Sets a field's value and expiry, and says whether the field is new.
    #[inline]
    pub(super) fn insert(&mut self, field: Field) -> bool {
        let found = self.table.find(field.name);
        match found {
            Ok(slot) => self.overwrite(slot, field),
            Err(hash) => self.insert_new(hash, field),
        }
        found.is_err()
    }

    pub(super) fn set_expiry(&mut self, slot: EntryRef, expiry: Option<u64>) {
        self.edit(slot).set_expiry(expiry);
        self.table.note_deadline(slot);
    }

    pub(super) fn remove_at(&mut self, slot: EntryRef) {
        let record = self.table.remove_at(slot);
        if let Some(unread) = self.frozen.as_mut().filter(|unread| unread.needs(slot, &record)) {
            unread.keep(record);
        }
    }

    pub(super) fn next_due(&mut self, now: u64, budget: &mut usize) -> Option<EntryRef> {
        self.table.next_due(now, budget)
    }

    pub(super) fn freeze(&mut self, gauge: &Gauge) {
        self.frozen.begin(Unread { cursor: 0, displaced: Vec::new(), tally: Tally::new(gauge) });
    }

    pub(super) fn read_frozen(&mut self, mut visit: impl FnMut(Field)) -> bool {
        let (unread, mut portion) = (self.frozen.state(), Portion::default());
        let mut read = |record: &FieldRecord, portion: &mut Portion| {
            let field = Field::of(record);
            portion.count(field.name.len() + field.value.len());
            visit(field);
        };
        while portion.has_room() {
            if let Some(record) = unread.displaced.pop() {
                read(&record, &mut portion);
                unread.tally.subtract(size_of::<FieldRecord>() + heap_size_of(&record));
                continue;
            }
            portion.count(0);
            unread.cursor = self.table.walk(unread.cursor, |record| {
                if record.is_marked() {
                    record.set_marked(false);
                } else {
                    read(record, &mut portion);
                }
            });
            if unread.cursor == 0 {
                *self.frozen = None;
                return false;
            }
        }
        true
    }

    #[inline]
    fn overwrite(&mut self, slot: EntryRef, field: Field) {
        let record = self.edit(slot);
        let same_expiry = record.expiry() == field.expiry;
        match record.inline_mut() {
            Some(value) if same_expiry && value.len() == field.value.len() => {
                value.copy_from_slice(field.value);
            }
            _ => {
                self.table.replace(slot, field.to_record());
                self.hide(slot);
            }
        }
    }

    #[inline]
    fn insert_new(&mut self, hash: Hash, field: Field) {
        let slot = self.table.insert_new(hash, field.to_record());
        self.hide(slot);
    }

    /// Lends a record to be changed.
    #[inline]
    fn edit(&mut self, slot: EntryRef) -> &mut FieldRecord {
        let record = &mut self.table[slot];
        if let Some(unread) = self.frozen.as_mut().filter(|unread| unread.needs(slot, record)) {
            unread.keep(record.clone());
            record.set_marked(true);
        }
        record
    }

    /// Keeps a new record from the reader.
    #[inline]
    fn hide(&mut self, slot: EntryRef) {
        if let Some(unread) = &*self.frozen {
            self.table[slot].set_marked(slot.is_ahead_of(unread.cursor));
        }
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.table.defrag(defrag, |defrag, record| {
            record.defrag(defrag);
            if let Some(value) = record.object_mut() {
                defrag.slice(value);
            }
        })
    }
}
