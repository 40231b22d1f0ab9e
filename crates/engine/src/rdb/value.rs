//! From a type byte to the code for that type.

use std::sync::Arc;

use slotwise_collections::array::ArrayLimits;
use slotwise_collections::list::BlockLimit;
use slotwise_collections::sorted_set::PackLimits;
use slotwise_collections::stream::Store;
use slotwise_collections::{Gauge, MapLimits, SetLimits};

use super::fault::{Decoded, Fault};
use super::format::Kind;
use super::input::Input;
use super::packed::Packing::{Intset, Listpack, Ziplist, Zipmap};
use super::reader::Reader;
use super::{Writer, array, hash, list, module, set, sorted_set, stream, string};
use crate::keyspace::{Item, Steps, Value};
use crate::recreate::RecreateInSteps;
use crate::types::stream::Window;
use crate::{Context, Server, types};

/// What every [`Value`] can do, so that no snapshot leaves one out.
pub trait Save {
    /// Writes the value, and says in which layout.
    fn save(&self, out: &mut Writer) -> Kind;

    /// Whether the value has [steps](Self::in_steps), and is in a form that freezing leaves as it is.
    fn can_freeze(&self) -> bool {
        false
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        None
    }
}

pub trait SaveInSteps: RecreateInSteps {
    /// Freezes the value and writes its start. Gives the layout, and the steps that write the rest.
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps);
}

/// What building values needs of the settings, so that it needs no shard.
pub struct Limits {
    pub(super) list: BlockLimit,
    pub(super) set: SetLimits,
    pub(super) sorted_set: PackLimits,
    pub(super) hash: MapLimits,
    pub(super) array: ArrayLimits,
    pub(super) array_slice_size: usize,
    pub(super) window: Window,
    pub(super) spill: Arc<Store>,
}

impl Limits {
    pub fn of(ctx: &Context) -> Self {
        Self {
            list: types::list::block_limit(ctx),
            set: types::set::limits(ctx),
            sorted_set: types::sorted_set::pack_limits(ctx),
            hash: types::hash::limits(ctx),
            array: types::array::limits(ctx),
            array_slice_size: ctx.settings().array_slice_size,
            window: Window::configured(ctx.settings()),
            spill: Arc::clone(ctx.server().spill()),
        }
    }
}

/// Passes over a value, checking no more than it takes to find its end.
#[inline]
pub(super) fn skip(kind: Kind, input: &mut Reader) -> Decoded {
    match kind {
        Kind::String
        | Kind::HashZipmap
        | Kind::HashZiplist
        | Kind::HashListpack
        | Kind::HashListpackExpiringPrerelease
        | Kind::ListZiplist
        | Kind::SetIntset
        | Kind::SetListpack
        | Kind::SortedSetZiplist
        | Kind::SortedSetListpack => input.skip_strings(1),
        Kind::List | Kind::ListOfZiplists | Kind::Set => {
            input.counted(|input| input.skip_strings(1))
        }
        Kind::ListOfListpacks => list::skip_listpacks(input),
        Kind::SortedSet | Kind::SortedSetText => sorted_set::skip(kind, input),
        Kind::Hash
        | Kind::HashExpiring
        | Kind::HashExpiringPrerelease
        | Kind::HashExpiringValkey => hash::skip(kind, input),
        Kind::HashListpackExpiring => input.time().and_then(|_| input.skip_strings(1)),
        Kind::Array => array::skip(input),
        Kind::Stream1 => stream::skip(1, input),
        Kind::Stream2 => stream::skip(2, input),
        Kind::Stream3 => stream::skip(3, input),
        Kind::Stream4 => stream::skip(4, input),
        Kind::Stream5 => stream::skip(5, input),
        Kind::Module => module::skip(input),
        Kind::ModulePrerelease => Err(module::unsupported(input.length()?)),
    }
}

/// Builds a key. `None` if its value is a collection with nothing in it.
#[inline]
pub(super) fn load(
    server: &Server,
    limits: &Limits,
    expiry_clock: &dyn Fn() -> u64,
    kind: Kind,
    input: &mut Reader,
    key: &[u8],
    expiry: Option<u64>,
) -> Decoded<Option<Item>> {
    match kind {
        Kind::Module => module::load(server, input, key, expiry).map(Some),
        Kind::ModulePrerelease => Err(module::unsupported(input.length()?)),
        _ => load_core(limits, expiry_clock, kind, input, key, expiry),
    }
}

/// As [`load`], for any value but a module's.
#[inline]
pub(super) fn load_core(
    limits: &Limits,
    expiry_clock: &dyn Fn() -> u64,
    kind: Kind,
    input: &mut impl Input,
    key: &[u8],
    expiry: Option<u64>,
) -> Decoded<Option<Item>> {
    fn item(key: &[u8], value: Option<impl Value>, expiry: Option<u64>) -> Option<Item> {
        value.map(|value| Item::object(key, value, expiry))
    }
    Ok(match kind {
        Kind::String => Some(string::item(key, input.text()?, expiry)),
        Kind::List | Kind::ListZiplist | Kind::ListOfZiplists | Kind::ListOfListpacks => {
            item(key, list::load(limits, kind, input)?, expiry)
        }
        Kind::Set => item(key, set::load(limits, None, input)?, expiry),
        Kind::SetIntset => item(key, set::load(limits, Some(Intset), input)?, expiry),
        Kind::SetListpack => item(key, set::load(limits, Some(Listpack), input)?, expiry),
        Kind::SortedSet | Kind::SortedSetText => {
            item(key, sorted_set::load(limits, kind, input)?, expiry)
        }
        Kind::SortedSetZiplist => {
            item(key, sorted_set::load_packed(limits, Ziplist, input)?, expiry)
        }
        Kind::SortedSetListpack => {
            item(key, sorted_set::load_packed(limits, Listpack, input)?, expiry)
        }
        Kind::Hash
        | Kind::HashExpiring
        | Kind::HashExpiringPrerelease
        | Kind::HashExpiringValkey => item(key, hash::load(limits, kind, input)?, expiry),
        Kind::HashZipmap => item(key, hash::load_packed(limits, Zipmap, input)?, expiry),
        Kind::HashZiplist => item(key, hash::load_packed(limits, Ziplist, input)?, expiry),
        Kind::HashListpack => item(key, hash::load_packed(limits, Listpack, input)?, expiry),
        Kind::HashListpackExpiring | Kind::HashListpackExpiringPrerelease => {
            item(key, hash::load_packed_expiring(limits, kind, input)?, expiry)
        }
        Kind::Array => item(key, array::load(limits, input)?, expiry),
        Kind::Stream1 => item(key, Some(stream::load(limits, expiry_clock, 1, input)?), expiry),
        Kind::Stream2 => item(key, Some(stream::load(limits, expiry_clock, 2, input)?), expiry),
        Kind::Stream3 => item(key, Some(stream::load(limits, expiry_clock, 3, input)?), expiry),
        Kind::Stream4 => item(key, Some(stream::load(limits, expiry_clock, 4, input)?), expiry),
        Kind::Stream5 => item(key, Some(stream::load(limits, expiry_clock, 5, input)?), expiry),
        Kind::Module | Kind::ModulePrerelease => return Err(Fault::Invalid("not a core type")),
    })
}
