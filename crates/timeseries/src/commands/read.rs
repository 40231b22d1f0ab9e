use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::arguments::{Request, Takes};
use super::{NO_SUCH_KEY, compaction, write_last, write_row};
use crate::query::{Query, View};
use crate::samples::Order;

pub(super) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let latest = match args[2..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"LATEST") => true,
        [_] => return Err(Error::new("ERR TSDB: wrong 3rd argument")),
        _ => return Err(Error::wrong_arity("ts.get")),
    };
    let series = ctx.value(args[1])?.ok_or(NO_SUCH_KEY)?;
    write_last(reply, compaction::view(ctx, args[1], series, latest).last());
    Ok(())
}

pub(super) fn range(ctx: &mut Context, args: Args, reply: &mut Reply, order: Order) -> Outcome {
    let series = ctx.value(args[1])?.ok_or(NO_SUCH_KEY)?;
    let mut request = Request::parse(&args[4..], Takes::Range)?;
    let query = request.take_query(args[2], args[3], order)?;
    write_rows(reply, &query, compaction::view(ctx, args[1], series, request.latest))
}

fn write_rows(reply: &mut Reply, query: &Query, view: View) -> Outcome {
    let (start, mut rows) = (reply.mark(), 0);
    query.run(view, |time, values| {
        write_row(reply, time, values);
        rows += 1;
    })?;
    reply.insert(start, |reply| reply.array(rows));
    Ok(())
}
