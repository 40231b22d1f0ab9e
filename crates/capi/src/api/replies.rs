//! Replying to a client.

use std::ffi::{c_int, c_long};
use std::sync::Arc;

use parking_lot::Mutex;
use slotwise_engine::Error;
use slotwise_resp::{Mark, Protocol, Reply};

use super::call_replies::CallReply;
use super::strings::Str;
use crate::context::{CallKind, Ctx};
use crate::ffi::{Handle, Len, Start, Status, Text, variadic};

exports! {
    WrongArity = wrong_arity,
    ReplyWithError = error,
    ReplyWithErrorFormat = variadic::slotwise_reply_with_error_format,
    ReplyWithSimpleString = status,
    ReplyWithLongLong = integer,
    ReplyWithDouble = double,
    ReplyWithBool = boolean,
    ReplyWithBigNumber = big_number,
    ReplyWithString = string,
    ReplyWithStringBuffer = buffer,
    ReplyWithCString = text,
    ReplyWithEmptyString = empty_string,
    ReplyWithVerbatimString = verbatim,
    ReplyWithNull = null,
    ReplyWithNullArray = null_array,
    ReplyWithEmptyArray = empty_array,
    ReplyWithArray = array,
    ReplyWithMap = map,
    ReplyWithSet = set,
    ReplySetArrayLength = set_array_len,
    ReplySetMapLength = set_map_len,
    ReplySetSetLength = set_set_len,
    ReplyWithCallReply = call_reply,
}

/// A reply in the making.
pub(crate) struct Answer {
    reply: Reply,
    /// The aggregates whose lengths are yet to come, innermost last.
    postponed: Vec<Mark>,
}

impl Answer {
    pub(crate) fn new(protocol: Protocol) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { reply: Reply::new(protocol), postponed: Vec::new() }))
    }

    pub(crate) fn move_to(&mut self, reply: &mut Reply) {
        if !std::mem::take(&mut self.postponed).is_empty() {
            tracing::warn!("A module has left the length of its reply unset");
        }
        let empty = Reply::new(self.reply.protocol());
        reply.raw(std::mem::replace(&mut self.reply, empty).as_bytes());
    }
}

fn with_answer(ctx: &Ctx, write: impl FnOnce(&mut Answer)) -> Status {
    if let Some(answer) = &ctx.answer {
        write(&mut answer.lock());
    }
    Status::OK
}

pub(super) fn write(ctx: &Ctx, write: impl FnOnce(&mut Reply)) -> Status {
    with_answer(ctx, |answer| write(&mut answer.reply))
}

/// A negative length is a promise to set it later.
fn begin(ctx: &Ctx, len: c_long, header: fn(&mut Reply, usize)) -> Status {
    with_answer(ctx, |answer| match usize::try_from(len) {
        Ok(len) => header(&mut answer.reply, len),
        Err(_) => answer.postponed.push(answer.reply.mark()),
    })
}

fn end(ctx: &Ctx, len: c_long, header: fn(&mut Reply, usize)) {
    with_answer(ctx, |answer| match (answer.postponed.pop(), usize::try_from(len)) {
        (Some(mark), Ok(len)) => answer.reply.insert(mark, |reply| header(reply, len)),
        _ => tracing::warn!("A module has set a length that it had not postponed"),
    });
}

extern "C" fn wrong_arity(ctx: Handle<Ctx>) -> Status {
    let command = match &ctx.call_kind {
        CallKind::Command { args, .. } => crate::server().commands().get(&args[0].bytes()),
        _ => None,
    };
    write(&ctx, |reply| reply.error(Error::wrong_arity(command.map_or("", |command| command.name))))
}

extern "C" fn error(ctx: Handle<Ctx>, text: Text) -> Status {
    write(&ctx, |reply| reply.error(text.bytes()))
}

pub(crate) fn formatted_error(ctx: Handle<Ctx>, start: Start<u8>, len: Len) -> Status {
    write(&ctx, |reply| reply.error(start.with(len)))
}

extern "C" fn status(ctx: Handle<Ctx>, text: Text) -> Status {
    write(&ctx, |reply| reply.status(text.bytes()))
}

extern "C" fn integer(ctx: Handle<Ctx>, number: i64) -> Status {
    write(&ctx, |reply| reply.integer(number))
}

extern "C" fn double(ctx: Handle<Ctx>, number: f64) -> Status {
    write(&ctx, |reply| reply.double(number))
}

extern "C" fn boolean(ctx: Handle<Ctx>, value: c_int) -> Status {
    write(&ctx, |reply| reply.boolean(value != 0))
}

extern "C" fn big_number(ctx: Handle<Ctx>, start: Start<u8>, len: Len) -> Status {
    write(&ctx, |reply| reply.big_number(start.with(len)))
}

extern "C" fn string(ctx: Handle<Ctx>, string: Handle<Str>) -> Status {
    write(&ctx, |reply| reply.bulk(&*string.bytes()))
}

extern "C" fn buffer(ctx: Handle<Ctx>, start: Start<u8>, len: Len) -> Status {
    write(&ctx, |reply| reply.bulk(start.with(len)))
}

extern "C" fn text(ctx: Handle<Ctx>, text: Text) -> Status {
    write(&ctx, |reply| reply.bulk(text.bytes()))
}

extern "C" fn empty_string(ctx: Handle<Ctx>) -> Status {
    write(&ctx, |reply| reply.bulk(""))
}

extern "C" fn verbatim(ctx: Handle<Ctx>, start: Start<u8>, len: Len) -> Status {
    write(&ctx, |reply| reply.verbatim(b"txt", start.with(len)))
}

extern "C" fn null(ctx: Handle<Ctx>) -> Status {
    write(&ctx, Reply::null)
}

extern "C" fn null_array(ctx: Handle<Ctx>) -> Status {
    write(&ctx, Reply::null_array)
}

extern "C" fn empty_array(ctx: Handle<Ctx>) -> Status {
    array(ctx, 0)
}

extern "C" fn array(ctx: Handle<Ctx>, len: c_long) -> Status {
    begin(&ctx, len, Reply::array)
}

extern "C" fn map(ctx: Handle<Ctx>, len: c_long) -> Status {
    begin(&ctx, len, Reply::map)
}

extern "C" fn set(ctx: Handle<Ctx>, len: c_long) -> Status {
    begin(&ctx, len, Reply::set)
}

extern "C" fn set_array_len(ctx: Handle<Ctx>, len: c_long) {
    end(&ctx, len, Reply::array);
}

extern "C" fn set_map_len(ctx: Handle<Ctx>, len: c_long) {
    end(&ctx, len, Reply::map);
}

extern "C" fn set_set_len(ctx: Handle<Ctx>, len: c_long) {
    end(&ctx, len, Reply::set);
}

extern "C" fn call_reply(ctx: Handle<Ctx>, given: Handle<CallReply>) -> Status {
    if given.needs_resp3() && ctx.caller().protocol == Protocol::Resp2 {
        return Status::ERR;
    }
    write(&ctx, |reply| reply.raw(given.encoded()))
}
