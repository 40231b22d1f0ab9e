//! The LCS command.

use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::subsequence::{Run, common_runs};

/// Redis refuses strings whose table of lengths, at this many bytes a cell, would exceed
/// `proto-max-bulk-len`. The same limit bounds the work here.
const CELL_SIZE: usize = 4;

#[derive(Default)]
struct Options {
    length_only: bool,
    positions: bool,
    run_lengths: bool,
    shortest_run: usize,
}

impl Options {
    fn parse(args: Args) -> Outcome<Self> {
        let (mut options, mut args) = (Self::default(), args.iter());
        while let Some(arg) = args.next() {
            match &*keyword(arg) {
                b"LEN" => options.length_only = true,
                b"IDX" => options.positions = true,
                b"WITHMATCHLEN" => options.run_lengths = true,
                b"MINMATCHLEN" => {
                    options.shortest_run =
                        args::integer(args.next().ok_or(Error::SYNTAX)?)?.try_into().unwrap_or(0);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.length_only && options.positions {
            return Err(Error::new(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(options)
    }
}

pub(super) fn lcs(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (Ok(a), Ok(b)) = (ctx.get_string(args[1]), ctx.get_string(args[2])) else {
        return Err(Error::new("ERR The specified keys must contain string values"));
    };
    let (a, b) = (a.unwrap_or_default(), b.unwrap_or_default());
    let options = Options::parse(&args[3..])?;
    if (a.len() + 1).saturating_mul(b.len() + 1) > ctx.settings().proto_max_bulk_len / CELL_SIZE {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let mut runs = common_runs(a, b);
    let len = runs.iter().map(|run| run.len).sum();
    if options.positions {
        runs.retain(|run| run.len >= options.shortest_run);
        reply.map(2);
        reply.bulk("matches");
        reply.array(runs.len());
        runs.iter().for_each(|run| write_run(run, options.run_lengths, reply));
        reply.bulk("len");
        reply.count(len);
    } else if options.length_only {
        reply.count(len);
    } else {
        reply.bulk(
            runs.iter()
                .rev()
                .flat_map(|run| &a[run.in_a..][..run.len])
                .copied()
                .collect::<Vec<_>>(),
        );
    }
    Ok(())
}

fn write_run(run: &Run, with_length: bool, reply: &mut Reply) {
    reply.array(2 + usize::from(with_length));
    for start in [run.in_a, run.in_b] {
        reply.array(2);
        reply.count(start);
        reply.count(start + run.len - 1);
    }
    if with_length {
        reply.count(run.len);
    }
}
