//! HOTKEYS: which keys take the most time and traffic.
//!
//! - `options`: the arguments of START.
//! - `tracker`: starting and stopping a session, and sharing out each call's cost among its keys.
//! - `tally`: one shard's figures. A key is on one shard, so merging the shards loses nothing.
//! - `ranking`: the heaviest keys, in bounded memory.
//! - `report`: the replies.

mod options;
mod ranking;
mod report;
mod tally;
mod tracker;

use options::Options;
use slotwise_engine::{Acl, Args, Command, Context, Family, Flags, Outcome, Reach, flags, help};
use slotwise_resp::Reply;
use tracker::Tracker;
pub(crate) use tracker::{record, stop_when_due};

pub(crate) static FAMILY: Family =
    Family::new("server", Acl::empty(), COMMANDS).state::<Tracker>().info(report::info);

const ADMIN: Flags = flags!(Flags: ADMIN | NOSCRIPT);
const ANYTIME: Flags = flags!(Flags: LOADING | STALE);
const ON_ONE_NODE: &[&str] = &["request_policy:special"];
const REPORTS: &[&str] =
    &["nondeterministic_output", "request_policy:special", "response_policy:special"];

static COMMANDS: &[Command] = &[Command::container("hotkeys", SUBCOMMANDS).doc(
    "8.6.0",
    "",
    "Finds the keys that take the most time and traffic.",
)];

// A gather follows all earlier calls on every shard, and holds none of the shards.
#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    Command::new("hotkeys|start", -2, ADMIN, start).reach(Reach::Gather).tips(ON_ONE_NODE)
        .doc("8.6.0",
            "METRICS count [CPU] [NET] [COUNT k] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot [slot ...]]",
            "Begins to track keys, and drops the earlier results."),
    Command::new("hotkeys|stop", 2, ADMIN, stop).reach(Reach::Gather).tips(ON_ONE_NODE)
        .doc("8.6.0", "", "Ends the tracking, and keeps the results."),
    Command::new("hotkeys|get", 2, ADMIN, report::get).reach(Reach::Gather).tips(REPORTS)
        .doc("8.6.0", "", "Lists the hottest keys of the whole server."),
    Command::new("hotkeys|shard", 3, ADMIN, report::shard).reach(Reach::Gather).tips(REPORTS)
        .doc("8.8.0", "shard", "Lists the hottest keys of one shard."),
    Command::new("hotkeys|keyshard", 3, ANYTIME, keyshard).reach(Reach::Nothing)
        .doc("8.8.0", "name", "Gives the shard of a key, which need not exist."),
    Command::new("hotkeys|reset", 2, ADMIN, reset).reach(Reach::Gather).tips(ON_ONE_NODE)
        .doc("8.6.0", "", "Drops the results of tracking that has ended."),
    Command::new("hotkeys|help", 2, ANYTIME, help)
        .doc("8.6.1", "", "Lists the subcommands."),
];

fn start(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let options = Options::parse(&args[2..], ctx.settings().in_cluster_mode());
    Tracker::of(ctx.server()).start(ctx, options)?;
    reply.ok();
    Ok(())
}

fn stop(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    if Tracker::of(ctx.server()).stop_if(ctx.server(), |_| true) {
        reply.ok();
    } else {
        reply.null();
    }
    Ok(())
}

fn reset(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    Tracker::of(ctx.server()).reset()?;
    reply.ok();
    Ok(())
}

fn keyshard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.server().shard_of(args[2]));
    Ok(())
}
