//! Commands about the connection.

use slotwise_config::Settings;
use slotwise_resp::{Protocol, Reply, parse_integer};

use super::client::{self, check_name};
use super::cluster::forbid_in_cluster_mode;
use super::server::{check_database, database_number};
use crate::args::keyword;
use crate::command::secrets;
use crate::{
    Acl, Args, Caller, Command, Context, Error, Family, Flags, Gather, Outcome, REDIS_VERSION,
    Reach, TransactionRole, flags,
};

pub(super) static FAMILY: Family =
    Family::new("connection", Acl::CONNECTION, COMMANDS).info(client::report);

const ANYTIME: Flags = flags!(Flags: LOADING | STALE | FAST);
const HANDSHAKE: Flags =
    flags!(Flags: NOSCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY | SESSION);

static COMMANDS: &[Command] = &[
    Command::new(
        "ping",
        -1,
        flags!(Flags: FAST | WHILE_SUBSCRIBED | FROM_REPLICA | HEALTH_CHECK),
        ping,
    )
    .reach(Reach::Nothing)
    .tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
    .doc("1.0.0", "[message]", "Answers PONG, or the message."),
    Command::new("echo", 2, ANYTIME, echo).doc("1.0.0", "message", "Answers with the message."),
    Command::new("select", 2, ANYTIME.union(Flags::SESSION), select)
        .reach(Reach::Nothing)
        .selects(|settings, args| database_to_select(settings, args).ok())
        .doc("1.0.0", "index", "Chooses the database for the commands that follow."),
    Command::new("hello", -1, HANDSHAKE, hello)
        .secrets(secrets::of_hello)
        .reach(Reach::Nothing)
        .doc(
            "6.0.0",
            "[protover [AUTH username password] [SETNAME clientname]]",
            "Chooses RESP2 or RESP3, and describes the server.",
        ),
    Command::new("auth", -2, HANDSHAKE, auth)
        .secrets(secrets::all_from::<1>)
        .reach(Reach::Nothing)
        .doc("1.0.0", "[username] password", "Logs in, as `default` unless a user is named."),
    Command::new("quit", -1, HANDSHAKE.union(Flags::WHILE_SUBSCRIBED), quit)
        .reach(Reach::Nothing)
        .role(TransactionRole::Abandon)
        .doc("1.0.0", "", "Closes the connection once earlier replies are sent."),
    Command::gather::<Reset>("reset", 1, HANDSHAKE.union(Flags::WHILE_SUBSCRIBED))
        .reach(Reach::Session)
        .role(TransactionRole::Abandon)
        .doc("6.2.0", "", "Returns the connection to the state of a new one."),
    Command::container("client", client::SUBCOMMANDS).doc(
        "2.4.0",
        "",
        "Inspects and changes connections.",
    ),
];

fn ping(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match args[1..] {
        [_, _, ..] => return Err(Error::wrong_arity("ping")),
        // In RESP2 a subscriber expects nothing but arrays.
        _ if ctx.caller().is_subscriber && !reply.is_resp3() => {
            reply.bulks([b"pong", args.get(1).copied().unwrap_or_default()])
        }
        [message] => reply.bulk(message),
        [] => reply.status("PONG"),
    }
    Ok(())
}

fn echo(_: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(args[1]);
    Ok(())
}

fn select(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    ctx.set_caller(Caller { db: database_to_select(ctx.settings(), args)?, ..ctx.caller() });
    reply.ok();
    Ok(())
}

fn database_to_select(settings: &Settings, args: Args) -> Outcome<u16> {
    let number = database_number(args[1])?;
    if number != 0 {
        forbid_in_cluster_mode(settings, "SELECT")?;
    }
    check_database(settings, number)
}

fn hello(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let protocol = match args.get(1).map(|version| parse_integer(version)) {
        None => ctx.caller().protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::new("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut options, mut login, mut name) = (args.get(2..).unwrap_or_default(), None, None);
    while let [option, rest @ ..] = options {
        (login, name, options) = match (&*keyword(option), rest) {
            (b"AUTH", [user, password, rest @ ..]) => (Some((*user, *password)), name, rest),
            (b"SETNAME", [name, rest @ ..]) => (login, Some(check_name(name)?), rest),
            _ => {
                return Err(Error::join(&[b"ERR Syntax error in HELLO option '", option, b"'"]));
            }
        };
    }
    if let Some((user, password)) = login {
        ctx.log_in(args[0], user, password)?;
    }
    if !ctx.session().is_authenticated {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH \
             <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the \
             same time",
        ));
    }
    if let Some(name) = name {
        ctx.session().profile().name = name;
    }
    ctx.set_caller(Caller { protocol, ..ctx.caller() });
    reply.set_protocol(protocol);
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"]
        .into_iter()
        .for_each(|text| reply.bulk(text));
    reply.integer(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(ctx.caller().address.id as i64);
    let role = if ctx.settings().replicaof.is_some() { "replica" } else { "master" };
    ["mode", ctx.settings().mode(), "role", role, "modules"]
        .into_iter()
        .for_each(|text| reply.bulk(text));
    super::modules::write_list(ctx.server(), reply);
    Ok(())
}

fn auth(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match args[1..] {
        [crate::INTERNAL_USER, secret] => {
            ctx.log_in_internally(args[0], secret).map(|()| reply.ok())
        }
        [user, password] => ctx.log_in(args[0], user, password).map(|()| reply.ok()),
        [password] if !ctx.users().default_user().needs_no_password => {
            ctx.log_in(args[0], b"default", password).map(|()| reply.ok())
        }
        [_password] => Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        _ => Err(Error::SYNTAX),
    }
}

fn quit(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ctx.session().has_quit = true;
    reply.ok();
    Ok(())
}

struct Reset;

impl Gather for Reset {
    type Share = ();

    fn map(ctx: &mut Context, _: Args) -> Outcome {
        ctx.unsubscribe_from_all();
        ctx.stop_tracking();
        Ok(())
    }

    fn reduce(ctx: &mut Context, _: Args, _: Vec<()>, reply: &mut Reply) -> Outcome {
        ctx.set_caller(Caller { is_subscriber: false, ..ctx.caller() });
        ctx.release_session();
        ctx.session().is_authenticated = ctx.users().admit_anyone();
        ctx.session().profile().name.clear();
        ctx.set_caller(Caller { address: ctx.caller().address, ..Caller::default() });
        ctx.publish_session();
        reply.status("RESET");
        Ok(())
    }
}
