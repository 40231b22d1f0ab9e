//! What DUMP and FUNCTION DUMP give: a piece of the format, then its version and a CRC-64.

use crc_fast::{CrcAlgorithm, checksum};
use slotwise_config::Settings;

use super::Writer;
use super::fault::Fault;
use super::format::{Dialect, Kind, VERSION, opcode};
use super::reader::{Reader, Text};
use super::value::{self, Limits, Save};
use crate::keyspace::Item;
use crate::types::stream::Stream;
use crate::{Context, Error, Outcome};

const BAD_FOOTER: Error = Error::new("ERR DUMP payload version or checksum are wrong");
const BAD_DATA: Error = Error::new("ERR Bad data format");
const USUAL_PAYLOAD_LEN: usize = 512;

pub fn dump(item: &Item, settings: &Settings) -> Outcome<Vec<u8>> {
    let payload = seal(settings, |out| out.typed(None, item));
    item.get::<Stream>().map_or(Ok(()), Stream::check_encoding)?;
    Ok(payload)
}

/// As [`dump`], where there are no settings to ask.
pub(crate) fn dump_value(value: &impl Save) -> Vec<u8> {
    let mut bytes = vec![0];
    bytes[0] = value.save(&mut Writer::compressing(&mut bytes)) as u8;
    with_footer(bytes)
}

pub fn dump_libraries(ctx: &Context) -> Vec<u8> {
    seal(ctx.settings(), |out| out.libraries(ctx.server()))
}

fn seal(settings: &Settings, write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_PAYLOAD_LEN);
    write(&mut Writer { is_dump: true, ..Writer::new(&mut bytes, settings) });
    with_footer(bytes)
}

pub(crate) fn with_footer(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend(checksum(CrcAlgorithm::Crc64Redis, &bytes).to_le_bytes());
    bytes
}

/// A payload whose version and checksum are valid.
pub struct Payload<'a> {
    body: &'a [u8],
    dialect: Dialect,
}

impl<'a> Payload<'a> {
    pub fn open(bytes: &'a [u8]) -> Outcome<Self> {
        let (summed, sum) = bytes.split_last_chunk().ok_or(BAD_FOOTER)?;
        let (body, version) = summed.split_last_chunk().ok_or(BAD_FOOTER)?;
        let dialect = Dialect::of_version(u16::from_le_bytes(*version)).ok_or(BAD_FOOTER)?;
        // As in a file, zero means that the writer computed none.
        match u64::from_le_bytes(*sum) {
            sum if sum == 0 || sum == checksum(CrcAlgorithm::Crc64Redis, summed) => {
                Ok(Self { body, dialect })
            }
            _ => Err(BAD_FOOTER),
        }
    }

    /// Whether Redis would refuse the payload for its version.
    pub fn is_foreign(&self) -> bool {
        self.dialect != Dialect::Redis
    }

    pub fn item(&self, ctx: &Context, key: &[u8], expiry: Option<u64>) -> Outcome<Item> {
        let mut input = Reader::new(self.body);
        let kind = input.byte().and_then(|byte| Kind::of(byte, self.dialect));
        match value::load(
            ctx.server(),
            &Limits::of(ctx),
            &|| ctx.expiry_clock(),
            kind.map_err(|_| BAD_DATA)?,
            &mut input,
            key,
            expiry,
        ) {
            Ok(Some(item)) if input.rest().is_empty() => Ok(item),
            Err(Fault::Unsupported(what)) => {
                Err(format!("ERR Bad data format: unsupported {what}").into())
            }
            _ => Err(BAD_DATA),
        }
    }

    /// The source of each function library.
    pub fn libraries(&self) -> Outcome<Vec<Text<'a>>> {
        let (mut input, mut sources) = (Reader::new(self.body), Vec::new());
        while let Ok(code) = input.byte() {
            sources.push(match code {
                opcode::LIBRARY => {
                    input.string().map_err(|_| Error::new("ERR Failed loading library payload"))
                }
                opcode::PRERELEASE_FUNCTION => {
                    Err(Error::new("ERR Pre-GA function format not supported"))
                }
                _ => Err(Error::new("ERR given type is not a function")),
            }?);
        }
        Ok(sources)
    }
}
