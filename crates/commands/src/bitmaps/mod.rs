//! Strings as arrays of bits.

mod bitfield;
mod bitop;
mod bits;
mod field;
mod scans;

use std::ops::Range;

use slotwise_collections::{Probe, prefetch};
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, Flags, KeySpec, Outcome, args, flags,
    keyword,
};
use slotwise_resp::{Reply, parse_integer};

use super::strings::{buffer_of, grow_to, range_between};

pub(crate) static FAMILY: Family = Family::new("bitmap", Acl::BITMAP, COMMANDS);

const READS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];

static COMMANDS: &[Command] = &[
    Command::new("getbit", 3, flags!(Flags: READONLY | FAST), getbit)
        .keys(READS)
        .prefetch(prefetch_bit)
        .doc("2.2.0", "key offset", "Reads one bit of a string."),
    Command::new("setbit", 4, flags!(Flags: WRITE | DENYOOM), setbit)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .prefetch(prefetch_bit)
        .doc(
            "2.2.0",
            "key offset value",
            "Writes one bit of a string and gives the old one.",
        ),
    Command::new("bitcount", -2, Flags::READONLY, bitcount)
        .keys(READS)
        .prefetch_values()
        .doc(
            "2.6.0",
            "key [start end [BYTE | BIT]]",
            "Counts the ones in a string, or in part of it.",
        ),
    Command::new("bitpos", -3, Flags::READONLY, bitpos)
        .keys(READS)
        .prefetch_values()
        .doc(
            "2.8.7",
            "key bit [start [end [BYTE | BIT]]]",
            "Finds the first one or zero in a string, or in part of it.",
        ),
    Command::new("bitop", -4, flags!(Flags: WRITE | DENYOOM), bitop::bitop)
        .keys(&[
            KeySpec::at(2, flags!(KeyFlags: OW | UPDATE)),
            KeySpec::range(3, -1, 1, flags!(KeyFlags: RO | ACCESS)),
        ])
        .prefetch_values()
        .doc(
            "2.6.0",
            "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]",
            "Combines strings bit by bit and stores the result.",
        ),
    Command::new(
        "bitfield",
        -2,
        flags!(Flags: WRITE | DENYOOM),
        bitfield::bitfield,
    )
    .effort(Effort::Brief)
    .keys(&[KeySpec::at(
        1,
        flags!(KeyFlags: RW | ACCESS | UPDATE | VARIABLE_FLAGS),
    )])
    .keys_by(bitfield::key_use)
    .prefetch_values()
    .doc(
        "3.2.0",
        "key [GET encoding offset | SET encoding offset value | INCRBY encoding offset increment \
             | OVERFLOW <WRAP | SAT | FAIL> ...]",
        "Reads and changes integers of any width within a string.",
    ),
    Command::new(
        "bitfield_ro",
        -2,
        flags!(Flags: READONLY | FAST),
        bitfield::bitfield_ro,
    )
    .keys(READS)
    .prefetch_values()
    .doc(
        "6.0.0",
        "key [GET encoding offset ...]",
        "Reads integers of any width within a string.",
    ),
];

/// A bit offset, given in units of `width` bits, that lies within the longest allowed string.
fn offset(ctx: &Context, arg: &[u8], width: u32) -> Outcome<u64> {
    parse_integer(arg)
        .and_then(|index| u64::try_from(index).ok()?.checked_mul(width.into()))
        .filter(|offset| offset / 8 < ctx.max_string_len() as u64)
        .ok_or(Error::new("ERR bit offset is not an integer or out of range"))
}

fn prefetch_bit(item: &Item, args: Args, _: &mut Probe) -> bool {
    if let (Ok(bytes), Some(offset)) = (item.as_string(), parse_integer(args[2])) {
        prefetch(bytes.as_ptr().wrapping_add(offset as usize / 8));
    }
    false
}

fn getbit(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let offset = offset(ctx, args[2], 1)?;
    reply.flag(bits::get(ctx.get_string(args[1])?.unwrap_or_default(), offset));
    Ok(())
}

fn setbit(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset) = (args[1], offset(ctx, args[2], 1)?);
    let bit = match args[3] {
        b"0" => false,
        b"1" => true,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    let len = bits::bytes_for(offset + 1);
    let bytes = buffer_of(ctx.entry(key), len)?;
    let old = bits::get(bytes, offset);
    if grow_to(bytes, len) || old != bit {
        bits::set(bytes, offset, bit);
        ctx.changed(key, Events::STRING, "setbit");
    }
    reply.flag(old);
    Ok(())
}

/// How many bits a range's positions count in.
fn unit(args: Args) -> Outcome<u64> {
    match args.first().map(|arg| keyword(arg)).as_deref() {
        None | Some(b"BYTE") => Ok(8),
        Some(b"BIT") => Ok(1),
        Some(_) => Err(Error::SYNTAX),
    }
}

fn bits_between(bytes: &[u8], first: i64, last: i64, unit: u64) -> Range<u64> {
    let range = range_between(first, last, bytes.len() as u64 * 8 / unit);
    range.start * unit..range.end * unit
}

fn bitcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (first, last, unit) = match args[2..] {
        [] => (0, -1, 8),
        [first, last] | [first, last, _] => {
            (args::integer(first)?, args::integer(last)?, unit(&args[4..])?)
        }
        _ => return Err(Error::SYNTAX),
    };
    let bytes = ctx.get_string(args[1])?.unwrap_or_default();
    let range =
        if last < first && first < 0 { 0..0 } else { bits_between(bytes, first, last, unit) };
    reply.integer(bits::count(bytes, range).cast_signed());
    Ok(())
}

fn bitpos(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let bit = match args::integer(args[2])? {
        0 => false,
        1 => true,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    let (first, unit, last) = match args[3..] {
        [] => (0, 8, None),
        [first] => (args::integer(first)?, 8, None),
        [first, last] | [first, last, _] => {
            (args::integer(first)?, unit(&args[5..])?, Some(args::integer(last)?))
        }
        _ => return Err(Error::SYNTAX),
    };
    let position = match ctx.get_string(args[1])? {
        None => (!bit).then_some(0),
        Some(bytes) => {
            let range = bits_between(bytes, first, last.unwrap_or(-1), unit);
            // With no end given, the search goes on into the zeros that follow the string.
            let beyond = (!bit && last.is_none() && !range.is_empty()).then_some(range.end);
            bits::find(bytes, range, bit).or(beyond)
        }
    };
    reply.integer(position.map_or(-1, u64::cast_signed));
    Ok(())
}
