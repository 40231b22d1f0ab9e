//! CLIENT.

pub(crate) mod census;
pub(crate) mod list;
mod modes;
mod tracking;

use slotwise_resp::Reply;

use super::help;
use crate::args::{self, keyword};
use crate::{Args, Command, Context, Error, Flags, Info, Modes, Outcome, Reach, Unblock, flags};

const OWN_STATE: Flags = flags!(Flags: NOSCRIPT | LOADING | STALE | SESSION | KEEPS_CACHING);
const ON_OTHERS: Flags = flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE | GLOBAL | KEEPS_CACHING);
const ON_ALL_NODES: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];
const VARIES: &[&str] = &["nondeterministic_output"];

pub(super) static SUBCOMMANDS: &[Command] = &[
    Command::new("client|id", 2, OWN_STATE, client_id)
        .reach(Reach::Nothing)
        .doc(
            "5.0.0",
            "",
            "Gives the connection's number, which is never reused.",
        ),
    Command::new("client|getname", 2, OWN_STATE, client_getname)
        .reach(Reach::Nothing)
        .doc("2.6.9", "", "Gives the connection's name."),
    Command::new("client|setname", 3, OWN_STATE, client_setname)
        .reach(Reach::Nothing)
        .tips(ON_ALL_NODES)
        .doc("2.6.9", "connection-name", "Names the connection."),
    Command::new("client|setinfo", 4, OWN_STATE, client_setinfo)
        .reach(Reach::Nothing)
        .tips(ON_ALL_NODES)
        .doc(
            "7.2.0",
            "<LIB-NAME libname | LIB-VER libver>",
            "Records which client library the connection uses.",
        ),
    Command::new(
        "client|unblock",
        -3,
        flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE | KEEPS_CACHING),
        client_unblock,
    )
    .reach(Reach::Everything)
    .doc(
        "5.0.0",
        "client-id [TIMEOUT | ERROR]",
        "Ends another connection's wait in a blocking command.",
    ),
    Command::new("client|info", 2, OWN_STATE, list::info)
        .reach(Reach::Nothing)
        .tips(VARIES)
        .doc("6.2.0", "", "Describes the connection."),
    Command::new("client|list", -2, OWN_STATE.union(Flags::ADMIN), list::list)
        .reach(Reach::Nothing)
        .tips(VARIES)
        .doc("2.4.0", "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [ID client-id [client-id ...]]", "Describes connections, one a line."),
    Command::new("client|kill", -3, ON_OTHERS.union(Flags::PUBLISHES), list::kill).doc(
        "2.4.0",
        "<ip:port | ID client-id | TYPE <NORMAL | MASTER | SLAVE | REPLICA | PUBSUB> | USER username | ADDR ip:port | \
         LADDR ip:port | SKIPME <YES | NO> | MAXAGE maxage> [filter value [filter value ...]]",
        "Closes the connections that match every filter.",
    ),
    Command::new("client|pause", -3, ON_OTHERS, modes::pause).doc("3.0.0", "timeout [WRITE | ALL]", "Holds back writes, or all commands, for some milliseconds."),
    Command::new("client|unpause", 2, ON_OTHERS, modes::unpause).doc("6.2.0", "", "Ends a pause early."),
    Command::new("client|reply", 3, OWN_STATE, modes::reply)
        .reach(Reach::Nothing)
        .doc("3.2.0", "<ON | OFF | SKIP>", "Switches replies on or off, or drops the next."),
    Command::new("client|no-evict", 3, OWN_STATE.union(Flags::ADMIN), |ctx, args, reply| modes::switch(ctx, args, reply, Modes::NO_EVICT))
        .reach(Reach::Nothing)
        .doc("7.0.0", "<ON | OFF>", "Marks the connection as one that is never closed to free memory."),
    Command::new("client|no-touch", 3, OWN_STATE, |ctx, args, reply| modes::switch(ctx, args, reply, Modes::NO_TOUCH))
        .reach(Reach::Nothing)
        .doc("7.2.0", "<ON | OFF>", "Keeps the connection's commands from counting as uses of their keys."),
    Command::gather::<tracking::Tracking>("client|tracking", -3, OWN_STATE.union(Flags::PUBLISHES))
    .reach(Reach::Decided(tracking::reach))
    .doc(
        "6.0.0",
        "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
        "Starts or stops being told when cached keys change.",
    ),
    Command::new("client|caching", 3, OWN_STATE, tracking::caching)
        .reach(Reach::Nothing)
        .doc("6.0.0", "<YES | NO>", "Says whether the next command's keys are tracked."),
    Command::new("client|getredir", 2, OWN_STATE, tracking::getredir)
        .reach(Reach::Nothing)
        .doc("6.0.0", "", "Gives the connection that gets this one's invalidations."),
    Command::new("client|trackinginfo", 2, OWN_STATE, tracking::trackinginfo)
        .reach(Reach::Nothing)
        .doc("6.2.0", "", "Shows how the connection tracks keys."),
    Command::new("client|help", 2, flags!(Flags: LOADING | STALE | KEEPS_CACHING), help).doc(
        "5.0.0",
        "",
        "Lists these subcommands.",
    ),
];

fn client_id(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(ctx.caller().address.id as i64);
    Ok(())
}

fn client_getname(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(Some(ctx.session().client().name()).filter(|name| !name.is_empty()));
    Ok(())
}

fn client_setname(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    ctx.session().profile().name = check_name(args[2])?;
    reply.ok();
    Ok(())
}

pub(super) fn check_name(name: &[u8]) -> Outcome<Vec<u8>> {
    check_word(b"Client names", name)
}

/// Names end up in space-separated lists, so they must be plain words.
fn check_word(what: &[u8], word: &[u8]) -> Outcome<Vec<u8>> {
    if !word.iter().all(u8::is_ascii_graphic) {
        return Err(Error::join(&[
            b"ERR ",
            what,
            b" cannot contain spaces, newlines or special characters.",
        ]));
    }
    Ok(word.to_vec())
}

fn client_setinfo(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut profile = ctx.session().profile();
    let field = match &*keyword(args[2]) {
        b"LIB-NAME" => &mut profile.library_name,
        b"LIB-VER" => &mut profile.library_version,
        _ => return Err(Error::join(&[b"ERR Unrecognized option '", args[2], b"'"])),
    };
    *field = check_word(args[2], args[3])?;
    reply.ok();
    Ok(())
}

fn client_unblock(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let reason = match args[3..] {
        [] => Unblock::Timeout,
        [reason] => match &*keyword(reason) {
            b"TIMEOUT" => Unblock::Timeout,
            b"ERROR" => Unblock::Error,
            _ => {
                return Err(Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"));
            }
        },
        _ => return Err(Error::subcommand_syntax(args)),
    };
    reply.flag(ctx.unblock(args::integer(args[2])? as u64, reason));
    Ok(())
}

/// Whether a word that must be one of two is the first.
fn choice(word: &[u8], first: &str, second: &str) -> Outcome<bool> {
    let is = |option: &str| word.eq_ignore_ascii_case(option.as_bytes());
    (is(first) || is(second)).then(|| is(first)).ok_or(Error::SYNTAX)
}

pub(super) fn report(ctx: &Context, info: &mut Info) {
    let server = ctx.server();
    info.field("Clients", "maxclients", ctx.settings().maxclients);
    info.field("Stats", "rejected_connections", server.clients.rejected());
    let trackers = server.trackers.read();
    info.field("Clients", "tracking_clients", trackers.iter().len());
    info.field("Stats", "tracking_total_prefixes", trackers.prefix_count());
    let pause = ctx.status().pause;
    let actions = pause.map_or("none", |pause| if pause.holds_all { "all" } else { "write" });
    info.field("Clients", "paused_actions", actions);
    let left = pause.map_or(0, |pause| pause.until.saturating_sub(ctx.now()));
    info.field("Clients", "paused_timeout_milliseconds", left);
}
