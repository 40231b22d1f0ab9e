//! A module's value: its type's ID, then numbers and strings that each follow a tag, then an end
//! tag. So its bounds can be found without knowing the type.

use std::borrow::Cow;
use std::fmt;

use super::fault::{Decoded, Fault, ensure};
use super::reader::{Reader, Text};
use super::{Kind, Writer};
use crate::Server;
use crate::keyspace::Item;
use crate::module::{Type, Value};

mod tag {
    pub(super) const END: u64 = 0;
    /// Assigned, but Redis writes signed numbers as unsigned ones too.
    pub(super) const SIGNED: u64 = 1;
    pub(super) const UNSIGNED: u64 = 2;
    pub(super) const FLOAT: u64 = 3;
    pub(super) const DOUBLE: u64 = 4;
    pub(super) const STRING: u64 = 5;
}

/// Nine letters of six bits each, then ten bits of version. An ID is displayed as its name.
#[derive(Clone, Copy)]
pub(crate) struct TypeId(u64);

impl TypeId {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const NAME_LEN: usize = 9;
    const VERSION_BITS: u32 = 10;

    pub(crate) const fn new(name: &str, version: u16) -> Option<Self> {
        if name.len() != Self::NAME_LEN || version >> Self::VERSION_BITS != 0 {
            return None;
        }
        let (mut bits, mut rest) = (0, name.as_bytes());
        while let [letter, later @ ..] = rest {
            let mut place = 0;
            while Self::LETTERS[place] != *letter {
                place += 1;
                if place == Self::LETTERS.len() {
                    return None;
                }
            }
            (bits, rest) = (bits << 6 | place as u64, later);
        }
        Some(Self(bits << Self::VERSION_BITS | version as u64))
    }

    pub(crate) fn is_named(self, other: Self) -> bool {
        self.0 >> Self::VERSION_BITS == other.0 >> Self::VERSION_BITS
    }

    fn version(self) -> u16 {
        (self.0 % (1 << Self::VERSION_BITS)) as u16
    }
}

impl fmt::Display for TypeId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.0 >> Self::VERSION_BITS;
        let letter = |place| char::from(Self::LETTERS[(name >> (6 * place)) as usize % 64]);
        (0..Self::NAME_LEN).rev().try_for_each(|place| write!(out, "{}", letter(place)))
    }
}

/// Where a module's value is saved.
pub struct Output<'a>(Writer<'a>);

impl<'a> Output<'a> {
    /// The value's key. It is empty in a rewritten log, where RESTORE names the key.
    pub fn key(&self) -> &'a [u8] {
        self.0.key
    }

    /// Whether the value is for DUMP or MIGRATE. Any other is for a snapshot or a rewritten log, to
    /// which later writes may be applied.
    pub fn is_dump(&self) -> bool {
        self.0.is_dump
    }

    pub fn unsigned(&mut self, number: u64) {
        self.0.length(tag::UNSIGNED);
        self.0.length(number);
    }

    pub fn signed(&mut self, number: i64) {
        self.unsigned(number.cast_unsigned());
    }

    pub fn float(&mut self, number: f32) {
        self.0.length(tag::FLOAT);
        self.0.bytes(&number.to_le_bytes());
    }

    pub fn double(&mut self, number: f64) {
        self.0.length(tag::DOUBLE);
        self.0.bytes(&number.to_le_bytes());
    }

    /// Saves a string, which must be shorter than 4 GiB.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.length(tag::STRING);
        self.0.string(bytes);
    }
}

/// Why a module's value cannot be loaded, as in "a filter has no bits".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

/// What an [`Output`] was given, to be read in the same order and to its end.
pub struct Input<'a> {
    reader: Reader<'a>,
    version: u16,
}

impl<'a> Input<'a> {
    /// The version of the type that saved the value. It is never later than the type can read.
    pub fn version(&self) -> u16 {
        self.version
    }

    pub fn unsigned(&mut self) -> Result<u64, Malformed> {
        self.tagged(tag::UNSIGNED, Reader::length)
    }

    pub fn signed(&mut self) -> Result<i64, Malformed> {
        self.unsigned().map(u64::cast_signed)
    }

    pub fn float(&mut self) -> Result<f32, Malformed> {
        self.tagged(tag::FLOAT, Reader::array).map(f32::from_le_bytes)
    }

    pub fn double(&mut self) -> Result<f64, Malformed> {
        self.tagged(tag::DOUBLE, Reader::array).map(f64::from_le_bytes)
    }

    pub fn bytes(&mut self) -> Result<Cow<'a, [u8]>, Malformed> {
        self.tagged(tag::STRING, Reader::string).map(|text| match text {
            Text::Plain(bytes) => bytes.into(),
            Text::Integer(digits) => digits.to_vec().into(),
            Text::Expanded(bytes) => bytes.into(),
        })
    }

    fn tagged<T>(
        &mut self,
        tag: u64,
        read: impl FnOnce(&mut Reader<'a>) -> Decoded<T>,
    ) -> Result<T, Malformed> {
        let found = self.reader.length().ok().filter(|&found| found == tag);
        found
            .and_then(|_| read(&mut self.reader).ok())
            .ok_or(Malformed("a module's value lacks an item that its type expects"))
    }
}

pub(crate) fn save(value: &impl Value, out: &mut Writer) -> Kind {
    save_as(value.value_type().id, out, |out| value.save(out))
}

pub(crate) fn save_as(id: TypeId, out: &mut Writer, save: impl FnOnce(&mut Output)) -> Kind {
    out.length(id.0);
    save(&mut Output(out.reborrow()));
    out.length(tag::END);
    Kind::Module
}

pub(super) fn skip(input: &mut Reader) -> Decoded {
    input.skip_lengths(1)?;
    loop {
        match input.length()? {
            tag::END => return Ok(()),
            tag::SIGNED | tag::UNSIGNED => input.skip_lengths(1)?,
            tag::FLOAT => input.skip(size_of::<f32>())?,
            tag::DOUBLE => input.skip(size_of::<f64>())?,
            tag::STRING => input.skip_strings(1)?,
            _ => return Err(Fault::Invalid("a module's value has an item of no known kind")),
        }
    }
}

pub(super) fn load(
    server: &Server,
    reader: &mut Reader,
    key: &[u8],
    expiry: Option<u64>,
) -> Decoded<Item> {
    load_as(server, reader, |known, input| known.loader.load(input, key, expiry))
}

pub(super) fn load_as<T>(
    server: &Server,
    reader: &mut Reader,
    load: impl FnOnce(&Type, &mut Input) -> Result<T, Malformed>,
) -> Decoded<T> {
    let id = TypeId(reader.length()?);
    let known = server.module_type(id).ok_or_else(|| unsupported(id.0))?;
    let version = id.version();
    if version > known.latest {
        return Err(Fault::Unsupported(format!("version {version} of module type '{id}'").into()));
    }
    let mut input = Input { reader: reader.clone(), version };
    let item = load(known, &mut input);
    *reader = input.reader;
    let item = item.map_err(|Malformed(reason)| Fault::Invalid(reason))?;
    ensure(reader.length()? == tag::END, "a module's value has more than its type reads")?;
    Ok(item)
}

#[cold]
pub(super) fn unsupported(id: u64) -> Fault {
    Fault::Unsupported(format!("module type '{}'", TypeId(id)).into())
}
