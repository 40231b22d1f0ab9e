use slotwise_resp::{Reply, parse_integer};

use super::ANYTIME;
use crate::commands::help;
use crate::{Args, Command, Context, Error, Flags, Outcome, Reach};

const ADMIN: Flags = ANYTIME.union(Flags::ADMIN);
const DEFAULT_COUNT: usize = 10;

// These visit every shard, so as to come after every call that was sent before them.
pub(super) static SUBCOMMANDS: &[Command] = &[
    Command::new("slowlog|get", -2, ADMIN, get)
        .reach(Reach::Gather)
        .tips(&["request_policy:all_nodes", "nondeterministic_output"])
        .doc("2.2.12", "[count]", "Gives the latest entries: ten, or so many, or all for -1."),
    Command::new("slowlog|len", 2, ADMIN, len)
        .reach(Reach::Gather)
        .tips(&["request_policy:all_nodes", "response_policy:agg_sum", "nondeterministic_output"])
        .doc("2.2.12", "", "Counts the entries."),
    Command::new("slowlog|reset", 2, ADMIN, reset)
        .reach(Reach::Gather)
        .tips(&["request_policy:all_nodes", "response_policy:all_succeeded"])
        .doc("2.2.12", "", "Drops the entries."),
    Command::new("slowlog|help", 2, ANYTIME, help).doc("6.2.0", "", "Lists these subcommands."),
];

fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = match args[2..] {
        [] => DEFAULT_COUNT,
        [count] => match parse_integer(count) {
            Some(count @ -1..) => count.try_into().unwrap_or(usize::MAX),
            _ => {
                return Err(Error::new("ERR count should be greater than or equal to -1"));
            }
        },
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let log = ctx.server().statistics.slow_log.lock();
    let entries = log.entries.iter().take(count);
    reply.array(entries.len());
    for entry in entries {
        reply.array(6);
        for number in [entry.id, entry.time, entry.micros] {
            reply.integer(number as i64);
        }
        reply.bulks(&entry.args);
        reply.bulk(&*entry.peer);
        reply.bulk(&entry.name);
    }
    Ok(())
}

fn len(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.server().statistics.slow_log.lock().entries.len());
    Ok(())
}

fn reset(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ctx.server().statistics.slow_log.lock().entries.clear();
    reply.ok();
    Ok(())
}
