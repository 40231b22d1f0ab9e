//! The subcommands of DEBUG that test suites use, and those that verify a copy of the data.

mod digest;
mod protocol;

use std::time::Duration;

use slotwise_config::Events;
use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Outcome, args, check_allowed, flags, keyword, rdb,
};
use slotwise_persist::Reload;
use slotwise_resp::{Reply, parse_integer};

pub(crate) static FAMILY: Family = Family::new("server", Acl::empty(), COMMANDS);

static COMMANDS: &[Command] =
    &[Command::new("debug", -2, flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE | GLOBAL), debug)
        .doc(
            "1.0.0",
            "subcommand [argument [argument ...]]",
            "Serves tests, if `enable-debug-command` allows. DEBUG HELP lists what it can do.",
        )];

const HELP: &[&str] = &[
    "DEBUG has these subcommands:",
    "DIGEST",
    "    Gives a fingerprint of all keys and values, which is the same as Redis's.",
    "DIGEST-VALUE key [key ...]",
    "    Gives a fingerprint of each key's value.",
    "ERROR text",
    "    Answers with that error, to test how a client takes it.",
    "OBJECT key",
    "    Shows how a value is stored.",
    "POPULATE count [prefix [size]]",
    "    Adds string keys. Neither the append-only log nor replicas get them.",
    "PROTOCOL type",
    "    Answers with a sample of a reply type.",
    "RELOAD [NOSAVE] [NOFLUSH] [MERGE]",
    "    Saves the snapshot file, drops all data, and loads the file.",
    "SET-ACTIVE-EXPIRE <0 | 1>",
    "    With 0, expired keys are removed only when a command meets them.",
    "SLEEP seconds",
    "    Holds every shard for that long.",
];
/// What DUMP adds to a value: its type, a version and a checksum.
const DUMP_OVERHEAD: usize = 11;

fn debug(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    check_allowed(ctx.settings().enable_debug_command, ctx, "DEBUG")?;
    match (&*keyword(args[1]), &args[2..]) {
        (b"HELP", []) => {
            reply.array(HELP.len());
            HELP.iter().for_each(|line| reply.status(line));
        }
        (b"DIGEST", []) => reply.status(digest::of_dataset(ctx)?.to_string()),
        (b"DIGEST-VALUE", keys) => {
            reply.array(keys.len());
            for key in keys {
                reply.status(digest::of_value(ctx, key)?.to_string());
            }
        }
        (b"POPULATE", [count, rest @ ..]) if rest.len() <= 2 => {
            populate(ctx, count, rest.first().copied(), rest.get(1).copied())?;
            reply.ok();
        }
        (b"RELOAD", options) => {
            reload(ctx, options)?;
            reply.ok();
        }
        (b"ERROR", [text]) => reply.error(text),
        (b"OBJECT", [key]) => object(ctx, key, reply)?,
        (b"PROTOCOL", [kind]) => protocol::sample(kind, reply)?,
        (b"SET-ACTIVE-EXPIRE", [switch]) => {
            let is_off = parse_integer(switch).unwrap_or(0) == 0;
            ctx.global().change_status(|status| status.skips_active_expiry = is_off);
            reply.ok();
        }
        (b"SLEEP", [seconds]) => {
            let seconds = args::float(seconds).unwrap_or(0.0);
            std::thread::sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default());
            reply.ok();
        }
        _ => return Err(Error::subcommand_syntax(args)),
    }
    Ok(())
}

fn object(ctx: &Context, key: &[u8], reply: &mut Reply) -> Outcome {
    let item = ctx.peek(key).ok_or(Error::NO_SUCH_KEY)?;
    let (encoding, len) = (item.encoding(), rdb::dump(item, ctx.settings())?.len());
    reply.status(format!(
        "Value at:{item:p} refcount:1 encoding:{encoding} serializedlength:{}",
        len - DUMP_OVERHEAD
    ));
    Ok(())
}

/// While the files have more than memory does, a save would lose data and a new key might clash.
fn ensure_loaded(ctx: &Context) -> Outcome {
    match ctx.status().is_data_partial() {
        true => Err(Error::new("LOADING Redis is loading the dataset in memory")),
        false => Ok(()),
    }
}

fn populate(
    ctx: &mut Context,
    count: &[u8],
    prefix: Option<&[u8]>,
    size: Option<&[u8]>,
) -> Outcome {
    let natural = |arg| {
        let number = parse_integer(arg).and_then(|number| usize::try_from(number).ok());
        number.ok_or(Error::new("ERR value is out of range, must be positive"))
    };
    let (count, size) = (natural(count)?, size.map_or(Ok(0), natural)?);
    if size > ctx.max_string_len() {
        return Err(Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    ensure_loaded(ctx)?;
    for number in 0..count {
        let key = [prefix.unwrap_or(b"key"), format!(":{number}").as_bytes()].concat();
        let mut entry = ctx.entry(&key);
        if entry.item().is_none() {
            let mut value = format!("value:{number}").into_bytes();
            if size > 0 {
                value.resize(size, 0);
            }
            entry.set_string(&value, None);
            // Watchers hear of the key. With no change counted, the command is not logged.
            ctx.changed_elements(&key, Events::empty(), "", 0);
        }
    }
    Ok(())
}

fn reload(ctx: &mut Context, words: Args) -> Outcome {
    let mut options = Reload { saves: true, flushes: true, merges: false };
    for word in words {
        match &*keyword(word) {
            b"NOSAVE" => options.saves = false,
            b"NOFLUSH" => options.flushes = false,
            b"MERGE" => options.merges = true,
            _ => {
                return Err(Error::new(
                    "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.",
                ));
            }
        }
    }
    ensure_loaded(ctx)?;
    slotwise_persist::reload(&mut ctx.global(), options)
}
