//! Loading and unloading a module.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use slotwise_engine::module::c_module::{CModule, CModuleCommand};
use slotwise_engine::{Args, Context};

use crate::api::{commands, timers};
use crate::context::{self, CallKind, Callback, Ctx};
use crate::ffi::{SharedObject, Status, module_lock};
use crate::value::DataType;

static LOADED: Mutex<Vec<Arc<Module>>> = Mutex::new(Vec::new());

pub(crate) struct Module {
    /// The module's name and version, once the module has declared them.
    pub(crate) identity: OnceLock<(String, c_int)>,
    pub(crate) declared: Mutex<Declared>,
    /// How many clients the module has blocked, and has yet to unblock.
    pub(crate) blocked: AtomicUsize,
    shared_object: SharedObject,
}

/// What a module declares while it loads.
#[derive(Default)]
pub(crate) struct Declared {
    pub(crate) commands: Vec<(CModuleCommand, Callback)>,
    pub(crate) types: Vec<&'static DataType>,
    pub(crate) options: c_int,
}

/// What SetModuleOptions can switch on.
#[derive(Clone, Copy)]
pub(crate) enum ModuleOption {
    HandlesIoErrors = 1,
    SignalsChangesItself = 1 << 1,
    HandlesAsyncLoading = 1 << 2,
}

impl ModuleOption {
    /// The options' names, as INFO shows them.
    const NAMES: [(Self, &str); 3] = [
        (Self::HandlesIoErrors, "handle-io-errors"),
        (Self::HandlesAsyncLoading, "handle-repl-async-load"),
        (Self::SignalsChangesItself, "no-implicit-signal-modified"),
    ];
}

impl Module {
    pub(crate) fn name(&self) -> &str {
        self.identity.get().map_or("module", |(name, _)| name)
    }

    pub(crate) fn has_option(&self, option: ModuleOption) -> bool {
        self.declared.lock().options & option as c_int != 0
    }

    /// Why the module cannot be unloaded, in Redis's words.
    fn obstacle(self: &Arc<Self>) -> Option<&'static str> {
        if !self.declared.lock().types.is_empty() {
            Some("the module exports one or more module-side data types, can't unload")
        } else if self.blocked.load(Relaxed) > 0 {
            Some(
                "the module has blocked clients. Please wait for them to be unblocked and try again",
            )
        } else if timers::any_of(self) {
            Some(
                "the module holds timer that is not fired. Please stop the timer or wait until it fires.",
            )
        } else {
            None
        }
    }
}

/// Loads the shared object whose path is the first of `words`, and gives it the other words. All
/// shards must be held, and the server must have been [named](crate::serve).
pub fn load(engine: &mut Context, words: Args) -> Result<(), String> {
    let (path, args) = words.split_first().ok_or("the path is missing")?;
    let module = Arc::new(Module {
        identity: OnceLock::new(),
        declared: Mutex::default(),
        blocked: AtomicUsize::new(0),
        shared_object: SharedObject::open(path).map_err(|error| error.to_string())?,
    });
    let ctx = Ctx::detached(&module, CallKind::Loading);
    let status = ctx.run(Some(engine), module.shared_object.on_load, &context::strings(args));
    let Some((name, version)) = module.identity.get().filter(|_| status != Status::ERR) else {
        timers::stop_all_of(&module);
        return Err("its RedisModule_OnLoad has failed".into());
    };
    let options = ModuleOption::NAMES.iter().filter(|(option, _)| module.has_option(*option));
    let options = options.map(|(_, name)| *name).collect();
    let declared = module.declared.lock();
    commands::register(&module, &declared.commands);
    engine.global().add_c_module(CModule {
        name: name.clone(),
        version: version.cast_unsigned(),
        words: words.iter().map(|word| word.to_vec()).collect(),
        options,
        commands: declared.commands.iter().map(|(command, _)| command.clone()).collect(),
        types: declared.types.iter().map(|data_type| data_type.in_engine()).collect(),
        handler: commands::run,
        key_finder: commands::find_keys,
    });
    tracing::info!(module = name, path = %path.escape_ascii(), "Loaded a module");
    LOADED.lock().push(Arc::clone(&module));
    Ok(())
}

/// All shards must be held. An error is the reason, in Redis's words.
pub fn unload(engine: &mut Context, name: &[u8]) -> Result<(), &'static str> {
    let module = LOADED.lock().iter().find(|module| module.name().as_bytes() == name).cloned();
    let module = module.ok_or(match engine.server().has_module(name) {
        true => "the module can't be unloaded",
        false => "no such module with that name",
    })?;
    module.obstacle().map_or(Ok(()), Err)?;
    // The module lock is held throughout, so that no key finder runs after OnUnload.
    module_lock::enter(Some(engine), || {
        let (on_unload, ctx) =
            (module.shared_object.on_unload, Ctx::detached(&module, CallKind::Other));
        if on_unload.is_some_and(|on_unload| on_unload(Arc::as_ptr(&ctx)) == Status::ERR) {
            return Err("operation not possible.");
        }
        commands::unregister(&module);
        Ok(())
    })?;
    timers::stop_all_of(&module);
    engine.global().remove_c_module(module.name());
    LOADED.lock().retain(|other| !Arc::ptr_eq(other, &module));
    tracing::info!(module = module.name(), "Unloaded a module");
    // Closing the shared object runs its finalisers.
    module_lock::enter(None, || drop(module));
    Ok(())
}
