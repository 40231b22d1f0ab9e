//! Strings.

use slotwise_resp::Reply;

use crate::settings::Events;
use crate::{Acl, Args, Command, Context, Error, Family, KeySpec, Merge, Outcome, Reach, flags};

pub(super) static FAMILY: Family = Family::new("string", Acl::STRING, COMMANDS);

static COMMANDS: &[Command] = &[
    Command::new("get", 2, flags!(Flags: READONLY | FAST), get)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))])
        .doc("1.0.0", "key", "Reads a string."),
    Command::new("set", -3, flags!(Flags: WRITE | DENYOOM), set)
        .keys(&[KeySpec::at(
            1,
            flags!(KeyFlags: RW | ACCESS | UPDATE | VARIABLE_FLAGS),
        )])
        .doc(
            "1.0.0",
            "key value",
            "Stores a string in place of whatever the key held.",
        ),
    Command::new("mget", -2, flags!(Flags: READONLY | FAST), mget)
        .keys(&[KeySpec::range(1, -1, 1, flags!(KeyFlags: RO | ACCESS))])
        .reach(Reach::Split(Merge::Array))
        .tips(&["request_policy:multi_shard"])
        .doc(
            "1.0.0",
            "key [key ...]",
            "Reads several strings at one instant.",
        ),
    Command::new("mset", -3, flags!(Flags: WRITE | DENYOOM), mset)
        .keys(&[KeySpec::range(1, -1, 2, flags!(KeyFlags: OW | UPDATE))])
        .reach(Reach::Split(Merge::Ok))
        .tips(&[
            "request_policy:multi_shard",
            "response_policy:all_succeeded",
        ])
        .doc(
            "1.0.1",
            "key value [key value ...]",
            "Stores several strings at one instant.",
        ),
];

fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(ctx.get_string(args[1])?);
    Ok(())
}

fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [_, key, value] = *args else {
        return Err(Error::SYNTAX);
    };
    store(ctx, key, value);
    reply.ok();
    Ok(())
}

fn mget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.array(args.len() - 1);
    for key in &args[1..] {
        reply.bulk_or_null(ctx.get_string(key).unwrap_or(None));
    }
    Ok(())
}

fn mset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else {
        return Err(Error::wrong_arity("mset"));
    };
    for [key, value] in pairs {
        store(ctx, key, value);
    }
    reply.ok();
    Ok(())
}

fn store(ctx: &mut Context, key: &[u8], value: &[u8]) {
    ctx.entry(key).set_string(value, None);
    ctx.changed(key, Events::STRING, "set");
}
