//! Commands about whole databases and the server itself.

mod activity;
mod command;
mod config;
mod info;

use slotwise_collections::Table;
use slotwise_config::Settings;
use slotwise_resp::{Reply, parse_integer};

use super::help;
use crate::args::{self, keyword};
use crate::{Acl, Args, Command, Context, Error, Family, Flags, Gather, Outcome, Reach, flags};

pub(super) static FAMILY: Family = Family::new("server", Acl::empty(), COMMANDS);

const ANYTIME: Flags = flags!(Flags: LOADING | STALE);
const ADMIN: Flags = flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE);
const DESTRUCTIVE: Acl = flags!(Acl: KEYSPACE | DANGEROUS);
const ON_ALL_SHARDS: &[&str] = &["request_policy:all_shards", "response_policy:all_succeeded"];

static COMMANDS: &[Command] = &[
    Command::gather::<DbSize>("dbsize", 1, flags!(Flags: READONLY | FAST))
        .acl(Acl::KEYSPACE)
        .tips(&["request_policy:all_shards", "response_policy:agg_sum"])
        .doc("1.0.0", "", "Counts the keys of the selected database."),
    Command::new("flushdb", -1, Flags::WRITE, flushdb)
        .reach(Reach::Everything)
        .acl(DESTRUCTIVE)
        .tips(ON_ALL_SHARDS)
        .doc(
            "1.0.0",
            "[ASYNC | SYNC]",
            "Empties the selected database. Memory is freed in the background.",
        ),
    Command::new("flushall", -1, Flags::WRITE, flushall)
        .reach(Reach::Everything)
        .acl(DESTRUCTIVE)
        .tips(ON_ALL_SHARDS)
        .doc(
            "1.0.0",
            "[ASYNC | SYNC]",
            "Empties every database. Memory is freed in the background.",
        ),
    Command::new("swapdb", 3, flags!(Flags: WRITE | FAST), swapdb)
        .reach(Reach::Everything)
        .acl(DESTRUCTIVE)
        .doc("4.0.0", "index1 index2", "Exchanges the contents of two databases."),
    Command::new("time", 1, ANYTIME.union(Flags::FAST), time)
        .tips(&["nondeterministic_output"])
        .doc("2.6.0", "", "Gives the Unix time, as seconds and microseconds."),
    Command::gather::<info::Report>("info", -1, ANYTIME)
        .acl(Acl::DANGEROUS)
        .tips(&["nondeterministic_output", "request_policy:all_shards", "response_policy:special"])
        .doc("1.0.0", "[section [section ...]]", "Reports the server's state and statistics."),
    command::COMMAND,
    Command::container("config", CONFIG).doc("2.0.0", "", "Reads and changes settings."),
];

static CONFIG: &[Command] = &[
    Command::new("config|get", -3, ADMIN, config::get).doc(
        "2.0.0",
        "parameter [parameter ...]",
        "Shows the settings whose names match any of the patterns.",
    ),
    Command::new("config|set", -4, ADMIN.union(Flags::GLOBAL), config::set)
        .secrets(crate::command::secrets::of_config_set)
        .tips(&["request_policy:all_nodes", "response_policy:all_succeeded"])
        .doc(
            "2.0.0",
            "parameter value [parameter value ...]",
            "Changes settings: all of them, or none.",
        ),
    Command::new("config|rewrite", 2, ADMIN.union(Flags::GLOBAL), config::rewrite)
        .tips(&["request_policy:all_nodes", "response_policy:all_succeeded"])
        .doc("2.8.0", "", "Brings the configuration file into line with the settings in force."),
    Command::new("config|resetstat", 2, ADMIN.union(Flags::GLOBAL), activity::reset)
        .tips(&["request_policy:all_nodes", "response_policy:all_succeeded"])
        .doc("2.0.0", "", "Sets INFO's counters back to zero."),
    Command::new("config|help", 2, ANYTIME, help).doc("5.0.0", "", "Lists these subcommands."),
];

pub(super) fn parse_database(ctx: &Context, arg: &[u8]) -> Outcome<u16> {
    check_database(ctx.settings(), database_number(arg)?)
}

pub(super) fn database_number(arg: &[u8]) -> Outcome<i32> {
    i32::try_from(args::integer(arg)?).map_err(|_| {
        format!("ERR value is out of range, value must between {} and {}", i32::MIN, i32::MAX)
            .into()
    })
}

pub(super) fn check_database(settings: &Settings, number: i32) -> Outcome<u16> {
    number
        .try_into()
        .ok()
        .filter(|&db| db < settings.databases)
        .ok_or(Error::new("ERR DB index is out of range"))
}

struct DbSize;

impl Gather for DbSize {
    type Share = usize;

    fn map(ctx: &mut Context, _: Args) -> Outcome<usize> {
        Ok(ctx.key_tables().map(Table::visible_len).sum())
    }

    fn reduce(_: &mut Context, _: Args, counts: Vec<usize>, reply: &mut Reply) -> Outcome {
        reply.count(counts.iter().sum());
        Ok(())
    }
}

fn flushdb(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    flush(ctx, args, reply, [ctx.caller().db])
}

fn flushall(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    flush(ctx, args, reply, 0..ctx.settings().databases)?;
    ctx.server().linked_names.clear();
    let families = ctx.server().commands().families.iter();
    families.filter_map(|family| family.after_flushall).for_each(|act| act(&mut ctx.global()));
    Ok(())
}

fn flush(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
    databases: impl IntoIterator<Item = u16>,
) -> Outcome {
    match args {
        [_] => {}
        [_, mode] if matches!(&*keyword(mode), b"SYNC" | b"ASYNC") => {}
        _ => return Err(Error::SYNTAX),
    }
    let removed: usize = databases.into_iter().map(|db| ctx.global().flush(db)).sum();
    ctx.global().invalidate_everything();
    // A flush of nothing is logged too, since a writable replica may have keys of its own.
    ctx.count_changes(removed.max(1));
    reply.ok();
    Ok(())
}

fn swapdb(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    super::cluster::forbid_in_cluster_mode(ctx.settings(), "SWAPDB")?;
    let number = |arg, error| {
        parse_integer(arg).and_then(|number| number.try_into().ok()).ok_or(Error::new(error))
    };
    let first = number(args[1], "ERR invalid first DB index")?;
    let second = number(args[2], "ERR invalid second DB index")?;
    let (first, second) =
        (check_database(ctx.settings(), first)?, check_database(ctx.settings(), second)?);
    ctx.global().swap(first, second);
    ctx.global().invalidate_everything();
    ctx.mark_written();
    reply.ok();
    Ok(())
}

fn time(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.array(2);
    reply.bulk_integer(ctx.now_micros() / 1_000_000);
    reply.bulk_integer(ctx.now_micros() % 1_000_000);
    Ok(())
}
