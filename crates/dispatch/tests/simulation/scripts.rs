//! Stand-ins for scripts, which pause where the test says.
//!
//! `PROVEN numkeys key... step...` holds its keys' shards, and `ROAM numkeys key... step...` takes
//! shards as it needs them. Both answer with an array of their commands' replies. A step is a
//! command, or one of these:
//!
//! - `pause`: lets the thread go until its next tick.
//! - `until NAME`: pauses until the test has given that [signal](Signals).
//! - `clock`: asks for the time.
//! - `overrun`: passes `busy-reply-threshold`.

use std::sync::Mutex;

use slotwise_engine::{
    Acl, Args, Command, Context, Family, Flags, KeyFlags, KeySpec, Outcome, Reach, Server,
    SharedState, integer,
};
use slotwise_resp::Reply;

pub(crate) const BUSY: &str = "BUSY a script is slow";

const SCRIPT: Flags = Flags::SCRIPT.union(Flags::MAY_REPLICATE);
const KEYS: &[KeySpec] = &[KeySpec::counted(1, 1, KeyFlags::RW)];

pub(crate) static FAMILY: Family = Family::new("test", Acl::empty(), COMMANDS).state::<Signals>();

static COMMANDS: &[Command] = &[
    Command::new("proven", -2, SCRIPT, run).keys(KEYS).reach(Reach::Decided(proven_reach)),
    Command::new("roam", -2, SCRIPT, run).keys(KEYS).reach(Reach::Decided(roaming_reach)),
    Command::new("slowmove", 3, SCRIPT, slow_move).keys(&[KeySpec::range(1, 1, 1, KeyFlags::RW)]),
];

#[derive(Default)]
pub(crate) struct Signals(Mutex<Vec<&'static str>>);

impl Signals {
    pub(crate) fn give(&self, name: &'static str) {
        self.0.lock().unwrap().push(name);
    }

    fn has(&self, name: &[u8]) -> bool {
        self.0.lock().unwrap().iter().any(|given| given.as_bytes() == name)
    }
}

/// The request for a script of this `kind`.
pub(crate) fn script(kind: &str, keys: &[&str], steps: &[impl AsRef<str>]) -> String {
    let steps: String = steps.iter().map(|step| format!(" '{}'", step.as_ref())).collect();
    format!("{kind} {} {}{steps}", keys.len(), keys.join(" "))
}

/// Stands in for a script's history. It is right or wrong by chance, and the same for the same call.
pub(crate) fn is_expected_to_be_slow(args: Args) -> bool {
    let letters =
        args.iter().flat_map(|arg| arg.iter()).filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(|&byte| usize::from(byte)).sum::<usize>() % 3 == 0
}

fn roaming_reach(_: &Server, _: &SharedState, args: Args) -> Reach {
    if is_expected_to_be_slow(args) { Reach::Roaming } else { Reach::RoamingBriefly }
}

fn proven_reach(_: &Server, _: &SharedState, args: Args) -> Reach {
    if is_expected_to_be_slow(args) {
        return Reach::KeysForLong;
    }
    let publishes = args.iter().any(|step| step.starts_with(b"PUBLISH"));
    if publishes { Reach::KeysAndChannels } else { Reach::Keys }
}

fn run(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (server, mut busy) = (ctx.server(), None);
    let steps = &args[2 + integer(args[1])? as usize..];
    reply.array(steps.iter().filter(|step| step[0].is_ascii_uppercase()).count());
    for step in steps {
        let words: Vec<_> = step.split(|&byte| byte == b' ').collect();
        match words[0] {
            b"pause" => ctx.pause(),
            b"until" => {
                while !server.state::<Signals>().has(words[1]) {
                    ctx.pause();
                }
            }
            b"clock" => _ = ctx.now(),
            b"overrun" => {
                busy.get_or_insert_with(|| server.mark_busy(BUSY));
                ctx.pause();
            }
            name => {
                let command = server.commands().get(name).unwrap();
                assert!(ctx.acquire_for(command, &words), "a proven script declares its keys");
                ctx.call(command, &words, reply);
            }
        }
    }
    Ok(())
}

/// `SLOWMOVE from to` is an RPOPLPUSH that pauses with its shards held.
fn slow_move(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let command = ctx.server().commands().get(b"rpoplpush").unwrap();
    let args: Args = &[b"RPOPLPUSH", args[1], args[2]];
    ctx.pause();
    assert!(ctx.acquire_for(command, args));
    ctx.call(command, args, reply);
    ctx.pause();
    Ok(())
}
