//! Publish and subscribe. Messages are effects, so all subscribers get them in one order.

use slotwise_resp::Reply;

use super::help;
use crate::subscriptions::Topic;
use crate::{
    Acl, Args, Command, Context, Error, Family, Flags, KeyFlags, KeySpec, Outcome, Reach, flags,
    glob_matches,
};

pub(super) static FAMILY: Family = Family::new("pubsub", Acl::empty(), COMMANDS);

const QUERY: Flags = flags!(Flags: PUBSUB | LOADING | STALE);
const SEND: Flags = QUERY.union(flags!(Flags: FAST | PUBLISHES | MAY_REPLICATE));
const LEAVE: Flags = QUERY.union(flags!(Flags: NOSCRIPT | SESSION | WHILE_SUBSCRIBED));
const JOIN: Flags = LEAVE.union(Flags::DENYOOM);
const SHARD_CHANNELS: &[KeySpec] = &[KeySpec::range(1, -1, 1, KeyFlags::NOT_KEY)];

static COMMANDS: &[Command] = &[
    Command::new("subscribe", -2, JOIN, |ctx, args, reply| {
        subscribe(ctx, args, reply, Topic::Channel)
    })
    .reach(Reach::Everything)
    .doc("2.0.0", "channel [channel ...]", "Starts receiving what is published to channels."),
    Command::new("psubscribe", -2, JOIN, |ctx, args, reply| {
        subscribe(ctx, args, reply, Topic::Pattern)
    })
    .reach(Reach::Everything)
    .doc(
        "2.0.0",
        "pattern [pattern ...]",
        "Starts receiving from every channel that matches a pattern.",
    ),
    Command::new("ssubscribe", -2, JOIN, |ctx, args, reply| {
        subscribe(ctx, args, reply, Topic::ShardChannel)
    })
    .reach(Reach::Everything)
    .keys(SHARD_CHANNELS)
    .doc(
        "7.0.0",
        "shardchannel [shardchannel ...]",
        "Starts receiving what SPUBLISH sends to channels.",
    ),
    Command::new("unsubscribe", -1, LEAVE, |ctx, args, reply| {
        unsubscribe(ctx, args, reply, Topic::Channel)
    })
    .reach(Reach::Everything)
    .doc("2.0.0", "[channel [channel ...]]", "Leaves some channels, or all."),
    Command::new("punsubscribe", -1, LEAVE, |ctx, args, reply| {
        unsubscribe(ctx, args, reply, Topic::Pattern)
    })
    .reach(Reach::Everything)
    .doc("2.0.0", "[pattern [pattern ...]]", "Leaves some patterns, or all."),
    Command::new("sunsubscribe", -1, LEAVE, |ctx, args, reply| {
        unsubscribe(ctx, args, reply, Topic::ShardChannel)
    })
    .reach(Reach::Everything)
    .keys(SHARD_CHANNELS)
    .doc("7.0.0", "[shardchannel [shardchannel ...]]", "Leaves some shard channels, or all."),
    Command::new("publish", 3, SEND, publish).doc(
        "2.0.0",
        "channel message",
        "Sends a message to a channel's subscribers, and counts them.",
    ),
    Command::new("spublish", 3, SEND, spublish).keys(&[KeySpec::at(1, KeyFlags::NOT_KEY)]).doc(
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

fn subscribe(ctx: &mut Context, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    for &name in &args[1..] {
        if ctx.session().subscribed.of(topic).insert(name.into()) {
            ctx.server().subscriptions.write().add(topic, name, ctx.caller().address);
        }
        confirm(ctx, args, reply, topic, Some(name));
    }
    Ok(())
}

fn unsubscribe(ctx: &mut Context, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    let names: Vec<Box<[u8]>> = match &args[1..] {
        [] => ctx.session().subscribed.of(topic).iter().cloned().collect(),
        names => names.iter().map(|&name| name.into()).collect(),
    };
    for name in &names {
        if ctx.session().subscribed.of(topic).remove(name) {
            ctx.server().subscriptions.write().remove(topic, name, ctx.caller().address);
        }
        confirm(ctx, args, reply, topic, Some(name));
    }
    if names.is_empty() {
        confirm(ctx, args, reply, topic, None);
    }
    Ok(())
}

fn confirm(ctx: &mut Context, args: Args, reply: &mut Reply, topic: Topic, name: Option<&[u8]>) {
    reply.push(3);
    reply.bulk(args[0].to_ascii_lowercase());
    reply.bulk_or_null(name);
    reply.count(ctx.session().subscribed.count(topic));
    ctx.note_subscriptions();
}

fn publish(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.publish(args[1], args[2]));
    ctx.propagate_to_replicas(args);
    Ok(())
}

fn spublish(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.send(Topic::ShardChannel, args[1], &[b"smessage", args[1], args[2]]));
    ctx.propagate_to_replicas(args);
    Ok(())
}

fn channels(ctx: &mut Context, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    let subscriptions = ctx.server().subscriptions.read();
    let names = subscriptions.of(topic).keys();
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
        reply.count(subscriptions.of(topic).get(name).map_or(0, |clients| clients.len()));
    }
    Ok(())
}

fn numpat(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.server().subscriptions.read().of(Topic::Pattern).len());
    Ok(())
}
