//! Turns a connection's input into its next run.
//!
//! A run is all batch or all loan, is bounded in size, and ends after any command that can block or
//! that changes the connection's or the server's state.

mod admission;
mod fast_path;
mod placement;
mod stats;
mod transactions;

use std::sync::Arc;

use fast_path::FastCommand;
use placement::Placement;
use slotwise_engine::{
    Args, AuthState, CallTimer, Closing, Command, ContextInit, DispatchContext, Effects, Flags,
    Modes, Position, Server, SharedState, TransactionRole,
};
use slotwise_resp::{Parser, ProtocolError, Reply, Request};

use crate::connection::{Activity, Buffer, Connection};
use crate::dispatch::{Dispatch, Run};
use crate::effect_log::StreamPosition;
use crate::part::Op;

/// A run ends at either of these sizes, so that one pipeline cannot hold up the other clients.
const MAX_RUN_COMMANDS: usize = 512;
const MAX_RUN_BYTES: usize = 256 * 1024;
/// Runs from a log or a primary should be worth each shard's thread, though a replica's readers wait
/// behind them.
const MAX_REPLAYED_COMMANDS: usize = 4096;

/// What planning needs to know of its worker.
#[derive(Clone, Copy)]
pub(crate) struct PlanContext<'a> {
    pub(crate) server: &'a Server,
    pub(crate) shared: &'a Arc<SharedState>,
    pub(crate) home: usize,
    pub(crate) micros: u64,
    pub(crate) pressure: Pressure,
}

/// How the server stands to `maxmemory`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pressure {
    None,
    /// It is over the limit, and eviction has yet to show whether that can be helped.
    Undecided,
    OutOfMemory,
}

/// What becomes of the run after a command.
#[derive(PartialEq)]
enum Flow {
    GoOn,
    End,
    /// The command cannot join this run, and will start the next.
    EndBefore,
}

struct Planner<'a> {
    context: PlanContext<'a>,
    dispatch: &'a mut Dispatch,
    key: usize,
    connection: &'a mut Connection,
    input: &'a Buffer,
    /// The pending input, in which most arguments lie.
    source: &'a [u8],
    /// `None` until a command needs a shard. Until then replies go straight to the output.
    run: Option<Run>,
    position: Position,
    busy: Option<&'static str>,
    /// Whether the server is busy, paused, loading or unable to write, or the client a replica.
    is_restricted: bool,
    /// The next command must wait for a pause to end.
    is_paused: bool,
    /// The latest command was a [plain] one.
    was_fast: bool,
    /// The command that other threads see as the connection's latest while the run is in flight.
    published: Option<&'static Command>,
    auth_state: AuthState,
}

/// Plans a ready connection, leaving it running or idle.
pub(crate) fn plan(
    mut context: PlanContext,
    dispatch: &mut Dispatch,
    key: usize,
    connection: &mut Connection,
) {
    match connection.client.closing() {
        None => {}
        Some(Closing::Now) => connection.cut_off(),
        Some(Closing::AfterReplies) => connection.is_closing = true,
    }
    let mut input = std::mem::take(&mut connection.input);
    let mut checkpoint = connection.transaction.checkpoint();
    let busy = context.server.busy_reason();
    let is_restricted = (busy.is_some()
        || context.shared.may_refuse()
        || context.shared.status.is_paused()
        || connection.is_replica())
        && !connection.caller.is_replay();
    let (mut max_commands, mut max_len) =
        (MAX_RUN_COMMANDS, context.shared.settings.max_string_len());
    if connection.caller.is_replay() {
        (max_commands, max_len) = (MAX_REPLAYED_COMMANDS, u32::MAX as usize);
        context.pressure = Pressure::None;
    }
    let mut planner = Planner {
        auth_state: context.auth_state(connection),
        context,
        dispatch,
        key,
        connection,
        input: &input,
        source: input.pending(),
        is_paused: false,
        was_fast: false,
        published: None,
        run: None,
        position: Position::default(),
        busy,
        is_restricted,
    };
    // The commands and bytes planned, and those of them that were answered before the run began.
    let (mut planned, mut answered) = ((0, 0), (0, 0));
    let mut args = Vec::with_capacity(16);
    // The bytes planned up to the end of the last whole transaction.
    let mut whole = 0;
    while planned.0 < max_commands && planned.1 < MAX_RUN_BYTES && !planner.connection.is_closing {
        let rest = &planner.source[planned.1..];
        let parsed =
            if rest.is_empty() { Ok(None) } else { planner.parse(rest, max_len, &mut args) };
        let request = match parsed {
            Ok(Some(request)) => request,
            Ok(None) => {
                planner.connection.may_have_command = false;
                break;
            }
            Err(_) if planner.run.is_some() => break,
            Err(error) => {
                tracing::debug!(
                    client = planner.connection.caller.address.id,
                    ?error,
                    "closing a connection"
                );
                planner.answer(|reply| reply.error(error.text()));
                planner.connection.is_closing = true;
                break;
            }
        };
        let (last_command, replies_start) =
            (planner.connection.traffic.last_command, planner.connection.output.bytes.len());
        let mut flow = match request.inline {
            None => planner.request(&args),
            Some(words) => planner.inline_request(words),
        };
        if flow != Flow::EndBefore {
            planned = (planned.0 + 1, planned.1 + request.len);
            if planner.connection.caller.modes.intersects(Modes::MUTED | Modes::FLEETING) {
                flow = planner.apply_modes(flow, replies_start);
            }
        } else if !planner.is_paused {
            planner.connection.traffic.last_command = last_command;
        }
        if flow == Flow::GoOn && planner.is_in_fast_stretch() && planned.1 < planner.source.len() {
            planned = planner.plan_fast_stretch(planned, (max_commands, max_len), &mut args);
        }
        if !planner.connection.transaction.is_open() {
            whole = planned.1;
        }
        if planner.run.is_none() {
            (answered, checkpoint) = (planned, planner.connection.transaction.checkpoint());
        }
        if flow != Flow::GoOn {
            break;
        }
    }
    let (mut run, is_paused) = (planner.run, planner.is_paused);
    if let (Some(end), Some(run)) = (connection.stream_end, &mut run) {
        let offset = end - (input.pending().len() - whole) as u64;
        run.applies = Some(StreamPosition { offset, db: connection.caller.db });
        dispatch.is_sequenced = true;
    }
    connection.traffic.commands += answered.0 as u64;
    input.consume(answered.1);
    connection.input = input;
    connection.activity = match run {
        Some(run) => {
            dispatch.end_run(run, &mut connection.session);
            Activity::Running {
                len: planned.1 - answered.1,
                commands: planned.0 - answered.0,
                checkpoint,
            }
        }
        None => {
            connection.transaction.commit();
            if is_paused { Activity::Paused { since: context.micros } } else { Activity::Idle }
        }
    };
}

impl Planner<'_> {
    #[inline(always)]
    fn parse<'i>(
        &mut self,
        input: &'i [u8],
        max_len: usize,
        args: &mut Vec<&'i [u8]>,
    ) -> Result<Option<Request>, ProtocolError> {
        if self.auth_state == AuthState::Anonymous {
            Parser::check_unauthenticated(input, max_len)?;
        }
        self.connection.parser.parse(input, max_len, args)
    }

    #[cold]
    fn inline_request(&mut self, words: Vec<Vec<u8>>) -> Flow {
        self.request(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    #[inline(always)]
    fn request(&mut self, args: Args) -> Flow {
        if args.is_empty() {
            return Flow::GoOn;
        }
        let command = match self.context.server.commands().resolve(args) {
            Ok(command) => command,
            Err(unresolved) => return self.unresolved(unresolved, args),
        };
        self.connection.traffic.last_command = Some(command);
        if !self.admits_all()
            && let Some(flow) = self.screen(command, args)
        {
            return flow;
        }
        match (command.role, self.connection.transaction.is_open()) {
            (TransactionRole::Ordinary, false)
                if let Some(fast) = FastCommand::of(command).filter(|_| !self.is_in_loan()) =>
            {
                self.add_fast(fast, args);
                self.was_fast = true;
                self.flow_after(false)
            }
            (
                TransactionRole::Ordinary | TransactionRole::Watch | TransactionRole::Unwatch,
                false,
            ) => self.single(command, args),
            (TransactionRole::Ordinary | TransactionRole::Unwatch, true) => {
                self.connection.transaction.queue(command, self.source, args);
                self.answer(|reply| reply.raw(b"+QUEUED\r\n"))
            }
            (TransactionRole::Multi | TransactionRole::Exec | TransactionRole::Discard, _) => {
                self.control_transaction(command, args)
            }
            (TransactionRole::Abandon, _) if self.run.is_some() => Flow::EndBefore,
            (TransactionRole::Abandon, _) => {
                self.connection.transaction.close();
                self.single(command, args)
            }
            (TransactionRole::Watch, true) => {
                self.fail(command, "ERR WATCH inside MULTI is not allowed")
            }
        }
    }

    /// Follows each command under CLIENT REPLY or CLIENT CACHING. A run is muted as a whole, so it
    /// ends where that could change.
    #[cold]
    fn apply_modes(&mut self, flow: Flow, replies_start: usize) -> Flow {
        let connection = &mut *self.connection;
        match &self.run {
            Some(run)
                if run.session.is_some() || connection.caller.modes.intersects(Modes::FLEETING) =>
            {
                return Flow::End;
            }
            Some(_) => {}
            None => {
                if connection.is_muted() {
                    connection.output.bytes.truncate(replies_start);
                }
                connection.age_modes();
            }
        }
        flow
    }

    #[inline]
    fn is_in_loan(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.session.is_some())
    }

    /// Gives a reply that needs no shard.
    #[inline]
    fn answer(&mut self, write: impl FnOnce(&mut Reply)) -> Flow {
        match &self.run {
            Some(run) => self.dispatch.add_literal(run, self.connection.caller.protocol, write),
            None => self.connection.write(write),
        }
        Flow::GoOn
    }

    #[inline(never)]
    fn single(&mut self, command: &'static Command, args: Args) -> Flow {
        if command.needs_no_shard(self.context.server, args)
            && (command.role != TransactionRole::Unwatch || self.watched_shards().is_empty())
        {
            return self.execute_here(command, args);
        }
        let placement = self.place(command, args);
        let needs_loan = matches!(placement, Placement::Loan(_));
        if (self.run.is_some() && stands_alone(command)) || !self.begin_unit(needs_loan) {
            return Flow::EndBefore;
        }
        let may_block = command.may_block(args);
        self.add(
            if may_block { Op::BlockingCommand(command) } else { Op::Command(command) },
            command,
            args,
            placement,
        );
        self.flow_after(may_block || changes_state(command))
    }

    /// Runs a command that needs no shard, so it is answered even while all of them are busy.
    fn execute_here(&mut self, command: &'static Command, args: Args) -> Flow {
        let Some(session) = self.connection.session.take_if(|_| self.run.is_none()) else {
            return Flow::EndBefore;
        };
        let PlanContext { server, shared, micros, .. } = self.context;
        let effects = &mut Effects::default();
        let init = ContextInit {
            server,
            shards: &mut [],
            shared,
            micros,
            seed: micros,
            effects,
            logs_writes: false,
            pause: &|| {},
        };
        let mut ctx = DispatchContext::new(init);
        ctx.attach(session);
        self.connection.publish(Some(self.input));
        let mut timer = CallTimer::default();
        timer.call(&mut ctx, command, args);
        self.connection.write(|reply| ctx.call(command, args, reply));
        timer.stop(&mut ctx);
        self.connection.restore_session(ctx.detach().expect("it was just attached"));
        self.auth_state = self.context.auth_state(self.connection);
        self.show_to_monitors(command, args);
        Flow::GoOn
    }
}

#[inline]
fn changes_state(command: &Command) -> bool {
    command.flags.intersects(Flags::SESSION | Flags::GLOBAL)
}

/// Such a command may end the process or read the log, which a run's writes reach only when it ends.
#[inline]
fn stands_alone(command: &Command) -> bool {
    command.flags.contains(Flags::NO_MULTI | Flags::GLOBAL)
        || command.flags.contains(Flags::AFTER_LOG)
}
