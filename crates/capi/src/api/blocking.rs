//! Blocked clients, and the threads that work for them.
//!
//! The engine suspends the client's command, and runs its handler once more to end the wait: when
//! the module unblocks the client, when its time is up, or when it has gone.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use slotwise_engine::{Caller, Context};
use slotwise_resp::Reply;

use super::replies::{self, Answer};
use super::strings::Str;
use crate::background;
use crate::context::{CallKind, Callback, Ctx};
use crate::ffi::{Handle, Opaque, Status, module_lock};
use crate::module::Module;

exports! {
    BlockClient = block,
    UnblockClient = unblock,
    AbortBlock = abort,
    SetDisconnectCallback = set_disconnect_callback,
    IsBlockedReplyRequest = is_reply_request,
    IsBlockedTimeoutRequest = is_timeout_request,
    GetBlockedClientPrivateData = private_data,
    GetBlockedClientHandle = handle,
    BlockedClientDisconnected = has_disconnected,
    GetThreadSafeContext = context_for,
    GetDetachedThreadSafeContext = detached_context,
    FreeThreadSafeContext = free_context,
    ThreadSafeContextLock = lock,
    ThreadSafeContextTryLock = try_lock,
    ThreadSafeContextUnlock = unlock,
}

/// Even idle shards take a moment to arrive.
const TRY_LOCK_TIMEOUT: Duration = Duration::from_millis(10);

/// The blocked clients, by client ID.
static WAITING: Mutex<BTreeMap<u64, Arc<Blocked>>> = Mutex::new(BTreeMap::new());

type OnDisconnect = extern "C" fn(*const Ctx, *const Blocked);
type FreeData = extern "C" fn(*const Ctx, Opaque);

pub(crate) struct Blocked {
    module: Arc<Module>,
    caller: Caller,
    pub(super) args: Vec<Arc<Str>>,
    /// In milliseconds, or zero for none.
    timeout: u64,
    on_reply: Option<Callback>,
    on_timeout: Option<Callback>,
    on_disconnect: Mutex<Option<OnDisconnect>>,
    free_data: Option<FreeData>,
    /// What thread-safe contexts have replied.
    answer: Arc<Mutex<Answer>>,
    is_aborted: AtomicBool,
    /// The module's data, once the engine has handled the module's UnblockClient.
    data: Mutex<Option<Opaque>>,
    /// Whether the client's wait had ended before UnblockClient was handled.
    has_disconnected: AtomicBool,
}

impl Blocked {
    /// Has the client wait, now that its command has returned.
    pub(super) fn begin(self: Arc<Self>, engine: &mut Context) {
        if !self.is_aborted.load(Relaxed) {
            engine.suspend((self.timeout > 0).then(|| engine.now().saturating_add(self.timeout)));
            WAITING.lock().insert(self.caller.address.id, self);
        }
    }

    fn context(&self, call_kind: CallKind, answer: Option<Arc<Mutex<Answer>>>) -> Arc<Ctx> {
        Ctx::new(Some(Arc::clone(&self.module)), call_kind, self.caller, answer)
    }

    fn answer_with(
        &self,
        engine: &mut Context,
        callback: Callback,
        call_kind: CallKind,
        reply: &mut Reply,
    ) {
        let ctx = self.context(call_kind, Some(Answer::new(self.caller.protocol)));
        ctx.run(Some(engine), callback, &self.args);
        ctx.write_answer(reply);
    }

    fn finish(self: Arc<Self>, engine: &mut Context, data: Opaque) {
        let client = self.caller.address.id;
        *self.data.lock() = Some(data);
        if WAITING.lock().get(&client).is_some_and(|waiting| Arc::ptr_eq(waiting, &self)) {
            engine.resume(client);
            WAITING.lock().remove(&client);
        } else {
            self.has_disconnected.store(true, Relaxed);
        }
        if let (Some(free), Some(data)) = (self.free_data, data.non_null()) {
            let ctx = self.context(CallKind::Unblocked(Arc::clone(&self)), None);
            module_lock::enter(Some(engine), || free(Arc::as_ptr(&ctx), data));
        }
        self.module.blocked.fetch_sub(1, Relaxed);
    }
}

/// Ends the wait of the engine's caller.
pub(super) fn resume(engine: &mut Context, reply: &mut Reply) {
    let client = engine.caller().address.id;
    // A callback that is ending the wait may itself kill or unblock the client.
    let Some(blocked) = WAITING.lock().remove(&client) else {
        return;
    };
    let this = Arc::clone(&blocked);
    let (is_unblocked, on_disconnect) =
        (blocked.data.lock().is_some(), *blocked.on_disconnect.lock());
    if is_unblocked {
        if let Some(callback) = blocked.on_reply.filter(|_| !blocked.is_aborted.load(Relaxed)) {
            blocked.answer_with(engine, callback, CallKind::Unblocked(this), reply);
        }
        blocked.answer.lock().move_to(reply);
    } else if engine.server().clients.get(client).is_none() {
        if let Some(callback) = on_disconnect {
            let ctx = blocked.context(CallKind::Other, None);
            module_lock::enter(Some(engine), || callback(Arc::as_ptr(&ctx), Arc::as_ptr(&blocked)));
        }
    } else if let Some(callback) = blocked.on_timeout {
        blocked.answer_with(engine, callback, CallKind::TimedOut(this), reply);
    } else {
        reply.null_array();
    }
}

/// A client that cannot wait gets an error, and the module a handle that leads nowhere.
extern "C" fn block(
    ctx: Handle<Ctx>,
    on_reply: Option<Callback>,
    on_timeout: Option<Callback>,
    free_data: Option<FreeData>,
    timeout: i64,
) -> *const Blocked {
    let (Some(module), CallKind::Command { args, blocked: slot }) = (&ctx.module, &ctx.call_kind)
    else {
        return ptr::null();
    };
    let caller = ctx.caller();
    let blocked = Arc::new(Blocked {
        module: Arc::clone(module),
        caller,
        args: args.clone(),
        timeout: timeout.try_into().unwrap_or(1),
        on_reply,
        on_timeout,
        on_disconnect: Mutex::default(),
        free_data,
        answer: Answer::new(caller.protocol),
        data: Mutex::default(),
        is_aborted: AtomicBool::new(false),
        has_disconnected: AtomicBool::new(false),
    });
    module.blocked.fetch_add(1, Relaxed);
    if module_lock::with_engine(|engine| engine.can_suspend()) == Some(true) {
        *slot.lock() = Some(Arc::clone(&blocked));
    } else {
        let place = if caller.in_script() { "Lua script" } else { "transaction" };
        replies::write(&ctx, |reply| {
            reply.error(format!("ERR Blocking module command called from {place}"))
        });
    }
    Arc::into_raw(blocked)
}

extern "C" fn unblock(blocked: Handle<Blocked>, data: Opaque) -> Status {
    let blocked = blocked.take_back();
    crate::post(move |engine| blocked.finish(engine, data));
    Status::OK
}

extern "C" fn abort(blocked: Handle<Blocked>) -> Status {
    blocked.is_aborted.store(true, Relaxed);
    *blocked.on_disconnect.lock() = None;
    unblock(blocked, Opaque::NULL)
}

extern "C" fn set_disconnect_callback(blocked: Handle<Blocked>, callback: Option<OnDisconnect>) {
    *blocked.on_disconnect.lock() = callback;
}

fn ending(ctx: &Ctx) -> Option<&Arc<Blocked>> {
    match &ctx.call_kind {
        CallKind::Unblocked(blocked) | CallKind::TimedOut(blocked) => Some(blocked),
        _ => None,
    }
}

extern "C" fn is_reply_request(ctx: Handle<Ctx>) -> c_int {
    matches!(ctx.call_kind, CallKind::Unblocked(_)).into()
}

extern "C" fn is_timeout_request(ctx: Handle<Ctx>) -> c_int {
    matches!(ctx.call_kind, CallKind::TimedOut(_)).into()
}

extern "C" fn private_data(ctx: Handle<Ctx>) -> Opaque {
    ending(&ctx).and_then(|blocked| *blocked.data.lock()).unwrap_or(Opaque::NULL)
}

extern "C" fn handle(ctx: Handle<Ctx>) -> *const Blocked {
    ending(&ctx).map_or(ptr::null(), Arc::as_ptr)
}

extern "C" fn has_disconnected(ctx: Handle<Ctx>) -> c_int {
    ending(&ctx).is_some_and(|blocked| blocked.has_disconnected.load(Relaxed)).into()
}

extern "C" fn context_for(blocked: Option<Handle<Blocked>>) -> *const Ctx {
    Arc::into_raw(match blocked {
        Some(blocked) => blocked.context(CallKind::Other, Some(Arc::clone(&blocked.answer))),
        None => Ctx::new(None, CallKind::Other, Caller::default(), None),
    })
}

extern "C" fn detached_context(ctx: Handle<Ctx>) -> *const Ctx {
    Arc::into_raw(Ctx::new(ctx.module.clone(), CallKind::Other, Caller::default(), None))
}

extern "C" fn free_context(ctx: Handle<Ctx>) {
    drop(ctx.take_back());
}

extern "C" fn lock(_: Option<Handle<Ctx>>) {
    while !module_lock::lock(None) {
        std::thread::sleep(background::RETRY_INTERVAL);
    }
}

extern "C" fn try_lock(_: Option<Handle<Ctx>>) -> Status {
    if module_lock::lock(Some(TRY_LOCK_TIMEOUT)) {
        return Status::OK;
    }
    crate::ffi::variadic::set_errno(libc::EBUSY);
    Status::ERR
}

extern "C" fn unlock(_: Option<Handle<Ctx>>) {
    module_lock::unlock();
}
