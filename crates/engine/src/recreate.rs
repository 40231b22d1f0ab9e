//! Values as the commands that would build them, for a log that is rewritten without a snapshot.

use slotwise_buffers::Buffer;
use slotwise_collections::array::{Array, MAX_INDEX};
use slotwise_collections::list::{End, List};
use slotwise_collections::sorted_set::{Direction, SortedSet};
use slotwise_collections::{Map, Set};
use slotwise_resp::Reply;

use crate::Args;
use crate::keyspace::{Item, RawString};
use crate::rdb::{self, Save};

/// The most elements in one command, which bounds what a reader must hold at once.
const BATCH: usize = 64;

/// What every [`Value`](crate::keyspace::Value) can do, so that no rewrite leaves one out.
pub trait Recreate {
    /// Writes commands that Redis would run to the same value, given that `key` does not exist.
    fn recreate(&self, key: &[u8], out: &mut Reply);
}

pub(crate) fn item(item: &Item, bytes: &mut Vec<u8>) {
    let mut out =
        Reply::appending_to(Buffer::from(std::mem::take(bytes)).into(), Default::default());
    let key = item.key();
    match item.value() {
        Some(value) => value.recreate(key, &mut out),
        None => out.bulks([b"SET", key, item.as_string().unwrap_or_default()]),
    }
    if let Some(at) = item.expiry() {
        // An expiry of zero would delete the key, even in a replay.
        out.bulks([b"PEXPIREAT", key, itoa::Buffer::new().format(at.max(1)).as_bytes()]);
    }
    *bytes = out.into_bytes();
}

/// Writes a value as one RESTORE, if no other commands can build it.
pub(crate) fn restore(key: &[u8], value: &impl Save, out: &mut Reply) {
    out.bulks([b"RESTORE", key, b"0", &rdb::dump_value(value)]);
}

/// Writes as many commands as it takes, each `start` and then some elements of `WIDTH` arguments.
fn in_batches<const WIDTH: usize, T>(
    out: &mut Reply,
    start: Args,
    elements: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) {
    let mut elements = elements.peekable();
    while elements.peek().is_some() {
        let mark = out.mark();
        start.iter().for_each(|arg| out.bulk(arg));
        let count = elements.by_ref().take(BATCH).fold(0, |count, element| {
            write(out, element);
            count + 1
        });
        out.insert(mark, |out| out.array(start.len() + WIDTH * count));
    }
}

impl Recreate for RawString {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        out.bulks([b"SET", key, &self[..]]);
    }
}

impl Recreate for List {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        in_batches::<1, _>(out, &[b"RPUSH", key], self.iter(End::Front), Reply::bulk);
    }
}

impl Recreate for Set {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        in_batches::<1, _>(out, &[b"SADD", key], self.iter(), |out, member| out.bulk(&*member));
    }
}

impl Recreate for SortedSet {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let members = self.range(0..self.len(), Direction::Ascending);
        in_batches::<2, _>(out, &[b"ZADD", key], members, |out, (member, score)| {
            out.double(score);
            out.bulk(member);
        });
    }
}

impl Recreate for Map {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        in_batches::<2, _>(out, &[b"HSET", key], self.iter(), |out, field| {
            out.bulk(field.name);
            out.bulk(field.value);
        });
        if self.earliest_expiry().is_some() {
            for (name, at) in self.iter().filter_map(|field| Some((field.name, field.expiry?))) {
                let mut digits = itoa::Buffer::new();
                out.bulks([
                    b"HPEXPIREAT",
                    key,
                    digits.format(at.max(1)).as_bytes(),
                    b"FIELDS",
                    b"1",
                    name,
                ]);
            }
        }
    }
}

impl Recreate for Array {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        in_batches::<2, _>(
            out,
            &[b"ARMSET", key],
            self.range(0..=MAX_INDEX),
            |out, (index, value)| {
                out.bulk_integer(index);
                out.bulk(value);
            },
        );
        if self.cursor > 0 {
            out.bulks([b"ARSEEK", key, itoa::Buffer::new().format(self.cursor).as_bytes()]);
        }
    }
}
