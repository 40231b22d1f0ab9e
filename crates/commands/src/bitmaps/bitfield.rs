//! BITFIELD and BITFIELD_RO. All operations are read before the first is carried out.

use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome, args, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::field::{Field, Overflow};
use super::offset;
use crate::strings::{buffer_of, grow_to};

#[derive(Clone, Copy)]
enum Write {
    Set(i64),
    Add(i64),
}

struct Operation {
    field: Field,
    write: Option<(Write, Overflow)>,
}

fn parse(ctx: &Context, mut args: Args) -> Outcome<Vec<Operation>> {
    let (mut operations, mut overflow) = (Vec::new(), Overflow::Wrap);
    while let [name, rest @ ..] = args {
        args = match (&*keyword(name), rest) {
            (b"GET", [kind, at, rest @ ..]) => {
                operations.push(Operation { field: field(ctx, kind, at)?, write: None });
                rest
            }
            (name @ (b"SET" | b"INCRBY"), [kind, at, number, rest @ ..]) => {
                let (field, number) = (field(ctx, kind, at)?, args::integer(number)?);
                let write = if name == b"SET" { Write::Set(number) } else { Write::Add(number) };
                operations.push(Operation { field, write: Some((write, overflow)) });
                rest
            }
            (b"OVERFLOW", [policy, rest @ ..]) => {
                overflow = match &*keyword(policy) {
                    b"WRAP" => Overflow::Wrap,
                    b"SAT" => Overflow::Saturate,
                    b"FAIL" => Overflow::Fail,
                    _ => return Err(Error::new("ERR Invalid OVERFLOW type specified")),
                };
                rest
            }
            _ => return Err(Error::SYNTAX),
        };
    }
    Ok(operations)
}

/// Reads the likes of `i16` at `40`, or at `#3` for the fourth field of that width.
fn field(ctx: &Context, kind: &[u8], at: &[u8]) -> Outcome<Field> {
    let (signed, width) = match kind
        .split_first()
        .map(|(letter, width)| (letter, parse_integer(width)))
    {
        Some((b'i', Some(width @ 1..=64))) => (true, width as u32),
        Some((b'u', Some(width @ 1..=63))) => (false, width as u32),
        _ => {
            return Err(Error::new(
                "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
            ));
        }
    };
    let offset = match at.strip_prefix(b"#") {
        Some(index) => offset(ctx, index, width)?,
        None => offset(ctx, at, 1)?,
    };
    Ok(Field { signed, width, offset })
}

/// How long the string must be for the writes, if there are any.
fn written_len(operations: &[Operation]) -> Option<usize> {
    operations
        .iter()
        .filter(|operation| operation.write.is_some())
        .map(|operation| operation.field.span().end)
        .max()
}

pub(super) fn key_use(args: Args, report: &mut dyn FnMut(usize, KeyFlags)) {
    let mut rest = &args[2..];
    while let Some(name) = rest.first() {
        rest = match (&*keyword(name), rest) {
            (b"GET", [_, _, _, rest @ ..]) | (b"OVERFLOW", [_, _, rest @ ..]) => rest,
            _ => return report(1, KeyFlags::RW | KeyFlags::ACCESS | KeyFlags::UPDATE),
        };
    }
    report(1, KeyFlags::RO | KeyFlags::ACCESS);
}

pub(super) fn bitfield_ro(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let operations = parse(ctx, &args[2..])?;
    if written_len(&operations).is_some() {
        return Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    read(ctx, args[1], &operations, reply)
}

fn read(ctx: &Context, key: &[u8], operations: &[Operation], reply: &mut Reply) -> Outcome {
    let bytes = ctx.get_string(key)?.unwrap_or_default();
    reply.array(operations.len());
    operations.iter().for_each(|operation| reply.integer(operation.field.read(bytes)));
    Ok(())
}

pub(super) fn bitfield(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, operations) = (args[1], parse(ctx, &args[2..])?);
    let Some(len) = written_len(&operations) else {
        return read(ctx, key, &operations, reply);
    };
    let bytes = buffer_of(ctx.entry(key), len)?;
    let grew = grow_to(bytes, len);
    let mut changes = 0;
    reply.array(operations.len());
    for Operation { field, write } in operations {
        let old = field.read(bytes);
        let Some((write, overflow)) = write else {
            reply.integer(old);
            continue;
        };
        let wanted = match write {
            // For an unsigned field, a negative number stands for a very large one.
            Write::Set(value) if !field.signed => value.cast_unsigned().into(),
            Write::Set(value) => value.into(),
            Write::Add(increment) => i128::from(old) + i128::from(increment),
        };
        let Some(new) = field.fit(wanted, overflow) else {
            reply.null();
            continue;
        };
        field.write(bytes, new);
        changes += usize::from(grew || new != old);
        reply.integer(if matches!(write, Write::Set(_)) { old } else { new });
    }
    if changes > 0 {
        ctx.changed_elements(key, Events::STRING, "setbit", changes);
    } else if grew {
        // Redis tells nobody of the padding for writes that all failed. The padding must still be
        // propagated.
        ctx.mark_written();
    }
    Ok(())
}
