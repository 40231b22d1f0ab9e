//! Writing the format into a buffer.

use slotwise_collections::{Gauge, short};
use slotwise_config::Settings;
use slotwise_resp::parse_integer;

use super::format::{Kind, VERSION, lead, opcode};
use super::{for_each_library, lzf};
use crate::keyspace::{Item, LruClock, Steps, Usage, Value, steps};
use crate::{REDIS_VERSION, Server};

/// Strings up to this length are not worth compressing.
const MAX_UNCOMPRESSED_LEN: usize = 20;
/// What compression must save to pay for its lead byte and second length.
pub(super) const MIN_SAVING: usize = 4;

/// Appends to a buffer. It has no state of its own, so make one wherever one is needed.
pub struct Writer<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) compresses: bool,
    /// Whether the bytes are for DUMP or MIGRATE, and not for a snapshot or a log.
    pub(super) is_dump: bool,
    /// The key whose value is being saved, if that is known.
    pub(super) key: &'a [u8],
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, settings: &Settings) -> Self {
        Self { out, compresses: settings.rdbcompression, is_dump: false, key: b"" }
    }

    pub(super) fn compressing(out: &'a mut Vec<u8>) -> Self {
        Self { out, compresses: true, is_dump: false, key: b"" }
    }

    pub(super) fn reborrow(&mut self) -> Writer<'_> {
        Writer { out: self.out, ..*self }
    }

    /// Starts a file that is made at `now`, in milliseconds of Unix time.
    pub fn header(&mut self, now: u64) {
        self.bytes(format!("REDIS{VERSION:04}").as_bytes());
        self.aux("redis-ver", REDIS_VERSION);
        self.aux("redis-bits", &usize::BITS.to_string());
        self.aux("ctime", &(now / 1000).to_string());
    }

    /// Adds a fact about the file, such as `aof-base` or `repl-id`.
    pub fn aux(&mut self, name: &str, value: &str) {
        self.out.push(opcode::AUX);
        self.string(name.as_bytes());
        self.string(value.as_bytes());
    }

    /// Adds all function libraries.
    pub fn libraries(&mut self, server: &Server) {
        for_each_library(server, |source| {
            self.out.push(opcode::LIBRARY);
            self.string(source);
        });
    }

    /// Names the database of the records that follow.
    pub fn select(&mut self, db: u16) {
        self.out.push(opcode::SELECT);
        self.length(db.into());
    }

    /// Adds a key with its expiry, its value, and what the eviction policy knows of its use.
    #[inline]
    pub fn record(&mut self, item: &Item, clock: LruClock) {
        self.attributes(item, clock);
        self.typed(Some(item.key()), item);
    }

    /// Freezes the item's value, writes the start of its record, and returns the steps for the rest.
    pub(crate) fn begin_record(
        &mut self,
        item: &mut Item,
        clock: LruClock,
        gauge: &Gauge,
    ) -> Option<Steps> {
        self.attributes(item, clock);
        let type_at = self.out.len();
        self.out.push(Kind::String as u8);
        self.string(item.key());
        let (kind, steps) = item.value_mut()?.in_steps()?.begin_saving(self, gauge);
        self.out[type_at] = kind as u8;
        Some(steps)
    }

    /// Steps that each get a writer like this one.
    pub(super) fn steps<T: Value>(
        &self,
        mut step: impl FnMut(&mut T, &mut Writer) -> bool + Send + 'static,
    ) -> Steps {
        let compresses = self.compresses;
        steps(move |value, out| {
            step(value, &mut Writer { out, compresses, is_dump: false, key: b"" })
        })
    }

    #[inline]
    fn attributes(&mut self, item: &Item, clock: LruClock) {
        if let Some(expiry) = item.expiry() {
            self.out.push(opcode::EXPIRY_MILLIS);
            self.time(expiry);
        }
        match clock.usage(item.lru()) {
            Some(Usage::IdleSeconds(idle)) => {
                self.out.push(opcode::IDLE);
                self.length(idle);
            }
            Some(Usage::Frequency(count)) => self.led(opcode::FREQUENCY, [count]),
            None => {}
        }
    }

    /// The type byte, the key if there is one, and the value.
    #[inline]
    pub(super) fn typed(&mut self, key: Option<&[u8]>, item: &Item) {
        let type_at = self.out.len();
        self.out.push(Kind::String as u8);
        if let Some(key) = key {
            self.string(key);
        }
        match item.value() {
            Some(value) => {
                let kind = value.save(&mut Writer { key: item.key(), ..self.reborrow() });
                self.out[type_at] = kind as u8;
            }
            None => self.string(item.as_string().unwrap_or_default()),
        }
    }

    #[inline]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    pub(super) fn time(&mut self, millis: u64) {
        self.bytes(&millis.to_le_bytes());
    }

    #[inline]
    pub(super) fn count(&mut self, count: usize) {
        self.length(count as u64);
    }

    #[inline]
    pub(super) fn length(&mut self, length: u64) {
        match length {
            ..0x40 => self.out.push(length as u8),
            0x40..0x4000 => self.led(lead::LENGTH_14 | (length >> 8) as u8, [length as u8]),
            0x4000..=0xffff_ffff => self.led(lead::LENGTH_32, (length as u32).to_be_bytes()),
            _ => self.led(lead::LENGTH_64, length.to_be_bytes()),
        }
    }

    #[inline(always)]
    pub(super) fn string(&mut self, bytes: &[u8]) {
        if is_short_word(bytes) {
            short::append(self.out, [bytes.len() as u8], bytes, []);
        } else {
            self.any_string(bytes);
        }
    }

    fn any_string(&mut self, bytes: &[u8]) {
        if let Some(number) = parse_integer(bytes).and_then(|number| number.try_into().ok()) {
            self.integer(number);
        } else if !(self.compresses && bytes.len() > MAX_UNCOMPRESSED_LEN && self.compressed(bytes))
        {
            self.count(bytes.len());
            self.bytes(bytes);
        }
    }

    fn integer(&mut self, number: i32) {
        if let Ok(number) = i8::try_from(number) {
            self.led(lead::INTEGER_8, number.to_le_bytes());
        } else if let Ok(number) = i16::try_from(number) {
            self.led(lead::INTEGER_16, number.to_le_bytes());
        } else {
            self.led(lead::INTEGER_32, number.to_le_bytes());
        }
    }

    /// Writes `bytes` compressed if that is shorter, and says whether it did.
    fn compressed(&mut self, bytes: &[u8]) -> bool {
        let start = self.out.len();
        lzf::compress(bytes, self.out);
        let stored = self.out.len() - start;
        if stored + MIN_SAVING > bytes.len() {
            self.out.truncate(start);
            return false;
        }
        // The lengths go in front, but one of them is known only now.
        self.compressed_head(stored, bytes.len());
        self.out[start..].rotate_left(stored);
        true
    }

    pub(super) fn compressed_head(&mut self, stored: usize, len: usize) {
        self.out.push(lead::COMPRESSED);
        self.count(stored);
        self.count(len);
    }

    #[inline]
    fn led<const N: usize>(&mut self, lead: u8, bytes: [u8; N]) {
        self.out.push(lead);
        self.bytes(&bytes);
    }
}

/// Whether a string is sure to be written as a length of one byte and its own bytes.
#[inline(always)]
pub(super) fn is_short_word(bytes: &[u8]) -> bool {
    bytes.len() <= MAX_UNCOMPRESSED_LEN && !matches!(bytes, [b'-' | b'0'..=b'9', ..])
}
