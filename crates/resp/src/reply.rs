//! The reply writer. Callers say what a value is, and the writer picks its RESP type for the
//! connection's protocol.

use slotwise_buffers::{Blob, Buffer, MIN_SHARED_LEN, Rope};

use crate::double::{Decimal, DoubleText};
use crate::short;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A buffer of encoded replies. An aggregate is its header, followed by that many values.
pub struct Reply {
    bytes: Rope,
    protocol: Protocol,
    /// Whether big strings are spliced in by reference.
    shares: bool,
    /// The offset past which strings are dropped.
    ceiling: usize,
    has_dropped: bool,
}

impl Default for Reply {
    fn default() -> Self {
        Self::new(Protocol::default())
    }
}

/// A place in a [`Reply`], for a header whose length is known only later.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self::appending_to(Rope::default(), protocol)
    }

    /// Goes on writing at the end of `bytes`.
    pub fn appending_to(bytes: Rope, protocol: Protocol) -> Self {
        Self { bytes, protocol, shares: false, ceiling: usize::MAX, has_dropped: false }
    }

    /// Has big strings spliced in by reference, for an owner that reads the [`rope`](Self::rope).
    #[inline]
    pub fn share_big_strings(&mut self) {
        self.shares = true;
    }

    /// Drops the strings that begin more than `room` bytes from here, to bound the memory spent on
    /// a client that is going to be cut off anyway.
    pub fn limit(&mut self, room: usize) {
        self.ceiling = self.bytes.end().saturating_add(room);
    }

    /// Whether strings were dropped since the last call. The output written meanwhile is unfit to
    /// send.
    #[inline]
    pub fn take_dropped(&mut self) -> bool {
        std::mem::take(&mut self.has_dropped)
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// Without the strings that are [spliced in](Self::share_big_strings).
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.plain()
    }

    #[inline]
    pub fn rope(&self) -> &Rope {
        &self.bytes
    }

    pub fn capacity(&self) -> usize {
        self.bytes.plain().capacity()
    }

    #[inline]
    pub fn into_rope(self) -> Rope {
        self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into_buffer().into_vec()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark(self.bytes.end())
    }

    /// The text of the reply that begins at `mark`, if that is an error and the last reply.
    #[inline]
    pub fn error_since(&self, mark: Mark) -> Option<&[u8]> {
        self.as_bytes()[mark.0..].strip_prefix(b"-")?.strip_suffix(b"\r\n")
    }

    /// Takes back everything written since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.0);
    }

    /// Puts what `header` writes at `mark`, in front of the values written since:
    /// `reply.insert(mark, |reply| reply.array(count))`. Later marks no longer hold.
    pub fn insert(&mut self, mark: Mark, header: impl FnOnce(&mut Self)) {
        let end = self.bytes.end();
        header(self);
        self.bytes.move_end_to(mark.0, self.bytes.end() - end);
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => self.number(b':', value),
        }
    }

    /// An integer that is a size or a position.
    #[inline]
    pub fn count(&mut self, value: usize) {
        self.header(b':', value);
    }

    /// The integer 1 or 0.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(value.into());
    }

    /// RESP3's boolean, and 1 or 0 in RESP2.
    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() {
            self.raw(if value { b"#t\r\n" } else { b"#f\r\n" })
        } else {
            self.flag(value)
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        self.inlined_bulk(bytes.as_ref());
    }

    /// As [`bulk`](Self::bulk), for the few commands in which a call would show.
    #[inline(always)]
    pub fn inlined_bulk(&mut self, bytes: &[u8]) {
        if self.bytes.end() > self.ceiling || bytes.len() >= MIN_SHARED_LEN {
            self.dropped_or_big_bulk(bytes);
        } else {
            self.whole_bulk(bytes);
        }
    }

    #[cold]
    fn dropped_or_big_bulk(&mut self, bytes: &[u8]) {
        if self.bytes.end() > self.ceiling {
            self.has_dropped = true;
        } else if self.shares {
            // This copy is the only one on the string's way out.
            self.shared_bulk(&Buffer::from(bytes).into());
        } else {
            self.whole_bulk(bytes);
        }
    }

    /// As [`bulk`](Self::bulk), by reference if that is possible and worth it.
    pub fn shared_bulk(&mut self, blob: &Blob) {
        if !self.shares || blob.len() < MIN_SHARED_LEN || self.bytes.end() > self.ceiling {
            return self.bulk(blob);
        }
        self.header(b'$', blob.len());
        self.bytes.splice(blob.clone().into());
        self.raw(b"\r\n");
        self.ceiling = self.ceiling.saturating_sub(blob.len());
    }

    #[inline(always)]
    fn whole_bulk(&mut self, bytes: &[u8]) {
        if bytes.len() <= short::MAX_BULK_LEN {
            return self.bytes.append_with(|room| short::bulk(room, bytes));
        }
        self.long_bulk(bytes);
    }

    fn long_bulk(&mut self, bytes: &[u8]) {
        // Room for the header too, or the last two bytes could double a huge buffer.
        self.bytes.reserve(bytes.len() + 32);
        self.header(b'$', bytes.len());
        self.raw(bytes);
        self.raw(b"\r\n");
    }

    /// As [`bulk`](Self::bulk), and returns the copy, which outlives the original.
    #[inline]
    pub fn kept_bulk(&mut self, bytes: &[u8]) -> &[u8] {
        self.whole_bulk(bytes);
        let end = self.bytes.end() - b"\r\n".len();
        &self.as_bytes()[end - bytes.len()..end]
    }

    /// A number as a bulk string.
    pub fn bulk_integer(&mut self, value: impl itoa::Integer + TryInto<u64>) {
        match value.try_into() {
            Ok(digits) if self.bytes.end() <= self.ceiling => {
                let number = Decimal::integer(digits);
                self.bytes.append_with(|room| short::decimal(room, true, false, number));
            }
            _ => self.bulk(itoa::Buffer::new().format(value)),
        }
    }

    /// Two numbers and the byte between them as one bulk string, such as a stream entry's ID.
    #[inline]
    pub fn bulk_pair(&mut self, first: u64, separator: u8, second: u64) {
        if first.max(second) <= short::MAX_INTEGER && self.bytes.end() <= self.ceiling {
            self.bytes.append_with(|room| short::pair(room, first, separator, second));
        } else {
            self.bulk(format!("{first}{}{second}", char::from(separator)));
        }
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// An array of bulk strings, which is also the form of a request.
    pub fn bulks<I: IntoIterator<IntoIter: ExactSizeIterator, Item: AsRef<[u8]>>>(
        &mut self,
        items: I,
    ) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// RESP3's double, and a bulk string in RESP2.
    #[inline]
    pub fn double(&mut self, value: f64) {
        // Most numbers are not worth a copy through `DoubleText`.
        let (is_bulk, is_negative) = (!self.is_resp3(), value.is_sign_negative());
        match Decimal::of(value.abs()).filter(|_| self.bytes.end() <= self.ceiling) {
            Some(number) => {
                self.bytes.append_with(|room| short::decimal(room, is_bulk, is_negative, number));
            }
            None => self.decimal(DoubleText::new(value).as_ref()),
        }
    }

    /// As [`double`](Self::double), for a number that is already text.
    #[inline]
    pub fn decimal(&mut self, text: &[u8]) {
        if self.is_resp3() { self.line(b',', text) } else { self.bulk(text) }
    }

    /// RESP3's big number, and a bulk string in RESP2.
    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() { self.line(b'(', digits) } else { self.bulk(digits) }
    }

    /// RESP3's verbatim string in a `format` such as `txt`, and a bulk string in RESP2.
    pub fn verbatim(&mut self, format: &[u8; 3], text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        [format, &b":"[..], text, b"\r\n"].into_iter().for_each(|part| self.raw(part));
    }

    /// A missing string: `$-1` in RESP2.
    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// A missing array: `*-1` in RESP2.
    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// A flat array of twice the length in RESP2.
    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.array(pairs * 2) }
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len);
    }

    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len);
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, len: usize) {
        match len {
            0..10 => self.raw(&[kind, b'0' + len as u8, b'\r', b'\n']),
            10..100 => {
                self.raw(&[kind, b'0' + len as u8 / 10, b'0' + len as u8 % 10, b'\r', b'\n'])
            }
            _ => self.long_header(kind, len),
        }
    }

    fn long_header(&mut self, kind: u8, len: usize) {
        match len {
            ..=short::MAX_NUMBER => self.bytes.append_with(|room| short::header(room, kind, len)),
            _ => self.number(kind, len),
        }
    }

    fn number(&mut self, kind: u8, value: impl itoa::Integer) {
        self.raw(&[kind]);
        self.raw(itoa::Buffer::new().format(value).as_bytes());
        self.raw(b"\r\n");
    }

    /// Line breaks become spaces, so that a client's text can never pose as another reply.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.raw(&[kind]);
        self.bytes.extend(text.iter().map(
            |&byte| {
                if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }
            },
        ));
        self.raw(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol, write: impl Fn(&mut Reply)) -> String {
        let mut reply = Reply::new(protocol);
        write(&mut reply);
        String::from_utf8(reply.into_bytes()).unwrap().replace("\r\n", "|")
    }

    #[test]
    fn each_protocol_gets_its_own_types() {
        let write = |reply: &mut Reply| {
            reply.map(50);
            reply.set(10);
            reply.push(0);
            reply.null();
            reply.null_array();
            reply.double(1.5);
            reply.boolean(true);
            reply.verbatim(b"txt", b"hi");
            reply.integer(-7);
        };
        assert_eq!(written(Protocol::Resp2, write), "*100|*10|*0|$-1|*-1|$3|1.5|:1|$2|hi|:-7|");
        assert_eq!(written(Protocol::Resp3, write), "%50|~10|>0|_|_|,1.5|#t|=6|txt:hi|:-7|");
    }

    #[test]
    fn a_header_can_be_written_last() {
        let write = |reply: &mut Reply| {
            reply.ok();
            let mark = reply.mark();
            reply.bulk("a");
            reply.insert(mark, |reply| reply.array(1));
        };
        assert_eq!(written(Protocol::Resp2, write), "+OK|*1|$1|a|");
    }

    #[test]
    fn text_cannot_break_out_of_a_line() {
        assert_eq!(written(Protocol::Resp2, |reply| reply.error("ERR a\r\n+OK")), "-ERR a  +OK|");
    }
}
