//! Lists: a count and the elements, one ziplist, or a count and that many packed nodes.

use slotwise_collections::list::{End, List};

use super::fault::{Decoded, Fault};
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::{Kind, Save, Writer};
use crate::Context;
use crate::types::list::block_limit;

/// A node that is a single large element.
const PLAIN_NODE: u64 = 1;
const LISTPACK_NODE: u64 = 2;

impl Save for List {
    fn save(&self, out: &mut Writer) -> Kind {
        out.count(self.len());
        self.iter(End::Front).for_each(|element| out.string(element));
        Kind::List
    }
}

pub(super) fn skip_listpacks(input: &mut Reader) -> Decoded {
    input.counted(|input| input.length().and_then(|_| input.skip_strings(1)))
}

pub(super) fn load(ctx: &Context, kind: Kind, input: &mut Reader) -> Decoded<Option<List>> {
    let (mut list, limit) = (List::default(), block_limit(ctx));
    let mut push = |element: &[u8]| {
        list.push(End::Back, element, limit);
        Ok(())
    };
    let mut node = |input: &mut Reader| {
        let packing = match kind {
            Kind::List => None,
            Kind::ListOfListpacks => match input.length()? {
                PLAIN_NODE => None,
                LISTPACK_NODE => Some(Packing::Listpack),
                _ => return Err(Fault::Invalid("a list has a node of unknown form")),
            },
            _ => Some(Packing::Ziplist),
        };
        let bytes = input.string()?;
        match packing {
            Some(packing) => Elements::new(packing, &bytes)?.for_each(&mut push),
            None => push(&bytes),
        }
    };
    match kind {
        Kind::ListZiplist => node(input)?,
        _ => input.counted(node)?,
    }
    Ok((!list.is_empty()).then_some(list))
}
