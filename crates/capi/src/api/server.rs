//! The server and the client, as a module sees them.

use std::ffi::c_int;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use slotwise_config::Setting;
use slotwise_engine::{Context, REDIS_VERSION, SharedState};
use slotwise_resp::Protocol;

use super::calls;
use super::strings::Str;
use crate::context::{self, CallKind, Ctx};
use crate::ffi::{Handle, Len, Start, Status, Text, module_lock, variadic};
use crate::module::Module;

exports! {
    Log = variadic::slotwise_log,
    _Assert = fail_assertion,
    Milliseconds = milliseconds,
    Microseconds = microseconds,
    MonotonicMicroseconds = monotonic_microseconds,
    GetServerVersion = version,
    GetContextFlags = flags,
    AvoidReplicaTraffic = is_paused,
    GetClientId = client_id,
    GetSelectedDb = selected,
    SelectDb = select,
    NotifyKeyspaceEvent = notify,
    GetRandomBytes = random_bytes,
    GetRandomHexChars = random_hex,
}

mod flag {
    use std::ffi::c_int;

    pub(super) const LUA: c_int = 1;
    pub(super) const MULTI: c_int = 1 << 1;
    pub(super) const MASTER: c_int = 1 << 2;
    pub(super) const REPLICA: c_int = 1 << 3;
    pub(super) const READ_ONLY: c_int = 1 << 4;
    pub(super) const CLUSTER: c_int = 1 << 5;
    pub(super) const AOF: c_int = 1 << 6;
    pub(super) const RDB: c_int = 1 << 7;
    pub(super) const MAXMEMORY: c_int = 1 << 8;
    pub(super) const EVICT: c_int = 1 << 9;
    pub(super) const OOM: c_int = 1 << 10;
    pub(super) const REPLICATED: c_int = 1 << 12;
    pub(super) const LOADING: c_int = 1 << 13;
    pub(super) const LINK_IS_DOWN: c_int = 1 << 14;
    pub(super) const LINK_IS_UP: c_int = 1 << 17;
    pub(super) const DENY_BLOCKING: c_int = 1 << 21;
    pub(super) const RESP3: c_int = 1 << 22;
    pub(super) const DEBUG: c_int = 1 << 25;
}

/// The letter in `notify-keyspace-events` for each bit of an event's class, lowest first.
const EVENT_CLASSES: &str = "  g$lshzxetm dn";

pub(crate) fn log(ctx: Option<Handle<Ctx>>, level: Text, start: Start<u8>, len: Len) {
    write_log(ctx.as_ref().and_then(|ctx| ctx.module.as_ref()), level, start.with(len));
}

pub(super) fn write_log(module: Option<&Arc<Module>>, level: Text, text: &[u8]) {
    let (module, text) = (module.map(|module| module.name()), String::from_utf8_lossy(text));
    match &*level.bytes().to_ascii_lowercase() {
        b"debug" => tracing::trace!(module, "{text}"),
        b"notice" => tracing::info!(module, "{text}"),
        b"warning" => tracing::warn!(module, "{text}"),
        _ => tracing::debug!(module, "{text}"),
    }
}

extern "C" fn fail_assertion(condition: Text, file: Text, line: c_int) {
    let (condition, file) = (condition.bytes().escape_ascii(), file.bytes().escape_ascii());
    tracing::error!(%condition, %file, line, "A module's assertion has failed");
    std::process::abort();
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

extern "C" fn milliseconds() -> i64 {
    unix_time().as_millis() as i64
}

extern "C" fn microseconds() -> i64 {
    unix_time().as_micros() as i64
}

extern "C" fn monotonic_microseconds() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_micros() as u64
}

/// The Redis version, with a byte for each of its three numbers.
extern "C" fn version() -> c_int {
    let numbers = REDIS_VERSION.split('.').filter_map(|number| number.parse::<c_int>().ok());
    numbers.fold(0, |version, number| version << 8 | number)
}

fn sum<const N: usize>(flags: [(c_int, bool); N]) -> c_int {
    flags.into_iter().filter(|&(_, holds)| holds).map(|(flag, _)| flag).sum()
}

fn server_flags(SharedState { settings, status, .. }: &SharedState) -> c_int {
    let is = |name: &str, value: &str| {
        Setting::named(name.as_bytes())
            .is_some_and(|setting| setting.value(settings) == value.as_bytes())
    };
    let is_replica = settings.replicaof.is_some();
    sum([
        (flag::MASTER, !is_replica),
        (flag::REPLICA, is_replica),
        (flag::READ_ONLY, is_replica && is("replica-read-only", "yes")),
        (flag::LINK_IS_DOWN, is_replica && !status.is_link_up),
        (flag::LINK_IS_UP, is_replica && status.is_link_up),
        (flag::CLUSTER, settings.in_cluster_mode()),
        (flag::AOF, settings.appendonly),
        (flag::RDB, !settings.save.is_empty()),
        (flag::MAXMEMORY, settings.maxmemory > 0),
        (flag::EVICT, settings.maxmemory > 0 && !is("maxmemory-policy", "noeviction")),
        (flag::DEBUG, is("enable-debug-command", "yes")),
        (flag::LOADING, status.is_loading),
    ])
}

fn engine_flags(engine: &mut Context, is_command: bool) -> c_int {
    let is_from_primary = engine.caller().is_replay() && !engine.status().is_loading;
    server_flags(engine.shared())
        | sum([
            (flag::LUA, engine.caller().in_script()),
            (flag::MULTI, engine.in_transaction()),
            (flag::OOM, engine.is_out_of_memory()),
            (flag::REPLICATED, is_command && is_from_primary && !calls::is_nested()),
            (flag::DENY_BLOCKING, is_command && !engine.can_suspend()),
        ])
}

extern "C" fn flags(ctx: Option<Handle<Ctx>>) -> c_int {
    let is_command =
        ctx.as_ref().is_some_and(|ctx| matches!(ctx.call_kind, CallKind::Command { .. }));
    let is_resp3 = ctx.is_some_and(|ctx| ctx.caller().protocol == Protocol::Resp3);
    let flags = module_lock::with_engine(|engine| engine_flags(engine, is_command));
    flags.unwrap_or_else(|| server_flags(&crate::server().shared()))
        | sum([(flag::RESP3, is_resp3)])
}

extern "C" fn is_paused() -> c_int {
    crate::server().status().is_paused().into()
}

extern "C" fn client_id(ctx: Handle<Ctx>) -> u64 {
    ctx.caller().address.id
}

extern "C" fn selected(ctx: Handle<Ctx>) -> c_int {
    ctx.caller().db.into()
}

extern "C" fn select(ctx: Handle<Ctx>, db: c_int) -> Status {
    static DATABASES: LazyLock<u16> = LazyLock::new(|| crate::server().settings().databases);
    let db = u16::try_from(db).ok().filter(|db| *db < *DATABASES);
    Status::of(|| db.map(|db| ctx.caller.lock().db = db))
}

extern "C" fn notify(ctx: Handle<Ctx>, class: c_int, event: Text, key: Handle<Str>) -> Status {
    let letters = EVENT_CLASSES.chars().enumerate().filter(|(bit, _)| class & 1 << bit != 0);
    let (letters, event) =
        (letters.map(|(_, letter)| letter), String::from_utf8_lossy(event.bytes()));
    Status::of(|| {
        context::act_for(ctx.caller(), |engine| {
            engine.notify_for_c_module(letters, &event, &key.bytes())
        })
    })
}

fn fill(start: Start<u8>, len: Len, shape: fn(u8) -> u8) {
    let room = start.room(len);
    let mut bytes = vec![0; room.len()];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    room.iter_mut().zip(bytes).for_each(|(place, byte)| _ = place.write(shape(byte)));
}

extern "C" fn random_bytes(start: Start<u8>, len: Len) {
    fill(start, len, |byte| byte);
}

extern "C" fn random_hex(start: Start<u8>, len: Len) {
    fill(start, len, |byte| b"0123456789abcdef"[usize::from(byte % 16)]);
}
