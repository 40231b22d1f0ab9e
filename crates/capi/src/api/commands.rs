//! A module's name, its commands, and running them.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use slotwise_engine::module::c_module::CModuleCommand;
use slotwise_engine::{Args, Caller, Context, Flags, KeyFlags, Outcome, Unresolved};
use slotwise_resp::Reply;

use super::call_replies::CallReply;
use super::replies::Answer;
use super::{blocking, calls};
use crate::context::{self, CallKind, Callback, Ctx};
use crate::ffi::{Handle, Status, Text, module_lock};
use crate::module::Module;

exports! {
    SetModuleAttribs = set_attributes,
    IsModuleNameBusy = is_name_busy,
    SetModuleOptions = set_options,
    CreateCommand = create,
    IsKeysPositionRequest = is_finding_keys,
    KeyAtPos = key_at,
}

type Handler = (Arc<Module>, Callback);

/// The modules' command handlers, by name in lower case.
static COMMANDS: RwLock<BTreeMap<Vec<u8>, Handler>> = RwLock::new(BTreeMap::new());

const FINDS_KEYS: &str = "getkeys-api";
const FLAGS: &[(&str, Flags)] = &[
    ("write", Flags::WRITE),
    ("readonly", Flags::READONLY),
    ("admin", Flags::ADMIN),
    ("deny-oom", Flags::DENYOOM),
    ("deny-script", Flags::NOSCRIPT),
    ("allow-loading", Flags::LOADING),
    ("pubsub", Flags::PUBSUB),
    ("allow-stale", Flags::STALE),
    ("no-monitor", Flags::SKIP_MONITOR),
    ("no-slowlog", Flags::SKIP_SLOWLOG),
    ("fast", Flags::FAST),
    ("no-auth", Flags::NO_AUTH),
    ("blocking", Flags::BLOCKING),
    ("no-mandatory-keys", Flags::NO_MANDATORY_KEYS),
    ("allow-busy", Flags::ALLOW_BUSY),
    ("random", Flags::empty()),
    ("may-replicate", Flags::MAY_REPLICATE),
    ("no-cluster", Flags::empty()),
    ("touches-arbitrary-keys", Flags::empty()),
    (FINDS_KEYS, Flags::empty()),
];

pub(crate) fn register(module: &Arc<Module>, commands: &[(CModuleCommand, Callback)]) {
    COMMANDS.write().extend(commands.iter().map(|(command, callback)| {
        (command.name.to_ascii_lowercase().into_bytes(), (Arc::clone(module), *callback))
    }));
}

pub(crate) fn unregister(module: &Arc<Module>) {
    COMMANDS.write().retain(|_, (owner, _)| !Arc::ptr_eq(owner, module));
}

/// `None` if the command's module has been unloaded since a transaction queued the command.
fn find(args: Args) -> Option<Handler> {
    COMMANDS.read().get(&args[0].to_ascii_lowercase()).cloned()
}

/// The handler of every module's commands.
pub(crate) fn run(engine: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if engine.is_woken() {
        blocking::resume(engine, reply);
        return Ok(());
    }
    let (module, callback) = find(args).ok_or_else(|| Unresolved::Command.error(args))?;
    let (caller, args) = (engine.caller(), context::strings(args));
    let call_kind = CallKind::Command { args, blocked: Mutex::default() };
    let ctx = Ctx::new(Some(module), call_kind, caller, Some(Answer::new(caller.protocol)));
    let CallKind::Command { args, blocked } = &ctx.call_kind else { unreachable!() };
    ctx.run(Some(engine), callback, args);
    engine.set_caller(Caller { db: ctx.caller().db, ..caller });
    if let Some(blocked) = blocked.lock().take() {
        blocked.begin(engine);
    }
    if caller.is_replay() && !calls::is_nested() {
        judge_replay(&ctx, &args[0].bytes(), reply);
    } else if caller.in_script() {
        // A script takes its commands' replies to be well-formed.
        let mut answer = Reply::default();
        ctx.write_answer(&mut answer);
        match CallReply::parse(Weak::new(), answer.into_bytes()) {
            Some(whole) => reply.raw(whole.encoded()),
            None => reply.error("ERR the module's command did not give exactly one reply"),
        }
    } else {
        ctx.write_answer(reply);
    }
    Ok(())
}

/// Passes an error on, unless the module propagates this command whether or not it fails. Some
/// modules propagate before they check, so their AOFs have commands that failed the first time as
/// well.
fn judge_replay(ctx: &Ctx, name: &[u8], reply: &mut Reply) {
    let mut answer = Reply::default();
    let start = answer.mark();
    ctx.write_answer(&mut answer);
    if let Some(error) = answer.error_since(start) {
        if !ctx.has_replicated.load(Relaxed) {
            return reply.error(error);
        }
        let (command, error) = (name.escape_ascii(), error.escape_ascii().to_string());
        let error = crate::server().settings().loggable(&error);
        tracing::warn!(%command, %error, "Passing over a failure that its module replicates");
    }
    reply.ok();
}

/// The key finder of the commands that have one. A key finder may run while no shard is held.
pub(crate) fn find_keys(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    // The module lock keeps the module from being unloaded between the lookup and the call.
    let found = module_lock::enter(None, || {
        let (module, callback) = find(args)?;
        let ctx = Ctx::detached(&module, CallKind::FindingKeys(Mutex::default()));
        ctx.run(None, callback, &context::strings(args));
        let CallKind::FindingKeys(found) = &ctx.call_kind else { unreachable!() };
        Some(std::mem::take(&mut *found.lock()))
    });
    for at in found.into_iter().flatten().filter(|&at| at < args.len()) {
        visit(at, CModuleCommand::KEY_USE);
    }
}

/// The module, if it is still loading and so may declare things.
pub(super) fn declaring(ctx: &Ctx) -> Option<&Arc<Module>> {
    ctx.module.as_ref().filter(|_| matches!(ctx.call_kind, CallKind::Loading))
}

extern "C" fn set_attributes(ctx: Handle<Ctx>, name: Text, version: c_int, _api_version: c_int) {
    if let Some(module) = declaring(&ctx).filter(|_| is_name_busy(name) == 0) {
        module.identity.get_or_init(|| (String::from_utf8_lossy(name.bytes()).into(), version));
    }
}

extern "C" fn is_name_busy(name: Text) -> c_int {
    crate::server().has_module(name.bytes()).into()
}

extern "C" fn set_options(ctx: Handle<Ctx>, options: c_int) {
    if let Some(module) = &ctx.module {
        module.declared.lock().options = options;
    }
}

extern "C" fn create(
    ctx: Handle<Ctx>,
    name: Text,
    callback: Option<Callback>,
    flags: Text,
    first_key: c_int,
    last_key: c_int,
    key_step: c_int,
) -> Status {
    Status::of(|| {
        let name = str::from_utf8(name.bytes()).ok()?;
        let words = str::from_utf8(flags.bytes()).ok()?.to_ascii_lowercase();
        let flags = words.split_ascii_whitespace().try_fold(Flags::empty(), |all, word| {
            FLAGS.iter().find(|(known, _)| *known == word).map(|&(_, flag)| all | flag)
        })?;
        let mut declared = declaring(&ctx)?.declared.lock();
        let is_taken = crate::server().commands().get(name.as_bytes()).is_some()
            || declared.commands.iter().any(|(other, _)| other.name.eq_ignore_ascii_case(name));
        // These characters would be ambiguous in an ACL rule or in INFO.
        if is_taken || name.is_empty() || name.contains([' ', '\r', '\n', '|', '@', '=', ',']) {
            return None;
        }
        let command = CModuleCommand {
            name: name.into(),
            flags,
            first_key: first_key.try_into().unwrap_or(0),
            last_key: last_key as isize,
            key_step: key_step.try_into().unwrap_or(1),
            finds_keys: words.split_ascii_whitespace().any(|word| word == FINDS_KEYS),
        };
        declared.commands.push((command, callback?));
        Some(())
    })
}

extern "C" fn is_finding_keys(ctx: Handle<Ctx>) -> c_int {
    matches!(ctx.call_kind, CallKind::FindingKeys(_)).into()
}

extern "C" fn key_at(ctx: Handle<Ctx>, position: c_int) {
    if let (CallKind::FindingKeys(found), Ok(position @ 1..)) =
        (&ctx.call_kind, position.try_into())
    {
        found.lock().push(position);
    }
}
