//! The subcommands of DEBUG that clients' test suites use, and that can do no lasting harm.

use std::net::SocketAddr;
use std::time::Duration;

use slotwise_config::Allowed;
use slotwise_resp::{Reply, parse_integer};

use crate::args::{self, keyword};
use crate::{Args, Context, Error, Outcome, rdb};

const HELP: [&str; 9] = [
    "DEBUG has these subcommands:",
    "OBJECT key",
    "    Shows how a value is stored.",
    "PROTOCOL type",
    "    Answers with a sample of a reply type.",
    "SET-ACTIVE-EXPIRE <0 | 1>",
    "    With 0, expired keys are removed only when a command meets them.",
    "SLEEP seconds",
    "    Holds every shard for that long.",
];
/// What DUMP adds to a value: its type, a version and a checksum.
const DUMP_OVERHEAD: usize = 11;

pub(super) fn debug(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    check_allowed(ctx.settings().enable_debug_command, ctx, "DEBUG")?;
    match (&*keyword(args[1]), &args[2..]) {
        (b"HELP", []) => {
            reply.array(HELP.len());
            HELP.iter().for_each(|line| reply.status(line));
        }
        (b"OBJECT", [key]) => object(ctx, key, reply)?,
        (b"PROTOCOL", [kind]) => protocol(kind, reply)?,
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

/// Refuses a caller whom the setting that guards `command` does not admit.
pub(crate) fn check_allowed(allowed: Allowed, ctx: &Context, command: &str) -> Outcome {
    if allowed == Allowed::Yes || (allowed == Allowed::Local && is_local(ctx)) {
        return Ok(());
    }
    let setting = format!("enable-{}-command", command.to_lowercase());
    Err(Error::from(format!(
        "ERR {command} command not allowed. If the {setting} option is set to \"local\", you can run it from a \
             local connection, otherwise you need to set this option in the configuration file, and then restart \
             the server."
    )))
}

fn is_local(ctx: &Context) -> bool {
    let client = ctx.server().clients.get(ctx.caller().address.id);
    client.is_some_and(|client| match client.endpoints.peer.parse::<SocketAddr>() {
        Ok(peer) => peer.ip().to_canonical().is_loopback(),
        // That of a Unix socket.
        Err(_) => client.endpoints.peer.ends_with(":0"),
    })
}

fn object(ctx: &Context, key: &[u8], reply: &mut Reply) -> Outcome {
    let item = ctx.peek(key).ok_or(Error::NO_SUCH_KEY)?;
    let (encoding, len) = (item.encoding(), rdb::dump(item, ctx.settings()).len());
    reply.status(format!(
        "Value at:{item:p} refcount:1 encoding:{encoding} serializedlength:{}",
        len - DUMP_OVERHEAD
    ));
    Ok(())
}

/// Clients' tests expect these very values.
fn protocol(kind: &[u8], reply: &mut Reply) -> Outcome {
    let count_to_three = |reply: &mut Reply| (0..3).for_each(|number| reply.integer(number));
    match &*keyword(kind) {
        b"STRING" => reply.bulk("Hello World"),
        b"INTEGER" => reply.integer(12345),
        b"DOUBLE" => reply.decimal(b"3.141"),
        b"BIGNUM" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"NULL" => reply.null(),
        b"ARRAY" => {
            reply.array(3);
            count_to_three(reply);
        }
        b"SET" => {
            reply.set(3);
            count_to_three(reply);
        }
        b"MAP" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"ATTRIB" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n");
                reply.bulk("key-popularity");
                reply.array(2);
                reply.bulk("key:123");
                reply.integer(90);
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"PUSH" if reply.is_resp3() => {
            reply.bulk("Some real reply following the push reply");
            reply.push(2);
            reply.bulk("server-cpu-usage");
            reply.integer(42);
        }
        b"PUSH" => return Err(Error::new("ERR RESP2 is not supported by this command")),
        b"VERBATIM" => reply.verbatim(b"txt", b"This is a verbatim\nstring"),
        b"TRUE" => reply.boolean(true),
        b"FALSE" => reply.boolean(false),
        _ => {
            return Err(Error::new(
                "ERR Wrong protocol type name. Please use one of the following: \
                 string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
            ));
        }
    }
    Ok(())
}
