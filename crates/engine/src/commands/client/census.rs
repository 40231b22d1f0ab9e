//! The fields of INFO that take a look at every connection.

use crate::{Context, Info, Peer};

/// A client is active if it has sent or taken bytes within so many milliseconds.
const ACTIVE_MILLIS: u64 = 512;

pub(crate) fn report(ctx: &Context, info: &mut Info) {
    let (mut subscribers, mut watchers, mut active) = (0, 0, 0);
    let (mut max_input, mut max_output) = (0, 0);
    let (mut memory, mut shared, mut unshared) = (0, 0, 0);
    for client in ctx.server().clients.all() {
        let (traffic, profile) = (client.traffic(), client.profile.lock());
        subscribers += usize::from(profile.caller.is_subscriber);
        watchers += usize::from(profile.watch.as_ref().is_some_and(|(keys, _)| *keys > 0));
        active += usize::from(ctx.now().saturating_sub(traffic.active_at) < ACTIVE_MILLIS);
        max_input = max_input.max(traffic.input_capacity);
        max_output = max_output.max(traffic.output + client.unfetched());
        if client.peer() != Some(Peer::Replica) {
            memory += traffic.memory();
            shared += traffic.output_shared;
            unshared += traffic.output - traffic.output_shared;
        }
    }
    info.field("Clients", "client_recent_max_input_buffer", max_input);
    info.field("Clients", "client_recent_max_output_buffer", max_output);
    info.field("Clients", "pubsub_clients", subscribers);
    info.field("Clients", "watching_clients", watchers);
    info.field("Clients", "active_clients", active);
    info.field("Memory", "mem_clients_normal", memory);
    info.field("Memory", "mem_clients_normal_shared", shared);
    info.field("Memory", "mem_clients_normal_unshared", unshared);
}
