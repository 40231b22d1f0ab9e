//! Lists: a count and the elements, one ziplist, or a count and that many packed nodes.

use slotwise_collections::Gauge;
use slotwise_collections::list::{End, List, ListBuilder};

use super::fault::{Decoded, Fault};
use super::input::Input;
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::writer::is_short_word;
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;

/// A node that is a single large element.
const PLAIN_NODE: u64 = 1;
const LISTPACK_NODE: u64 = 2;

impl Save for List {
    fn save(&self, out: &mut Writer) -> Kind {
        out.count(self.len());
        // An element takes about as much there as here.
        out.out.reserve(self.heap_size());
        let mut elements = self.iter(End::Front);
        while let Some(element) = elements.next() {
            out.string(element);
            elements.append_counted(out.out, is_short_word);
        }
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
    let mut left = if kind == Kind::ListZiplist { 1 } else { input.count()? as usize };
    let mut builder = ListBuilder::new(left, limits.list);
    while left > 0 {
        left -= input.read(|input| load_some(kind, left, input, &mut builder))?;
    }
    let list = builder.finish();
    Ok((!list.is_empty()).then_some(list))
}

/// Loads at least one of the `left` elements or nodes, and says how many.
fn load_some(
    kind: Kind,
    left: usize,
    input: &mut Reader,
    builder: &mut ListBuilder,
) -> Decoded<usize> {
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
        Some(packing) => Elements::new(packing, &bytes)?.for_each(|element| {
            builder.push(element);
            Ok(())
        })?,
        None => builder.push(&bytes),
    }
    let mut loaded = 1;
    if kind != Kind::List {
        return Ok(loaded);
    }
    loop {
        let mut rest = input.rest();
        loaded += builder.take_counted(&mut rest, left - loaded);
        input.skip(input.rest().len() - rest.len())?;
        match (loaded < left).then(|| input.short_string()).flatten() {
            Some(element) => builder.push(element),
            None => break,
        }
        loaded += 1;
    }
    Ok(loaded)
}
