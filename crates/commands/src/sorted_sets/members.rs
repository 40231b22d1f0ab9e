//! Reading and removing members by name.

use slotwise_collections::sorted_set::{Direction, SortedSet};
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::write_score;

pub(super) fn zcard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.get(args[1])?.map_or(0, SortedSet::len));
    Ok(())
}

pub(super) fn zscore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = ctx.get::<SortedSet>(args[1])?;
    write_score(set.and_then(|set| set.score(args[2])), reply);
    Ok(())
}

pub(super) fn zmscore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = ctx.get::<SortedSet>(args[1])?;
    reply.array(args.len() - 2);
    for member in &args[2..] {
        write_score(set.and_then(|set| set.score(member)), reply);
    }
    Ok(())
}

pub(super) fn zrank(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    rank(ctx, args, "zrank", Direction::Ascending, reply)
}

pub(super) fn zrevrank(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    rank(ctx, args, "zrevrank", Direction::Descending, reply)
}

fn rank(ctx: &Context, args: Args, name: &str, direction: Direction, reply: &mut Reply) -> Outcome {
    let with_score = match &args[3..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"WITHSCORE") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity(name)),
    };
    let found = ctx.get::<SortedSet>(args[1])?.and_then(|set| {
        let (rank, score) = set.rank_hinted(ctx.sorted_set_hint(), args[2])?;
        Some((if direction == Direction::Ascending { rank } else { set.len() - 1 - rank }, score))
    });
    match (found, with_score) {
        (Some((rank, _)), false) => reply.count(rank),
        (Some((rank, score)), true) => {
            reply.array(2);
            reply.count(rank);
            reply.double(score);
        }
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
    }
    Ok(())
}

pub(super) fn zrem(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (mut removed, hint) = (0, ctx.sorted_set_hint());
    if let Some(set) = ctx.get_mut::<SortedSet>(args[1])? {
        removed = args[2..].iter().filter(|member| set.remove_hinted(hint, member)).count();
        if removed > 0 {
            let emptied = set.is_empty();
            ctx.shrank(args[1], Events::SORTED_SET, "zrem", removed, emptied);
        }
    }
    reply.count(removed);
    Ok(())
}
