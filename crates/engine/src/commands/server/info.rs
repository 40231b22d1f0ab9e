//! INFO. A field that this server cannot measure is left out, never made up.

use slotwise_resp::Reply;

use super::activity;
use crate::subscriptions::Topic;
use crate::{Args, Context, Counter, Info, Outcome, REDIS_VERSION, Shard};

const SECTIONS: [&str; 14] = [
    "Server",
    "Clients",
    "Memory",
    "Persistence",
    "Stats",
    "Replication",
    "CPU",
    "Modules",
    "Commandstats",
    "Errorstats",
    "Latencystats",
    "Cluster",
    "Keyspace",
    "Shards",
];
/// These are long, so `default` leaves them out.
const PER_COMMAND: [&str; 2] = ["Commandstats", "Latencystats"];

pub(super) fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let info = &mut Info::default();
    SECTIONS.iter().for_each(|title| _ = info.section(title));
    report_server(ctx, info);
    ctx.server().platform.report(info);
    report_configuration(ctx, info);
    report_traffic(ctx, info);
    ctx.server()
        .commands()
        .families
        .iter()
        .filter_map(|family| family.info)
        .for_each(|report| report(ctx, info));
    report_keyspace(ctx, info);
    activity::report_totals(ctx, info);
    activity::report_shards(ctx, info);

    let is_asked =
        |name: &str| args[1..].iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let everything = is_asked("all") || is_asked("everything");
    let default = args.len() == 1 || is_asked("default");
    let is_wanted =
        |title| everything || is_asked(title) || (default && !PER_COMMAND.contains(&title));
    if PER_COMMAND.into_iter().any(is_wanted) {
        activity::report_commands(ctx, info);
    }
    let wanted = info.sections.iter().filter(|(title, _)| is_wanted(title));
    let sections: Vec<_> = wanted.map(|(title, lines)| format!("# {title}\r\n{lines}")).collect();
    reply.verbatim(b"txt", sections.join("\r\n").as_bytes());
    Ok(())
}

fn report_server(ctx: &Context, info: &mut Info) {
    info.field("Server", "redis_version", REDIS_VERSION);
    info.field("Server", "redis_mode", ctx.settings().mode());
    info.field("Server", "tcp_port", ctx.settings().port);
    info.field("Server", "shards", ctx.server().shard_count());
    info.field("Server", "server_time_usec", ctx.now_micros());
}

/// What clients and libraries check before they trust a server with their data.
fn report_configuration(ctx: &Context, info: &mut Info) {
    for (name, value, _) in ctx.settings().describe() {
        match name {
            "io-backend" => info.field("Server", "io_backend", value),
            "appendonly" => info.field("Persistence", "aof_enabled", u8::from(value == "yes")),
            _ => {}
        }
    }
    info.field("Persistence", "loading", u8::from(ctx.status().is_loading));
}

fn report_traffic(ctx: &Context, info: &mut Info) {
    let server = ctx.server();
    info.field("Clients", "connected_clients", server.clients.connected());
    let waiters =
        ctx.shards().flat_map(|shard| shard.waiters.iter()).map(|waiter| waiter.caller.address.id);
    info.field(
        "Clients",
        "blocked_clients",
        waiters.collect::<ahash::HashSet<_>>().len() + ctx.paused_clients(),
    );
    let databases = ctx.shards().flat_map(|shard| &shard.databases);
    info.field(
        "Clients",
        "total_watched_keys",
        databases.map(|database| database.watchers.len()).sum::<usize>(),
    );

    for (name, counter) in [
        ("total_connections_received", Counter::ConnectionsOpened),
        ("total_net_input_bytes", Counter::BytesRead),
        ("total_net_output_bytes", Counter::BytesWritten),
        ("client_query_buffer_limit_disconnections", Counter::QueryLimitDisconnects),
        ("client_output_buffer_limit_disconnections", Counter::OutputLimitDisconnects),
        ("dispatch_inbox_locks", Counter::InboxLocks),
        ("dispatch_messages", Counter::Messages),
        ("dispatch_wakeups", Counter::WakeUps),
    ] {
        info.field("Stats", name, server.since_reset(counter));
    }
    let total = |count: fn(&Shard) -> u64| ctx.shards().map(count).sum::<u64>();
    info.field("Stats", "expired_keys", total(|shard| shard.stats.expired_keys));
    info.field("Stats", "keyspace_hits", total(|shard| shard.stats.hits.get()));
    info.field("Stats", "keyspace_misses", total(|shard| shard.stats.misses.get()));
    let subscriptions = server.subscriptions.read();
    for (name, topic) in
        ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"].into_iter().zip(Topic::ALL)
    {
        info.field("Stats", name, subscriptions.of(topic).len());
    }
}

fn report_keyspace(ctx: &Context, info: &mut Info) {
    for db in 0..ctx.settings().databases {
        let (mut keys, mut expiring, mut expiry_sum) = (0, 0, 0);
        for share in ctx.shards().map(|shard| shard.keys(db)) {
            let (count, sum) = share.expiry_totals();
            (keys, expiring, expiry_sum) =
                (keys + share.table().len(), expiring + count, expiry_sum + sum);
        }
        if keys > 0 {
            let average_ttl = expiry_sum
                .checked_div(expiring as u128)
                .unwrap_or(0)
                .saturating_sub(ctx.now().into());
            info.field(
                "Keyspace",
                &format!("db{db}"),
                format_args!("keys={keys},expires={expiring},avg_ttl={average_ttl}"),
            );
        }
    }
}
