//! Fingerprints of the data that equal Redis's, whatever the encodings and the number of shards.
//!
//! A digest covers whether a key or field has an expiry, but not its time. Of a stream it covers
//! only the entries, and of a module's value only that it is one.

use std::fmt;

use slotwise_collections::array::Array;
use slotwise_collections::list::{End, List};
use slotwise_collections::sorted_set::SortedSet;
use slotwise_collections::stream::{EntryList, Id, Pins, When};
use slotwise_collections::{Map, Set};
use slotwise_engine::keyspace::Item;
use slotwise_engine::types::stream::Stream;
use slotwise_engine::{Context, Outcome};
use slotwise_resp::DoubleText;
use slotwise_script::sha1;

/// Each empty index of an array costs two hashes, so a longer gap counts by its length alone.
const MAX_ARRAY_GAP: u64 = 1 << 24;

/// Redis's numbers for the types.
#[derive(Clone, Copy)]
enum Type {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Module,
    Stream,
    Array,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Digest([u8; 20]);

impl Digest {
    /// Takes in a part whose place among the others does not matter.
    fn add(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.iter_mut().zip(sha1(part.as_ref())).for_each(|(byte, other)| *byte ^= other);
        self
    }

    /// Takes in the next part of a sequence.
    fn then(self, part: impl AsRef<[u8]>) -> Self {
        Self(sha1(&self.add(part).0))
    }

    fn of_pair(first: &[u8], second: impl AsRef<[u8]>) -> Self {
        Self::default().then(first).then(second)
    }

    fn then_item(self, item: &Item) -> Outcome<Self> {
        let digest = match item.get::<Stream>() {
            Ok(stream) => self.then_type(Type::Stream).then_entries(&stream.entries.list)?,
            Err(_) => self.then_value(item),
        };
        Ok(if item.expiry().is_some() { digest.add("!!expire!!") } else { digest })
    }

    fn then_type(self, kind: Type) -> Self {
        self.then((kind as u32).to_be_bytes())
    }

    fn then_value(self, item: &Item) -> Self {
        let start = |kind| self.then_type(kind);
        if let Ok(string) = item.as_string() {
            start(Type::String).then(string)
        } else if let Ok(list) = item.get::<List>() {
            list.iter(End::Front).fold(start(Type::List), Self::then)
        } else if let Ok(set) = item.get::<Set>() {
            set.iter().fold(start(Type::Set), |digest, member| digest.add(&*member))
        } else if let Ok(set) = item.get::<SortedSet>() {
            set.iter().fold(start(Type::SortedSet), |digest, (member, score)| {
                digest.add(Self::of_pair(member, DoubleText::shortest(score)).0)
            })
        } else if let Ok(map) = item.get::<Map>() {
            map.iter().fold(start(Type::Hash), |digest, field| {
                let pair = Self::of_pair(field.name, field.value);
                digest.add(if field.expiry.is_some() { pair.add("!!hexpire!!") } else { pair }.0)
            })
        } else if let Ok(array) = item.get::<Array>() {
            start(Type::Array).then_array(array)
        } else {
            let mut sum = Self::default();
            item.value().expect("it is no string").digest(&mut |parts| {
                sum = sum.add(parts.iter().fold(Self::default(), Self::then).0);
            });
            if sum.0 == [0; 20] { start(Type::Module) } else { start(Type::Module).add(sum.0) }
        }
    }

    /// Reads a block at a time, since the entries need not fit in memory.
    fn then_entries(mut self, list: &EntryList) -> Outcome<Self> {
        let (mut next, mut _previous) = (Some(Id::MIN), Pins::new());
        while let Some(start) = next {
            let pins = Pins::new();
            next = list.read_block(start, When::Now, &pins, |entries| {
                for entry in entries {
                    let digest = self.then(format!("{}.{}", entry.id.ms, entry.id.seq));
                    self =
                        entry.fields().fold(digest, |it, (name, value)| it.then(name).then(value));
                }
            });
            pins.check()?;
            // The next block is mostly in the same page.
            _previous = pins;
        }
        Ok(self)
    }

    fn then_array(mut self, array: &Array) -> Self {
        let mut next = 0;
        for (index, element) in array.range(0..=array.len().saturating_sub(1)) {
            self = match index - next {
                gap @ ..=MAX_ARRAY_GAP => (0..gap).fold(self, |digest, _| digest.then("(null)")),
                gap => self.add(gap.to_be_bytes()),
            };
            (self, next) = (element.with_text(|text| self.then(text)), index + 1);
        }
        self
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

/// Zeros for a missing key. A key that has expired counts until it is removed.
pub(super) fn of_value(ctx: &Context, key: &[u8]) -> Outcome<Digest> {
    let item = ctx.key_tables().find_map(|table| table.get(key));
    item.map_or(Ok(Digest::default()), |item| Digest::default().then_item(item))
}

pub(super) fn of_dataset(ctx: &mut Context) -> Outcome<Digest> {
    (0..ctx.settings().databases).try_fold(Digest::default(), |digest, db| {
        ctx.in_database(db, |ctx| {
            if ctx.key_tables().all(|table| table.is_empty()) {
                return Ok(digest);
            }
            let mut items = ctx.key_tables().flat_map(|table| table.iter());
            items.try_fold(digest.then(u32::from(db).to_be_bytes()), |digest, item| {
                Ok(digest.add(Digest::default().then(item.key()).then_item(item)?.0))
            })
        })
    })
}
