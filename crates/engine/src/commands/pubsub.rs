//! Publish and subscribe. Messages are effects, so all subscribers get them in one order.

use slotwise_resp::Reply;

use super::help;
use crate::subscriptions::{Name, Subscriptions, Topic};
use crate::{
    Acl, Address, Args, Caller, Command, Context, Error, Family, Flags, Gather, KeyFlags, KeySpec,
    Outcome, Publication, flags, glob_matches,
};

pub(super) static FAMILY: Family = Family::new("pubsub", Acl::empty(), COMMANDS);

const QUERY: Flags = flags!(Flags: PUBSUB | LOADING | STALE);
const SEND: Flags = QUERY.union(flags!(Flags: FAST | PUBLISHES | MAY_REPLICATE));
const LEAVE: Flags =
    QUERY.union(flags!(Flags: NOSCRIPT | SESSION | WHILE_SUBSCRIBED | NEVER_MUTED | PUBLISHES));
const JOIN: Flags = LEAVE.union(Flags::DENYOOM);
const SHARD_CHANNELS: &[KeySpec] = &[KeySpec::range(1, -1, 1, KeyFlags::NOT_KEY)];

const CHANNEL: usize = Topic::Channel as usize;
const PATTERN: usize = Topic::Pattern as usize;
const SHARD_CHANNEL: usize = Topic::ShardChannel as usize;

static COMMANDS: &[Command] = &[
    Command::gather::<Subscribe<CHANNEL>>("subscribe", -2, JOIN).doc(
        "2.0.0",
        "channel [channel ...]",
        "Starts receiving what is published to channels.",
    ),
    Command::gather::<Subscribe<PATTERN>>("psubscribe", -2, JOIN).doc(
        "2.0.0",
        "pattern [pattern ...]",
        "Starts receiving from every channel that matches a pattern.",
    ),
    Command::gather::<Subscribe<SHARD_CHANNEL>>("ssubscribe", -2, JOIN).keys(SHARD_CHANNELS).doc(
        "7.0.0",
        "shardchannel [shardchannel ...]",
        "Starts receiving what SPUBLISH sends to channels.",
    ),
    Command::gather::<Unsubscribe<CHANNEL>>("unsubscribe", -1, LEAVE).doc(
        "2.0.0",
        "[channel [channel ...]]",
        "Leaves some channels, or all.",
    ),
    Command::gather::<Unsubscribe<PATTERN>>("punsubscribe", -1, LEAVE).doc(
        "2.0.0",
        "[pattern [pattern ...]]",
        "Leaves some patterns, or all.",
    ),
    Command::gather::<Unsubscribe<SHARD_CHANNEL>>("sunsubscribe", -1, LEAVE)
        .keys(SHARD_CHANNELS)
        .doc("7.0.0", "[shardchannel [shardchannel ...]]", "Leaves some shard channels, or all."),
    Command::new("publish", 3, SEND, publish::<false>).doc(
        "2.0.0",
        "channel message",
        "Sends a message to a channel's subscribers, and counts them.",
    ),
    Command::new("spublish", 3, SEND, publish::<true>)
        .keys(&[KeySpec::at(1, KeyFlags::NOT_KEY)])
        .doc(
            "7.0.0",
            "shardchannel message",
            "Sends a message to a shard channel's subscribers, and counts them.",
        ),
    Command::container("pubsub", PUBSUB).doc("2.8.0", "", "Shows who is subscribed to what."),
];

static PUBSUB: &[Command] = &[
    Command::new("pubsub|channels", -2, QUERY, |ctx, args, reply| {
        channels(ctx, args, reply, Topic::Channel)
    })
    .doc("2.8.0", "[pattern]", "Lists the channels that have subscribers."),
    Command::new("pubsub|shardchannels", -2, QUERY, |ctx, args, reply| {
        channels(ctx, args, reply, Topic::ShardChannel)
    })
    .doc("7.0.0", "[pattern]", "Lists the shard channels that have subscribers."),
    Command::new("pubsub|numsub", -2, QUERY, |ctx, args, reply| {
        numsub(ctx, args, reply, Topic::Channel)
    })
    .doc("2.8.0", "[channel [channel ...]]", "Counts each channel's subscribers."),
    Command::new("pubsub|shardnumsub", -2, QUERY, |ctx, args, reply| {
        numsub(ctx, args, reply, Topic::ShardChannel)
    })
    .doc(
        "7.0.0",
        "[shardchannel [shardchannel ...]]",
        "Counts each shard channel's subscribers.",
    ),
    Command::new("pubsub|numpat", 2, QUERY, numpat).doc(
        "2.8.0",
        "",
        "Counts the patterns that have subscribers.",
    ),
    Command::new("pubsub|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "6.2.0",
        "",
        "Lists these subcommands.",
    ),
];

/// Each name of a call, with the client's numbers of subscriptions after that name. Only the shard
/// that made the change has any.
type Confirmations = Vec<(Option<Name>, [usize; 3])>;

struct Subscribe<const TOPIC: usize>;

impl<const TOPIC: usize> Gather for Subscribe<TOPIC> {
    type Share = Confirmations;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Confirmations> {
        Ok(change(ctx, |registry, client| {
            let join = |&name: &&[u8]| {
                registry.add(Topic::ALL[TOPIC], name, client);
                (Some(name.into()), registry.counts(client))
            };
            args[1..].iter().map(join).collect()
        }))
    }

    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Confirmations>,
        reply: &mut Reply,
    ) -> Outcome {
        confirm(ctx, args, shares, Topic::ALL[TOPIC], reply);
        Ok(())
    }
}

struct Unsubscribe<const TOPIC: usize>;

impl<const TOPIC: usize> Gather for Unsubscribe<TOPIC> {
    type Share = Confirmations;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Confirmations> {
        let topic = Topic::ALL[TOPIC];
        Ok(change(ctx, |registry, client| {
            let names: Vec<Name> = match &args[1..] {
                [] => registry.names_of(client, topic).cloned().collect(),
                names => names.iter().map(|&name| name.into()).collect(),
            };
            if names.is_empty() {
                return vec![(None, registry.counts(client))];
            }
            let leave = |name: Name| {
                registry.remove(topic, &name, client);
                (Some(name), registry.counts(client))
            };
            names.into_iter().map(leave).collect()
        }))
    }

    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Confirmations>,
        reply: &mut Reply,
    ) -> Outcome {
        confirm(ctx, args, shares, Topic::ALL[TOPIC], reply);
        Ok(())
    }
}

fn change(
    ctx: &mut Context,
    apply: impl FnOnce(&mut Subscriptions, Address) -> Confirmations,
) -> Confirmations {
    let client = ctx.caller().address;
    let made = ctx.change_subscriptions(|registry| apply(registry, client)).unwrap_or_default();
    if let Some(&(_, counts)) = made.last() {
        ctx.publish_subscription_counts(client, counts);
    }
    made
}

fn confirm(
    ctx: &mut Context,
    args: Args,
    shares: Vec<Confirmations>,
    topic: Topic,
    reply: &mut Reply,
) {
    for (name, counts @ [channels, patterns, shard_channels]) in shares.into_iter().flatten() {
        reply.push(3);
        reply.bulk(args[0].to_ascii_lowercase());
        reply.bulk_or_null(name);
        reply.count(if topic == Topic::ShardChannel {
            shard_channels
        } else {
            channels + patterns
        });
        ctx.set_caller(Caller { is_subscriber: counts != [0; 3], ..ctx.caller() });
    }
}

fn publish<const IS_SHARDED: bool>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (channel, message) = (args[1], args[2]);
    reply.count(ctx.deliver(IS_SHARDED, channel, message));
    if !ctx.settings().is_cluster_member() {
        ctx.propagate_to_replicas(args);
    } else if !ctx.is_replaying() {
        let (channel, message) = (channel.into(), message.into());
        ctx.send_to_cluster(Publication { is_sharded: IS_SHARDED, channel, message });
    }
    Ok(())
}

fn channels(ctx: &mut Context, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    let subscriptions = ctx.server().subscriptions.read();
    let names = subscriptions.names(topic, ctx.subscriptions_version());
    reply.bulks(
        names
            .filter(|name| args.get(2).is_none_or(|pattern| glob_matches(pattern, name)))
            .collect::<Vec<_>>(),
    );
    Ok(())
}

fn numsub(ctx: &mut Context, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    let subscriptions = ctx.server().subscriptions.read();
    reply.array(2 * args[2..].len());
    for &name in &args[2..] {
        reply.bulk(name);
        let subscribers = subscriptions.of(topic).get(name);
        reply.count(subscribers.map_or(0, |all| all.as_of(ctx.subscriptions_version()).count()));
    }
    Ok(())
}

fn numpat(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let subscriptions = ctx.server().subscriptions.read();
    reply.count(subscriptions.names(Topic::Pattern, ctx.subscriptions_version()).count());
    Ok(())
}
