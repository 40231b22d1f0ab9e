//! From a type byte to the code for that type.

use slotwise_collections::MAX_INLINE_LEN;

use super::fault::Decoded;
use super::format::Kind;
use super::packed::Packing::{Intset, Listpack, Ziplist, Zipmap};
use super::reader::{Reader, Text};
use super::{Writer, array, hash, list, module, set, sorted_set, stream};
use crate::Context;
use crate::keyspace::{Item, RawString, Value};

/// What every [`Value`] can do, so that no snapshot leaves one out.
pub trait Save {
    /// Writes the value, and says in which layout.
    fn save(&self, out: &mut Writer) -> Kind;
}

impl Save for RawString {
    fn save(&self, out: &mut Writer) -> Kind {
        out.string(self);
        Kind::String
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
    ctx: &Context,
    kind: Kind,
    input: &mut Reader,
    key: &[u8],
    expiry: Option<u64>,
) -> Decoded<Option<Item>> {
    fn item(key: &[u8], value: Option<impl Value>, expiry: Option<u64>) -> Option<Item> {
        value.map(|value| Item::object(key, value, expiry))
    }
    Ok(match kind {
        Kind::String => Some(match input.string()? {
            Text::Expanded(bytes) if bytes.len() > MAX_INLINE_LEN => {
                Item::object(key, RawString::from(bytes), expiry)
            }
            text => Item::string(key, &text, expiry),
        }),
        Kind::List | Kind::ListZiplist | Kind::ListOfZiplists | Kind::ListOfListpacks => {
            item(key, list::load(ctx, kind, input)?, expiry)
        }
        Kind::Set => item(key, set::load(ctx, None, input)?, expiry),
        Kind::SetIntset => item(key, set::load(ctx, Some(Intset), input)?, expiry),
        Kind::SetListpack => item(key, set::load(ctx, Some(Listpack), input)?, expiry),
        Kind::SortedSet | Kind::SortedSetText => {
            item(key, sorted_set::load(ctx, kind, input)?, expiry)
        }
        Kind::SortedSetZiplist => item(key, sorted_set::load_packed(ctx, Ziplist, input)?, expiry),
        Kind::SortedSetListpack => {
            item(key, sorted_set::load_packed(ctx, Listpack, input)?, expiry)
        }
        Kind::Hash
        | Kind::HashExpiring
        | Kind::HashExpiringPrerelease
        | Kind::HashExpiringValkey => item(key, hash::load(ctx, kind, input)?, expiry),
        Kind::HashZipmap => item(key, hash::load_packed(ctx, Zipmap, input)?, expiry),
        Kind::HashZiplist => item(key, hash::load_packed(ctx, Ziplist, input)?, expiry),
        Kind::HashListpack => item(key, hash::load_packed(ctx, Listpack, input)?, expiry),
        Kind::HashListpackExpiring | Kind::HashListpackExpiringPrerelease => {
            item(key, hash::load_packed_expiring(ctx, kind, input)?, expiry)
        }
        Kind::Array => item(key, array::load(ctx, input)?, expiry),
        Kind::Stream1 => item(key, Some(stream::load(ctx, 1, input)?), expiry),
        Kind::Stream2 => item(key, Some(stream::load(ctx, 2, input)?), expiry),
        Kind::Stream3 => item(key, Some(stream::load(ctx, 3, input)?), expiry),
        Kind::Stream4 => item(key, Some(stream::load(ctx, 4, input)?), expiry),
        Kind::Stream5 => item(key, Some(stream::load(ctx, 5, input)?), expiry),
        Kind::Module => Some(module::load(ctx.server(), input, key, expiry)?),
        Kind::ModulePrerelease => return Err(module::unsupported(input.length()?)),
    })
}
