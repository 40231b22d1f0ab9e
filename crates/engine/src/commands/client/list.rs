//! Describing connections, and closing them.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use slotwise_resp::{Protocol, Reply, parse_integer};

use crate::args::keyword;
use crate::{
    Args, Client, Context, Error, Modes, Outcome, Peer, Server, SharedState, UserId, Users,
};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Normal,
    Subscriber,
    Link(Peer),
}

impl Class {
    fn parse(name: &[u8]) -> Outcome<Self> {
        match &*keyword(name) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"MASTER" => Ok(Self::Link(Peer::Primary)),
            b"REPLICA" | b"SLAVE" => Ok(Self::Link(Peer::Replica)),
            _ => Err(Error::join(&[b"ERR Unknown client type '", name, b"'"])),
        }
    }

    fn of(client: &Client) -> Self {
        match client.peer() {
            Some(Peer::Source | Peer::Destination) => Self::Normal,
            Some(peer) => Self::Link(peer),
            None if client.caller().is_subscriber => Self::Subscriber,
            None => Self::Normal,
        }
    }
}

pub(super) fn info(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let own = Arc::clone(ctx.session().client());
    describe_all(ctx, &[own], reply);
    Ok(())
}

pub(super) fn list(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let clients = &ctx.server().clients;
    let mut chosen = Vec::new();
    match (&*keyword(args.get(2).unwrap_or(&&b""[..])), &args[2..]) {
        (_, []) => chosen = clients.all(),
        (b"TYPE", [_, class]) => {
            let class = Class::parse(class)?;
            chosen = clients.all();
            chosen.retain(|client| Class::of(client) == class);
        }
        (b"ID", [_, ids @ ..]) if !ids.is_empty() => {
            for id in ids {
                let id = parse_integer(id).ok_or(Error::new("ERR Invalid client ID"))?;
                chosen.extend(clients.get(id as u64));
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    describe_all(ctx, &chosen, reply);
    Ok(())
}

fn describe_all(ctx: &mut Context, clients: &[Arc<Client>], reply: &mut Reply) {
    ctx.publish_session();
    let mut text = Vec::new();
    for client in clients {
        describe(ctx.server(), ctx.shared(), client, ctx.now(), &mut text);
        text.push(b'\n');
    }
    reply.verbatim(b"txt", &text);
}

/// Replies are kept in one buffer, which `omem` measures, and requests are parsed in place.
pub(crate) fn describe(
    server: &Server,
    shared: &SharedState,
    client: &Client,
    now: u64,
    out: &mut Vec<u8>,
) {
    let (traffic, unfetched) = (client.traffic(), client.unfetched());
    let unsent = traffic.output + unfetched;
    let redirect = server.trackers.read().redirect(client.id);
    let tracker_flags = server.trackers.read().letters(client.id);
    let profile = client.profile.lock();
    let caller = profile.caller;
    let letter = |applies, letter| if applies { letter } else { "" };
    let flags = [
        letter(profile.is_monitor, "O"),
        letter(client.peer() == Some(Peer::Replica), "S"),
        letter(client.peer() == Some(Peer::Primary), "M"),
        letter(client.peer() == Some(Peer::Destination), "g"),
        letter(client.peer() == Some(Peer::Source), "o"),
        letter(caller.user == crate::UserId::MIGRATION, "I"),
        letter(caller.is_subscriber, "P"),
        letter(traffic.queued.is_some(), "x"),
        letter(traffic.is_blocked || traffic.is_paused, "b"),
        tracker_flags,
        letter(
            profile.watch.as_ref().is_some_and(|(_, broken)| broken.load(Ordering::Relaxed)),
            "d",
        ),
        letter(client.endpoints.is_unix_socket(), "U"),
        letter(caller.modes.contains(Modes::READS_REPLICAS), "r"),
        letter(caller.modes.contains(Modes::NO_EVICT), "e"),
        letter(caller.modes.contains(Modes::NO_TOUCH), "T"),
    ]
    .concat();
    let seconds_since = |at| now.saturating_sub(at) / 1000;
    let [channels, patterns, shard_channels] = profile.subscriptions;
    let text = String::from_utf8_lossy;

    let mut field = |name: &str, value: &dyn std::fmt::Display| _ = write!(out, "{name}={value} ");
    field("id", &client.id);
    field("addr", &client.endpoints.peer);
    field("laddr", &client.endpoints.local);
    field("fd", &client.endpoints.descriptor);
    field("name", &text(&profile.name));
    field("age", &seconds_since(client.connected_at));
    field("idle", &seconds_since(traffic.active_at));
    field("flags", &if flags.is_empty() { "N" } else { &flags });
    field("db", &caller.db);
    field("sub", &channels);
    field("psub", &patterns);
    field("ssub", &shard_channels);
    field("multi", &traffic.queued.map_or(-1, |queued| queued as i64));
    field("watch", &profile.watch.as_ref().map_or(0, |(keys, _)| *keys));
    field("qbuf", &traffic.input);
    field("qbuf-free", &(traffic.input_capacity - traffic.input));
    field("argv-mem", &0);
    field("multi-mem", &traffic.queue_size);
    field("rbs", &traffic.output_capacity);
    field("rbp", &traffic.output_peak);
    field("obl", &0);
    field("oll", &u8::from(unsent > 0));
    field("omem", &unsent);
    field("omem-shared", &(traffic.output_shared + unfetched));
    field("omem-unshared", &(traffic.output - traffic.output_shared));
    field("tot-mem", &(traffic.memory() + unfetched));
    field("events", &if traffic.output > 0 { "rw" } else { "r" });
    field("cmd", &traffic.last_command.map_or("NULL", |command| command.name));
    field("user", &text(shared.users.name_of(caller.user)));
    field("redir", &redirect);
    field("resp", &if caller.protocol == Protocol::Resp3 { 3 } else { 2 });
    field("lib-name", &text(&profile.library_name));
    field("lib-ver", &text(&profile.library_version));
    field("io-thread", &client.address().worker);
    field("tot-net-in", &traffic.bytes_read);
    field("tot-net-out", &traffic.bytes_written);
    field("tot-cmds", &traffic.commands);
    field("read-events", &traffic.reads);
    out.pop();
}

/// What a client must match in full to be killed.
#[derive(Default)]
struct Filter<'a> {
    id: Option<u64>,
    class: Option<Class>,
    user: Option<UserId>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    least_age: u64,
    includes_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(options: Args<'a>, users: &Users) -> Outcome<Self> {
        let mut filter = Self::default();
        for option in options.chunks(2) {
            let &[name, value] = option else {
                return Err(Error::SYNTAX);
            };
            match &*keyword(name) {
                b"ID" => {
                    let id = parse_integer(value).filter(|&id| id > 0);
                    filter.id = Some(
                        id.ok_or(Error::new("ERR client-id should be greater than 0"))? as u64,
                    );
                }
                b"MAXAGE" => {
                    filter.least_age = match parse_integer(value) {
                        Some(age @ 1..) => age as u64,
                        Some(_) => return Err(Error::new("ERR maxage should be greater than 0")),
                        None => {
                            return Err(Error::new("ERR maxage is not an integer or out of range"));
                        }
                    }
                }
                b"TYPE" => filter.class = Some(Class::parse(value)?),
                b"ADDR" => filter.peer = Some(value),
                b"LADDR" => filter.local = Some(value),
                b"USER" => {
                    let unknown = || Error::join(&[b"ERR No such user '", value, b"'"]);
                    filter.user = Some(users.id_of(value).ok_or_else(unknown)?);
                }
                b"SKIPME" => filter.includes_caller = !super::choice(value, "yes", "no")?,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn matches(&self, ctx: &Context, client: &Client) -> bool {
        (self.includes_caller || client.id != ctx.caller().address.id)
            && self.user.is_none_or(|user| user == client.caller().user)
            && self.class.is_none_or(|class| class == Class::of(client))
            && self.peer.is_none_or(|peer| peer == client.endpoints.peer.as_bytes())
            && self.local.is_none_or(|local| local == client.endpoints.local.as_bytes())
            && ctx.now().saturating_sub(client.connected_at) / 1000 >= self.least_age
    }
}

pub(super) fn kill(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let is_old_form = args.len() == 3;
    let filter = if is_old_form {
        Filter { peer: Some(args[2]), includes_caller: true, ..Filter::default() }
    } else {
        Filter::parse(&args[2..], ctx.users())?
    };
    let clients = &ctx.server().clients;
    let mut victims = match filter.id {
        Some(id) => Vec::from_iter(clients.get(id)),
        None => clients.all(),
    };
    victims.retain(|client| filter.matches(ctx, client));
    ctx.disconnect(&victims);
    match victims.len() {
        0 if is_old_form => return Err(Error::new("ERR No such client")),
        _ if is_old_form => reply.ok(),
        count => reply.count(count),
    }
    Ok(())
}
