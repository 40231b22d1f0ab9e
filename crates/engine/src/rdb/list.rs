//! Lists: a count and the elements, one ziplist, or a count and that many packed nodes.

use slotwise_collections::Gauge;
use slotwise_collections::list::{End, List};

use super::fault::{Decoded, Fault};
use super::input::Input;
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;

/// A node that is a single large element.
const PLAIN_NODE: u64 = 1;
const LISTPACK_NODE: u64 = 2;

impl Save for List {
    fn save(&self, out: &mut Writer) -> Kind {
        out.count(self.len());
        self.iter(End::Front).for_each(|element| out.string(element));
        Kind::List
    }

    fn can_freeze(&self) -> bool {
        !self.is_packed()
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

impl SaveInSteps for List {
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps) {
        out.count(self.len());
        self.freeze(gauge);
        (
            Kind::List,
            out.steps(|list: &mut Self, out| list.read_frozen(|element| out.string(element))),
        )
    }
}

pub(super) fn skip_listpacks(input: &mut Reader) -> Decoded {
    input.counted(|input| input.length().and_then(|_| input.skip_strings(1)))
}

pub(super) fn load(limits: &Limits, kind: Kind, input: &mut impl Input) -> Decoded<Option<List>> {
    let (mut list, limit) = (List::default(), limits.list);
    let mut push = |element: &[u8]| {
        list.push(End::Back, element, limit);
        Ok(())
    };
    let node = |input: &mut Reader| {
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
        Kind::ListZiplist => input.read(node)?,
        _ => input.each(node)?,
    }
    Ok((!list.is_empty()).then_some(list))
}
