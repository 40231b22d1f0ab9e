//! Keys of any type.
//!
//! A handle holds a name and no pointer, so nothing that happens to the key can leave the handle
//! dangling. Most functions are the engine's own commands, run without their events and without
//! propagation.

use std::ffi::c_int;
use std::ptr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slotwise_engine::{Args, Caller, Context, Modes};

use super::call_replies::CallReply;
use super::sorted_sets::Cursor;
use super::strings::{self, Str};
use crate::context::{self, Ctx};
use crate::ffi::{Handle, Status};
use crate::module::ModuleOption;

exports! {
    OpenKey = open,
    CloseKey = close,
    KeyExists = exists,
    KeyType = kind,
    ValueLength = len,
    DeleteKey = delete,
    UnlinkKey = delete,
    GetExpire = time_to_live,
    GetAbsExpire = expiry,
    SetExpire = set_time_to_live,
    SetAbsExpire = set_expiry,
    GetKeyNameFromModuleKey = name,
    GetDbIdFromModuleKey = database,
    SignalModifiedKey = signal_change,
}

const WRITE: c_int = 1 << 1;
const NO_TOUCH: c_int = 1 << 16;
const NO_STATS: c_int = 1 << 18;
const NO_EFFECTS: c_int = 1 << 20;
const NO_EXPIRY: i64 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) enum Kind {
    Empty,
    String,
    List,
    Hash,
    Set,
    SortedSet,
    Module,
    Stream,
    Array,
}

pub(crate) struct Key {
    ctx: Weak<Ctx>,
    caller: Caller,
    name: Arc<Str>,
    pub(super) is_writable: bool,
    pub(super) cursor: Mutex<Option<Cursor>>,
}

impl Key {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Context, &[u8]) -> Option<T>) -> Option<T> {
        context::act_for(self.caller, |engine| work(engine, &self.name.bytes()))?
    }

    /// Runs `command key rest...`.
    pub(super) fn call(&self, command: &str, rest: Args) -> Option<Arc<CallReply>> {
        let reply = self.with(|engine, name| {
            Some(engine.call_on_key(&[&[command.as_bytes(), name], rest].concat()))
        });
        CallReply::parse(Weak::new(), reply?.into_bytes())
    }

    pub(super) fn integer(&self, command: &str, rest: Args) -> Option<i64> {
        self.call(command, rest)?.integer()
    }

    pub(super) fn kind(&self) -> Kind {
        match self.with(|engine, name| engine.type_of(name)) {
            None => Kind::Empty,
            Some("string") => Kind::String,
            Some("list") => Kind::List,
            Some("hash") => Kind::Hash,
            Some("set") => Kind::Set,
            Some("zset") => Kind::SortedSet,
            Some("stream") => Kind::Stream,
            Some("array") => Kind::Array,
            Some(_) => Kind::Module,
        }
    }

    pub(super) fn can_hold(&self, kind: Kind) -> bool {
        [Kind::Empty, kind].contains(&self.kind())
    }

    pub(super) fn writable(&self) -> Option<&Self> {
        self.is_writable.then_some(self)
    }

    /// The key, if it may be written, and holds that kind of value or none.
    pub(super) fn writable_as(&self, kind: Kind) -> Option<&Self> {
        self.writable().filter(|key| key.can_hold(kind))
    }

    /// A string that belongs to the key's context.
    pub(super) fn give(&self, bytes: Option<&[u8]>) -> *const Str {
        bytes.map_or(ptr::null(), |bytes| strings::give(self.ctx.upgrade().as_deref(), bytes))
    }

    /// The module may still be using the value, so the key lasts until `soonest` whatever `time`
    /// says. The key then expires like any other, and that expiry is propagated.
    fn expire(&self, command: &str, time: i64, soonest: i64) -> Option<()> {
        self.writable().filter(|key| key.kind() != Kind::Empty && time >= NO_EXPIRY)?;
        match time {
            NO_EXPIRY => self.integer("PERSIST", &[]),
            _ => self.integer(command, &[time.max(soonest).to_string().as_bytes()]),
        }
        .map(drop)
    }
}

/// Watchers hear of a write when the key is opened for writing. No client can tell that from a
/// signal at the close, and modules also close keys without the lock.
extern "C" fn open(ctx: Handle<Ctx>, name: Handle<Str>, mode: c_int) -> *const Key {
    let mut caller = ctx.caller();
    if mode & (NO_TOUCH | NO_EFFECTS) != 0 {
        caller.modes |= Modes::NO_TOUCH;
    }
    let (name, is_writable) = (Str::new(&name.bytes()), mode & WRITE != 0);
    let key = Key { ctx: ctx.this.clone(), caller, name, is_writable, cursor: Mutex::default() };
    let signals_itself = || {
        ctx.module
            .as_ref()
            .is_some_and(|module| module.has_option(ModuleOption::SignalsChangesItself))
    };
    let opened = key.with(|engine, name| {
        let exists = engine.open_key(name, mode & (NO_STATS | NO_EFFECTS) == 0);
        if is_writable && !signals_itself() {
            engine.signal_change(name);
        }
        (exists || is_writable).then_some(())
    });
    opened.map_or(ptr::null(), |()| context::give(Some(&ctx), Arc::new(key)))
}

extern "C" fn close(key: Option<Handle<Key>>) {
    if let Some(key) = key {
        context::free(key.ctx.upgrade().as_deref(), key);
    }
}

extern "C" fn exists(ctx: Handle<Ctx>, name: Handle<Str>) -> c_int {
    let found = context::act_for(ctx.caller(), |engine| engine.type_of(&name.bytes()));
    found.flatten().is_some().into()
}

extern "C" fn kind(key: Option<Handle<Key>>) -> Kind {
    key.map_or(Kind::Empty, |key| key.kind())
}

extern "C" fn len(key: Option<Handle<Key>>) -> usize {
    let len = key.and_then(|key| {
        let command = match key.kind() {
            Kind::String => "STRLEN",
            Kind::List => "LLEN",
            Kind::Hash => "HLEN",
            Kind::Set => "SCARD",
            Kind::SortedSet => "ZCARD",
            Kind::Stream => "XLEN",
            Kind::Array => "ARCOUNT",
            Kind::Empty | Kind::Module => return None,
        };
        key.integer(command, &[])?.try_into().ok()
    });
    len.unwrap_or(0)
}

extern "C" fn delete(key: Handle<Key>) -> Status {
    Status::of(|| key.writable()?.call("DEL", &[]).map(drop))
}

extern "C" fn time_to_live(key: Handle<Key>) -> i64 {
    key.integer("PTTL", &[]).map_or(NO_EXPIRY, |time| time.max(NO_EXPIRY))
}

extern "C" fn expiry(key: Handle<Key>) -> i64 {
    key.integer("PEXPIRETIME", &[]).map_or(NO_EXPIRY, |time| time.max(NO_EXPIRY))
}

extern "C" fn set_time_to_live(key: Handle<Key>, time: i64) -> Status {
    Status::of(|| key.expire("PEXPIRE", time, 1))
}

extern "C" fn set_expiry(key: Handle<Key>, time: i64) -> Status {
    Status::of(|| {
        let now = key.with(|engine, _| Some(engine.now()))?;
        key.expire("PEXPIREAT", time, now.cast_signed() + 1)
    })
}

extern "C" fn name(key: Option<Handle<Key>>) -> *const Str {
    key.map_or(ptr::null(), |key| Arc::as_ptr(&key.name))
}

extern "C" fn database(key: Option<Handle<Key>>) -> c_int {
    key.map_or(-1, |key| key.caller.db.into())
}

extern "C" fn signal_change(ctx: Handle<Ctx>, name: Handle<Str>) -> Status {
    Status::of(|| context::act_for(ctx.caller(), |engine| engine.signal_change(&name.bytes())))
}
