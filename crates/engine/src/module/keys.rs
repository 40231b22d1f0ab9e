//! Modules' values in the keyspace.

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_config::Events;
use slotwise_resp::Reply;

use super::Value;
use crate::rdb::{self, Kind, Save, Writer};
use crate::recreate::{Recreate, restore};
use crate::{Context, Outcome, keyspace};

/// A module's value, as one of the keyspace's.
#[derive(Clone)]
pub(super) struct Stored<T>(pub(super) T);

impl<T: Value> keyspace::Value for Stored<T> {
    fn type_name(&self) -> &'static str {
        self.0.value_type().shown_name
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn duplicate(&self) -> Box<dyn keyspace::Value> {
        Box::new(self.clone())
    }

    fn propagates_copies_whole(&self) -> bool {
        self.0.value_type().propagates_copies_whole
    }

    fn memory_usage(&self, _: usize) -> usize {
        self.0.memory_usage()
    }

    fn free_effort(&self) -> usize {
        self.0.free_effort()
    }

    fn weight(&self) -> usize {
        self.0.weight()
    }

    fn terms(&self, visit: &mut dyn FnMut(&[u8])) {
        self.0.terms(visit);
    }

    fn digest(&self, sequence: &mut dyn FnMut(&[&[u8]])) {
        self.0.digest(sequence);
    }

    fn links(&self, visit: &mut dyn FnMut(&[u8])) {
        self.0.links(visit);
    }

    fn relink(&mut self, old: &[u8], new: &[u8]) {
        self.0.relink(old, new);
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.0.defrag(defrag)
    }
}

impl<T: Value> Save for Stored<T> {
    fn save(&self, out: &mut Writer) -> Kind {
        rdb::module::save(&self.0, out)
    }
}

impl<T: Value> Recreate for Stored<T> {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        restore(key, self, out);
    }
}

impl keyspace::Item {
    /// The module's value, if the item holds a `T`. An [`Observer`](keyspace::Observer) reads values so.
    pub fn module_value<T: Value>(&self) -> Option<&T> {
        self.get::<Stored<T>>().ok().map(|stored| &stored.0)
    }
}

/// A key that holds anything but a `T` gives the WRONGTYPE error. The running command must have
/// declared the key.
impl Context<'_> {
    /// Reads a module's value, which counts as a hit or a miss. Several can be held at once.
    #[inline]
    pub fn value<T: Value>(&self, key: &[u8]) -> Outcome<Option<&T>> {
        Ok(self.get::<Stored<T>>(key)?.map(|stored| &stored.0))
    }

    /// As [`value`](Self::value), but counted as neither a hit nor a miss, as suits a command that
    /// writes.
    #[inline]
    pub fn peek_value<T: Value>(&self, key: &[u8]) -> Outcome<Option<&T>> {
        self.peek(key).map(|item| Ok(&item.get::<Stored<T>>()?.0)).transpose()
    }

    /// Each `T` that has `term` among its [terms](Value::terms), with its key, on the held shards.
    pub fn values_filed_under<'c, T: Value>(
        &'c self,
        term: &[u8],
    ) -> impl Iterator<Item = (&'c [u8], &'c T)> {
        self.items_with_term(term).filter_map(|item| Some((item.key(), item.module_value()?)))
    }

    /// Makes a change that may alter a value's terms. `None` if the key does not exist.
    pub fn refile_value<T: Value, R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut T) -> R,
    ) -> Outcome<Option<R>> {
        self.reindex(key, |stored: &mut Stored<T>| change(&mut stored.0))
    }

    /// A module's value, to be changed.
    #[inline]
    pub fn value_mut<'c, T: Value>(&'c mut self, key: &'c [u8]) -> Outcome<Option<&'c mut T>> {
        Ok(self.get_mut::<Stored<T>>(key)?.map(|stored| &mut stored.0))
    }

    /// As [`value_mut`](Self::value_mut), creating the key if need be. Check all arguments first,
    /// so that an error leaves no value behind.
    #[inline]
    pub fn value_or_insert_with<'c, T: Value>(
        &'c mut self,
        key: &'c [u8],
        create: impl FnOnce() -> T,
    ) -> Outcome<&'c mut T> {
        Ok(&mut self.get_or_insert_with(key, || Stored(create()))?.0)
    }

    /// Removes a key of any type, and says whether it existed. The handler reports that itself.
    pub fn remove_value(&mut self, key: &[u8]) -> bool {
        self.entry(key).take().map(|item| self.dispose(item)).is_some()
    }

    /// Must follow each write to a module's value: it breaks WATCHes, notifies subscribers of
    /// `event`, and has the command logged as it was called. A command that would not repeat to the
    /// same data also calls [`log_as`](Self::log_as).
    #[inline]
    pub fn value_changed(&mut self, key: &[u8], event: &str) {
        self.changed(key, Events::MODULE, event);
    }
}
