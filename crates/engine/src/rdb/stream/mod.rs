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

use std::collections::VecDeque;

use slotwise_collections::Gauge;
use slotwise_collections::stream::{Id, Order};

use super::fault::{Decoded, ensure};
use super::input::Input;
use super::reader::Reader;
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;
use crate::types::stream::{Encoder, Entries, Stream, Tokens, View, Window};

pub(crate) const KIND: Kind = Kind::Stream5;

impl Save for Stream {
    fn save(&self, out: &mut Writer) -> Kind {
        self.encode(Saving::new(self, out.compresses), out.out);
        KIND
    }

    fn can_freeze(&self) -> bool {
        true
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

impl SaveInSteps for Stream {
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps) {
        (KIND, self.freeze_for(Saving::new(self, out.compresses), gauge))
    }
}

/// What is left to write of a stream.
pub(crate) struct Saving {
    parts: VecDeque<Part>,
    /// Where the first part goes on.
    resume: Option<Id>,
    needs_entries: bool,
    compresses: bool,
}

enum Part {
    Bytes(Vec<u8>),
    Nodes,
    /// Some of a group's pending entries.
    Pending(Box<[u8]>, Order),
}

impl Saving {
    pub(crate) fn new(stream: &Stream, compresses: bool) -> Self {
        let mut saving =
            Self { parts: VecDeque::new(), resume: None, needs_entries: true, compresses };
        let entries = &stream.entries;
        saving.write().count(entries.list.piece_count());
        saving.parts.push_back(Part::Nodes);
        let mut out = saving.write();
        out.count(entries.list.len());
        for id in [entries.last_id, entries.first_id(), entries.max_deleted] {
            out.id(id);
        }
        out.length(entries.added);
        out.count(stream.groups.len());
        for (name, group) in &stream.groups {
            group::save(name, group, &mut saving);
        }
        let tokens = stream.tokens.as_deref();
        save_idempotence(stream.window, tokens.unwrap_or(&Tokens::default()), &mut saving.write());
        saving
    }

    /// A writer for what follows the parts so far.
    fn write(&mut self) -> Writer<'_> {
        if !matches!(self.parts.back(), Some(Part::Bytes(_))) {
            self.parts.push_back(Part::Bytes(Vec::new()));
        }
        let Some(Part::Bytes(out)) = self.parts.back_mut() else { unreachable!("just added") };
        Writer { out, compresses: self.compresses, is_dump: false, key: b"" }
    }
}

impl Encoder for Saving {
    fn step(&mut self, view: View, out: &mut Vec<u8>) -> bool {
        let out = &mut Writer { out, compresses: self.compresses, is_dump: false, key: b"" };
        match &self.parts[0] {
            Part::Bytes(bytes) => out.bytes(bytes),
            Part::Nodes => {
                self.resume = view.read_block(self.resume, |entries| nodes::save(entries, out));
                self.needs_entries = self.resume.is_some();
            }
            Part::Pending(name, order) => {
                let write = |delivery| group::save_pending(delivery, *order, out);
                self.resume = view.read_pending(name, *order, self.resume, write);
            }
        }
        self.parts.pop_front_if(|_| self.resume.is_none());
        !self.parts.is_empty()
    }

    fn needs_entries_from(&self) -> Option<Id> {
        self.needs_entries.then(|| self.resume.unwrap_or(Id::MIN))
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

/// The clock is read only if there are idempotent IDs, since that fixes a roaming script's time.
pub(super) fn load(
    limits: &Limits,
    expiry_clock: &dyn Fn() -> u64,
    version: u8,
    input: &mut impl Input,
) -> Decoded<Stream> {
    let mut stream = Stream::new(limits.window, &limits.spill);
    load_entries(&mut stream.entries, version, input)?;
    for _ in 0..input.count()? {
        let name = Box::from(&*input.text()?);
        let group = Box::new(group::load(&stream.entries, version, input)?);
        ensure(stream.groups.insert(name, group).is_none(), "a stream has a group twice")?;
    }
    if version >= 4 {
        stream.window = input.read(load_window)?;
        let tokens = load_tokens(expiry_clock, stream.window, input)?;
        let is_used = tokens.count() > 0 || (tokens.added, tokens.duplicates) != (0, 0);
        stream.tokens = is_used.then(|| Box::new(tokens));
    }
    Ok(stream)
}

fn load_entries(entries: &mut Entries, version: u8, input: &mut impl Input) -> Decoded {
    let list = &mut entries.list;
    let top = nodes::load(list, input)?;
    let (len, last_id) = input.read(|input| Ok((input.length()?, input.id()?)))?;
    let (mut max_deleted, mut added) = (Id::MIN, len);
    if version >= 2 {
        // The first ID follows from the entries.
        (_, max_deleted, added) =
            input.read(|input| Ok((input.id()?, input.id()?, input.length()?)))?;
    }
    ensure(len == list.len() as u64 && len <= added, "a stream's counters contradict its entries")?;
    ensure(top <= last_id, "a stream has an entry beyond its last ID")?;
    // XSETID, by which a stream's counters are logged, takes no deleted ID beyond the last ID.
    (entries.last_id, entries.added, entries.max_deleted) =
        (last_id, added, max_deleted.min(last_id));
    Ok(())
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

fn load_tokens(now: &dyn Fn() -> u64, window: Window, input: &mut impl Input) -> Decoded<Tokens> {
    let mut tokens = Tokens::default();
    for _ in 0..input.count()? {
        let producer = input.text()?.to_vec();
        input.each(|input| {
            let (token, id) = (input.string()?, input.id()?);
            ensure(
                tokens.get(&producer, &token).is_none(),
                "a producer has an idempotent ID twice",
            )?;
            if window.deadline(id) > now() {
                tokens.insert(&producer, &token, id, window, now());
            }
            Ok(())
        })?;
    }
    (tokens.added, tokens.duplicates) = (input.count()?, input.count()?);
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
