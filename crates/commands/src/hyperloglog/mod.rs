//! HyperLogLogs: estimates of how many distinct elements were seen, in at most 12 KB.
//!
//! `sketch` has the byte format, with its two encodings in `sparse` and `dense`; `estimate` has
//! the mathematics.

mod debug;
mod dense;
mod estimate;
mod sketch;
mod sparse;
#[cfg(target_arch = "x86_64")]
mod x86;

use estimate::{REGISTERS, Registers};
use sketch::{Corrupt, Sketch};
use slotwise_config::Events;
use slotwise_engine::keyspace::RawString;
use slotwise_engine::{Acl, Args, Command, Context, Error, Family, Flags, KeySpec, Outcome, flags};
use slotwise_resp::Reply;

use super::strings::buffer_of;

pub(crate) static FAMILY: Family = Family::new("hyperloglog", Acl::HYPERLOGLOG, COMMANDS);

static COMMANDS: &[Command] = &[
    Command::new("pfadd", -2, flags!(Flags: WRITE | DENYOOM | FAST), pfadd)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | INSERT))])
        .prefetch_values()
        .doc("2.8.9", "key [element ...]", "Has a HyperLogLog count elements."),
    Command::new("pfcount", -2, flags!(Flags: READONLY | MAY_REPLICATE), pfcount)
        .keys(&[KeySpec::range(1, -1, 1, flags!(KeyFlags: RW | ACCESS))])
        .prefetch_values()
        .doc(
            "2.8.9",
            "key [key ...]",
            "Estimates how many distinct elements some HyperLogLogs have seen.",
        ),
    Command::new("pfmerge", -2, flags!(Flags: WRITE | DENYOOM), pfmerge)
        .keys(&[
            KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | INSERT)),
            KeySpec::range(2, -1, 1, flags!(KeyFlags: RO | ACCESS)),
        ])
        .prefetch_values()
        .doc(
            "2.8.9",
            "destkey [sourcekey ...]",
            "Has a HyperLogLog count all that others have seen.",
        ),
    Command::new("pfdebug", 3, flags!(Flags: WRITE | DENYOOM | ADMIN), debug::pfdebug)
        .keys(&[KeySpec::at(2, flags!(KeyFlags: RW | ACCESS))])
        .doc(
            "2.8.9",
            "<DECODE | ENCODING | GETREG | TODENSE> key",
            "Shows or changes how a HyperLogLog is stored.",
        ),
    Command::new("pfselftest", 1, Flags::ADMIN, debug::pfselftest).doc(
        "2.8.9",
        "",
        "Checks the HyperLogLog encodings and estimates.",
    ),
];

const NOT_A_SKETCH: Error = Error::new("WRONGTYPE Key is not a valid HyperLogLog string value.");

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Self {
        Self::new("INVALIDOBJ Corrupted HLL object detected")
    }
}

fn read<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<Option<Sketch<&'c [u8]>>> {
    ctx.get_string(key)?.map(|bytes| Sketch::new(bytes).ok_or(NOT_A_SKETCH)).transpose()
}

/// The sketch at `key`, to be changed, and whether it had to be created.
fn edit<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<(Sketch<&'c mut Vec<u8>>, bool)> {
    let mut entry = ctx.entry(key);
    let created = entry.item().is_none();
    match entry.item() {
        // Checked first, so that some other string stays stored as it is.
        Some(item) => _ = Sketch::new(item.as_string()?).ok_or(NOT_A_SKETCH)?,
        None => entry.update(RawString::from(sketch::empty())),
    }
    Ok((Sketch::new(buffer_of(entry, 0)?).ok_or(NOT_A_SKETCH)?, created))
}

/// Some sketches, to be counted or stored together.
struct Union<'c> {
    dense: Vec<&'c dense::Body>,
    /// The registers of the union of the sparse sketches, if there are any.
    sparse: Option<Box<Registers>>,
}

impl<'c> Union<'c> {
    fn of(ctx: &'c Context, keys: Args) -> Outcome<Self> {
        let mut union = Self { dense: Vec::new(), sparse: None };
        for key in keys {
            let Some(sketch) = read(ctx, key)? else { continue };
            match sketch.dense_body() {
                Some(body) => union.dense.push(body),
                None => sketch.merge_runs_into(
                    union.sparse.get_or_insert_with(|| Box::new([0; REGISTERS])),
                )?,
            }
        }
        Ok(union)
    }

    fn write_dense(&self, body: &mut dense::Body) {
        dense::union(&self.dense, body);
        for (index, rank) in self.sparse.iter().flat_map(|sparse| estimate::raised(sparse)) {
            dense::raise(body, index, rank);
        }
    }

    fn count(&self) -> i64 {
        if self.dense.is_empty() {
            return self.sparse.as_deref().map_or(0, estimate::count);
        }
        let (mut body, mut registers) = ([0; dense::LEN], [0; REGISTERS]);
        self.write_dense(&mut body);
        dense::decode(&body, &mut registers);
        estimate::count(&registers)
    }
}

fn pfadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, sparse_limit) = (args[1], ctx.settings().hll_sparse_max_bytes);
    let (mut sketch, is_new) = edit(ctx, key)?;
    let mut changes = usize::from(is_new);
    // Damage may show only after some elements have been added, and those stay.
    let added = args[2..].iter().try_for_each(|element| {
        sketch.add(element, sparse_limit).map(|raised| changes += usize::from(raised))
    });
    if changes > 0 {
        sketch.forget_count();
        ctx.changed_elements(key, Events::STRING, "pfadd", changes);
    }
    reply.flag(changes > 0);
    Ok(added?)
}

fn pfcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.integer(match args[1..] {
        [key] => count_and_remember(ctx, key)?,
        ref keys => Union::of(ctx, keys)?.count(),
    });
    Ok(())
}

/// The count is kept in the string, so computing the count anew is a write.
fn count_and_remember(ctx: &mut Context, key: &[u8]) -> Outcome<i64> {
    let Some(sketch) = read(ctx, key)? else {
        return Ok(0);
    };
    if let Some(count) = sketch.cached_count() {
        return Ok(count);
    }
    let count = sketch.count()?;
    edit(ctx, key)?.0.cache_count(count);
    ctx.mark_written();
    ctx.break_watches(key);
    Ok(count)
}

fn pfmerge(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, sparse_limit) = (args[1], ctx.settings().hll_sparse_max_bytes);
    let union = Union::of(ctx, &args[1..])?;
    if union.dense.is_empty() {
        let registers = union.sparse;
        edit(ctx, key)?.0.adopt(registers.as_deref().unwrap_or(&[0; REGISTERS]), sparse_limit)?;
    } else {
        let mut body = [0; dense::LEN];
        union.write_dense(&mut body);
        edit(ctx, key)?.0.adopt_dense(&body);
    }
    ctx.changed(key, Events::STRING, "pfadd");
    reply.ok();
    Ok(())
}
