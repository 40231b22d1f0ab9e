//! C modules: libraries that are loaded while the server runs, and are written for one thread.
//!
//! Their commands hold all shards, and are looked for only after a name has missed the command
//! table. Their values are freed where and when they leave the keyspace, since a module may keep
//! track of them. What a module declares is leaked, as planned commands and statistics refer to it.

use std::any::Any;

use ahash::HashMap;
use slotwise_config::Settings;
use slotwise_resp::Reply;

use super::{Input, Loader, Malformed, Module, Moment, Output, Type};
use crate::keyspace::{self, Item};
use crate::rdb::module::TypeId;
use crate::rdb::{self, Kind, Save, Writer};
use crate::recreate::Recreate;
use crate::{
    Args, Command, CommandTable, Context, Error, Family, Flags, GlobalContext, KeyFlags, KeySpec,
    Outcome, Server, flags,
};

/// All that a C module declares.
pub struct CModule {
    pub name: String,
    pub version: u32,
    /// The path of its library, and then its arguments.
    pub words: Vec<Vec<u8>>,
    /// The module's options, as INFO shows them.
    pub options: Vec<&'static str>,
    pub commands: Vec<CModuleCommand>,
    pub types: Vec<&'static Type>,
    /// The handler of all the module's commands.
    pub handler: fn(&mut Context, Args, &mut Reply) -> Outcome,
    /// Finds the keys of the commands that report their own keys.
    pub key_finder: fn(Args, &mut dyn FnMut(usize, KeyFlags)),
}

/// A C module's command. Its declared keys matter to access control and to client-side caching. The
/// command may touch any other keys too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CModuleCommand {
    pub name: String,
    pub flags: Flags,
    /// The index of the first key, or zero if the command has no keys.
    pub first_key: usize,
    /// The index of the last key, from the end if negative.
    pub last_key: isize,
    pub key_step: usize,
    pub finds_keys: bool,
}

impl CModuleCommand {
    /// What a C module's command is taken to do with each key.
    pub const KEY_USE: KeyFlags = flags!(KeyFlags: RW | ACCESS | UPDATE);

    fn declare(&'static self, c_module: &CModule) -> Command {
        let flags = self.flags | Flags::GLOBAL | Flags::C_MODULE;
        let (first, last) = (self.first_key, self.last_key);
        let last = if last < 0 { last } else { last.saturating_sub_unsigned(first).max(0) };
        let keys =
            (first > 0).then(|| KeySpec::range(first, last, self.key_step.max(1), Self::KEY_USE));
        let command = Command::new(&self.name, -1, flags, c_module.handler);
        let command = command.optional_keys(Vec::from_iter(keys).leak());
        if self.finds_keys { command.keys_by(c_module.key_finder) } else { command }
    }
}

pub trait CModuleType: Sync {
    fn load(
        &'static self,
        key: &[u8],
        input: &mut Input,
    ) -> Result<Box<dyn CModuleValue>, Malformed>;

    /// Saves what belongs to no key. False if the snapshot is to say nothing of the type here.
    fn save_state(&self, moment: Moment, out: &mut Output) -> bool;

    /// The context holds all shards.
    fn load_state(
        &self,
        ctx: &mut Context,
        moment: Moment,
        input: &mut Input,
    ) -> Result<(), Malformed>;
}

/// A C module's value. Unlike a [`Value`](super::Value), it knows its key, and may refuse to be
/// copied.
pub trait CModuleValue: Any + Send {
    fn value_type(&self) -> &'static Type;

    fn save(&self, out: &mut Output);

    /// Writes the commands that would build the value.
    fn rewrite(&self, out: &mut Reply);

    fn memory_usage(&self, samples: usize) -> usize;

    /// A copy for another key, or the text of an error reply.
    fn copy(&self, key: &[u8]) -> Result<Box<dyn CModuleValue>, &'static str>;

    fn move_to(&mut self, key: &[u8]);
}

impl Type {
    /// `None` unless the name and version are as [`new`](Self::new) wants them.
    pub fn of_c_module(
        name: &str,
        version: u16,
        c_module: &'static dyn CModuleType,
    ) -> Option<Self> {
        Some(Self {
            id: TypeId::new(name, version)?,
            latest: version,
            shown_name: name.to_owned().leak(),
            propagates_copies_whole: false,
            loader: Box::leak(Box::new(CModuleLoader(c_module))),
        })
    }

    /// Whether `name` is the type's name in files.
    pub fn is_named(&self, name: &str) -> bool {
        TypeId::new(name, 0).is_some_and(|id| self.id.is_named(id))
    }

    /// What DUMP gives for a value that is saved like this.
    pub fn dump(&self, save: impl Fn(&mut Output)) -> Vec<u8> {
        struct Saved<F>(TypeId, F);
        impl<F: Fn(&mut Output)> Save for Saved<F> {
            fn save(&self, out: &mut Writer) -> Kind {
                rdb::module::save_as(self.0, out, &self.1)
            }
        }
        rdb::dump_value(&Saved(self.id, save))
    }
}

struct CModuleLoader(&'static dyn CModuleType);

impl Loader for CModuleLoader {
    fn load(&self, input: &mut Input, key: &[u8], expiry: Option<u64>) -> Result<Item, Malformed> {
        self.0.load(key, input).map(|value| Item::object(key, CModuleObject(value), expiry))
    }

    fn c_module(&self) -> Option<&'static dyn CModuleType> {
        Some(self.0)
    }
}

/// A C module's value, as one of the keyspace's.
pub(crate) struct CModuleObject(pub(crate) Box<dyn CModuleValue>);

impl keyspace::Value for CModuleObject {
    fn type_name(&self) -> &'static str {
        self.0.value_type().shown_name
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn duplicate(&self) -> Box<dyn keyspace::Value> {
        unreachable!("`Item::copy_for` asks the module")
    }

    fn memory_usage(&self, samples: usize) -> usize {
        self.0.memory_usage(samples)
    }

    fn free_effort(&self) -> usize {
        0
    }
}

impl Save for CModuleObject {
    fn save(&self, out: &mut Writer) -> Kind {
        rdb::module::save_as(self.0.value_type().id, out, |out| self.0.save(out))
    }
}

impl Recreate for CModuleObject {
    fn recreate(&self, _: &[u8], out: &mut Reply) {
        self.0.rewrite(out);
    }
}

impl Item {
    /// A copy that is going to be [renamed](Self::renamed) to `key`.
    pub(crate) fn copy_for(&self, key: &[u8]) -> Outcome<Self> {
        let Ok(CModuleObject(value)) = self.get() else {
            return Ok(self.clone());
        };
        Ok(Self::object(key, CModuleObject(value.copy(key).map_err(Error::new)?), self.expiry()))
    }
}

/// The command table's C modules.
#[derive(Default)]
pub(crate) struct CModules {
    pub(crate) modules: Vec<&'static Module>,
    /// The modules' commands by name, in lower case.
    commands: HashMap<Vec<u8>, &'static Command>,
    /// A module that is loaded again gets its earlier commands back, and with them their
    /// statistics.
    families: HashMap<&'static [CModuleCommand], &'static Family>,
}

impl CModules {
    fn family_of(&mut self, c_module: &'static CModule) -> &'static Family {
        self.families.entry(&c_module.commands).or_insert_with(|| {
            let commands = c_module.commands.iter().map(|command| command.declare(c_module));
            Box::leak(Box::new(Family::of_module("", Vec::from_iter(commands).leak())))
        })
    }

    pub(crate) fn families(&self) -> Vec<&'static Family> {
        self.modules.iter().flat_map(|module| module.families).copied().collect()
    }

    fn index_commands(&mut self) {
        let commands = self.families().into_iter().flat_map(|family| family.commands);
        self.commands =
            commands.map(|command| (command.name.to_ascii_lowercase().into(), command)).collect();
    }
}

impl CommandTable {
    #[cold]
    pub(crate) fn c_module_command(&self, name: &[u8]) -> Option<&'static Command> {
        let c_modules = self.c_modules.read();
        if c_modules.commands.is_empty() {
            return None;
        }
        c_modules.commands.get(&name.to_ascii_lowercase()).copied()
    }

    pub(crate) fn c_module_types(&self) -> Vec<&'static Type> {
        self.c_modules.read().modules.iter().flat_map(|module| module.types).copied().collect()
    }
}

impl Server {
    pub fn has_module(&self, name: &[u8]) -> bool {
        self.modules().any(|module| module.name.as_bytes() == name)
    }

    /// Whether a module's type has this name in files.
    pub fn has_type(&self, name: &str) -> bool {
        TypeId::new(name, 0).is_some_and(|id| self.module_type(id).is_some())
    }
}

impl GlobalContext<'_, '_> {
    /// Adds a C module. Its commands' and types' names must be free, and all shards must be held.
    pub fn add_c_module(&mut self, c_module: CModule) {
        let c_module: &'static CModule = Box::leak(Box::new(c_module));
        self.change_c_modules(|c_modules| {
            let families = vec![c_modules.family_of(c_module)].leak();
            let module = Module::new(&c_module.name, c_module.version, families, &c_module.types);
            c_modules
                .modules
                .push(Box::leak(Box::new(Module { c_module: Some(c_module), ..module })));
        });
    }

    /// Removes a C module, which must have no types. All shards must be held.
    pub fn remove_c_module(&mut self, name: &str) {
        self.change_c_modules(|c_modules| c_modules.modules.retain(|module| module.name != name));
    }

    fn change_c_modules(&mut self, change: impl FnOnce(&mut CModules)) {
        let mut settings = self.settings().clone();
        let mut c_modules = self.server().commands().c_modules.write();
        change(&mut c_modules);
        c_modules.index_commands();
        let loaded = c_modules.modules.iter().filter_map(|module| module.c_module);
        settings.loadmodule = loaded.map(|c_module| c_module.words.clone()).collect();
        drop(c_modules);
        self.change_module_settings(settings);
    }

    /// Puts into force settings that differ only in what concerns modules. All shards must be held.
    pub fn change_module_settings(&mut self, settings: Settings) {
        self.change_shared(|shared| shared.settings = settings.into());
    }
}
