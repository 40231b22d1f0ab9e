//! A stream's entries, which come in nodes: a raw base ID as a string, and then a listpack.
//!
//! ```text
//! listpack  live count, deleted count, name count, name..., 0, entry...
//! entry     flags, ms - base, seq - base, fields, the number of elements since the flags
//! fields    value...                        with SHARED_NAMES
//!           field count, (name, value)...   without
//! ```

use slotwise_collections::stream::{BlockLimits, Entry, EntryList, Id, PIECE_LEN};

use super::{RAW_ID_LEN, raw};
use crate::rdb::Writer;
use crate::rdb::fault::{Decoded, Fault, ensure};
use crate::rdb::input::Input;
use crate::rdb::listpack::ListpackWriter;
use crate::rdb::packed::{Elements, Packing};
use crate::rdb::reader::{Reader, Text};

const DELETED: i64 = 1;
const SHARED_NAMES: i64 = 2;

/// A node becomes one block, and a block one node, so that approximate trimming does after a load
/// what it would have done before.
const NEW_BLOCK: BlockLimits = BlockLimits { entries: 1, bytes: 0 };
const SAME_BLOCK: BlockLimits = BlockLimits { entries: 0, bytes: 0 };
/// How many times its own size a node's shared names may come to, counted for each entry. To
/// exceed it takes more entries than this in one node, with names of over 2 KB.
const MAX_EXPANSION: usize = PIECE_LEN;

const USUAL_ENTRY_SIZE: usize = 64;

/// An entry with up to this many names and values is loaded without an allocation.
const FEW_STRINGS: usize = 8;

const INVALID: &str = "a stream has an invalid node";

/// A node gets few enough of a block's entries that no names can exceed [`MAX_EXPANSION`].
pub(super) fn save(block: &[Entry], out: &mut Writer) {
    let mut listpack = ListpackWriter::with_capacity(block.len().min(PIECE_LEN) * USUAL_ENTRY_SIZE);
    for node in block.chunks(PIECE_LEN) {
        out.string(&raw(node[0].id));
        out.string(listpack.build(|listpack| pack(node, listpack)));
    }
}

fn pack(node: &[Entry], out: &mut ListpackWriter) {
    fn names<'a>(entry: &Entry<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        entry.fields().map(|(name, _)| name)
    }
    let first = &node[0];
    for count in [node.len(), 0, names(first).len()] {
        out.integer(count as i64);
    }
    names(first).for_each(|name| out.string(name));
    out.integer(0);
    for entry in node {
        let fields = entry.fields();
        let field_count = fields.len() as i64;
        let shares_names =
            (entry.has_block_names() && first.has_block_names()) || names(entry).eq(names(first));
        out.integer(if shares_names { SHARED_NAMES } else { 0 });
        out.integer(entry.id.ms.wrapping_sub(first.id.ms) as i64);
        out.integer(entry.id.seq.wrapping_sub(first.id.seq) as i64);
        if shares_names {
            fields.for_each(|(_, value)| out.string(value));
            out.integer(3 + field_count);
        } else {
            out.integer(field_count);
            fields.flat_map(<[_; 2]>::from).for_each(|string| out.string(string));
            out.integer(4 + 2 * field_count);
        }
    }
}

/// Fills an empty list, and returns the last ID.
pub(super) fn load(list: &mut EntryList, input: &mut impl Input) -> Decoded<Id> {
    let mut last = Id::MIN;
    input.each(|input| {
        list.settle();
        let (base, mut limits) = (input.string()?, NEW_BLOCK);
        ensure(base.len() == RAW_ID_LEN, INVALID)?;
        unpack(Reader::new(&base).raw_id()?, &input.string()?, |id, strings| {
            ensure(std::mem::replace(&mut last, id) < id, "a stream's IDs do not ascend")?;
            list.append(id, strings, std::mem::replace(&mut limits, SAME_BLOCK));
            Ok(())
        })
    })?;
    Ok(last)
}

/// Passes each live entry's ID, and its names and values in turn, to `each`.
fn unpack(base: Id, listpack: &[u8], mut each: impl FnMut(Id, &[&[u8]]) -> Decoded) -> Decoded {
    let mut elements = Elements::new(Packing::Listpack, listpack)?;
    let (mut live, mut deleted) = (number(&mut elements)?, number(&mut elements)?);
    let (mut names, mut own) = (Vec::new(), Vec::new());
    let name_count = number(&mut elements)?;
    texts(&mut elements, name_count, &mut names)?;
    ensure(elements.integer()? == 0, INVALID)?;
    let names_len: usize = names.iter().map(|name| name.len()).sum();
    let mut allowance = listpack.len().saturating_mul(MAX_EXPANSION);

    while (live, deleted) != (0, 0) {
        let flags = elements.integer()?;
        let id = Id::new(
            base.ms.wrapping_add_signed(elements.integer()?),
            base.seq.wrapping_add_signed(elements.integer()?),
        );
        let shares_names = flags & SHARED_NAMES != 0;
        let own_count = if shares_names { name_count } else { 2 * number(&mut elements)? };
        texts(&mut elements, own_count, &mut own)?;
        let element_count = own_count + if shares_names { 3 } else { 4 };
        ensure(own_count > 0 && number(&mut elements)? == element_count, INVALID)?;

        let left = if flags & DELETED == 0 { &mut live } else { &mut deleted };
        *left = left.checked_sub(1).ok_or(Fault::Invalid(INVALID))?;
        if flags & DELETED != 0 {
            continue;
        }
        let (mut few, mut many) = ([&[][..]; FEW_STRINGS], Vec::new());
        let len = if shares_names { 2 * own.len() } else { own.len() };
        let strings = few.get_mut(..len).unwrap_or_else(|| {
            many.resize(len, &[][..]);
            &mut many
        });
        if shares_names {
            allowance = allowance
                .checked_sub(names_len)
                .ok_or(Fault::Invalid("a stream's node expands too much"))?;
            for (pair, (name, value)) in
                strings.as_chunks_mut().0.iter_mut().zip(names.iter().zip(&own))
            {
                *pair = [&**name, &**value];
            }
        } else {
            strings.iter_mut().zip(&own).for_each(|(string, text)| *string = text);
        }
        each(id, strings)?;
    }
    ensure(elements.next()?.is_none(), INVALID)
}

fn number(elements: &mut Elements) -> Decoded<u64> {
    u32::try_from(elements.integer()?).map(u64::from).map_err(|_| Fault::Invalid(INVALID))
}

/// Replaces `out` with the next `count` elements.
fn texts<'a>(elements: &mut Elements<'a>, count: u64, out: &mut Vec<Text<'a>>) -> Decoded {
    out.clear();
    (0..count).try_for_each(|_| elements.require().map(|element| out.push(element.text())))
}
