//! Calling the server's commands, and propagating commands to the AOF and replicas.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use corosensei::stack::DefaultStack;
use slotwise_engine::{
    AclContext, Args, Caller, Command, Context, Error, Flags, PropagationTargets, Redirection,
    TransactionRole, Unresolved,
};
use slotwise_resp::{Protocol, Reply};

use super::call_replies::CallReply;
use crate::context::{self, CallKind, Ctx};
use crate::ffi::variadic::{self, Rest, set_errno};
use crate::ffi::{Handle, Status, Text};
use crate::value;

exports! {
    Call = variadic::slotwise_call,
    Replicate = variadic::slotwise_replicate,
    ReplicateVerbatim = replicate_verbatim,
}

/// How many calls may be open at once, so that no client's arguments can overflow the stack.
const MAX_DEPTH: usize = 64;
/// The stack that Lua expects to have.
const SCRIPT_STACK_SIZE: usize = 16 << 20;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn is_nested() -> bool {
    DEPTH.get() > 0
}

/// A command that a module has spelled out with a format.
pub(super) struct Request<'a> {
    words: Vec<Vec<u8>>,
    format: &'a [u8],
}

impl<'a> Request<'a> {
    /// `None` if the format has a letter that is not known.
    pub(super) fn read(name: Text, format: Text<'a>, mut rest: Rest) -> Option<Self> {
        let (mut words, format) = (vec![name.bytes().to_vec()], format.bytes());
        for letter in format {
            match letter {
                b'c' => words.push(rest.text()?.to_vec()),
                b's' => words.push(rest.string()?.bytes().to_vec()),
                b'b' => words.push(rest.buffer().to_vec()),
                b'l' => words.push(rest.integer().to_string().into_bytes()),
                b'v' => words.extend(rest.strings().iter().map(|word| word.bytes().to_vec())),
                b'!' | b'A' | b'R' | b'3' | b'0' | b'C' | b'S' | b'W' | b'M' | b'E' | b'D' => {}
                _ => return None,
            }
        }
        Some(Self { words, format })
    }

    pub(super) fn args(&self) -> Vec<&[u8]> {
        self.words.iter().map(Vec::as_slice).collect()
    }

    fn has(&self, option: u8) -> bool {
        self.format.contains(&option)
    }

    /// The targets (AOF, replicas) that the command goes to, if it is propagated.
    fn targets(&self) -> PropagationTargets {
        let mut targets = PropagationTargets::empty();
        targets.set(PropagationTargets::AOF, !self.has(b'A'));
        targets.set(PropagationTargets::REPLICAS, !self.has(b'R'));
        targets
    }
}

/// Why a call did not run: as `errno`, and as the reply for a module that asks for an error reply.
struct Refusal(c_int, Error);

pub(crate) fn call(ctx: Handle<Ctx>, name: Text, format: Text, rest: Rest) -> *const CallReply {
    let Some(request) = Request::read(name, format, rest) else {
        set_errno(libc::EBADF);
        return ptr::null();
    };
    let (client, args, commands) = (ctx.caller(), request.args(), crate::server().commands());
    let (resolved, args) = match commands.undo_rename(&args, false) {
        Some(own_args) => (commands.resolve(&own_args), own_args),
        None => (commands.resolve_unrenamed(&args), args.to_vec()),
    };
    let mut reply = Reply::new(match (request.has(b'3'), request.has(b'0')) {
        (true, _) => Protocol::Resp3,
        (_, true) => client.protocol,
        _ => Protocol::Resp2,
    });
    let outcome = context::act_for(client, |engine| {
        let command = admit(engine, &request, resolved, &args)?;
        if !request.has(b'D') {
            engine.set_caller(Caller { protocol: reply.protocol(), ..engine.caller() });
            let targets =
                if request.has(b'!') { request.targets() } else { PropagationTargets::empty() };
            run(engine, command, &args, targets, &mut reply);
        }
        Ok(())
    });
    let code = match outcome.unwrap_or_else(|| call_without_engine(&args, &mut reply)) {
        Ok(()) => 0,
        Err(Refusal(code, error)) => {
            if request.has(b'E') || request.has(b'D') {
                reply.error(error);
            }
            code
        }
    };
    let reply = CallReply::parse(ctx.this.clone(), reply.into_bytes());
    let reply = reply.map_or(ptr::null(), |reply| context::give(Some(&ctx), reply));
    set_errno(code);
    reply
}

fn admit(
    engine: &mut Context,
    request: &Request,
    resolved: Result<&'static Command, Unresolved>,
    args: Args,
) -> Result<&'static Command, Refusal> {
    let command = resolved.map_err(|unresolved| {
        let is_arity = matches!(unresolved, Unresolved::Arity(_));
        Refusal(if is_arity { libc::EINVAL } else { libc::ENOENT }, unresolved.error(args))
    })?;
    let (client, flags, name) = (engine.caller(), command.flags, command.name);
    let refuse = |code, text: String| Err(Refusal(code, text.into()));
    let needs_client = command.role != TransactionRole::Ordinary || flags.contains(Flags::SESSION);
    let works_without_client = name == "select";
    // A script's VM is taken, and its run is not planned for a change of shared state.
    let suits_script =
        !flags.contains(Flags::SCRIPT) && !flags.contains(Flags::GLOBAL | Flags::NOSCRIPT);
    if request.has(b'S') && flags.contains(Flags::NOSCRIPT) {
        return refuse(libc::ESPIPE, format!("ERR command '{name}' is not allowed on script mode"));
    } else if (needs_client && !works_without_client)
        || flags.contains(Flags::NO_MULTI)
        || (client.in_script() && !suits_script)
        || (flags.contains(Flags::ADMIN) && !flags.contains(Flags::LOADING) && is_loading(engine))
    {
        return refuse(libc::ENOTSUP, format!("ERR '{name}' cannot be called by a module here"));
    } else if DEPTH.get() >= MAX_DEPTH {
        return refuse(libc::ELOOP, format!("ERR calls are nested more than {MAX_DEPTH} deep"));
    } else if request.has(b'M') && engine.is_out_of_memory() && flags.contains(Flags::DENYOOM) {
        return Err(Refusal(libc::ENOSPC, Error::OUT_OF_MEMORY));
    } else if flags.contains(Flags::WRITE) {
        if request.has(b'W') {
            let text = format!("ERR Write command '{name}' was called while write is not allowed.");
            return refuse(libc::ENOSPC, text);
        } else if let Some(error) = engine.write_refusal().filter(|_| request.has(b'S')) {
            return Err(Refusal(libc::ESPIPE, error));
        }
    }
    engine.check_slots(&[(command, args)]).map_err(|redirection| {
        let (code, text) = match redirection {
            Redirection::DownForWrites => (
                libc::EROFS,
                format!("ERR Can not execute a write command '{name}' while the cluster is down and readonly"),
            ),
            Redirection::Spanning => return Refusal(libc::EPERM, Redirection::SPANNING),
            Redirection::Down => {
                (libc::ENETDOWN, format!("ERR Can not execute a command '{name}' while the cluster is down"))
            }
            _ => (libc::EPERM, "ERR Attempted to access a non local key in a cluster node".into()),
        };
        Refusal(code, text.into())
    })?;
    if request.has(b'C') {
        let server = engine.server();
        let verdict = server.authorize(
            engine.shared(),
            client,
            (command, args),
            AclContext::Direct,
            engine.now(),
        );
        verdict.map_err(|error| Refusal(libc::EACCES, error))?;
    }
    Ok(command)
}

fn is_loading(engine: &Context) -> bool {
    engine.status().is_loading
}

fn run(
    engine: &mut Context,
    command: &'static Command,
    args: Args,
    targets: PropagationTargets,
    reply: &mut Reply,
) {
    let mut call = || engine.call_for_c_module(command, args, targets, reply);
    DEPTH.set(DEPTH.get() + 1);
    if command.flags.contains(Flags::SCRIPT) {
        corosensei::on_stack(DefaultStack::new(SCRIPT_STACK_SIZE).expect("out of memory"), call);
    } else {
        call();
    }
    DEPTH.set(DEPTH.get() - 1);
}

fn call_without_engine(args: Args, reply: &mut Reply) -> Result<(), Refusal> {
    let payload = match args {
        [name, key] if name.eq_ignore_ascii_case(b"DUMP") => value::dump_for_rewrite(key),
        _ => None,
    };
    let reason = "ERR a call needs a command, a timer or the lock of a thread-safe context";
    payload.map(|payload| reply.bulk(payload)).ok_or(Refusal(libc::ENOTSUP, Error::new(reason)))
}

pub(crate) fn replicate(ctx: Handle<Ctx>, name: Text, format: Text, rest: Rest) -> Status {
    Status::of(|| {
        let request = Request::read(name, format, rest)?;
        crate::server().commands().get(name.bytes())?;
        propagate(&ctx, &request.args(), request.targets())
    })
}

extern "C" fn replicate_verbatim(ctx: Handle<Ctx>) -> Status {
    Status::of(|| {
        let args = match &ctx.call_kind {
            CallKind::Command { args, .. } => args,
            CallKind::Unblocked(blocked) | CallKind::TimedOut(blocked) => &blocked.args,
            _ => return None,
        };
        let words: Vec<_> = args.iter().map(|arg| arg.bytes()).collect();
        propagate(
            &ctx,
            &words.iter().map(|word| &**word).collect::<Vec<_>>(),
            PropagationTargets::all(),
        )
    })
}

fn propagate(ctx: &Ctx, args: Args, targets: PropagationTargets) -> Option<()> {
    ctx.has_replicated.store(true, Relaxed);
    context::act_for(ctx.caller(), |engine| engine.propagate_for_c_module(args, targets))
}
