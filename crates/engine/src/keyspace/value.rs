//! What a key holds.

use std::any::Any;

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::{Entry, MAX_INLINE_LEN, Object, Payload, Record, block_size};
use slotwise_resp::Reply;

use super::{Lru, RawString, SizeBin, SizedType};
use crate::module::c_module::CModuleObject;
use crate::rdb::Save;
use crate::recreate::Recreate;
use crate::{Context, Error, Outcome};

/// Redis calls a string `embstr` if it and its key together have at most this many bytes.
const MAX_EMBSTR_PAIR: usize = 41;

/// A type of value. The keyspace knows its values only through this.
pub trait Value: Any + Send + Save + Recreate + Rebox {
    /// The name that TYPE shows.
    fn type_name(&self) -> &'static str;

    /// The name that OBJECT ENCODING shows.
    fn encoding(&self) -> &'static str;

    fn duplicate(&self) -> Box<dyn Value>;

    /// See [`Type::propagating_copies_whole`](crate::module::Type::propagating_copies_whole).
    fn propagates_copies_whole(&self) -> bool {
        false
    }

    /// The heap bytes that the value owns. A value that keeps no total estimates from `samples`
    /// parts.
    fn memory_usage(&self, samples: usize) -> usize;

    /// Roughly how many allocations or pages dropping the value frees. Above a few dozen, the value
    /// is dropped on another thread.
    fn free_effort(&self) -> usize;

    /// Whether commands store such values again and again, as SUNIONSTORE does. Larger ones are then
    /// dropped where they are overwritten, or their blocks would pass between two threads' caches each time.
    fn is_often_replaced(&self) -> bool {
        false
    }

    /// Roughly the [steps](crate::Effort) of reading the whole value. It must be quick to tell.
    fn weight(&self) -> usize {
        self.size_bin().map_or_else(|| self.free_effort(), SizeBin::weight)
    }

    /// Where the value counts in INFO's Keysizes section, if its type is shown there.
    fn size_bin(&self) -> Option<SizeBin> {
        None
    }

    /// Offers the value's allocations to active defragmentation.
    fn defrag(&mut self, _: &mut Defrag) -> Progress {
        Ok(())
    }

    /// Starts loading what any command would read of the value.
    fn prefetch(&self) {}

    /// When a part of the value next needs attention, such as a field that expires, and the
    /// function that gives it. That function gets the key and a budget of steps to spend,
    /// and is called again while the deadline has passed. After making the deadline earlier,
    /// call [`Context::note_deadline`].
    fn deadline(&self) -> Option<(u64, OnDeadline)> {
        None
    }

    /// Reports the terms by which the term index finds the value. They may change only within
    /// [`Context::reindex`].
    fn terms(&self, _visit: &mut dyn FnMut(&[u8])) {}

    /// See [`module::Value::digest`](crate::module::Value::digest).
    fn digest(&self, _sequence: &mut dyn FnMut(&[&[u8]])) {}

    /// Reports the other keys that the value [links](crate::links) to.
    fn links(&self, _visit: &mut dyn FnMut(&[u8])) {}

    /// Notes that `old`, a key that links to this value, has been renamed to `new`.
    fn relink(&mut self, _old: &[u8], _new: &[u8]) {}
}

pub type OnDeadline = fn(&mut Context, &[u8], &mut usize);

/// Moving a value's own box, which takes knowing the value's type.
pub trait Rebox {
    fn rebox(self: Box<Self>, defrag: &mut Defrag) -> Box<dyn Value>;
}

impl<T: Value> Rebox for T {
    fn rebox(mut self: Box<Self>, defrag: &mut Defrag) -> Box<dyn Value> {
        defrag.boxed(&mut self);
        self
    }
}

struct Boxed(Box<dyn Value>);

impl Object for Boxed {
    fn deadline(&self) -> Option<u64> {
        self.0.deadline().map(|(at, _)| at)
    }
}

impl Clone for Boxed {
    fn clone(&self) -> Self {
        Self(self.0.duplicate())
    }
}

/// A key with its value and expiry. Short strings are inline; anything else is a [`Value`].
#[derive(Clone)]
pub struct Item(Record<Boxed>);

impl Item {
    #[inline]
    pub(crate) fn string(key: &[u8], bytes: &[u8], expiry: Option<u64>) -> Self {
        if bytes.len() > MAX_INLINE_LEN {
            return Self::object(key, RawString::from(bytes.to_vec()), expiry);
        }
        Self(Record::new(key, Payload::Inline(bytes), expiry))
    }

    pub fn object(key: &[u8], value: impl Value, expiry: Option<u64>) -> Self {
        Self(Record::new(key, Payload::Object(Boxed(Box::new(value))), expiry))
    }

    pub(crate) fn renamed(mut self, key: &[u8]) -> Self {
        if let Ok(CModuleObject(value)) = self.get_mut() {
            value.move_to(key);
        }
        if self.key() == key {
            self.set_covered(false);
            return self;
        }
        let is_marked = self.is_marked();
        let mut renamed = Self(self.0.renamed(key));
        renamed.set_marked(is_marked);
        renamed
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.0.key()
    }

    /// The last millisecond of Unix time in which the key exists.
    #[inline]
    pub fn expiry(&self) -> Option<u64> {
        self.0.expiry()
    }

    #[inline]
    pub(crate) fn prefetch_expiry(&self) {
        self.0.prefetch_end();
    }

    #[inline]
    pub fn is_expired(&self, now: u64) -> bool {
        self.expiry().is_some_and(|expiry| expiry < now)
    }

    pub(super) fn set_expiry(&mut self, expiry: Option<u64>) {
        self.0.set_expiry(expiry);
    }

    /// Whether the snapshot's walk is to pass over the item. Outside a table, whether the item's value
    /// may be [frozen](super::big_key).
    #[inline]
    pub(super) fn is_marked(&self) -> bool {
        self.0.is_marked()
    }

    pub(super) fn set_marked(&mut self, marked: bool) {
        self.0.set_marked(marked);
    }

    /// Whether an [`Observer`](super::Observer) covers the item, or one did that is now detached.
    #[inline]
    pub(super) fn is_covered(&self) -> bool {
        self.0.is_tagged()
    }

    pub(super) fn set_covered(&mut self, covered: bool) {
        self.0.set_tagged(covered);
    }

    #[inline]
    pub(crate) fn lru(&self) -> Lru {
        Lru(self.0.lru())
    }

    /// Sets the LRU field. That counts as no change, so a snapshot need not save the item first.
    #[inline]
    pub fn set_lru(&self, Lru(bits): Lru) {
        self.0.set_lru(bits);
    }

    /// The bytes that MEMORY USAGE shows: the key, the value, and an average share of a table's
    /// buckets.
    pub(crate) fn memory_usage(&self, samples: usize) -> usize {
        const BUCKET_SHARE: usize = 11;
        let value = self
            .value()
            .map_or(0, |value| block_size(size_of_val(value)) + value.memory_usage(samples));
        BUCKET_SHARE + self.0.heap_size() + value
    }

    #[inline]
    pub(super) fn size_bin(&self) -> Option<SizeBin> {
        match self.0.value() {
            Payload::Inline(bytes) => Some(SizedType::String.bin(bytes.len())),
            Payload::Object(boxed) => boxed.0.size_bin(),
        }
    }

    /// `None` for an inline string.
    #[inline]
    pub fn value(&self) -> Option<&dyn Value> {
        match self.0.value() {
            Payload::Inline(_) => None,
            Payload::Object(boxed) => Some(&*boxed.0),
        }
    }

    pub(super) fn boxed_value(&mut self) -> Option<&mut Box<dyn Value>> {
        self.0.object_mut().map(|boxed| &mut boxed.0)
    }

    pub(crate) fn value_mut(&mut self) -> Option<&mut dyn Value> {
        self.0.object_mut().map(|boxed| &mut *boxed.0)
    }

    #[inline]
    pub fn as_string(&self) -> Outcome<&[u8]> {
        match self.0.value() {
            Payload::Inline(bytes) => Ok(bytes),
            Payload::Object(_) => self.get::<RawString>().map(|raw| &raw[..]),
        }
    }

    /// Writes a string as a bulk reply, by reference if it is big.
    #[inline(always)]
    pub fn reply_string(&self, reply: &mut Reply) -> Outcome {
        match self.0.value() {
            Payload::Inline(bytes) => reply.inlined_bulk(bytes),
            Payload::Object(_) => {
                let string = self.get::<RawString>()?;
                string.reply_part(string, reply);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn get<T: Value>(&self) -> Outcome<&T> {
        self.value().and_then(|value| (value as &dyn Any).downcast_ref()).ok_or(Error::WRONG_TYPE)
    }

    #[inline]
    pub(crate) fn get_mut<T: Value>(&mut self) -> Outcome<&mut T> {
        self.0
            .object_mut()
            .and_then(|boxed| (&mut *boxed.0 as &mut dyn Any).downcast_mut())
            .ok_or(Error::WRONG_TYPE)
    }

    /// Overwrites the value if it is a string as long as `bytes`, and says whether it was.
    #[inline]
    pub(super) fn overwrite_in_place(&mut self, bytes: &[u8]) -> bool {
        let old = if bytes.len() <= MAX_INLINE_LEN {
            self.0.inline_mut()
        } else {
            self.get_mut::<RawString>().ok().and_then(RawString::owned_mut)
        };
        old.filter(|old| old.len() == bytes.len()).map(|old| old.copy_from_slice(bytes)).is_some()
    }

    pub fn type_name(&self) -> &'static str {
        self.value().map_or("string", Value::type_name)
    }

    pub fn encoding(&self) -> &'static str {
        match self.0.value() {
            Payload::Object(boxed) => boxed.0.encoding(),
            Payload::Inline(bytes) if slotwise_resp::parse_integer(bytes).is_some() => "int",
            Payload::Inline(bytes) if self.key().len() + bytes.len() <= MAX_EMBSTR_PAIR => "embstr",
            Payload::Inline(_) => "raw",
        }
    }

    /// Offers the item's record and its value's box, without what the value points to.
    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        self.0.defrag(defrag);
        if let Some(Boxed(value)) = self.0.object_mut() {
            replace_with::replace_with_or_abort(value, |value| value.rebox(defrag));
        }
    }
}

impl Entry for Item {
    #[inline]
    fn key(&self) -> &[u8] {
        self.0.key()
    }

    #[inline]
    fn deadline(&self) -> Option<u64> {
        self.0.deadline()
    }

    #[inline]
    fn is_volatile(&self) -> bool {
        self.0.is_volatile()
    }

    #[inline]
    fn prefetch(&self) {
        self.0.prefetch();
    }
}
