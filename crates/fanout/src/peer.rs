//! `_PEER`: one primary's part of a command that spans the cluster.
//!
//! Any client that is allowed the command may send it. It grants nothing, since the command within is checked
//! against the same user's permissions.

use slotwise_buffers::Working;
use slotwise_engine::{
    Acl, AclContext, Args, Command, Context, Error, Family, Flags, Outcome, PreparedGather, Reach,
    Server, SharedState, flags,
};
use slotwise_resp::Reply;

use crate::defining::Order;
use crate::query::Erased;
use crate::wire::{Header, VERSION, decode, encode};
use crate::{AnyQuery, Definition, Fanout, Span};

/// Only for a member of a cluster, whose coordinator is a [`Fanout`].
pub static FAMILY: Family = Family::new("cluster", Acl::empty(), COMMANDS);

static COMMANDS: &[Command] = &[Command::container("_peer", SUBCOMMANDS).doc(
    "8.8.0",
    "",
    "Does this node's part of a command that spans the cluster.",
)];

const SYNTAX: &str = "version payload command [argument ...]";
/// Where the command within begins.
const WITHIN: usize = 4;
const READS: Flags = flags!(Flags: READONLY | NOSCRIPT);
const WRITES: Flags = flags!(Flags: WRITE | GLOBAL | NOSCRIPT);

#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    Command::new("_peer|census", -5, READS, census)
        .reach(Reach::Nothing)
        .doc("8.8.0", SYNTAX, "Gives the statistics that a query needs."),
    Command::prepared_gather::<Part>("_peer|query", -5, READS.union(Flags::PAUSES))
        .reach(Reach::Decided(reach))
        .doc("8.8.0", SYNTAX, "Runs a query on this node's slots."),
    Command::new("_peer|survey", -5, READS, survey)
        .reach(Reach::Nothing)
        .doc("8.8.0", SYNTAX, "Says what a change of a definition would need here."),
    Command::new("_peer|define", -5, WRITES.union(Flags::DENYOOM), define)
        .doc("8.8.0", SYNTAX, "Adds to a definition."),
    Command::new("_peer|undefine", -5, WRITES, define)
        .doc("8.8.0", SYNTAX, "Removes from a definition."),
];

const MALFORMED: Error = Error::new("ERR The request of the coordinating node cannot be read");

/// The command within a request, if the caller may run it.
fn within(ctx: &Context, args: Args) -> Outcome<(&'static Command, Span)> {
    if args[2] != VERSION {
        return Err(Error::new("ERR The nodes run versions of Slotwise that cannot share a query"));
    }
    let (server, args) = (ctx.server(), &args[WITHIN..]);
    let missing = || {
        Error::join(&[
            b"ERR This node cannot run '",
            &args[0][..args[0].len().min(64)],
            b"' for the cluster",
        ])
    };
    let command = server.commands().resolve_unrenamed(args).map_err(|_| missing())?;
    let span = *Fanout::of(server).spans.get(command.name).ok_or_else(missing)?;
    ctx.authorize(command, args, AclContext::Direct).map(|()| (command, span))
}

fn query(ctx: &Context, args: Args) -> Outcome<Box<dyn AnyQuery>> {
    match within(ctx, args)? {
        (_, Span::Query(prepare)) => prepare(ctx, &args[WITHIN..]),
        _ => Err(MALFORMED),
    }
}

fn definition(ctx: &Context, args: Args) -> Outcome<(&'static Command, Definition)> {
    match within(ctx, args)? {
        (command, Span::Definition(definition)) => Ok((command, definition)),
        _ => Err(MALFORMED),
    }
}

fn census(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let _working = Working::begin();
    let query = query(ctx, args)?;
    Header::of(ctx, query.fingerprint(ctx)).write(&query.census().unwrap_or_default(), reply)
}

/// A query holds all shards only where it must in order to follow links, as it would on a single server.
fn reach(server: &Server, shared: &SharedState, args: Args) -> Reach {
    let args = &args[WITHIN..];
    match server.commands().resolve_unrenamed(args) {
        Ok(command @ Command { reach: Reach::Decided(decide), .. })
            if server.may_have_links_across_shards()
                && Fanout::of(server).spans.contains_key(command.name) =>
        {
            decide(server, shared, args)
        }
        _ => Reach::Gather,
    }
}

struct Part {
    query: Box<dyn AnyQuery>,
    args: Vec<Vec<u8>>,
    /// The slots change only with the epoch, so these are the ones that the maps see.
    header: Header,
}

impl PreparedGather for Part {
    type Plan = Self;
    type Share = Erased;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let mut query = query(ctx, args)?;
        let header = Header::of(ctx, query.fingerprint(ctx));
        if !args[3].is_empty() {
            query
                .adopt(args[3])
                .ok_or(Error::new("TRYAGAIN The statistics no longer fit this query"))?;
        }
        Ok(Self { query, args: args[WITHIN..].iter().map(|arg| arg.to_vec()).collect(), header })
    }

    fn map(ctx: &mut Context, part: &Self) -> Outcome<Erased> {
        part.query.map(ctx, &Vec::from_iter(part.args.iter().map(Vec::as_slice)))
    }

    fn reduce(ctx: &mut Context, part: &Self, shares: Vec<Erased>, reply: &mut Reply) -> Outcome {
        part.header.write(&part.query.pack(ctx, shares)?, reply)
    }
}

fn survey(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let standing = (definition(ctx, args)?.1.survey)(ctx, &args[WITHIN..])?;
    Header::of(ctx, 0).write(&encode(&standing), reply)
}

/// The command within is what the log and the replicas get.
fn define(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (command, definition) = definition(ctx, args)?;
    let Order { surveyed, may_be_done } = decode(args[3]).ok_or(MALFORMED)?;
    if command.flags.contains(Flags::DENYOOM) && !args[1].eq_ignore_ascii_case(b"DEFINE") {
        return Err(MALFORMED);
    }
    let standing = (definition.survey)(ctx, &args[WITHIN..])?;
    if standing.is_done && may_be_done {
        reply.ok();
    } else if standing.is_done || standing == surveyed {
        ctx.call_from_script(command, &args[WITHIN..], reply);
    } else {
        return Err(Error::new("TRYAGAIN Another command has changed the definition meanwhile"));
    }
    Ok(())
}
