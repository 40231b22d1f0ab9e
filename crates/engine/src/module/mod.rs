//! The seam through which another crate adds commands and types of value.
//!
//! A [`Module`] names its families of [`Command`](crate::Command)s and its [`Type`]s. Handlers
//! reach their values with [`Context::value`] and its siblings, and report each write with
//! [`Context::value_changed`]. That is all that sharding, transactions, scripts, access control,
//! expiry, eviction, snapshots, DUMP, the append-only log and replication need of a module.
//!
//! A value is stored as Redis stores those of its modules: its type's ID, and then the numbers and
//! strings that [`Value::save`] writes. `docs/modules.md` has an example.

pub mod c_module;
mod keys;
mod state;

use std::any::Any;

use keys::Stored;
pub use slotwise_collections::defrag::{Defrag, Progress};
pub use state::{Moment, State};

#[cfg(doc)]
use crate::Context;
use crate::keyspace::Item;
use crate::rdb::module::TypeId;
pub use crate::rdb::module::{Input, Malformed, Output};
use crate::{Family, Server};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/modules.md")]
struct Guide;

/// Commands and types that come together, under one entry of MODULE LIST.
pub struct Module {
    pub(crate) name: &'static str,
    pub(crate) version: u32,
    pub(crate) families: &'static [&'static Family],
    pub(crate) types: &'static [&'static Type],
    /// `None` if the module is built in.
    pub(crate) c_module: Option<&'static c_module::CModule>,
}

impl Module {
    /// Make the families with [`Family::of_module`].
    pub const fn new(
        name: &'static str,
        version: u32,
        families: &'static [&'static Family],
        types: &'static [&'static Type],
    ) -> Self {
        Self { name, version, families, types, c_module: None }
    }
}

/// A type of value, as files and clients know it.
pub struct Type {
    pub(crate) id: TypeId,
    /// The latest version that can be read.
    pub(crate) latest: u16,
    pub(crate) shown_name: &'static str,
    pub(crate) loader: &'static dyn Loader,
    pub(crate) propagates_copies_whole: bool,
}

impl Type {
    /// `name` marks the type's values in files for ever, and `version` is that of the form which
    /// [`Value::save`] writes. `load`, a function or a closure, reads that form and all earlier
    /// ones. It must trust nothing that it reads, since any client can RESTORE.
    ///
    /// # Panics
    /// Unless `name` is nine of `A-Z a-z 0-9 - _`, and `version` is below 1024.
    pub const fn new<T: Value>(
        name: &'static str,
        version: u16,
        load: &'static (impl Fn(&mut Input) -> Result<T, Malformed> + Sync),
    ) -> Self {
        let id = TypeId::new(name, version).expect("the type's name and version are valid");
        Self { id, latest: version, shown_name: name, loader: load, propagates_copies_whole: false }
    }

    /// For a type that can also read forms that are later than the one that it writes.
    pub const fn reading_up_to(self, latest: u16) -> Self {
        Self { latest, ..self }
    }

    /// For a type that Redis refuses to COPY. A copy is then propagated as a RESTORE.
    pub const fn propagating_copies_whole(self) -> Self {
        Self { propagates_copies_whole: true, ..self }
    }

    /// What TYPE shows in place of the stored name.
    pub const fn shown_as(self, shown_name: &'static str) -> Self {
        Self { shown_name, ..self }
    }
}

/// What a module keeps under a key. COPY clones it.
pub trait Value: Any + Clone + Send {
    /// The value's type, which its module must list.
    fn value_type(&self) -> &'static Type;

    /// Writes all that the type's `load` needs to build the same value.
    fn save(&self, out: &mut Output);

    /// The heap bytes that the value owns, for MEMORY USAGE.
    fn memory_usage(&self) -> usize;

    /// Roughly how many allocations dropping the value frees, counting one more for each 64 KiB.
    /// Above a few dozen, the value is dropped on another thread.
    fn free_effort(&self) -> usize;

    /// Roughly how many elements a command can read of the value. It must be quick to tell. On a value
    /// with tens of thousands, a command whose [`Effort`](crate::Effort) is not bounded counts as slow.
    fn weight(&self) -> usize {
        self.free_effort()
    }

    /// Offers each allocation that the value owns to active defragmentation, which may move it. Loop
    /// over many parts with [`Defrag::each`]. By default the allocations stay where they are.
    fn defrag(&mut self, _: &mut Defrag) -> Progress {
        Ok(())
    }

    /// Reports the terms under which [`Context::values_filed_under`] finds the value, however its
    /// key came to exist. The terms may change only within [`Context::refile_value`].
    fn terms(&self, _visit: &mut dyn FnMut(&[u8])) {}

    /// Reports the sequences of parts that DEBUG DIGEST takes in. The order of the sequences does not matter.
    fn digest(&self, _sequence: &mut dyn FnMut(&[&[u8]])) {}

    /// Reports the other keys that the value names, which may or may not exist. A command that
    /// declares [`links`](crate::Command::links) may touch them. After adding one, call
    /// [`Context::note_links`].
    fn links(&self, _visit: &mut dyn FnMut(&[u8])) {}

    /// Notes that `old`, a key that links to this value, has been renamed to `new`.
    fn relink(&mut self, _old: &[u8], _new: &[u8]) {}
}

/// A type's `load`, whatever it returns.
pub(crate) trait Loader: Sync {
    fn load(&self, input: &mut Input, key: &[u8], expiry: Option<u64>) -> Result<Item, Malformed>;

    fn c_module(&self) -> Option<&'static dyn c_module::CModuleType> {
        None
    }

    fn state(&self) -> Option<&State> {
        None
    }
}

impl<T: Value, F: Fn(&mut Input) -> Result<T, Malformed> + Sync> Loader for F {
    fn load(&self, input: &mut Input, key: &[u8], expiry: Option<u64>) -> Result<Item, Malformed> {
        self(input).map(|value| Item::object(key, Stored(value), expiry))
    }
}

impl Server {
    pub(crate) fn modules(&self) -> impl ExactSizeIterator<Item = &'static Module> {
        let table = self.commands();
        [&table.modules[..], &table.c_modules.read().modules].concat().into_iter()
    }

    /// The type with this name, whatever the version.
    pub(crate) fn module_type(&self, id: TypeId) -> Option<&'static Type> {
        let among = |modules: &[&'static Module]| {
            let mut types = modules.iter().flat_map(|module| module.types).copied();
            types.find(|known| known.id.is_named(id))
        };
        let table = self.commands();
        among(&table.modules).or_else(|| among(&table.c_modules.read().modules))
    }

    pub(crate) fn module_of(&self, family: &Family) -> Option<&'static Module> {
        self.modules().find(|module| module.families.iter().any(|&own| std::ptr::eq(own, family)))
    }
}
