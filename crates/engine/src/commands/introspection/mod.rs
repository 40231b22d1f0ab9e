//! Commands that show an operator what the server is doing.

mod guard;
mod latency;
mod slow_log;

pub use guard::check_allowed;
use slotwise_resp::Reply;

use crate::args::{self, keyword};
use crate::{Acl, Args, Command, Context, Error, Family, Flags, Outcome, REDIS_VERSION, flags};

pub(super) static FAMILY: Family = Family::new("server", Acl::empty(), COMMANDS);

const ANYTIME: Flags = flags!(Flags: LOADING | STALE);
const ADMIN: Flags = flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE);

static COMMANDS: &[Command] = &[
    Command::container("slowlog", slow_log::SUBCOMMANDS).doc(
        "2.2.12",
        "",
        "Shows the calls that took long.",
    ),
    Command::container("latency", latency::SUBCOMMANDS).doc(
        "2.8.13",
        "",
        "Shows latency spikes and histograms.",
    ),
    Command::new("monitor", 1, ADMIN.union(flags!(Flags: GLOBAL | SESSION)), monitor).doc(
        "1.0.0",
        "",
        "Streams every call, in the order in which they take effect.",
    ),
    Command::new("lolwut", -1, flags!(Flags: READONLY | FAST), lolwut).doc(
        "5.0.0",
        "[VERSION version]",
        "Gives the version of Redis that the server follows, without a picture.",
    ),
];

fn monitor(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    if ctx.in_transaction() {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    // As in Redis, a second MONITOR has no reply.
    if !ctx.session().is_monitor {
        ctx.set_monitoring(true);
        reply.ok();
    }
    Ok(())
}

fn lolwut(_: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if let [_, option, version, ..] = args
        && *keyword(option) == *b"VERSION"
    {
        args::integer(version)?;
    }
    reply.verbatim(b"txt", format!("Redis ver. {REDIS_VERSION}\n").as_bytes());
    Ok(())
}
