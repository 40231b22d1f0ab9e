//! Dense numbers for byte strings.

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Column, HeapSize};

const MAX_INLINE_LEN: usize = 22;

/// A table grows all at once, so the names are spread over several, which keeps each pause short.
const TABLES: usize = 32;

#[derive(Debug, Clone)]
enum Name {
    Inline(u8, [u8; MAX_INLINE_LEN]),
    Boxed(Box<[u8]>),
}

impl Name {
    fn new(bytes: &[u8]) -> Self {
        let mut inline = [0; MAX_INLINE_LEN];
        let Some(start) = inline.get_mut(..bytes.len()) else { return Self::Boxed(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Self::Boxed(bytes) => bytes,
        }
    }
}

#[derive(Debug, Clone)]
struct Entry<V> {
    name: Name,
    value: V,
}

impl<V: Default> Entry<V> {
    fn new(name: &[u8]) -> Self {
        Self { name: Name::new(name), value: V::default() }
    }
}

impl<V: HeapSize> HeapSize for Entry<V> {
    #[inline]
    fn heap_size(&self) -> usize {
        self.value.heap_size()
            + if let Name::Boxed(bytes) = &self.name { bytes.heap_size() } else { 0 }
    }
}

/// Gives each name a number and a value. The numbers of removed names are used again.
#[derive(Debug)]
pub(crate) struct Interner<V> {
    entries: Column<Entry<V>>,
    tables: Box<[HashTable<u32>; TABLES]>,
    hasher: RandomState,
    free: Vec<u32>,
    end: u32,
}

impl<V: Clone + Default + HeapSize> Default for Interner<V> {
    fn default() -> Self {
        Self {
            entries: Column::new(Entry::new(b"")),
            tables: Box::default(),
            hasher: RandomState::new(),
            free: Vec::new(),
            end: 0,
        }
    }
}

/// Goes by bits that a table does not use itself.
fn table_of(hash: u64) -> usize {
    (hash >> 40) as usize % TABLES
}

impl<V: Clone + Default + HeapSize> Interner<V> {
    pub(crate) fn len(&self) -> usize {
        self.end() - self.free.len()
    }

    /// Is above every number in use.
    pub(crate) fn end(&self) -> usize {
        self.end as usize
    }

    #[inline]
    pub(crate) fn find(&self, name: &[u8]) -> Option<u32> {
        let hash = self.hasher.hash_one(name);
        self.tables[table_of(hash)].find(hash, |&id| self.name(id) == name).copied()
    }

    /// Adds a name that is not there yet, with the default value.
    pub(crate) fn add(&mut self, name: &[u8]) -> u32 {
        debug_assert!(self.find(name).is_none());
        let id = self.free.pop().unwrap_or(self.end);
        self.end = self.end.max(id + 1);
        self.entries.update(id, |entry| *entry = Entry::new(name));
        let hash = self.hasher.hash_one(name);
        let rehash = |&id: &u32| self.hasher.hash_one(self.entries.get(id).name.bytes());
        self.tables[table_of(hash)].insert_unique(hash, id, rehash);
        id
    }

    pub(crate) fn remove(&mut self, id: u32) {
        let hash = self.hasher.hash_one(self.name(id));
        if let Ok(entry) = self.tables[table_of(hash)].find_entry(hash, |&other| other == id) {
            entry.remove();
            self.entries.update(id, |entry| *entry = Entry::new(b""));
            self.free.push(id);
        }
    }

    #[inline]
    pub(crate) fn name(&self, id: u32) -> &[u8] {
        self.entries.get(id).name.bytes()
    }

    #[inline]
    pub(crate) fn value(&self, id: u32) -> &V {
        &self.entries.get(id).value
    }

    #[inline]
    pub(crate) fn update<R>(&mut self, id: u32, change: impl FnOnce(&mut V) -> R) -> R {
        self.entries.update(id, |entry| change(&mut entry.value))
    }

    pub(crate) fn heap_size(&self) -> usize {
        let tables: usize =
            self.tables.iter().map(|table| size_of_val(table) + table.allocation_size()).sum();
        tables + self.entries.heap_size() + self.free.capacity() * size_of::<u32>()
    }
}
