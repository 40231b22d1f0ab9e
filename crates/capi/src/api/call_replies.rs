//! Reading the replies to a module's calls.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Weak};

use slotwise_resp::parse_integer;

use super::strings::{self, Str};
use crate::context::{self, Ctx};
use crate::ffi::{Handle, Out, Status};

exports! {
    FreeCallReply = free,
    CallReplyType = kind,
    CallReplyLength = len,
    CallReplyProto = encoded,
    CallReplyStringPtr = string,
    CallReplyInteger = integer,
    CallReplyDouble = double,
    CallReplyBool = boolean,
    CallReplyBigNumber = big_number,
    CallReplyArrayElement = array_element,
    CallReplySetElement = set_element,
    CallReplyMapElement = map_element,
    CreateStringFromCallReply = to_string,
}

/// The deepest nesting that is parsed. This is deeper than any script's reply that fits on a
/// thread's stack when it is read.
const MAX_DEPTH: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
enum Kind {
    Unknown = -1,
    String,
    Error,
    Integer,
    Array,
    Null,
    Map,
    Set,
    Bool,
    Double,
    BigNumber,
    Verbatim,
}

/// A reply or one of its elements.
pub(crate) struct CallReply {
    ctx: Weak<Ctx>,
    /// The whole reply and then a zero, at which some modules stop.
    bytes: Arc<Vec<u8>>,
    span: Range<usize>,
    /// The payload, without its type, length and line ends.
    content: Range<usize>,
    kind: Kind,
    /// A map's keys and values alternate.
    elements: Vec<Arc<Self>>,
}

impl CallReply {
    /// `None` unless `bytes` are exactly one reply.
    pub(crate) fn parse(ctx: Weak<Ctx>, mut bytes: Vec<u8>) -> Option<Arc<Self>> {
        let len = bytes.len();
        bytes.push(0);
        Self::parse_at(&ctx, &Arc::new(bytes), 0, 0).filter(|reply| reply.span.end == len)
    }

    fn parse_at(
        ctx: &Weak<Ctx>,
        bytes: &Arc<Vec<u8>>,
        start: usize,
        depth: usize,
    ) -> Option<Arc<Self>> {
        let rest = bytes.get(start + 1..).filter(|_| depth < MAX_DEPTH)?;
        let mut content = start + 1..start + 1 + memchr::memchr(b'\r', rest)?;
        let (mut end, mut elements) = (content.end + 2, Vec::new());
        let count =
            parse_integer(&bytes[content.clone()]).and_then(|count| usize::try_from(count).ok());
        let kind = match (bytes[start], count) {
            (b'_', _) | (b'$' | b'*', None) => Kind::Null,
            (b'+' | b'$', _) => Kind::String,
            (b'-', _) => Kind::Error,
            (b':', _) => Kind::Integer,
            (b'*', _) => Kind::Array,
            (b'%', _) => Kind::Map,
            (b'~', _) => Kind::Set,
            (b'#', _) => Kind::Bool,
            (b',', _) => Kind::Double,
            (b'(', _) => Kind::BigNumber,
            (b'=', _) => Kind::Verbatim,
            _ => return None,
        };
        match (bytes[start], count) {
            (b'$' | b'=', Some(len)) => (content, end) = (end..end + len, end + len + 2),
            (b'*' | b'~' | b'%', Some(len)) => {
                for _ in 0..len * if kind == Kind::Map { 2 } else { 1 } {
                    let element = Self::parse_at(ctx, bytes, end, depth + 1)?;
                    end = element.span.end;
                    elements.push(element);
                }
            }
            _ => {}
        }
        let (ctx, bytes) = (ctx.clone(), Arc::clone(bytes));
        Some(Arc::new(Self { ctx, bytes, span: start..end, content, kind, elements }))
    }

    pub(super) fn encoded(&self) -> &[u8] {
        &self.bytes[self.span.clone()]
    }

    pub(super) fn needs_resp3(&self) -> bool {
        !b"+-:$*".contains(&self.encoded()[0]) || self.elements.iter().any(|one| one.needs_resp3())
    }

    fn content_if(&self, kinds: &[Kind]) -> Option<&[u8]> {
        kinds.contains(&self.kind).then(|| &self.bytes[self.content.clone()])
    }

    pub(super) fn string(&self) -> Option<&[u8]> {
        self.content_if(&[Kind::String])
    }

    pub(super) fn integer(&self) -> Option<i64> {
        parse_integer(self.content_if(&[Kind::Integer])?)
    }

    pub(super) fn elements(&self) -> &[Arc<Self>] {
        &self.elements
    }

    fn element(&self, kind: Kind, index: usize) -> *const Self {
        self.elements.get(index).filter(|_| self.kind == kind).map_or(ptr::null(), Arc::as_ptr)
    }
}

fn lend(bytes: Option<&[u8]>, len: Out<usize>) -> *const u8 {
    bytes.inspect(|bytes| len.set(bytes.len())).map_or(ptr::null(), <[u8]>::as_ptr)
}

/// An element lasts as long as its reply, whatever the module does.
extern "C" fn free(reply: Option<Handle<CallReply>>) {
    if let Some(reply) = reply.filter(|reply| reply.span.start == 0) {
        context::free(reply.ctx.upgrade().as_deref(), reply);
    }
}

extern "C" fn kind(reply: Option<Handle<CallReply>>) -> Kind {
    reply.map_or(Kind::Unknown, |reply| reply.kind)
}

extern "C" fn len(reply: Handle<CallReply>) -> usize {
    match reply.kind {
        Kind::String | Kind::Error => reply.content.len(),
        Kind::Map => reply.elements.len() / 2,
        _ => reply.elements.len(),
    }
}

extern "C" fn encoded(reply: Handle<CallReply>, len: Out<usize>) -> *const u8 {
    lend(Some(reply.encoded()), len)
}

extern "C" fn string(reply: Handle<CallReply>, len: Out<usize>) -> *const u8 {
    lend(reply.content_if(&[Kind::String, Kind::Error]), len)
}

extern "C" fn big_number(reply: Handle<CallReply>, len: Out<usize>) -> *const u8 {
    lend(reply.content_if(&[Kind::BigNumber]), len)
}

extern "C" fn integer(reply: Handle<CallReply>) -> i64 {
    reply.integer().unwrap_or(i64::MIN)
}

extern "C" fn double(reply: Handle<CallReply>) -> f64 {
    let text = reply.content_if(&[Kind::Double]).and_then(|text| str::from_utf8(text).ok());
    text.and_then(|text| text.parse().ok()).unwrap_or(i64::MIN as f64)
}

extern "C" fn boolean(reply: Handle<CallReply>) -> c_int {
    reply.content_if(&[Kind::Bool]).map_or(c_int::MIN, |letter| (letter == b"t").into())
}

extern "C" fn array_element(reply: Handle<CallReply>, index: usize) -> *const CallReply {
    reply.element(Kind::Array, index)
}

extern "C" fn set_element(reply: Handle<CallReply>, index: usize) -> *const CallReply {
    reply.element(Kind::Set, index)
}

extern "C" fn map_element(
    reply: Handle<CallReply>,
    index: usize,
    key: Out<*const CallReply>,
    value: Out<*const CallReply>,
) -> Status {
    Status::of(|| {
        let (pairs, _) = reply.elements.as_chunks();
        let [first, second] = pairs.get(index).filter(|_| reply.kind == Kind::Map)?;
        key.set(Arc::as_ptr(first));
        value.set(Arc::as_ptr(second));
        Some(())
    })
}

extern "C" fn to_string(reply: Handle<CallReply>) -> *const Str {
    let content = reply.content_if(&[Kind::String, Kind::Error, Kind::Integer]);
    content.map_or(ptr::null(), |bytes| strings::give(reply.ctx.upgrade().as_deref(), bytes))
}
