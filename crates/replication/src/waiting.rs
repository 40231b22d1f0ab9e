//! Clients that wait for replicas to have their writes.
//!
//! The clients wait for every write so far, not only their own, which spares each write some
//! bookkeeping.

use slotwise_engine::{Args, Context, Error, Outcome, deadline_in_millis, integer};
use slotwise_resp::Reply;

use crate::Handles;
use crate::primary::Replica;
use crate::state::ReplicationState;

/// A blocked WAIT has its offset as a further argument.
pub(crate) fn wait(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if ctx.settings().replicaof.is_some() {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica \
             is configured to be writable (which is not the default) writes to replicas are just local and are \
             not propagated.",
        ));
    }
    let wanted = integer(args[1])?.max(0) as usize;
    let deadline = deadline_in_millis(args[2], ctx.timeout_clock())?;
    let offset = match args.get(3) {
        Some(offset) => integer(offset)? as u64,
        None => ReplicationState::of(ctx.server()).last_write,
    };
    let count = count(ctx, offset, wanted, |replica| replica.applied);
    let offset = offset.to_string();
    if count >= wanted || !ctx.block_keyless(deadline, &[&args[..3], &[offset.as_bytes()]].concat())
    {
        reply.count(count);
    }
    Ok(())
}

/// How many replicas' `progress` has reached `offset`. If fewer than `wanted`, the replicas are
/// asked to acknowledge, and the next acknowledgement has the shard's waiters retried.
pub(crate) fn count(
    ctx: &Context,
    offset: u64,
    wanted: usize,
    progress: impl Fn(&Replica) -> Option<u64>,
) -> usize {
    let server = ctx.server();
    let mut state = ReplicationState::of(server);
    let has_reached = |replica: &&Replica| {
        replica.is_online() && !replica.client.is_gone() && progress(replica) >= Some(offset)
    };
    let count = state.replicas.iter().filter(has_reached).count();
    if count < wanted {
        state.waiting_shards |= ctx.keyless_shard();
        if !state.is_still() {
            state.request_acknowledgements(&Handles::of(server).shards());
        }
    }
    count
}
