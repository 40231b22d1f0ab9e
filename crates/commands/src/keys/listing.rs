//! Finding keys without knowing their names.

use slotwise_collections::Table;
use slotwise_engine::{Args, Context, Outcome, glob_matches};
use slotwise_resp::Reply;

use crate::scan::{ScanOptions, Scanned, parse_cursor};

const MAX_DRAWS: usize = 100;

pub(super) fn keys(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let items = ctx.key_tables().flat_map(Table::iter).filter(|item| !item.is_expired(ctx.now()));
    let matching =
        items.map(|item| item.key()).filter(|key| args[1] == b"*" || glob_matches(args[1], key));
    let mark = reply.mark();
    let count = matching.map(|key| reply.bulk(key)).count();
    reply.insert(mark, |reply| reply.array(count));
    Ok(())
}

/// A cursor is a cursor into one shard's table, times the number of shards, plus that shard's number.
pub(super) fn scan(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args[1])?;
    let options = ScanOptions::parse(&args[2..], Scanned::Keys)?;
    let tables: Vec<_> = ctx.key_tables().collect();
    let shards = tables.len() as u64;
    options.reply(cursor, reply, |cursor, page| {
        let shard = cursor % shards;
        let rest = tables[shard as usize].scan(cursor / shards, |item| {
            let has_type = |name: &[u8]| name.eq_ignore_ascii_case(item.type_name().as_bytes());
            let wanted = options.matches(item.key())
                && ctx.is_live(item)
                && options.type_name.is_none_or(has_type);
            page.visit(wanted, &[item.key()]);
        });
        match rest {
            0 => (shard + 1..shards).find(|&next| !tables[next as usize].is_empty()).unwrap_or(0),
            _ => rest * shards + shard,
        }
    });
    Ok(())
}

pub(super) fn randomkey(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (mut rng, mut draws) = (ctx.rng(), 0);
    while let Some(key) = draw_key(ctx, &mut rng) {
        draws += 1;
        // Where expired keys are not removed, there may be no live keys. Then an expired key will
        // do, as in Redis.
        if ctx.entry(&key).item().is_some() || (draws == MAX_DRAWS && !ctx.removes_expired()) {
            reply.bulk(key);
            return Ok(());
        }
    }
    reply.null();
    Ok(())
}

fn draw_key(ctx: &Context, rng: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let mut index = rng.choice(0..ctx.key_tables().map(Table::len).sum())?;
    let table = ctx
        .key_tables()
        .find(|table| index.checked_sub(table.len()).map(|rest| index = rest).is_none())?;
    table.random(rng).map(|item| item.key().to_vec())
}
