use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::words::{Words, is, refusal};
use super::{arguments, compaction, read_series, write_last, write_row};
use crate::samples::Order;

pub(super) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::wrong_arity("ts.get"));
    }
    let series = read_series(ctx, args[1])?;
    if args.get(2).is_some_and(|option| !is(option, "LATEST")) {
        return Err(refusal("wrong 3rd argument"));
    }
    write_last(reply, compaction::view(ctx, args[1], series, args.len() == 3).last());
    Ok(())
}

pub(super) fn range(ctx: &mut Context, args: Args, reply: &mut Reply, order: Order) -> Outcome {
    let series = read_series(ctx, args[1])?;
    let command = if order == Order::Forward { "ts.range" } else { "ts.revrange" };
    let words = Words { command, all: &args[2..] };
    let query = arguments::query(words, order)?;
    let (start, mut rows) = (reply.mark(), 0);
    query.run(compaction::view(ctx, args[1], series, words.has("LATEST")), |time, values| {
        write_row(reply, time, values);
        rows += 1;
    })?;
    reply.insert(start, |reply| reply.array(rows));
    Ok(())
}
