//! Streams. Each version adds to the one before; a number in brackets says since which.
//!
//! ```text
//! stream    nodes, length, last ID, [2] first ID, [2] greatest deleted ID, [2] entries added,
//!           groups, [4] idempotence
//! group     name, last delivered ID, [2] entries read, pending entries, consumers,
//!           [5] the raw IDs that were handed back, in their order
//! pending   raw ID, delivery time, delivery count
//! consumer  name, time seen, [3] time active, the raw IDs that it owns
//! idempotence  seconds, size, producers (name, (token, ID)...), tokens added, duplicates
//! ```
//!
//! Each plural starts with a count. An ID is two lengths, and a raw ID is 16 big-endian bytes.

mod group;
mod nodes;

use slotwise_collections::stream::Id;

use super::fault::{Decoded, ensure};
use super::reader::Reader;
use super::{Kind, Save, Writer};
use crate::Context;
use crate::types::stream::{Entries, Stream, Tokens, Window};

impl Save for Stream {
    fn save(&self, out: &mut Writer) -> Kind {
        let entries = &self.entries;
        nodes::save(&entries.list, out);
        out.count(entries.list.len());
        for id in [entries.last_id, entries.first_id(), entries.max_deleted] {
            out.id(id);
        }
        out.length(entries.added);
        out.count(self.groups.len());
        for (name, group) in &self.groups {
            out.string(name);
            group::save(group, out);
        }
        save_idempotence(self.window, self.tokens.as_deref().unwrap_or(&Tokens::default()), out);
        Kind::Stream5
    }
}

fn save_idempotence(window: Window, tokens: &Tokens, out: &mut Writer) {
    out.length(window.seconds.into());
    out.length(window.size.into());
    out.count(tokens.producer_count());
    for (producer, labels) in tokens.by_producer() {
        out.string(producer);
        out.count(labels.len());
        for (token, id) in labels {
            out.string(token);
            out.id(id);
        }
    }
    out.length(tokens.added);
    out.length(tokens.duplicates);
}

pub(super) fn skip(version: u8, input: &mut Reader) -> Decoded {
    input.counted(|input| input.skip_strings(2))?;
    input.skip_lengths(if version >= 2 { 8 } else { 3 })?;
    input.counted(|input| input.skip_strings(1).and_then(|()| group::skip(version, input)))?;
    if version >= 4 {
        input.skip_lengths(2)?;
        input.counted(|input| {
            input.skip_strings(1)?;
            input.counted(|input| input.skip_strings(1).and_then(|()| input.skip_lengths(2)))
        })?;
        input.skip_lengths(2)?;
    }
    Ok(())
}

pub(super) fn load(ctx: &Context, version: u8, input: &mut Reader) -> Decoded<Stream> {
    let mut stream = Stream::new(Window::configured(ctx.settings()));
    stream.entries = load_entries(version, input)?;
    input.counted(|input| {
        let name = Box::from(&*input.string()?);
        let group = group::load(&stream.entries, version, input)?;
        ensure(stream.groups.insert(name, group).is_none(), "a stream has a group twice")
    })?;
    if version >= 4 {
        stream.window = load_window(input)?;
        let tokens = load_tokens(ctx, stream.window, input)?;
        let is_used = tokens.count() > 0 || (tokens.added, tokens.duplicates) != (0, 0);
        stream.tokens = is_used.then(|| Box::new(tokens));
    }
    Ok(stream)
}

fn load_entries(version: u8, input: &mut Reader) -> Decoded<Entries> {
    let list = nodes::load(input)?;
    let (len, last_id) = (input.length()?, input.id()?);
    let (mut max_deleted, mut added) = (Id::MIN, len);
    if version >= 2 {
        // The first ID follows from the entries.
        (_, max_deleted, added) = (input.id()?, input.id()?, input.length()?);
    }
    ensure(len == list.len() as u64 && len <= added, "a stream's counters contradict its entries")?;
    let top = list.iter_back_from(Id::MAX).next().map(|entry| entry.id);
    ensure(top <= Some(last_id), "a stream has an entry beyond its last ID")?;
    // XSETID, by which a stream's counters are logged, takes no deleted ID beyond the last ID.
    let max_deleted = max_deleted.min(last_id);
    Ok(Entries { list, last_id, added, max_deleted })
}

fn load_window(input: &mut Reader) -> Decoded<Window> {
    let mut up_to = |max: u32| {
        let number = input.length()?;
        ensure(
            (1..=max.into()).contains(&number),
            "a stream's idempotence limits are out of range",
        )?;
        Ok(number as u32)
    };
    Ok(Window { seconds: up_to(Window::MAX.seconds)?, size: up_to(Window::MAX.size)? })
}

fn load_tokens(ctx: &Context, window: Window, input: &mut Reader) -> Decoded<Tokens> {
    let mut tokens = Tokens::default();
    input.counted(|input| {
        let producer = input.string()?;
        input.counted(|input| {
            let (token, id) = (input.string()?, input.id()?);
            ensure(
                tokens.get(&producer, &token).is_none(),
                "a producer has an idempotent ID twice",
            )?;
            let now = ctx.expiry_clock();
            if window.deadline(id) > now {
                tokens.insert(&producer, &token, id, window, now);
            }
            Ok(())
        })
    })?;
    (tokens.added, tokens.duplicates) = (input.length()?, input.length()?);
    Ok(tokens)
}

const RAW_ID_LEN: usize = 16;

fn raw(id: Id) -> [u8; RAW_ID_LEN] {
    (u128::from(id.ms) << 64 | u128::from(id.seq)).to_be_bytes()
}

impl Writer<'_> {
    fn id(&mut self, id: Id) {
        self.length(id.ms);
        self.length(id.seq);
    }
}

impl Reader<'_> {
    fn id(&mut self) -> Decoded<Id> {
        Ok(Id::new(self.length()?, self.length()?))
    }

    fn raw_id(&mut self) -> Decoded<Id> {
        Ok(Id::new(u64::from_be_bytes(self.array()?), u64::from_be_bytes(self.array()?)))
    }
}
