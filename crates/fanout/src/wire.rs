//! What travels between nodes. Nothing that arrives is trusted.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slotwise_engine::{Context, Error, Outcome, SlotSet};
use slotwise_resp::{Reply, parse_integer};

/// The encoding names no fields, so this must change whenever any type that travels does.
pub(crate) const VERSION: &[u8] = b"1";

/// The most bytes of answers in one round, from all primaries together.
pub(crate) const MAX_ANSWERS: usize = 512 << 20;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("every sequence knows its length")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(it, _)| it)
}

/// What an answer stands for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    /// The slots that the node owned, as a bitmap. It has counted the keys of no others.
    served: Vec<u8>,
    /// A slot whose keys were moving to or from the node one by one.
    pub(crate) open_slot: Option<usize>,
    /// See [`Query::fingerprint`](crate::Query::fingerprint).
    pub(crate) fingerprint: u64,
}

impl Header {
    pub(crate) fn new(served: &SlotSet, open_slot: Option<usize>, fingerprint: u64) -> Self {
        Self { served: served.to_bitmap().into(), open_slot, fingerprint }
    }

    pub(crate) fn of(ctx: &Context, fingerprint: u64) -> Self {
        let map = ctx.shared().slots.as_deref().expect("only a member of a cluster answers");
        let open_slot = map.migrating.keys().copied().chain(map.importing.iter()).next();
        Self::new(&map.served, open_slot, fingerprint)
    }

    pub(crate) fn served(&self) -> Option<SlotSet> {
        self.served[..].try_into().ok().map(SlotSet::from_bitmap)
    }

    /// Writes an answer, which is a string with the header and then the `body`.
    pub(crate) fn write(&self, body: &[u8], reply: &mut Reply) -> Outcome {
        if body.len() > MAX_ANSWERS {
            return Err(too_much());
        }
        reply.bulk([&encode(self), body].concat());
        Ok(())
    }

    /// Reads what [`write`](Self::write) has written.
    pub(crate) fn read(answer: &[u8]) -> Option<(Self, &[u8])> {
        let (line, rest) = split_line(answer)?;
        postcard::take_from_bytes(rest.strip_suffix(b"\r\n").filter(|_| line.starts_with(b"$"))?)
            .ok()
    }
}

pub(crate) fn too_much() -> Error {
    format!("ERR The answers of the primaries would take more than {} MB", MAX_ANSWERS >> 20).into()
}

fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    Some((&bytes[..=end], &bytes[end + 1..]))
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Whole,
    Incomplete,
    Malformed,
}

/// Whether `bytes` are exactly so many values of RESP2 or RESP3.
pub fn is_resp(bytes: &[u8], values: usize) -> bool {
    framing(bytes, values) == Framing::Whole
}

pub(crate) fn framing(mut bytes: &[u8], mut values: usize) -> Framing {
    while values > 0 {
        let Some((line, rest)) = split_line(bytes) else { return Framing::Incomplete };
        let [kind, text @ .., b'\r', b'\n'] = line else { return Framing::Malformed };
        let len = parse_integer(text).and_then(|len| usize::try_from(len).ok());
        (bytes, values) = (rest, values - 1);
        match (kind, len) {
            (b'+' | b'-' | b':' | b',' | b'#' | b'_', _) if !text.contains(&b'\r') => {}
            (b'$' | b'*', None) if text == b"-1" => {}
            (b'*' | b'~', Some(len)) => values = values.saturating_add(len),
            (b'%', Some(len)) => values = values.saturating_add(len.saturating_mul(2)),
            (b'$', Some(len)) => match bytes.get(len..) {
                Some([b'\r', b'\n', rest @ ..]) => bytes = rest,
                None | Some([] | [b'\r']) => return Framing::Incomplete,
                Some(_) => return Framing::Malformed,
            },
            _ => return Framing::Malformed,
        }
    }
    if bytes.is_empty() { Framing::Whole } else { Framing::Malformed }
}
