//! One call of a script or function: the checks on its commands, and what happens if it runs long.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_engine::{
    AclContext, Args, Busy, Caller, Command, Context, Error, Flags, Modes, Outcome,
    PropagationTargets, Redirection, Unresolved, slot_of,
};
use slotwise_resp::Reply;

use crate::running::{Kind, LongCall};
use crate::scope::{Pace, Scope};
use crate::usage::Usage;
use crate::vm::{Handle, Host, Invocation, Vm};
use crate::{Scripting, header};

/// How long a script keeps its thread from serving connections.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// Past this many keys, finding a key among a call's keys takes longer than working out its shard.
const MAX_COMPARED_KEYS: usize = 4;

pub(crate) struct Call<'a> {
    pub(crate) scripting: &'a Scripting,
    pub(crate) kind: Kind,
    pub(crate) name: &'a [u8],
    /// `None` for a script without a `#!` line.
    pub(crate) flags: Option<header::Flags>,
    pub(crate) scope: &'a Scope,
    pub(crate) pace: &'a Pace,
    pub(crate) usage: &'a Usage,
    /// The whole command: its name, the script, the number of keys, the keys, and the arguments.
    pub(crate) command: Args<'a>,
    pub(crate) key_count: usize,
    /// Whether the command is one of those that end in `_RO`.
    pub(crate) read_only: bool,
}

impl Call<'_> {
    #[inline]
    pub(crate) fn run(
        &self,
        ctx: &mut Context,
        vm: &mut Vm,
        function: Handle,
        reply: &mut Reply,
    ) -> Outcome {
        if ctx.settings().in_cluster_mode()
            && self.flags.is_some_and(|flags| flags.contains(header::Flags::NO_CLUSTER))
        {
            return Err(Error::new("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        let no_writes = self.flags.map(|flags| flags.contains(header::Flags::NO_WRITES));
        if self.read_only && no_writes == Some(false) {
            return Err(Error::new(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        if no_writes == Some(false)
            && let Some(refusal) = ctx.write_refusal()
        {
            return Err(refusal);
        }
        let staleness = ctx.shared().stale_refusal().filter(|_| !ctx.is_replaying());
        let is_stale = staleness.is_some();
        let allows_stale =
            self.flags.is_some_and(|flags| flags.contains(header::Flags::ALLOW_STALE));
        if let Some(refusal) = staleness.filter(|_| !allows_stale) {
            return Err(refusal);
        }
        if ctx.is_out_of_memory() && self.flags.is_some_and(header::Flags::needs_memory) {
            return Err(Error::OUT_OF_MEMORY);
        }
        self.scripting.statistics.count_run(self.scope.obstacle().is_none());

        let (keys, args) = self.command[3..].split_at(self.key_count);
        let memory_limit = memory_limit(ctx);
        let (timer, mark) = (ctx.start_script_timer(), reply.mark());
        let mut execution = Execution {
            ctx,
            call: self,
            read_only: self.read_only || no_writes == Some(true),
            is_stale,
            wrote: false,
            slot: None,
            slice_began: None,
            long: None,
            busy: None,
        };
        let caller = execution.ctx.caller();
        execution.ctx.set_caller(Caller { modes: caller.modes | Modes::IN_SCRIPT, ..caller });
        let outcome = vm.run(
            &Invocation { function, name: self.name, keys, args, memory_limit },
            &mut execution,
            reply,
        );
        execution.ctx.set_caller(caller);
        execution.ctx.propagate_to(PropagationTargets::all());
        self.pace.note(execution.long.is_none());
        if let Some(long) = &execution.long {
            self.scripting.running.remove(long);
        }
        let has_failed = outcome.is_err() || reply.error_since(mark).is_some();
        let nanos = execution.ctx.stop_script_timer(timer);
        self.usage.add_call(execution.ctx, nanos, has_failed);
        outcome
    }
}

/// The memory that a Lua state may take. A replayed call was within the limit where it first ran.
#[inline]
pub(crate) fn memory_limit(ctx: &Context) -> usize {
    if ctx.is_replaying() { usize::MAX } else { ctx.settings().script_max_memory }
}

struct Execution<'a, 'shards> {
    ctx: &'a mut Context<'shards>,
    call: &'a Call<'a>,
    read_only: bool,
    /// Whether the server is a replica that may be behind, and does not serve stale data.
    is_stale: bool,
    wrote: bool,
    /// On a node of a cluster, the slot of the first keys that the script has used.
    slot: Option<usize>,
    /// When the current time slice began. Unset until the first poll, which most scripts never
    /// reach.
    slice_began: Option<Instant>,
    /// The call's entry among the long-running calls. Set from the first pause on.
    long: Option<Arc<LongCall>>,
    busy: Option<Busy<'shards>>,
}

impl Execution<'_, '_> {
    #[inline]
    fn call_resolved(&mut self, resolved: Resolved, args: Args, reply: &mut Reply) {
        match self.admit(resolved, args) {
            Ok(command) => self.ctx.call_from_script(command, args, reply),
            Err(refusal) => {
                let is_unknown = matches!(resolved, Err(Unresolved::Command));
                // The old name of a renamed command must not count as that command.
                self.ctx.count_rejection(if is_unknown { &[b""] } else { args }, &refusal);
                reply.error(refusal);
            }
        }
    }

    #[inline]
    fn admit(&mut self, resolved: Resolved, args: Args) -> Outcome<&'static Command> {
        let command = resolved
            .map_err(|unresolved| match unresolved {
                Unresolved::Arity(_) => {
                    "ERR Wrong number of args calling Redis command from script"
                }
                _ => "ERR Unknown Redis command called from script",
            })
            .map_err(Error::new)?;
        if command.flags.contains(Flags::NOSCRIPT) {
            return Err(Error::new("ERR This Redis command is not allowed from script"));
        }
        if self.is_stale && !command.flags.contains(Flags::STALE) {
            return Err(Error::new("ERR Can not execute the command on a stale replica"));
        }
        self.ctx.authorize(command, args, AclContext::Script)?;
        let writes = command.flags.contains(Flags::WRITE);
        if self.read_only && command.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        }
        if !self.acquire_for(command, args) {
            return Err(Error::new(match self.call.scope {
                Scope::Proven(_) => {
                    "ERR Script reached beyond its KEYS, against its proof. This is a bug in Slotwise"
                }
                _ => {
                    "ERR Script reached beyond its KEYS, which script-key-scope declared does not allow"
                }
            }));
        }
        let is_first_write = writes && !self.wrote;
        if is_first_write {
            // A script that has written goes on, as stopping would leave its work half done.
            if self.ctx.is_out_of_memory()
                && self.call.flags.is_none()
                && command.flags.contains(Flags::DENYOOM)
            {
                return Err(Error::OUT_OF_MEMORY);
            }
            if let Some(refusal) = self.ctx.write_refusal() {
                return Err(refusal);
            }
        }
        if self.ctx.shared().slots_for(self.ctx.caller()).is_some() {
            self.check_slot(command, args)?;
        }
        if is_first_write {
            if self.long.as_ref().is_some_and(|long| !long.commit_to_writing()) {
                return Err(Error::new("ERR Script killed by user with SCRIPT KILL..."));
            }
            self.wrote = true;
        }
        Ok(command)
    }

    /// A script cannot be redirected once it runs, so it gets errors of its own.
    #[inline(never)]
    fn check_slot(&mut self, command: &Command, args: Args) -> Outcome {
        let name = command.name;
        self.ctx.check_slots(&[(command, args)]).map_err(|redirection| match redirection {
            Redirection::DownForWrites => Error::new(
                "ERR Script attempted to execute a write command while the cluster is down and readonly",
            ),
            Redirection::Down => Error::new("ERR Script attempted to execute a command while the cluster is down"),
            Redirection::CrossSlot => format!(
                "ERR Command '{name}' in script attempted to access keys that don't hash to the same slot"
            )
            .into(),
            Redirection::TryAgain => format!(
                "ERR Unable to execute command '{name}' in script because undeclared keys were accessed \
                 during rehashing of the slot"
            )
            .into(),
            Redirection::InDoubt => Error::new("ERR Script attempted to write to a slot that is being handed over"),
            Redirection::Spanning => Redirection::SPANNING,
            Redirection::Unserved => Error::new("ERR Script attempted to access a slot not served"),
            Redirection::Moved(_) | Redirection::Ask(_) => {
                Error::new("ERR Script attempted to access a non local key in a cluster node")
            }
        })?;
        let keeps_to_one_slot =
            self.call.flags.is_some_and(|it| !it.contains(header::Flags::ALLOW_CROSS_SLOT_KEYS));
        let declared = self.call.command[3..][..self.call.key_count].first();
        if keeps_to_one_slot
            && let Some(slot) = command.slot(args)
            && slot != *self.slot.get_or_insert_with(|| declared.map_or(slot, |key| slot_of(key)))
        {
            return Err(Error::new(
                "ERR Script attempted to access keys that do not hash to the same slot",
            ));
        }
        Ok(())
    }

    /// Unless the script roams, the shards of its own keys are held, and comparing is quicker than locating.
    #[inline]
    fn acquire_for(&mut self, command: &Command, args: Args) -> bool {
        let own_keys = &self.call.command[3..][..self.call.key_count.min(MAX_COMPARED_KEYS)];
        let is_own = || command.confining_key(args).is_some_and(|key| own_keys.contains(&key));
        self.ctx.holds_everything()
            || (!self.ctx.is_roaming() && is_own())
            || self.ctx.acquire_for(command, args)
    }

    #[cold]
    fn pause(&mut self, slice_began: Instant) {
        let (server, call) = (self.ctx.server(), self.call);
        let long = self.long.get_or_insert_with(|| {
            let long = LongCall::new(call.kind, call.name, call.command, slice_began, self.wrote);
            call.scripting.running.add(long)
        });
        if self.busy.is_none() && long.is_overdue(self.ctx.settings()) {
            tracing::warn!("Script {} has run past busy-reply-threshold", call.name.escape_ascii());
            self.busy = Some(server.mark_busy(call.kind.busy_error()));
        }
        self.ctx.pause();
        self.slice_began = Some(Instant::now());
    }
}

type Resolved = Result<&'static Command, Unresolved>;

impl Host for Execution<'_, '_> {
    fn call(&mut self, args: Args, note: &Cell<u8>, reply: &mut Reply) {
        let commands = self.ctx.server().commands();
        let mut resolved = commands.resolve_unrenamed(args);
        let own_args = resolved.is_err().then(|| commands.undo_rename(args, false)).flatten();
        if let Some(own_args) = &own_args {
            resolved = commands.resolve(own_args);
        }
        if let Some(key) = args.get(1) {
            self.ctx.note_script_key(key, note);
        }
        self.call_resolved(resolved, own_args.as_deref().unwrap_or(args), reply);
        self.ctx.forget_script_key();
    }

    fn permits(&mut self, args: Args) -> Result<bool, &'static str> {
        let commands = self.ctx.server().commands();
        let own_args = commands.undo_rename(args, false);
        match own_args.map_or_else(|| commands.resolve_unrenamed(args), |it| commands.resolve(&it))
        {
            Ok(command) => {
                let users = self.ctx.users();
                Ok(users.permit(self.ctx.caller().user, command, args))
            }
            Err(Unresolved::Arity(_)) => Err("ERR Wrong number of args for redis.acl_check_cmd()"),
            Err(_) => Err("ERR Invalid command passed to redis.acl_check_cmd()"),
        }
    }

    fn replicate(&mut self, to_aof: bool, to_replicas: bool) {
        let mut targets = PropagationTargets::empty();
        targets.set(PropagationTargets::AOF, to_aof);
        targets.set(PropagationTargets::REPLICAS, to_replicas);
        self.ctx.propagate_to(targets);
    }

    fn random_seed(&mut self) -> u64 {
        self.ctx.rng().u64(..)
    }

    fn poll(&mut self) -> ControlFlow<()> {
        let now = Instant::now();
        let slice_began = *self.slice_began.get_or_insert(now);
        if now - slice_began >= TIME_SLICE {
            self.pause(slice_began);
        }
        match &self.long {
            Some(long) if long.is_killed() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}
