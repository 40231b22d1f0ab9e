//! Hashes: a count and the fields, or one packed string. Fields that expire have five layouts:
//!
//! ```text
//! Redis             earliest:i64  count  (0 or 1 + time after the earliest, name, value)...
//! Redis, packed     earliest:i64  listpack of (name, value, 0 or time)...
//! Redis 7.4 RC      either of those without the earliest, and so with whole times
//! Valkey            count  (name, value, -1 or time:i64)...
//! ```
//!
//! Fields whose time has passed are loaded too, and then expire like any other.

use slotwise_collections::{Field, Gauge, Map, MapBuilder, MapForm, MapLimits};

use super::fault::{Decoded, ensure};
use super::input::Input;
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;
use crate::types::hash::MAX_EXPIRY;

impl Save for Map {
    fn save(&self, out: &mut Writer) -> Kind {
        // The map's own figure is only a lower bound.
        let earliest =
            self.earliest_expiry().and_then(|_| self.iter().filter_map(|field| field.expiry).min());
        let kind = write_head(self, earliest, out);
        self.iter().for_each(|field| write(field, earliest, out));
        kind
    }

    fn can_freeze(&self) -> bool {
        self.form() == MapForm::Table
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

impl SaveInSteps for Map {
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps) {
        // A lower bound serves readers just as well, and takes no search.
        let earliest = self.earliest_expiry();
        let kind = write_head(self, earliest, out);
        self.freeze(gauge);
        (
            kind,
            out.steps(move |map: &mut Self, out| {
                map.read_frozen(|field| write(field, earliest, out))
            }),
        )
    }
}

fn write_head(map: &Map, earliest: Option<u64>, out: &mut Writer) -> Kind {
    earliest.into_iter().for_each(|earliest| out.time(earliest));
    out.count(map.len());
    earliest.map_or(Kind::Hash, |_| Kind::HashExpiring)
}

#[inline]
fn write(field: Field, earliest: Option<u64>, out: &mut Writer) {
    if let Some(earliest) = earliest {
        out.length(field.expiry.map_or(0, |expiry| expiry - earliest + 1));
    }
    out.string(field.name);
    out.string(field.value);
}

pub(super) fn skip(kind: Kind, input: &mut Reader) -> Decoded {
    let earliest = read_earliest(kind, input)?;
    input.counted(|input| field(kind, earliest, input, |input| input.skip_strings(1)).map(drop))
}

pub(super) fn load(limits: &Limits, kind: Kind, input: &mut impl Input) -> Decoded<Option<Map>> {
    let earliest = input.read(|input| read_earliest(kind, input))?;
    let count = input.count()?;
    let mut builder = MapBuilder::new(count as usize, limits.hash);
    for _ in 0..count {
        input.read(|input| {
            if kind == Kind::Hash {
                let name = input.string()?;
                return input.with_string(|value| add(&mut builder, &name, value, None))?;
            }
            let (name, value, expiry) = field(kind, earliest, input, Reader::string)?;
            add(&mut builder, &name, &value, expiry)
        })?;
    }
    let map = builder.finish();
    Ok((!map.is_empty()).then_some(map))
}

fn read_earliest(kind: Kind, input: &mut Reader) -> Decoded<u64> {
    Ok(if kind == Kind::HashExpiring { input.time()? as u64 } else { 1 })
}

/// Reads a field of the layouts that are not packed, taking its name and value with `string`.
fn field<'a, S>(
    kind: Kind,
    earliest: u64,
    input: &mut Reader<'a>,
    string: impl Fn(&mut Reader<'a>) -> Decoded<S>,
) -> Decoded<(S, S, Option<u64>)> {
    let mut expiry = None;
    if matches!(kind, Kind::HashExpiring | Kind::HashExpiringPrerelease) {
        expiry = input.length()?.checked_sub(1).map(|after| after.saturating_add(earliest));
    }
    let (name, value) = (string(input)?, string(input)?);
    if kind == Kind::HashExpiringValkey {
        // Valkey allows later times, beyond the year 4199.
        expiry = u64::try_from(input.time()?).ok().map(|at| at.min(MAX_EXPIRY));
    }
    Ok((name, value, expiry))
}

pub(super) fn load_packed(
    limits: &Limits,
    packing: Packing,
    input: &mut impl Input,
) -> Decoded<Option<Map>> {
    unpack(limits.hash, Elements::new(packing, &input.text()?)?, false)
}

pub(super) fn load_packed_expiring(
    limits: &Limits,
    kind: Kind,
    input: &mut impl Input,
) -> Decoded<Option<Map>> {
    if kind == Kind::HashListpackExpiring {
        input.read(|input| input.time())?;
    }
    unpack(limits.hash, Elements::new(Packing::Listpack, &input.text()?)?, true)
}

fn unpack(limits: MapLimits, mut elements: Elements, has_expiries: bool) -> Decoded<Option<Map>> {
    let count = elements.claimed().unwrap_or(0) / if has_expiries { 3 } else { 2 };
    let mut builder = MapBuilder::new(count, limits);
    while let Some(name) = elements.next()? {
        let value = elements.require()?;
        let expiry = if has_expiries { elements.integer()? as u64 } else { 0 };
        add(&mut builder, &name.text(), &value.text(), (expiry != 0).then_some(expiry))?;
    }
    let mut map = builder.finish();
    if has_expiries {
        map.expect_expiry();
    }
    Ok((!map.is_empty()).then_some(map))
}

#[inline]
fn add(builder: &mut MapBuilder, name: &[u8], value: &[u8], expiry: Option<u64>) -> Decoded {
    ensure(expiry.is_none_or(|at| at <= MAX_EXPIRY), "a field's expiry is out of range")?;
    ensure(builder.add(Field { name, value, expiry }), "a hash has a field twice")
}
