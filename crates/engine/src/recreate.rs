//! Values as the commands that would build them, for a log that is rewritten without a snapshot.

use slotwise_buffers::Buffer;
use slotwise_collections::array::{Array, MAX_INDEX};
use slotwise_collections::list::{End, List};
use slotwise_collections::sorted_set::SortedSet;
use slotwise_collections::{Field, Gauge, Map, Set};
use slotwise_resp::{Mark, Reply};

use crate::keyspace::{Item, RawString, Steps, Value, steps};
use crate::module::c_module::CModuleObject;
use crate::rdb::{self, Save};

/// The most elements in one command, which bounds what a reader must hold at once.
const BATCH: usize = 64;
/// The bytes of a big string in one step.
const BLOCK_LEN: usize = 16 * 1024;

/// What every [`Value`](crate::keyspace::Value) can do, so that no rewrite leaves one out.
pub trait Recreate {
    /// Writes commands that Redis would run to the same value, given that `key` does not exist.
    fn recreate(&self, key: &[u8], out: &mut Reply);
}

pub trait RecreateInSteps {
    /// Freezes the value, and gives the steps that [recreate](Recreate::recreate) it.
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps;
}

pub(crate) fn item(item: &Item, bytes: &mut Vec<u8>) {
    let key = item.key();
    append(bytes, |out| {
        match item.value() {
            Some(value) => value.recreate(key, out),
            None => out.bulks([b"SET", key, item.as_string().unwrap_or_default()]),
        }
        set_expiry(key, item.expiry(), out);
    });
}

/// As [`item`], but a C module's value is always a RESTORE.
pub(crate) fn item_to_migrate(item: &Item, bytes: &mut Vec<u8>) {
    let Ok(value) = item.get::<CModuleObject>() else { return self::item(item, bytes) };
    append(bytes, |out| {
        restore(item.key(), value, out);
        set_expiry(item.key(), item.expiry(), out);
    });
}

/// As [`item`], if the item's value can be frozen.
pub(crate) fn item_in_steps(item: &mut Item, gauge: &Gauge) -> Option<Steps> {
    let (key, expiry) = (Box::<[u8]>::from(item.key()), item.expiry());
    let mut step = item.value_mut()?.in_steps()?.begin_recreating(key.clone(), gauge);
    Some(Box::new(move |value, bytes| {
        let has_more = step(value, bytes);
        append(bytes, |out| set_expiry(&key, expiry.filter(|_| !has_more), out));
        has_more
    }))
}

fn set_expiry(key: &[u8], expiry: Option<u64>, out: &mut Reply) {
    if let Some(at) = expiry {
        // An expiry of zero would delete the key, even in a replay.
        out.bulks([b"PEXPIREAT", key, itoa::Buffer::new().format(at.max(1)).as_bytes()]);
    }
}

pub(crate) fn append<T>(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Reply) -> T) -> T {
    let mut out =
        Reply::appending_to(Buffer::from(std::mem::take(bytes)).into(), Default::default());
    let result = write(&mut out);
    *bytes = out.into_bytes();
    result
}

/// Writes a value as one RESTORE, if no other commands can build it.
pub(crate) fn restore(key: &[u8], value: &impl Save, out: &mut Reply) {
    out.bulks([b"RESTORE", key, b"0", &rdb::dump_value(value)]);
}

/// Writes as many commands as it takes to add some elements to a key. The last is complete when this
/// is dropped.
struct Batches<'a> {
    command: &'static str,
    key: &'a [u8],
    out: &'a mut Reply,
    /// The start of the open command, and its elements and arguments so far.
    open: Option<(Mark, usize, usize)>,
    /// Commands that must follow the open one.
    after: Reply,
}

impl<'a> Batches<'a> {
    fn new(command: &'static str, key: &'a [u8], out: &'a mut Reply) -> Self {
        Self { command, key, out, open: None, after: Reply::default() }
    }

    /// Makes way for an element of `width` arguments.
    fn element(&mut self, width: usize) -> &mut Reply {
        if self.open.is_some_and(|(_, elements, _)| elements == BATCH) {
            self.close();
        }
        let (_, elements, args) = self.open.get_or_insert_with(|| {
            let mark = self.out.mark();
            self.out.bulk(self.command);
            self.out.bulk(self.key);
            (mark, 0, 2)
        });
        (*elements, *args) = (*elements + 1, *args + width);
        self.out
    }

    fn scored(&mut self, member: &[u8], score: f64) {
        self.element(2).double(score);
        self.out.bulk(member);
    }

    fn indexed(&mut self, index: u64, value: &[u8]) {
        self.element(2).bulk_integer(index);
        self.out.bulk(value);
    }

    fn field(&mut self, Field { name, value, expiry }: Field) {
        self.element(2).bulk(name);
        self.out.bulk(value);
        if let Some(at) = expiry {
            let mut digits = itoa::Buffer::new();
            let at = digits.format(at.max(1)).as_bytes();
            self.after.bulks([b"HPEXPIREAT", self.key, at, b"FIELDS", b"1", name]);
        }
    }

    fn close(&mut self) {
        if let Some((mark, _, args)) = self.open.take() {
            self.out.insert(mark, |out| out.array(args));
            self.out.raw(self.after.as_bytes());
            self.after.clear();
        }
    }
}

impl Drop for Batches<'_> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Steps that each add some elements with `command`.
fn in_batches<T: Value>(
    command: &'static str,
    key: Box<[u8]>,
    step: fn(&mut T, &mut Batches) -> bool,
) -> Steps {
    steps(move |value, bytes| {
        append(bytes, |out| step(value, &mut Batches::new(command, &key, out)))
    })
}

impl Recreate for RawString {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        out.bulks([b"SET", key, &self[..]]);
    }
}

impl RecreateInSteps for RawString {
    fn begin_recreating(&mut self, key: Box<[u8]>, _: &Gauge) -> Steps {
        let (blob, mut at) = (self.frozen(), 0);
        Box::new(move |_, bytes| {
            if at == 0 {
                bytes.extend(format!("*3\r\n$3\r\nSET\r\n${}\r\n", key.len()).bytes());
                bytes.extend_from_slice(&key);
                bytes.extend(format!("\r\n${}\r\n", blob.len()).bytes());
            }
            bytes.extend_from_slice(&blob[at..blob.len().min(at + BLOCK_LEN)]);
            at += BLOCK_LEN;
            bytes.extend_from_slice(if at < blob.len() { b"" } else { b"\r\n" });
            at < blob.len()
        })
    }
}

impl Recreate for List {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let mut out = Batches::new("RPUSH", key, out);
        self.iter(End::Front).for_each(|element| out.element(1).bulk(element));
    }
}

impl RecreateInSteps for List {
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps {
        self.freeze(gauge);
        in_batches("RPUSH", key, |list: &mut Self, out| {
            list.read_frozen(|element| out.element(1).bulk(element))
        })
    }
}

impl Recreate for Set {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let mut out = Batches::new("SADD", key, out);
        self.iter().for_each(|member| out.element(1).bulk(&*member));
    }
}

impl RecreateInSteps for Set {
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps {
        self.freeze(gauge);
        in_batches("SADD", key, |set: &mut Self, out| {
            set.read_frozen(|member| out.element(1).bulk(member))
        })
    }
}

impl Recreate for SortedSet {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let mut out = Batches::new("ZADD", key, out);
        self.iter().for_each(|(member, score)| out.scored(member, score));
    }
}

impl RecreateInSteps for SortedSet {
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps {
        self.freeze(gauge);
        in_batches("ZADD", key, |set: &mut Self, out| {
            set.read_frozen(|member, score| out.scored(member, score))
        })
    }
}

impl Recreate for Map {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let mut out = Batches::new("HSET", key, out);
        self.iter().for_each(|field| out.field(field));
    }
}

impl RecreateInSteps for Map {
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps {
        self.freeze(gauge);
        in_batches("HSET", key, |map: &mut Self, out| map.read_frozen(|field| out.field(field)))
    }
}

impl Recreate for Array {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        let mut batches = Batches::new("ARMSET", key, out);
        for (index, value) in self.range(0..=MAX_INDEX) {
            value.with_text(|text| batches.indexed(index, text));
        }
        seek(self.cursor, batches);
    }
}

impl RecreateInSteps for Array {
    fn begin_recreating(&mut self, key: Box<[u8]>, gauge: &Gauge) -> Steps {
        let cursor = self.cursor;
        self.freeze(gauge);
        steps(move |array: &mut Self, bytes| {
            append(bytes, |out| {
                let mut batches = Batches::new("ARMSET", &key, out);
                let has_more = array.read_frozen(|index, value| batches.indexed(index, value));
                seek(if has_more { 0 } else { cursor }, batches);
                has_more
            })
        })
    }
}

/// Sets an array's cursor, after its elements.
fn seek(cursor: u64, mut batches: Batches) {
    batches.close();
    if cursor > 0 {
        batches.out.bulks([b"ARSEEK", batches.key, itoa::Buffer::new().format(cursor).as_bytes()]);
    }
}
