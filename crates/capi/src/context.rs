//! A module's context: whom it acts for, where its reply goes, and what is freed when it ends.

use std::any::Any;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use ahash::HashMap;
use parking_lot::Mutex;
use slotwise_engine::{Args, Caller, Context, Modes};
use slotwise_resp::{Protocol, Reply};

use crate::api::blocking::Blocked;
use crate::api::replies::Answer;
use crate::api::strings::Str;
use crate::api::{self, GetApi};
use crate::ffi::{Handle, Status, module_lock};
use crate::module::Module;

/// A command, and every other callback that takes arguments.
pub(crate) type Callback = extern "C" fn(*const Ctx, *const *const Str, c_int) -> Status;

#[repr(C)]
pub(crate) struct Ctx {
    /// A module finds all other functions through this function, which it expects as the first
    /// field.
    get_api: GetApi,
    pub(crate) this: Weak<Self>,
    pub(crate) module: Option<Arc<Module>>,
    pub(crate) call_kind: CallKind,
    pub(crate) caller: Mutex<Caller>,
    /// `None` if no client gets this context's replies.
    pub(crate) answer: Option<Arc<Mutex<Answer>>>,
    /// Whether the module has propagated a command through this context.
    pub(crate) has_replicated: AtomicBool,
    /// Set once the module has asked that its objects be freed for it. The objects are kept by
    /// address.
    automatic: Mutex<Option<HashMap<usize, Arc<dyn Any + Send + Sync>>>>,
    /// What PoolAlloc has given out.
    pub(crate) pool: Mutex<Vec<Vec<u128>>>,
}

/// Why the module's code is running.
pub(crate) enum CallKind {
    Loading,
    Command {
        args: Vec<Arc<Str>>,
        blocked: Mutex<Option<Arc<Blocked>>>,
    },
    /// A command is to say where its keys are.
    FindingKeys(Mutex<Vec<usize>>),
    Unblocked(Arc<Blocked>),
    TimedOut(Arc<Blocked>),
    Other,
}

impl Ctx {
    pub(crate) fn new(
        module: Option<Arc<Module>>,
        call_kind: CallKind,
        caller: Caller,
        answer: Option<Arc<Mutex<Answer>>>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            get_api: api::get_api,
            this: this.clone(),
            module,
            call_kind,
            caller: Mutex::new(caller),
            answer,
            has_replicated: AtomicBool::new(false),
            automatic: Mutex::default(),
            pool: Mutex::default(),
        })
    }

    /// A context that acts for no client.
    pub(crate) fn detached(module: &Arc<Module>, call_kind: CallKind) -> Arc<Self> {
        Self::new(Some(Arc::clone(module)), call_kind, Caller::default(), None)
    }

    pub(crate) fn caller(&self) -> Caller {
        *self.caller.lock()
    }

    pub(crate) fn run(
        self: &Arc<Self>,
        engine: Option<&mut Context>,
        callback: Callback,
        args: &[Arc<Str>],
    ) -> Status {
        let argv: Vec<_> = args.iter().map(Arc::as_ptr).collect();
        module_lock::enter(engine, || {
            callback(Arc::as_ptr(self), argv.as_ptr(), argv.len() as c_int)
        })
    }

    pub(crate) fn free_automatically(&self) {
        self.automatic.lock().get_or_insert_default();
    }

    /// Stops freeing an object automatically. `None` if the object was not going to be freed.
    pub(crate) fn disown<T>(&self, object: &Handle<T>) -> Option<Arc<dyn Any + Send + Sync>> {
        self.automatic.lock().as_mut()?.remove(&object.address())
    }

    /// Adds to the reply that a client is going to get.
    pub(crate) fn write_answer(&self, reply: &mut Reply) {
        if let Some(answer) = &self.answer {
            answer.lock().move_to(reply);
        }
    }
}

/// Hands an object to the module, which must free it unless `ctx` does so.
pub(crate) fn give<T: Any + Send + Sync>(ctx: Option<&Ctx>, object: Arc<T>) -> *const T {
    let pointer = Arc::as_ptr(&object);
    match ctx.map(|ctx| ctx.automatic.lock()).as_deref_mut() {
        Some(Some(automatic)) => _ = automatic.insert(pointer.addr(), object),
        _ => std::mem::forget(object),
    }
    pointer
}

/// Undoes [`give`].
pub(crate) fn free<T>(ctx: Option<&Ctx>, object: Handle<T>) {
    if ctx.and_then(|ctx| ctx.disown(&object)).is_none() {
        drop(object.take_back());
    }
}

/// Works on the engine as a module does: in the caller's database, without the client's modes.
pub(crate) fn act_for<T>(caller: Caller, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
    module_lock::with_engine(|engine| {
        let outer = engine.caller();
        engine.set_caller(Caller {
            protocol: Protocol::Resp2,
            is_subscriber: false,
            // A context may be older or younger than the script that is running.
            modes: (outer.modes & Modes::IN_SCRIPT)
                | (caller.modes & (Modes::NO_TOUCH | Modes::ASKING | Modes::READS_REPLICAS)),
            ..caller
        });
        let result = work(engine);
        engine.set_caller(outer);
        result
    })
}

pub(crate) fn strings(args: Args) -> Vec<Arc<Str>> {
    args.iter().map(|arg| Str::new(arg)).collect()
}
