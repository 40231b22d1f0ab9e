//! The first pass over a file: where its parts begin and end.

use super::fault::{Damage, Decoded, Fault, ReadError, ensure};
use super::format::{Dialect, Kind, opcode};
use super::input::{Source, Streamed};
use super::reader::{Reader, Text};
use super::{Limits, module, value};
use crate::keyspace::{Item, Usage};

/// Files of earlier versions end without a checksum.
const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

#[derive(Debug)]
pub enum Frame<'a> {
    Record(Record<'a>),
    /// A fact about the file. Unknown ones are to be ignored.
    Aux {
        name: Text<'a>,
        value: Text<'a>,
    },
    /// A function library's source, for [`load_library`](super::load_library).
    Library(Text<'a>),
    /// A module's auxiliary data, for [`load_module_state`](super::load_module_state).
    ModuleState(&'a [u8]),
    /// The header, a change of database or a hint, which only the framer needs.
    Other,
    /// The file's last frame, with the sum for [`Checksum::accepts`](super::Checksum::accepts).
    End {
        checksum: Option<u64>,
    },
}

/// A key whose value has not been decoded yet.
#[derive(Debug)]
pub struct Record<'a> {
    pub key: Text<'a>,
    pub value: &'a [u8],
    pub label: Label,
}

/// A key whose value was decoded as it was read.
pub struct BigRecord {
    pub(super) item: Item,
    pub(super) label: Label,
}

impl BigRecord {
    pub fn key(&self) -> &[u8] {
        self.item.key()
    }
}

/// All of a record but its bytes.
#[derive(Debug, Clone, Copy)]
pub struct Label {
    /// Where the record's value starts in the file.
    pub(super) offset: u64,
    pub(super) expiry: Option<u64>,
    pub(super) usage: Option<Usage>,
    pub(super) db: u16,
    pub kind: Kind,
}

/// Splits a file into frames.
#[derive(Default)]
pub struct Framer {
    offset: u64,
    /// `None` until the header has been read.
    origin: Option<(Dialect, u16)>,
    db: u16,
}

impl Framer {
    /// How many bytes have been framed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Takes the next frame off the front of `input`.
    ///
    /// After [`ReadError::Incomplete`] nothing has been taken, and the next call starts that frame
    /// over. So that a huge value costs linear time, at least double the input before then.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Frame<'a>, ReadError> {
        let mut reader = Reader::new(input);
        let frame = match self.origin {
            Some(origin) => self.frame(&mut reader, origin, value::skip),
            None => self.header(&mut reader),
        };
        let end = self.offset + (input.len() - reader.rest().len()) as u64;
        match frame {
            Ok(frame) => {
                (self.offset, *input) = (end, reader.rest());
                Ok(frame)
            }
            Err(Fault::Short) => Err(ReadError::Incomplete),
            Err(fault) => Err(ReadError::Damaged(fault.at(end))),
        }
    }

    /// In place of [`next`](Self::next), reads a record of which `source` holds only the start. Gives
    /// nothing, and may take nothing, if that start is not one of a core type's value.
    pub fn next_big(
        &mut self,
        source: &mut impl Source,
        limits: &Limits,
        expiry_clock: u64,
    ) -> Result<Option<BigRecord>, Damage> {
        let mut reader = Reader::new(source.unread());
        let (key, label) = match self
            .origin
            .map(|origin| self.frame(&mut reader, origin, |_, _| Ok(())))
        {
            Some(Ok(Frame::Record(Record { key, label, .. }))) if label.kind != Kind::Module => {
                (key.to_vec(), label)
            }
            _ => return Ok(None),
        };
        source.consume((label.offset - self.offset) as usize);
        self.offset = label.offset;
        let mut input = Streamed { source, offset: &mut self.offset };
        let item =
            value::load_core(limits, &|| expiry_clock, label.kind, &mut input, &key, label.expiry);
        Ok(item.map_err(|fault| fault.at(self.offset))?.map(|item| BigRecord { item, label }))
    }

    fn header<'a>(&mut self, reader: &mut Reader<'a>) -> Decoded<Frame<'a>> {
        let header: [u8; 9] = reader.array()?;
        let version = [&b"REDIS"[..], b"VALKEY"]
            .iter()
            .find_map(|magic| str::from_utf8(header.strip_prefix(*magic)?).ok()?.parse().ok())
            .ok_or(Fault::Invalid("not an RDB file"))?;
        let dialect = Dialect::of_version(version)
            .ok_or_else(|| Fault::Unsupported(format!("RDB version {version}").into()))?;
        self.origin = Some((dialect, version));
        Ok(Frame::Other)
    }

    #[inline]
    fn frame<'a>(
        &mut self,
        reader: &mut Reader<'a>,
        (dialect, version): (Dialect, u16),
        skip_value: impl FnOnce(Kind, &mut Reader) -> Decoded,
    ) -> Decoded<Frame<'a>> {
        let start = reader.rest().len();
        let (mut expiry, mut usage) = (None, None);
        let kind = loop {
            match reader.byte()? {
                opcode::EXPIRY_MILLIS => expiry = Some(reader.time()?),
                opcode::EXPIRY_SECONDS => expiry = Some(reader.signed(4)? * 1000),
                opcode::IDLE => usage = Some(Usage::IdleSeconds(reader.length()?)),
                opcode::FREQUENCY => usage = Some(Usage::Frequency(reader.byte()?)),
                code @ opcode::EXTENSION.. => {
                    let frame = self.between_records(code, reader, dialect, version)?;
                    ensure(expiry.is_none(), "an expiry belongs to no key")?;
                    return Ok(frame);
                }
                byte => break Kind::of(byte, dialect)?,
            }
        };
        let key = reader.string()?;
        let rest = reader.rest();
        skip_value(kind, reader)?;
        Ok(Frame::Record(Record {
            key,
            value: &rest[..rest.len() - reader.rest().len()],
            label: Label {
                offset: self.offset + (start - rest.len()) as u64,
                expiry: expiry.map(|at| at.max(0) as u64),
                usage,
                db: self.db,
                kind,
            },
        }))
    }

    fn between_records<'a>(
        &mut self,
        code: u8,
        reader: &mut Reader<'a>,
        dialect: Dialect,
        version: u16,
    ) -> Decoded<Frame<'a>> {
        let unsupported = |what: &str| Err(Fault::Unsupported(what.into()));
        match code {
            opcode::SELECT => {
                self.db = reader
                    .length()?
                    .try_into()
                    .map_err(|_| Fault::Invalid("invalid database number"))?;
            }
            opcode::TABLE_SIZES => reader.skip_lengths(2)?,
            opcode::SLOT_INFO => reader.skip_lengths(3)?,
            opcode::AUX => {
                return Ok(Frame::Aux { name: reader.string()?, value: reader.string()? });
            }
            opcode::LIBRARY => return reader.string().map(Frame::Library),
            opcode::END => {
                let stored =
                    if version < FIRST_VERSION_WITH_CHECKSUM { [0; 8] } else { reader.array()? };
                let checksum = Some(u64::from_le_bytes(stored)).filter(|&sum| sum != 0);
                return Ok(Frame::End { checksum });
            }
            opcode::MODULE_STATE => {
                let rest = reader.rest();
                module::skip(reader)?;
                return Ok(Frame::ModuleState(&rest[..rest.len() - reader.rest().len()]));
            }
            opcode::PRERELEASE_FUNCTION => {
                return unsupported("function from a release candidate of Redis 7.0");
            }
            // An import's name and slot ranges. The keys that have arrived are ordinary records,
            // which the primary deletes if the import fails.
            _ if dialect == Dialect::Valkey => {
                reader.string()?;
                for _ in 0..reader.length()? {
                    reader.skip_lengths(2)?;
                }
            }
            _ => return unsupported("key metadata of a module"),
        }
        Ok(Frame::Other)
    }
}
