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

use slotwise_collections::{Field, Map, MapLimits};

use super::fault::{Decoded, ensure};
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::{Kind, Save, Writer};
use crate::Context;
use crate::types::hash::{MAX_EXPIRY, limits};

impl Save for Map {
    fn save(&self, out: &mut Writer) -> Kind {
        // The map's own figure is only a lower bound.
        let earliest =
            self.earliest_expiry().and_then(|_| self.iter().filter_map(|field| field.expiry).min());
        if let Some(earliest) = earliest {
            out.time(earliest);
        }
        out.count(self.len());
        for field in self.iter() {
            if let Some(earliest) = earliest {
                out.length(field.expiry.map_or(0, |expiry| expiry - earliest + 1));
            }
            out.string(field.name);
            out.string(field.value);
        }
        earliest.map_or(Kind::Hash, |_| Kind::HashExpiring)
    }
}

pub(super) fn skip(kind: Kind, input: &mut Reader) -> Decoded {
    fields(kind, input, |input| input.skip_strings(1), |(), (), _| Ok(()))
}

pub(super) fn load(ctx: &Context, kind: Kind, input: &mut Reader) -> Decoded<Option<Map>> {
    let (mut map, limits) = (Map::default(), limits(ctx));
    fields(kind, input, Reader::string, |name, value, expiry| {
        add(&mut map, &name, &value, expiry, limits)
    })?;
    Ok((!map.is_empty()).then_some(map))
}

/// Walks the layouts that are not packed, taking each name and value with `string`.
fn fields<'a, S>(
    kind: Kind,
    input: &mut Reader<'a>,
    string: impl Fn(&mut Reader<'a>) -> Decoded<S>,
    mut each: impl FnMut(S, S, Option<u64>) -> Decoded,
) -> Decoded {
    let earliest = if kind == Kind::HashExpiring { input.time()? as u64 } else { 1 };
    input.counted(|input| {
        let mut expiry = None;
        if matches!(kind, Kind::HashExpiring | Kind::HashExpiringPrerelease) {
            expiry = input.length()?.checked_sub(1).map(|after| after.saturating_add(earliest));
        }
        let (name, value) = (string(input)?, string(input)?);
        if kind == Kind::HashExpiringValkey {
            // Valkey allows later times, beyond the year 4199.
            expiry = u64::try_from(input.time()?).ok().map(|at| at.min(MAX_EXPIRY));
        }
        each(name, value, expiry)
    })
}

pub(super) fn load_packed(
    ctx: &Context,
    packing: Packing,
    input: &mut Reader,
) -> Decoded<Option<Map>> {
    unpack(ctx, Elements::new(packing, &input.string()?)?, false)
}

pub(super) fn load_packed_expiring(
    ctx: &Context,
    kind: Kind,
    input: &mut Reader,
) -> Decoded<Option<Map>> {
    if kind == Kind::HashListpackExpiring {
        input.time()?;
    }
    unpack(ctx, Elements::new(Packing::Listpack, &input.string()?)?, true)
}

fn unpack(ctx: &Context, mut elements: Elements, has_expiries: bool) -> Decoded<Option<Map>> {
    let (mut map, limits) = (Map::default(), limits(ctx));
    if has_expiries {
        map.expect_expiry();
    }
    while let Some(name) = elements.next()? {
        let value = elements.require()?;
        let expiry = if has_expiries { elements.integer()? as u64 } else { 0 };
        add(&mut map, &name.text(), &value.text(), (expiry != 0).then_some(expiry), limits)?;
    }
    Ok((!map.is_empty()).then_some(map))
}

fn add(
    map: &mut Map,
    name: &[u8],
    value: &[u8],
    expiry: Option<u64>,
    limits: MapLimits,
) -> Decoded {
    ensure(expiry.is_none_or(|at| at <= MAX_EXPIRY), "a field's expiry is out of range")?;
    ensure(map.insert(Field { name, value, expiry }, limits), "a hash has a field twice")
}
