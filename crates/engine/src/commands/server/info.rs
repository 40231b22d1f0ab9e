//! INFO. A field that this server cannot measure is left out, never made up.

use std::sync::LazyLock;

use slotwise_config::Setting;
use slotwise_resp::Reply;

use super::activity;
use crate::commands::{client, memory};
use crate::statistics::{DatabaseReport, ShardReport};
use crate::subscriptions::Topic;
use crate::{Args, Context, Counter, Gather, Info, Outcome, REDIS_VERSION};

const SECTIONS: [&str; 17] = [
    "Server",
    "Clients",
    "Memory",
    "Persistence",
    "Threads",
    "Stats",
    "Replication",
    "CPU",
    "Hotkeys",
    "Modules",
    "Commandstats",
    "Errorstats",
    "Latencystats",
    "Cluster",
    "Keyspace",
    "Keysizes",
    "Shards",
];
/// These are long, so `default` leaves them out.
const PER_COMMAND: [&str; 2] = ["Commandstats", "Latencystats"];

pub(super) struct Report;

impl Gather for Report {
    type Share = Vec<ShardReport>;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Self::Share> {
        Ok(ShardReport::of_held_shards(ctx, wants_commands(args)))
    }

    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let shards: Vec<_> = shares.into_iter().flatten().collect();
        let is_asked_for = |title: &str| is_wanted(args, title);
        let (server, info) = (ctx.server(), &mut Info::new(&SECTIONS, &is_asked_for));
        let (databases, per_command) = (ShardReport::databases(&shards), wants_commands(args));
        let (command_stats, slow) = server.command_totals(&shards, per_command);
        report_server(ctx, info);
        server.platform.report(info);
        report_configuration(ctx, info);
        report_traffic(ctx, &shards, info);
        activity::report_removals(ctx, &shards, info);
        if info.wants("Memory") {
            memory::report(ctx, &databases, info);
        }
        if info.wants("Clients") || info.wants("Memory") {
            client::census::report(ctx, info);
        }
        if info.wants("Threads") {
            activity::report_threads(ctx, info);
        }
        activity::report_event_loops(ctx, &shards, info);
        let families = server.commands().families.iter();
        families.filter_map(|family| family.info).for_each(|report| report(ctx, info));
        report_keyspace(ctx, &databases, info);
        report_key_sizes(&databases, info);
        activity::report_totals(ctx, &command_stats, slow, info);
        activity::report_commands(ctx, &command_stats, info);
        activity::report_shards(&shards, info);
        reply.verbatim(b"txt", &info.text());
        Ok(())
    }
}

fn is_wanted(args: Args, title: &str) -> bool {
    let is_asked =
        |name: &str| args[1..].iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let is_default = args.len() == 1 || is_asked("default");
    ["all", "everything", title].into_iter().any(is_asked)
        || (is_default && !PER_COMMAND.contains(&title))
}

fn wants_commands(args: Args) -> bool {
    PER_COMMAND.iter().any(|title| is_wanted(args, title))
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
    static IO_BACKEND: LazyLock<Option<&Setting>> = LazyLock::new(|| Setting::named(b"io-backend"));
    if let Some(backend) = IO_BACKEND.map(|setting| setting.value(ctx.settings())) {
        info.field("Server", "io_backend", String::from_utf8_lossy(&backend));
    }
    info.field("Persistence", "aof_enabled", u8::from(ctx.settings().appendonly));
    info.field("Persistence", "loading", u8::from(ctx.status().is_loading));
}

fn report_traffic(ctx: &Context, shards: &[ShardReport], info: &mut Info) {
    let server = ctx.server();
    info.field("Clients", "connected_clients", server.clients.connected());
    let total = |count: fn(&ShardReport) -> u64| shards.iter().map(count).sum::<u64>();
    let blocked: ahash::HashSet<_> = shards.iter().flat_map(|it| &it.blocked_clients).collect();
    info.field("Clients", "blocked_clients", blocked.len() + ctx.paused_clients());
    let with_timeout = blocked.iter().filter(|(_, has_timeout)| *has_timeout);
    info.field("Clients", "clients_in_timeout_table", with_timeout.count());
    info.field("Clients", "total_blocking_keys", total(|shard| shard.blocking_keys as u64));
    let on_nokey = total(|shard| shard.blocking_keys_on_nokey as u64);
    info.field("Clients", "total_blocking_keys_on_nokey", on_nokey);
    info.field("Clients", "total_watched_keys", total(|shard| shard.watched_keys as u64));

    for (name, counter) in [
        ("total_connections_received", Counter::ConnectionsOpened),
        ("total_net_input_bytes", Counter::BytesRead),
        ("total_net_output_bytes", Counter::BytesWritten),
        ("total_reads_processed", Counter::Reads),
        ("total_writes_processed", Counter::Writes),
        ("client_query_buffer_limit_disconnections", Counter::QueryLimitDisconnects),
        ("client_output_buffer_limit_disconnections", Counter::OutputLimitDisconnects),
        ("evicted_clients", Counter::EvictedClients),
        ("dispatch_global_stops", Counter::GlobalStops),
        ("dispatch_inbox_locks", Counter::InboxLocks),
        ("dispatch_messages", Counter::Messages),
        ("dispatch_wakeups", Counter::WakeUps),
        ("dispatch_connection_moves", Counter::Moves),
    ] {
        info.field("Stats", name, server.since_reset(counter));
    }
    info.field("Stats", "keyspace_hits", total(|shard| shard.hits));
    info.field("Stats", "keyspace_misses", total(|shard| shard.misses));
    info.field("Stats", "tracking_total_keys", total(|shard| shard.tracked_keys as u64));
    info.field("Stats", "tracking_total_items", total(|shard| shard.tracked_items as u64));
    let subscriptions = server.subscriptions.read();
    for (name, topic) in
        ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"].into_iter().zip(Topic::ALL)
    {
        info.field("Stats", name, subscriptions.of(topic).len());
    }
}

fn report_keyspace(ctx: &Context, databases: &[DatabaseReport], info: &mut Info) {
    for &DatabaseReport { db, keys, expiring, expiry_sum, subexpiring, .. } in databases {
        let average_expiry = expiry_sum.checked_div(expiring as u128).unwrap_or(0);
        let average_ttl = average_expiry.saturating_sub(ctx.now().into());
        info.field(
            "Keyspace",
            &format!("db{db}"),
            format_args!(
                "keys={keys},expires={expiring},avg_ttl={average_ttl},subexpiry={subexpiring}"
            ),
        );
    }
}

fn report_key_sizes(databases: &[DatabaseReport], info: &mut Info) {
    for DatabaseReport { db, sizes, .. } in databases {
        for (name, histogram) in sizes.histograms() {
            info.field("Keysizes", &format!("db{db}_distrib_{name}"), histogram);
        }
    }
}
