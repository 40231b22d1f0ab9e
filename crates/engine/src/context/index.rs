//! Finding keys by the [terms](crate::keyspace::Value::terms) of their values.

use super::Context;
use crate::Outcome;
use crate::keyspace::{Item, Value};

impl Context<'_> {
    /// The live items under `term`, in the selected database on the held shards. This is no use of them.
    pub(crate) fn filed_under<'c>(&'c self, term: &[u8]) -> impl Iterator<Item = &'c Item> {
        let tables = self.shards().map(|shard| shard.keys(self.caller.db));
        tables.flat_map(|keys| keys.filed_under(term, b"")).filter(|item| self.is_live(item))
    }

    /// At least as many as [`filed_under`](Self::filed_under) would find, told without looking at them.
    pub fn count_filed_under(&self, term: &[u8]) -> usize {
        self.shards().map(|shard| shard.keys(self.caller.db).count_filed_under(term)).sum()
    }

    /// Makes a change that may alter a value's terms. `None` if the key does not exist.
    pub fn refile<T: Value, R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut T) -> R,
    ) -> Outcome<Option<R>> {
        self.entry(key).refile(|item| item.get_mut().map(change)).transpose()
    }
}
