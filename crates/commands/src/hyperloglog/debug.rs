//! The commands that look inside the implementation.

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::estimate::{self, REGISTERS};
use super::sketch::{self, Sketch};
use super::{NOT_A_SKETCH, edit};

const SELF_TEST_ELEMENTS: u32 = 1 << 16;
/// Three standard errors, each 1.04 over the root of the number of registers.
const SELF_TEST_TOLERANCE: f64 = 3.0 * 1.04 / REGISTERS.isqrt() as f64;

pub(super) fn pfdebug(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let key = args[2];
    let item = ctx.peek(key).ok_or(Error::new("ERR The specified key does not exist"))?;
    let sketch = Sketch::new(item.as_string()?).ok_or(NOT_A_SKETCH)?;
    let was_sparse = !sketch.is_dense();
    match &*keyword(args[1]) {
        b"ENCODING" => reply.status(if was_sparse { "sparse" } else { "dense" }),
        b"DECODE" => {
            let runs = sketch.runs().ok_or(Error::new("ERR HLL encoding is not sparse"))?;
            let words = runs.map(|(run, size)| match (run.rank, size) {
                (0, 1) => format!("z:{}", run.len),
                (0, _) => format!("Z:{}", run.len),
                (rank, _) => format!("v:{rank},{}", run.len),
            });
            reply.bulk(words.collect::<Vec<_>>().join(" "));
        }
        name @ (b"TODENSE" | b"GETREG") => {
            if name == b"GETREG" {
                let registers = sketch.registers()?;
                reply.array(REGISTERS);
                registers.iter().for_each(|&rank| reply.count(rank.into()));
            } else {
                reply.flag(was_sparse);
            }
            if was_sparse {
                edit(ctx, key)?.0.make_dense()?;
                ctx.mark_written();
            }
        }
        _ => {
            return Err(Error::join(&[b"ERR Unknown PFDEBUG subcommand '", args[1], b"'"]));
        }
    }
    Ok(())
}

/// Fills a sketch through both encodings, and checks it against plain registers and the truth.
pub(super) fn pfselftest(_: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (mut bytes, mut registers) = (sketch::empty(), [0; REGISTERS]);
    let mut sketch = Sketch::new(&mut bytes).ok_or(NOT_A_SKETCH)?;
    for added in 1..=SELF_TEST_ELEMENTS {
        let element = added.to_le_bytes();
        let (index, rank) = estimate::place(&element);
        registers[index] = rank.max(registers[index]);
        sketch.add(&element, 1000)?;
        if added.is_power_of_two() {
            let count = sketch.count()?;
            let allowed = (f64::from(added) * SELF_TEST_TOLERANCE).ceil() as u64;
            if count != estimate::count(&registers) || count.abs_diff(added.into()) > allowed {
                return Err(format!("TESTFAILED {added} elements were counted as {count}").into());
            }
        }
    }
    reply.ok();
    Ok(())
}
