//! Strings.

use std::ffi::c_int;
use std::sync::Arc;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use slotwise_resp::{DoubleText, parse_integer};

use crate::context::{self, Ctx};
use crate::ffi::{Handle, Len, Out, Start, Status, variadic};

exports! {
    CreateString = create,
    CreateStringPrintf = variadic::slotwise_create_string_printf,
    CreateStringFromLongLong = from_signed,
    CreateStringFromULongLong = from_unsigned,
    CreateStringFromDouble = from_double,
    CreateStringFromString = from_string,
    HoldString = from_string,
    RetainString = retain,
    FreeString = free,
    StringPtrLen = pointer_and_len,
    StringToLongLong = to_signed,
    StringToULongLong = to_unsigned,
    StringToDouble = to_double,
    StringCompare = compare,
    StringAppendBuffer = append,
}

/// A `RedisModuleString`: its bytes and then a zero, for C's sake.
pub(crate) struct Str(RwLock<Vec<u8>>);

impl Str {
    pub(crate) fn new(bytes: &[u8]) -> Arc<Self> {
        Arc::new(Self(RwLock::new([bytes, b"\0"].concat())))
    }

    pub(crate) fn bytes(&self) -> MappedRwLockReadGuard<'_, [u8]> {
        RwLockReadGuard::map(self.0.read_recursive(), |bytes| &bytes[..bytes.len() - 1])
    }
}

pub(super) fn give(ctx: Option<&Ctx>, bytes: impl AsRef<[u8]>) -> *const Str {
    context::give(ctx, Str::new(bytes.as_ref()))
}

pub(crate) extern "C" fn create(
    ctx: Option<Handle<Ctx>>,
    start: Start<u8>,
    len: Len,
) -> *const Str {
    give(ctx.as_deref(), start.with(len))
}

extern "C" fn from_signed(ctx: Option<Handle<Ctx>>, number: i64) -> *const Str {
    give(ctx.as_deref(), number.to_string())
}

extern "C" fn from_unsigned(ctx: Option<Handle<Ctx>>, number: u64) -> *const Str {
    give(ctx.as_deref(), number.to_string())
}

extern "C" fn from_double(ctx: Option<Handle<Ctx>>, number: f64) -> *const Str {
    give(ctx.as_deref(), DoubleText::new(number))
}

extern "C" fn from_string(ctx: Option<Handle<Ctx>>, string: Handle<Str>) -> *const Str {
    give(ctx.as_deref(), &*string.bytes())
}

/// The module gets the context's reference if there is one, and otherwise a new one.
extern "C" fn retain(ctx: Option<Handle<Ctx>>, string: Handle<Str>) {
    std::mem::forget(ctx.and_then(|ctx| ctx.disown(&string)).unwrap_or_else(|| string.share()));
}

extern "C" fn free(ctx: Option<Handle<Ctx>>, string: Handle<Str>) {
    context::free(ctx.as_deref(), string);
}

extern "C" fn pointer_and_len(string: Option<Handle<Str>>, len: Out<usize>) -> *const u8 {
    let Some(string) = string else {
        let placeholder = c"(NULL string reply referenced in module)";
        len.set(placeholder.count_bytes());
        return placeholder.as_ptr().cast();
    };
    let terminated = string.0.read_recursive();
    len.set(terminated.len() - 1);
    terminated.as_ptr()
}

extern "C" fn to_signed(string: Handle<Str>, number: Out<i64>) -> Status {
    Status::of(|| parse_integer(&string.bytes()).map(|parsed| number.set(parsed)))
}

extern "C" fn to_unsigned(string: Handle<Str>, number: Out<u64>) -> Status {
    let parsed =
        str::from_utf8(&string.bytes()).ok().and_then(|text| text.trim_ascii_start().parse().ok());
    Status::of(|| parsed.map(|parsed| number.set(parsed)))
}

extern "C" fn to_double(string: Handle<Str>, number: Out<f64>) -> Status {
    Status::of(|| slotwise_engine::float(&string.bytes()).ok().map(|parsed| number.set(parsed)))
}

extern "C" fn compare(first: Handle<Str>, second: Handle<Str>) -> c_int {
    first.bytes().cmp(&second.bytes()) as c_int
}

extern "C" fn append(
    _: Option<Handle<Ctx>>,
    string: Handle<Str>,
    start: Start<u8>,
    len: Len,
) -> Status {
    // The count includes the reference that is taken to read the count.
    if Arc::strong_count(&string.share()) > 2 {
        return Status::ERR;
    }
    // The module may have taken the bytes from this same string.
    let tail = [start.with(len), b"\0"].concat();
    let mut terminated = string.0.write();
    terminated.pop();
    terminated.extend(tail);
    Status::OK
}
