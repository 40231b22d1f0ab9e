//! FT.EXPLAIN and FT.EXPLAINCLI, which take the arguments of FT.SEARCH and show how its query is read.

use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

pub(crate) fn text(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(explain(ctx, args)?);
    Ok(())
}

pub(crate) fn lines(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let text = explain(ctx, args)?;
    let lines = text.split(|&byte| byte == b'\n');
    reply.array(lines.clone().count());
    lines.for_each(|line| reply.status(line));
    Ok(())
}

fn explain(ctx: &Context, args: Args) -> Outcome<Vec<u8>> {
    let (search, options) = super::options::read(ctx, args)?;
    options.explain(&search.index, args[2])
}
