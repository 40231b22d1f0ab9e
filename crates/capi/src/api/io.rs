//! Saving, loading and rewriting a module's data.

use std::borrow::Cow;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use slotwise_engine::module::{Input, Malformed, Output};
use slotwise_resp::Reply;

use super::calls::Request;
use super::strings::{self, Str};
use super::{memory, server};
use crate::context::{CallKind, Ctx};
use crate::ffi::variadic::{self, Rest};
use crate::ffi::{self, Handle, Len, Out, Start, Text};
use crate::module::{Module, ModuleOption};

exports! {
    SaveUnsigned = save_unsigned,
    SaveSigned = save_signed,
    SaveFloat = save_float,
    SaveDouble = save_double,
    SaveString = save_string,
    SaveStringBuffer = save_buffer,
    LoadUnsigned = load_unsigned,
    LoadSigned = load_signed,
    LoadFloat = load_float,
    LoadDouble = load_double,
    LoadString = load_string,
    LoadStringBuffer = load_buffer,
    IsIOError = has_failed,
    LogIOError = variadic::slotwise_log_io_error,
    EmitAOF = variadic::slotwise_emit_aof,
    GetContextFromIO = context,
    GetKeyNameFromIO = key_name,
}

pub(crate) enum Stream<'a, 'b> {
    Saving(&'a mut Output<'b>),
    Loading(&'a mut Input<'b>),
    Rewriting(&'a mut Reply),
}

pub(crate) struct Io<'a, 'b> {
    module: &'a Arc<Module>,
    key: Option<&'a [u8]>,
    stream: Stream<'a, 'b>,
    pub(crate) has_saved: bool,
    /// After a failure, whatever is loaded is zero or empty.
    pub(crate) failure: Option<Malformed>,
    /// `ctx` and `key_name` are made if the module asks for them.
    ctx: Option<Arc<Ctx>>,
    key_name: Option<Arc<Str>>,
}

impl<'a, 'b> Io<'a, 'b> {
    pub(crate) fn new(
        module: &'a Arc<Module>,
        key: Option<&'a [u8]>,
        stream: Stream<'a, 'b>,
    ) -> Self {
        Self { module, key, stream, has_saved: false, failure: None, ctx: None, key_name: None }
    }

    fn save(&mut self, write: impl FnOnce(&mut Output)) {
        if let Stream::Saving(out) = &mut self.stream {
            self.has_saved = true;
            write(out);
        }
    }

    fn load<T>(&mut self, read: impl FnOnce(&mut Input<'b>) -> Result<T, Malformed>) -> Option<T> {
        let (Stream::Loading(input), None) = (&mut self.stream, self.failure) else {
            return None;
        };
        read(input).inspect_err(|&failure| self.failure = Some(failure)).ok()
    }

    /// Only a module that handles errors expects a null pointer.
    fn load_bytes(&mut self) -> Option<Cow<'b, [u8]>> {
        let bytes = self.load(Input::bytes);
        bytes
            .or_else(|| (!self.module.has_option(ModuleOption::HandlesIoErrors)).then(Cow::default))
    }
}

extern "C" fn save_unsigned(io: &mut Io, number: u64) {
    io.save(|out| out.unsigned(number));
}

extern "C" fn save_signed(io: &mut Io, number: i64) {
    io.save(|out| out.signed(number));
}

extern "C" fn save_float(io: &mut Io, number: f32) {
    io.save(|out| out.float(number));
}

extern "C" fn save_double(io: &mut Io, number: f64) {
    io.save(|out| out.double(number));
}

extern "C" fn save_string(io: &mut Io, string: Handle<Str>) {
    io.save(|out| out.bytes(&string.bytes()));
}

extern "C" fn save_buffer(io: &mut Io, start: Start<u8>, len: Len) {
    io.save(|out| out.bytes(start.with(len)));
}

extern "C" fn load_unsigned(io: &mut Io) -> u64 {
    io.load(Input::unsigned).unwrap_or_default()
}

extern "C" fn load_signed(io: &mut Io) -> i64 {
    io.load(Input::signed).unwrap_or_default()
}

extern "C" fn load_float(io: &mut Io) -> f32 {
    io.load(Input::float).unwrap_or_default()
}

extern "C" fn load_double(io: &mut Io) -> f64 {
    io.load(Input::double).unwrap_or_default()
}

extern "C" fn load_string(io: &mut Io) -> *const Str {
    io.load_bytes().map_or(ptr::null(), |bytes| strings::give(None, bytes))
}

extern "C" fn load_buffer(io: &mut Io, len: Out<usize>) -> Option<NonNull<u8>> {
    let bytes = io.load_bytes()?;
    len.set(bytes.len());
    Some(memory::or_abort(ffi::memory::copy(&bytes)))
}

extern "C" fn has_failed(io: &mut Io) -> c_int {
    io.failure.is_some().into()
}

pub(crate) fn log_error(io: &mut Io, level: Text, start: Start<u8>, len: Len) {
    server::write_log(Some(io.module), level, start.with(len));
}

pub(crate) fn emit_aof(io: &mut Io, name: Text, format: Text, rest: Rest) {
    match (&mut io.stream, Request::read(name, format, rest)) {
        (Stream::Rewriting(out), Some(request)) => out.bulks(request.args()),
        _ => tracing::warn!(module = io.module.name(), "Dropping a misplaced or malformed EmitAOF"),
    }
}

extern "C" fn context(io: &mut Io) -> *const Ctx {
    Arc::as_ptr(io.ctx.get_or_insert_with(|| Ctx::detached(io.module, CallKind::Other)))
}

extern "C" fn key_name(io: &mut Io) -> *const Str {
    io.key.map_or(ptr::null(), |key| Arc::as_ptr(io.key_name.get_or_insert_with(|| Str::new(key))))
}
