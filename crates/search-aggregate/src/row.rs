//! Rows, and the names of their cells.

use indexmap::IndexMap;

use crate::{Text, Value};

/// A cell that is `None` is missing, which is not the same as null.
pub type Row = Box<[Option<Value>]>;
pub(crate) type Cells = [Option<Value>];

/// A cell's position in its row. Each is written only once: a name that is given again gets a new slot.
pub(crate) type Slot = usize;

/// The bytes that a row takes, if it shares nothing.
pub(crate) fn row_size(row: &Cells) -> usize {
    size_of::<Row>() + size_of_val(row) + row.iter().flatten().map(Value::heap_size).sum::<usize>()
}

/// The cells that a reply shows.
#[derive(Debug, Clone, Default)]
pub struct Columns {
    pub(crate) named: IndexMap<Text, Slot, ahash::RandomState>,
    /// Holds the map that `LOAD *` gives.
    pub(crate) everything: Option<Slot>,
}

impl Columns {
    /// The names and values of a row's cells, less those that are missing.
    pub fn of<'r>(&'r self, row: &'r Cells) -> impl Iterator<Item = (&'r Text, &'r Value)> + Clone {
        let named = self.named.iter().filter_map(|(name, &slot)| Some((name, row[slot].as_ref()?)));
        let loaded = match self.everything.and_then(|slot| row[slot].as_ref()) {
            Some(Value::Map(pairs)) => &pairs[..],
            _ => &[],
        };
        let is_taken = |name: &Text| self.named.get(name).is_some_and(|&slot| row[slot].is_some());
        named.chain(loaded.iter().filter(move |it| !is_taken(&it.0)).map(|it| (&it.0, &it.1)))
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.named.values().copied().chain(self.everything)
    }
}
